"""Covariates that are fitted without penalty, as numeric columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tenreg.models.inputs.frames import is_pandas, on_host
from tenreg.models.inputs.labels import is_xarray, positions_of


@dataclass(frozen=True)
class Coding:
    """How a table of confounders becomes numbers.

    Attributes
    ----------
    names : list
        The table's columns; positions if it has no names.
    levels : list of list or None
        The categories of each column that is not numeric.
    has_baseline : bool
        Whether the intercept stands for each column's first category.
    """

    names: list[Any]
    levels: list[list[Any] | None]
    has_baseline: bool

    @classmethod
    def learn(cls, confounders: Any, has_baseline: bool) -> Coding:
        """Find the columns and their categories."""
        columns = _columns(confounders)
        levels = [
            None if c.dtype.kind == "f" else sorted(set(c.tolist()), key=str)
            for c in columns.values()
        ]
        for (name, column), found in zip(columns.items(), levels, strict=True):
            if found is not None and len(found) == len(column) > 1:
                raise ValueError(
                    f"The confounder {name!r} has a different category in every row, so it would "
                    "explain all of y. Drop it if it is an id; convert dates or text to numbers."
                )
        return cls(list(columns), levels, has_baseline)

    @property
    def terms(self) -> list[str]:
        """The name of each numeric column."""
        return [
            term
            for name, levels in zip(self.names, self.levels, strict=True)
            for term in (
                [str(name)]
                if levels is None
                else [f"{name}={v}" for v in levels[self.has_baseline :]]
            )
        ]

    def encode(self, confounders: Any, rows: int) -> np.ndarray:
        """Return the ``(rows, terms)`` matrix."""
        found = _columns(confounders)
        columns = list(found.values())
        if all(isinstance(name, str) for name in (*found, *self.names)):
            columns = [columns[at] for at in positions_of(self.names, list(found), "confounders")]
        if len(columns) != len(self.names) or any(len(column) != rows for column in columns):
            raise ValueError(f"confounders must have {rows} rows and {len(self.names)} columns.")
        parts = [np.zeros((rows, 0))]
        for name, levels, column in zip(self.names, self.levels, columns, strict=True):
            if levels is None:
                parts.append(column.astype(float)[:, None])
                continue
            if unseen := set(column.tolist()) - set(levels):
                raise ValueError(
                    f"The confounder {name!r} has a category not seen in fitting: {unseen.pop()!r}."
                )
            parts.append(
                column.astype(object)[:, None] == np.array(levels[self.has_baseline :], object)
            )
        return np.hstack(parts)


def _columns(confounders: Any) -> dict[Any, np.ndarray]:
    """Return each column as floats, or as objects if it holds categories."""
    import pandas as pd

    if is_xarray(confounders := on_host(confounders)):
        confounders = confounders.to_pandas()
    if (
        not is_pandas(confounders)
        and not isinstance(confounders, dict)
        and np.ndim(confounders) > 2
    ):
        raise ValueError("confounders must be a column or a table, with one row per sample.")
    columns = {}
    for name, column in pd.DataFrame(confounders).infer_objects().items():
        numeric = pd.api.types.is_numeric_dtype(column)
        values = column.to_numpy(float, na_value=np.nan) if numeric else column.to_numpy(object)
        bad = ~np.isfinite(values) if numeric else column.isna().to_numpy()
        if bad.any():
            raise ValueError(
                f"The confounder {name!r} is missing or infinite in row {bad.argmax()}."
            )
        columns[name] = values
    return columns
