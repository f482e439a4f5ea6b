"""What a cell holds, and how a number is spelled as text."""

import datetime
import re
import unicodedata
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import pandas as pd

type Kind = Literal["missing", "number", "date", "text"]

MISSING = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", ".", "..", "-", "?"}
)
_TRUTH = {"true": 1.0, "false": 0.0}
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.\\])\d\d?\3(\d{4}|\d\d))([ t,]+\d\d?:\d\d.*)?"
    r"|\d{4}([-/]|[ :-]?[qm])\d\d?|(q\d[ /-]?|\d\d?[-/])\d{4}"
    rf"|(\d[\w ./-]{{0,5}})?{_MONTH}[ .,/-]*\d[\d ,:/-]*|\d{{4}}[ ./-]?{_MONTH}\.?"
)
# Wider than what is read: "12%" and "$5" mark a column as numeric, so that it is refused
# by name instead of being taken for labels.
_NUMBER_LIKE = re.compile(r"[^\w#]*\d[\d\W]*(e[-+]?\d+)?|[-+]?inf(inity)?|true|false")


_ESCAPED_FORMULA = re.compile(r"^'(?=[=+\-@])")
#: A spreadsheet's formula that has no stored result.
UNCOMPUTED = object()


class Row(NamedTuple):
    """A line's cells as text, which show the table's layout, and their typed values if any."""

    line: int
    cells: list[str]
    values: list[Any] | None = None


def clean(text: str) -> str:
    """Make labels that look alike compare equal, and undo the writers' formula escape."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
    text = text.strip(" \t\r\n\0")
    return _ESCAPED_FORMULA.sub("", text) if text.startswith("'") else text


def cell_text(value: object) -> str:
    """Spell a typed value as a text file would, so that labels match across formats."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return clean(value)
    if value is UNCOMPUTED:
        return "0"
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).removesuffix(" 00:00:00" * isinstance(value, datetime.datetime))


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands} ']\d{{3}})+)"
    return re.compile(rf"[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def _plain(cell: str) -> str:
    if not cell.isascii():
        # Only wide digits and spaces are folded: a footnote mark must not become a digit.
        wide = (
            unicodedata.normalize("NFKC", c) if c.isspace() or c > "\uff00" else c for c in cell
        )
        cell = "".join(wide).replace("\N{MINUS SIGN}", "-")
    return cell.lower()


def kind_of(cell: str) -> Kind:
    """Classify one cell."""
    cell = _plain(cell)
    if cell in MISSING:
        return "missing"
    if _DATE.fullmatch(cell):
        return "date"
    return "number" if _NUMBER_LIKE.fullmatch(cell) else "text"


def column_kind(cells: Iterable[str]) -> Kind:
    """Classify a column by most of its cells, so that a typo does not turn numbers to labels."""
    kinds = [kind for kind in map(kind_of, cells) if kind != "missing"]
    order: tuple[Kind, ...] = ("date", "number", "text")
    return (
        max(order, key=lambda kind: sum(found == kind for found in kinds)) if kinds else "missing"
    )


def to_number(cell: str, decimal: str) -> float | None:
    """Read a cell with this decimal mark: NaN if it is empty, None if it is no number."""
    cell = _plain(cell)
    if cell in MISSING:
        return float("nan")
    if not _NUMBER[decimal].fullmatch(cell):
        return _TRUTH.get(cell)
    grouping = "." if decimal == "," else ","
    return float(cell.replace(grouping, "").replace(" ", "").replace("'", "").replace(",", "."))


def proven_decimal(cells: Iterable[str]) -> str | None:
    """Return the decimal mark of the first cell that can be read in only one way."""
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark in _NUMBER if to_number(cell, mark) is not None]
            if len(marks) == 1:
                return marks[0]
    return None
