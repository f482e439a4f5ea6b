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
    checked_switch,
    warn_if_unconverged,
)
from tenreg.models.var.backtest import Backtest, roll
from tenreg.models.var.fitted import FittedVAR
from tenreg.models.var.fitting import Fit, Plan
from tenreg.models.var.identification import choose_transform
from tenreg.models.var.panel import Panel
from tenreg.models.var.reading import read_exog, read_series
from tenreg.models.var.recipes import Grid, Recipe, candidates
from tenreg.models.var.regression import LagSettings
from tenreg.models.var.search import Search, affordable_horizon
from tenreg.models.var.transform import with_lags
from tenreg.models.var.tuning import Member, effort
from tenreg.models.var.volatility import is_volatile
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
        Series along axes add ``"shared_axes"``, ``"kronecker"``, and names as ``"source_country"``.
        Of several candidates, those that forecast about as well as the best are averaged.
    alpha : float or "cv"
        Beside a number, ``"auto"`` turns off each of the next three settings.
    transform : "auto", bool, kind, or dict of these by series
        Logarithms, differences and trends, chosen for each series. The kinds are ``"none"``,
        ``"log"``, ``"difference"``, ``"log-difference"``, ``"trend"`` and ``"log-trend"``.
    seasonal : "auto", bool, number or list of numbers
        Seasonal patterns: those that the dates allow and a series shows, or of so many rows.
    volatility : "auto" or bool
        Weight periods by their volatility and their age. ``"auto"`` does unless the errors look
        Gaussian with a constant variance.
    exclude : date, (first, last), or a list of these
        Periods that nothing is estimated from. Forecasts still start from their values.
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
    horizon : int or "auto"
        Tuning scores forecasts from 1 to `horizon` steps ahead. ``"auto"`` means 1 in `fit`, and
        its steps in `backtest`.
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
        Of the adjusted series. Index 0 is the previous period. `lag_matrices_` has the last two
        axes swapped. For an array of series, source and target each have the shape of one period.
    intercept_ : (target,) array
    exog_coef_ : (exog_lags + 1, exog, target) array
        Index 0 is the same period.
    covariance_ : (series, series) array
        Of the innovations.
    transforms_ : DataFrame
        What was taken out of each series.
    residuals_
        The one-step errors of the adjusted series, in the form of the input.
    lags_, weighted_, random_walk_, members_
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
    transform: Any = "auto"
    seasonal: Any = "auto"
    volatility: Any = "auto"
    exclude: Any = None
    own_weight: Any = "auto"
    lag_decay: Any = "auto"
    ridge: Any = "auto"
    random_walk: Any = "auto"
    standardize: bool = True
    exog_lags: int = 0
    horizon: Any = "auto"
    cv: Any = "auto"
    max_radius: Any = "auto"
    tol: float = 1e-4
    max_iter: int = 10_000
    verbose: bool | None = None

    def fit(self, series: Any, exog: Any = None) -> Self:
        """Fit a table with a row for each period, or an array whose first axis is time."""
        settings = checked_settings(self.tol, self.max_iter)
        panel = read_series(series, self.exclude)
        outside = read_exog(exog, panel)
        with Progress(self.verbose) as progress:
            plan, trials, tuning_gap = self._plan(panel, outside.values, 1, settings, progress)
            fit = Fit(panel, outside.values, plan, settings)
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
        self,
        series: Any = None,
        exog: Any = None,
        *,
        origins: int | None = None,
        steps: int = 1,
        ar_lags: Any = "auto",
    ) -> Backtest:
        """Forecast from each of the last `origins` periods, beside AR and simpler rules.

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
        ar_lags : int or "auto"
            The order of the AR. By default, Akaike's criterion chooses one for each series.
        """
        if series is None:
            check_is_fitted(self, "coef_")
        panel = self.series_ if series is None else read_series(series, self.exclude)
        outside = self.exog_ if series is None and exog is None else read_exog(exog, panel)
        settings, periods = checked_settings(self.tol, self.max_iter), len(panel.values)
        count = min(periods // 5 or 1, 40) if origins is None else checked_count("origins", origins)
        first = periods - checked_count("steps", steps) - count + 1
        if first < 3:
            raise ValueError(f"{periods} rows are too few for origins={count} and steps={steps}.")
        orders = None if is_auto(ar_lags) else checked_count("ar_lags", ar_lags)
        if orders and first < 2 * orders + 2:
            raise ValueError(f"{first} rows before the first origin are too few for {ar_lags=}.")
        with Progress(self.verbose) as progress:
            plan, _, tuning_gap = self._plan(
                panel.head(first), outside.values[:first], steps, settings, progress
            )
            starts = first + np.arange(count)
            result, gap = roll(
                panel, outside.values, starts, steps, plan, orders, settings, progress
            )
        warn_if_unconverged(max(gap, tuning_gap), settings)
        return result

    def _plan(
        self, series: Panel, exog: np.ndarray, steps: int, settings: Settings, progress: Progress
    ) -> tuple[Plan, pd.DataFrame | None, float]:
        """Return the settled plan, the trials, and the gap of any that missed its tolerance."""
        alpha, orders = checked_alpha(self.alpha, "cv"), self._orders(*series.values.shape)
        periods, count = series.values.shape
        lagged = min(orders[-1], periods), count, COPIES * count + periods
        check_memory(lagged, 8, work=f"Fitting {count} series with {orders[-1]} lags")
        horizon = affordable_horizon(steps, periods) if is_auto(self.horizon) else self.horizon
        horizon = checked_count("horizon", horizon)
        plan = self._outline(series, exog, orders[-1], alpha)
        windows = effort(orders[-1], count)[0] if is_auto(self.cv) else checked_count("cv", self.cv)

        def recipes(lags: int) -> list[Recipe]:
            overrides = {name: getattr(self, name) for name in ("own_weight", "lag_decay", "ridge")}
            # A given alpha is the whole strength: as it vanishes, least squares must remain.
            ridge_unit = count / periods if alpha is None and self.standardize else 0.0
            limit = 1 if alpha == 0 else effort(lags, count)[1]
            grid = plan.lagging.grid if alpha is None or series.is_tensor else None
            return candidates(self.penalty, overrides, ridge_unit, limit, grid)

        if len(given := recipes(orders[-1])) == len(orders) == 1 and alpha is not None:
            return replace(plan, members=[Member(given[0], alpha)]), None, 0.0
        search = Search(series, exog, windows, horizon, alpha, settings, progress)
        return search.settle(plan, orders, recipes, is_auto(self.transform))

    def _outline(self, series: Panel, exog: np.ndarray, lags: int, alpha: float | None) -> Plan:
        """Settle what needs no tuning."""
        if self.standardize not in (True, False):
            raise ValueError(f"standardize must be True or False; got {self.standardize!r}.")
        kinds, seasonal, volatility = (
            False if is_auto(setting) and alpha is not None else setting
            for setting in (self.transform, self.seasonal, self.volatility)
        )
        is_weighted = checked_switch("volatility", volatility)
        exog_lags = checked_count("exog_lags", self.exog_lags, 0) if exog.shape[1] else 0
        transform = choose_transform(series, with_lags(exog, exog_lags), kinds, seasonal)
        if is_weighted is None:
            is_weighted = is_volatile(transform.apply(series).training)
        # The change in a series answers to the change in exog, which takes one more lag.
        exog_lags += bool(exog.shape[1] and transform.difference.any())
        sizes = tuple(map(len, series.axes.values()))
        grid = Grid(tuple(series.axes), sizes, not series.is_tensor) if sizes else None
        # A differenced series shrinks toward a random walk as it is.
        walks = self._walks(series)
        walks = None if walks is None else walks & ~transform.difference
        lagging = LagSettings(lags, exog_lags, bool(self.standardize), walks, grid)
        return Plan(transform, is_weighted, alpha is None, lagging, [], self._max_radius(alpha))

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

    def _walks(self, series: Panel) -> np.ndarray | None:
        chosen, names = self.random_walk, series.names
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
        return np.isin(range(len(names)), series.positions(list(chosen), "random_walk"))
