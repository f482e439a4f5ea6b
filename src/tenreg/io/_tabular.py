"""Tables as samples: wide, long and pivoted, or long as they are."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np
import pandas as pd

from tenreg.io._checks import FilePath, check_memory, listing, naming
from tenreg.io._data import ArrayData, LongData, names_samples
from tenreg.io._dates import parse_dates
from tenreg.io._table import Table, TableOptions, open_table


def wide_array(
    table: Table, id: str | None, columns: Sequence[str] | None, responses: Sequence[str] = ()
) -> ArrayData:
    """Read a row for each sample. One column gives a vector, of numbers or class labels.

    By default, all columns are read but the id and the `responses`.
    """
    chosen, skipped = (table.find_all(names) if names else [] for names in (columns, responses))
    id = _id_column(table, [*chosen, *skipped]) if id is None else table.find(id)
    names = chosen or [name for name in table.names if name not in (id, *skipped)]
    if skipped and not names:
        raise ValueError("the table has no columns beside the responses")
    table.note_unused([id, *names])
    ids = None if id is None else _keys(table, id).astype(str)
    worded = [name for name in names if table.kind(name) in ("text", "date")]
    if worded and len(names) > 1:
        raise ValueError(
            f"these columns hold no numbers: {listing(worded)}; choose others with columns=, "
            "name the sample ids with id=, or give axes= and value= for a long table"
        )
    if worded:
        return ArrayData(table.labels(names[0]), ("sample",), sample_ids=ids, notes=table.notes)
    values = table.matrix(names)
    table.note_missing(values)
    if len(names) == 1:
        return ArrayData(values[:, 0], ("sample",), sample_ids=ids, notes=table.notes)
    coords = {"column": np.array(names)}
    return ArrayData(values, ("sample", "column"), coords, ids, notes=table.notes)


def mixed_columns(
    table: Table, id: str | None, columns: Sequence[str] | None
) -> tuple[pd.DataFrame, np.ndarray | None]:
    """Read a row for each sample, with each column as numbers or as text, and the ids."""
    chosen = table.find_all(columns) if columns else []
    id = _id_column(table, chosen) if id is None else table.find(id)
    frame = pd.DataFrame(
        {
            name: table.numbers(name) if table.kind(name) == "number" else _keys(table, name)
            for name in chosen or [name for name in table.names if name != id]
        }
    )
    return frame, None if id is None else _keys(table, id).astype(str)


def _id_column(table: Table, taken: Sequence[str]) -> str | None:
    free = [name for name in table.names if name not in taken]
    if len(table.names) == 1 or not free:
        return None
    named = [name for name in free if names_samples(name) or not name]
    if len(named) > 1:
        raise ValueError(f"the sample ids could be in {listing(map(repr, named))}; give id=")
    found = named or [
        name
        for name in free
        if (name.lower().endswith(("_id", " id")) or table.kind(name) in ("text", "date"))
        and table.cells[name].is_unique
    ]
    if not found:
        return None
    if not table.cells[found[0]].is_unique and not taken:
        is_repeat = table.cells[found[0]].duplicated().to_numpy()
        problem = "is a repeated id; give axes= and value= for a long table, or id= to keep it"
        raise table.refusal(found[0], is_repeat, problem)
    table.notes.append(f"Column {found[0] or 1!r} holds the sample ids.")
    return found[0]


def _keys(table: Table, name: str) -> np.ndarray:
    """Return labels, with dates in ISO form so that they sort and match across files."""
    if table.kind(name) == "date":
        return np.asarray(parse_dates(table, name).astype(str), dtype=str)
    return table.labels(name)


def _categories(table: Table, name: str) -> np.ndarray:
    """Return labels as numbers where they are numbers, so that 10 comes after 9."""
    labels = _keys(table, name)
    distinct = pd.Series(pd.unique(labels))
    is_code = distinct.str.match(r"0\d|\d{16}|(?i:true|false)").any()
    if table.kind(name) != "number" or is_code or not distinct.str.fullmatch(r"[-+\d.,eE]+").all():
        return labels
    numbers = table.numbers(name)
    if np.isnan(numbers).any():
        return labels
    is_whole = (numbers == np.round(numbers)).all() and np.abs(numbers).max() < 2**53
    return numbers.astype(np.int64) if is_whole else numbers


def pivoted_array(
    table: Table, id: str | None, axes: Sequence[str], value: str | None
) -> ArrayData:
    """Spread a long table over an array. Samples keep their order; other labels are sorted."""
    axes = table.find_all(axes)
    value = None if value is None else table.find(value)
    if id is None:
        id = _only([n for n in table.names if names_samples(n) and n not in axes], table, "id")
    id = table.find(id)
    if value is None:
        value = _only([name for name in table.names if name not in (id, *axes)], table, "value")
    _check_roles([id, *axes, value])
    table.note_unused([id, *axes, value])
    factors = [pd.factorize(_keys(table, id))]
    factors += [pd.factorize(_categories(table, name), sort=True) for name in axes]
    codes, labels = zip(*factors, strict=True)
    shape = tuple(map(len, labels))
    check_memory(shape, 8, f" for an array of shape {shape}")
    cells = np.ravel_multi_index(codes, shape)
    if (is_repeat := pd.Index(cells).duplicated()).any():
        raise table.refusal(value, is_repeat, f"is a second value for one {listing([id, *axes])}")
    values = np.full(shape, np.nan)
    values.flat[cells] = table.numbers(value)
    table.note_missing(values)
    coords = dict(zip(axes, labels[1:], strict=True))
    return ArrayData(values, (id, *axes), coords, labels[0].astype(str), notes=table.notes)


def _only(candidates: list[str], table: Table, option: str) -> str:
    if len(candidates) != 1:
        raise ValueError(f"choose a column with {option}=: {listing(candidates or table.names)}")
    table.notes.append(f"Column {candidates[0]!r} was taken as the {option}.")
    return candidates[0]


def _check_roles(names: list[str]) -> None:
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"column {repeated[0]!r} is given more than one role")


def read_long(
    path: FilePath,
    *,
    value: str | bool = True,
    categories: Sequence[str] | None = None,
    weight: str | None = None,
    text: Sequence[str] = (),
    **options: Unpack[TableOptions],
) -> LongData:
    """Read category columns and a value for each row, as `PairwiseRegression` takes them.

    Parameters
    ----------
    path : path
    value : str or bool
        The column of values. True takes the only numeric column that has no other role;
        False reads none, for a table to predict.
    categories : list of str, optional
        By default, all columns but the value and the weight.
    weight : str, optional
        A column of row weights.
    text : list of str
        Category columns whose labels stay text even if all are numbers.
    **options
        See `TableOptions`.
    """
    with naming(path) as file:
        table = open_table(file, **options)
        names = table.find_all(categories or [])
        weight = None if weight is None else table.find(weight)
        free = [name for name in table.names if name and name not in (*names, weight)]
        if value is True:
            value = _only([name for name in free if table.kind(name) == "number"], table, "value")
        measured = [table.find(value) if value else None, weight]
        if not names:
            names = [name for name in free if name not in measured]
            table.notes.append(f"The categories are {listing(names)}.")
        if not names:
            raise ValueError("there is no column of categories")
        _check_roles([*names, *filter(None, measured)])
        table.note_unused([*names, *measured])
        worded = table.find_all(text)
        frame = pd.DataFrame(
            {name: (_keys if name in worded else _categories)(table, name) for name in names}
        )
        values, weights = (
            None if name is None else pd.Series(table.numbers(name), name=name) for name in measured
        )
        if values is not None:
            table.note_missing(values.to_numpy())
        return LongData(frame, values, weights, table.notes)
