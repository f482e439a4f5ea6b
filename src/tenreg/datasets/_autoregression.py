"""Stable vector autoregressions with the structures of Raskutti, Yuan and Chen, section 5.4."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from tenreg.datasets._coefficients import check_count, make_sparse_coef, make_tucker_coef
from tenreg.datasets._random import RandomState, coefficient_stream, sample_stream
from tenreg.numerics.companion import spectral_radius
from tenreg.theory.autoregression import check_stable

_DEFAULT_RADIUS = 0.9


def make_var_coef(
    structure: Literal["diagonal", "low_rank", "lags", "fibers"],
    n_series: int,
    lags: int,
    n_active: int,
    *,
    rank: int = 1,
    scale: float | None = None,
    random_state: RandomState = None,
) -> np.ndarray:
    """Coefficients ``coef[lag, source, target]`` of a stable vector autoregression.

    Parameters
    ----------
    structure : {"diagonal", "low_rank", "lags", "fibers"}
        The first ``n_active`` lag matrices are the identity (``"diagonal"``), Gaussian matrices
        truncated to ``rank`` (``"low_rank"``) or Gaussian (``"lags"``). With ``"fibers"``,
        ``n_active`` random (source, target) pairs are Gaussian at every lag.
    n_series, lags, n_active : int
    rank : int, default=1
    scale : float, optional
        Multiplies all coefficients: the paper's rho or tau. A value that makes the process
        unstable is refused. By default it starts at 1 and shrinks until the companion matrix has
        spectral radius at most 0.9.
    random_state : int or Generator, optional
    """
    rng = coefficient_stream(random_state)
    coef = np.zeros((lags, n_series, n_series))
    if structure in ("diagonal", "low_rank", "lags"):
        check_count("n_active", n_active, lags)
    if structure == "diagonal":
        coef[:n_active] = np.eye(n_series)
    elif structure == "low_rank":
        for lag in range(n_active):
            coef[lag] = make_tucker_coef(coef.shape[1:], rank, random_state=rng)
    elif structure == "lags":
        coef[:n_active] = rng.standard_normal(coef[:n_active].shape)
    elif structure == "fibers":
        coef = make_sparse_coef(coef.shape, n_active, per=(1, 2), random_state=rng)
    else:
        raise ValueError(
            f"structure must be 'diagonal', 'low_rank', 'lags' or 'fibers', got {structure!r}."
        )
    if scale is not None:
        return check_stable(scale * coef)
    while (radius := spectral_radius(coef)) > _DEFAULT_RADIUS:
        coef *= min(0.95, _DEFAULT_RADIUS / radius)
    return coef


def make_var(
    coef: ArrayLike,
    n: int,
    *,
    sigma: float = 1.0,
    burn_in: int = 200,
    random_state: RandomState = None,
) -> Bunch:
    """Simulate a stable vector autoregression.

    Parameters
    ----------
    coef : array of shape (lags, n_series, n_series)
        ``coef[j, source, target]`` is the effect of ``source``, j + 1 steps ago, on ``target``.
    n : int
        The number of regression samples.
    sigma : float, default=1.0
        The standard deviation of the innovations.
    burn_in : int, default=200
        Steps discarded after the start from zero.
    random_state : int or Generator, optional

    Returns
    -------
    Bunch
        ``series`` (n + lags, n_series); the same as a regression, ``X[t, lag, source]`` and
        ``y[t, target]``; ``coef`` and ``sigma``.
    """
    coef = check_stable(coef)
    if n < 1 or burn_in < 0 or not sigma >= 0:
        raise ValueError("n must be positive, and burn_in and sigma must not be negative.")
    lags, n_series, _ = coef.shape
    series = np.zeros((lags + burn_in + lags + n, n_series))
    series[lags:] = sigma * sample_stream(random_state).standard_normal(series[lags:].shape)
    for t in range(lags, len(series)):
        series[t] += np.tensordot(series[t - lags : t][::-1], coef, 2)
    series = series[-(n + lags) :]
    X = np.stack([series[lags - lag : -lag] for lag in range(1, lags + 1)], axis=1)
    return Bunch(X=X, y=series[lags:].copy(), series=series, coef=coef, sigma=float(sigma))
