"""Series in time order, and results in the form that the user gave them in."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from tenreg.models.var.calendar import following


@dataclass(frozen=True, eq=False)
class Panel:
    """A table with a row for each period, oldest first, and a column for each series.

    Attributes
    ----------
    values : (periods, series) array
        NaN where missing.
    dates, names : Index
        Positions, where the input had none.
    is_pandas, is_dated, is_flat : bool
        Whether the input was a pandas object, had dates, and had a single axis.
    is_tensor, is_xarray : bool
        Whether it had more than two axes, which are then the levels of `names`; and was labelled.
    excluded : (periods,) array of bool, or None
        The periods that nothing is estimated from.
    """

    values: np.ndarray
    dates: pd.Index
    names: pd.Index
    is_pandas: bool = False
    is_dated: bool = False
    is_flat: bool = False
    is_tensor: bool = False
    is_xarray: bool = False
    excluded: np.ndarray | None = None

    @property
    def included(self) -> np.ndarray:
        """The values, with NaN in the excluded periods."""
        if self.excluded is None:
            return self.values
        return np.where(self.excluded[:, None], np.nan, self.values)

    @property
    def axes(self) -> dict[str, pd.Index]:
        """The labels along each axis, if the series are all their combinations, in order."""
        order = as_grid(self.names)
        levels = (
            map(order.unique, range(order.nlevels))
            if order is not None and order.equals(self.names)
            else ()
        )
        return {str(at if one.name is None else one.name): one for at, one in enumerate(levels)}

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one period of the input; a single series has one entry."""
        return tuple(map(len, self.axes.values())) if self.is_tensor else (len(self.names),)

    def head(self, count: int) -> Panel:
        """Return the first periods."""
        excluded = None if self.excluded is None else self.excluded[:count]
        return replace(
            self, values=self.values[:count], dates=self.dates[:count], excluded=excluded
        )

    def positions(self, names: Iterable[Any], setting: str) -> list[int]:
        """Return the columns of the series that a setting names."""
        known = {name: at for at, name in enumerate(self.names)}
        if unknown := [name for name in names if name not in known]:
            raise ValueError(f"{setting} names {unknown[0]!r}, which is not among the series.")
        return [known[name] for name in names]

    def continued(self, values: np.ndarray) -> Any:
        """Return `values` for the next periods, in the form that the input had."""
        is_labelled = self.is_pandas or self.is_xarray
        return self.shaped(values, following(self.dates, len(values)) if is_labelled else None)

    def shaped(self, values: np.ndarray, dates: pd.Index | None) -> Any:
        """Return `values` at some dates, in the form that the input had."""
        if self.is_pandas:
            frame = pd.DataFrame(values, dates, self.names)
            return frame.iloc[:, 0] if self.is_flat else frame
        values = values[:, 0] if self.is_flat else values.reshape(-1, *self.shape)
        return (
            _labelled(values, {self.dates.name: dates} | self._coords())
            if self.is_xarray
            else values
        )

    def by_shock(self, values: np.ndarray, first: int) -> Any:
        """Return ``(steps, target, shock)`` values from some step, labelled as the input was."""
        steps = pd.RangeIndex(first, first + len(values))
        if self.is_pandas:
            names = self.names.to_flat_index()
            rows = pd.MultiIndex.from_product([steps, names], names=["step", "target"])
            return pd.DataFrame(values.reshape(len(rows), -1), rows, names.rename("shock"))
        values = values.reshape(-1, *self.shape, *self.shape)
        if not self.is_xarray or self.is_flat:
            return values
        coords = {
            f"{side}_{dim}": own
            for side in ("target", "shock")
            for dim, own in self._coords().items()
        }
        return _labelled(values, {"step": steps} | coords)

    def _coords(self) -> dict[str, pd.Index]:
        return {} if self.is_flat else self.axes or {self.names.name: self.names}


def as_grid(names: pd.Index) -> pd.MultiIndex | None:
    """Return distinct names in the order of a grid, if all combinations of levels occur."""
    levels = [names.unique(at) for at in range(names.nlevels)]
    is_whole = len(levels) > 1 and prod(map(len, levels)) == len(names)
    return pd.MultiIndex.from_product(levels) if is_whole else None


def joined(names: pd.Index) -> pd.Index:
    """Return the names of series, each as one label."""
    return names.map(lambda parts: ", ".join(map(str, parts))) if names.nlevels > 1 else names


def _labelled(values: np.ndarray, coords: dict[str, Any]) -> Any:
    import xarray

    return xarray.DataArray(values, [labels.rename(dim) for dim, labels in coords.items()])
