"""The minimax rates of Theorems 2 to 5."""

from collections.abc import Sequence
from math import log, sqrt
from typing import Literal

from tenreg.theory.arguments import checked_shape, require_positive


def minimax_rate(
    model: Literal["sparse_slices", "low_rank_slices", "var", "pairwise"],
    shape: Sequence[int],
    n: int,
    size: int,
    *,
    sigma: float = 1.0,
    c_upper: float = 1.0,
    mu_min: float = 1.0,
) -> float:
    """Return the order of the best possible squared Frobenius error. Its constant is unknown.

    Parameters
    ----------
    model : {"sparse_slices", "low_rank_slices", "var", "pairwise"}
        Theorems 2, 3, 4 and 5.
    shape : three int
        The shape of the coefficients. Its first axis indexes the slices, or the lags.
    n : int
        The number of samples.
    size : int
        By model: the number of non-zero slices, the sum of the slices' ranks, the number of
        non-zero (source, target) pairs, or the rank of each pair's matrix.
    sigma, c_upper : float, default 1
        As in `theory_alpha`. Both cancel in an autoregression.
    mu_min : float, default 1
        From `spectral_bounds`, for an autoregression.
    """
    shape = checked_shape(shape)
    if len(shape) != 3:
        raise ValueError(f"The minimax rates are proved for three axes; got shape {shape}.")
    require_positive(n=n, size=size, sigma=sigma, c_upper=c_upper, mu_min=mu_min)
    count, rows, cols = shape
    noise = (sigma / c_upper) ** 2
    # Per model: the factor in front, the cost of each unit of size, and the largest size.
    rates = {
        "sparse_slices": (noise, max(rows * cols, log(count / size)), count),
        "low_rank_slices": (noise, max(rows, cols, log(count / size)), count * min(rows, cols)),
        "var": (mu_min, max(count, log(sqrt(rows * cols / size))), rows * cols),
        "pairwise": (noise, max(shape), sorted(shape)[1] - 1),
    }
    if model not in rates:
        raise ValueError(f"model must be one of {list(rates)}; got {model!r}.")
    factor, cost, largest_size = rates[model]
    if size > largest_size:
        raise ValueError(f"With shape {shape}, size is at most {largest_size}; got {size}.")
    return factor * size * cost / n
