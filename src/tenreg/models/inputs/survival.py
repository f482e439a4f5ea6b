"""Reading survival outcomes: whether each sample had its event, and when it was last seen."""

import re
from typing import Any

import numpy as np

from tenreg.models.inputs.frames import is_pandas, on_host


def events_and_times(y: Any) -> np.ndarray:
    """Return a column of events, as zero or one, beside a column of times.

    `y` is a structured array, a frame or a matrix, with those two in either order.
    """
    columns = _columns(on_host(y))
    if len(columns) != 2:
        raise ValueError(
            "The Cox loss needs y with two columns or fields, the event (true or false) and the "
            f"time; got {len(columns)}."
        )
    numbers = {name: _numbers(name, column) for name, column in columns.items()}
    flags = [name for name, column in numbers.items() if np.isin(column, (0, 1)).all()]
    if len(flags) == 2:
        flags = [name for name in flags if columns[name].dtype == bool]
        if len(flags) != 1:
            raise ValueError("Both columns of y hold only 0 and 1. Give the events as booleans.")
    if not flags:
        raise ValueError(
            f"Neither column of y ({', '.join(numbers)}) is an event indicator, which is 1 or true "
            "for an event and 0 or false for censoring."
        )
    if re.fullmatch(r"'((is|right).?)?censored'", flags[0].lower()):
        raise ValueError(
            f"Column {flags[0]} of y seems to mark censoring, but the Cox loss needs 1 or true "
            "for an event. Invert it if so, and give it another name."
        )
    events, (times,) = numbers.pop(flags[0]), numbers.values()
    if times.min(initial=0) < 0:
        raise ValueError(f"y has the negative time {times.min():g} at position {times.argmin()}.")
    return np.column_stack([events, times])


def _columns(y: Any) -> dict[str, np.ndarray]:
    if is_pandas(y) and y.ndim == 2:
        return {repr(name): column.to_numpy() for name, column in y.items()}
    y = np.asarray(y)
    if y.dtype.names:
        return {repr(name): y[name] for name in y.dtype.names}
    return {str(at): column for at, column in enumerate(y.reshape(len(y), -1).T)}


def _numbers(name: str, column: np.ndarray) -> np.ndarray:
    if column.dtype.kind == "m":
        column = column / np.timedelta64(1, "D")
    elif column.dtype.kind == "M":
        raise ValueError(f"Column {name} of y holds dates; the Cox loss needs the time elapsed.")
    try:
        column = column.astype(float)
    except TypeError, ValueError:
        raise ValueError(
            f"Column {name} of y must hold a number or a boolean in every row."
        ) from None
    if not np.isfinite(column).all():
        at = np.isfinite(column).argmin()
        raise ValueError(f"Column {name} of y is {column[at]} at position {at}.")
    return column
