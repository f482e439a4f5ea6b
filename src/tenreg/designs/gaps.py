"""Missing values in X, which each fold fills with the column means of its own training rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from tenreg.designs.base import Design
from tenreg.designs.build import make_design
from tenreg.numerics.arrays import Array, Axes, divide, is_device_array, like, unmasked
from tenreg.numerics.memory import check_memory


@dataclass(frozen=True, eq=False)
class Gaps:
    """A matrix of samples, and where it holds NaN.

    Attributes
    ----------
    matrix : array or sparse array
        On the host, with the NaN still in it.
    pattern : sparse array
        One at each gap. Columns that a mask leaves out have none.
    sample_shape : tuple of int
    reference : array or None
        Has the library and device of samples that were not on the host.
    layout : dict
        The options of `make_design`.
    """

    matrix: Any
    pattern: sparse.csr_array
    sample_shape: Axes
    reference: Array
    layout: dict[str, Any]

    @classmethod
    def of(cls, X: Any, sample_shape: Axes, **layout: Any) -> Gaps:
        """Find the gaps, and refuse a sample that is mostly missing."""
        if sparse.issparse(X):
            matrix = sparse.csr_array(X.reshape((X.shape[0], -1)), dtype=float)
            is_gap = sparse.csr_array(matrix, copy=True)
            is_gap.data = np.isnan(is_gap.data)
        else:
            matrix = unmasked(X if is_device_array(X) else X[:]).reshape(X.shape[0], -1)
            is_gap = np.isnan(matrix)
        (rows, columns), exists = is_gap.nonzero(), np.ones(matrix.shape[1], dtype=bool)
        if layout["absent"] is not None:
            exists[layout["absent"]] = False
        rows, columns = rows[exists[columns]], columns[exists[columns]]
        pattern = sparse.csr_array((np.ones(len(rows)), (rows, columns)), matrix.shape)
        counts, width = np.diff(pattern.indptr), exists.sum()
        # Two gaps are few in any sample that has a value.
        if (is_empty := (counts > max(width / 2, 2)) | (counts == width)).any():
            raise ValueError(
                f"X is NaN in {counts[is_empty][0]} of the {width} entries of sample "
                f"{is_empty.argmax()}, too many to fill. Drop the samples that are mostly missing "
                f"({is_empty.sum()} in all)."
            )
        return cls(matrix, pattern, sample_shape, X if is_device_array(X) else None, layout)

    @property
    def count(self) -> int:
        """The number of missing values."""
        return int(self.pattern.nnz)

    def require_mostly_present(self, used: np.ndarray) -> None:
        """Refuse a column that most of the `used` samples lack."""
        counts = used @ self.pattern
        if (is_empty := 2 * counts > used.sum()).any():
            where = tuple(map(int, np.unravel_index(is_empty.argmax(), self.sample_shape)))
            raise ValueError(
                f"X is NaN at position {where} in {counts[is_empty][0]:.0f} of {used.sum()} "
                f"samples, too many to fill. Drop the covariates that are mostly missing "
                f"({is_empty.sum()} in all), or leave them out with a mask."
            )

    def means(self, weights: np.ndarray) -> np.ndarray:
        """Return the mean of what each column holds, for each row of ``(folds, rows)`` weights."""
        known = self._with(np.zeros((1, self.matrix.shape[1])))
        # Infinities are refused when the design is made, unless a mask leaves them out.
        with np.errstate(invalid="ignore"):
            totals = weights.sum(axis=1, keepdims=True)
            present = totals - weights @ self.pattern
            return divide(weights @ known, present * (present > 1e-9 * totals))

    def filled(self, means: np.ndarray, origins: Any = slice(None), folds: Any = None) -> Design:
        """Return the samples `origins`, each filled with the means of its entry in `folds`."""
        matrix = self._with(np.nan_to_num(means, posinf=0, neginf=0), origins, folds)
        if self.reference is not None:
            matrix = like(matrix, self.reference)
        design = make_design(matrix, **self.layout)
        design.require_finite(self.sample_shape)
        return design

    def by_fold(self, weights: np.ndarray) -> tuple[Design, np.ndarray, np.ndarray]:
        """Give each fold a copy of every sample with gaps, filled from that fold's `weights`.

        Return the design, each row's sample, and whether each fold may use each row.
        """
        count, has_gaps = len(weights), np.diff(self.pattern.indptr) > 0
        origins = np.repeat(np.arange(len(has_gaps)), np.where(has_gaps, count, 1))
        folds = np.arange(len(origins)) - np.searchsorted(origins, origins)
        width = self.matrix.size // self.matrix.shape[0]
        check_memory([len(origins), width], 24, "; use fewer folds", "filling X in each fold")
        usable = ~has_gaps[origins] | (folds == np.arange(count)[:, None])
        return self.filled(self.means(weights), origins, folds), origins, usable

    def _with(self, values: np.ndarray, origins: Any = slice(None), folds: Any = None) -> Any:
        matrix, (rows, columns) = (
            self.matrix[origins].astype(float),
            self.pattern[origins].nonzero(),
        )
        matrix[rows, columns] = values[0 if folds is None else folds[rows], columns]
        return matrix
