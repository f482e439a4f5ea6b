"""A table whose columns are converted only when asked for, so unused ones cannot fail."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np
import pandas as pd

from tenreg.io._cells import MISSING, Kind, column_kind, proven_decimal, to_number
from tenreg.io._checks import check_memory, find_name, listing, parsing, require, suffix_of
from tenreg.io._layout import find_table
from tenreg.io._rows import cell_text, sheet_rows, text_rows

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".zip")
_EXCEL = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")
TABLE_SUFFIXES = _TEXT + _EXCEL + _PARQUET
_SAMPLED_CELLS = 200


class TableOptions(TypedDict, total=False):
    """Answers for a table that can be read in several ways."""

    sheet: str | None
    header: int | None
    separator: str | None
    decimal: str | None
    encoding: str | None
    dayfirst: bool | None


@dataclass
class Table:
    """Cells indexed by their line in the file: text, or typed columns from Parquet."""

    cells: pd.DataFrame
    notes: list[str]
    decimal: str | None = None
    separator: str | None = None
    dayfirst: bool | None = None

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    def find(self, name: str) -> str:
        return find_name(name, self.names, "column")

    def find_all(self, names: str | Sequence[str]) -> list[str]:
        return [self.find(name) for name in ([names] if isinstance(names, str) else names)]

    def kind(self, name: str) -> Kind:
        column = self.cells[name]
        if pd.api.types.is_numeric_dtype(column):
            return "number"
        sample = column.to_numpy()[:: max(1, len(column) // _SAMPLED_CELLS)]
        kind = column_kind(sample)
        return column_kind(column.unique()) if kind == "missing" else kind

    def refusal(self, name: str, is_bad: np.ndarray, problem: str) -> ValueError:
        """Describe the first bad cell of a column."""
        row = int(np.argmax(is_bad))
        cell = cell_text(self.cells[name].iloc[row])
        return ValueError(f"line {self.cells.index[row]}, column {name!r}: {cell!r} {problem}")

    def labels(self, name: str) -> np.ndarray:
        """Return a column as text. "NA" stays a label: it may be Namibia."""
        codes, distinct = pd.factorize(self.cells[name])
        texts = np.array([*map(cell_text, distinct.tolist()), ""])
        if (is_empty := (texts == "")[codes]).any():
            raise self.refusal(name, is_empty, "is empty, but every row needs a label here")
        if unsure := [text for text in texts[:-1].tolist() if text.lower() in MISSING]:
            self.notes.append(f"Column {name!r}: {unsure[0]!r} is a label, not a missing value.")
        spellings = np.unique(texts)
        if len(np.unique(np.strings.lower(spellings))) < len(spellings):
            self.notes.append(f"Column {name!r} has labels that differ only in letter case.")
        return texts[codes]

    def numbers(self, name: str) -> np.ndarray:
        """Return a column as floats, with NaN for missing values."""
        column = self.cells[name]
        if pd.api.types.is_numeric_dtype(column):
            values = column.to_numpy(dtype=float, na_value=np.nan)
        else:
            values = self._parse(name, column.to_numpy())
        if np.isinf(values).any():
            raise self.refusal(name, np.isinf(values), "is not a finite number")
        return values

    def _parse(self, name: str, cells: np.ndarray) -> np.ndarray:
        decimal = self.decimal or proven_decimal(cells) or self._shared_decimal
        if decimal is None:
            # Only whole numbers and the likes of 1,234 are left. A point is taken at its word,
            # except with the semicolons that spreadsheets use where it groups thousands.
            marks = ",." if self.separator == ";" else ","
            is_unclear = np.array(
                [any(m in c for m in marks) and (to_number(c, ".") or 0) ** 2 > 0 for c in cells]
            )
            if is_unclear.any():
                problem = "could have a decimal or a thousands mark; give decimal='.' or ','"
                raise self.refusal(name, is_unclear, problem)
        if decimal == ",":
            if (note := "Commas in numbers were read as decimal marks.") not in self.notes:
                self.notes.append(note)
        elif "_" not in "".join(cells):  # Python itself would read 1_0 as 10.
            with suppress(ValueError):
                return cells.astype(float)
        values = [to_number(cell, decimal or ".") for cell in cells]
        if None in values:
            is_bad = np.array([value is None for value in values])
            raise self.refusal(name, is_bad, f"is not a number like 12{decimal or '.'}5")
        return np.array(values, dtype=float)

    @cached_property
    def _shared_decimal(self) -> str | None:
        texts = self.cells.select_dtypes(exclude=["number", "bool"])
        marks = {proven_decimal(texts[name].to_numpy()) for name in texts} - {None}
        return marks.pop() if len(marks) == 1 else None

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        """Return columns of numbers side by side."""
        if not names:
            raise ValueError("there is no column of values")
        return np.column_stack([self.numbers(name) for name in names])

    def note_missing(self, values: np.ndarray) -> None:
        if count := int(np.isnan(values).sum()):
            self.notes.append(f"{count} of {values.size} values are missing (NaN).")

    def note_unused(self, used: Sequence[str | None]) -> None:
        taken = set(used)
        if unused := [name for name in self.names if name not in taken]:
            self.notes.append(f"Columns not used: {listing(unused)}.")


def open_table(path: Path, **options: Unpack[TableOptions]) -> Table:
    """Locate the table in a text file, a workbook or a Parquet file."""
    if unknown := set(options) - set(TableOptions.__annotations__):
        raise TypeError(f"unknown option {unknown.pop()!r}")
    suffix, decimal = suffix_of(path), options.get("decimal")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal= must be '.' or ',', not {decimal!r}")
    notes: list[str] = []
    separator = options.get("separator")
    if suffix in _PARQUET:
        return Table(_parquet_cells(path), notes, decimal, dayfirst=options.get("dayfirst"))
    if suffix in _EXCEL:
        rows = sheet_rows(path, options.get("sheet"))
    elif suffix in _TEXT:
        rows, separator = text_rows(path, separator, options.get("encoding"))
    else:
        raise unsupported(suffix, TABLE_SUFFIXES)
    cells = find_table(rows, options.get("header"), notes)
    return Table(cells, notes, decimal, separator, options.get("dayfirst"))


def unsupported(suffix: str, supported: Sequence[str]) -> ValueError:
    """Say how to get from a file that is not read to one that is."""
    if suffix in (".rda", ".rdata", ".rds"):
        return ValueError("R data files are not read; export from R with write.csv or as NetCDF")
    if suffix in (".xls", ".ods"):
        return ValueError(f"{suffix} workbooks are not read; save as .xlsx or .csv")
    return ValueError(f"the extension {suffix!r} is not one of {', '.join(supported)}")


def _parquet_cells(path: Path) -> pd.DataFrame:
    parquet = require("pyarrow.parquet", "parquet")
    with parsing("Parquet"):
        metadata = parquet.read_metadata(path)
    check_memory([metadata.num_rows, metadata.num_columns], 16)
    with parsing("Parquet"):
        frame = pd.read_parquet(path)
    if frame.empty:
        raise ValueError("there are no rows of data")
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(names=[name or "" for name in frame.index.names])
    frame.columns = [cell_text(name) for name in frame.columns]
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    for name in frame:
        if not pd.api.types.is_numeric_dtype(column := frame[name]):
            frame[name] = column.astype(object).where(column.notna(), "").map(cell_text)
    return frame
