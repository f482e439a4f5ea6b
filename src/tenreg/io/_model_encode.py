"""Estimators as JSON values and a list of plain arrays. `_model_decode` is the inverse."""

import datetime
import inspect
import math
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from tenreg.io._model_classes import ESTIMATORS, RECORDS, tag_of
from tenreg.numerics.arrays import is_device_array, to_numpy

# Warm starts, and what scikit-learn hangs on an estimator: no result depends on these.
_TRANSIENT = ("_restart", "_metadata_request", "_sklearn_output_config")
_DEFAULT_FOLDS = 5


class Encoder:
    """Turns values into JSON, and collects in `arrays` those that are stored beside it."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._places: dict[int, int] = {}

    def estimator(self, model: Any) -> dict[str, Any]:
        tag = tag_of(model, ESTIMATORS)
        if tag is None:
            raise ValueError(f"only tenreg's own estimators can be saved, not {type(model)}")
        settings = model.get_params(deep=False)
        results = {k: v for k, v in vars(model).items() if k not in (*settings, *_TRANSIENT)}
        return {"class": tag, "settings": self._named(settings), "results": self._named(results)}

    def value(self, value: Any) -> Any:
        value = to_numpy(value) if is_device_array(value) else value
        if isinstance(value, np.generic):
            plain = value.dtype.kind in "biufU" and value.dtype.char != "g"
            content = self.value(value.item() if plain else np.asarray(value))
            return {"scalar": [value.dtype.str, content]}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if tag_of(value, ESTIMATORS):
            return {"estimator": self.estimator(value)}
        if tag := tag_of(value, RECORDS):
            names = inspect.signature(type(value)).parameters
            return {"record": [tag, self._named({name: getattr(value, name) for name in names})]}
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            if self._places.setdefault(id(value), len(self.arrays)) == len(self.arrays):
                self.arrays.append(value)
            return {"array": self._places[id(value)]}
        if found := _taken_apart(value):
            return {found[0]: self.value(found[1])}
        return _stand_in(value)

    def _named(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self.value(value) for name, value in values.items()}


def _taken_apart(value: Any) -> tuple[str, list[Any]] | None:
    """Return a value's tag, and the simpler values that it is rebuilt from."""
    match value:
        case tuple():
            return "tuple", list(value)
        case Mapping():
            return "dict", [list(pair) for pair in value.items()]
        case range() | slice():
            return type(value).__name__, [value.start, value.stop, value.step]
        case bytes():
            return "bytes", [value.hex()]
        case np.ndarray():
            return "objects", [list(value.shape), list(value.flat)]
        case pd.Timestamp():
            return "timestamp", [value.to_datetime64(), _zone(value)]
        case pd.Timedelta():
            return "timedelta", [value.to_timedelta64()]
        case pd.Period():
            return "period", [value.ordinal, value.freqstr]
        case pd.Interval():
            return "interval", [value.left, value.right, value.closed]
        case pd.offsets.BaseOffset():
            return _offset_apart(value)
        case datetime.datetime() | datetime.date() | datetime.time():
            return type(value).__name__, [value.isoformat()]
        case pd.Index():
            return _index_apart(value)
        case pd.Series():
            return "series", [value.to_numpy(), value.index, value.name]
        case pd.DataFrame() if value.dtypes.nunique() <= 1:
            return "frame", [value.to_numpy(), value.index, value.columns]
        case pd.DataFrame():
            return "columns", [[column for _, column in value.items()], value.columns]
    if type(value).__name__ == "DataArray":
        coords = {dim: value.indexes[dim] for dim in value.dims if dim in value.indexes}
        return "labelled", [value.to_numpy(), coords, value.dims]
    return None


def _index_apart(index: pd.Index) -> tuple[str, list[Any]]:
    match index:
        case pd.MultiIndex():
            return "levels", [index.get_level_values(at) for at in range(index.nlevels)]
        case pd.RangeIndex():
            return "steps", [index.start, index.stop, index.step, index.name]
        case pd.DatetimeIndex():
            utc = index if index.tz is None else index.tz_convert(None)
            return "dates", [utc.to_numpy(), _zone(index), index.freq, index.name]
        case pd.PeriodIndex():
            return "periods", [index.asi8, index.freqstr, index.name]
    return "index", [index.to_numpy(), index.name]


def _offset_apart(step: Any) -> tuple[str, list[Any]] | None:
    if type(step) is pd.DateOffset:
        return "calendar-offset", [step.n, step.kwds]
    if type(step) is pd.offsets.CustomBusinessDay:
        return "working-days", [step.n, step.weekmask, np.array(step.holidays, "datetime64[D]")]
    is_spelled = pd.tseries.frequencies.to_offset(step.freqstr) == step
    return ("offset", [step.freqstr]) if is_spelled else None


def _zone(moment: Any) -> str | None:
    return None if moment.tz is None else str(moment.tz)


def _stand_in(value: Any) -> Any:
    """Replace a setting that only matters for fitting again, or refuse the value."""
    replacement: Any
    if isinstance(value, np.random.Generator | np.random.RandomState):
        replacement = None
    elif hasattr(value, "get_n_splits") or isinstance(value, Iterator):
        replacement = _DEFAULT_FOLDS
    elif type(value).__name__ == "device":
        return str(value)
    else:
        raise ValueError(f"a model file cannot hold a {type(value).__name__}")
    warnings.warn(
        f"A {type(value).__name__} cannot be saved, so that setting was stored as {replacement}. "
        "The fitted results are not affected.",
        stacklevel=2,
    )
    return replacement
