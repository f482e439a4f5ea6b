"""The observed cells of a table of category columns, held without one-hot columns."""

from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

# Up to this many levels in all, the main effects' normal equations are inverted once.
MAX_LEVELS_TO_INVERT = 600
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


class PairCells:
    """The entries of one pair's matrix that the table touches, in row-major order."""

    def __init__(
        self, rows: np.ndarray, cols: np.ndarray, shape: tuple[int, int], weights: np.ndarray
    ) -> None:
        self.shape = shape
        self.flat, self.entry_of_cell = np.unique(rows * shape[1] + cols, return_inverse=True)
        self.rows, self.cols = (part.astype(np.int32) for part in np.divmod(self.flat, shape[1]))
        self._row_starts = np.searchsorted(self.rows, np.arange(shape[0] + 1)).astype(np.int32)
        self.weights = self.totals(weights)

    def totals(self, per_cell: np.ndarray) -> np.ndarray:
        """Sum one value per cell of the table into one per entry."""
        return np.bincount(self.entry_of_cell, per_cell, len(self.flat))

    def as_sparse(self, entries: np.ndarray) -> sparse.csr_array:
        return sparse.csr_array((entries, self.cols, self._row_starts), shape=self.shape)

    def as_dense(self, entries: np.ndarray) -> np.ndarray:
        matrix = np.zeros(self.shape[0] * self.shape[1])
        matrix[self.flat] = entries
        return matrix.reshape(self.shape)


class ObservedCells:
    """Rows of a long table merged into distinct cells, with the main effects as free terms.

    Parameters
    ----------
    codes : array of shape (n_columns, n_rows)
        Level numbers. In each column, every number from 0 to the largest must occur.
    y, weights : arrays of shape (n_rows,)
        Values and positive weights.

    Attributes
    ----------
    weights : each cell's share of the total weight.
    target : the cells' means, less their best fit by main effects.
    within_loss : the loss from scatter inside cells, which no model can remove.
    exact : whether every projection so far reached working precision.
    """

    def __init__(self, codes: np.ndarray, y: np.ndarray, weights: np.ndarray) -> None:
        weights = weights / weights.sum()
        self._mean = float(weights @ y)
        centred = y - self._mean
        cell_of_row, representatives = _number_cells(codes)
        self.codes = np.ascontiguousarray(codes[:, representatives], dtype=np.int64)
        self.sizes = [int(column.max()) + 1 for column in self.codes]
        self.weights = np.bincount(cell_of_row, weights)
        self._cell_means = np.bincount(cell_of_row, weights * centred) / self.weights
        self.within_loss = float(weights @ (centred - self._cell_means[cell_of_row]) ** 2) / 2
        self.pairs = {
            (a, b): PairCells(
                self.codes[a], self.codes[b], (self.sizes[a], self.sizes[b]), self.weights
            )
            for a, b in combinations(range(len(codes)), 2)
        }
        self.exact = True
        self._prepare_normal_equations()
        self.target = self.remove_main_effects(self._cell_means)
        # An additive y leaves only rounding error, which pair terms must not be fitted to.
        rounding = 1e-22 * self.mean_square(self._cell_means) + 1e-30 * self._mean**2
        if self.mean_square(self.target) <= rounding:
            self.target = np.zeros_like(self.target)

    def mean_square(self, per_cell: np.ndarray) -> float:
        return float((self.weights * per_cell) @ per_cell)

    def remove_main_effects(self, per_cell: np.ndarray) -> np.ndarray:
        """Return the residual of weighted least squares on the intercept and main effects."""
        residual = per_cell.copy()
        for effect, column in zip(self._solve_effects(per_cell), self.codes, strict=True):
            residual -= effect.take(column)
        return residual

    def free_terms(self, interactions: np.ndarray) -> tuple[float, list[np.ndarray]]:
        """Return the best intercept and zero-sum main effects, given the pair terms' fit."""
        effects = self._solve_effects(self._cell_means - interactions)
        intercept = self._mean + sum(float(effect.mean()) for effect in effects)
        return intercept, [effect - effect.mean() for effect in effects]

    def _prepare_normal_equations(self) -> None:
        level_weights = self._level_totals(self.weights)
        starts = np.cumsum([0, *self.sizes])
        self._columns = [slice(starts[a], starts[a + 1]) for a in range(len(self.sizes))]
        # A unit diagonal keeps rare levels as accurate as common ones.
        self._scale = 1 / np.sqrt(level_weights)
        blocks: list[list[sparse.sparray | None]] = [[None] * len(self.sizes) for _ in self.sizes]
        for a, size in enumerate(self.sizes):
            blocks[a][a] = sparse.eye_array(size, format="csr")
        for (a, b), pair in self.pairs.items():
            scale = self._scale[starts[a] + pair.rows] * self._scale[starts[b] + pair.cols]
            block = pair.as_sparse(pair.weights * scale)
            blocks[a][b], blocks[b][a] = block, block.T.tocsr()
        self._gram = sparse.block_array(blocks, format="csr")
        self._inverse = None
        if starts[-1] <= MAX_LEVELS_TO_INVERT:
            self._inverse = np.linalg.pinv(self._gram.toarray(), rtol=1e-12, hermitian=True)

    def _level_totals(self, per_cell: np.ndarray) -> np.ndarray:
        return np.concatenate([np.bincount(column, per_cell) for column in self.codes])

    def _solve_effects(self, per_cell: np.ndarray) -> list[np.ndarray]:
        totals = self._scale * self._level_totals(self.weights * per_cell)
        if self._inverse is not None:
            solution = self._inverse @ totals
        else:
            # The system is singular, so iterating below rounding error would diverge.
            accuracy = 1e-13 * np.sqrt(self.mean_square(per_cell))
            solution, failed = cg(self._gram, totals, rtol=0.0, atol=accuracy)
            self.exact = self.exact and not failed
        effects = self._scale * solution
        return [effects[column] for column in self._columns]


def _number_cells(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's cell number, and one row for each cell."""
    order = np.lexsort(codes[::-1])
    starts_cell = np.r_[True, np.diff(codes[:, order], axis=1).any(axis=0)]
    cell_of_row = np.empty(len(order), dtype=np.intp)
    cell_of_row[order] = np.cumsum(starts_cell) - 1
    return cell_of_row, order[starts_cell]
