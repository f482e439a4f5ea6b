"""Workbooks as numbered rows of typed cells."""

import re
import zipfile
from datetime import datetime
from pathlib import Path
from typing import Any

from tenreg.io._cells import UNCOMPUTED, Row, cell_text
from tenreg.io._checks import find_name, listing, parsing, require
from tenreg.numerics.memory import check_memory

_KIND = "an Excel workbook"
_FORMULA = re.compile(rb"<(\w+:)?f[ >/]")
_RECOMPUTE = re.compile(rb'fullCalcOnLoad="(1|true)"')


def sheet_rows(path: Path, sheet: str | None) -> tuple[list[Row], datetime]:
    """Return the rows of one sheet, with formulas' stored results, and the workbook's day zero."""
    with path.open("rb") as file:
        with parsing(_KIND):
            archive = zipfile.ZipFile(file)
        check_memory([sum(member.file_size for member in archive.infolist())], 3)
        with parsing(_KIND):
            has_formulas, is_stale = (
                any(mark.search(archive.read(n)) for n in archive.namelist() if part in n)
                for mark, part in ((_FORMULA, "worksheets/"), (_RECOMPUTE, "workbook.xml"))
            )
            book = _open(file, results=True)
            used = [page.title for page in book.worksheets if any(map(any, page.values))]
        if sheet is None and len(used) > 1:
            raise ValueError(f"holds several sheets; choose with sheet=: {listing(used)}")
        name = (used or book.sheetnames)[0] if sheet is None else sheet
        name = find_name(name, book.sheetnames, "sheet")
        with parsing(_KIND):
            grid = [list(values) for values in book[name].values]
            if has_formulas:
                _mark_uncomputed(grid, book[name], _open(file, results=False)[name], is_stale)
    width = max(map(len, grid), default=0)
    grid = [values + [None] * (width - len(values)) for values in grid]
    rows = [Row(line, list(map(cell_text, values)), values) for line, values in enumerate(grid, 1)]
    return rows, book.epoch


def _open(file: Any, *, results: bool) -> Any:
    book = require("openpyxl", "excel").load_workbook(file, read_only=True, data_only=results)
    for page in book.worksheets:
        # Some programs record a wrong extent, which would cut the table short.
        page.reset_dimensions()
    return book


def _mark_uncomputed(grid: list[list[Any]], results: Any, formulas: Any, is_stale: bool) -> None:
    """Programs that cannot compute store nothing for a formula, or zeros and a plea to compute."""
    cells = [
        (at, column, stored)
        for at, rows in enumerate(zip(results.rows, formulas.rows, strict=True))
        for column, (stored, written) in enumerate(zip(*rows, strict=True))
        if written.data_type == "f"
    ]
    are_blanks = is_stale and all(stored.value == 0 or stored.is_date for *_, stored in cells)
    for at, column, stored in cells:
        if are_blanks or (stored.value is None and stored.data_type == "n"):
            grid[at][column] = UNCOMPUTED
