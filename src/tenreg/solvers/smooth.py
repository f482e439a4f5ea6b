"""The smooth part of a batch of problems, through the data or through Gram matrices."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from tenreg.designs.base import DenseDesign, Design
from tenreg.losses.base import Loss, by_response, pick, pick_like
from tenreg.losses.quadratic import Quadratic
from tenreg.numerics.arrays import Array, inner, like, namespace, take, to_numpy
from tenreg.numerics.products import multiply

# Reading a matrix from memory takes as long as multiplying it by this many right-hand sides.
MEMORY_SIDES = 5


def row_step_cost(design: Design, sides: int) -> float:
    """Return the cost of a step through the design, in multiplications at full speed."""
    return 2 * design.product_cost() * (sides + MEMORY_SIDES) + 20 * design.shape[0] * sides


def gram_step_cost(width: int, folds: int, sides: int) -> float:
    """Return the cost of a step through Gram matrices."""
    return width**2 * (sides + MEMORY_SIDES * min(sides, folds))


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


@dataclass(frozen=True)
class Terms:
    """The columns that a batch works on, and their scales and quadratic term."""

    design: Design
    loss: Loss
    multiplier: np.ndarray | None
    quadratic: Quadratic


class Smooth(ABC):
    """Loss plus quadratic term. Coefficients are ``(problems, columns, responses)``.

    The *image* of coefficients is linear in them and holds what one matrix product found.
    """

    def __init__(self, terms: Terms, folds: np.ndarray) -> None:
        self.design, self.folds, self.width = terms.design, folds, terms.design.shape[1]
        self.reference, self.multiplier = terms.design.reference, None
        if terms.multiplier is not None:
            self.multiplier = pick_like(terms.multiplier, folds, self.reference)
        self.quadratic, self.floor = terms.quadratic or None, terms.quadratic.floor

    @abstractmethod
    def image(self, coef: Array) -> Array:
        """Return the image of coefficients, or of a change in them."""

    @abstractmethod
    def correlation(self, coef: Array, image: Array, rough: bool = False) -> Array:
        """Return minus the gradient, as a new array. If `rough`, it serves a step but no proof."""

    @abstractmethod
    def curvature(self, change: Array, image: Array) -> np.ndarray:
        """Return the second derivative along a change that has this image."""

    @abstractmethod
    def value(self, coef: Array, image: Array) -> np.ndarray:
        """Return the value; call after `correlation` at the same point."""

    @abstractmethod
    def block_hessians(self, blocks: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each problem's non-zero blocks, and the Hessian with respect to their lengths.

        `blocks` is one response's coefficients as ``(problems, blocks, size)``, on the host.
        """

    def step_cost(self, sides: int) -> float:
        """Return the cost of an image and a correlation, in multiplications at full speed."""
        return row_step_cost(self.design, sides)

    def hessian_cost(self, blocks: float) -> float:
        """Return the cost of one problem's `block_hessians`, beyond that of a step."""
        return self.design.shape[0] * blocks * (blocks / 2 + 200)

    def _with_ridge(
        self, hessian: np.ndarray, blocks: np.ndarray, active: np.ndarray
    ) -> np.ndarray:
        if self.quadratic is not None:
            held = self.quadratic.apply(blocks.reshape(1, -1, 1)).reshape(blocks.shape)
            hessian.flat[:: len(active) + 1] += np.vecdot(blocks, held)[active]
        return hessian

    def evaluate(self, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the value and minus the gradient at coefficients on the host."""
        placed = like(coef, self.reference)
        image = self.image(placed)
        correlation = to_numpy(self.correlation(placed, image))
        return self.value(placed, image), correlation

    def slack(self, coef: Array, image: Array, value: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """Return the Fenchel-Young gap at the scaled residual, given the `value`."""
        return (1 - scale) ** 2 * value

    def take(self, keep: np.ndarray) -> Self:
        """Return the smooth part of some of the problems."""
        kept = copy(self)
        kept.folds = self.folds[keep]
        if self.multiplier is not None:
            kept.multiplier = pick(self.multiplier, keep)
        return kept

    def scaled(self, coef: Array) -> Array:
        """Apply each problem's column scales."""
        return coef if self.multiplier is None else coef * self.multiplier


class RowSmooth(Smooth):
    """Multiplies by the design and by its transpose. Works for every loss."""

    def __init__(self, terms: Terms, folds: np.ndarray) -> None:
        super().__init__(terms, folds)
        self.loss = terms.loss.batch(folds, self.reference)

    def predict(self, coef: Array) -> Array:
        """Return the covariates' share of the predictions."""
        return self.design.forward(self.scaled(coef))

    def image(self, coef: Array) -> Array:
        return self.loss.image(self.predict(coef))

    def correlation(self, coef: Array, image: Array, rough: bool = False) -> Array:
        correlation = self.scaled(self.design.adjoint(self.loss.residual(image, rough)))
        return correlation if self.quadratic is None else correlation - self.quadratic.apply(coef)

    def block_hessians(self, blocks: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        scaled = self.scaled(blocks.reshape(len(blocks), -1, 1)).reshape(blocks.shape)
        for at, (active, rows) in enumerate(self.design.block_predictions(scaled)):
            rows = self.loss.take(np.array([at])).whitened(rows[None])[0]
            yield active, self._with_ridge(rows.T @ rows, blocks[at], active)

    def _quadratic_form(self, coef: Array) -> np.ndarray | float:
        return 0.0 if self.quadratic is None else inner(coef, self.quadratic.apply(coef))

    def curvature(self, change: Array, image: Array) -> np.ndarray:
        return self.loss.curvature(image) + self._quadratic_form(change)

    def value(self, coef: Array, image: Array) -> np.ndarray:
        return self.loss.value(image) + self._quadratic_form(coef) / 2

    def slack(self, coef: Array, image: Array, value: np.ndarray, scale: np.ndarray) -> np.ndarray:
        held = self._quadratic_form(coef) / 2
        return self.loss.slack(image, value - held, scale) + (1 - scale) ** 2 * held

    def take(self, keep: np.ndarray) -> Self:
        kept = super().take(keep)
        kept.loss = self.loss.take(keep)
        return kept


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

    def step_cost(self, sides: int) -> float:
        return gram_step_cost(self.width, self.grams.shape[0], sides)

    def hessian_cost(self, blocks: float) -> float:
        return 100 * self.width * blocks
