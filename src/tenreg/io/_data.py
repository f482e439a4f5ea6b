"""What the readers return."""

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
    """Time series: `frame` has a row for each date; `transforms` holds the FRED codes applied."""

    frame: pd.DataFrame
    transforms: dict[str, int]
    notes: list[str]


@dataclass(frozen=True, eq=False)
class LongData:
    """A long table: its columns, and the value, weight and group of each row if asked for."""

    categories: pd.DataFrame
    values: pd.Series | None
    weights: pd.Series | None
    notes: list[str]
    groups: np.ndarray | None = None
