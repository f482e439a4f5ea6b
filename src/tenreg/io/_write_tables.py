"""Tables as CSV, TSV, Excel or Parquet, with text that no spreadsheet will run."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from tenreg.io._atomic import atomic_write
from tenreg.io._cells import to_number
from tenreg.io._checks import FilePath, require, suffix_of
from tenreg.io._table import unsupported

WRITTEN_TABLES = (".csv", ".tsv", ".xlsx", ".parquet")
_FORMULA = re.compile(r"\s*[=+\-@]")
_EXCEL_ROWS, _EXCEL_COLUMNS = 1_048_576, 16_384


def write_table(path: FilePath, frame: pd.DataFrame, *, inputs: Iterable[FilePath] = ()) -> None:
    """Write a table atomically. An index with a name or with dates becomes the first column."""
    with atomic_write(path, inputs) as draft:
        save_table(draft, frame)


def save_table(path: Path, frame: pd.DataFrame) -> None:
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("date")
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    frame, suffix = frame.rename(columns=str), suffix_of(path)
    if suffix == ".parquet":
        require("pyarrow", "parquet")
        frame.to_parquet(path, index=False)
    elif suffix == ".xlsx":
        _save_workbook(path, frame)
    elif suffix in WRITTEN_TABLES:
        frame = frame.apply(lambda c: c.map(_escaped) if c.dtype.kind == "O" else c)
        separator = "\t" if suffix == ".tsv" else ","
        frame.rename(columns=_escaped).to_csv(path, sep=separator, index=False, na_rep="NA")
    else:
        raise unsupported(suffix, WRITTEN_TABLES)


def _escaped(cell: object) -> object:
    """Mark text that would run as a formula with the apostrophe that spreadsheets honour."""
    if isinstance(cell, str) and _FORMULA.match(cell) and to_number(cell, ".") is None:
        return f"'{cell}"
    return cell


def _save_workbook(path: Path, frame: pd.DataFrame) -> None:
    openpyxl = require("openpyxl", "excel")
    if len(frame) >= _EXCEL_ROWS or frame.shape[1] > _EXCEL_COLUMNS:
        raise ValueError(f"a table of shape {frame.shape} does not fit a sheet; use .parquet")
    book = openpyxl.Workbook()
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False)
    try:
        for row in (frame.columns, *rows):
            book.active.append(list(row))
    except openpyxl.utils.exceptions.IllegalCharacterError as error:
        raise ValueError("a label has control characters, which Excel cannot store") from error
    for row in book.active.iter_rows():
        for cell in row:
            if cell.data_type in "fe":  # openpyxl takes "=1+1" for a formula, "#N/A" for an error
                cell.data_type, cell.quotePrefix = "s", True
    book.save(path)
