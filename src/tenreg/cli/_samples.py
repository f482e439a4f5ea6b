"""From what the readers return to what the estimators take."""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tenreg import io
from tenreg.cli._console import flags_in_errors, noted
from tenreg.cli._options import CompanionFlags, names_in

# Below this many bytes, reading a store once beats streaming it at every step.
_SMALL = 2**28


def lazily() -> Any:
    """Return the reader's option that leaves Zarr on disk, if Dask is there to stream it."""
    return {"lazy": find_spec("dask") is not None}


def loaded_if_small(data: io.ArrayData) -> io.ArrayData:
    if hasattr(data.values, "compute") and data.values.nbytes < _SMALL:
        return replace(data, values=data.values.compute())
    return data


def labelled(data: io.ArrayData) -> Any:
    """Return the samples in a form that carries their axis names and labels to an estimator."""
    if data.dims is None or data.values.ndim == 1:
        return data.values
    dims = data.dims[1:]
    is_table = isinstance(data.values, np.ndarray) and all(dim in data.coords for dim in dims)
    has_xarray = find_spec("xarray") is not None
    if is_table and (len(dims) == 1 or not has_xarray):
        return as_frame(data.values, {dim: data.coords[dim] for dim in dims})
    if not has_xarray:
        return data.values
    import xarray

    # The readers have matched the samples. A shared name keeps estimators from doing so again.
    return xarray.DataArray(data.values, data.coords, ("_sample", *dims))


def as_frame(values: np.ndarray, coords: dict[str, Any]) -> pd.DataFrame:
    """Label samples without xarray: estimators read each level of the columns as an axis."""
    columns = pd.MultiIndex.from_product(list(coords.values()), names=list(coords))
    flat = columns if len(coords) > 1 else columns.get_level_values(0)
    return pd.DataFrame(values.reshape(len(values), -1), columns=flat, copy=False)


def split_source(source: str) -> tuple[Path, list[str] | None]:
    """Split `FILE:A,B` into the file and the names in it."""
    file, _, names = source.rpartition(":")
    if Path(source).exists() or len(file) < 2:  # One letter before the colon is a Windows drive.
        return Path(source), None
    return Path(file), names_in(names)


def companion(
    source: str,
    samples: io.ArrayData,
    flags: CompanionFlags,
    notes: list[str],
    usual: list[str] | None = None,
) -> pd.DataFrame:
    """Read `FILE:A,B` with a row for each sample. `usual` names columns if `source` does not."""
    path, names = split_source(source)
    names = names or usual
    with flags_in_errors(flags.names(), {"side.": path}):
        try:
            frame, found = io.read_companion(path, samples, names=names, **flags.options())
        except ValueError as error:
            raise ValueError(str(error).replace("variable=", f"{path.name}:NAME")) from error
    notes += noted(path, found)
    return frame


def one_column(frame: pd.DataFrame, flag: str) -> np.ndarray:
    if frame.shape[1] != 1:
        choices = ", ".join(map(str, frame.columns[:8]))
        raise ValueError(f"{flag} needs one column; write FILE:NAME with one of {choices}")
    return frame.iloc[:, 0].to_numpy()


def read_mask(source: str, shape: tuple[int, ...]) -> np.ndarray:
    """Read a mask that is not an image: an array shaped like one sample, zero outside."""
    path, names = split_source(source)
    values = io.read_array(
        path, role="mask", variable=names[0] if names else None, sample_axis=0
    ).values
    if values.dtype.kind == "U" or np.squeeze(values).shape != tuple(n for n in shape if n > 1):
        raise ValueError(f"{path}: --mask needs numbers of shape {shape}, not {values.shape}")
    return np.nan_to_num(values).reshape(shape) != 0
