"""Tables of time series, FRED-MD and FRED-QD downloads among them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd

from tenreg.io._cells import cell_text
from tenreg.io._checks import FilePath, listing, naming
from tenreg.io._data import SeriesData
from tenreg.io._dates import frequency, parse_dates
from tenreg.io._ids import FEWEST_ROWS, as_text, counts_rows
from tenreg.io._panels import dates_in_columns, series_in_rows
from tenreg.io._table import Table, TableOptions, open_table

_DATE_NAME = re.compile(r"(sas|observation_)?date|datum|(date)?time(stamp)?|period", re.I)
_PERIOD_NAME = re.compile(r"year|quarter|month|day", re.I)
_RAGGED_ROWS, _FIRST_YEAR = 6, 1500
# FRED code: description, and how many leading rows it uses up.
_TRANSFORMS = {
    1: ("level", 0),
    2: ("difference", 1),
    3: ("second difference", 2),
    4: ("log", 0),
    5: ("difference of logs", 1),
    6: ("second difference of logs", 2),
    7: ("difference of growth rates", 2),
}


def read_series(
    path: FilePath,
    *,
    date: str | None = None,
    columns: Sequence[str] | None = None,
    transform: bool = True,
    complete: bool | None = None,
    latest: bool = False,
    **options: Unpack[TableOptions],
) -> SeriesData:
    """Read time series into a row for each date and a column for each series.

    The file may also have its dates in columns, or a row for each date and series.

    Parameters
    ----------
    path : path
    date : str, optional
        The column of dates. If the table has none, rows are numbered from 0.
    columns : list of str, optional
        The series to read; all by default. None of those named is left out for its gaps.
    transform : bool
        Apply the transformation row of a FRED-MD or FRED-QD download.
    complete : bool, optional
        Keep the largest block of consecutive dates and series that has no gaps. By default
        this is done for FRED downloads, and other tables keep NaN in their gaps.
    latest : bool
        With `complete`, choose a block that runs to the last date, as forecasts need. It keeps
        NaN for values that are not yet published, and in gaps that have values on both sides.
    **options
        See `TableOptions`.
    """
    with naming(path) as file:
        table = open_table(file, **options)
        table, keys = (date is None and dates_in_columns(table)) or (table, None)
        date = _date_column(table) if date is None else table.find(date)
        table, keys = (date is not None and series_in_rows(table, date)) or (table, keys)
        names = table.find_all(columns or []) or [
            name for name in table.data_columns() if name != date and not _counts(table, name)
        ]
        table.note_unused([date, *names])
        codes: dict[str, int] = {}
        if date is not None:
            table, codes = _split_fred_rows(table, date, names)
        frame = pd.DataFrame(table.matrix(names), columns=names)
        if date is None:
            table.notes.append("There is no column of dates: rows are taken as oldest first.")
        else:
            frame = _in_time_order(frame, table, date)
        if codes and transform:
            frame = _transformed(frame, codes, table.notes)
        if complete or (complete is None and codes):
            frame = _largest_complete_block(frame, latest, bool(columns), table.notes)
        table.note_missing(frame.to_numpy())
        codes = {name: codes[name] for name in frame} if codes else {}
        return SeriesData(frame, codes if transform else {}, table.notes, codes, keys)


def _date_column(table: Table) -> str | None:
    dated = [name for name in table.names if table.kind(name) == "date"]
    named = [name for name in table.names if _DATE_NAME.fullmatch(name)]
    periods = [name for name in table.names if _PERIOD_NAME.fullmatch(name)]
    steps = [name for name in table.names if not name or _counts(table, name)][:1]
    candidates = [name for name in dated if name in named] or dated or named or periods or steps
    if len(candidates) > 1:
        raise ValueError(f"the dates could be in {listing(candidates)}; choose with date=")
    return candidates[0] if candidates else None


def _counts(table: Table, name: str) -> bool:
    """Say whether a column beside others numbers the rows, and so is no series."""
    is_long = len(table.cells) >= FEWEST_ROWS and len(table.names) > 1 + ("" in table.names)
    return is_long and table.is_discrete(name) and counts_rows(as_text(table.cells[name]))


def _split_fred_rows(table: Table, date: str, names: list[str]) -> tuple[Table, dict[str, int]]:
    """Take the rows of codes off the top of a FRED download."""
    tags = table.cells[date].head(2).map(cell_text).astype(str).str.lower().str.rstrip(":")
    if not (tags == "transform").any():
        return table, {}
    code_row = replace(table, cells=table.cells.loc[tags.index[tags == "transform"][:1]])
    codes = dict(zip(names, code_row.matrix(names)[0], strict=True))
    for name, code in codes.items():
        if code not in _TRANSFORMS:
            raise code_row.refusal(name, np.array([True]), "is not a transformation code, 1 to 7")
    if (tags == "factors").any():
        table.notes.append("Left out the 'factors' row, which holds no data.")
    cells = table.cells.drop(tags.index[tags.isin(["transform", "factors"])])
    if cells.empty:
        raise ValueError("there are no rows of data")
    return replace(table, cells=cells), {name: int(code) for name, code in codes.items()}


def _in_time_order(frame: pd.DataFrame, table: Table, date: str) -> pd.DataFrame:
    if table.kind(date) == "number":
        steps = table.numbers(date)
        if (steps[0] in (0, 1) or (not date and steps[0] < _FIRST_YEAR)) and (
            np.diff(steps) == 1
        ).all():
            table.notes.append(f"Column {date!r} counts steps; there are no dates.")
            return frame.set_axis(pd.RangeIndex(int(steps[0]), int(steps[-1]) + 1, name=date))
    if date.lower() == "sasdate" and table.dayfirst is None and len(frame) <= 12:
        # Within one year both orders look evenly spaced, but FRED puts the month first.
        table = replace(table, dayfirst=False)
    dates = parse_dates(table, date)
    if dates.has_duplicates:
        raise table.refusal(date, dates.duplicated(), "is there twice; give one row for each date")
    if not dates.is_monotonic_increasing:
        table.notes.append("Rows were sorted by date.")
    frame = frame.set_axis(dates).sort_index()
    frame.index = pd.DatetimeIndex(frame.index, freq=frequency(dates), name=date or None)
    if frame.index.freq is None and len(frame) > 2:
        table.notes.append("The dates are not evenly spaced: some rows are absent.")
    return frame


def _transformed(frame: pd.DataFrame, codes: dict[str, int], notes: list[str]) -> pd.DataFrame:
    columns = {}
    for name, code in codes.items():
        series, differences = frame[name], _TRANSFORMS[code][1]
        if code in (4, 5, 6):
            if (series <= 0).any():
                raise ValueError(f"code {code} takes the log of {name!r}, which is not positive")
            series = np.log(series)
        elif code == 7:
            if (series.iloc[:-1] == 0).any():
                raise ValueError(f"code 7 divides by {name!r}, which has a zero")
            series, differences = series / series.shift() - 1, 1
        for _ in range(differences):
            series = series.diff()
        columns[name] = series
    lost = max(_TRANSFORMS[code][1] for code in codes.values())
    if lost >= len(frame):
        raise ValueError("there are too few rows to take differences")
    counts = sorted(Counter(codes.values()).items())
    applied = listing(f"{_TRANSFORMS[code][0]} ({count} series)" for code, count in counts)
    notes.append(f"Applied the transformation row: {applied}. Leading rows used up: {lost}.")
    return pd.DataFrame(columns).iloc[lost:]


def _largest_complete_block(
    frame: pd.DataFrame, latest: bool, keeps_all: bool, notes: list[str]
) -> pd.DataFrame:
    is_present = frame.notna().to_numpy(copy=True)
    if not is_present.any():
        raise ValueError("every value is missing")
    last = int(np.flatnonzero(is_present.any(axis=1))[-1])
    if latest:
        # Forecasts can bridge a gap, so it need not cost the history before it.
        has_begun = np.maximum.accumulate(is_present)
        is_present = has_begun & np.maximum.accumulate(is_present[::-1])[::-1]
        if keeps_all:
            return frame.iloc[has_begun.any(axis=1).argmax() : last + 1]
        # A series that is still published counts as whole, despite recent gaps.
        recent = slice(max(last + 1 - _RAGGED_ROWS, 1), last + 1)
        is_present[recent] |= is_present[recent].any(axis=0) & is_present[recent.start - 1]
    rows = np.arange(len(frame))[:, None]
    # runs[t, j]: how many values of series j in a row end at date t.
    runs = rows - np.maximum.accumulate(np.where(is_present, -1, rows))
    longest = -np.sort(-runs, axis=1)
    areas = longest * np.arange(1, frame.shape[1] + 1)
    if latest:
        areas[:last] = 0
    if keeps_all:
        areas[:, :-1] = 0
    if not areas.any():
        raise ValueError("no date has a value of every series; give complete=False")
    end, count = np.argwhere(areas == areas.max())[-1]
    start = end + 1 - longest[end, count]
    is_kept = runs[end] >= longest[end, count]
    if not is_kept.all():
        notes.append(f"Left out for their gaps: {', '.join(frame.columns[~is_kept])}.")
    if start > 0 or end < len(frame) - 1:
        notes.append(
            f"Left out for their gaps: {start} first and {len(frame) - 1 - end} last rows."
        )
    return frame.iloc[start : end + 1].loc[:, is_kept]
