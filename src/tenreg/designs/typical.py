"""What a few evenly spaced rows say about each column: its centre, and whether it is constant."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

TYPICAL_ROWS = 9
# The share of a value that a few roundings reach, in float64 and in float32.
ROUNDING, SINGLE_ROUNDING = 1e-14, 5e-7
# Beside larger values than this, a column of zeros and ones would pass for their rounding errors.
LARGEST_CANCELLED = 1e3


@dataclass(frozen=True)
class Typical:
    """Each column's median in those rows, the share of them that have it, and their range.

    `rounding` is how far rounding errors move a column that seems constant, and zero for the
    others. A correlation matrix's diagonal is such a column, whose errors scaling would magnify.
    """

    center: np.ndarray
    ties: np.ndarray
    ranges: np.ndarray
    rounding: np.ndarray

    @classmethod
    def of(cls, rows_at: Callable[[np.ndarray], np.ndarray], total: int) -> Self:
        """Describe a table of `total` rows, given the function that copies some of them."""
        count = min(TYPICAL_ROWS, total)
        rows = rows_at(np.arange(count) * (total - 1) // max(count - 1, 1))
        rows.sort(axis=0)
        # Values that are not finite are refused later, with their position.
        with np.errstate(all="ignore"):
            center, ranges = rows[count // 2], rows[-1] - rows[0]
            return cls(
                center, (rows == center).sum(axis=0) / count, ranges, _rounding(rows, ranges)
            )


def _rounding(rows: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    sizes = np.maximum(-rows[0], rows[-1])
    if not np.any(ranges <= SINGLE_ROUNDING * sizes.max()):
        return np.zeros_like(ranges)
    is_single = np.all(rows == rows.astype(np.float32)) and np.any(rows != rows.round())
    share = SINGLE_ROUNDING if is_single else ROUNDING
    limits, faint = share * sizes, share * min(np.median(sizes), LARGEST_CANCELLED)
    # What a difference leaves of equal numbers has few digits, unlike a value in a tiny unit.
    is_residue = sizes <= faint
    is_residue[is_residue] = np.all(np.frexp(rows[:, is_residue])[0] * 256 % 1 == 0, axis=0)
    if sizes[is_residue].any():
        limits[is_residue] = faint
    return np.where(ranges <= limits, limits, 0.0)


def without_rounding(table: np.ndarray) -> np.ndarray:
    """Return a matrix in which the columns that are constant but for rounding are exactly so."""
    typical = Typical.of(table.__getitem__, len(table))
    if not typical.rounding.any():
        return table
    return np.where(np.abs(table - typical.center) <= typical.rounding, typical.center, table)
