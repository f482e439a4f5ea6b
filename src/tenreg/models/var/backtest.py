"""Forecasts from rolling origins, beside those of simple rules."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tenreg.models.var.dynamics import Process, lagged
from tenreg.models.var.fitting import Fit, Plan
from tenreg.models.var.panel import Panel
from tenreg.models.var.regression import bridged, moments
from tenreg.problem.problem import Settings
from tenreg.progress import Progress


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """Out-of-sample forecasts and their errors.

    Attributes
    ----------
    forecasts : dict of (origins, steps, series) arrays
        For ``"var"``, ``"ar"``, ``"random_walk"`` and ``"mean"``.
    actual : (origins, steps, series) array
    origins, names : Index
        The first date forecast from each origin, and the series.
    scale : (series,) array
        The standard deviations before the first origin, in which errors are measured.
    """

    forecasts: dict[str, np.ndarray]
    actual: np.ndarray
    origins: pd.Index
    names: pd.Index
    scale: np.ndarray

    def squared_errors(self, method: str = "var") -> np.ndarray:
        """Return one method's squared errors in units of `scale`; NaN where nothing is known."""
        return ((self.forecasts[method] - self.actual) / self.scale) ** 2

    @property
    def scores(self) -> pd.DataFrame:
        """For each step and method: the mean squared error, and its excess over that of AR."""
        rows = {}
        for step in range(self.actual.shape[1]):
            losses = {
                method: pd.DataFrame(self.squared_errors(method)[:, step]).mean(axis=1)
                for method in self.forecasts
            }
            for method, loss in losses.items():
                excess = loss - losses["ar"]
                rows[step + 1, method] = loss.mean(), excess.mean(), _mean_error(excess, step)
        table = pd.DataFrame(rows, index=["msfe", "minus_ar", "standard_error"]).T
        return table.rename_axis(["step", "method"])

    def by_series(self, step: int = 1) -> pd.DataFrame:
        """Return each method's mean squared error for each series."""
        if step not in range(1, self.actual.shape[1] + 1):
            raise ValueError(f"step must be from 1 to {self.actual.shape[1]}; got {step!r}.")
        errors = {method: self.squared_errors(method)[:, step - 1] for method in self.forecasts}
        return pd.DataFrame(
            {method: pd.DataFrame(errors[method], columns=self.names).mean() for method in errors}
        )

    def __repr__(self) -> str:
        return f"Backtest from {len(self.origins)} origins\n{self.scores.round(3)}"


def _mean_error(losses: pd.Series, overlap: int) -> float:
    """Return the standard error of a mean whose neighbouring terms share `overlap` periods."""
    centred = (losses - losses.mean()).dropna().to_numpy()
    if len(centred) < 2:
        return np.nan
    total = centred @ centred + sum(
        2 * (1 - lag / (overlap + 1)) * (centred[lag:] @ centred[:-lag])
        for lag in range(1, overlap + 1)
    )
    return float(np.sqrt(total / len(centred) / (len(centred) - 1)))


def roll(
    series: Panel,
    exog: np.ndarray,
    origins: np.ndarray,
    steps: int,
    plan: Plan,
    settings: Settings,
    progress: Progress,
) -> tuple[Backtest, float]:
    """Refit before every origin and forecast. Return the results and the largest duality gap."""
    values, fit, gap = series.values, None, 0.0
    made: list[dict[str, np.ndarray]] = []
    progress.stage("Backtesting", len(origins))
    for origin in origins:
        past, here = values[:origin], np.array([origin])
        fit = Fit(past, exog[:origin], plan, settings, fit)
        gap = max(gap, fit.gap)
        separate, nothing = _autoregressions(past, plan.lagging.lags), exog[:, :0]
        own_history = separate.completed(past, nothing, fit.regression.filled)
        made.append(
            {
                "var": fit.process.forecasts(fit.history(), exog, here, steps)[0],
                "ar": separate.forecasts(own_history, nothing, here, steps)[0],
                "random_walk": np.tile(pd.DataFrame(past).ffill().to_numpy()[-1], (steps, 1)),
                "mean": np.tile(moments(past)[0], (steps, 1)),
            }
        )
        progress.advance()
    forecasts = {method: np.stack([one[method] for one in made]) for method in made[0]}
    spread = moments(values[: origins[0]])[1]
    # A series without a spread has no unit to be scored in.
    scale = np.where(spread > 0, spread, np.nan)
    actual = lagged(values, origins, range(0, -steps, -1))
    return Backtest(forecasts, actual, series.dates[origins], series.names, scale), gap


def _autoregressions(values: np.ndarray, lags: int) -> Process:
    """Fit each series to its own past by least squares."""
    count, rows, filled = (
        values.shape[1],
        np.arange(lags, len(values)),
        bridged(values, len(values)),
    )
    coef, intercept = np.zeros((lags, count, count)), moments(values)[0]
    for at in range(count):
        seen = rows[~np.isnan(values[rows, at])]
        if len(seen) > lags + 1:
            recent, y = lagged(filled[:, at], seen, range(1, lags + 1)), values[seen, at]
            centre = moments(recent)[0]
            coef[:, at, at] = np.linalg.lstsq(recent - centre, y - y.mean())[0]
            intercept[at] = y.mean() - centre @ coef[:, at, at]
    return Process(coef, intercept, np.zeros((1, 0, count)))
