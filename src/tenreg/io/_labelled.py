"""NetCDF files and Zarr stores, whose arrays can name their axes. Groups prefix `group/`."""

import base64
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tenreg.io._checks import parsing, require
from tenreg.io._variables import Variable

_CODING = ("_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned")
# Zarr's fill value is a usual one, such as 0, 1 or 255, unless it is as far out as this.
_SENTINEL = 999


def netcdf_variables(path: Path, files: ExitStack) -> dict[str, Variable]:
    netcdf = require("netCDF4", "netcdf")
    with parsing("NetCDF"):
        arrays = dict(_netcdf_arrays(files.enter_context(netcdf.Dataset(path))))
    attributes = {name: vars(array) for name, array in arrays.items()}
    variables = {}
    for name, array in arrays.items():
        dtype, rank = np.dtype(array.dtype), array.ndim
        if dtype == "S1" and rank > 1:
            # Text is stored as characters along a last axis.
            dtype, rank = np.dtype(f"U{array.shape[-1]}"), rank - 1
        load = partial(_netcdf_values, array)
        variables[name] = Variable(array.shape[:rank], dtype, load, array.dimensions[:rank])
    return _with_coordinates(variables, attributes)


def _netcdf_arrays(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    yield from ((prefix + name, array) for name, array in group.variables.items())
    for name, inner in group.groups.items():
        yield from _netcdf_arrays(inner, f"{prefix}{name}/")


def _netcdf_values(array: Any) -> Any:
    attributes = vars(array)
    marks = {"_FillValue", "missing_value", "valid_range", "valid_min", "valid_max"}
    if array.dtype in ("i1", "u1", "S1") and not marks & attributes.keys():
        # Bytes have no value to spare for a default fill.
        array.set_auto_mask(False)
    values = array[...]
    if values.dtype == "S1" and values.ndim > 1:
        return require("netCDF4", "netcdf").chartostring(np.ma.filled(values, b""))
    return _as_times(values, attributes)


def zarr_variables(path: Path, files: ExitStack, lazy: bool) -> dict[str, Variable]:
    zarr = require("zarr", "zarr")
    with parsing("Zarr"):
        # Workers of a cluster have their own working folders.
        store = path.resolve()
        if store.is_file():
            store = files.enter_context(zarr.storage.ZipStore(store, mode="r"))
            lazy = False
        root = zarr.open(store, mode="r")
        members = root.members(max_depth=None) if isinstance(root, zarr.Group) else [("", root)]
        arrays = {name: array for name, array in sorted(members) if isinstance(array, zarr.Array)}
    variables = {}
    for name, array in arrays.items():
        dims = getattr(array.metadata, "dimension_names", None)
        dims = dims or array.attrs.get("_ARRAY_DIMENSIONS")
        is_lazy = lazy and array.ndim > 1
        variables[name] = Variable(
            array.shape,
            array.dtype,
            partial(_zarr_values, array, require("dask.array", "dask") if is_lazy else None),
            tuple(dims) if dims and all(dims) else None,
            is_lazy=is_lazy,
            advice="; give lazy=True to leave it on disk",
        )
    return _with_coordinates(variables, {name: dict(own.attrs) for name, own in arrays.items()})


def _zarr_values(array: Any, dask_array: Any) -> Any:
    values, attributes = (
        dask_array.from_zarr(array) if dask_array else array[...],
        dict(array.attrs),
    )
    if array.dtype.kind not in "iuf":
        return values
    coding = {name: attributes[name] for name in _CODING if name in attributes}
    fill = float(array.fill_value or 0)
    # xarray keeps its mark for missing values as the fill value in format 2, and as text in 3.
    is_marked = "_ARRAY_DIMENSIONS" in attributes and array.fill_value is not None
    if abs(fill) >= _SENTINEL or (is_marked and (fill or "scale_factor" in coding)):
        coding.setdefault("_FillValue", array.fill_value)
    if isinstance(coding.get("_FillValue"), str):
        coding["_FillValue"] = np.frombuffer(base64.b64decode(coding["_FillValue"]), "<f8")[0]
    if coding.keys() == {"_FillValue"} and np.isnan(coding["_FillValue"]):
        coding = {}
    decoded, ends = values, (attributes.get("valid_min"), attributes.get("valid_max"))
    if coding:
        xarray = require("xarray", "zarr")
        raw = xarray.Dataset({"values": (list(map(str, range(array.ndim))), values, coding)})
        decoded = xarray.decode_cf(raw)["values"].data
    for is_beyond, end in zip(
        (np.less, np.greater), attributes.get("valid_range", ends), strict=True
    ):
        if end is not None:
            decoded = np.where(is_beyond(values, end), np.nan, decoded)
    return _as_times(decoded, attributes)


def _as_times(values: Any, attributes: Mapping[str, Any]) -> Any:
    """Decode a vector of times. Units that are not understood leave its numbers."""
    if values.ndim != 1 or " since " not in str(attributes.get("units")):
        return values
    xarray = require("xarray", "xarray")
    units = {name: attributes[name] for name in ("units", "calendar") if name in attributes}
    with suppress(ValueError, OverflowError):
        return (
            xarray.coders.CFDatetimeCoder().decode(xarray.Variable("t", values, units)).to_numpy()
        )
    return values


def _with_coordinates(
    variables: dict[str, Variable], attributes: Mapping[str, Mapping[str, Any]]
) -> dict[str, Variable]:
    """Give each array the variables named after its axes, from its own group or one above."""
    cited = {
        name
        for own in attributes.values()
        for key in ("bounds", "coordinates")
        for name in str(own.get(key, "")).split()
    }
    linked = {}
    for name, variable in variables.items():
        *groups, stem = name.split("/")
        coords = {
            dim: variables[place]
            for dim in variable.dims or ()
            for depth in range(len(groups) + 1)
            if (place := "/".join([*groups[:depth], dim])) in variables
            and variables[place].dims == (dim,)
        }
        is_label = stem in cited or variable.dims == (stem,)
        linked[name] = replace(variable, coords=coords, is_label=is_label)
    return linked
