"""The estimator: its settings, and the order in which they are settled."""

import warnings
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from tenreg.models.inputs.data import COPIES
from tenreg.models.inputs.settings import (
    checked_alpha,
    checked_count,
    checked_settings,
    warn_if_unconverged,
)
from tenreg.models.var.backtest import Backtest, roll
from tenreg.models.var.fitted import FittedVAR
from tenreg.models.var.fitting import Fit, Plan
from tenreg.models.var.panel import Panel, read_exog, read_series
from tenreg.models.var.recipes import Recipe, candidates
from tenreg.models.var.regression import LagSettings
from tenreg.models.var.tuning import Member, Tuner, effort
from tenreg.numerics.memory import check_memory
from tenreg.problem.problem import Settings
from tenreg.progress import Progress
from tenreg.selection.options import is_auto, listed

AUTO_LAGS = (1, 2, 3, 4, 6, 8, 12)
# Automatic lags need so many rows for each lag, and make no more than so many regressors.
ROWS_PER_LAG, MOST_REGRESSORS = 6, 1000
STABLE_RADIUS = 0.999


@dataclass(eq=False, repr=False)
class SparseVAR(FittedVAR):
    """A penalized vector autoregression, tuned by its own forecasts.

    Parameters
    ----------
    lags : int, list of int or "auto"
        ``"auto"`` tries up to 12, and takes the fewest that forecast about as well as any.
    penalty : "auto", preset, penalty, or a list of presets and penalties
        The presets are ``"entries"``, ``"lags"``, ``"pairs"``, ``"low_rank"`` and
        ``"hierarchical"``. A penalty may name the axes ``"lag"``, ``"source"`` and ``"target"``.
        Of several candidates, those that forecast about as well as the best are averaged.
    alpha : float or "cv"
    own_weight, lag_decay, ridge : float, list of float or "auto"
        A coefficient has the weight ``lag ** lag_decay``, times `own_weight` on a series' own
        past. The penalty is multiplied by the weight, as far as its blocks allow, and `ridge` by
        its square. Beside a named penalty, ``"auto"`` means 1, 0 and 0.
    random_walk : bool, list of series, "persistent" or "auto"
        The series whose own first lag shrinks toward one. ``"auto"`` means ``"persistent"`` under
        the automatic penalty, and none beside a named one.
    standardize : bool
        Penalize the coefficients of series with unit variance. Results are in the data's units.
    exog_lags : int
        Exogenous series enter, without penalty, at lags 0 to `exog_lags`.
    horizon : int
        Tuning scores forecasts from 1 to `horizon` steps ahead.
    cv : int or "auto"
        How often tuning refits while it forecasts the last third of the series.
    max_radius : float, None or "auto"
        A fit with a larger spectral radius is damped to it. ``"auto"`` means 0.999 if alpha is
        tuned, and no limit otherwise.
    tol, max_iter, verbose
        As in `TensorRegression`.

    Attributes
    ----------
    coef_ : (lag, source, target) array
        Index 0 is the previous period. `lag_matrices_` has the last two axes swapped.
    intercept_ : (target,) array
    exog_coef_ : (exog_lags + 1, exog, target) array
        Index 0 is the same period.
    covariance_ : (series, series) array
        Of the innovations.
    lags_, random_walk_, members_
        What was settled. `penalty_` and `alpha_` belong to the best of the averaged `members_`.
    cv_results_ : DataFrame or None
        Every candidate that tuning tried, with its error.
    spectral_radius_, damping_ : float
    dual_gap_, converged_, certified_, n_iter_
        For the worst of the members, before averaging and damping.
    """

    lags: Any = "auto"
    penalty: Any = "auto"
    _: KW_ONLY
    alpha: Any = "cv"
    own_weight: Any = "auto"
    lag_decay: Any = "auto"
    ridge: Any = "auto"
    random_walk: Any = "auto"
    standardize: bool = True
    exog_lags: int = 0
    horizon: int = 1
    cv: Any = "auto"
    max_radius: Any = "auto"
    tol: float = 1e-4
    max_iter: int = 10_000
    verbose: bool | None = None

    def fit(self, series: Any, exog: Any = None) -> Self:
        """Fit a table with a row for each period and a column for each series."""
        settings, panel = checked_settings(self.tol, self.max_iter), read_series(series)
        outside = read_exog(exog, panel)
        with Progress(self.verbose) as progress:
            plan, trials, tuning_gap = self._plan(panel, outside.values, settings, progress)
            fit = Fit(panel.values, outside.values, plan, settings)
        self._store(panel, outside, plan, fit, trials)
        self.converged_ = warn_if_unconverged(max(fit.gap, tuning_gap), settings)
        if fit.radius > 1 + 1e-6 and is_auto(self.max_radius):
            warnings.warn(
                f"The fit is explosive: its spectral radius is {fit.radius:.4g}. Raise alpha or "
                "set max_radius=1; max_radius=None accepts it.",
                stacklevel=2,
            )
        return self

    def backtest(
        self, series: Any = None, exog: Any = None, *, origins: int | None = None, steps: int = 1
    ) -> Backtest:
        """Forecast from each of the last `origins` periods, beside AR, random walk and mean.

        Settings are tuned once, on the periods before the first origin; the coefficients are
        refitted at every origin. The model itself is left as it is.

        Parameters
        ----------
        series, exog
            By default, those that the model was fitted to.
        origins : int, optional
            By default a fifth of the periods, and at most 40.
        steps : int
            How far ahead to forecast from each origin.
        """
        if series is None:
            check_is_fitted(self, "coef_")
        panel = self.series_ if series is None else read_series(series)
        outside = self.exog_ if series is None and exog is None else read_exog(exog, panel)
        settings, periods = checked_settings(self.tol, self.max_iter), len(panel.values)
        count = min(periods // 5 or 1, 40) if origins is None else checked_count("origins", origins)
        first = periods - checked_count("steps", steps) - count + 1
        if first < 3:
            raise ValueError(f"{periods} rows are too few for origins={count} and steps={steps}.")
        with Progress(self.verbose) as progress:
            plan, _, tuning_gap = self._plan(
                panel.head(first), outside.values[:first], settings, progress
            )
            result, gap = roll(
                panel, outside.values, first + np.arange(count), steps, plan, settings, progress
            )
        warn_if_unconverged(max(gap, tuning_gap), settings)
        return result

    def _plan(
        self, series: Panel, exog: np.ndarray, settings: Settings, progress: Progress
    ) -> tuple[Plan, pd.DataFrame | None, float]:
        """Return the settled plan, the trials, and the gap of any that missed its tolerance."""
        alpha, orders = checked_alpha(self.alpha, "cv"), self._orders(*series.values.shape)
        periods, count = series.values.shape
        lagged = min(orders[-1], periods), count, COPIES * count + periods
        check_memory(lagged, 8, work=f"Fitting {count} series with {orders[-1]} lags")
        horizon, max_radius = checked_count("horizon", self.horizon), self._max_radius(alpha)
        if self.standardize not in (True, False):
            raise ValueError(f"standardize must be True or False; got {self.standardize!r}.")
        exog_lags = checked_count("exog_lags", self.exog_lags, 0) if exog.shape[1] else 0
        longest = LagSettings(
            orders[-1], exog_lags, bool(self.standardize), self._walks(series.names)
        )
        windows = effort(longest.lags, len(series.names))[0]
        windows = windows if is_auto(self.cv) else checked_count("cv", self.cv)
        recipes = self._recipes(series, longest.lags, alpha)
        if alpha is not None and len(orders) == len(recipes) == 1:
            return Plan(longest, [Member(recipes[0], alpha)], max_radius), None, 0.0
        tuner = Tuner(
            series.values,
            exog,
            longest.first_row,
            windows=windows,
            horizon=horizon,
            settings=settings,
            progress=progress,
        )
        leads = [
            tuner.best_of_each(replace(longest, lags=lags), recipes[:1], alpha)[0]
            for lags in orders
        ]
        lead = tuner.near_best(leads)[0]
        lagging, rest = (
            replace(longest, lags=lead.lags),
            self._recipes(series, lead.lags, alpha)[1:],
        )
        chosen = tuner.near_best([lead, *tuner.best_of_each(lagging, rest, alpha)])
        chosen.sort(key=lambda trial: trial.score)
        missed = [trial.gap for trial in tuner.trials if not trial.gap <= tuner.settings.tol]
        plan = Plan(lagging, [trial.member for trial in chosen], max_radius)
        return plan, tuner.table(chosen), max(missed, default=0.0)

    def _recipes(self, series: Panel, lags: int, alpha: float | None) -> list[Recipe]:
        periods, count = series.values.shape
        overrides = {name: getattr(self, name) for name in ("own_weight", "lag_decay", "ridge")}
        # A given alpha is the whole strength: as it vanishes, least squares must remain.
        ridge_unit = count / periods if alpha is None and self.standardize else 0.0
        limit = 1 if alpha == 0 else effort(lags, count)[1]
        return candidates(self.penalty, overrides, ridge_unit, limit)

    def _orders(self, periods: int, count: int) -> list[int]:
        if is_auto(self.lags):
            most = min(periods // ROWS_PER_LAG, MOST_REGRESSORS // count)
            return [lags for lags in AUTO_LAGS if lags <= max(most, 1)]
        return sorted({checked_count("lags", lags) for lags in listed(self.lags, "lags")})

    def _max_radius(self, alpha: float | None) -> float:
        if is_auto(self.max_radius):
            return STABLE_RADIUS if alpha is None else np.inf
        if self.max_radius is None:
            return np.inf
        if not isinstance(self.max_radius, Real) or not float(self.max_radius) > 0:
            raise ValueError(
                f"max_radius must be 'auto', None or a positive number; got {self.max_radius!r}."
            )
        return float(self.max_radius)

    def _walks(self, names: pd.Index) -> np.ndarray | None:
        chosen = self.random_walk
        if is_auto(chosen):
            chosen = "persistent" if is_auto(self.penalty) else False
        if isinstance(chosen, str) and chosen == "persistent":
            return None
        if isinstance(chosen, bool | np.bool_):
            return np.full(len(names), chosen)
        if not pd.api.types.is_list_like(chosen):
            raise ValueError(
                "random_walk must be 'auto', 'persistent', True, False or a list of series; "
                f"got {chosen!r}."
            )
        if np.asarray(chosen).dtype == bool and len(chosen) == len(names):
            return np.array(chosen)
        if unknown := [name for name in chosen if name not in names]:
            raise ValueError(f"random_walk names {unknown[0]!r}, which is not among the series.")
        return names.isin(chosen)
