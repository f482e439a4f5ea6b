"""Sample ids: which column of a table holds them, and pairing the samples of two files by them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tenreg.io._cells import cell_text
from tenreg.io._checks import listing
from tenreg.io._data import ArrayData
from tenreg.io._dates import parse_dates
from tenreg.io._table import Table
from tenreg.models.inputs.names import hints_ids, names_rows, names_samples

#: The id= that says that a table has none.
NO_ID = "none"
# In fewer rows, whole numbers that are measurements look like ids too often.
FEWEST_ROWS = 12
_END_COLUMNS = 4
_OFFSET = r"(?<=:\d\d)[+-]\d\d:\d\d$"

#: The distinct labels in another file, any of which may be its ids.
type Known = Sequence[np.ndarray]


def as_text(labels: Any) -> np.ndarray:
    """Spell ids the same way whatever type their file gave them."""
    labels = pd.Series(labels)
    if isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "iu":
        return labels.to_numpy().astype(str)
    return np.array([cell_text(label) for label in labels.tolist()], dtype=str)


def ids_in(table: Table, name: str) -> np.ndarray:
    """Return a column as ids, with dates in ISO form."""
    return as_text(parse_dates(table, name)) if table.kind(name) == "date" else table.labels(name)


def are_known(labels: np.ndarray, known: Known) -> bool:
    """Say whether most of these labels, or of another file's, are in both."""
    return any(
        (_rows(labels, other) >= 0).sum() > max(min(len(labels), len(other)) / 2, 3)
        for other in known
    )


def key_columns(table: Table, names: Iterable[str]) -> dict[str, np.ndarray]:
    """Return the columns of text, dates or whole numbers in which no cell is empty or repeated."""
    if len(table.names) == 1:
        return {}
    keys = [name for name in names if table.is_discrete(name) and table.cells[name].is_unique]
    # In a wide table of counts, ids without a telling name would stand at either end.
    ends = {*keys[:_END_COLUMNS], *keys[-_END_COLUMNS:]}
    found = {n: as_text(table.cells[n]) for n in keys if n in ends or hints_ids(n)}
    return {name: labels for name, labels in found.items() if (labels != "").all()}


def counts_rows(labels: np.ndarray) -> bool:
    """Say whether labels are 0, 1, 2 and so on, or the same from 1."""
    first = int(labels[0] == "1")
    return all(label == str(number) for number, label in enumerate(labels.tolist(), first))


def find_ids(
    table: Table, id: str | None, taken: Sequence[str], known: Known, *, must_tell: bool
) -> tuple[str | None, list[str], bool]:
    """Return the column of ids, the other numbers that are no data, and if the ids only count rows.

    Columns `taken` are data. If it `must_tell`, it asks about one that could be either.
    """
    if id == NO_ID and id not in table.names:
        return None, [""], False
    free = [name for name in table.names if name not in taken and len(table.names) > 1]
    keys = key_columns(table, free)
    numbers = {name: table.numbers(name) for name in keys if table.kind(name) == "number"}
    shared = [name for name in keys if are_known(keys[name], known)]
    hinted = [name for name in free if hints_ids(name) and table.is_discrete(name)]
    runs = [n for n, own in numbers.items() if np.ptp(own) + 1 == len(own) >= FEWEST_ROWS]
    counting = [name for name in keys if counts_rows(keys[name])]
    counters = [n for n in counting if names_rows(n) or not (n in hinted or n in shared)]
    spare = [n for n in free if not n or (table.kind(n) == "number" and n in {*hinted, *runs})]
    if id is not None:
        return table.find(id), spare, False

    def evidence(name: str) -> tuple[bool, ...]:
        """Return the signs that a column holds the ids, the strongest first."""
        is_own = name not in counters
        is_key = name in keys or (
            name in hinted and table.cells[name].nunique() > 0.9 * len(table.cells)
        )
        is_shared = name in shared and not names_rows(name)
        return (
            # Row numbers are in both files too, whatever order each has.
            is_shared and name not in counting,
            is_shared and is_own,
            names_samples(name),
            is_key and is_own and name in hinted,
            # An index of its own, or distinct text or dates.
            is_own and (not name or (is_key and name not in numbers)),
            is_own and name in runs,
            not name or (is_key and names_rows(name)) or name in runs,
        )

    ranks = {name: evidence(name) for name in free}
    best = max(ranks.values(), default=())
    found = [name for name in free if ranks[name] == best and any(best)]
    if must_tell and (not found or found[0] in counters):
        _ask_about_codes(table, {name: own for name, own in numbers.items() if name not in spare})
    if not found:
        return None, spare, False
    if len(found) > 1 and names_samples(found[0]):
        raise ValueError(f"the sample ids could be in {listing(map(repr, found))}; give id=")
    if not table.cells[found[0]].is_unique and not (taken or names_rows(found[0])):
        is_repeat = table.cells[found[0]].duplicated().to_numpy()
        problem = "is a repeated id; give axes= and value= for a long table, or id= to keep it"
        raise table.refusal(found[0], is_repeat, problem)
    role = "numbers the rows" if found[0] in counters else "holds the sample ids"
    table.notes.append(f"Column {found[0] or 1!r} {role}.")
    return found[0], spare, found[0] in counters


def _ask_about_codes(table: Table, distinct: dict[str, np.ndarray]) -> None:
    """Refuse a column of distinct whole numbers that stands out as ids would."""
    names = list(filter(None, table.names))
    for name, values in distinct.items():
        steps, digits = np.diff(values), np.floor(np.log10(np.maximum(values, 1)))
        is_orderly = (steps > 0).all() or np.ptp(values) < 2 * len(values)
        is_long = np.mean(digits == digits.max()) > 0.8 and digits.max() > 3
        is_suspect = name == names[0] or len(names) == 2 or is_orderly or is_long
        if len(values) < FEWEST_ROWS or values.min() < 0 or not is_suspect:
            continue
        # In a table of counts, such a column is one of many.
        peers = [other for other in names[:50] if other != name and table.kind(other) == "number"]
        alike = [
            table.is_discrete(other) and 2 * table.cells[other].nunique() > len(values)
            for other in peers
        ]
        if 2 * sum(alike) <= len(alike):
            raise ValueError(
                f"column {name!r} has another whole number in every row, so it could be ids or "
                f"data; give id={name!r} or id={NO_ID!r}, or choose the data with columns="
            )


def _in_utc(labels: pd.Index) -> pd.Index:
    if not labels.str.contains(_OFFSET).any():
        return labels
    times = pd.to_datetime(labels, format="ISO8601", utc=True, errors="coerce")
    return pd.Index(as_text(times.tz_localize(None)))


# Formats differ in what they keep of an id: a time's zone, leading zeros, letter case.
_SPELLINGS: tuple[Callable[[pd.Index], pd.Index], ...] = (
    lambda labels: labels,
    _in_utc,
    lambda labels: labels.str.replace(_OFFSET, "", regex=True).str.removesuffix(" 00:00:00"),
    lambda labels: labels.str.replace(r"^0+(?=\d+$)|(?<=\d)\.0$", "", regex=True).str.casefold(),
)


def _rows(wanted: np.ndarray, distinct: np.ndarray) -> np.ndarray:
    """Return where each wanted id is, or -1, in the one spelling that finds the most."""
    asked, best = pd.Index(wanted, dtype=object), np.full(len(wanted), -1)
    for spell in _SPELLINGS:
        offered, sought = spell(pd.Index(distinct, dtype=object)), spell(asked)
        if offered.is_unique and sought.nunique() == asked.nunique():
            best = max(best, offered.get_indexer(sought), key=lambda rows: (rows >= 0).sum())
        if (best >= 0).all():
            break
    return best


def pair_rows(x: ArrayData, other: ArrayData, name: str) -> tuple[np.ndarray | None, list[str]]:
    """Return the row of `other` for each sample of `x`, or -1; None if they pair by position."""
    wanted, ids, counts = x.sample_ids, other.sample_ids, (len(x.values), len(other.values))
    if wanted is not None and ids is not None:
        if np.array_equal(wanted, ids):
            return None, []
        if (is_repeat := pd.Index(ids).duplicated()).any():
            raise ValueError(f"{name} repeats the ids {listing(pd.unique(ids[is_repeat]))}")
        rows = _rows(wanted, ids)
        # Row numbers are ids only where the other file evidently refers to them.
        if (rows >= 0).all() or counts[0] != counts[1] or not (x.is_numbered or other.is_numbered):
            return rows, []
        if any(_is_shuffled_run(data) for data in (x, other)):
            raise ValueError(
                f"one of X and {name} only numbers its rows, and the other's ids are out of order; "
                f"give both the same ids, or id={NO_ID!r} to pair them by position"
            )
    if counts[0] != counts[1]:
        is_across = counts[1] in x.values.shape[1:] or counts[1] + 1 in x.values.shape[1:]
        hint = "; if X has its samples in columns, set its sample axis to 'last'" * is_across
        raise ValueError(f"X has {counts[0]} samples, but {name} has {counts[1]}{hint}")
    has_ids = any(data.sample_ids is not None and not data.is_numbered for data in (x, other))
    return None, ["Only one file has ids: matched by position."] * has_ids


def _is_shuffled_run(data: ArrayData) -> bool:
    """Say whether ids are row numbers in another order."""
    ids = np.asarray(data.sample_ids)
    return not counts_rows(ids) and counts_rows(np.array(sorted(ids, key=lambda i: (len(i), i))))
