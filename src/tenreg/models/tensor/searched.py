"""Fitting with settings chosen by cross-validation."""

from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from tenreg.inference.fit import ConvexFit
from tenreg.inference.scale import with_held_out_scale, with_pilot_scale
from tenreg.inference.signal import find_signal_early
from tenreg.models.inputs.data import Data
from tenreg.models.inputs.labels import same_samples
from tenreg.models.inputs.settings import checked_switch, warn_if_unconverged
from tenreg.models.tensor.base import TensorModel
from tenreg.models.tensor.single import SingleFit
from tenreg.numerics.cores import threads_for
from tenreg.penalties import Penalty
from tenreg.problem.dataset import Dataset
from tenreg.problem.problem import Settings
from tenreg.progress import Progress
from tenreg.selection.averaging import Member, average, optimism
from tenreg.selection.candidates.base import Candidate, Curve
from tenreg.selection.candidates.convex import Convex
from tenreg.selection.dependence import Dependence
from tenreg.selection.folds import Split, checked_groups, folds_of, makes_folds
from tenreg.selection.grids import is_count
from tenreg.selection.options import is_auto
from tenreg.selection.search import Search
from tenreg.selection.space import Space
from tenreg.selection.validation import Validation

# Settings that pass unchanged into `best_params_` when they are not the default.
SHARED_SETTINGS = (
    "scale_per",
    "mask",
    "sample_shape",
    "unpenalized",
    "fit_intercept",
    "tol",
    "max_iter",
    "random_state",
    "class_weight",
    "loss",
)


@dataclass(eq=False, repr=False)
class SearchedFit(TensorModel):
    """A tensor model that chooses its settings."""

    penalty: Any = "auto"
    _: KW_ONLY
    average: Any = "auto"
    alphas: Any = 50
    eps: float = 1e-3
    cv: Any = "auto"
    ridge: Any = "auto"
    debias: Any = "auto"
    standardize: Any = "auto"
    n_jobs: int | None = None

    #: The class of `best_estimator_`.
    single_type: ClassVar[type[SingleFit]]
    #: Candidates to average beside the built-in ones.
    extra_candidates: ClassVar[tuple[Candidate, ...]] = ()

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        confounders: Any = None,
        offset: Any = None,
    ) -> Self:
        """Cross-validate the candidates, then fit the best to all the data.

        `groups` labels samples that must share a fold, such as one subject's trials. The other
        arguments are those of `TensorRegression.fit`.
        """
        averages = checked_switch("average", self.average)
        averages = is_auto(self.penalty) and self.rank is None if averages is None else averages
        beside = {"sample_weight": sample_weight, "confounders": confounders, "offset": offset}
        data, settings = self._prepare(X, y, is_count(self.alphas), **beside)
        design = data.dataset.design
        groups = checked_groups(same_samples(X, groups, "groups"), design.shape[0])
        with threads_for(design.product_cost(), lends=self.n_jobs is None):
            named = self.penalty if isinstance(self.penalty, Penalty) else None
            dataset: Dataset | None = with_pilot_scale(data.dataset, named, settings.seed)
            dependence = Dependence.find(data.dataset, groups)
            splits = folds_of(data.dataset, self.cv, groups, dependence, settings.seed)
            while dataset is not None:
                data = replace(data, dataset=dataset)
                gap = self._search(data, settings, dependence, splits, averages)
                dataset = with_held_out_scale(dataset, self.held_out_)
        self.converged_ = warn_if_unconverged(gap, settings)
        return self

    def _search(
        self,
        data: Data,
        settings: Settings,
        dependence: Dependence,
        splits: list[Split],
        averages: bool,
    ) -> float:
        """Store the results, and return the largest gap of the fits that were to be precise."""
        samples, is_tuned = data.dataset, is_count(self.alphas)
        scales = checked_switch("scale_responses", self.scale_responses)
        balanced = is_tuned and self.standardize is not False if scales is None else scales
        is_plain = not (is_tuned or makes_folds(self.cv))
        folds = Validation(
            samples, splits, settings.tol, None if is_plain else dependence, balanced
        )
        notes = dependence.notes() if makes_folds(self.cv) else []
        if folds.balance is not None:
            notes.append(
                "The responses differ in size, so errors weigh each by its inverse variance."
            )
        units = dependence.units(samples.loss)
        evidence = find_signal_early(samples, units, settings.seed, folds.probes)
        space = Space(
            folds,
            settings,
            **{name: getattr(self, name) for name in Space.SETTINGS},
            scale_responses=scales,
        )
        with Progress(self.verbose) as progress:
            search = Search(space, self.n_jobs, progress, evidence)
            best, members = search.run(averages, self.extra_candidates)
            whole, curves, empty = folds.whole, search.convex_curves(), search.empty
            self._store_expectation(search, members, settings.seed)
            del folds, space, search
            if len(members) > 1:
                progress.stage("Fitting the members", len(members))
            fitted = replace(data, dataset=whole)
            single = self._store_best(fitted, best, settings)
            if members != [Member(best, 1.0)]:
                fit = average(members, whole, {best: single}, progress.advance)
                self._store_coefficients(fitted, fit)
        self.best_estimator_._store_inference(samples, single, units, evidence)
        for name in ("evidence_", "p_value_", "uncertainty_"):
            setattr(self, name, getattr(self.best_estimator_, name))
        self._store_results(best, curves, members)
        self.empty_error_, self.notes_ = empty.mean, notes
        # Curves on the way to the best were solved roughly on purpose.
        precise = [
            curve for curve in curves if curve.candidate.settings.max_iter == settings.max_iter
        ]
        gaps = [trial.gap for curve in precise for trial in curve.trials]
        return max([self.dual_gap_, *gaps])

    def _store_expectation(self, search: Search, members: list[Member], seed: int) -> None:
        """Keep the errors to expect of the model and of ridge, and the out-of-fold predictions."""
        folds, loss, ridges = search.folds, search.folds.whole.loss, list(search.ridges.values())
        predictions = np.sum([weight * curve.predictions for curve, weight in members], axis=0)
        seen, factor = folds.score(predictions).mean, 1.0
        if loss.takes_classes and loss.strata is not None and makes_folds(self.cv):
            # Stratified folds hide the error in the classes' frequencies.
            factor += loss.strata.max() / loss.folds.sizes[0] / (search.empty.mean or np.inf)
        self.expected_error_ = float(factor * (seen + optimism(search.curves, seed)))
        self.ridge_error_ = None
        if ridges:
            least = min(curve.score.mean for curve in ridges)
            self.ridge_error_ = float(factor * (least + optimism(ridges, seed)))
        widening = float(np.sqrt(self.expected_error_ / seen)) if seen else 1.0
        self.held_out_ = folds.held_out(predictions, widening)

    def _store_best(self, data: Data, best: Curve[Convex], settings: Settings) -> ConvexFit:
        """Fit the best single model, and take over its results."""
        candidate, setting = replace(best.candidate, settings=settings), best.best.setting
        fit, params = candidate.fit(data.dataset, setting), candidate.params(setting)
        defaults = {field.name: field.default for field in fields(self)}
        shared = {name: getattr(self, name) for name in SHARED_SETTINGS if name in defaults}
        params |= {name: v for name, v in shared.items() if not np.array_equal(v, defaults[name])}
        if (scale := data.dataset.loss.scale_as(data.dataset.responses)) is not None:
            params["huber_scale"] = scale
        self.best_params_ = params | ({"drop_outliers": True} if len(data.outliers) else {})
        self.best_estimator_ = single = self.single_type(**self.best_params_)
        choice = replace(candidate.choice, ridge=params["ridge"])
        for model, alpha in (self, params["alpha"]), (single, fit.solution.alpha):
            model._store(data, fit, choice, alpha, setting.fraction, settings.tol)
        single.converged_ = single.dual_gap_ <= settings.tol
        return fit

    def _store_results(
        self, best: Curve[Convex], curves: list[Curve[Convex]], members: list[Member]
    ) -> None:
        from pandas import DataFrame

        # Where no refit was tried, the convex fit's error stands in.
        fractions = 0.0, best.best.setting.fraction
        trials = [t for f in fractions for t in best.trials if t.setting.fraction == f]
        path = {trial.setting.strength: trial for trial in trials}.values()
        self.alphas_ = np.array([best.candidate.params(trial.setting)["alpha"] for trial in path])
        self.mse_path_ = np.array([trial.score.by_fold for trial in path])
        params = [curve.candidate.params(curve.best.setting) for curve in curves]
        names = "penalty", "alpha", "ridge", "debias", "standardize", "smooth"
        self.cv_results_ = {
            "params": params,
            **{name: [row.get(name) for row in params] for name in names},
            "mean_error": np.array([curve.score.mean for curve in curves]),
            "standard_error": np.array(
                [curve.score.standard_error(best.score) for curve in curves]
            ),
        }
        self.best_index_ = curves.index(best)
        self.members_ = DataFrame(
            [(curve.candidate.name, weight, curve.score.mean) for curve, weight in members],
            columns=["candidate", "weight", "mean_error"],
        )
