"""Text files and workbooks as numbered rows of text cells."""

import csv
import datetime
import gzip
import io
import re
import unicodedata
import zipfile
from pathlib import Path
from typing import NamedTuple

from tenreg.io._checks import check_memory, find_name, listing, parsing, require, suffix_of

# A short cell costs far more as a Python string than as bytes in a file.
_MEMORY_PER_BYTE = 12
_SNIFFED_LINES = 40
_ESCAPED_FORMULA = re.compile(r"^'(?=[=+\-@])")


class Row(NamedTuple):
    line: int
    cells: list[str]


def clean(text: str) -> str:
    """Make labels that look alike compare equal, and undo the writers' formula escape."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
    text = text.strip(" \t\r\n\0")
    return _ESCAPED_FORMULA.sub("", text) if text.startswith("'") else text


def text_rows(path: Path, separator: str | None, encoding: str | None) -> tuple[list[Row], str]:
    """Return the rows of a delimited file, and its separator."""
    import clevercsv

    try:
        text = _content(path).decode(encoding or "utf-8")
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"is not {encoding or 'UTF-8'} text; give encoding=, such as 'cp1252' or 'utf-16'"
        ) from error
    lines = io.StringIO(text.removeprefix("\ufeff"), newline=None).readlines()

    if separator is None:
        choices = ",;\t|" + " " * (suffix_of(path) in (".txt", ".dat"))
        with parsing("a table"):
            dialect = clevercsv.Sniffer().sniff("".join(lines[:_SNIFFED_LINES]), list(choices))
        if dialect is None:
            raise ValueError("the separator is unclear; give separator=")
        # A file of one column has no separator: split it on a character that text never holds.
        separator = dialect.delimiter or "\x1f"
    if len(separator) != 1:
        raise ValueError(f"separator= must be one character, not {separator!r}")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return [Row(reader.line_num, list(map(clean, cells))) for cells in reader], separator
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num} has unbalanced quotes ({error})") from error


def _content(path: Path) -> bytes:
    size = path.stat().st_size
    check_memory([size], _MEMORY_PER_BYTE)
    if path.suffix.lower() == ".zip":
        with parsing("a zip archive"), zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if not m.filename.startswith("__MACOSX")]
            if len(members) != 1:
                raise ValueError(f"it holds {len(members)} files, not one table")
            check_memory([members[0].file_size], _MEMORY_PER_BYTE)
            return archive.read(members[0])
    content = path.read_bytes()
    if path.suffix.lower() == ".gz":
        # The last four bytes of a gzip file hold the unpacked size.
        with parsing("a gzip file"):
            check_memory([int.from_bytes(content[-4:], "little")], _MEMORY_PER_BYTE)
            return gzip.decompress(content)
    return content


def sheet_rows(path: Path, sheet: str | None) -> list[Row]:
    """Return the rows of one sheet, with formulas replaced by their stored results."""
    openpyxl = require("openpyxl", "excel")
    with path.open("rb") as file:
        with parsing("an Excel workbook"), zipfile.ZipFile(file) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        check_memory([unpacked], 3)
        with parsing("an Excel workbook"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            for page in book.worksheets:
                # Some programs record a wrong extent, which would cut the table short.
                page.reset_dimensions()
            used = [page.title for page in book.worksheets if any(map(any, page.values))]
        if sheet is None and len(used) > 1:
            raise ValueError(f"holds several sheets; choose with sheet=: {listing(used)}")
        name = (used or book.sheetnames)[0] if sheet is None else sheet
        page = book[find_name(name, book.sheetnames, "sheet")]
        with parsing("an Excel workbook"):
            grid = [[cell_text(value) for value in values] for values in page.values]
    width = max(map(len, grid), default=0)
    return [Row(line, cells + [""] * (width - len(cells))) for line, cells in enumerate(grid, 1)]


def cell_text(value: object) -> str:
    """Spell a typed value as a text file would, so that ids match across formats."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else clean(str(value))
