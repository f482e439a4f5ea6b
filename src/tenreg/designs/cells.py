"""The distinct rows of a long table, and the entries of each pair's matrix that they touch."""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations_with_replacement, product
from operator import add

import numpy as np
from scipy import sparse

type Pair = tuple[int, int]

# Gathered factor rows are multiplied in pieces that stay in the processor's cache.
ENTRIES_PER_PIECE = 2**16


def sample_product(
    left: np.ndarray, right: np.ndarray, rows: np.ndarray, cols: np.ndarray
) -> np.ndarray:
    """Return ``(left @ right.T)[rows, cols]`` without forming the product."""
    entries = np.zeros(len(rows))
    rank = left.shape[1]
    if rank:
        left, right = np.ascontiguousarray(left), np.ascontiguousarray(right)
        length = max(ENTRIES_PER_PIECE // rank, 1)
        for start in range(0, len(rows), length):
            piece = slice(start, start + length)
            entries[piece] = np.einsum(
                "ij,ij->i", left.take(rows[piece], axis=0), right.take(cols[piece], axis=0)
            )
    return entries


def indicators(codes: np.ndarray, size: int, values: np.ndarray | float = 1.0) -> sparse.csr_array:
    """Return the sum of the one-hot matrices of ``(slots, rows)`` codes, times each row's value."""
    slots, rows = codes.shape
    entries = np.broadcast_to(values, codes.shape).T.flatten()
    starts = np.arange(0, slots * rows + 1, slots, dtype=np.int32)
    matrix = sparse.csr_array((entries, codes.T.astype(np.int32).ravel(), starts), (rows, size))
    matrix.sum_duplicates()
    return matrix


class PairCells:
    """The entries of one pair's matrix that the table touches, in row-major order.

    Each cell of the table adds one entry for each slot: each way to pick the pair from its columns.

    Attributes
    ----------
    entry_of_cell : (slots, cells) array of int
    """

    def __init__(self, rows: np.ndarray, cols: np.ndarray, shape: tuple[int, int]) -> None:
        self.shape = shape
        self.flat, self.entry_of_cell = np.unique(rows * shape[1] + cols, return_inverse=True)
        self.rows, self.cols = (part.astype(np.int32) for part in np.divmod(self.flat, shape[1]))
        self._row_starts = np.searchsorted(self.rows, np.arange(shape[0] + 1)).astype(np.int32)

    def totals(self, per_cell: np.ndarray) -> np.ndarray:
        """Sum one value per cell of the table into one per entry."""
        return reduce(
            add, (np.bincount(own, per_cell, len(self.flat)) for own in self.entry_of_cell)
        )

    def spread(self, entries: np.ndarray) -> np.ndarray:
        """Apply the transpose of `totals`."""
        return reduce(add, map(entries.take, self.entry_of_cell))

    def as_sparse(self, entries: np.ndarray) -> sparse.csr_array:
        return sparse.csr_array((entries, self.cols, self._row_starts), shape=self.shape)

    def as_dense(self, entries: np.ndarray) -> np.ndarray:
        matrix = np.zeros(self.shape[0] * self.shape[1])
        matrix[self.flat] = entries
        return matrix.reshape(self.shape)


class Cells:
    """Rows of a long table, merged where they are equal.

    Parameters
    ----------
    codes : (category columns, rows) array
        Level numbers, from zero.
    numbers : (numeric columns, rows) array
    families : sequence of int
        For each category column, the first that shares its levels and its terms.

    Attributes
    ----------
    of_row : (rows,) array of int
    slots : dict
        By family, the ``(columns, cells)`` codes of its columns.
    sizes : dict
        By family, its number of levels.
    pairs : dict of PairCells
        By pair of families. One of several columns also pairs with itself.
    """

    def __init__(self, codes: np.ndarray, numbers: np.ndarray, families: Sequence[int]) -> None:
        self.of_row, first = _number_cells(np.vstack([codes, numbers]))
        codes, self.numbers = codes[:, first].astype(np.intp), numbers[:, first]
        self.slots = {own: codes[np.equal(families, own)] for own in dict.fromkeys(families)}
        self.sizes = {own: int(slots.max()) + 1 for own, slots in self.slots.items()}
        self.count = len(first)
        self.pairs: dict[Pair, PairCells] = {}
        for a, b in combinations_with_replacement(self.slots, 2):
            ways = product(range(len(self.slots[a])), range(len(self.slots[b])))
            if picks := [(i, j) for i, j in ways if a != b or i != j]:
                rows, cols = map(list, zip(*picks, strict=True))
                shape = self.sizes[a], self.sizes[b]
                self.pairs[a, b] = PairCells(self.slots[a][rows], self.slots[b][cols], shape)

    def totals(self, per_row: np.ndarray) -> np.ndarray:
        """Sum one value per row into one per cell."""
        return np.bincount(self.of_row, per_row, self.count)

    def level_totals(self, family: int, per_cell: np.ndarray) -> np.ndarray:
        """Sum one value per cell into one per level."""
        return per_cell @ indicators(self.slots[family], self.sizes[family])


def _number_cells(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's cell number, and one row for each cell."""
    order = np.lexsort(columns[::-1])
    starts_cell = np.r_[True, np.diff(columns[:, order], axis=1).any(axis=0)]
    cell_of_row = np.empty(len(order), dtype=np.intp)
    cell_of_row[order] = np.cumsum(starts_cell) - 1
    return cell_of_row, order[starts_cell]
