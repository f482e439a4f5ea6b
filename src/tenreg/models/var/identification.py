"""Choosing each series' logarithm, difference, trend and seasonal pattern from its values."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from tenreg.models.inputs.settings import checked_switch
from tenreg.models.var.calendar import spell
from tenreg.models.var.panel import Panel
from tenreg.models.var.seasons import FEWEST_CYCLES, Cycle, Harmonics, calendar_cycles, harmonics
from tenreg.models.var.transform import Transform, robust_fits, without_exog
from tenreg.models.var.univariate import (
    CLIP,
    PERSISTENT,
    autocorrelation,
    moments,
    own_fits,
    typical_size,
    usual_lags,
)
from tenreg.numerics.arrays import divide
from tenreg.selection.options import is_auto, listed

KINDS = ("none", "log", "difference", "log-difference", "trend", "log-trend")
FEWEST_ROWS = 8
SEASON_LEVEL = 1e-3
GAINS = np.array([0.0, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6])
# Dickey and Fuller's statistic, rows * (root - 1). Four random walks in five lie above the first
# value. About a line, one in a hundred lies below the second.
UNIT_ROOT, NO_UNIT_ROOT = -8.0, -29.0
# The t-statistic at which a slope or a drift counts as real.
CLEAR = 4.0
# The log-likelihood by which logarithms must win, and the typical relative change beyond which
# they are only taken of a series that grows: near zero, they turn small moves into huge ones.
LOG_MARGIN, WILD = 2.0, 0.1


class Reading(NamedTuple):
    """What series look like on one scale. Each array ends with an axis of series."""

    seasonal: np.ndarray
    difference: np.ndarray
    trend: np.ndarray
    drifts: np.ndarray
    noise: np.ndarray
    likelihood: np.ndarray


def choose_transform(series: Panel, exog: np.ndarray, transform: Any, seasonal: Any) -> Transform:
    """Return the estimated transform that the two settings ask for."""
    kinds, (cycles, is_tested) = _kinds(transform, series), _cycles(seasonal, series)
    values, is_open = series.included, kinds == "auto"
    if not cycles and (kinds == "none").all():
        return Transform.none(len(kinds))
    waves, positive = harmonics(cycles, series.dates), ~(series.values <= 0).any(axis=0)
    log = np.strings.startswith(kinds, "log")
    require_positive(series, log)
    logs = np.log(values, out=values.copy(), where=positive)
    plain = logged = _read(without_exog(values, exog, waves.basis), waves, is_tested)
    if positive.any():
        logged = _read(without_exog(logs, exog, waves.basis), waves, is_tested)
    is_scored = (np.arange(len(logs)) >= usual_lags(len(logs))) & ~np.isnan(exog).any(axis=1)
    gain = logged.likelihood - np.nansum(logs[is_scored], axis=0) - plain.likelihood
    moves = logged.difference | logged.trend | logged.seasonal.any(axis=0)
    log |= (
        is_open & positive & moves & (logged.drifts | (logged.noise < WILD)) & (gain > LOG_MARGIN)
    )
    read = Reading(*(np.where(log, *pair) for pair in zip(logged, plain, strict=True)))
    chosen = replace(
        Transform.none(len(kinds)),
        log=log,
        difference=np.where(is_open, read.difference, np.strings.endswith(kinds, "difference")),
        trend=np.where(is_open, read.trend, np.strings.endswith(kinds, "trend")),
    )
    if read.seasonal.any():
        chosen = replace(chosen, cycles=cycles, seasonal=read.seasonal)
    # A drifting pattern would take up the effects of exog, and hand them back a cycle later.
    if read.seasonal.any() and not exog.shape[1]:
        chosen = replace(chosen, gain=_gains(chosen, series, exog))
    return chosen.estimated(series, exog)


def require_positive(series: Panel, log: np.ndarray) -> None:
    """Refuse values that have no logarithm."""
    if len(found := np.argwhere((series.values <= 0) & log)):
        row, column = found[0]
        raise ValueError(
            f"Series {series.names[column]!r} is modelled in logarithms, but is "
            f"{series.values[row, column]:g} at {spell(series.dates[row])}. Set transform."
        )


def _kinds(transform: Any, series: Panel) -> np.ndarray:
    given = transform if isinstance(transform, Mapping) else dict.fromkeys(series.names, transform)
    series.positions(given, "transform")
    kinds = [given.get(name, "auto") for name in series.names]
    kinds = [
        ("auto" if kind else "none") if isinstance(kind, bool | np.bool_) else kind
        for kind in kinds
    ]
    if unknown := [
        kind for kind in kinds if not (isinstance(kind, str) and kind in ("auto", *KINDS))
    ]:
        raise ValueError(
            f"transform must be 'auto', True, False, one of {list(KINDS)}, or a dict of these by "
            f"series; got {unknown[0]!r}."
        )
    return np.array(kinds)


def _cycles(seasonal: Any, series: Panel) -> tuple[list[Cycle], bool]:
    """Return the cycles, and whether a series gets only those that it shows."""
    if is_auto(seasonal) or isinstance(seasonal, bool | np.bool_):
        is_on = checked_switch("seasonal", seasonal) is not False
        return calendar_cycles(series.dates) if is_on else [], True
    periods, most = listed(seasonal, "seasonal"), len(series.dates) / FEWEST_CYCLES
    if not all(isinstance(rows, Real) and 2 <= float(rows) <= most for rows in periods):
        raise ValueError(
            f"seasonal must be 'auto', True, False, or periods from 2 to {most:g} rows, which is "
            f"half of the series; got {seasonal!r}."
        )
    return [Cycle("rows", float(rows)) for rows in sorted(periods)], False


def _read(values: np.ndarray, waves: Harmonics, is_tested: bool) -> Reading:
    values, lags = values - moments(values)[0], usual_lags(len(values))
    columns = np.column_stack([np.ones(len(values)), np.arange(len(values)), waves.basis])
    used = np.ones((columns.shape[1], values.shape[1]), dtype=bool)
    coef = robust_fits(columns, values, used, len(waves.rates))
    if len(waves.rates):
        # Least squares is efficient on the levels of a quick series, and the changes of a slow one.
        is_slow = autocorrelation(values - columns @ coef) > PERSISTENT - 10 / len(values)
        changes = robust_fits(
            np.diff(columns, axis=0), np.diff(values, axis=0), used, len(waves.rates)
        )
        is_slow &= np.sum(~np.isnan(np.diff(values, axis=0)), axis=0) > 1.5 * len(columns.T)
        coef[2:] = np.where(is_slow, changes, coef)[2:]
        if is_tested:
            used[2:] = _shown(values - columns @ coef, coef[2:], waves, values)
    adjusted = values - waves.basis @ (coef * used)[2:]
    residuals = own_fits(adjusted - columns[:, :2] @ coef[:2], lags)[2]
    # The likelihood is Laplace's, which outliers move little.
    # An exact line or curve leaves rounding errors, which must not decide anything.
    noise = np.maximum(moments(np.abs(residuals))[0], 1e-9 * moments(values)[1]) + 1e-300
    likelihood = -np.sum(~np.isnan(residuals), axis=0) * np.log(noise)
    difference, trend, drifts = np.array([_behaviour(one) for one in adjusted.T]).T
    return Reading(used[2:], difference, trend, drifts, noise, likelihood)


def _shown(
    left: np.ndarray, pattern: np.ndarray, waves: Harmonics, values: np.ndarray
) -> np.ndarray:
    """F-test each block of harmonics, with the pattern and the noise whitened alike."""
    # The noise at a long cycle's frequencies shows only in long lags.
    lags = max(usual_lags(len(left) - len(pattern)), min(int(2 / waves.rates.min() / 24), 30))
    slopes, _, residuals = own_fits(left, lags)
    seen, reach = ~np.isnan(residuals[lags:]), CLIP * typical_size(residuals)
    counts = np.maximum(seen.sum(axis=0) - lags - 2, 1e-9)
    noise = np.nansum(np.clip(residuals, -reach, reach) ** 2, axis=0) / counts
    # Where most errors are nil, a trace of the few others must not pass for a pattern.
    noise = np.maximum(noise, 1e-3 * moments(residuals)[1] ** 2 + 1e-18 * moments(values)[1] ** 2)
    shown = np.zeros(pattern.shape, dtype=bool)
    for block in np.unique(waves.blocks):
        own = waves.blocks == block
        part = waves.basis[:, own] @ pattern[own]
        earlier = (slope * part[lags - lag : -lag] for lag, slope in enumerate(slopes, 1))
        signal = np.sum((part[lags:] - sum(earlier)) ** 2 * seen, axis=0) / own.sum()
        # Near its own frequencies, the pattern has taken one cycle's worth of the noise.
        freedom = np.maximum(counts - 2 / waves.rates[own].max(), 1e-9)
        statistic = divide(signal, noise) * freedom / counts
        # The noise in a narrow band of frequencies is known less well than in all of them.
        band = min(waves.rates[own].sum() / 2 + 0.5 / lags, 1)
        shown[own] = stats.f.sf(statistic, own.sum(), band * freedom) < SEASON_LEVEL
    return shown


def _behaviour(values: np.ndarray) -> tuple[bool, bool, bool]:
    """Say whether a series needs differences, whether it needs a line, and whether it drifts."""
    times = np.flatnonzero(~np.isnan(values))
    if len(times) < FEWEST_ROWS or not (spread := values[times].std()):
        return False, False, False
    y, line = values[times] / spread, np.column_stack([np.ones(len(times)), times])
    (_, slope), *_ = fit = np.linalg.lstsq(line, y)
    left, changes = y - line @ fit[0], np.diff(y) / np.diff(times)
    if left.std() < 1e-9:
        return False, True, True
    drifts = abs(changes.mean()) * np.sqrt(len(changes)) > CLEAR * changes.std()
    statistic, memory, noise = _dickey_fuller(left)
    # The long-run deviation of what the line leaves gives the slope's standard error.
    is_sloped = abs(slope) * times.std() * np.sqrt(len(y)) * abs(memory) > CLEAR * noise
    if statistic < NO_UNIT_ROOT:
        return False, is_sloped and left.var() < 0.8, is_sloped
    wanders = _dickey_fuller(y)[0] > UNIT_ROOT and autocorrelation(y[:, None])[0] > 0.7
    is_line = is_sloped and left.var() < 0.5
    # A quarterly series among monthly ones has no differences.
    if np.mean(np.diff(times) == 1) < 0.5:
        return False, drifts or is_line, drifts or is_line
    return drifts or wanders, is_line and not (drifts or wanders), drifts or is_line


def _dickey_fuller(y: np.ndarray) -> tuple[float, float, float]:
    """Return the statistic, one minus the sum of the lags' slopes, and the noise.

    Of the plain and the augmented statistic, the higher counts. The plain one is high for a smooth
    series, whose lags are so alike that a penalty could not tell them apart.
    """
    lags = usual_lags(len(y))
    slopes, _, residuals = own_fits(y[:, None], lags)
    memory, short_run = 1 - slopes.sum(), 1 + np.arange(lags) @ slopes[:, 0]
    pull = min(memory / max(short_run, 0.05), 1 - own_fits(y[:, None], 1)[0].item())
    return -len(y) * pull, memory, float(np.nanstd(residuals))


def _gains(transform: Transform, series: Panel, exog: np.ndarray) -> np.ndarray:
    """Return each series' likeliest gain."""
    has_seasons, losses, noise = transform.seasonal.any(axis=0), [], None
    cycles = harmonics(transform.cycles, series.dates).cycles
    repeats = len(series.dates) / np.array([cycle.rows for cycle in transform.cycles])[cycles]
    for gain in GAINS:
        trial = replace(transform, gain=gain * has_seasons).estimated(series, exog)
        adjusted = trial.apply(series).training
        residuals = own_fits(adjusted, usual_lags(len(adjusted)))[2]
        noise = typical_size(residuals) if noise is None else noise
        spread = moments(np.clip(residuals, -CLIP * noise, CLIP * noise))[1]
        # The first pattern is fitted too, and costs more the longer it is remembered.
        fading = (1 - gain) ** 2
        memory = (1 - fading**repeats) / (1 - fading) if gain else repeats
        fit = np.sum(~np.isnan(residuals), axis=0) * np.log(spread**2 + 1e-300)
        losses.append(fit + np.log(memory) @ transform.seasonal)
    return GAINS[np.argmin(losses, axis=0)] * has_seasons
