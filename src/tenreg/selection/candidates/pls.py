"""Partial least squares, a baseline for the evaluation."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.cross_decomposition import PLSRegression

from tenreg.inference.fit import LinearFit
from tenreg.numerics.arrays import divide
from tenreg.problem.dataset import Dataset
from tenreg.selection.candidates.base import Candidate
from tenreg.selection.candidates.gaussian import powered_scales
from tenreg.selection.validation import Trial, Validation
from tenreg.solvers.methods.eigenbasis import split_free

MOST_COMPONENTS = 20
# Under another loss, least squares is stretched by one of these over the loss's curvature.
STRETCHES = np.array([0.25, 0.5, 1.0, 2.0, 4.0, 8.0])


@dataclass(frozen=True)
class PartialLeastSquares(Candidate):
    """Its setting is a number of components and a stretch."""

    standardize: bool

    def _components(self, data: Dataset, X: np.ndarray, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a fold's directions in X, and their loadings on the responses, as columns."""
        loss, scales = data.loss, powered_scales(data, fold, float(self.standardize))
        rows, roots = loss.folds.shares[fold] > 0, np.sqrt(loss.folds.shares[fold])[:, None]
        y = (loss.surrogate - loss.explained(loss.surrogate[None])[fold]) * loss.roots[fold]
        X = split_free(X, loss, fold)[1] * scales * roots
        # scikit-learn's tolerances suit data of about unit size.
        x_size, y_size = X[rows].std(), y[rows].std()
        count = min(MOST_COMPONENTS, np.linalg.matrix_rank(X[rows]), rows.sum() - 2)
        if count < 1 or not y_size:
            return np.zeros((X.shape[1], 1)), np.zeros((y.shape[1], 1))
        model = PLSRegression(count, scale=False, max_iter=30, tol=1e-4)
        with warnings.catch_warnings(action="ignore"):
            model.fit(X[rows] / x_size, y[rows] / y_size)
        return model.x_rotations_ * scales[:, None], model.y_loadings_ * divide(y_size, x_size)

    def cross_validate(self, folds: Validation) -> Iterator[Trial]:
        data = folds.dataset
        X = data.design.rows(np.arange(data.design.shape[0]))
        parts = [self._components(data, X, fold) for fold in range(len(data.loss.folds.shares))]
        scores = [(X @ directions, loadings) for directions, loadings in parts]
        stretches = [1.0] if data.loss.is_quadratic else STRETCHES / data.loss.typical_curvature
        for count in range(1, max(loadings.shape[1] for _, loadings in parts) + 1):
            fitted = np.array([own[:, :count] @ loadings.T[:count] for own, loadings in scores])
            for stretch in stretches:
                predictions = data.complete(stretch * fitted)[1]
                yield folds.trial((count, stretch), folds.out_of_fold(predictions))

    def fit(self, data: Dataset, setting: tuple[int, float]) -> LinearFit:
        X, (count, stretch) = data.design.rows(np.arange(data.design.shape[0])), setting
        directions, loadings = self._components(data, X, 0)
        return LinearFit.around(data, stretch * directions[:, :count] @ loadings.T[:count])
