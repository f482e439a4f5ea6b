"""Predictions and coefficients, written with the labels of the data they came from."""

import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tenreg.io._atomic import atomic_write
from tenreg.io._checks import FilePath, naming, require, suffix_of
from tenreg.io._data import ArrayData
from tenreg.io._nifti import nifti_image
from tenreg.io._table import unsupported
from tenreg.io._write_tables import WRITTEN_TABLES, save_table

OUTPUT_SUFFIXES = (*WRITTEN_TABLES, ".npy", ".npz", ".mat", ".nc", ".nii")
_LIBRARIES = {
    ".xlsx": ("openpyxl", "excel"),
    ".parquet": ("pyarrow", "parquet"),
    ".nc": ("netCDF4", "netcdf"),
}


def check_format(path: FilePath, *, tables_only: bool = False, images: bool = False) -> None:
    """Refuse, before long work, an output whose format cannot be written."""
    with naming(path) as file:
        known = [suffix for suffix in OUTPUT_SUFFIXES if images or suffix != ".nii"]
        allowed, suffix = WRITTEN_TABLES if tables_only else known, suffix_of(file)
        if suffix not in allowed:
            raise unsupported(suffix, allowed)
        if suffix in _LIBRARIES:
            require(*_LIBRARIES[suffix])


def write_predictions(
    path: FilePath,
    values: ArrayLike,
    *,
    sample_ids: ArrayLike | None = None,
    dims: Sequence[str] | None = None,
    coords: Mapping[str, ArrayLike] | None = None,
    inputs: Iterable[FilePath] = (),
) -> None:
    """Write predictions atomically. Tables get a row for each sample.

    Parameters
    ----------
    path : path
        The extension names the format.
    values : array of shape (n_samples, ...)
    sample_ids : array of shape (n_samples,), optional
    dims, coords : optional
        Names of the response axes (without the sample axis), and their labels by name.
    inputs : list of paths
        Files that must not be overwritten.
    """
    with atomic_write(path, inputs) as draft:
        array = np.asarray(values)
        names = ["sample", *(dims or _numbered(array.ndim - 1))]
        labels = {**(coords or {}), "sample": sample_ids}
        axes = _axes(array, names, labels)
        if suffix_of(draft) not in WRITTEN_TABLES:
            _save_array(draft, "prediction", array, axes)
            return
        responses = (
            _product(dict(list(axes.items())[1:]), array.shape[1:]) if array.ndim > 1 else []
        )
        columns = [":".join(map(str, cell)) for cell in responses] or ["prediction"]
        if array.ndim == 2 and axes[names[1]] is None:
            # A header of bare numbers would look like a row of data.
            columns = [f"prediction_{column}" for column in columns]
        index = None if sample_ids is None else pd.Index(axes["sample"], name="sample")
        save_table(draft, pd.DataFrame(array.reshape(len(array), -1), index, columns))


def write_coefficients(
    path: FilePath,
    values: ArrayLike,
    *,
    dims: Sequence[str] | None = None,
    coords: Mapping[str, ArrayLike] | None = None,
    space: ArrayData | None = None,
    name: str = "coefficient",
    inputs: Iterable[FilePath] = (),
) -> None:
    """Write coefficients atomically. Tables get a row for each entry, and a column per axis.

    Parameters
    ----------
    path : path
        The extension names the format.
    values : array
    dims, coords : optional
        Names of the axes, and their labels by name.
    space : ArrayData, optional
        Covariates read from NIfTI. A .nii or .nii.gz output takes their affine and header.
    name : str, default "coefficient"
        What the file calls the values.
    inputs : list of paths
        Files that must not be overwritten.
    """
    with atomic_write(path, inputs) as draft:
        array = np.asarray(values)
        axes = _axes(array, dims or _numbered(array.ndim), coords or {})
        if suffix_of(draft) == ".nii":
            nifti_image(array, space).to_filename(draft)
        elif suffix_of(draft) in WRITTEN_TABLES:
            index = _product(axes, array.shape)
            save_table(draft, pd.DataFrame({name: array.ravel()}, index))
        else:
            _save_array(draft, name, array, axes)


def _numbered(count: int) -> list[str]:
    return [f"axis_{axis}" for axis in range(count)]


def _axes(array: np.ndarray, dims: Sequence[str], coords: Mapping[str, Any]) -> dict[str, Any]:
    """Return each axis's labels by name, or None where it has none."""
    if len(set(dims)) != len(dims) or len(dims) != array.ndim or not dims:
        raise ValueError(f"an array of shape {array.shape} cannot have the axes {list(dims)}")
    axes = {dim: None if coords.get(dim) is None else np.asarray(coords[dim]) for dim in dims}
    for (dim, labels), length in zip(axes.items(), array.shape, strict=True):
        if labels is not None and labels.shape != (length,):
            raise ValueError(f"axis {dim!r} has {length} entries but {labels.size} labels")
    return axes


def _product(axes: dict[str, Any], shape: tuple[int, ...]) -> pd.MultiIndex:
    levels = [range(n) if x is None else x for x, n in zip(axes.values(), shape, strict=True)]
    return pd.MultiIndex.from_product(levels, names=list(axes))


def _save_array(path: Path, name: str, array: np.ndarray, axes: dict[str, Any]) -> None:
    if name in axes:
        raise ValueError(f"an axis cannot be called {name!r}")
    labelled = {name: array} | {dim: labels for dim, labels in axes.items() if labels is not None}
    # Object arrays would be pickled.
    arrays = {key: a.astype(str) if a.dtype == object else a for key, a in labelled.items()}
    suffix = path.suffix
    if suffix == ".npy":
        np.save(path, arrays[name])
    elif suffix == ".npz":
        with zipfile.ZipFile(path, "w") as archive:
            # np.savez would mistake an axis called "file" for its own argument.
            for key, content in (arrays | {"dims": np.array(list(axes))}).items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.save(member, content)
    elif suffix == ".mat":
        _save_matlab(path, arrays | {"dims": np.array(list(axes))})
    elif suffix == ".nc":
        xarray = require("xarray", "netcdf")
        require("netCDF4", "netcdf")
        labelled_array = xarray.DataArray(arrays.pop(name), arrays, list(axes), name)
        labelled_array.to_netcdf(path, engine="netcdf4")
    else:
        raise unsupported(
            suffix, [s for s in OUTPUT_SUFFIXES if s != ".nii" or name != "prediction"]
        )


def _save_matlab(path: Path, arrays: dict[str, np.ndarray]) -> None:
    from scipy.io import savemat

    variables = {
        # Names must be MATLAB identifiers, and text is kept unpadded in cell arrays.
        re.sub(r"^(?![A-Za-z])", "x", re.sub(r"\W", "_", key, flags=re.ASCII))[:63]: (
            content if content.dtype.kind in "biuf" else content.astype(str).astype(object)
        )
        for key, content in arrays.items()
    }
    if len(variables) < len(arrays):
        raise ValueError("two axes would get the same name in MATLAB; rename one")
    savemat(path, variables, oned_as="column")
