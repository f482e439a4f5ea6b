"""A column of dates, read in one spelling from top to bottom."""

import re
from dataclasses import replace
from datetime import date, timezone

import numpy as np
import pandas as pd

from tenreg.io._cells import kind_of
from tenreg.io._table import Table

_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)(?!\d)"
_SHORT_YEAR = re.compile(r"\d\d?[-/. ]\w+[-/. ]\d\d( .*)?")
_OFFSET = r"(?<=\d)(?:Z| ?UTC| ?[+-]\d\d:?\d\d)$"
# Spellings that need no judgement, rewritten to ISO 8601.
_REWRITES = (
    (r"\\", "/"),
    (r"^(\d{4})[ ./-]?([A-Z]{3,})\.?$", r"\2 \1"),
    (r"^Q(\d)[ /-]?(\d{4})$", r"\2Q\1"),
    (r"^(\d{4})[ :-]?Q([1-4])$", lambda match: f"{match[1]}-{3 * int(match[2]) - 2}"),
    (r"^(\d\d?)[-/.](\d{4})$", r"\2-\1"),
    (r"^(\d{4})(?:[ :-]?M|/)(\d\d?)$", r"\1-\2"),
    (r"^(\d{4})(\d\d)$", r"\1-\2"),
    (r"^(\d{4})[/.](\d\d?)[/.](\d\d?)", r"\1-\2-\3"),
)


def parse_dates(table: Table, name: str) -> pd.DatetimeIndex:
    """Read a column as dates, in their own zone. A period stands for its first moment."""
    column, text = table.cells[name], pd.Series(table.labels(name), dtype=object).str.upper()
    if isinstance(column.dtype, pd.PeriodDtype):
        return pd.PeriodIndex(column).to_timestamp().as_unit("us")
    if all(isinstance(cell, date) for cell in column):
        return pd.DatetimeIndex(column).as_unit("us")
    # A spreadsheet may show only some of its day numbers as dates.
    if (is_serial := text.str.fullmatch(r"\d{5}(\.\d+)?")).any() and all(
        isinstance(cell, date) for cell in column[~is_serial.to_numpy()]
    ):
        table.notes.append(f"Column {name!r} was read as spreadsheet day numbers.")
        days = pd.to_datetime(text[is_serial].astype(float), unit="D", origin=table.epoch)
        text[is_serial] = days.dt.round("s").astype(str)
    dates = _parse_text(table, name, text)
    has_offset = text.str.contains(":") & text.str.contains(_OFFSET)
    if not has_offset.all():
        return dates
    clock = _parse_text(replace(table, notes=[]), name, text.str.replace(_OFFSET, "", regex=True))
    if len(shifts := (clock - dates).unique()) == 1:
        return clock.tz_localize(timezone(shifts[0]))
    # Offsets do not name their zone. Across its changes, days are even by the clock, hours in UTC.
    return clock if len(set(clock.time)) == 1 else dates.tz_localize("UTC")


def _parse_text(table: Table, name: str, text: pd.Series) -> pd.DatetimeIndex:
    """Return the times as written, or in UTC where they have an offset."""
    has_short_year = text.str.fullmatch(_SHORT_YEAR).any()
    if not text.str.fullmatch(r"\d{4}\.\d+").any():  # 2020.5 is mid-year, not May.
        for pattern, replacement in _REWRITES:
            text = text.str.replace(pattern, replacement, regex=True)
    else:
        text = text.where(~text.str.fullmatch(r"\d{4}\.\d+"), "")
    dates = _settle_order(table, name, text)
    if dates.hasnans:
        raise table.refusal(name, np.asarray(dates.isna()), "is not a date like 2024-01-31")
    if has_short_year:
        if not (dates.is_monotonic_increasing or dates.is_monotonic_decreasing):
            raise ValueError(f"column {name!r} has two-digit years of unclear century; use four")
        table.notes.append(f"Two-digit years were read as {dates.min():%Y} to {dates.max():%Y}.")
    return dates


def _settle_order(table: Table, name: str, text: pd.Series) -> pd.DatetimeIndex:
    if table.dayfirst is not None or text.str.extract(_YEAR_LAST)[0].isna().all():
        return _convert(text, dayfirst=bool(table.dayfirst))
    day, month = _convert(text, dayfirst=True), _convert(text, dayfirst=False)
    if day.equals(month):
        return day
    if day.hasnans or month.hasnans:
        dayfirst = day.isna().sum() < month.isna().sum()
    elif (frequency(day) is None) != (frequency(month) is None):
        dayfirst = frequency(month) is None
    else:
        problem = "could have the day or the month first; give dayfirst=True or False"
        raise table.refusal(name, np.asarray(day != month), problem)
    table.notes.append(f"Dates were read with the {'day' if dayfirst else 'month'} first.")
    return day if dayfirst else month


def _convert(text: pd.Series, *, dayfirst: bool) -> pd.DatetimeIndex:
    def to_iso(match: re.Match[str]) -> str:
        day, month = (match[1], match[2]) if dayfirst else (match[2], match[1])
        year = match[3] if len(match[3]) == 4 else 1969 + (int(match[3]) - 69) % 100
        return f"{year}-{month}-{day}"

    text = text.str.replace(_YEAR_LAST, to_iso, regex=True)
    dates = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True).dt.as_unit("us")
    # The lenient parser swaps fields and invents years, so it sees only dates that spell
    # out a month or a 12-hour clock, and that have a year.
    is_worded = (
        dates.isna()
        & text.str.contains(r"[A-Z]{3}|[AP]M$")
        & text.str.contains(r"\d{4}|^\d\d?\W\w+\W\d\d")
        & (text.map(kind_of) == "date")
    )
    worded = pd.to_datetime(text[is_worded], format="mixed", errors="coerce", utc=True)
    dates[is_worded] = worded.dt.as_unit("us")
    return pd.DatetimeIndex(dates).tz_localize(None)


def frequency(dates: pd.DatetimeIndex) -> str | None:
    """Return the spacing of the dates, if it is even."""
    distinct = dates.unique().sort_values()
    return pd.DatetimeIndex(distinct, freq="infer").freqstr if len(distinct) >= 3 else None
