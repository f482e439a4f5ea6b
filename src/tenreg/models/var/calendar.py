"""The dates of a table of series: checking their spacing, and continuing them."""

from typing import Any

import numpy as np
import pandas as pd

# A spacing that would leave fewer than one date in so many present is not the table's.
SPARSEST = 20
# Markets close for at most so many weekdays in a row, and open on at least this share of them.
LONGEST_HOLIDAY, WORKING_SHARE = 6, 0.85


def is_calendar(values: pd.Index | pd.Series) -> bool:
    """Say whether an index or a column is typed as dates, times or periods."""
    kinds = "date", "datetime", "datetime64", "period"
    return values.dtype.kind == "M" or pd.api.types.infer_dtype(values) in kinds


def as_dates(index: pd.Index) -> pd.Index | None:
    """Return the index as timestamps, periods or integers; None if it does not tell the time."""
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) or index.dtype.kind in "iu":
        return index
    if index.dtype.kind == "M":  # Arrow's dates and times.
        return pd.DatetimeIndex(index.astype(object))
    if isinstance(index, pd.MultiIndex) or index.dtype.kind != "O":
        return None
    try:
        return pd.to_datetime(index, format="ISO8601")
    except TypeError, ValueError:
        return None


def spell(date: Any) -> str:
    """Write a date for a message."""
    return str(date).removesuffix(" 00:00:00")


def require_even(dates: pd.Index, name: str) -> None:
    """Raise an error that names the first date missing from sorted, distinct `dates`."""
    step = _spacing(dates, name)
    expected = _run(dates, dates[0], len(dates), step)
    if len(skipped := expected[expected != dates]) and not len(holidays(dates)):
        raise ValueError(
            f"{name} has no row for {spell(skipped[0])}, and lags must not cross a gap. "
            "Add the row, with NaN for the values, or pass an array to count rows as periods."
        )


def holidays(dates: pd.Index) -> pd.Index:
    """Return the weekdays that business days skip, if they are few enough to be holidays."""
    if not isinstance(dates, pd.DatetimeIndex) or len(dates) < 3:
        return dates[:0]
    if _spacing(dates, "series") != pd.offsets.BusinessDay():
        return dates[:0]
    days = pd.date_range(dates[0], dates[-1], freq="B")
    longest = np.diff(days.get_indexer(dates)).max() - 1
    are_few = longest <= LONGEST_HOLIDAY and len(dates) >= WORKING_SHARE * len(days)
    return days.difference(dates) if are_few else dates[:0]


def following(dates: pd.Index, steps: int) -> pd.Index:
    """Return the `steps` dates after the last of the evenly spaced `dates`."""
    return _run(dates, dates[-1], steps + 1, _spacing(dates, "series"))[1:]


def _run(like: pd.Index, first: Any, count: int, step: Any) -> pd.Index:
    if isinstance(like, pd.DatetimeIndex):
        return pd.date_range(first, periods=count, freq=step, name=like.name, unit=like.unit)
    if isinstance(like, pd.PeriodIndex):
        return pd.period_range(first, periods=count, freq=step, name=like.name)
    return pd.RangeIndex(first, first + count * step, step, name=like.name)


def _spacing(dates: pd.Index, name: str) -> Any:
    if isinstance(dates, pd.PeriodIndex):
        return dates.freq
    if not isinstance(dates, pd.DatetimeIndex):
        return int(np.gcd.reduce(np.diff(dates))) or 1
    if (step := dates.freq or _even_step(dates)) is not None:
        return step
    grids = [
        (len(grid), rank, step)
        for rank, step in enumerate(_plausible_steps(dates))
        if dates[0] + SPARSEST * len(dates) * step >= dates[-1]
        and dates.isin(grid := pd.date_range(dates[0], dates[-1], freq=step)).all()
    ]
    if not grids:
        gaps = dates[1:] - dates[:-1]
        odd = dates[1 + np.argmax(abs(gaps - gaps.median()))]
        raise ValueError(f"The dates of {name} are not evenly spaced; see {spell(odd)}.")
    return min(grids)[2]


def _even_step(dates: pd.DatetimeIndex) -> Any:
    return pd.DatetimeIndex(dates, freq="infer").freq


def _plausible_steps(dates: pd.DatetimeIndex) -> list[Any]:
    """Return the spacings of short runs of dates, and those that short runs do not reveal."""
    firsts = range(0, len(dates) - 2, len(dates) // 50 + 1)
    seen = {_even_step(dates[first : first + 3]) for first in firsts} - {None}
    months = [pd.DateOffset(months=count) for count in (1, 3, 6, 12)]
    return [*sorted(seen, key=str), pd.offsets.BusinessDay(), *months]
