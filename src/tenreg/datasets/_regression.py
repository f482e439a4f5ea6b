"""Samples from the tensor regression model with Gaussian covariates."""

from math import prod

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from tenreg.datasets._coefficients import check_count
from tenreg.datasets._random import RandomState, sample_stream
from tenreg.numerics.memory import check_memory


def make_regression(
    coef: ArrayLike,
    n: int,
    response_ndim: int = 0,
    *,
    sigma: float | None = None,
    snr: float | None = None,
    correlation: float = 0.0,
    random_state: RandomState = None,
) -> Bunch:
    """Draw ``y = <X, coef> + noise`` with Gaussian covariates of unit variance.

    Parameters
    ----------
    coef : array
        The covariate axes, then the response axes.
    n : int
        The number of samples.
    response_ndim : int, default=0
        How many trailing axes of ``coef`` belong to the response.
    sigma : float, optional
        The standard deviation of the noise: 1 unless ``snr`` is given.
    snr : float, optional
        Set ``sigma`` so that the signal's population standard deviation, pooled over the
        responses, is this multiple of it.
    correlation : float, default=0.0
        Covariates k steps apart along any axis have correlation ``correlation ** k``.
    random_state : int or Generator, optional

    Returns
    -------
    Bunch
        ``X``, ``y``, ``coef`` and ``sigma``.
    """
    coef = np.asarray(coef, dtype=float)
    check_count("response_ndim", response_ndim, coef.ndim - 1)
    if n < 1:
        raise ValueError(f"n must be positive, got {n}.")
    if not -1 < correlation < 1:
        raise ValueError(f"correlation must lie strictly between -1 and 1, got {correlation}.")
    covariate_ndim = coef.ndim - response_ndim
    if snr is not None:
        if sigma is not None:
            raise ValueError("Give sigma or snr, not both.")
        if not snr > 0:
            raise ValueError(f"snr must be positive, got {snr}.")
        sigma = _signal_deviation(coef, covariate_ndim, correlation) / snr
    elif sigma is None:
        sigma = 1.0
    elif not sigma >= 0:
        raise ValueError(f"sigma must not be negative, got {sigma}.")

    widths = prod(coef.shape[:covariate_ndim]) + 2 * prod(coef.shape[covariate_ndim:])
    check_memory((n, widths), 8, work=f"Drawing {n} samples")
    rng = sample_stream(random_state)
    X = rng.standard_normal((n, *coef.shape[:covariate_ndim]))
    if correlation:
        _correlate_in_place(X, correlation)
    signal = np.tensordot(X, coef, covariate_ndim)
    y = signal + sigma * rng.standard_normal(signal.shape)
    return Bunch(X=X, y=y, coef=coef, sigma=float(sigma))


def _correlate_in_place(X: np.ndarray, correlation: float) -> None:
    for axis in range(1, X.ndim):
        steps = np.moveaxis(X, axis, 0)
        for k in range(1, len(steps)):
            steps[k] *= np.sqrt(1 - correlation**2)
            steps[k] += correlation * steps[k - 1]


def _signal_deviation(coef: np.ndarray, covariate_ndim: int, correlation: float) -> float:
    # The covariance is a Kronecker product, so it can be applied one axis at a time.
    image = coef
    for axis in range(covariate_ndim if correlation else 0):
        steps = np.arange(coef.shape[axis])
        covariance = correlation ** np.abs(steps[:, None] - steps)
        image = np.moveaxis(np.tensordot(covariance, image, (1, axis)), 0, axis)
    return float(np.sqrt(np.vdot(coef, image) / prod(coef.shape[covariate_ndim:])))
