"""Draws of the coefficients and the covariance, for error bands around impulse responses."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from tenreg.models.var.dynamics import Process, impact_matrix
from tenreg.models.var.regression import LaggedRegression
from tenreg.models.var.univariate import moments
from tenreg.numerics.arrays import divide

DRAWS = 400


def draws(
    regression: LaggedRegression, process: Process, covariance: np.ndarray, weights: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield coefficients and covariances that the data leave plausible.

    Bands around a penalized fit would miss by its shrinkage. So the fit first takes a step toward
    least squares, held back by a ridge only as far as the lags crowd the rows. Its error is then
    drawn by the wild bootstrap, which allows for changing variances.
    """
    shared = np.exp(np.log(weights).mean(axis=1, keepdims=True))
    rng, roots = np.random.default_rng(0), np.sqrt(shared / shared.mean())
    free, lags = regression.free * roots, regression.recent().reshape(len(roots), -1) * roots
    X = lags - free @ np.linalg.lstsq(free, lags)[0]
    spread = moments(X)[1]
    X, (rows, width) = divide(X, spread), X.shape
    ridge = width * min(width / rows, 1.0) ** 2 + 1e-9
    solver = cho_solve(cho_factor(X.T @ X + ridge * np.eye(width)), X.T)
    errors = np.nan_to_num(regression.errors(process)[regression.rows]) * roots
    errors -= free @ np.linalg.lstsq(free, errors)[0]
    step, leverage = solver @ errors, np.vecdot(X, solver.T)[:, None]
    errors = (errors - X @ step) / np.maximum(1 - leverage, 1e-2)
    solver, step = (divide(part, spread[:, None]) for part in (solver, step))
    centre = process.coef + step.reshape(process.coef.shape)

    root, count = impact_matrix(covariance, "orthogonal"), len(covariance)
    white = errors @ np.linalg.pinv(impact_matrix(errors.T @ errors, "orthogonal")).T
    for _ in range(DRAWS):
        signs, shares = rng.standard_normal((rows, 1)), rng.exponential(size=(rows, 1))
        coef = centre + (solver @ (signs * errors)).reshape(-1, count, count)
        yield coef, root @ (white.T @ (shares / shares.mean() * white)) @ root.T
