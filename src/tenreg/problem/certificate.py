"""The duality gap: a proof of how far a fit can be from the optimum."""

from collections.abc import Callable
from typing import Any

import numpy as np

# Keeps the gap meaningful when a model fits its data exactly.
SMALLEST_SHARE_OF_EMPTY = 1e-12


def relative_gap(
    *,
    smooth: Any,
    slack: Callable[[Any], Any],
    penalty: Any,
    alignment: Any,
    dual_norm: Any,
    alpha: Any,
    empty: Any,
    other_gap: Any = np.inf,
) -> Any:
    """Return ``(primal - dual) / primal`` for ``smooth(T) + alpha * R(T)``, per problem.

    The dual point is the residual, scaled by the largest ``s <= 1`` that puts the correlation
    ``C`` (minus the gradient of the smooth part, free terms at their optimum) in the dual ball.

    Parameters
    ----------
    smooth, penalty
        The smooth part of the objective, and ``R(T)``.
    slack
        Maps ``s`` to the Fenchel-Young gap of the smooth part at the scaled residual:
        ``(1 - s)**2 * smooth`` for a quadratic.
    alignment, dual_norm
        ``<C, T>``, and ``R*(C)`` or an upper bound on it.
    empty
        The objective at ``T = 0``.
    other_gap
        The absolute gap at another dual point. The better of the two counts.
    """
    outside = dual_norm > alpha
    scale = np.where(outside, alpha / np.where(outside, dual_norm, 1.0), 1.0)
    gap = np.minimum(slack(scale) + alpha * penalty - scale * alignment, other_gap)
    return relative(gap, smooth + alpha * penalty, empty)


def relative(gap: Any, objective: Any, empty: Any) -> Any:
    """Express an absolute gap as a share of the objective; `empty` is that at ``T = 0``."""
    size = np.maximum(objective, SMALLEST_SHARE_OF_EMPTY * empty)
    return np.maximum(gap, 0.0) / np.where(size > 0, size, 1.0)
