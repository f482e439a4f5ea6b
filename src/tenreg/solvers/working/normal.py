"""The smooth part of plain least squares, through its normal equations."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import pairwise
from typing import Self

import numpy as np

from tenreg.designs.base import DenseDesign
from tenreg.losses.batch import by_response, pick, pick_like
from tenreg.numerics.arrays import Array, inner, like, namespace, take
from tenreg.numerics.products import multiply
from tenreg.problem.smooth import RowSmooth, Smooth, Terms


def fold_spans(folds: np.ndarray) -> list[tuple[int, slice]]:
    """Return each fold that occurs in the sorted `folds`, and where."""
    if folds[0] == folds[-1]:
        return [(int(folds[0]), slice(None))]
    ends = np.searchsorted(folds, np.arange(folds[-1] + 2)).tolist()
    return [(fold, slice(*span)) for fold, span in enumerate(pairwise(ends)) if span[0] < span[1]]


def multiply_by_fold(matrices: Array, folds: np.ndarray, coef: Array) -> Array:
    """Multiply each problem's coefficients by the matrix of its fold. `folds` is sorted."""
    parts = [multiply(matrices[fold, ...], coef[span, ...]) for fold, span in fold_spans(folds)]
    return parts[0] if len(parts) == 1 else namespace(coef).concat(parts)


class NormalSmooth(Smooth):
    """Plain least squares through its normal equations, so that the gradient costs nothing more.

    `cross` and `empty` are minus the gradient and the value at zero, for each fold.
    """

    def __init__(self, terms: Terms, folds: np.ndarray, cross: Array, empty: np.ndarray) -> None:
        super().__init__(terms, folds)
        self.cross, self.empty = take(like(cross, self.reference), folds), empty[folds]

    @abstractmethod
    def _hessian_times(self, coef: Array) -> Array:
        """Multiply by the Gram matrix of the unscaled columns, less the free terms' part."""

    def image(self, coef: Array) -> Array:
        product = self.scaled(self._hessian_times(self.scaled(coef)))
        return product if self.quadratic is None else product + self.quadratic.apply(coef)

    def correlation(self, coef: Array, image: Array, rough: bool = False) -> Array:
        return self.cross - image

    def curvature(self, change: Array, image: Array) -> np.ndarray:
        return inner(change, image)

    def value(self, coef: Array, image: Array) -> np.ndarray:
        return np.maximum(self.empty + inner(coef, image) / 2 - inner(coef, self.cross), 0.0)

    def take(self, keep: np.ndarray) -> Self:
        kept = super().take(keep)
        kept.cross, kept.empty = take(self.cross, keep), self.empty[keep]
        return kept


class PassSmooth(NormalSmooth):
    """Multiplies by the Gram matrix without forming it, in one pass over the design.

    `along` holds each fold's inner products of the columns with the free terms' basis.
    """

    def __init__(
        self, terms: Terms, folds: np.ndarray, cross: Array, empty: np.ndarray, along: Array
    ) -> None:
        super().__init__(terms, folds, cross, empty)
        self.terms, self.along = terms, pick(along, folds)
        self.weights = pick_like(terms.loss.weights, folds, self.reference)

    def _hessian_times(self, coef: Array) -> Array:
        product = self.design.normal(self.weights, coef)
        if self.along.shape[2]:
            along = self.along[:, None, ...]
            product -= by_response(along, by_response(along.mT, coef))
        return product

    def block_hessians(self, blocks: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return RowSmooth(self.terms, self.folds).block_hessians(blocks)

    def take(self, keep: np.ndarray) -> Self:
        kept = super().take(keep)
        kept.along, kept.weights = pick(self.along, keep), pick(self.weights, keep)
        return kept


class GramSmooth(NormalSmooth):
    """Multiplies by each fold's Gram matrix. The folds come sorted."""

    def __init__(
        self, terms: Terms, folds: np.ndarray, cross: Array, empty: np.ndarray, grams: Array
    ) -> None:
        super().__init__(terms, folds, cross, empty)
        self.grams = grams

    def _hessian_times(self, coef: Array) -> Array:
        return multiply_by_fold(self.grams, self.folds, coef)

    def block_hessians(self, blocks: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        scaled = self.scaled(blocks.reshape(len(blocks), -1, 1)).reshape(blocks.shape)
        for fold, span in fold_spans(self.folds):
            halves = DenseDesign(self.grams[fold]).block_predictions(scaled[span])
            for own, columns, (active, half) in zip(
                blocks[span], scaled[span], halves, strict=True
            ):
                half = half.reshape(*columns.shape, -1)[active]
                hessian = np.einsum("ks,ksl->kl", columns[active], half)
                yield active, self._with_ridge(hessian, own, active)
