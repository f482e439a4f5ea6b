"""Grids of alphas."""

from numbers import Integral
from typing import Any

import numpy as np

from tenreg.numerics.memory import check_memory

# The least that a search keeps of each trial.
BYTES_PER_ALPHA = 4000


def is_count(alphas: Any) -> bool:
    """Say whether `alphas` asks for a grid of so many values."""
    if isinstance(alphas, Integral) and alphas < 1:
        raise ValueError(f"A count of alphas must be at least 1; got {alphas}.")
    if isinstance(alphas, Integral):
        check_memory([int(alphas)], BYTES_PER_ALPHA, work=f"A grid of {alphas} alphas")
    return isinstance(alphas, Integral)


def given_alphas(alphas: Any) -> np.ndarray:
    """Return a user's alphas, checked and descending."""
    values = np.atleast_1d(np.asarray(alphas))
    if values.dtype.kind not in "iuf" or values.ndim != 1 or not len(values):
        raise ValueError(f"alphas must be a count or a list of numbers; got {alphas!r}.")
    if not np.all(np.isfinite(values) & (values >= 0)):
        raise ValueError("alphas must be finite and not negative.")
    return np.sort(values.astype(float))[::-1]


def geometric(top: float, count: int, eps: float, floor: float | None = None) -> np.ndarray:
    """Return `count` alphas from `top` to ``eps * top``, and on at that pace to ``floor * top``."""
    if isinstance(eps, str | None) or not 0 < eps <= 1:
        raise ValueError(f"eps must be above 0 and at most 1; got {eps!r}.")
    ratio = eps ** (1 / max(count - 1, 1))
    if floor is not None and count > 1 and floor < eps < 1:
        count += min(int(np.log(floor / eps) / np.log(ratio)), 10 * count)
    # If nothing correlates with y, every alpha gives the empty model.
    return (top or 1.0) * ratio ** np.arange(count)
