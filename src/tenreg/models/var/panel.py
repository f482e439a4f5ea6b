"""Series as users pass them, checked and in time order; results in the same form."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from tenreg.models.inputs.frames import on_host
from tenreg.models.var.calendar import as_dates, following, is_calendar, require_even, spell


@dataclass(frozen=True, eq=False)
class Panel:
    """A table with a row for each period, oldest first, and a column for each series.

    Attributes
    ----------
    values : (periods, series) array
        NaN where missing.
    dates, names : Index
        Positions, where the input had none.
    is_pandas, is_dated, is_flat : bool
        Whether the input was a pandas object, had dates, and had a single axis.
    """

    values: np.ndarray
    dates: pd.Index
    names: pd.Index
    is_pandas: bool = False
    is_dated: bool = False
    is_flat: bool = False

    def head(self, count: int) -> Panel:
        """Return the first periods."""
        return replace(self, values=self.values[:count], dates=self.dates[:count])

    def continued(self, values: np.ndarray) -> Any:
        """Return `values` for the next periods, in the form that the input had."""
        if not self.is_pandas:
            return values[:, 0] if self.is_flat else values
        frame = pd.DataFrame(values, following(self.dates, len(values)), self.names)
        return frame.iloc[:, 0] if self.is_flat else frame


def read_series(series: Any) -> Panel:
    """Check the series to be modelled."""
    panel = _read(series, "series")
    if len(panel.values) < 3:
        raise ValueError(f"series has {len(panel.values)} rows; at least 3 are needed.")
    require_even(panel.dates, "series")
    if (empty := np.isnan(panel.values).all(axis=0)).any():
        raise ValueError(f"Series {panel.names[empty][0]!r} has no values.")
    return panel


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
    if axes not in (1, 2) or not np.size(table):
        raise ValueError(f"{name} must have shape (periods, series), not {np.shape(table)}.")
    frame = pd.DataFrame(table)
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"{name} has two columns named {twice!r}.")
    dates = as_dates(frame.index) if is_pandas else None
    if dates is None:
        frame = frame.reset_index(drop=True)
    elif dates.hasnans:
        raise ValueError(f"{name} has no date in row {dates.isna().argmax()}.")
    elif dates.has_duplicates:
        raise ValueError(f"{name} has two rows for {spell(dates[dates.duplicated()][0])}.")
    else:
        frame = frame.set_axis(dates).sort_index()
    values = np.column_stack([_numbers(column, name) for _, column in frame.items()])
    return Panel(values, frame.index, frame.columns, is_pandas, dates is not None, axes == 1)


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
