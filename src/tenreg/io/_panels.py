"""Tables of time series in other shapes than a row for each date and a column for each series."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tenreg.io._cells import kind_of
from tenreg.io._checks import listing
from tenreg.io._table import Table
from tenreg.numerics.memory import check_memory

# As in 1975, X1975 from R, or "1975 [YR1975]" from the World Bank.
_YEAR = re.compile(r"X?((?:1[5-9]|2[01])\d\d)(?: \[YR\d{4}\])?")
_FEWEST_DATES = 3

# The table with a column for each series; and by series, the labels that its name joins.
type Pivoted = tuple[Table, pd.DataFrame]


def dates_in_columns(table: Table) -> Pivoted | None:
    """Turn a table that has a column for each date and a row for each series; else return None."""
    dates = {
        name: year[1] if year else name
        for name in table.names
        if (year := _YEAR.fullmatch(name)) or kind_of(name) == "date"
    }
    if len(dates) < max(_FEWEST_DATES, len(table.names) / 2):
        return None
    others = [name for name in table.names if name not in dates]
    if any(table.kind(name) == "date" for name in others):
        return None
    keys = _series_keys(table, [name for name in others if table.kind(name) == "text"])
    names = keys.index
    if (is_repeat := names.duplicated()).any():
        raise ValueError(
            f"line {table.cells.index[is_repeat][0]} repeats the series {names[is_repeat][0]!r}"
        )
    table.notes.append("Each row is a series, with its dates in the columns.")
    return _by_date(table, "date", list(dates.values()), keys, table.matrix(list(dates)).T)


def series_in_rows(table: Table, date: str) -> Pivoted | None:
    """Spread a table that has a row for each date and series; else return None."""
    others = [name for name in table.data_columns() if name != date]
    labels = [name for name in others if table.kind(name) == "text"]
    values = [name for name in others if table.kind(name) == "number"]
    if table.cells[date].is_unique or not labels or not values:
        return None
    rows, _ = pd.factorize(table.labels(date))
    keys = _series_keys(table, labels)
    columns, names = pd.factorize(keys.index)
    if (is_repeat := pd.Index(rows * len(names) + columns).duplicated()).any():
        raise table.refusal(date, is_repeat, f"is there twice for one {listing(labels)}")
    # Two spellings that never share a date are most likely one series, but may not be.
    spellings = names.str.normalize("NFKC").str.casefold().str.replace(".", "")
    is_variant = spellings.duplicated()
    if is_variant.any() and pd.MultiIndex.from_arrays([rows, spellings[columns]]).is_unique:
        first, second = names[spellings == spellings[is_variant][0]][:2]
        raise ValueError(f"{first!r} and {second!r} look like one series; spell them alike")
    shape = rows.max() + 1, len(names), len(values)
    check_memory(shape, 8)
    spread = np.full(shape, np.nan)
    spread[rows, columns] = table.matrix(values)
    keys = keys[~keys.index.duplicated()]
    if len(values) > 1:
        keys = keys.merge(pd.Series(values, name="variable"), how="cross")
        keys.index = pd.Index([f"{name}, {value}" for name in names for value in values])
    table.notes.append(f"Each row holds one date of the series named by {listing(labels)}.")
    dates = table.cells[date].iloc[np.unique(rows, return_index=True)[1]]
    return _by_date(table, date, dates, keys, spread.reshape(len(spread), -1))


def _series_keys(table: Table, columns: Sequence[str]) -> pd.DataFrame:
    """Return the labels that tell rows apart, indexed by their join.

    A code beside a name adds nothing.
    """
    if not columns:
        raise ValueError("no column of text names the series")
    names, count, keys = None, 1, {}
    for column in columns:
        labels = table.labels(column)
        joined = labels if names is None else np.strings.add(np.strings.add(names, ", "), labels)
        if (found := len(pd.unique(joined))) > count:
            names, count, keys[column] = joined, found, labels
    return pd.DataFrame(keys, table.labels(columns[0]) if names is None else names)


def _by_date(
    table: Table, date: str, dates: Any, keys: pd.DataFrame, values: np.ndarray
) -> Pivoted:
    names = keys.index
    is_empty = np.isnan(values).all(axis=0)
    if is_empty.all():
        raise ValueError("every value is missing")
    if is_empty.any():
        table.notes.append(f"Left out, since they have no values: {listing(names[is_empty])}.")
    dates = pd.Series(dates)
    cells = pd.DataFrame(values[:, ~is_empty], dates.index, names[~is_empty].tolist())
    cells.insert(0, date, dates)
    return replace(table, cells=cells), keys
