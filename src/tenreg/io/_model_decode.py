"""Estimators from what `_model_encode` wrote. Nothing outside the tables here is ever called."""

import datetime
import inspect
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from tenreg.io._checks import require
from tenreg.io._model_classes import ESTIMATORS, RECORDS, class_of


def _objects(shape: list[int], items: list[Any]) -> np.ndarray:
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)


def _in_zone(utc: Any, zone: str | None) -> Any:
    return utc if zone is None else utc.tz_localize("UTC").tz_convert(zone)


def _scalar(dtype: str, content: Any) -> Any:
    return np.dtype(dtype).type(content) if np.dtype(dtype).kind in "biufU" else content[()]


_BUILDERS: dict[str, Callable[..., Any]] = {
    "scalar": _scalar,
    "tuple": lambda *items: items,
    "dict": lambda *pairs: dict(pairs),
    "range": range,
    "slice": slice,
    "bytes": bytes.fromhex,
    "objects": _objects,
    "timestamp": lambda utc, zone: _in_zone(pd.Timestamp(utc), zone),
    "timedelta": pd.Timedelta,
    "period": lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    "interval": pd.Interval,
    "offset": pd.tseries.frequencies.to_offset,
    "calendar-offset": lambda count, units: pd.DateOffset(count, **units),
    "working-days": lambda count, weekmask, holidays: pd.offsets.CustomBusinessDay(
        count, weekmask=weekmask, holidays=list(holidays)
    ),
    "datetime": datetime.datetime.fromisoformat,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "index": lambda values, name: pd.Index(values, name=name, tupleize_cols=False),
    "levels": lambda *levels: pd.MultiIndex.from_arrays(levels),
    "steps": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "dates": lambda utc, zone, freq, name: pd.DatetimeIndex(
        _in_zone(pd.DatetimeIndex(utc), zone), freq=freq, name=name
    ),
    "periods": lambda ordinals, freq, name: pd.PeriodIndex.from_ordinals(
        ordinals, freq=freq, name=name
    ),
    "series": lambda values, index, name: pd.Series(values, index, name=name),
    # A copy could change the order in memory, and with it the last bits of predictions.
    "frame": lambda values, index, columns: pd.DataFrame(values, index, columns, copy=False),
    "columns": lambda series, names: pd.concat(series, axis=1).set_axis(names, axis=1),
    "labelled": lambda values, coords, dims: require("xarray", "xarray").DataArray(
        values, coords, dims
    ),
}


class Decoder:
    """Rebuilds values; `array` returns the stored array of a given number."""

    def __init__(self, array: Callable[[int], np.ndarray]) -> None:
        self._array = array

    def estimator(self, stored: dict[str, Any]) -> Any:
        kind = class_of(stored["class"], ESTIMATORS)
        # Through the constructor, settings added after the file was written get their defaults.
        model = kind(**self._named(stored["settings"]))
        for name, value in self._named(stored["results"]).items():
            # Older formats store results, such as `coef_`, that are now derived from others.
            if hasattr(kind, name) and not isinstance(getattr(kind, name), property):
                raise ValueError(f"{name!r} is not a fitted result")
            vars(model)[name] = value
        return model

    def value(self, stored: Any) -> Any:
        if isinstance(stored, list):
            return [self.value(item) for item in stored]
        if not isinstance(stored, dict):
            return stored
        ((tag, content),) = stored.items()
        if tag == "array":
            return self._array(content)
        if tag == "float":
            return float(content)
        if tag == "estimator":
            return self.estimator(content)
        if tag == "record":
            kind, named = class_of(content[0], RECORDS), self._named(content[1])
            parameters = inspect.signature(kind).parameters.values()
            starred = [named.pop(own.name) for own in parameters if own.kind is own.VAR_POSITIONAL]
            return kind(*chain(*starred), **named)
        if tag not in _BUILDERS:
            raise ValueError(f"it holds a value of the unknown kind {tag!r}")
        return _BUILDERS[tag](*self.value(content))

    def _named(self, stored: dict[str, Any]) -> dict[str, Any]:
        return {name: self.value(value) for name, value in stored.items()}
