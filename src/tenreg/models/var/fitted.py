"""What a fitted autoregression can tell: forecasts, responses, the network, a summary."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.utils.validation import check_is_fitted

from tenreg.models.inputs.settings import checked_count
from tenreg.models.nested import PenalizedEstimator
from tenreg.models.var.calendar import holidays, spell
from tenreg.models.var.dynamics import Process, impact_matrix, responses, run
from tenreg.models.var.fitting import Fit, Plan
from tenreg.models.var.network import granger_table
from tenreg.models.var.panel import Panel, future_exog
from tenreg.models.var.regression import LaggedRegression, LagSettings
from tenreg.numerics.arrays import divide
from tenreg.numerics.memory import check_memory


class Interval(NamedTuple):
    """The bounds of forecasts, each shaped like the forecasts."""

    lower: Any
    upper: Any


def _checked_level(level: Any) -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must be between 0 and 1; got {level!r}.")
    return float(level)


class FittedVAR(PenalizedEstimator):
    """The results of `SparseVAR`, which documents the attributes."""

    def _store(
        self, series: Panel, exog: Panel, plan: Plan, fit: Fit, trials: pd.DataFrame | None
    ) -> None:
        self.series_, self.exog_, self.cv_results_ = series, exog, trials
        self.coef_, self.intercept_ = fit.process.coef, fit.process.intercept
        self.exog_coef_, self.covariance_ = fit.process.exog_coef, fit.covariance()
        self.lags_, self.members_ = plan.lagging.lags, plan.members
        self.penalty_, self.alpha_ = plan.members[0].recipe.penalty, plan.members[0].alpha
        self.random_walk_ = fit.regression.random_walk
        self.spectral_radius_, self.damping_ = fit.radius, fit.damping
        self.dual_gap_, self.n_iter_, self.certified_ = fit.gap, fit.n_iter, fit.certified
        self.recent_ = fit.history()[::-1][: self.lags_].copy()
        self.n_features_in_ = len(series.names)

    @property
    def lag_matrices_(self) -> np.ndarray:
        """The matrices ``A[lag]`` in ``x[t] = intercept + sum(A[lag] @ x[t - 1 - lag])``."""
        return self.coef_.transpose(0, 2, 1)

    def forecast(self, steps: int = 1, exog: Any = None) -> Any:
        """Forecast the next periods, in the form that the series had.

        A model with exogenous series needs their values in those periods as `exog`.
        """
        return self._continued(self._paths(self._drift(steps, exog)[None])[0])

    def forecast_interval(self, steps: int = 1, level: float = 0.9, exog: Any = None) -> Interval:
        """Return the bounds that hold each future value with probability `level`.

        They take the innovations for Gaussian and the coefficients for known.
        """
        centre = self._paths(self._drift(steps, exog)[None])[0]
        variance = np.cumsum(np.sum(self._responses(steps, "orthogonal") ** 2, axis=2), axis=0)
        reach = ndtri((1 + _checked_level(level)) / 2) * np.sqrt(variance)
        return Interval(self._continued(centre - reach), self._continued(centre + reach))

    def simulate(
        self, steps: int, exog: Any = None, *, paths: int | None = None, random_state: Any = None
    ) -> Any:
        """Draw a future with Gaussian innovations; or several, as ``[path, step, series]``."""
        drift = self._drift(steps, exog)
        count = 1 if paths is None else checked_count("paths", paths)
        check_memory((count, *drift.shape), 32, work=f"Simulating {count} paths")
        shocks = np.random.default_rng(random_state).standard_normal((count, *drift.shape))
        futures = self._paths(drift + shocks @ impact_matrix(self.covariance_, "orthogonal").T)
        if paths is None:
            return self._continued(futures[0])
        each = [self._continued(future) for future in futures]
        return (
            pd.concat(dict(enumerate(each)), names=["path"]) if self.series_.is_pandas else futures
        )

    def irf(self, steps: int = 10, kind: str = "plain") -> Any:
        """Return the impulse responses ``[step, target, shock]``, for steps 0 to `steps`.

        Parameters
        ----------
        kind : {"plain", "orthogonal", "generalized"}
            A shock is one unit in one series alone; or one standard deviation, made uncorrelated
            with the shocks of earlier columns; or one standard deviation, with the moves of all
            other series that usually go with it.
        """
        return self._by_shock(self._responses(checked_count("steps", steps, 0) + 1, kind), 0)

    def fevd(self, steps: int = 10, kind: str = "orthogonal") -> Any:
        """Return the shares ``[step, target, shock]`` of forecast variance, for steps 1 to `steps`.

        `kind` is ``"orthogonal"`` or ``"generalized"``, as in `irf`. Shares add up to one.
        """
        if kind not in ("orthogonal", "generalized"):
            raise ValueError(f"kind must be 'orthogonal' or 'generalized'; got {kind!r}.")
        parts = np.cumsum(self._responses(checked_count("steps", steps), kind) ** 2, axis=0)
        return self._by_shock(divide(parts, parts.sum(axis=2, keepdims=True)), 1)

    def granger_network(self, level: float = 0.05) -> pd.DataFrame:
        """Return the links between different series, strongest first.

        Returns
        -------
        DataFrame
            ``source``, ``target``, ``strength`` (the norm over lags of the standardized
            coefficients), ``strongest_lag``, ``p_value`` (an F-test in the least-squares refit of
            the selected terms, which ignores their selection; NaN if they outnumber the rows) and
            ``significant`` (at `level`, after Bonferroni's correction for all pairs).
        """
        check_is_fitted(self, "coef_")
        lagging = LagSettings(self.lags_, len(self.exog_coef_) - 1, False, self.random_walk_)
        regression = LaggedRegression(self.series_.values, self.exog_.values, lagging)
        return granger_table(regression, self.coef_, self.series_.names, _checked_level(level))

    def summary(self) -> str:
        """Say in plain words what was fitted and what it found."""
        network, series = self.granger_network(), self.series_
        found = network[network["significant"]]
        notes = {
            "Exogenous series": ", ".join(map(str, self.exog_.names)),
            "Missing values": np.isnan(series.values).sum(),
            "Weekdays without a row, taken for holidays": len(holidays(series.dates)),
            "Series shrunk toward a random walk": self.random_walk_.sum(),
            "Eigenvalues damped by the factor": self.damping_ < 1 and f"{self.damping_:.4f}",
        }
        lines = [
            f"VAR({self.lags_}) of {len(series.names)} series, {len(series.dates)} periods "
            f"from {spell(series.dates[0])} to {spell(series.dates[-1])}.",
            "Penalty:" if len(self.members_) == 1 else "Average of the penalties:",
            *(f"  {member.recipe}, alpha {member.alpha:.3g}" for member in self.members_),
            *(f"{name}: {value}." for name, value in notes.items() if value),
            f"{np.count_nonzero(self.coef_)} of {self.coef_.size} coefficients are not zero.",
            f"Spectral radius {self.spectral_radius_:.3f}: "
            + ("shocks die out." if self.spectral_radius_ < 1 else "shocks do not die out."),
            f"Relative duality gap {self.dual_gap_:.1e}.",
            f"Links between series: {len(network)}, of which {len(found)} significant.",
            *(
                f"  {link.source} -> {link.target}: strength {link.strength:.2f}, "
                f"most at lag {link.strongest_lag}"
                for link in found.head(5).itertuples()
            ),
        ]
        return "\n".join(lines)

    def _drift(self, steps: int, exog: Any) -> np.ndarray:
        check_is_fitted(self, "coef_")
        shape = checked_count("steps", steps), len(self.intercept_) + 1
        check_memory(shape, 32, work=f"Forecasting {steps} steps")
        future = future_exog(exog, self.exog_, self.series_, steps)
        known, now = np.vstack([self.exog_.values, future]), len(self.exog_.values)
        first = now - len(self.exog_coef_) + 1
        if len(gaps := np.argwhere(np.isnan(known[first:now]))):
            name, date = self.exog_.names[gaps[0, 1]], self.exog_.dates[first + gaps[0, 0]]
            raise ValueError(f"The forecast needs exog {name!r} at {spell(date)}, which was NaN.")
        process = Process(self.coef_, self.intercept_, self.exog_coef_)
        return process.drift(known, np.arange(now, len(known)))

    def _paths(self, inputs: np.ndarray) -> np.ndarray:
        return run(self.coef_, np.tile(self.recent_, (len(inputs), 1, 1)), inputs)

    def _continued(self, values: np.ndarray) -> Any:
        return self.series_.continued(values)

    def _responses(self, steps: int, kind: str) -> np.ndarray:
        check_is_fitted(self, "coef_")
        check_memory((steps, *self.covariance_.shape), 24, work=f"Following shocks {steps} steps")
        return responses(self.coef_, impact_matrix(self.covariance_, kind), steps)

    def _by_shock(self, values: np.ndarray, first: int) -> Any:
        if not self.series_.is_pandas:
            return values
        names = self.series_.names.to_flat_index()
        steps = range(first, first + len(values))
        rows = pd.MultiIndex.from_product([steps, names], names=["step", "target"])
        return pd.DataFrame(values.reshape(len(rows), -1), rows, names.rename("shock"))
