"""Ridge under a Gaussian prior on the coefficients, solved on each fold's principal components."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from tenreg.inference.fit import LinearFit
from tenreg.problem.dataset import Dataset
from tenreg.selection.candidates.base import Candidate
from tenreg.selection.candidates.convex import Setting
from tenreg.selection.parallel import side_by_side
from tenreg.selection.validation import Trial, Validation
from tenreg.selection.walk import walk
from tenreg.solvers.methods.eigenbasis import Eigenbasis, EigenRidge, split_free

# Neighbouring ridges differ by these factors: if each has a formula, and if each is a descent.
FINE_STEP, COARSE_STEP = 2.0, 3.0
# The tolerance of a descent, and its most steps.
ROUGH = 1e-4, 60


@dataclass(frozen=True)
class Root:
    """L, where the prior's covariance is ``L L'``: scales, times a matrix for some of the axes."""

    scales: np.ndarray
    shape: tuple[int, ...] = ()
    factors: tuple[np.ndarray | None, ...] = ()

    def rows(self, matrix: np.ndarray) -> np.ndarray:
        """Return ``matrix @ L``."""
        transposed = [None if factor is None else factor.T for factor in self.factors]
        return along_axes((matrix * self.scales).T, self.shape, transposed).T

    def coef(self, white: np.ndarray) -> np.ndarray:
        """Return ``L @ white``."""
        return along_axes(white, self.shape, self.factors) * self.scales[:, None]


def along_axes(columns: np.ndarray, shape: tuple[int, ...], factors: Any) -> np.ndarray:
    """Multiply tensors of some `shape`, one a column, by a matrix or by None along each axis."""
    # With the samples last, the products are wide however short an axis is.
    result = columns
    for axis, factor in enumerate(factors):
        if factor is not None:
            result = factor @ result.reshape(prod(shape[:axis]), shape[axis], -1)
    return result.reshape(columns.shape)


class GaussianPrior(Candidate):
    """A subclass states the prior's covariance. Cross-validation chooses its overall size."""

    @abstractmethod
    def root(self, data: Dataset, fold: int, matrix: np.ndarray) -> Root:
        """Return a fold's prior. `matrix` is all of X, less what that fold's free terms explain."""

    def _solver(self, data: Dataset) -> tuple[EigenRidge, Eigenbasis, Root]:
        """Return the solver of all folds, and the last one's components and prior."""
        matrix, loss = data.design.rows(np.arange(data.design.shape[0])), data.loss

        def decomposed(fold: int) -> tuple[Eigenbasis, Root]:
            free, left = split_free(matrix, loss, fold)
            root = self.root(data, fold, left)
            return Eigenbasis.of(free, root.rows(left), loss.folds.shares[fold]), root

        found = side_by_side(decomposed, range(len(loss.weights)), data)
        return EigenRidge([basis for basis, _ in found], loss), *found[-1]

    def cross_validate(self, folds: Validation) -> Iterator[Trial]:
        data, (solver, basis, _) = folds.dataset, self._solver(folds.dataset)
        loss, variances = data.loss, basis.variances if len(basis.variances) else np.ones(1)
        # From where every component is shrunk away, to where none is even if the noise is faint.
        top, step = 30 * loss.typical_curvature * variances[0], FINE_STEP
        bottom, weak = 1e-8 * variances[-1], variances[-1] / 100
        if not loss.is_plain:
            step, weak = COARSE_STEP, loss.typical_curvature * np.median(variances)
            bottom = min(loss.typical_curvature * variances[-1] / 100, 1e-5 * weak)
        ridges = top / step ** np.arange(1 + np.log(top / bottom) / np.log(step))
        held_out = [own[folds.rows[folds.folds == at]] for at, own in enumerate(solver.features)]
        empty = loss.values(data.complete(np.zeros((1, 1, 1)))[1]).sum()

        def trial(ridge: float, coef: np.ndarray) -> Trial:
            predictions = np.concatenate([*map(np.matmul, held_out, coef, strict=True)])
            training = float(solver.losses(coef).sum() / (empty or 1.0))
            return folds.trial(Setting(float(ridge)), predictions, training=training)

        trials = map(trial, ridges, solver.path(ridges, *ROUGH), strict=True)
        # Until the weaker components take part, the error may be flat for decades.
        least = 0.0 if loss.is_plain else 0.3
        return walk(
            trials,
            lambda own: own.score.mean,
            patience=2,
            is_early=lambda own, _: own.setting.strength > weak and own.training > least,
        )

    def fit(self, data: Dataset, setting: Setting) -> LinearFit:
        solver, basis, root = self._solver(data)
        coef = next(solver.path(np.array([setting.strength]), ROUGH[0] / 10, 2 * ROUGH[1]))
        return LinearFit.around(data, root.coef(basis.to_coef(coef[0])))


def powered_scales(data: Dataset, fold: int, power: float) -> np.ndarray:
    """Return a power of the factors that would standardize the columns in a fold."""
    multiplier = data.multiplier() if power else None
    return np.ones(data.design.shape[1]) if multiplier is None else multiplier[fold, :, 0] ** power


class HalfStandardized(GaussianPrior):
    """Ridge halfway between raw and standardized columns (Pareto scaling)."""

    name = "ridge, half standardized"

    def root(self, data: Dataset, fold: int, matrix: np.ndarray) -> Root:
        return Root(powered_scales(data, fold, 0.5))
