"""What the readers return."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class ArrayData:
    """An array with samples first, and what its file says about it.

    Attributes
    ----------
    values : array
        Numbers, or class labels as text. A memory map or Dask array if left on disk.
    dims : tuple of str, or None
        One name for each axis of `values`, the sample axis included.
    coords : dict
        Labels along the other axes, by name.
    sample_ids : array of str, or None
    mask : boolean array of one sample's shape, or None
    affine, header
        The space of a NIfTI image.
    notes : list of str
        What was assumed or left out while reading.
    sample_axis : int
        Where the samples were in the file's array.
    is_numbered : bool
        Whether `sample_ids` only count the rows.
    id_column : str or None
        The column of a wide table that held them.
    """

    values: Any
    dims: tuple[str, ...] | None = None
    coords: dict[str, np.ndarray] = field(default_factory=dict)
    sample_ids: np.ndarray | None = None
    mask: np.ndarray | None = None
    affine: np.ndarray | None = None
    header: Any = None
    notes: list[str] = field(default_factory=list)
    sample_axis: int = 0
    is_numbered: bool = False
    id_column: str | None = None


@dataclass(frozen=True, eq=False)
class SeriesData:
    """Time series, and what their file says about them.

    Attributes
    ----------
    frame : DataFrame
        A row for each date.
    transforms, codes : dict
        The FRED codes that were applied, and those that the file has.
    notes : list of str
    keys : DataFrame or None
        By series, the labels that its name was joined from.
    """

    frame: pd.DataFrame
    transforms: dict[str, int]
    notes: list[str]
    codes: dict[str, int] = field(default_factory=dict)
    keys: pd.DataFrame | None = None

    def arranged(self, without: Sequence[str] = ()) -> pd.DataFrame:
        """Return `frame`, with a level of columns for each key if all their combinations occur."""
        from tenreg.models.var.panel import as_grid

        frame = self.frame.drop(columns=list(without))
        if self.keys is None:
            return frame
        keys = self.keys.loc[frame.columns]
        keys = keys.loc[:, keys.nunique() > 1]
        if keys.shape[1] < 2 or (order := as_grid(names := pd.MultiIndex.from_frame(keys))) is None:
            return frame
        return frame.set_axis(names, axis=1)[order]


@dataclass(frozen=True, eq=False)
class LongData:
    """A long table: its columns, and the value, weight and group of each row if asked for."""

    categories: pd.DataFrame
    values: pd.Series | None
    weights: pd.Series | None
    notes: list[str]
    groups: np.ndarray | None = None
