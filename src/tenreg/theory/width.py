"""The Gaussian width of a penalty's unit ball: the mean dual norm of a standard Gaussian tensor."""

from collections.abc import Sequence
from math import prod
from typing import Self

import numpy as np

from tenreg.numerics.arrays import largest
from tenreg.penalties import Penalty
from tenreg.theory.arguments import checked_shape, resolved_norm, resolved_terms

_ENTRIES_AT_ONCE = 1 << 20


class Estimate(float):
    """A Monte Carlo mean: a float that also has a `standard_error`."""

    standard_error: float

    def __new__(cls, value: float, standard_error: float = 0.0) -> Self:
        estimate = super().__new__(cls, value)
        estimate.standard_error = standard_error
        return estimate


def gaussian_width(
    penalty: Penalty,
    shape: Sequence[int],
    *,
    n_draws: int = 200,
    random_state: int | np.random.Generator | None = 0,
) -> Estimate:
    """Estimate the Gaussian width for coefficients of `shape`, by Monte Carlo.

    It works for any penalty. Where the dual norm is itself only bounded, the estimate leans the
    same way: low for `TensorNuclear`, and very slightly high for overlapping terms.
    """
    shape = checked_shape(shape)
    if n_draws < 2:
        raise ValueError(f"A standard error needs n_draws of 2 or more; got {n_draws}.")
    norm, rng = resolved_norm(penalty, shape), np.random.default_rng(random_state)
    batch = max(1, _ENTRIES_AT_ONCE // prod(shape))
    duals = np.concatenate(
        [
            largest(norm.duals(rng.standard_normal((min(batch, n_draws - done), *shape))))
            for done in range(0, n_draws, batch)
        ]
    )
    return Estimate(duals.mean(), float(duals.std(ddof=1) / np.sqrt(n_draws)))


def width_bound(penalty: Penalty, shape: Sequence[int]) -> float:
    """Return a proved upper bound on the Gaussian width, in closed form."""
    shape = checked_shape(shape)
    # Sharing a tensor among terms in inverse proportion to their dual norms gives each the same.
    # That harmonic sum is concave, so it also bounds the means.
    widths = np.array([term.width_bound(shape) for term in resolved_terms(penalty, shape)])
    if np.isinf(widths).all():
        raise NotImplementedError(f"The bound needs a term of {penalty!r} with no zero weight.")
    return float(1 / np.sum(1 / widths))
