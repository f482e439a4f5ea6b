"""Theorem 1: how large alpha must be, and the error that then follows."""

from collections.abc import Sequence
from math import sqrt
from typing import Any

import numpy as np

from tenreg.penalties import Penalty
from tenreg.theory.arguments import checked_tensor, require_positive, resolved_norm
from tenreg.theory.decomposition import compatibility, decomposability, subspaces
from tenreg.theory.width import width_bound


def theory_alpha(
    penalty: Penalty,
    shape: Sequence[int],
    n: int,
    *,
    sigma: float = 1.0,
    c_upper: float = 1.0,
    width: float | None = None,
) -> float:
    """Return the alpha of Theorem 1, ``2 sigma c_upper (3 + c) width / (c sqrt(n))``.

    It is a device of the proof, far above the best alpha, so do not fit with it.

    Parameters
    ----------
    shape : sequence of int
        The shape of the coefficients.
    n : int
        The number of samples.
    sigma : float, default 1
        The standard deviation of the noise.
    c_upper : float, default 1
        The root of the largest eigenvalue of the covariates' covariance.
    width : float, optional
        The Gaussian width; `width_bound` by default.
    """
    width = width_bound(penalty, shape) if width is None else width
    require_positive(n=n, sigma=sigma, c_upper=c_upper, width=width)
    return 4 * _margin(decomposability(penalty, shape)) * sigma * c_upper * width / sqrt(n)


def sufficient_alpha(penalty: Penalty, X: Any, noise: Any) -> float:
    """Return the smallest alpha at which `risk_bound` applies, in a simulation with known noise.

    For `TensorNuclear` this is an estimate from below, as its dual norm is.
    """
    X, noise = checked_tensor("X", X), checked_tensor("noise", noise)
    if len(X) != len(noise):
        raise ValueError(f"X has {len(X)} samples, but noise has {len(noise)}.")
    gradient = np.tensordot(X, noise, (0, 0)) / len(X)
    level = resolved_norm(penalty, gradient.shape).dual_norm(gradient)
    return _margin(decomposability(penalty, gradient.shape)) * level


def design_curvature(X: Any) -> float:
    """Return the smallest eigenvalue of ``X'X / n``, which is always a valid `kappa`.

    It is zero, and so of no use, with fewer samples than covariates.
    """
    X = checked_tensor("X", X)
    flat = X.reshape(len(X), -1)
    if flat.shape[0] < flat.shape[1]:
        return 0.0
    return float(np.linalg.svdvals(flat)[-1] ** 2 / len(flat))


def risk_bound(
    penalty: Penalty, coef: Any, alpha: float, *, kappa: float, prediction: bool = False
) -> float:
    """Bound the squared Frobenius error of the fit at `alpha`, when the truth is `coef`.

    The bound is ``(3 (1 + c) / (3 + c))^2 s alpha^2 / kappa^2``. It is proved for a fit with no
    intercept, ridge or debiasing, whenever `alpha` is at least `sufficient_alpha`.

    Parameters
    ----------
    kappa : float
        A lower bound on ``|X D|^2 / (n |D|^2)`` over the possible errors D. `design_curvature`
        gives a proved one. A quarter of the smallest eigenvalue of the covariates' covariance is
        the value for large n. Zero gives infinity.
    prediction : bool, default False
        Bound ``|X D|^2 / n``, the squared error of the fitted values, instead.
    """
    require_positive(alpha=alpha)
    if not kappa >= 0:
        raise ValueError(f"kappa must not be negative; got {kappa}.")
    c = min(part.norm.decomposability(part.coef.ndim) for part in subspaces(penalty, coef))
    scale = (3 * (1 + c) / (3 + c)) ** 2 * compatibility(penalty, coef) * alpha**2
    return scale / kappa ** (1 if prediction else 2) if kappa else np.inf


def _margin(c: float) -> float:
    """Return the factor by which alpha must exceed the dual norm of the noise's gradient."""
    return (3 + c) / (2 * c)
