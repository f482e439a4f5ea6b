"""Fitting with settings chosen by cross-validation."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from tenreg.models.base import TensorModel, warn_if_unconverged
from tenreg.models.data import Data
from tenreg.models.labels import same_samples
from tenreg.penalties import L1
from tenreg.progress import Progress
from tenreg.selection.condensing import pose_safely
from tenreg.selection.scan import Scan
from tenreg.selection.search import Outcome, Search
from tenreg.selection.splits import split_rows
from tenreg.selection.study import Choice
from tenreg.selection.validation import Validation
from tenreg.solvers.path import alpha_tops

# Settings that pass unchanged into `best_params_` when they are not the default.
SHARED_SETTINGS = (
    "rank",
    "scale_per",
    "mask",
    "sample_shape",
    "unpenalized",
    "fit_intercept",
    "tol",
    "max_iter",
    "random_state",
    "class_weight",
)


@dataclass(eq=False, repr=False)
class SearchedFit(TensorModel):
    """A tensor model that chooses its settings."""

    penalty: Any = "auto"
    _: KW_ONLY
    alphas: Any = 50
    eps: float = 1e-3
    cv: Any = 5
    ridge: Any = "auto"
    debias: Any = "auto"
    standardize: Any = "auto"
    n_jobs: int | None = None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, confounders: Any = None
    ) -> Self:
        """Search the settings, then fit all the data with the best.

        `groups` labels samples that must share a fold, such as one subject's trials. The other
        arguments are those of `TensorRegression.fit`.
        """
        data, settings = self._prepare(X, y, sample_weight, confounders)
        splits = self._splits(data, same_samples(X, groups, "groups"), settings.seed)
        original, validation = data.study, Validation(data.study, splits, settings.tol)
        data = replace(data, study=validation.whole)
        with Progress(self.verbose) as progress:
            outcome = Search(
                validation,
                self.penalty,
                self.ridge,
                self.debias,
                self.standardize,
                self.smooth,
                self.alphas,
                self.eps,
                self.rank,
                settings,
                self.n_jobs,
                progress,
            ).run()
        del validation
        winner, point = outcome.winner, outcome.point
        (choice, alpha), fraction = _setting(winner, point.at), point.fraction
        if not outcome.has_signal:
            choice = choice if choice.penalty else Choice(L1(), standardize=choice.standardize)
            problem, penalty = data.study.pose(choice)
            assert penalty is not None
            top = float(alpha_tops(problem, penalty)[0]) * (1 if penalty.certified else 1.5)
            alpha, fraction = top or 1.0, 0.0
        posed = pose_safely(data.study, original, choice, alpha)
        self._fit_at(data, posed, choice, alpha, fraction, settings)
        self.alpha_ = alpha
        self.alphas_ = np.array([_setting(winner, at)[1] for at in range(len(winner.alphas))])
        self.mse_path_ = winner.error_path(point.fraction)
        self.best_params_ = _params(choice, alpha, fraction) | {
            name: getattr(self, name)
            for name in SHARED_SETTINGS
            if hasattr(self, name) and getattr(self, name) is not getattr(type(self), name)
        }
        self.cv_results_ = _results(outcome)
        self.best_index_, self.empty_error_ = outcome.scans.index(winner), outcome.empty.mean
        self.converged_ = warn_if_unconverged(max(self.dual_gap_, outcome.worst_gap), settings)
        return self

    def _splits(self, data: Data, groups: Any, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
        if data.codes is not None:
            return split_rows(self.cv, data.codes, groups, seed, stratify=True)
        y = data.study.loss.targets.reshape(-1, *data.study.responses)
        return split_rows(self.cv, y, groups, seed)


def _setting(result: Scan, at: int) -> tuple[Choice, float]:
    """Return the settings at a point of a scan. Without a norm, the ridge stands in for alpha."""
    choice, alpha = result.choice, result.alphas[at]
    if choice.penalty is not None:
        return choice, alpha
    ridge = choice.ridge + alpha
    return replace(choice, ridge=ridge), float(np.mean(ridge))


def _params(choice: Choice, alpha: float, fraction: float) -> dict[str, Any]:
    debias = fraction if 0 < fraction < 1 else bool(fraction)
    params = {"penalty": choice.penalty, "alpha": alpha, "ridge": choice.ridge, "debias": debias}
    return (
        params
        | {"standardize": choice.standardize}
        | ({"smooth": choice.smooth} if choice.smooth else {})
    )


def _results(outcome: Outcome) -> dict[str, Any]:
    """Return one row per candidate, at its best alpha and debiasing."""
    points = [result.winner for result in outcome.scans]
    params = [
        _params(*_setting(r, p.at), p.fraction) for r, p in zip(outcome.scans, points, strict=True)
    ]
    names = "penalty", "alpha", "ridge", "debias", "standardize", "smooth"
    return {"params": params, **{name: [row.get(name) for row in params] for name in names}} | {
        "mean_error": np.array([point.score.mean for point in points]),
        "standard_error": np.array(
            [point.score.standard_error(outcome.point.score) for point in points]
        ),
    }
