"""Stability of a vector autoregression, and the extremes of its spectrum."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from tenreg.numerics.companion import companion_eigenvalues, spectral_radius
from tenreg.theory.arguments import checked_tensor

_ANGLES_PER_LAG = 32
_REFINED_DIPS = 8


class SpectralBounds(NamedTuple):
    """Lagged values have a covariance between ``sigma^2 / mu_max`` and ``sigma^2 / mu_min``."""

    mu_min: float
    mu_max: float


def spectral_bounds(coef: Any) -> SpectralBounds:
    """Return the extreme squared singular values of the lag polynomial on the unit circle.

    `coef` is ``coef[lag, source, target]`` of a stable process. The extremes come from a refined
    grid search, so they are numerical values and not proofs.
    """
    coef = check_stable(coef)
    lags = np.arange(1, len(coef) + 1)

    def squares(angle: float) -> np.ndarray:
        polynomial = np.eye(coef.shape[1]) - np.tensordot(np.exp(-1j * angle * lags), coef, 1)
        return np.linalg.svdvals(polynomial) ** 2

    # A root near the unit circle makes a dip at its own angle, too narrow for an even grid.
    roots = np.abs(np.angle(companion_eigenvalues(coef)))
    even = np.linspace(0, np.pi, _ANGLES_PER_LAG * len(coef) + 1)
    angles = np.unique(np.concatenate([even, roots]).round(12))
    on_grid = np.array([squares(angle) for angle in angles])
    return SpectralBounds(
        _refined_minimum(lambda angle: squares(angle)[-1], angles, on_grid[:, -1]),
        -_refined_minimum(lambda angle: -squares(angle)[0], angles, -on_grid[:, 0]),
    )


def _refined_minimum(
    function: Callable[[float], float], angles: np.ndarray, values: np.ndarray
) -> float:
    padded = np.pad(values, 1, constant_values=np.inf)
    dips = np.flatnonzero((values <= padded[:-2]) & (values <= padded[2:]))
    lowest = values.min()
    for dip in dips[np.argsort(values[dips])[:_REFINED_DIPS]]:
        around = angles[max(dip - 1, 0)], angles[min(dip + 1, len(angles) - 1)]
        lowest = min(lowest, minimize_scalar(function, bounds=around, options={"xatol": 1e-10}).fun)
    return float(lowest)


def check_stable(coef: Any) -> np.ndarray:
    """Return `coef` as an array, or raise an error unless it is a stable process."""
    coef = checked_tensor("coef", coef)
    if coef.ndim != 3 or coef.shape[1] != coef.shape[2]:
        raise ValueError(f"coef must have shape (lags, n_series, n_series), got {coef.shape}.")
    # The margin keeps rounding from letting an exact unit root through.
    if (radius := spectral_radius(coef)) > 1 - 1e-9:
        raise ValueError(
            f"The process is not stable: its companion matrix has spectral radius {radius:.3g}. "
            "Scale the coefficients down until that is below 1."
        )
    return coef
