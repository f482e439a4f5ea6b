"""Forecasts from rolling origins, beside those of simple rules."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tenreg.models.var.calendar import spell
from tenreg.models.var.dynamics import lagged
from tenreg.models.var.fitting import Fit, Plan
from tenreg.models.var.panel import Panel, joined
from tenreg.models.var.seasons import calendar_cycles
from tenreg.models.var.univariate import autoregressions, moments, own_orders
from tenreg.problem.problem import Settings
from tenreg.progress import Progress

MOST_AR_LAGS, ROWS_PER_AR_LAG = 12, 12


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """Out-of-sample forecasts and their errors.

    Attributes
    ----------
    forecasts : dict of (origins, steps, series) arrays
        For ``"var"``, ``"ar"``, ``"random_walk"``, ``"mean"`` and, where the dates have a
        cycle, ``"seasonal_naive"``.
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

    def table(self) -> pd.DataFrame:
        """Return the outcome and each method's forecast, by origin, step and series."""
        levels = self.origins, range(1, self.actual.shape[1] + 1), joined(self.names)
        rows = pd.MultiIndex.from_product(levels, names=["origin", "step", "series"])
        columns = {"actual": self.actual} | self.forecasts
        return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, rows)

    def summary(self) -> str:
        """Return the scores as text, with a row for each step."""
        scores = self.scores
        errors, own = scores["msfe"].unstack(sort=False), scores.xs("var", level="method")
        errors["var/ar"] = errors["var"] / errors["ar"]
        errors["standard error"] = own["standard_error"] / errors["ar"]
        return (
            f"Backtest from {len(self.origins)} origins, {spell(self.origins[0])} to "
            f"{spell(self.origins[-1])}.\nMean squared errors, in units of each series' variance:\n"
            + errors.rename_axis(columns=None)
            .reset_index()
            .to_string(index=False, float_format="{:.3g}".format)
        )

    def __repr__(self) -> str:
        return self.summary()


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
    ar_lags: int | None,
    settings: Settings,
    progress: Progress,
) -> tuple[Backtest, float]:
    """Refit before every origin and forecast. Return the results and the largest duality gap."""
    fit, gap, orders = None, 0.0, None
    cycles = plan.transform.cycles or calendar_cycles(series.dates[: origins[0]])
    made: list[dict[str, np.ndarray]] = []
    progress.stage("Backtesting", len(origins))
    for origin in origins:
        past, dates = series.head(origin), series.dates[: origin + steps]
        # A series leaves logarithms once it has reached zero, and not before.
        log = plan.transform.log & ~(past.values <= 0).any(axis=0)
        if (log != plan.transform.log).any():
            plan, fit = replace(plan, transform=replace(plan.transform, log=log)), None
        fit = Fit(past, exog[:origin], plan, settings, fit)
        gap, training = max(gap, fit.gap), fit.adjusted.training
        if orders is None:
            most = int(np.clip(origin // ROWS_PER_AR_LAG, 1, MOST_AR_LAGS))
            orders = np.full(len(log), ar_lags) if ar_lags else own_orders(training, most)
        processes = {
            "var": (fit.process, exog),
            "ar": (autoregressions(training, orders), exog[:, :0]),
        }
        own = {
            method: fit.transform.unlogged(fit.transform.forecast(*pair, fit.adjusted, dates))
            for method, pair in processes.items()
        }
        own["random_walk"] = _repeated(past.values, 1, steps)
        if cycles:
            own["seasonal_naive"] = _repeated(past.values, round(cycles[0].rows), steps)
        made.append(own | {"mean": np.tile(moments(past.values)[0], (steps, 1))})
        progress.advance()
    forecasts = {method: np.stack([one[method] for one in made]) for method in made[0]}
    spread = moments(series.included[: origins[0]])[1]
    # A series without a spread has no unit to be scored in.
    scale = np.where(spread > 0, spread, np.nan)
    actual = lagged(series.included, origins, range(0, -steps, -1))
    return Backtest(forecasts, actual, series.dates[origins], series.names, scale), gap


def _repeated(values: np.ndarray, period: int, steps: int) -> np.ndarray:
    """Forecast each step by the last known value a whole number of periods before it."""
    filled = pd.DataFrame(values).groupby(np.arange(len(values)) % period).ffill().to_numpy()
    return filled[-period:][np.arange(steps) % period]
