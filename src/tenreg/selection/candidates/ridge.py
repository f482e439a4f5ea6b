"""Plain ridge."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tenreg.inference.fit import ConvexFit, fit_convex
from tenreg.problem.dataset import Choice, Dataset
from tenreg.selection.candidates.convex import Convex, Setting
from tenreg.selection.candidates.gaussian import COARSE_STEP, GaussianPrior, Root, powered_scales
from tenreg.selection.validation import Trial, Validation
from tenreg.selection.walk import walk
from tenreg.solvers import costs
from tenreg.solvers.path import follow_ridges


@dataclass(frozen=True, eq=False)
class Ridge(Convex):
    """A `Choice` without a norm. Each of the `strengths`, or of a grid, is added to its ridge."""

    strengths: np.ndarray | None = None

    @property
    def name(self) -> str:
        return "ridge, standardized" if self.choice.standardize else "ridge"

    def at(self, setting: Setting) -> Choice:
        """Return the choice with the whole ridge."""
        return replace(self.choice, ridge=np.add(self.choice.ridge, setting.strength).tolist())

    def params(self, setting: Setting) -> dict[str, Any]:
        ridge = self.choice.ridge + np.asarray(setting.strength)
        return super().params(setting) | {"alpha": float(ridge.mean()), "ridge": ridge[()]}

    def fit(self, data: Dataset, setting: Setting) -> ConvexFit:
        return fit_convex(data, self.at(setting), 0.0, self.settings)

    def cross_validate(self, folds: Validation) -> Iterator[Trial]:
        data, ridges = folds.dataset, self.strengths
        problem = data.problem(self.choice)[0]
        if ridges is None and not problem.quadratic and costs.has_eigenbases(problem):
            return _Scaled(self.choice.standardize).cross_validate(folds)
        typical = data.typical_curvature(self.choice.standardize)
        if ridges is None:
            count = 30 if data.loss.is_quadratic else 18
            ridges = typical * data.design.shape[1] / COARSE_STEP ** np.arange(-1.0, count)
        trials = (
            self._trial(folds, problem, solution, Setting(float(solution.alpha)))
            for solution in follow_ridges(problem, ridges, self.settings)
        )
        return walk(
            trials,
            lambda trial: trial.score.mean,
            patience=2,
            is_early=lambda own, _: own.setting.strength > 0.1 * typical and own.training > 0.3,
            required=1 if self.strengths is None else len(ridges),
        )


@dataclass(frozen=True)
class _Scaled(GaussianPrior):
    standardize: bool

    def root(self, data: Dataset, fold: int, matrix: np.ndarray) -> Root:
        return Root(powered_scales(data, fold, float(self.standardize)))
