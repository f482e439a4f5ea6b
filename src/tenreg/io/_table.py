"""A table whose columns are converted only when asked for, so unused ones cannot fail."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np
import pandas as pd

from tenreg.io._cells import (
    MISSING,
    UNCOMPUTED,
    Kind,
    cell_text,
    column_kind,
    proven_decimal,
    to_number,
)
from tenreg.io._checks import find_name, listing, suffix_of
from tenreg.io._excel import sheet_rows
from tenreg.io._layout import find_table
from tenreg.io._parquet import parquet_frame
from tenreg.io._r import R_SUFFIXES, r_variables
from tenreg.io._text import text_rows
from tenreg.io._variables import choose_variable

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".zip")
_EXCEL = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")
TABLE_SUFFIXES = _TEXT + _EXCEL + _PARQUET
_SAMPLED_CELLS = 200
_REMARKS = re.compile(r"(remark|comment|note)s?", re.I)
_WHOLE = re.compile(r"-?\d+(\.0)?")


class TableOptions(TypedDict, total=False):
    """Answers for a table that can be read in several ways."""

    sheet: str | None
    variable: str | None
    header: int | None
    separator: str | None
    decimal: str | None
    encoding: str | None
    dayfirst: bool | None


@dataclass
class Table:
    """Cells indexed by their line in the file, each of the type that the file gave it.

    Only text is parsed. `epoch` is the day from which a spreadsheet counts.
    """

    cells: pd.DataFrame
    notes: list[str]
    decimal: str | None = None
    separator: str | None = None
    dayfirst: bool | None = None
    epoch: datetime = datetime(1899, 12, 30)

    @cached_property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    def find(self, name: str) -> str:
        return find_name(name, self.names, "column")

    def find_all(self, names: str | Sequence[str]) -> list[str]:
        return [self.find(name) for name in ([names] if isinstance(names, str) else names)]

    def kind(self, name: str) -> Kind:
        if name not in self._kinds:
            self._kinds[name] = _kind_of(self.cells[name])
        return self._kinds[name]

    @cached_property
    def _kinds(self) -> dict[str, Kind]:
        return {}

    def is_discrete(self, name: str) -> bool:
        """Say whether a column holds text, dates or whole numbers."""
        if self.kind(name) != "number":
            return self.kind(name) != "missing"
        return all(_WHOLE.fullmatch(cell_text(cell)) for cell in _sample(self.cells[name]))

    def data_columns(self) -> list[str]:
        """Return all columns but the row numbers and remarks, which are read only if asked for."""

        def is_remarks(name: str) -> bool:
            cells = _sample(self.cells[name])
            filled = sum(map(bool, map(cell_text, cells)))
            return bool(_REMARKS.fullmatch(name)) or 2 * filled < len(cells)

        return [n for n in self.names if n and not (self.kind(n) == "text" and is_remarks(n))]

    def _column(self, name: str) -> pd.Series:
        column = self.cells[name]
        if column.dtype == object and (is_blank := column.to_numpy() == UNCOMPUTED).any():
            raise ValueError(
                f"line {column.index[is_blank][0]}, column {name!r} is a formula that was never "
                "computed; open the workbook in a spreadsheet program and save it"
            )
        return column

    def refusal(self, name: str, is_bad: np.ndarray, problem: str) -> ValueError:
        """Describe the first bad cell of a column."""
        row = int(np.argmax(is_bad))
        cell = cell_text(self.cells[name].iloc[row])
        return ValueError(f"line {self.cells.index[row]}, column {name!r}: {cell!r} {problem}")

    def labels(self, name: str) -> np.ndarray:
        """Return a column as text. "NA" stays a label: it may be Namibia."""
        codes, distinct = pd.factorize(self._column(name))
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
        column = self._column(name)
        if pd.api.types.is_numeric_dtype(column) and column.dtype.kind != "c":
            values = column.to_numpy(dtype=float, na_value=np.nan)
        elif pd.api.types.infer_dtype(cells := column.to_numpy(object), skipna=False) == "string":
            values = self._parse(name, cells)
        else:
            is_typed = np.array([isinstance(cell, Real | Decimal) for cell in cells])
            texts = [
                "" if typed else cell_text(c) for c, typed in zip(cells, is_typed, strict=True)
            ]
            values = self._parse(name, np.array(texts, dtype=object))
            values[is_typed] = cells[is_typed]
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
        columns = (own.to_numpy() for _, own in self.cells.select_dtypes(exclude="number").items())
        marks = {proven_decimal(c for c in own if isinstance(c, str)) for own in columns} - {None}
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
        if unused := [name or "the row numbers" for name in self.names if name not in taken]:
            self.notes.append(f"Columns not used: {listing(unused)}.")


def _sample(column: pd.Series) -> np.ndarray:
    return column.iloc[:: max(1, len(column) // _SAMPLED_CELLS)].to_numpy(object)


def _kind_of(column: pd.Series) -> Kind:
    if isinstance(column.dtype, pd.PeriodDtype):
        return "date"
    if pd.api.types.is_numeric_dtype(column):
        return "number"
    sample = _sample(column)
    # Most columns of a wide table are plain numbers, which need no look at each cell.
    with suppress(ValueError, TypeError):
        if np.isfinite(sample.astype(float)).all() and "_" not in str(sample[0]):
            return "number"
    kind = column_kind(map(cell_text, sample))
    return kind if kind != "missing" else column_kind(map(cell_text, column))


def open_table(path: Path, **options: Unpack[TableOptions]) -> Table:
    """Locate the table in a text file, a workbook, a Parquet file or one of R."""
    if unknown := set(options) - set(TableOptions.__annotations__):
        raise TypeError(f"unknown option {unknown.pop()!r}")
    suffix, decimal, dayfirst = suffix_of(path), options.get("decimal"), options.get("dayfirst")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal= must be '.' or ',', not {decimal!r}")
    notes: list[str] = []
    if suffix in R_SUFFIXES:
        variables = r_variables(path)
        tables = {name: own for name, own in variables.items() if own.is_table or own.problem}
        name = choose_variable(tables or variables, options.get("variable"), "")
        if not isinstance(frame := variables[name].read(name), pd.DataFrame):
            frame = pd.DataFrame(
                frame, *map(variables[name].coords.get, variables[name].dims or ())
            )
        return frame_table(frame, True, decimal, dayfirst)
    if options.get("variable") is not None:
        raise ValueError(f"variable= does not apply to {suffix} files")
    if suffix in _PARQUET:
        return frame_table(*parquet_frame(path), decimal, dayfirst)
    if suffix in _EXCEL:
        rows, epoch = sheet_rows(path, options.get("sheet"))
        cells = find_table(rows, options.get("header"), notes)
        return Table(cells, notes, decimal, None, dayfirst, epoch)
    if suffix not in _TEXT:
        raise unsupported(suffix, TABLE_SUFFIXES + R_SUFFIXES)
    rows, separator = text_rows(path, options.get("separator"), options.get("encoding"))
    return Table(
        find_table(rows, options.get("header"), notes), notes, decimal, separator, dayfirst
    )


def frame_table(
    frame: pd.DataFrame, has_index: bool, decimal: str | None = None, dayfirst: bool | None = None
) -> Table:
    """Return a typed table. Its index comes first, as it would in a text file."""
    if frame.empty:
        raise ValueError("there are no rows of data")
    if has_index:
        names = [
            name or ("" if not at else f"level_{at}") for at, name in enumerate(frame.index.names)
        ]
        # An index that was also kept as a column is there once.
        frame = frame.reset_index(names=names, allow_duplicates=True)
        frame = frame.loc[:, ~(frame.columns.duplicated(keep="last") & frame.columns.isin(names))]
    frame = frame.set_axis([cell_text(name) for name in frame.columns], axis=1)
    if frame.columns.has_duplicates:
        raise ValueError(
            f"repeats the column names {listing(frame.columns[frame.columns.duplicated()])}"
        )
    for name in frame.select_dtypes(object, exclude="str"):
        if frame[name].head(_SAMPLED_CELLS).map(pd.api.types.is_list_like).any():
            frame[name] = frame[name].map(str)
    return Table(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), [], decimal, dayfirst=dayfirst)


def unsupported(suffix: str, supported: Sequence[str]) -> ValueError:
    """Say how to get from a file that is not read to one that is."""
    if suffix in (".xls", ".ods"):
        return ValueError(f"{suffix} workbooks are not read; save as .xlsx or .csv")
    return ValueError(f"the extension {suffix!r} is not one of {', '.join(supported)}")
