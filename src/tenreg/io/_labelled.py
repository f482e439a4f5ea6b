"""NetCDF files and Zarr stores, whose arrays can name their axes."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tenreg.io._checks import find_name, parsing, require
from tenreg.io._data import ArrayData
from tenreg.io._stored import Stored, Variable, choose_variable

_STAY_ON_DISK = "; give lazy=True to leave it on disk"


def open_netcdf(path: Path, variable: str | None, role: str, id: str | None) -> Stored:
    xarray = require("xarray", "netcdf")
    fills = require("netCDF4", "netcdf").default_fillvals
    with parsing("NetCDF"):
        dataset = xarray.open_dataset(path, engine="netcdf4", decode_times=False)
    with dataset:
        stored = _from_dataset(dataset, variable, role, id, lazy=False, advice="")
    values = stored.data.values
    if values.dtype.kind == "f":
        # Cells never written hold the format's default fill, which xarray leaves as 1e37.
        values[values == fills["f8"]] = np.nan
    return stored


def open_zarr(path: Path, variable: str | None, role: str, id: str | None, lazy: bool) -> Stored:
    zarr = require("zarr", "zarr")
    dask_array: Any = require("dask.array", "dask") if lazy else None
    with parsing("Zarr"):
        root = zarr.open(path, mode="r")
        arrays = dict(root.arrays()) if isinstance(root, zarr.Group) else {"": root}
    if isinstance(root, zarr.Group) and all(map(_zarr_dims, arrays.values())):
        xarray = require("xarray", "zarr")
        with parsing("Zarr"):
            dataset = xarray.open_zarr(
                path, chunks={} if lazy else None, consolidated=False, decode_times=False
            )
        return _from_dataset(dataset, variable, role, id, lazy=lazy, advice=_STAY_ON_DISK)
    variables = _variables(arrays)
    name = choose_variable(variables, variable, role)
    array = arrays[name]
    values = dask_array.from_zarr(array) if lazy else variables[name].read(_STAY_ON_DISK)
    ids = {} if id is None else {id: variables[find_name(id, list(arrays), "variable")].read()}
    return Stored(ArrayData(values, _zarr_dims(array)), usual_axis=0, ids=ids)


def _zarr_dims(array: Any) -> tuple[str, ...] | None:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    return tuple(names) if names and all(names) else None


def _variables(arrays: Any) -> dict[str, Variable]:
    return {
        str(name): Variable(array.shape, array.dtype, partial(array.__getitem__, ...))
        for name, array in arrays.items()
    }


def _from_dataset(
    dataset: Any, variable: str | None, role: str, id: str | None, *, lazy: bool, advice: str
) -> Stored:
    bounds = {array.attrs.get("bounds") for array in dataset.variables.values()}
    candidates = {name: array for name, array in dataset.data_vars.items() if name not in bounds}
    variables = _variables(candidates if variable is None else dataset.variables)
    name = choose_variable(variables, variable, role)
    array = dataset[name]
    notes = [f"Read variable {name!r}."] if variable is None and len(variables) > 1 else []
    values = array.data if lazy else variables[name].read(advice)
    coords = {dim: _labels(dataset[dim]) for dim in array.dims if dim in dataset.coords}
    ids = {}
    if id is not None:
        ids[id] = _labels(dataset[find_name(id, list(dataset.variables), "variable")])
    return Stored(ArrayData(values, tuple(array.dims), coords, notes=notes), ids=ids)


def _labels(coordinate: Any) -> np.ndarray:
    """Decode times one coordinate at a time, so that a bad one does not block the file."""
    from xarray.coders import CFDatetimeCoder

    labels = coordinate.to_numpy()
    with suppress(ValueError, OverflowError):
        labels = CFDatetimeCoder().decode(coordinate.variable).to_numpy()
    return labels.astype(str) if labels.dtype.kind in "OS" else labels
