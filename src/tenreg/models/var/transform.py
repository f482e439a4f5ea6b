"""Taking logs, differences, trends and seasonal patterns out of series, and putting them back."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from tenreg.models.var.dynamics import Process, lagged
from tenreg.models.var.panel import Panel
from tenreg.models.var.seasons import Cycle, Harmonics, harmonics
from tenreg.models.var.univariate import CLIP, bridged, moments, typical_size
from tenreg.numerics.arrays import divide

WAVE_RIDGE = 0.1


@dataclass(frozen=True, eq=False)
class Transform:
    """What is taken out of each series. All arrays end with an axis of series.

    A series is logged, then differenced or rid of a line, then rid of its seasonal pattern. The
    pattern drifts as in Holt and Winters' method, so each period is adjusted by earlier ones alone.

    Attributes
    ----------
    log, difference, trend : arrays of bool
    seasonal : (harmonics, series) array of bool
    gain : array
        The share of a surprise that the pattern takes up, for the same season of the next cycle.
    slope, pattern, centre, reach : arrays
        Estimates: the line, the first pattern's harmonics, the mean of what is left, and the
        largest surprise that the pattern heeds.
    """

    log: np.ndarray
    difference: np.ndarray
    trend: np.ndarray
    cycles: list[Cycle]
    seasonal: np.ndarray
    gain: np.ndarray
    slope: np.ndarray
    pattern: np.ndarray
    centre: np.ndarray
    reach: np.ndarray

    @classmethod
    def none(cls, count: int) -> Self:
        """Return the transform that leaves so many series as they are."""
        off, zero, empty = np.zeros(count, dtype=bool), np.zeros(count), np.zeros((0, count))
        return cls(off, off, off, [], empty.astype(bool), zero, zero, empty, zero, zero)

    def logged(self, values: np.ndarray) -> np.ndarray:
        """Take the logarithms."""
        return np.log(values, out=values.copy(), where=self.log)

    def unlogged(self, values: np.ndarray) -> np.ndarray:
        """Undo `logged`."""
        with np.errstate(over="ignore"):
            return np.exp(values, out=values.copy(), where=self.log)

    def differenced(self, values: np.ndarray) -> np.ndarray:
        """Take the differences."""
        return np.where(self.difference, np.diff(values, axis=0, prepend=np.nan), values)

    def summed(self, values: np.ndarray) -> np.ndarray:
        """Undo `differenced` from zero, in ``(paths, steps, series)`` values."""
        return np.where(self.difference, values.cumsum(axis=1), values)

    def estimated(self, series: Panel, exog: np.ndarray) -> Self:
        """Return the same choices, with their estimates from some series."""
        if not (self.trend.any() or self.seasonal.any()):
            return self
        waves = harmonics(self.cycles, series.dates)
        values = self.differenced(without_exog(self.logged(series.included), exog, waves.basis))
        columns = np.column_stack([np.ones(len(values)), np.arange(len(values)), waves.basis])
        used = np.vstack([np.ones_like(self.trend), self.trend, self.seasonal])
        coef = robust_fits(columns, values, used, len(waves.rates))
        left = values - columns @ coef
        reach, pattern = CLIP * typical_size(left), coef[2:]
        if self.gain.any():
            # Run backward, the drifting pattern ends where it should start.
            backward = waves._replace(basis=waves.basis[::-1])
            seasonal = (left + waves.basis @ pattern)[::-1]
            pattern = replace(self, pattern=pattern, reach=reach).follow(seasonal, backward)[1]
        return replace(self, centre=coef[0], slope=coef[1], pattern=pattern, reach=reach)

    def follow(self, values: np.ndarray, waves: Harmonics) -> tuple[np.ndarray, np.ndarray]:
        """Return the seasonal part of centred `values`, from earlier rows; and the last pattern."""
        if not self.gain.any():
            return waves.basis @ self.pattern, self.pattern
        pattern, parts, rates = self.pattern.copy(), np.empty_like(values), self._rates(waves)
        limits = np.where(np.isnan(values), 0.0, self.reach)
        for row, (wave, limit) in enumerate(zip(waves.basis, limits, strict=True)):
            parts[row] = wave @ pattern
            surprise = np.fmax(np.fmin(values[row] - parts[row], limit), -limit)
            pattern += rates * wave[:, None] * surprise
        return parts, pattern

    def apply(self, series: Panel) -> Adjusted:
        """Return the series as the autoregression sees them."""
        levels, included = self.logged(series.values), self.logged(series.included)
        line, training = np.arange(len(levels))[:, None] * self.slope, self.differenced(included)
        waves = harmonics(self.cycles, series.dates)
        seasons, pattern = self.follow(training - line - self.centre, waves)
        taken = line + seasons
        values, training = self.differenced(levels) - taken, training - taken
        # What an exact line or pattern leaves is rounding error, which scaling would blow up.
        mean, spread = moments(training)
        is_adjusted = self.difference | self.trend | self.seasonal.any(axis=0)
        is_exact = is_adjusted & (spread < 1e-11 * np.fmax.reduce(np.abs(levels), axis=0))
        training = np.where(is_exact & ~np.isnan(training), mean, training)
        return Adjusted(values, training, levels, taken, pattern)

    def forecast(
        self, process: Process, exog: np.ndarray, past: Adjusted, dates: pd.Index
    ) -> np.ndarray:
        """Return the logged levels that a process of the adjusted series expects after `past`.

        `exog` and `dates` run from the first period to the last step.
        """
        now, waves = len(past.values), harmonics(self.cycles, dates)
        filled = process.completed(past.values, exog[:now], bridged(past.values, now))
        ahead = process.forecasts(filled, exog, np.array([now]), len(dates) - now)[0]
        waves = waves._replace(basis=waves.basis[now:])
        changes = ahead + np.arange(now, len(dates))[:, None] * self.slope
        changes += waves.basis @ past.pattern + self._echoes((ahead - self.centre)[None], waves)[0]
        last = now - 1 - np.argmax(~np.isnan(past.levels[::-1]), axis=0)
        since = np.sum(filled + past.taken, axis=0, where=np.arange(now)[:, None] > last)
        start = past.levels[last, np.arange(len(last))] + since
        return self.summed(changes[None])[0] + np.where(self.difference, start, 0.0)

    def propagate(self, changes: np.ndarray, dates: pd.Index) -> np.ndarray:
        """Return how logged levels move with ``(paths, steps, series)`` adjusted ones.

        The steps are the last of `dates`.
        """
        if self.gain.any():
            waves = harmonics(self.cycles, dates)
            own = waves._replace(basis=waves.basis[-changes.shape[1] :])
            changes = changes + self._echoes(changes, own)
        return self.summed(changes) if self.difference.any() else changes

    def _rates(self, waves: Harmonics) -> np.ndarray:
        return self.seasonal * waves.rates[:, None] * self.gain

    def _echoes(self, surprises: np.ndarray, waves: Harmonics) -> np.ndarray:
        """Return what surprises add to later periods, through the pattern."""
        echoes, drifts = np.zeros_like(surprises), np.flatnonzero(self.gain)
        rates = self._rates(waves)[:, drifts]
        pattern = np.zeros((len(surprises), *rates.shape))
        for step, wave in enumerate(waves.basis if len(drifts) else ()):
            echoes[:, step, drifts] = wave @ pattern
            pattern += rates * wave[:, None] * surprises[:, step][:, None, drifts]
        return echoes

    def table(self, series: Panel) -> pd.DataFrame:
        """Return a row for each series."""
        owners = harmonics(self.cycles, series.dates[:1]).cycles
        seasons = [
            ", ".join(str(self.cycles[at]) for at in np.unique(owners[own]))
            for own in self.seasonal.T
        ]
        columns = {"log": self.log, "difference": self.difference, "trend": self.trend}
        return pd.DataFrame(columns | {"seasons": seasons, "gain": self.gain}, series.names)


class Adjusted(NamedTuple):
    """Series after a `Transform`.

    Attributes
    ----------
    values, training : (periods, series) arrays
        The second has NaN at the excluded dates too.
    levels, taken : (periods, series) arrays
        The logged series, and the line and seasons that were taken out after differencing.
    pattern : (harmonics, series) array
        At the end.
    """

    values: np.ndarray
    training: np.ndarray
    levels: np.ndarray
    taken: np.ndarray
    pattern: np.ndarray


def robust_fits(
    columns: np.ndarray, values: np.ndarray, used: np.ndarray, waves: int
) -> np.ndarray:
    """Regress each series on the columns that it has `used`, by Huber's method, skipping NaN.

    The last columns are so many `waves`. A slight ridge holds those in seasons that gaps hide.
    """
    coef, seen = np.zeros(used.shape), ~np.isnan(values)
    is_wave = np.arange(len(used)) >= len(used) - waves
    _, firsts, kinds = np.unique(np.vstack([seen, used]), True, True, axis=1)
    for kind, first in enumerate(firsts):
        rows, alike = seen[:, first], kinds == kind
        if not rows.any():
            continue
        X, y = columns[np.ix_(rows, used[:, first])], values[np.ix_(rows, alike)]
        lengths = np.abs(columns[:, used[:, first]]).max(axis=0)
        held = np.diag(WAVE_RIDGE**0.5 * is_wave[used[:, first]])
        inverse = np.linalg.pinv(np.vstack([divide(X, lengths), held]), 1e-9)[:, : len(X)]
        inverse = divide(inverse, lengths[:, None])
        own = inverse @ y
        for _ in range(5):
            left = y - X @ own
            reach = CLIP * typical_size(left)
            own += inverse @ np.clip(left, -reach, reach)
        coef[np.ix_(used[:, first], alike)] = own
    return coef


def without_exog(values: np.ndarray, exog: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Take out what the ``(periods, columns)`` of `exog` explain, judged by changes."""
    if not exog.shape[1]:
        return values
    exog = exog - moments(exog)[0]
    columns = np.diff(np.column_stack([exog, np.arange(len(values)), basis]), axis=0)
    changes = np.where(np.isnan(columns).any(axis=1)[:, None], np.nan, np.diff(values, axis=0))
    used = np.ones((columns.shape[1], values.shape[1]), dtype=bool)
    coef = robust_fits(np.nan_to_num(columns), changes, used, basis.shape[1])
    return values - exog @ coef[: exog.shape[1]]


def with_lags(exog: np.ndarray, lags: int) -> np.ndarray:
    """Return `exog` and its lags side by side, with NaN before it starts."""
    padded = np.vstack([np.full((lags, exog.shape[1]), np.nan), exog])
    return lagged(padded, np.arange(lags, len(padded)), range(lags + 1)).reshape(len(exog), -1)
