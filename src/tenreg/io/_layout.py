"""Which rows of a sheet are the header and the data, and which are titles and notes."""

import re
from itertools import pairwise
from statistics import median_high

import pandas as pd

from tenreg.io._cells import Kind, Row, column_kind, kind_of, to_number
from tenreg.io._checks import listing
from tenreg.models.inputs.names import hints_ids

_SAMPLED_ROWS = 60
_VALUES = ("number", "date")
_SUMMARY = re.compile(r"((grand )?totals?|sum|summe|gesamt|mean|average):?", re.I)
_YEAR = re.compile(r"(19|20)\d\d")
_ASK = "give header= with the line of the column names, or header=0 if there are none"


def find_table(rows: list[Row], header: int | None, notes: list[str]) -> pd.DataFrame:
    """Return the table's cells, indexed by line. Every row left out gets a note."""
    rows = [row for row in rows if any(row.cells)]
    if not rows:
        raise ValueError("the file is empty")
    rows = _with_corner(rows, header)
    names = None
    if header is None:
        header = _header_line(rows)
    if header:
        names = next((row for row in rows if row.line == header), None)
        if names is None:
            raise ValueError(f"line {header} is empty, so it cannot be the header")
    body = [row for row in rows if row.line > header]
    if not body:
        raise ValueError("there are no rows of data below the header")
    kinds = _column_kinds(body)
    body = _without_margins(body, kinds, names)
    kept = {header, *(row.line for row in body)}
    for side, skipped in (
        ("above", [row for row in rows if row.line not in kept and row.line < body[0].line]),
        ("below", [row for row in rows if row.line > body[-1].line]),
    ):
        if skipped:
            notes.append(f"Left out {side} the data: {listing(map(_quote, skipped))}.")
    if names is None:
        notes.append("There is no header row: columns are numbered from 1.")
    if len(kinds) == 1 and body[-1].line - body[0].line >= len(body):
        notes.append("Empty lines were skipped; write NA for a missing value.")
    return _frame(names, body)


def _with_corner(rows: list[Row], header: int | None) -> list[Row]:
    """Line up names that NumPy writes after a #, or that R writes with none above the row names."""
    top = enumerate(rows[: min(_SAMPLED_ROWS, len(rows) - 1)])
    at = next((at for at, row in top if _may_name(row, rows[at + 1 :], header)), None)
    if at is None:
        return rows
    cells, width = rows[at].cells, len(rows[at + 1].cells)
    if cells[0].startswith("#"):
        cells = cells[1:] if len(cells) > width else [cells[0].lstrip("# "), *cells[1:]]
    else:
        cells = ["", *cells]
    return [*rows[:at], Row(rows[at].line, cells), *rows[at + 1 :]]


def _may_name(row: Row, below: list[Row], header: int | None) -> bool:
    if row.values is not None or header not in (None, row.line):
        return False
    extra, first = len(row.cells) - len(below[0].cells), below[0].cells[0]
    if row.cells[0].startswith("#"):
        is_bare = row.cells[0] == "#"
        return extra == is_bare and kind_of(first) != "text" and (is_bare or row.cells[0][1] == " ")
    if extra != -1 or not all(row.cells) or any(len(r.cells) != len(below[0].cells) for r in below):
        return False
    # A decimal comma in a file of commas also adds a field, but gives no names to the rows.
    names = [r.cells[0] for r in below]
    is_counted = names == [str(number + 1) for number in range(len(names))]
    is_named = column_kind(names) != "number" and len(set(names)) == len(names)
    has_values = "number" in map(kind_of, below[0].cells)
    return (is_counted or (is_named and len(row.cells) > 1 and has_values)) and len(below) > 1


def _quote(row: Row) -> str:
    return f"line {row.line} ({' '.join(filter(None, row.cells))[:40]!r})"


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _column_kinds(rows: list[Row]) -> list[Kind]:
    sample = rows[:: max(1, len(rows) // _SAMPLED_ROWS)]
    width = max(len(row.cells) for row in sample)
    return [column_kind(r.cells[j] for r in sample if j < len(r.cells)) for j in range(width)]


def _in_value_columns(row: Row, kinds: list[Kind]) -> list[Kind]:
    """Classify the row's filled cells that lie in columns of numbers or dates."""
    pairs = zip(row.cells, kinds, strict=False)
    return [kind_of(cell) for cell, kind in pairs if cell and kind in _VALUES]


def _is_wording(row: Row, kinds: list[Kind]) -> bool:
    found = _in_value_columns(row, kinds)
    return bool(found) and set(found) <= {"text", "missing"} and "text" in found


def _header_line(rows: list[Row]) -> int:
    """Return the line of the column names, or 0 if there are none."""
    width = median_high(map(_filled, rows))
    # The cell above a column of ids is often blank.
    start = next(i for i, row in enumerate(rows) if _filled(row) + (row.cells[0] == "") >= width)
    first, below = rows[start], rows[start + 1 :]
    if not below:
        return first.line
    kinds = _column_kinds(below)
    if not set(kinds) & set(_VALUES):
        return 0 if _labels_recur(first, below, kinds) else first.line
    if "text" not in _in_value_columns(first, kinds):
        above = rows[start - 1] if start else None
        if above and above.line + 1 == first.line and _is_wording(above, kinds):
            if _filled(above) > 1:
                return above.line
            raise ValueError(
                f"{_quote(above)} has fewer fields than the rows below it; "
                f"check separator= and decimal=, or {_ASK}"
            )
        return first.line if _numbers_are_names(first, below, kinds) else 0

    block = [first]
    for row in below:
        is_detail = _filled(row) < width and _in_value_columns(row, kinds)[:1] == ["text"]
        if not (is_detail or _is_wording(row, kinds)):
            break
        # An empty line ends a block of titles, unless only scraps follow it.
        is_new = row.line > block[-1].line + 1 and _filled(row) >= width
        block = [row] if is_new else [*block, row]
    fullest = [row for row in block if _filled(row) == max(map(_filled, block))]
    if len(fullest) > 1 and all(_is_units(row, kinds) for row in fullest[1:]):
        return fullest[0].line
    if len(fullest) > 1:
        raise ValueError(
            f"{listing(map(_quote, fullest))} could each be the header; give header= with the "
            "line of the column names, and rows of units or titles around it will be left out"
        )
    return fullest[0].line


def _is_units(row: Row, kinds: list[Kind]) -> bool:
    """Tell whether a row gives units in brackets, which no row of names does throughout."""
    cells = [c for c, kind in zip(row.cells, kinds, strict=False) if c and kind == "number"]
    return bool(cells) and all(cell[0] + cell[-1] in ("()", "[]") for cell in cells)


def _is_unlabelled_wording(row: Row, kinds: list[Kind]) -> bool:
    """Tell whether a row has neither the labels nor the numbers that all data rows have."""
    labels = [c for c, kind in zip(row.cells, kinds, strict=False) if kind in ("text", "date")]
    return bool(labels) and not any(labels) and "number" not in map(kind_of, row.cells)


def _labels_recur(first: Row, below: list[Row], kinds: list[Kind]) -> bool:
    """Tell whether a label of the first row comes back in its column, as data does."""
    labels = [(j, cell) for j, cell in enumerate(first.cells[: len(kinds)]) if kinds[j] == "text"]
    return any(cell and row.cells[j : j + 1] == [cell] for j, cell in labels for row in below)


def _numbers_are_names(first: Row, below: list[Row], kinds: list[Kind]) -> bool:
    """Tell a header of wavelengths or years from a first row of data, or ask."""
    corner, cells = first.cells[0], [cell for cell in first.cells if cell]
    counts_up = len(cells) > 1 and cells == [str(j) for j in range(len(cells))]
    if hints_ids(corner) or (not corner and (kinds[0] != "number" or counts_up)):
        return True
    years = [int(cell) for cell in cells if _YEAR.fullmatch(cell)]
    if len(years) > max(len(cells) / 2, 4) and {b - a for a, b in pairwise(years)} in ({1}, {-1}):
        return True
    if counts_up and any("." in cell for cell in below[0].cells):
        return True
    is_unclear = (
        not _labels_recur(first, below, kinds)
        if "text" in kinds
        else _is_scale(first) and not _is_scale(below[0])
    )
    if is_unclear:
        raise ValueError(f"{_quote(first)} could be column names or data; {_ASK}")
    return False


def _is_scale(row: Row) -> bool:
    """Tell whether a row's numbers are too orderly to be measurements."""
    numbers = [to_number(cell.replace(",", "."), ".") for cell in row.cells if cell]
    steps = [round(b - a, 9) for a, b in pairwise(x for x in numbers if x is not None)]
    if len(steps) < 2 or not (min(steps) > 0 or max(steps) < 0):
        return False
    return len(set(steps)) == 1 or len(steps) >= 9


def _without_margins(body: list[Row], kinds: list[Kind], names: Row | None) -> list[Row]:
    """Drop units or titles before the data, and notes and totals after it."""
    width = median_high(map(_filled, body))

    def is_remark(row: Row) -> bool:
        found = set(_in_value_columns(row, kinds))
        return _filled(row) < width and found <= {"text"} and "number" in kinds

    def is_heading(row: Row) -> bool:
        # With one column of values, a word in it may as well be a mistyped value.
        is_plain = len(_in_value_columns(row, kinds)) > 1 or _is_units(row, kinds)
        is_units = is_plain and (_is_wording(row, kinds) or set(row.cells) <= {"", "-"})
        return is_units or _is_unlabelled_wording(row, kinds) or (names is None and is_remark(row))

    def is_summary(row: Row) -> bool:
        j, label = next((j, cell) for j, cell in enumerate(row.cells) if cell)
        if "number" not in kinds or not _SUMMARY.fullmatch(label):
            return False
        return sum(other.cells[j : j + 1] == [label] for other in body) == 1

    start, stop = 0, len(body)
    while start < stop and is_heading(body[start]):
        start += 1
    while start < stop and (is_remark(body[stop - 1]) or is_summary(body[stop - 1])):
        stop -= 1
    if start == stop:
        raise ValueError("there are no rows of data")
    return body[start:stop]


def _frame(names: Row | None, body: list[Row]) -> pd.DataFrame:
    model = names or body[0]
    width = max(j for j, cell in enumerate(model.cells) if cell) + 1 if names else len(model.cells)
    for row in body:
        if len(row.cells) < width or any(row.cells[width:]):
            count = len(row.cells) if len(row.cells) < width else "more"
            raise ValueError(
                f"{_quote(row)} has {count} fields, but line {model.line} has {width}; "
                "check the separators and the column names"
            )
    titles = names.cells[:width] if names else [str(j + 1) for j in range(width)]
    cells = [(row.values or row.cells)[:width] for row in body]
    frame = pd.DataFrame(cells, index=[row.line for row in body], columns=titles, dtype=object)
    kept = [
        bool(names and title) or any(row.cells[j] for row in body) for j, title in enumerate(titles)
    ]
    frame = frame.loc[:, kept]
    if "" in frame.columns[1:]:
        raise ValueError(f"line {model.line} gives no name to a column that holds data")
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise ValueError(f"line {model.line} repeats the column names {listing(repeated)}")
    return frame
