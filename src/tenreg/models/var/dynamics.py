"""A vector autoregression with known coefficients: its paths, responses and stability."""

from dataclasses import dataclass

import numpy as np


def lagged(values: np.ndarray, rows: np.ndarray, lags: range) -> np.ndarray:
    """Return ``values[row - lag]`` as ``(rows, lags, series)``."""
    return values[rows[:, None] - np.array(lags)]


@dataclass(frozen=True, eq=False)
class Process:
    """The equations of a VAR, in the units of the data.

    Attributes
    ----------
    coef : (lags, source, target) array
    intercept : (target,) array
    exog_coef : (exog_lags + 1, exog, target) array
    """

    coef: np.ndarray
    intercept: np.ndarray
    exog_coef: np.ndarray

    def drift(self, exog: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return what the intercept and the exogenous series add in some rows."""
        known = lagged(exog, rows, range(len(self.exog_coef)))
        return self.intercept + np.tensordot(known, self.exog_coef, 2)

    def completed(self, values: np.ndarray, exog: np.ndarray, fallback: np.ndarray) -> np.ndarray:
        """Replace missing values by their one-step forecasts; by `fallback` if there is none."""
        missing = np.isnan(values)
        values = np.where(missing, fallback, values)
        first = max(len(self.coef), len(self.exog_coef) - 1)
        for row in first + np.flatnonzero(missing[first:].any(axis=1)):
            guess = self.forecasts(values, exog, np.array([row]), 1)[0, 0]
            values[row] = np.where(missing[row] & ~np.isnan(guess), guess, values[row])
        return values

    def forecasts(
        self, values: np.ndarray, exog: np.ndarray, origins: np.ndarray, steps: int
    ) -> np.ndarray:
        """Return ``(origins, steps, series)`` forecasts from the rows before each origin."""
        drift = np.stack([self.drift(exog, origins + step) for step in range(steps)], axis=1)
        return run(self.coef, lagged(values, origins, range(1, len(self.coef) + 1)), drift)


def run(coef: np.ndarray, recent: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Iterate from ``(paths, lags, series)`` values, newest first, adding `inputs` at each step."""
    paths = np.empty_like(inputs)
    for step in range(inputs.shape[1]):
        paths[:, step] = np.tensordot(recent, coef, 2) + inputs[:, step]
        recent = np.concatenate([paths[:, step, None], recent[:, :-1]], axis=1)
    return paths


def responses(coef: np.ndarray, impact: np.ndarray, steps: int) -> np.ndarray:
    """Return ``(shock, steps, target)`` responses, which start from ``impact[target, shock]``."""
    inputs = np.zeros((impact.shape[1], steps, len(impact)))
    inputs[:, 0] = impact.T
    return run(coef, np.zeros((len(inputs), *coef.shape[:2])), inputs)


def impact_matrix(covariance: np.ndarray, kind: str) -> np.ndarray:
    """Return the same-period effect ``[target, shock]`` of each kind of shock."""
    if kind == "plain":
        return np.eye(len(covariance))
    if kind == "orthogonal":
        return _triangular_root(covariance)
    if kind == "generalized":
        spread = np.sqrt(np.diag(covariance))
        return covariance / np.where(spread > 0, spread, 1.0)
    raise ValueError(f"kind must be 'plain', 'orthogonal' or 'generalized'; got {kind!r}.")


def _triangular_root(covariance: np.ndarray) -> np.ndarray:
    """Cholesky's factor, in which a series that the earlier ones determine has no shock."""
    root = np.zeros_like(covariance)
    for at in range(len(root)):
        left = covariance[at:, at] - root[at:, :at] @ root[at, :at]
        if left[0] > 1e-10 * covariance[at, at]:
            root[at:, at] = left / np.sqrt(left[0])
    return root


def damped(coef: np.ndarray, factor: float) -> np.ndarray:
    """Multiply every eigenvalue of the companion matrix by `factor`; zeros and ranks remain."""
    return coef * factor ** np.arange(1, len(coef) + 1)[:, None, None]
