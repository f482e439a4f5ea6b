"""Candidates that `TensorRegression` can repeat, each fit with its certificate."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

from tenreg.inference.fit import ConvexFit
from tenreg.problem.dataset import Choice, Dataset
from tenreg.problem.problem import Problem, Settings, Solution
from tenreg.selection.candidates.base import Candidate
from tenreg.selection.validation import Trial, Validation


@dataclass(frozen=True)
class Setting:
    """A strength, of the norm or else of the ridge, and a fraction of debiasing."""

    strength: float
    fraction: float = 0.0


@dataclass(frozen=True, eq=False)
class Convex(Candidate):
    """A `Choice` along a grid, solved as precisely as `settings` say."""

    choice: Choice
    settings: Settings

    @abstractmethod
    def fit(self, data: Dataset, setting: Setting) -> ConvexFit:
        """Fit all the samples at one setting."""

    def params(self, setting: Setting) -> dict[str, Any]:
        """Return the arguments of the single estimator that gives this fit."""
        choice, fraction = self.choice, setting.fraction
        params = {
            "penalty": choice.penalty,
            "alpha": setting.strength,
            "ridge": choice.ridge,
            "debias": fraction if 0 < fraction < 1 else bool(fraction),
            "standardize": choice.standardize,
        }
        optional = {"smooth": choice.smooth, "scale_responses": choice.scale_responses}
        return params | {name: value for name, value in optional.items() if value}

    def _trial(
        self, folds: Validation, problem: Problem, solution: Solution, setting: Setting
    ) -> Trial:
        predictions = folds.out_of_fold(solution.predictions) * problem.response_scales
        training = problem.loss.values(solution.predictions).sum() / (problem.empty[0].sum() or 1.0)
        missed = solution.gap[~(solution.gap <= self.settings.tol)].max(initial=0.0)
        return folds.trial(setting, predictions, training=float(training), gap=float(missed))
