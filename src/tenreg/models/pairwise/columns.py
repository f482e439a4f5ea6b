"""Whether a column of a long table holds categories, measurements, times or unique ids."""

import re
from collections.abc import Hashable
from typing import Any, Literal

import numpy as np
import pandas as pd

from tenreg.models.inputs.names import hints_ids
from tenreg.models.var.calendar import is_calendar
from tenreg.selection.options import is_auto

type Kind = Literal["category", "number", "time", "unused"]

# So few values, such as months, hours or doses, each get an effect of their own.
FEW_LEVELS = 32
# A column with a new value in this share of its rows has no levels to learn.
UNIQUE_SHARE = 0.9
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
# Seconds since 1970, in 1985 and in 2040.
_EPOCH = 4.7e8, 2.2e9
_ID_NAME = re.compile(r"user|item|customer|product|movie", re.I)
_TIME_NAME = re.compile(r".*(time(stamp)?|date)", re.I)


def column_kinds(frame: pd.DataFrame, y: np.ndarray, numeric: Any) -> dict[Hashable, Kind]:
    """Return how to read each column. Unless `numeric` is "auto", it names all the numbers."""
    if is_auto(numeric):
        return {name: _kind(column, y) for name, column in frame.items()}
    named = named_columns(frame, numeric, "numeric")
    return {
        name: "category" if name not in named else "time" if _holds_dates(column) else "number"
        for name, column in frame.items()
    }


def named_columns(frame: pd.DataFrame, names: Any, setting: str) -> list[Hashable]:
    """Return the columns that a setting names, in the table's order."""
    names = [] if names is None else list(names) if pd.api.types.is_list_like(names) else [names]
    if unknown := [name for name in names if name not in list(frame.columns)]:
        raise ValueError(
            f"{setting} names {unknown[0]!r}, but the table has {list(frame.columns)}."
        )
    return [name for name in frame.columns if name in names]


def as_numbers(column: pd.Series, kind: Kind) -> np.ndarray:
    """Return a column of measurements as floats; dates count days from 1970."""
    try:
        if kind == "time" and _holds_dates(column):
            stamps = column.dt.to_timestamp() if column.dtype.name.startswith("period") else column
            stamps = pd.to_datetime(stamps.astype(object), format="ISO8601", utc=True)
            return ((stamps - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy(float)
        return column.to_numpy(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {column.name!r} must hold numbers: {error}") from None


def _holds_dates(column: pd.Series) -> bool:
    first = column.iloc[:100]
    return is_calendar(column) or all(isinstance(v, str) and _ISO_DATE.match(v) for v in first)


def _kind(column: pd.Series, y: np.ndarray) -> Kind:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    codes, labels = pd.factorize(column)
    is_unique = len(labels) > max(FEW_LEVELS, UNIQUE_SHARE * len(column))
    if column.dtype.kind not in "iuf":
        if len(labels) > FEW_LEVELS and _holds_dates(column):
            return "time"
        return "unused" if is_unique else "category"
    values, name = labels.to_numpy(float), str(column.name)
    if len(labels) <= FEW_LEVELS:
        # Doses and other settings are round numbers.
        is_round = all(value.is_integer() or len(f"{value:.12g}") < 10 for value in values.tolist())
        return "category" if is_round else "number"
    if _TIME_NAME.fullmatch(name):
        return "time"
    if (values % 1).any():
        return "number"
    is_id = hints_ids(name) or _ID_NAME.fullmatch(name)
    seconds = values / (1000 if values.min() > _EPOCH[1] else 1)
    is_clock = _EPOCH[0] < seconds.min() < seconds.max() - 86_400 < _EPOCH[1]
    if is_clock and not is_id and len(labels) > len(column) / 5:
        return "time"
    if is_unique:
        return "unused" if is_id or np.ptp(values) < 2 * len(column) else "number"
    if is_id:
        return "category"
    return "number" if _is_quantity(values, codes, y) else "category"


def _is_quantity(values: np.ndarray, codes: np.ndarray, y: np.ndarray) -> bool:
    """Tell whole numbers that measure something from ids, whose order means nothing."""
    # One negative value is a common code for "unknown".
    if np.count_nonzero(values < 0) > 1:
        return True
    order = np.argsort(values)
    counts, sums = np.bincount(codes)[order], np.bincount(codes, y - y.mean())[order]
    # Ids are not rare at both ends of their range and common in its middle.
    tenths = np.histogram(values[order], 10, weights=counts)[0] / len(y)
    is_smooth = np.var(np.diff(np.sqrt(counts))) < np.var(np.sqrt(counts))
    if is_smooth and counts[0] < counts.max() / 4 and tenths[-1] < 0.03 and counts.argmax() > 2:
        return True
    # Nor does a curve through them explain most of what their separate means do.
    roots, places = np.sqrt(counts), np.linspace(-1, 1, len(values))
    curve = np.linalg.qr(np.vander(places, 5) * roots[:, None])[0]
    between, smooth = np.sum(sums**2 / counts), np.sum((sums / roots @ curve) ** 2)
    noise = (y.var() * len(y) - between) / (len(y) - len(values))
    return bool(smooth > max(25 * noise, (between - noise * len(values)) / 2))
