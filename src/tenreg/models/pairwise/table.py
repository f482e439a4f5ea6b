"""Checking a long table, and turning its labels into level numbers."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import column_or_1d

from tenreg.models.inputs.frames import on_host
from tenreg.models.inputs.labels import same_samples
from tenreg.models.pairwise.columns import Kind, as_numbers, column_kinds, named_columns
from tenreg.selection.options import is_auto


@dataclass(frozen=True)
class LongTable:
    """The training rows of positive weight; ``kept`` marks them among the rows given.

    `levels`, `families` and the rows of `codes` are for the category columns. Those that are
    `symmetric` share the levels, and the family, of the first of them.
    """

    kinds: dict[Hashable, Kind]
    symmetric: list[Hashable]
    levels: dict[Hashable, pd.Index]
    families: list[int]
    codes: np.ndarray
    numbers: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    kept: np.ndarray


def read_training_table(
    table: Any, y: Any, sample_weight: Any, numeric: Any, symmetric: Any
) -> LongTable:
    """Validate the arguments of ``fit`` and number each column's levels in sorted order."""
    frame = as_frame(table)
    _check_labels(frame)
    if frame.shape[1] < 2:
        raise ValueError(
            f"Found {frame.shape[1]} feature(s) (shape={frame.shape}) while a minimum of 2 is "
            "required: pair terms need 2 or more columns."
        )
    if not len(frame):
        raise ValueError("The table has no rows.")
    if y is None:
        raise ValueError("PairwiseRegression requires y to be passed, but the target y is None.")
    values = _one_number_per_row(same_samples(table, y, "y"), "y", len(frame))
    weights = np.ones(len(frame))
    if sample_weight is not None:
        sample_weight = same_samples(table, sample_weight, "sample_weight")
        weights = _one_number_per_row(sample_weight, "sample_weight", len(frame))
        if weights.min() < 0 or weights.max() == 0:
            raise ValueError("sample_weight must be non-negative and not all zero.")
    # A level seen only at weight zero must be unknown, as if its rows were not there.
    kept = weights > 0
    frame, values = frame[kept], values[kept]
    shared = named_columns(frame, symmetric, "symmetric")
    kinds = column_kinds(frame, values, numeric)
    if len(shared) == 1 or (
        not is_auto(numeric) and {kinds[name] for name in shared} - {"category"}
    ):
        raise ValueError(
            f"symmetric must name two or more columns of categories; got {symmetric!r}."
        )
    kinds |= dict.fromkeys(shared, "category")
    if set(kinds.values()) == {"unused"}:
        raise ValueError("Every column has a new label in almost every row, so none can be fitted.")
    levels = {}
    for name in (name for name, kind in kinds.items() if kind == "category"):
        labels = pd.concat([frame[own] for own in (shared if name in shared else [name])])
        found = pd.factorize(labels, sort=True)[1]
        if isinstance(found, pd.CategoricalIndex):
            found = found.astype(found.categories.dtype)
        levels[name] = found.rename(name)
    codes, numbers = encode(frame, kinds, levels)
    families = [list(levels).index(shared[0] if name in shared else name) for name in levels]
    if shared:
        codes |= zip(shared, np.sort([codes[name] for name in shared], axis=0), strict=True)
    arrays = (np.reshape(list(own.values()), (-1, len(frame))) for own in (codes, numbers))
    return LongTable(
        kinds, shared, levels, families, next(arrays), next(arrays), values, weights[kept], kept
    )


def encode(
    table: Any, kinds: dict[Hashable, Kind], levels: dict[Hashable, pd.Index]
) -> tuple[dict[Hashable, np.ndarray], dict[Hashable, np.ndarray]]:
    """Return the level numbers of each category column, with -1 if unseen, and the numbers.

    Columns are matched by name where both sides have names, and otherwise by position.
    """
    frame, names = as_frame(table), list(kinds)
    used = [name for name in names if kinds[name] != "unused"]
    absent = [name for name in used if name not in frame.columns]
    if absent and _has_names(names) and _has_names(list(frame.columns)):
        raise ValueError(f"The table lacks the columns {absent}; it has {list(frame.columns)}.")
    if (absent or not _has_names(names)) and frame.shape[1] != len(names):
        raise ValueError(
            f"X has {frame.shape[1]} features, but PairwiseRegression is expecting {len(names)} "
            "features as input."
        )
    frame = (frame.set_axis(names, axis=1) if absent else frame)[used]
    _check_labels(frame)
    codes = {name: level_numbers(frame[name], own) for name, own in levels.items()}
    return codes, {n: as_numbers(frame[n], kinds[n]) for n in used if n not in levels}


def level_numbers(labels: Any, levels: pd.Index) -> np.ndarray:
    """Return each label's position among ``levels``, or -1. Failing 7, "7" finds the level 7."""
    labels = pd.Index(labels, tupleize_cols=False)
    numbers = levels.get_indexer(labels)
    if (unseen := numbers < 0).any():
        texts = levels.astype(str)
        clear = np.flatnonzero(~texts.duplicated(keep=False))
        numbers[unseen] = np.append(clear, -1)[texts[clear].get_indexer(labels[unseen].astype(str))]
    return numbers


def as_frame(table: Any) -> pd.DataFrame:
    """Return the table as a pandas frame; columns without names are numbered from 0."""
    if sparse.issparse(table):
        raise TypeError("Pass category labels, one column per variable, not a sparse matrix.")
    if isinstance(table := on_host(table), pd.DataFrame | dict):
        frame = pd.DataFrame(table)
    else:
        # Without the object type, NumPy would turn a list's numbers into text.
        array = np.asarray(table, dtype=object if isinstance(table, list | tuple) else None)
        if array.ndim != 2:
            raise ValueError(f"Reshape your data to (rows, columns); got shape {array.shape}.")
        frame = pd.DataFrame(array).infer_objects()
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].tolist()
        raise ValueError(f"Column names must be distinct; {repeated} occur more than once.")
    return frame


def _has_names(columns: list[Hashable]) -> bool:
    return set(columns) != set(range(len(columns)))


def _check_labels(frame: pd.DataFrame) -> None:
    for name, column in frame.items():
        if column.dtype.kind == "c":
            raise ValueError(f"Complex data not supported: column {name!r} must hold labels.")
        unusable = column.isna()
        if column.dtype.kind == "f":
            unusable |= column.isin([np.inf, -np.inf])
        missing = np.flatnonzero(unusable)
        if len(missing):
            raise ValueError(
                f"Column {name!r} has a missing value (NaN or inf) at row {missing[0]} "
                f"({len(missing)} in all). Drop those rows, or give them a value or label."
            )


def _one_number_per_row(values: Any, name: str, n_rows: int) -> np.ndarray:
    try:
        if isinstance(values, pd.Series | pd.DataFrame):
            values = values.astype(float)
        numbers = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from error
    if numbers.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} must hold one number for each of the {n_rows} rows; got shape {numbers.shape}."
        )
    numbers = column_or_1d(numbers, warn=name == "y")
    bad = np.flatnonzero(~np.isfinite(numbers))
    if len(bad):
        raise ValueError(f"{name} has NaN or infinity at row {bad[0]} ({len(bad)} in all).")
    return numbers
