"""The cycles that dates allow, and sines and cosines that span any pattern over them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

DAYS = {"day": 1.0, "working week": 5.0, "week": 7.0, "year": 365.2425}
# Enough for the hours of a day, the hours of a week, and the weeks of a year.
MOST_HARMONICS, USUAL_HARMONICS = {"day": 12, "year": 26}, 84
# Harmonics are tested in blocks. One block spans any pattern over twelve months.
BLOCK = 6
FEWEST_CYCLES = 2


@dataclass(frozen=True)
class Cycle:
    """A cycle of so many `rows`. Its `name` is a key of `DAYS`, "months" or "rows"."""

    name: str
    rows: float

    def __str__(self) -> str:
        return {"rows": f"{self.rows:g} rows", "months": "year"}.get(self.name, self.name)

    def phases(self, dates: pd.Index) -> np.ndarray:
        """Return how many cycles lie between the first date and each."""
        if self.name == "rows":
            return np.arange(len(dates)) / self.rows
        times = _local_times(dates)
        if self.name == "months":
            return (times.month - times[0].month).to_numpy() / 12
        days = ((times - times[0]) / pd.Timedelta(days=1)).to_numpy()
        if self.name == "working week":
            weekends = (times.normalize() - times[0].normalize()).days + times[0].day_of_week
            days = days - 2 * (weekends.to_numpy() // 7)
        return days / DAYS[self.name]


class Harmonics(NamedTuple):
    """Sines and cosines at some dates.

    Attributes
    ----------
    basis : (dates, columns) array
    rates : (columns,) array
        Moving each coefficient by its rate times an error moves that season's value by the error.
    blocks, cycles : (columns,) arrays
        The block of each column, and the position of its cycle.
    """

    basis: np.ndarray
    rates: np.ndarray
    blocks: np.ndarray
    cycles: np.ndarray


def calendar_cycles(dates: pd.Index) -> list[Cycle]:
    """Return the cycles that the dates divide, and go through often enough."""
    if not isinstance(dates, pd.DatetimeIndex | pd.PeriodIndex):
        return []
    times = _local_times(dates)
    days = ((times - times[0]) / pd.Timedelta(days=1)).to_numpy()
    step = float(np.median(np.diff(days)))
    if step > 28:
        monthly = Cycle("months", 12 / round(step * 12 / DAYS["year"]))
        return [monthly] if 2 <= monthly.rows <= len(dates) / FEWEST_CYCLES else []
    week = "working week" if times.day_of_week.max() < 5 and step <= 1 else "week"
    cycles = [Cycle(name, round(DAYS[name] / step, 6)) for name in ("day", week, "year")]
    return [
        cycle
        for cycle in cycles
        if cycle.rows >= 2 and cycle.phases(dates)[-1] + 2 / cycle.rows >= FEWEST_CYCLES
    ]


def harmonics(cycles: list[Cycle], dates: pd.Index) -> Harmonics:
    """Return the columns of all `cycles`, shortest first. The first date sets the phase."""
    columns, labels, frequencies = [], [], {0.0}
    for at, cycle in enumerate(cycles):
        angles = 2 * np.pi * cycle.phases(dates)
        # Just below half the rows, a harmonic's sine and cosine can hardly be told apart.
        highest = cycle.rows / 2 if cycle.rows % 1 == 0 else max((cycle.rows - 1) / 2, 1)
        most = min(int(highest), MOST_HARMONICS.get(cycle.name, USUAL_HARMONICS))
        # The seventh harmonic of a week is the first of a day.
        own = [j for j in range(1, most + 1) if round(j / cycle.rows, 9) not in frequencies]
        frequencies |= {round(j / cycle.rows, 9) for j in own}
        for place, order in enumerate(own):
            waves = (np.cos,) if 2 * order == cycle.rows else (np.cos, np.sin)
            columns += [wave(order * angles) for wave in waves]
            block = at * USUAL_HARMONICS + place // BLOCK
            labels += [(len(waves) / cycle.rows, block, at)] * len(waves)
    rates, blocks, owners = np.reshape(labels, (-1, 3)).T
    basis = np.reshape(columns, (len(columns), len(dates))).T
    return Harmonics(basis, rates, blocks.astype(int), owners.astype(int))


def _local_times(dates: pd.Index) -> pd.DatetimeIndex:
    return dates.to_timestamp() if isinstance(dates, pd.PeriodIndex) else dates.tz_localize(None)
