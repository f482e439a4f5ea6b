"""Several copies of a design side by side, without the memory or the products for them."""

from collections.abc import Iterator

import numpy as np

from tenreg.designs.base import Design
from tenreg.designs.folds import Folds
from tenreg.numerics.arrays import Array, namespace
from tenreg.numerics.copies import repeated, summed


class RepeatedDesign(Design):
    """``[X, X, ...]``: its coefficients are parts that add up to those of X."""

    def __init__(self, source: Design, copies: int) -> None:
        self.source, self.copies = source, copies
        self.shape = source.shape[0], copies * source.shape[1]
        self.reference, self.is_stored = source.reference, source.is_stored
        self.center = None if source.center is None else np.tile(source.center, copies)

    def row_blocks(self) -> Iterator[tuple[slice, Array]]:
        return ((rows, repeated(block, self.copies)) for rows, block in self.source.row_blocks())

    def rows(self, index: np.ndarray) -> np.ndarray:
        return repeated(self.source.rows(index), self.copies)

    def forward(self, coef: Array) -> Array:
        return self.source.forward(summed(coef, self.copies))

    def adjoint(self, rows: Array) -> Array:
        return repeated(self.source.adjoint(rows), self.copies)

    def normal(self, weights: Array, coef: Array) -> Array:
        return repeated(self.source.normal(weights, summed(coef, self.copies)), self.copies)

    def columns(self, index: np.ndarray | None, single: bool) -> Design:
        if index is None:
            return RepeatedDesign(self.source.columns(None, single), self.copies)
        return super().columns(index, single)

    def copy_bytes(self, width: int, single: bool) -> int:
        return self.source.copy_bytes(min(width, self.source.shape[1]), single)

    def product_cost(self) -> float:
        return self.source.product_cost()

    def grams(self, folds: Folds, first: int = 0) -> Array:
        grams = self.source.grams(folds)
        return namespace(grams).tile(grams, (1, self.copies, self.copies))[:, first:, :]
