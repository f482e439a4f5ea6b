"""Samples from a file of any format, and X and Y matched to each other."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from tenreg.io._checks import FilePath, listing
from tenreg.io._data import ArrayData
from tenreg.io._ids import pair_rows
from tenreg.io._source import Source
from tenreg.io._table import TableOptions
from tenreg.numerics.memory import check_memory


class ArrayOptions(TableOptions, total=False):
    """What to take from a file.

    Attributes
    ----------
    variable : the array to read from a file that holds several
    sample_axis : a position, a name, "first" or "last"
    id : the column or variable of sample ids, or "none"
    columns : the columns to read from a wide table
    axes, value : the columns that pivot a long table
    mask : a NIfTI mask in the space of the image
    lazy : leave a Zarr array on disk, as a Dask array
    """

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
    source = Source(path, role, options)
    return source.samples(source.stored(), n_samples)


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
    sources = Source(x_path, "X", x or {}), Source(y_path, "Y", y or {})
    is_one_file = Path(x_path).expanduser().samefile(Path(y_path).expanduser())
    # One table tells nothing new about itself, and each of its columns has one role.
    is_one_table = is_one_file and sources[0].is_same_table(sources[1])
    if is_one_table:
        for own, other in (sources, sources[::-1]):
            own.options.setdefault("id", other.options.get("id"))
    else:
        sources[0].known, sources[1].known = sources[1].labels(), sources[0].labels()
    stored = [
        source.stored(other.columns if is_one_table else ())
        for source, other in zip(sources, sources[::-1], strict=True)
    ]
    lengths = [source.lengths(array) for source, array in zip(sources, stored, strict=True)]
    # A known count is offered to the other file; two open questions need one length in common.
    shared = set(lengths[0]) & set(lengths[1])
    counts = shared if len(shared) == 1 else set(lengths[1])
    first_count = counts.pop() if len(counts) == 1 else None
    covariates = sources[0].samples(stored[0], first_count)
    responses = sources[1].samples(stored[1], len(covariates.values))
    if is_one_file and sources[0].is_same_data(sources[1]):
        raise ValueError(
            f"{y_path}: X and Y would be the same data; say which is Y with "
            f"{'columns=' if is_one_table else 'variable=, or give a file of its own'}"
        )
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
    rows, notes = pair_rows(x, y, "Y")
    if rows is None:
        return x, replace(y, notes=[*y.notes, *notes])
    x_ids, y_ids = np.asarray(x.sample_ids), np.asarray(y.sample_ids)
    if (is_repeat := pd.Index(x_ids).duplicated()).any():
        raise ValueError(f"X repeats the ids {listing(pd.unique(x_ids[is_repeat]))}")
    shared = np.flatnonzero(rows >= 0)
    alone = {"X": np.delete(x_ids, shared), "Y": np.delete(y_ids, rows[shared])}
    unmatched = "; ".join(
        f"only {side} has {listing(np.sort(ids))}" for side, ids in alone.items() if len(ids)
    )
    if unmatched and not (drop_unmatched and len(shared)):
        advice = "; give drop_unmatched=True to use the shared ones" if len(shared) else ""
        raise ValueError(f"the sample ids differ: {unmatched}{advice}")
    note = f"Matched {len(shared)} samples by id" + (f"; {unmatched}." if unmatched else ".")
    x = _take(x, shared) if len(shared) < len(x_ids) else x
    return x, replace(_take(y, rows[shared]), sample_ids=x.sample_ids, notes=[*y.notes, note])


def _take(data: ArrayData, rows: np.ndarray) -> ArrayData:
    if isinstance(data.values, np.ndarray):
        check_memory((len(rows), *data.values.shape[1:]), data.values.itemsize)
    return replace(data, values=data.values[rows], sample_ids=np.asarray(data.sample_ids)[rows])
