"""Files that say more about samples already read: confounders, groups and weights."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from tenreg.io._checks import FilePath, listing, naming, suffix_of
from tenreg.io._data import ArrayData
from tenreg.io._ids import pair_rows
from tenreg.io._r import R_SUFFIXES, r_variables
from tenreg.io._source import Source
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
    known = [] if samples.sample_ids is None else [pd.unique(samples.sample_ids)]
    # Of a file that may hold arrays or frames, `variable` names the frame.
    if suffix_of(Path(path)) in TABLE_SUFFIXES or options.get("variable") or _holds_frame(path):
        with naming(path) as file:
            data = mixed_columns(open_table(file, **options), id, names, known)
            return _rows_of(data, samples, data.notes), data.notes
    parts, notes = [], []
    for name in names or [None]:  # type: ignore[list-item]
        source = Source(path, "", {"variable": name, "id": id})
        source.known = known
        data = source.samples(source.stored(), len(samples.values))
        part = pd.DataFrame(np.asarray(data.values).reshape(len(data.values), -1))
        stem = name or "column"
        part.columns = [stem] if part.shape[1] == 1 else [f"{stem}_{at}" for at in part]
        notes += data.notes
        with naming(path):
            parts.append(_rows_of(replace(data, values=part), samples, notes))
    return pd.concat(parts, axis=1), notes


def _holds_frame(path: FilePath) -> bool:
    with naming(path) as file:
        return suffix_of(file) in R_SUFFIXES and all(v.is_table for v in r_variables(file).values())


def _rows_of(data: ArrayData, samples: ArrayData, notes: list[str]) -> pd.DataFrame:
    rows, paired = pair_rows(samples, data, "this file")
    notes += paired
    if rows is None:
        return data.values
    if (rows < 0).any():
        absent = np.asarray(samples.sample_ids)[rows < 0]
        raise ValueError(f"has no row for the samples {listing(absent)}")
    return data.values.iloc[rows].reset_index(drop=True)
