"""Checking the series, exogenous series and scenarios that users pass."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tenreg.models.inputs.frames import on_host
from tenreg.models.var.calendar import as_dates, following, is_calendar, require_even, spell
from tenreg.models.var.panel import Panel


def read_series(series: Any, exclude: Any = None) -> Panel:
    """Check the series to be modelled, and mark the dates to `exclude`."""
    panel = _read(series, "series")
    if len(panel.values) < 3:
        raise ValueError(f"series has {len(panel.values)} rows; at least 3 are needed.")
    require_even(panel.dates, "series")
    panel = panel if exclude is None else replace(panel, excluded=_marked(panel.dates, exclude))
    if (empty := np.isnan(panel.included).all(axis=0)).any():
        raise ValueError(f"Series {panel.names[empty][0]!r} has no values.")
    return panel


def _marked(dates: pd.Index, exclude: Any) -> np.ndarray:
    """Mark each date, or span of them, as pandas' `loc` finds it."""
    marked = np.zeros(len(dates), dtype=bool)
    is_many = pd.api.types.is_list_like(exclude) and not isinstance(exclude, tuple)
    for item in exclude if is_many else [exclude]:
        try:
            span = (item.start, item.stop) if isinstance(item, slice) else item
            first, last = span if isinstance(span, tuple) else (span, span)
            rows = marked[dates.slice_indexer(first, last)]
        except KeyError, TypeError, ValueError:
            rows = marked[:0]
        if not len(rows):
            raise ValueError(
                f"exclude must hold dates, or pairs of a first and a last one, from "
                f"{spell(dates[0])} to {spell(dates[-1])}; got {item!r}."
            )
        rows[:] = True
    return marked


def read_given(given: Any, series: Panel, steps: int) -> Panel:
    """Return the values that are fixed in the next `steps` periods, with NaN for all others."""
    dates, values = following(series.dates, steps), np.full((steps, len(series.names)), np.nan)
    if by_name := isinstance(given, Mapping):
        paths = {name: pd.Series(path) for name, path in given.items()}
        if len({isinstance(path.index, pd.RangeIndex) for path in paths.values()}) > 1:
            raise ValueError("given must have dates for all its paths, or for none.")
        given = pd.DataFrame(paths)
    known = _read(given, "given")
    if known.is_pandas and not known.is_dated:
        raise ValueError("given must have dates like those of the series, or count its rows.")
    if by_name or ((known.is_pandas or known.is_xarray) and not series.is_flat):
        columns = series.positions(known.names, "given")
    elif len(known.names) == len(series.names):
        columns = list(range(len(series.names)))
    else:
        raise ValueError(
            f"given has {len(known.names)} series and the model {len(series.names)}. "
            "Put NaN for those that are free, or give a dict of paths by series."
        )
    is_counted = known.dates.equals(pd.RangeIndex(len(known.dates)))
    rows = np.arange(len(known.dates)) if is_counted else dates.get_indexer(known.dates)
    if (stray := (rows < 0) | (rows >= steps)).any():
        which = f"{len(rows)} rows" if is_counted else f"a row for {spell(known.dates[stray][0])}"
        raise ValueError(
            f"given has {which}, but the {steps} steps run from {spell(dates[0])} to "
            f"{spell(dates[-1])}."
        )
    values[np.ix_(rows, columns)] = known.values
    return Panel(values, dates, series.names)


def read_exog(exog: Any, series: Panel) -> Panel:
    """Return the exogenous series on the dates of `series`; without columns if None."""
    if exog is None:
        return Panel(np.zeros((len(series.values), 0)), series.dates, pd.RangeIndex(0))
    return _on_dates(_read(exog, "exog"), series.dates, series.is_dated)


def future_exog(exog: Any, past: Panel, series: Panel, steps: int) -> np.ndarray:
    """Return the exogenous values of the `steps` periods after `series`."""
    if not len(past.names):
        if exog is not None:
            raise ValueError("The model was fitted without exog, so it takes none.")
        return np.zeros((steps, 0))
    dates = following(series.dates, steps)
    if exog is None:
        raise ValueError(f"The model needs exog for {spell(dates[0])} to {spell(dates[-1])}.")
    future = _on_dates(_read(exog, "exog"), dates, series.is_dated)
    values = future.values
    if future.is_pandas and past.is_pandas and not future.is_flat:
        if len(absent := past.names[~past.names.isin(future.names)]):
            raise ValueError(f"exog lacks the column {absent[0]!r}.")
        values = values[:, future.names.get_indexer(past.names)]
    if values.shape[1] != len(past.names):
        raise ValueError(f"exog has {values.shape[1]} columns; the model has {len(past.names)}.")
    if len(unknown := np.argwhere(np.isnan(values))):
        row, column = unknown[0]
        raise ValueError(f"exog {past.names[column]!r} is NaN at {spell(dates[row])}.")
    return values


def _on_dates(exog: Panel, dates: pd.Index, by_date: bool) -> Panel:
    if by_date and exog.is_dated:
        rows = exog.dates.get_indexer(dates)
        if (rows < 0).any():
            raise ValueError(
                f"exog has no row for {spell(dates[rows < 0][0])}; "
                f"it runs from {spell(exog.dates[0])} to {spell(exog.dates[-1])}."
            )
        return replace(exog, values=exog.values[rows], dates=dates)
    if len(exog.values) != len(dates):
        raise ValueError(
            f"exog has {len(exog.values)} rows, but needs {len(dates)}: "
            f"{spell(dates[0])} to {spell(dates[-1])}."
        )
    return replace(exog, dates=dates)


def _dated(table: Any) -> Any:
    """Make the index of a frame's only column of dates, unless it has dates already."""
    if not isinstance(table, pd.DataFrame) or is_calendar(table.index):
        return table
    dated = [name for name, column in table.items() if is_calendar(column)]
    return table.set_index(dated[0]) if len(dated) == 1 else table


def _read(table: Any, name: str) -> Panel:
    table = _dated(on_host(table))
    axes, is_pandas = np.ndim(table), isinstance(table, pd.DataFrame | pd.Series)
    is_xarray = hasattr(table, "dims")
    if not axes or not np.size(table):
        raise ValueError(f"{name} must have shape (periods, series), not {np.shape(table)}.")
    frame = _unfolded(table) if is_xarray or axes > 2 else pd.DataFrame(table)
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"{name} has two columns named {twice!r}.")
    dates = as_dates(frame.index) if is_pandas or is_xarray else None
    if dates is None:
        frame = frame.set_axis(
            pd.RangeIndex(len(frame), name=frame.index.name if is_xarray else None)
        )
    elif dates.hasnans:
        raise ValueError(f"{name} has no date in row {dates.isna().argmax()}.")
    elif dates.has_duplicates:
        raise ValueError(f"{name} has two rows for {spell(dates[dates.duplicated()][0])}.")
    else:
        frame = frame.set_axis(dates).sort_index()
    values = np.column_stack([_numbers(column, name) for _, column in frame.items()])
    form = is_pandas, dates is not None, axes == 1, axes > 2, is_xarray
    return Panel(values, frame.index, frame.columns, *form)


def _unfolded(array: Any) -> pd.DataFrame:
    """Return a column for each series of an array, labelled by its axes after that of time."""
    if hasattr(array, "dims"):
        dated = [dim for dim in array.dims if is_calendar(array.get_index(dim))]
        array = array.transpose(*dated[:1], ...)
        dates, *levels = (array.get_index(dim).rename(dim) for dim in array.dims)
    else:
        dates, *levels = map(pd.RangeIndex, np.shape(array))
    names = pd.MultiIndex.from_product(levels) if len(levels) > 1 else next(iter(levels), None)
    return pd.DataFrame(np.reshape(np.asarray(array), (len(dates), -1)), dates, names)


def _numbers(column: pd.Series, name: str) -> np.ndarray:
    problem = f"Column {column.name!r} of {name} must hold real numbers; dates go in the index."
    if column.dtype.kind in "mMc":
        raise ValueError(problem)
    try:
        values = column.to_numpy(dtype=float, na_value=np.nan)
    except TypeError, ValueError:
        raise ValueError(problem) from None
    if np.isinf(values).any():
        date = column.index[np.isinf(values)][0]
        raise ValueError(f"Column {column.name!r} of {name} is infinite at {spell(date)}.")
    return values
