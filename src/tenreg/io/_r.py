"""R's .rda and .rds files. Elements of a list, and slots of an object, are named `list.element`."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import repeat
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from tenreg.io._checks import parsing, require
from tenreg.io._variables import Variable
from tenreg.numerics.memory import check_memory

type Convert = Callable[[Any], Any]

R_SUFFIXES = (".rda", ".rdata", ".rds")


def r_variables(path: Path) -> dict[str, Variable]:
    """Describe the objects in a file. Nothing in it is run."""
    rdata = require("rdata", "r")
    # The file is compressed, and tells its sizes only as it is unpacked.
    check_memory([path.stat().st_size], 4)
    classes = {"Date": partial(_times, "D"), "POSIXct": partial(_times, "s"), "ts": _time_series}
    constructors = {**rdata.conversion.DEFAULT_CLASS_MAP, **classes}
    with parsing("an R data file"), warnings.catch_warnings():
        # An object of an unknown class comes as the data that it wraps.
        warnings.filterwarnings("ignore", "Missing constructor|Wrong extension|Unknown file type")
        parsed = rdata.parser.parse_file(path)
        encoding = parsed.extra.encoding or "utf-8"
        convert = rdata.conversion.SimpleConverter(constructors, default_encoding=encoding).convert
        found = dict(_variables("", parsed.object, convert))
    return {name or path.stem: variable for name, variable in found.items()}


def _elements(node: Any, convert: Convert) -> Iterator[tuple[str, Any]]:
    """Yield the names and nodes of a list, or of the pairs that hold a workspace or attributes."""
    if node is not None and node.info.type.name == "VEC":
        names = dict(_elements(node.attributes, convert)).get("names")
        yield from zip(map(str, convert(names)) if names else repeat(""), node.value, strict=False)
    while node is not None and node.info.type.name == "LIST":
        yield str(convert(node.tag)), node.value[0]
        node = node.value[1]


def _variables(name: str, node: Any, convert: Convert) -> Iterator[tuple[str, Variable]]:
    """Convert the elements of lists one by one, so that one failure does not hide the others."""
    prefix, kind = f"{name}." * bool(name), node.info.type.name
    attributes = dict(_elements(node.attributes, convert))
    classes = convert(attributes["class"]) if "class" in attributes else ()
    if kind == "LIST" or (kind == "VEC" and "names" in attributes and "data.frame" not in classes):
        for key, part in _elements(node, convert):
            yield from _variables(prefix + key, part, convert)
        return
    value = None
    with suppress(Exception):
        value = convert(node if len(classes) else replace(node, attributes=None))
    if isinstance(value, SimpleNamespace):
        # A tensor of the package rTensor repeats its shape in two slots.
        for key in sorted(attributes.keys() - {"class", "modes", "num_modes"}):
            yield from _variables(prefix + key, attributes[key], convert)
    elif isinstance(value, pd.DataFrame):
        yield name, Variable(value.shape, np.dtype(float), lambda: value, is_table=True)
    elif hasattr(value, "shape"):
        yield name, _array(value, attributes, convert)
    else:
        unread = Variable.unreadable("an R object that is no array, named list or data frame")
        yield name, replace(unread, is_label=kind in ("CLO", "NILVALUE"))


def _array(value: Any, attributes: Mapping[str, Any], convert: Convert) -> Variable:
    # The library drops the shape and names of text, and fails on axes of which some have names.
    values = value if isinstance(value, np.ndarray) else np.asarray(value)
    if "dim" in attributes:
        values = values.reshape(convert(attributes["dim"]), order="F")
    axes = list(_elements(attributes.get("dimnames"), convert))
    if "names" in attributes and values.ndim == 1:
        axes = [("", attributes["names"])]
    labels = {dim or f"axis_{at}": convert(node) for at, (dim, node) in enumerate(axes)}
    coords = {dim: own for dim, own in labels.items() if own is not None}
    dims = tuple(labels) if len(labels) == values.ndim else None
    return Variable(values.shape, values.dtype, lambda: values, dims, coords if dims else {})


def _times(unit: str, counts: Any, attributes: Mapping[str, Any]) -> Any:
    times = pd.to_datetime(np.ma.filled(counts.astype(float), np.nan), unit=unit).round("us")
    zone = str(attributes.get("tzone", [""])[0])
    return (times.tz_localize("UTC").tz_convert(zone) if zone else times).array


def _time_series(values: Any, attributes: Mapping[str, Any]) -> pd.DataFrame:
    start, _, per_year = attributes["tsp"]
    frame = values.to_pandas() if hasattr(values, "coords") else pd.DataFrame(values)
    frame = frame.reset_index(drop=True).rename(columns={0: "value"} if values.ndim == 1 else {})
    if start < 1000 or 12 % per_year or per_year % 1:
        return frame
    months = np.round(12 * (start - 1970 + np.arange(len(frame)) / per_year))
    return frame.set_axis(pd.DatetimeIndex(months.astype(int).astype("M8[M]"), name="date"))
