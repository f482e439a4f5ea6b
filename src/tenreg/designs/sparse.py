"""Covariates in a SciPy sparse matrix."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from tenreg.designs.base import Design, Part, check_block, row_spans
from tenreg.designs.folds import Folds
from tenreg.designs.typical import ROUNDING
from tenreg.numerics.arrays import Array, Axes

# A stored entry takes as long to multiply as this many entries of a dense matrix.
COST_PER_ENTRY = 8
BYTES_PER_ENTRY = 12


class SparseDesign(Design):
    """A matrix in compressed columns. Its working sets are sparse too, and stay in float64.

    Columns are never shifted: the loss projects the intercept out of each product.
    """

    def __init__(self, matrix: sparse.csc_array) -> None:
        self.matrix, self.shape = matrix, matrix.shape

    @classmethod
    def of(cls, X: Any, absent: np.ndarray | None) -> SparseDesign:
        """Copy sparse samples of any format, leaving out the columns `absent`."""
        matrix = sparse.csc_array(X.reshape((X.shape[0], -1)), dtype=float, copy=True)
        matrix.sum_duplicates()
        if absent is not None:
            left_out = np.isin(np.arange(matrix.shape[1]), absent)
            matrix.data[np.repeat(left_out, np.diff(matrix.indptr))] = 0
        matrix.eliminate_zeros()
        return cls(matrix)

    @cached_property
    def _by_rows(self) -> sparse.csr_array:
        return self.matrix.tocsr()

    def row_blocks(self) -> Iterator[tuple[slice, Array]]:
        return ((span, self._by_rows[span].toarray()) for span in row_spans(self.shape, 1 << 17))

    def rows(self, index: np.ndarray) -> np.ndarray:
        return self.matrix[index].toarray(order="C")

    def forward(self, coef: Array) -> Array:
        return _multiply(self.matrix, coef)

    def adjoint(self, rows: Array) -> Array:
        return _multiply(self.matrix.T, rows)

    def adjoints(self, parts: Sequence[Part]) -> list[np.ndarray]:
        return [self._by_rows[rows].T @ values for rows, values in parts]

    def columns(self, index: np.ndarray | None, single: bool) -> Design:
        return self if index is None else SparseDesign(self.matrix[:, index])

    def joined(self, other: Design, most: int) -> Design:
        assert isinstance(other, SparseDesign)
        return SparseDesign(sparse.hstack([self.matrix, other.matrix], format="csc"))

    def copy_bytes(self, width: int, single: bool) -> int:
        return BYTES_PER_ENTRY * self.matrix.nnz * width // self.shape[1]

    def product_cost(self) -> float:
        return COST_PER_ENTRY * self.matrix.nnz + sum(self.shape)

    def grams(self, folds: Folds, first: int = 0) -> Array:
        grams = np.zeros((len(folds.membership), self.shape[1] - first, self.shape[1]))
        for rows, weights, multiples in folds.groups:
            part = self.matrix[rows]
            product = (part[:, first:].T @ (sparse.diags_array(weights) @ part)).toarray()
            for fold in np.flatnonzero(multiples):
                grams[fold] += multiples[fold] * product
        return grams

    def spreads(self, folds: Folds, centred: bool) -> np.ndarray:
        return np.array([self._spread(shares, centred) for shares in folds.shares])

    def departures(self, folds: Folds, center: np.ndarray, reach: np.ndarray) -> np.ndarray:
        matrix, zero_departs = self.matrix.copy(), np.abs(center) > reach
        column = np.repeat(np.arange(self.shape[1]), np.diff(matrix.indptr))
        departs = np.abs(matrix.data - center[column]) > reach[column]
        matrix.data = 1.0 * departs - zero_departs[column]
        return folds.shares @ matrix + zero_departs

    def rough_spreads(self, weights: np.ndarray, centred: bool) -> np.ndarray:
        # A sample of the rows would miss most columns.
        return self._spread(weights / weights.sum(), centred)

    def _spread(self, shares: np.ndarray, centred: bool) -> np.ndarray:
        rows, width = np.flatnonzero(shares), self.shape[1]
        part = self.matrix[rows]
        stored = np.diff(part.indptr)
        column, weights = np.repeat(np.arange(width), stored), shares[rows][part.indices]

        def sums(values: Any) -> np.ndarray:
            return np.bincount(column, weights * values, width).astype(float)

        if not centred:
            return sums(part.data**2)
        # Measuring a full column from its first entry makes a constant one's variance exactly zero.
        full, origin = stored == len(rows), np.zeros(width)
        origin[full] = part.data[part.indptr[:-1][full]]
        values = part.data - origin[column]
        mean, zeros = sums(values), np.where(full, 0.0, np.maximum(1 - sums(1.0), 0.0))
        variances = sums((values - mean[column]) ** 2) + zeros * mean**2
        return variances * (variances > (ROUNDING * origin) ** 2)

    def require_finite(self, sample_shape: Axes, name: str = "X") -> None:
        values = self.matrix.data
        if len(values):
            # NaN counts as the largest.
            worst = int(np.argmax(np.abs(values)))
            column = np.searchsorted(self.matrix.indptr, worst, side="right") - 1
            entry = values[worst].reshape(1, 1)
            check_block(entry, self.matrix.indices[worst], [column], sample_shape, name)


def _multiply(matrix: Any, batch: np.ndarray) -> np.ndarray:
    problems, width, responses = batch.shape
    product = matrix @ batch.transpose(1, 0, 2).reshape(width, -1)
    return np.ascontiguousarray(product.reshape(-1, problems, responses).transpose(1, 0, 2))
