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
    excess: Any = 0.0,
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
    excess
        A linear part of the loss that `smooth` and `slack` leave out. The result holds for the
        objective with it, and for that without.
    """
    outside = dual_norm > alpha
    scale = np.where(outside, alpha / np.where(outside, dual_norm, 1.0), 1.0)
    gap, objective = slack(scale) + alpha * penalty - scale * alignment, smooth + alpha * penalty
    if np.any(excess):
        gap = np.maximum(gap, (gap + (1 - scale) * excess) * objective / (objective + excess))
    return relative(np.minimum(gap, other_gap), objective, empty)


def relative(gap: Any, objective: Any, empty: Any) -> Any:
    """Express an absolute gap as a share of the objective; `empty` is that at ``T = 0``."""
    size = np.maximum(objective, SMALLEST_SHARE_OF_EMPTY * empty)
    return np.maximum(gap, 0.0) / np.where(size > 0, size, 1.0)
