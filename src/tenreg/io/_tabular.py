"""Tables as samples: wide, long and pivoted, or long as they are."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd

from tenreg.io._checks import FilePath, listing, naming
from tenreg.io._data import ArrayData, LongData
from tenreg.io._dates import parse_dates
from tenreg.io._ids import NO_ID, Known, are_known, counts_rows, find_ids, ids_in
from tenreg.io._table import Table, TableOptions, open_table
from tenreg.models.inputs.names import hints_ids, names_samples
from tenreg.numerics.memory import check_memory


def wide_array(
    table: Table, id: str | None, columns: Sequence[str] | None, others: Sequence[str], known: Known
) -> ArrayData:
    """Read a row for each sample. One column gives a vector, of numbers or class labels.

    By default, all columns are read but the ids and the `others`, which have another role.
    """
    names, data = _with_ids(table, id, columns, others, known)
    worded = [name for name in names if table.kind(name) in ("text", "date")]
    if worded and len(names) > 1:
        raise ValueError(
            f"these columns hold no numbers: {listing(worded)}; choose others with columns=, "
            "name the sample ids with id=, or give axes= and value= for a long table"
        )
    if worded:
        return replace(data, values=table.labels(names[0]), dims=("sample",))
    values = table.matrix(names)
    table.note_missing(values)
    if len(names) == 1:
        return replace(data, values=values[:, 0], dims=("sample",))
    coords = {"column": np.array(names)}
    return replace(data, values=values, dims=("sample", "column"), coords=coords)


def mixed_columns(
    table: Table, id: str | None, columns: Sequence[str] | None, known: Known
) -> ArrayData:
    """Read a row for each sample into a frame, with each column as numbers or as text."""
    names, data = _with_ids(table, id, columns, (), known, keeps_codes=True)
    values = {
        name: table.numbers(name) if table.kind(name) == "number" else _keys(table, name)
        for name in names
    }
    return replace(data, values=pd.DataFrame(values))


def _with_ids(
    table: Table,
    id: str | None,
    columns: Sequence[str] | None,
    others: Sequence[str],
    known: Known,
    keeps_codes: bool = False,
) -> tuple[list[str], ArrayData]:
    """Return the columns to read, and the samples' ids and notes."""
    chosen, skipped = (table.find_all(names) if names else [] for names in (columns, others))
    id, spare, is_numbered = find_ids(table, id, [*chosen, *skipped], known, must_tell=not chosen)
    spare = [name for name in spare if not (keeps_codes and name) or table.cells[name].is_unique]
    left_out = {id, *skipped, *spare}
    names = chosen or [name for name in table.data_columns() if name not in left_out]
    if not names and not skipped and (names := [n for n in table.names if n and n != id][-1:]):
        table.notes.append(f"Column {names[0]!r} is the only one that could be data.")
    if not names:
        raise ValueError(f"the table has no columns beside {listing(filter(None, left_out))}")
    table.note_unused([id, *names])
    ids = None if id is None else ids_in(table, id)
    return names, ArrayData(
        None, sample_ids=ids, notes=table.notes, is_numbered=is_numbered, id_column=id
    )


def transposed_array(
    table: Table, id: str | None, columns: Sequence[str] | None, known: Known
) -> ArrayData:
    """Read a column for each sample. `id` names the rows' labels, such as wavelengths."""
    names = table.data_columns()
    if id is None and not columns:
        id = _row_labels(table, names, known)
        table.notes += [f"Column {id or 1!r} labels the rows."] * (id is not None)
    id = None if id is None or (id == NO_ID and id not in names) else table.find(id)
    names = table.find_all(columns) if columns else [name for name in names if name != id]
    table.note_unused([id, *names])
    values, dim = table.matrix(names), id or "row"
    table.note_missing(values)
    coords = {"column": np.array(names)} | ({} if id is None else {dim: _categories(table, id)})
    is_numbered = counts_rows(np.array(table.names))
    return ArrayData(values, (dim, "column"), coords, notes=table.notes, is_numbered=is_numbered)


def _row_labels(table: Table, names: list[str], known: Known) -> str | None:
    """Return the column at either end that is no sample: text, or a scale."""
    are_named = are_known(np.array(names), known)
    for name in (names[0], names[-1]) if names else ():
        if table.kind(name) in ("text", "date"):
            return name
        values = table.numbers(name)
        steps = np.diff(values)[~np.isnan(np.diff(values))]
        if any(name in ids for ids in known) or not len(steps) or steps.min() * steps.max() <= 0:
            continue
        is_long = len(steps) > 5
        is_even = np.allclose(steps, np.median(steps), rtol=0.2 if is_long else 1e-6, atol=0)
        if are_named or (is_even and len(steps) > 1):
            return name
        if is_long:
            raise ValueError(
                f"column {name!r} could label the rows or be a sample; give id={name!r} or "
                f"id={NO_ID!r}"
            )
    return "" if "" in table.names else None


def _keys(table: Table, name: str) -> np.ndarray:
    """Return labels, with dates in ISO form and UTC, so that they sort and match across files."""
    if table.kind(name) == "date":
        dates = parse_dates(table, name)
        return np.asarray((dates.tz_convert(None) if dates.tz else dates).astype(str), dtype=str)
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
        free = [name for name in table.names if name not in (*axes, value)]
        named = [*filter(names_samples, free)] or [*filter(hints_ids, free)]
        id = _only(named, table, "id")
    id = table.find(id)
    if value is None:
        value = _only(
            [name for name in table.data_columns() if name not in (id, *axes)], table, "value"
        )
    _check_roles([id, *axes, value])
    table.note_unused([id, *axes, value])
    factors = [pd.factorize(ids_in(table, id))]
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
    groups: str | None = None,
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
        The columns to predict from. By default, all but the value and the weight.
    weight : str, optional
        A column of row weights.
    groups : str, optional
        A column that labels rows which depend on one another. It may be a category too.
    text : list of str
        Category columns whose labels stay text even if all are numbers.
    **options
        See `TableOptions`.
    """
    with naming(path) as file:
        table = open_table(file, **options)
        names = table.find_all(categories or [])
        weight = None if weight is None else table.find(weight)
        free = [name for name in table.data_columns() if name not in (*names, weight)]
        if value is True:
            value = _only([name for name in free if table.kind(name) == "number"], table, "value")
        measured = [table.find(value) if value else None, weight]
        if not names:
            names = [name for name in free if name not in measured]
        if not names:
            raise ValueError("there is no column of categories")
        _check_roles([*names, *filter(None, measured)])
        groups = None if groups is None else table.find(groups)
        table.note_unused([*names, *measured, groups])
        worded = table.find_all(text)
        frame = pd.DataFrame(
            {name: (_keys if name in worded else _categories)(table, name) for name in names}
        )
        values, weights = (
            None if name is None else pd.Series(table.numbers(name), name=name) for name in measured
        )
        if values is not None:
            table.note_missing(values.to_numpy())
        return LongData(
            frame, values, weights, table.notes, None if groups is None else _keys(table, groups)
        )
