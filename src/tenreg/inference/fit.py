"""Fitted linear models, as immutable values in the data's units."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tenreg.inference.debias import blend, refit
from tenreg.inference.pattern import pattern_of
from tenreg.numerics.arrays import like, to_numpy
from tenreg.penalties import Penalty
from tenreg.penalties.cone import Cone
from tenreg.problem.condensing import problem_at
from tenreg.problem.dataset import Choice, Dataset
from tenreg.problem.problem import Settings, Solution
from tenreg.problem.symmetry import EXACT, NEAR
from tenreg.solvers.path import is_certified, solve


@dataclass(frozen=True, eq=False)
class LinearFit:
    """The coefficient tensor, and the ``(terms, responses)`` intercept and confounders."""

    coef: np.ndarray
    free: np.ndarray

    @staticmethod
    def around(dataset: Dataset, coef: np.ndarray) -> LinearFit:
        """Return the fit with `coef`, and the free terms that suit it best."""
        coef = _symmetrized(dataset, coef, NEAR)
        design, free = dataset.design, dataset.complete(_product(dataset, coef))[0][0]
        if design.offset is not None:
            free[0] -= design.offset @ coef.reshape(design.shape[1], -1)
        return LinearFit(coef.reshape(dataset.shape), free)

    def predictions(self, dataset: Dataset) -> np.ndarray:
        """Return the ``(rows, responses)`` predictions of the dataset that was fitted."""
        offset, flat = dataset.design.offset, self.coef.reshape(dataset.design.shape[1], -1)
        shift = 0.0 if offset is None else offset @ flat
        return _product(dataset, flat)[0] + shift + dataset.loss.free[0] @ self.free

    def pattern(self, dataset: Dataset) -> np.ndarray:
        """Return the covariance of X with the predictions, shaped like `coef`."""
        pattern = pattern_of(dataset.design, dataset.loss, _product(dataset, self.coef))
        return pattern.reshape(dataset.shape)


def _symmetrized(dataset: Dataset, coef: np.ndarray, within: float) -> np.ndarray:
    """Make coefficients as symmetric as the data is, which can only improve their fit."""
    cone = Cone(pairs=dataset.symmetric_pairs(within))
    return cone.project(coef.reshape(-1, *dataset.shape)).reshape(coef.shape)


def _product(dataset: Dataset, coef: np.ndarray) -> np.ndarray:
    design = dataset.design
    return to_numpy(design.forward(like(coef.reshape(1, design.shape[1], -1), design.reference)))


@dataclass(frozen=True, eq=False)
class ConvexFit(LinearFit):
    """A fit that one convex problem defines, with its certificate.

    Attributes
    ----------
    convex_coef : array
        The minimiser, before debiasing.
    penalty : Penalty or None
        Resolved; None if there is no norm, or its alpha is zero.
    atoms : array or None
        The rank-one terms of `coef`, if the solver kept them.
    solution : Solution
        The solver's own result, which has the gap and can start another fit.
    scales : array
        What the solver's coefficients were multiplied by.
    """

    convex_coef: np.ndarray
    penalty: Penalty | None
    atoms: np.ndarray | None
    certified: bool
    solution: Solution
    scales: np.ndarray
    known_pattern: np.ndarray

    def pattern(self, dataset: Dataset) -> np.ndarray:
        return self.known_pattern


def fit_convex(
    dataset: Dataset,
    choice: Choice,
    alpha: float,
    settings: Settings,
    fraction: float = 0.0,
    rank: Any = None,
    start: Solution | None = None,
) -> ConvexFit:
    """Fit a dataset's only fold, and go a `fraction` of the way to its refit."""
    problem, penalty = problem_at(dataset, choice, alpha)
    convex = final = solve(problem, penalty, alpha, settings, start)
    certified, penalty = is_certified(problem, penalty, alpha), penalty if alpha else None
    if fraction and penalty:
        lifts = dataset.rare_lifts
        (debiased,) = refit(problem, penalty, [convex], rank=rank, precise=True, lifts=lifts)
        final = blend(penalty, problem.shape, convex, debiased.solution, np.array([fraction]))
    (coef,), (free,) = problem.in_data_units(final)
    if choice.penalty is None and problem.quadratic.is_scalar:
        coef = _symmetrized(dataset, coef, EXACT)
    convex_coef = coef if final is convex else problem.in_data_units(convex)[0][0]
    scales = (
        1.0 if problem.multiplier is None else problem.multiplier[0]
    ) * problem.response_scales
    scales = np.broadcast_to(scales, convex.coef.shape[1:]).reshape(problem.shape)
    atoms = penalty.atoms(final.state[0], scales) if penalty else None
    pattern = pattern_of(problem.design, problem.loss, final.predictions) * problem.response_scales
    pattern = pattern.reshape(problem.shape) * coef.any()
    return ConvexFit(coef, free, convex_coef, penalty, atoms, certified, convex, scales, pattern)
