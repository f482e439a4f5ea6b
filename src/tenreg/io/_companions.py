"""Files that say more about samples already read: confounders, groups and weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from tenreg.io._arrays import read_array
from tenreg.io._checks import FilePath, listing, naming, suffix_of
from tenreg.io._data import ArrayData
from tenreg.io._table import TABLE_SUFFIXES, TableOptions, open_table
from tenreg.io._tabular import mixed_columns


def read_companion(
    path: FilePath,
    samples: ArrayData,
    *,
    names: Sequence[str] | None = None,
    id: str | None = None,
    **options: Unpack[TableOptions],
) -> tuple[pd.DataFrame, list[str]]:
    """Return columns of numbers or text with a row for each of `samples`, and the notes.

    `names` are the columns of a table, or the variables of another file. Rows are matched by id
    if both sides have ids; the file may then hold more samples.
    """
    if suffix_of(Path(path)) in TABLE_SUFFIXES:
        with naming(path) as file:
            table = open_table(file, **options)
            frame, ids = mixed_columns(table, id, names)
            return _rows_of(frame, ids, samples, table.notes), table.notes
    parts, notes = [], []
    for name in names or [None]:  # type: ignore[list-item]
        data = read_array(path, n_samples=len(samples.values), variable=name, id=id)
        part = pd.DataFrame(np.asarray(data.values).reshape(len(data.values), -1))
        stem = name or "column"
        part.columns = [stem] if part.shape[1] == 1 else [f"{stem}_{at}" for at in part]
        notes += data.notes
        with naming(path):
            parts.append(_rows_of(part, data.sample_ids, samples, notes))
    return pd.concat(parts, axis=1), notes


def _rows_of(
    frame: pd.DataFrame, ids: np.ndarray | None, samples: ArrayData, notes: list[str]
) -> pd.DataFrame:
    wanted = samples.sample_ids
    if ids is None or wanted is None:
        if len(frame) != len(samples.values):
            raise ValueError(f"has {len(frame)} rows for {len(samples.values)} samples")
        if ids is not None or wanted is not None:
            notes.append("Only one file has ids: matched by position.")
        return frame
    if np.array_equal(ids, wanted):
        return frame
    index = pd.Index(ids)
    if index.has_duplicates:
        raise ValueError(f"repeats the ids {listing(index[index.duplicated()].unique())}")
    rows = index.get_indexer(wanted)
    if (rows < 0).any():
        raise ValueError(f"has no row for the samples {listing(wanted[rows < 0])}")
    return frame.iloc[rows].reset_index(drop=True)
