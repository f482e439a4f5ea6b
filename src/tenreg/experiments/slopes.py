"""Log-log slopes of the measured errors, and of the proved rates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Slope:
    """An exponent, with its standard error where two runs or more allow one."""

    value: float
    standard_error: float | None

    def __str__(self) -> str:
        error = "" if self.standard_error is None else f" ± {self.standard_error:.2f}"
        return f"{self.value:.2f}{error}"


def exponent(grid: Sequence[float], values: Sequence[float] | np.ndarray) -> float:
    """Return the least-squares slope of log `values` against log `grid`."""
    return float(np.polyfit(np.log(grid), np.log(values), 1)[0])


def fitted_slope(grid: Sequence[float], errors: Sequence[Sequence[float]]) -> Slope | None:
    """Return the exponent of the mean error, from the runs that every grid point has.

    The points of a run share their covariates, so the jackknife leaves out whole runs.
    """
    count = min(map(len, errors), default=0)
    if not count or len(grid) < 2:
        return None
    runs = np.array([point[:count] for point in errors]).T
    value = exponent(grid, runs.mean(axis=0))
    if count == 1:
        return Slope(value, None)
    others = [exponent(grid, runs.sum(axis=0) - run) for run in runs]
    return Slope(value, float(np.sqrt(count - 1) * np.std(others)))
