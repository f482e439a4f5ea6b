"""Samples from a file of any format, and X and Y matched to each other."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from tenreg.io._checks import FilePath, check_memory, listing, naming, suffix_of
from tenreg.io._data import ArrayData
from tenreg.io._labelled import open_netcdf, open_zarr
from tenreg.io._matlab import open_mat
from tenreg.io._nifti import open_nifti
from tenreg.io._numpy import open_npy, open_npz
from tenreg.io._stored import Stored
from tenreg.io._table import TABLE_SUFFIXES, TableOptions, open_table, unsupported
from tenreg.io._tabular import pivoted_array, wide_array

_CONTAINERS = {".npz": open_npz, ".mat": open_mat} | dict.fromkeys(
    (".nc", ".nc4", ".cdf"), open_netcdf
)
_OPTIONS_BY_SUFFIX = {
    ".npy": set(),
    ".nii": {"mask"},
    **{suffix: {"variable", "id"} for suffix in (*_CONTAINERS, ".zarr")},
    **{
        s: {"id", "columns", "axes", "value", *TableOptions.__annotations__} for s in TABLE_SUFFIXES
    },
}


class ArrayOptions(TableOptions, total=False):
    """What to take from a file.

    Attributes
    ----------
    variable : the array to read from .npz, .mat, NetCDF or Zarr
    sample_axis : a position, a name, "first" or "last"
    id : the column or variable of sample ids
    columns : the columns to read from a wide table
    axes, value : the columns that pivot a long table
    mask : a NIfTI mask in the space of the image
    lazy : leave a Zarr array on disk, as a Dask array
    """

    variable: str | None
    sample_axis: int | str | None
    id: str | None
    columns: Sequence[str] | None
    axes: Sequence[str] | None
    value: str | None
    mask: FilePath | None
    lazy: bool


def read_array(
    path: FilePath,
    *,
    n_samples: int | None = None,
    role: str = "",
    **options: Unpack[ArrayOptions],
) -> ArrayData:
    """Read an array or a table, with samples first.

    Parameters
    ----------
    path : path
        The extension names the format.
    n_samples : int, optional
        Settles the sample axis if exactly one axis has this length.
    role : str, optional
        A variable to prefer if the file has it, such as "X".
    **options
        See `ArrayOptions` and `TableOptions`.
    """
    return oriented(path, open_stored(path, role, options), options, n_samples)


def read_pair(
    x_path: FilePath,
    y_path: FilePath,
    *,
    x: ArrayOptions | None = None,
    y: ArrayOptions | None = None,
    drop_unmatched: bool = False,
) -> tuple[ArrayData, ArrayData]:
    """Read covariates and responses, and line up their samples.

    `x` and `y` hold each file's options. Variables called X and Y are preferred, and either
    file's number of samples may settle the other's sample axis. If one table holds both,
    X by default has the columns that Y does not. See `match_samples`.
    """
    paths, options = (x_path, y_path), (x or {}, y or {})
    taken = [value] if (value := options[1].get("value")) else options[1].get("columns") or ()
    taken = taken if Path(x_path).resolve() == Path(y_path).resolve() else ()
    stored = [open_stored(x_path, "X", options[0], taken), open_stored(y_path, "Y", options[1])]
    lengths: list[tuple[int, ...]] = []
    for path, array, given in zip(paths, stored, options, strict=True):
        with naming(path):
            axis = array.sample_axis(given.get("sample_axis"))
        shape = array.data.values.shape
        lengths.append(shape if axis is None else (shape[axis],))
    # A known count is offered to the other file; two open questions need one length in common.
    shared = set(lengths[0]) & set(lengths[1])
    counts = shared if len(shared) == 1 else set(lengths[1])
    first_count = counts.pop() if len(counts) == 1 else None
    covariates = oriented(x_path, stored[0], options[0], first_count)
    responses = oriented(y_path, stored[1], options[1], len(covariates.values))
    return match_samples(
        as_covariates(x_path, covariates), responses, drop_unmatched=drop_unmatched
    )


def as_covariates(path: FilePath, data: ArrayData) -> ArrayData:
    """Refuse text, and make a vector one column."""
    if data.values.dtype.kind == "U":
        raise ValueError(f"{path}: holds text, but covariates must be numbers")
    if data.values.ndim > 1:
        return data
    return replace(data, values=data.values[:, None], dims=data.dims and (*data.dims, "column"))


def match_samples(
    x: ArrayData, y: ArrayData, *, drop_unmatched: bool = False
) -> tuple[ArrayData, ArrayData]:
    """Put the samples of `y` in the order of `x`: by id if both have ids, else by position.

    An id that only one side has is an error, unless `drop_unmatched` is set.
    """
    if x.sample_ids is None or y.sample_ids is None:
        if len(x.values) != len(y.values):
            raise ValueError(f"X has {len(x.values)} samples, but Y has {len(y.values)}")
        if x.sample_ids is None and y.sample_ids is None:
            return x, y
        return x, replace(y, notes=[*y.notes, "Only one file has ids: matched by position."])
    x_ids, y_ids = pd.Index(x.sample_ids), pd.Index(y.sample_ids)
    if x_ids.equals(y_ids):
        return x, y
    for side, ids in (("X", x_ids), ("Y", y_ids)):
        if ids.has_duplicates:
            raise ValueError(f"{side} repeats the ids {listing(ids[ids.duplicated()].unique())}")
    shared = x_ids[x_ids.isin(y_ids)]
    unmatched = "; ".join(
        f"only {side} has {listing(ids.difference(shared))}"
        for side, ids in (("X", x_ids), ("Y", y_ids))
        if len(ids) > len(shared)
    )
    if unmatched and not (drop_unmatched and len(shared)):
        advice = "; give drop_unmatched=True to use the shared ones" if len(shared) else ""
        raise ValueError(f"the sample ids differ: {unmatched}{advice}")
    note = f"Matched {len(shared)} samples by id" + (f"; {unmatched}." if unmatched else ".")
    if len(shared) < len(x_ids):
        x = _take(x, x_ids, shared)
    return x, replace(_take(y, y_ids, shared), notes=[*y.notes, note])


def _take(data: ArrayData, ids: pd.Index, wanted: pd.Index) -> ArrayData:
    if isinstance(data.values, np.ndarray):
        check_memory((len(wanted), *data.values.shape[1:]), data.values.itemsize)
    values = data.values[ids.get_indexer(wanted)]
    return replace(data, values=values, sample_ids=wanted.to_numpy(dtype=str))


def oriented(
    path: FilePath, stored: Stored, options: ArrayOptions, n_samples: int | None
) -> ArrayData:
    with naming(path):
        return stored.samples_first(options.get("sample_axis"), n_samples)


def open_stored(
    path: FilePath, role: str, options: ArrayOptions, responses: Sequence[str] = ()
) -> Stored:
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    given.pop("sample_axis", None)
    lazy = given.pop("lazy", False)
    with naming(path) as file:
        file.stat()
        suffix = ".zarr" if file.is_dir() and not file.suffix else suffix_of(file)
        if suffix not in _OPTIONS_BY_SUFFIX:
            raise unsupported(suffix, list(_OPTIONS_BY_SUFFIX))
        if stray := sorted(set(given) - _OPTIONS_BY_SUFFIX[suffix]):
            raise ValueError(f"{stray[0]}= does not apply to {suffix} files")
        variable, id = given.get("variable"), given.pop("id", None)
        if suffix == ".npy":
            stored = open_npy(file)
        elif suffix == ".nii":
            stored = open_nifti(file, given.get("mask"))
        elif suffix == ".zarr":
            stored = open_zarr(file, variable, role, id, lazy)
        elif suffix in _CONTAINERS:
            stored = _CONTAINERS[suffix](file, variable, role, id)
        else:
            columns, axes, value = (given.pop(key, None) for key in ("columns", "axes", "value"))
            if columns and (axes or value):
                raise ValueError(
                    "give columns= for a wide table or axes= and value= for a long one"
                )
            table = open_table(file, **given)
            if axes:
                stored = Stored(pivoted_array(table, id, axes, value), axis=0)
            else:
                columns = [value] if value else columns
                stored = Stored(wide_array(table, id, columns, responses), axis=0)
        return replace(stored, data=replace(stored.data, values=_usable(stored.data.values)))


def _usable(values: Any) -> Any:
    if values.ndim == 0 or values.size == 0:
        raise ValueError(f"the array has shape {values.shape}, so it holds no samples")
    if values.dtype.kind in "OST":
        return np.array(np.asarray(values).tolist(), dtype=str)
    if values.dtype.kind not in "biufU":
        raise ValueError(f"the array holds {values.dtype}, not real numbers or labels")
    return values
