"""What a fitted autoregression can tell: forecasts, responses, the network, a summary."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from tenreg.models.inputs.settings import checked_count, checked_level, checked_switch
from tenreg.models.nested import PenalizedEstimator
from tenreg.models.var import bands
from tenreg.models.var.calendar import following, spell
from tenreg.models.var.distribution import Distribution
from tenreg.models.var.dynamics import Process, impact_matrix, responses
from tenreg.models.var.fitting import Fit, Plan
from tenreg.models.var.identification import require_positive
from tenreg.models.var.network import granger_table
from tenreg.models.var.panel import Panel
from tenreg.models.var.reading import future_exog, read_given
from tenreg.models.var.regression import LaggedRegression, LagSettings
from tenreg.models.var.summary import summarize
from tenreg.models.var.univariate import bridged
from tenreg.models.var.volatility import Weights
from tenreg.numerics.arrays import divide
from tenreg.numerics.memory import check_memory

# The last rows in which some series are missing are forecast too, up to so many values.
MOST_RAGGED = 1000


class Interval(NamedTuple):
    """The bounds of forecasts, each shaped like the forecasts."""

    lower: Any
    upper: Any


class FittedVAR(PenalizedEstimator):
    """The results of `SparseVAR`, which documents the attributes."""

    def _store(
        self, series: Panel, exog: Panel, plan: Plan, fit: Fit, trials: pd.DataFrame | None
    ) -> None:
        self.series_, self.exog_, self.cv_results_ = series, exog, trials
        process, shape = fit.process, series.shape
        self.coef_ = process.coef.reshape(-1, *shape, *shape)
        self.intercept_ = process.intercept.reshape(shape)
        self.exog_coef_ = process.exog_coef.reshape(*process.exog_coef.shape[:2], *shape)
        self.covariance_, self.spread_ = fit.noise()
        self.transform_ = fit.transform
        self.weighted_, self.tuned_ = plan.is_weighted, plan.is_tuned
        self.lags_, self.members_ = plan.lagging.lags, plan.members
        self.penalty_, self.alpha_ = plan.members[0].recipe.penalty, plan.members[0].alpha
        self.random_walk_ = fit.regression.random_walk
        self.spectral_radius_, self.damping_ = fit.radius, fit.damping
        self.dual_gap_, self.n_iter_, self.certified_ = fit.gap, fit.n_iter, fit.certified
        self.n_features_in_ = len(series.names)

    @property
    def lag_matrices_(self) -> np.ndarray:
        """The matrices ``A[lag]`` in ``x[t] = intercept + sum(A[lag] @ x[t - 1 - lag])``."""
        return self._process().coef.transpose(0, 2, 1)

    @property
    def tensor_(self) -> np.ndarray:
        """The coefficients as ``[lag, *source axes, *target axes]``."""
        sizes = [len(labels) for labels in self.series_.axes.values()] or [self.n_features_in_]
        return self.coef_.reshape(-1, *sizes, *sizes)

    @property
    def transforms_(self) -> pd.DataFrame:
        """What was taken out of each series."""
        return self.transform_.table(self.series_)

    @property
    def residuals_(self) -> Any:
        """The one-step errors of the adjusted series, from the first period that has all lags."""
        values, process = self.transform_.apply(self.series_).values, self._process()
        rows = np.arange(max(self.lags_, len(self.exog_coef_) - 1), len(values))
        filled = process.completed(values, self.exog_.values, bridged(values, len(values)))
        errors = values[rows] - process.forecasts(filled, self.exog_.values, rows, 1)[:, 0]
        return self.series_.shaped(errors, self.series_.dates[rows])

    def forecast(self, steps: int = 1, exog: Any = None, *, given: Any = None) -> Any:
        """Forecast the next periods, in the form and the units that the series had.

        Parameters
        ----------
        exog
            Their values in those periods, if the model has exogenous series.
        given : dict of paths by series, or a table
            Values that are known or assumed; NaN leaves one free. The other series move as they
            usually do when those take such a path.
        """
        return self._continued(self._distribution(steps, exog, given).centre[-steps:])

    def forecast_interval(
        self,
        steps: int = 1,
        level: float = 0.9,
        exog: Any = None,
        *,
        given: Any = None,
        coef_error: Any = "auto",
    ) -> Interval:
        """Return the bounds that hold each future value with probability `level`.

        They include the error in the coefficients if `coef_error` is true, which ``"auto"`` is
        unless alpha was given as a number.
        """
        future = self._distribution(steps, exog, given, checked_switch("coef_error", coef_error))
        centre, reach = future.centre[-steps:], future.reach(checked_level(level))[-steps:]
        return Interval(self._continued(centre - reach), self._continued(centre + reach))

    def simulate(
        self,
        steps: int,
        exog: Any = None,
        *,
        given: Any = None,
        paths: int | None = None,
        random_state: Any = None,
    ) -> Any:
        """Draw a future as the intervals describe it; or several, as ``[path, step, series]``."""
        future = self._distribution(steps, exog, given)
        count = 1 if paths is None else checked_count("paths", paths)
        futures = future.draw(count, np.random.default_rng(random_state))[:, -steps:]
        if paths is None:
            return self._continued(futures[0])
        if self.series_.is_pandas:
            return pd.concat(dict(enumerate(map(self._continued, futures))), names=["path"])
        return self.transform_.unlogged(futures).reshape(count, steps, *self.series_.shape)

    def irf(self, steps: int = 10, kind: str = "plain") -> Any:
        """Return the impulse responses ``[step, target, shock]``, for steps 0 to `steps`.

        They are in the input's units: at its latest levels, for series modelled in logarithms.

        Parameters
        ----------
        kind : {"plain", "orthogonal", "generalized"}
            A shock is one unit in one series alone; or one standard deviation, made uncorrelated
            with the shocks of earlier columns; or one standard deviation, with the moves of all
            other series that usually go with it.
        """
        return self.series_.by_shock(self._responses(checked_count("steps", steps, 0) + 1, kind), 0)

    def irf_interval(self, steps: int = 10, level: float = 0.9, kind: str = "plain") -> Interval:
        """Return the bounds that hold each of the true impulse responses with probability `level`.

        They allow for the penalty's shrinkage, so `irf` need not lie in their middle.
        """
        bounds = self._bands(checked_count("steps", steps, 0) + 1, checked_level(level), kind)
        return Interval(*(self.series_.by_shock(side, 0) for side in bounds))

    def fevd(self, steps: int = 10, kind: str = "orthogonal") -> Any:
        """Return the shares ``[step, target, shock]`` of forecast variance, for steps 1 to `steps`.

        `kind` is ``"orthogonal"`` or ``"generalized"``, as in `irf`. Shares add up to one.
        """
        if kind not in ("orthogonal", "generalized"):
            raise ValueError(f"kind must be 'orthogonal' or 'generalized'; got {kind!r}.")
        parts = np.cumsum(self._responses(checked_count("steps", steps), kind) ** 2, axis=0)
        return self.series_.by_shock(divide(parts, parts.sum(axis=2, keepdims=True)), 1)

    def granger_network(self, level: float = 0.05) -> pd.DataFrame:
        """Return the links between different series, strongest first.

        Returns
        -------
        DataFrame
            ``source``, ``target``, ``strength`` (the norm over lags of the standardized
            coefficients), ``strongest_lag``, ``p_value`` (an F-test of the link's selected lags in
            a least-squares fit, which ignores their selection; NaN if the rows are too few) and
            ``significant`` (at `level`, after Bonferroni's correction for all pairs and lags).
        """
        coef, (regression, weights) = self._process().coef, self._regression()
        return granger_table(regression, coef, self.series_.names, checked_level(level), weights)

    def summary(self) -> str:
        """Say in plain words what was fitted and what it found."""
        return summarize(self)

    def _process(self) -> Process:
        check_is_fitted(self, "coef_")
        count = self.n_features_in_
        exog_coef = self.exog_coef_.reshape(*self.exog_coef_.shape[:2], count)
        return Process(self.coef_.reshape(-1, count, count), self.intercept_.ravel(), exog_coef)

    def _regression(self) -> tuple[LaggedRegression, np.ndarray]:
        """Return the regression that was fitted, and the weights of its entries in tests."""
        lagging = LagSettings(self.lags_, len(self.exog_coef_) - 1, False, self.random_walk_)
        values = self.transform_.apply(self.series_).training
        regression = LaggedRegression(values, self.exog_.values, lagging)
        if not self.weighted_:
            return regression, np.ones(regression.observed.shape)
        return regression, Weights.of(regression.errors(self._process())).blind[regression.rows]

    def _distribution(
        self, steps: int, exog: Any, given: Any, coef_error: bool | None = None
    ) -> Distribution:
        """Return the distribution of the logged series; it may start before the first step."""
        process, series, transform = self._process(), self.series_, self.transform_
        shape = checked_count("steps", steps), len(series.names) + len(transform.pattern) + 1
        check_memory(shape, 64, work=f"Forecasting {steps} steps")
        known = np.vstack([self.exog_.values, future_exog(exog, self.exog_, series, steps)])
        now, future = self._origin(), np.full((steps, len(series.names)), np.nan)
        first = now - len(self.exog_coef_) + 1
        if len(gaps := np.argwhere(np.isnan(known[first:]))):
            name, date = self.exog_.names[gaps[0, 1]], self.exog_.dates[first + gaps[0, 0]]
            raise ValueError(f"The forecast needs exog {name!r} at {spell(date)}, which was NaN.")
        if given is not None:
            require_positive(scenario := read_given(given, series, steps), transform.log)
            future = scenario.values
        spread, dates = self.spread_, self._dates(steps)
        if not (self.tuned_ if coef_error is None else coef_error):
            spread = replace(spread, slopes=0 * spread.slopes, mean=0 * spread.mean)
        return Distribution(
            transform.forecast(process, known, transform.apply(series.head(now)), dates),
            process.coef,
            self.covariance_,
            spread,
            partial(transform.propagate, dates=dates),
            transform.logged(np.vstack([series.values[now:], future])),
        )

    def _origin(self) -> int:
        """Return the row where a ragged end starts: from there on, known values are `given`."""
        seen, periods = ~np.isnan(self.series_.values), len(self.series_.values)
        if not self.tuned_:
            return periods
        exog_gaps = np.flatnonzero(np.isnan(self.exog_.values).any(axis=1))
        earliest = max(
            periods - MOST_RAGGED // seen.shape[1],
            self.lags_ + len(self.exog_coef_),
            seen.argmax(axis=0).max() + 1,
            exog_gaps.max(initial=-1) + len(self.exog_coef_),
        )
        return int(min(max(periods - seen[::-1].argmax(axis=0).max(), earliest), periods))

    def _dates(self, steps: int) -> pd.Index:
        dates = self.series_.dates
        if not self.transform_.cycles:
            return pd.RangeIndex(len(dates) + steps)
        return dates.append(following(dates, steps))

    def _continued(self, values: np.ndarray) -> Any:
        return self.series_.continued(self.transform_.unlogged(values))

    def _responses(self, steps: int, kind: str) -> np.ndarray:
        coef = self._process().coef
        check_memory((steps, *self.covariance_.shape), 24, work=f"Following shocks {steps} steps")
        return self._follower(steps, kind, slice(None))(coef, self.covariance_)

    def _follower(self, steps: int, kind: str, shocks: Any) -> Any:
        """Return the function from coefficients and a covariance to responses to some shocks."""
        transform, dates = self.transform_, self._dates(steps)
        latest = pd.DataFrame(self.series_.values).ffill().to_numpy()[-1]
        units = np.where(transform.log, latest, 1.0)

        def follow(coef: np.ndarray, covariance: np.ndarray) -> np.ndarray:
            impact = impact_matrix(covariance, kind) / (units if kind == "plain" else 1.0)
            moves = transform.propagate(responses(coef, impact[:, shocks], steps), dates)
            return (moves * units).transpose(1, 2, 0)

        return follow

    def _bands(self, steps: int, level: float, kind: str, shocks: Any = slice(None)) -> np.ndarray:
        process, count = self._process(), self.n_features_in_
        shape = bands.DRAWS, steps, count, len(np.arange(count)[shocks])
        check_memory(shape, 16, work=f"Bands for {steps - 1} steps of {count} series")
        follow, (regression, weights) = self._follower(steps, kind, shocks), self._regression()
        estimate, drawn = follow(process.coef, self.covariance_), np.empty(shape)
        for at, draw in enumerate(bands.draws(regression, process, self.covariance_, weights)):
            drawn[at] = follow(*draw)
        lower, upper = np.quantile(drawn, [(1 - level) / 2, (1 + level) / 2], axis=0)
        return np.stack([np.minimum(lower, estimate), np.maximum(upper, estimate)])
