"""The smooth part of a batch of problems, and its plainest form: through the data."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from tenreg.designs.base import Design
from tenreg.losses.base import Loss
from tenreg.losses.batch import pick, pick_like
from tenreg.losses.quadratic import Quadratic
from tenreg.numerics.arrays import Array, inner, like, to_numpy


def scaled_rows(
    design: Design, rows: np.ndarray, multiplier: np.ndarray | None, fold: int
) -> np.ndarray:
    """Return a copy of some rows, with the columns on a fold's scales."""
    matrix = design.rows(rows)
    if multiplier is not None:
        matrix *= pick(multiplier, np.array([fold]))[..., 0]
    return matrix


def weighted_rows(
    design: Design, loss: Loss, fold: int, multiplier: np.ndarray | None, response: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return a fold's training rows, and those rows weighted, scaled and without free terms."""
    roots, basis = loss.roots[fold].T, loss.free_basis[0][fold]
    roots, basis = roots[response % len(roots)], basis[response % len(basis)]
    rows = np.flatnonzero(roots)
    matrix = scaled_rows(design, rows, multiplier, fold)
    matrix *= roots[rows, None]
    matrix -= basis[rows] @ (basis[rows].T @ matrix)
    return rows, matrix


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

    #: Each fold's Gram matrix, if products go through those.
    grams: Array = None

    def __init__(self, terms: Terms, folds: np.ndarray) -> None:
        self.design, self.folds, self.width = terms.design, folds, terms.design.shape[1]
        self.reference, self.multiplier = terms.design.reference, None
        if terms.multiplier is not None:
            self.multiplier = pick_like(terms.multiplier, folds, self.reference)
        self.quadratic, self.floor = terms.quadratic or None, terms.quadratic.floor

    @abstractmethod
    def image(self, coef: Array) -> Array:
        """Return the image of a change in the coefficients."""

    def image_at(self, coef: Array) -> Array:
        """Return the image of a point, to which those of changes are added."""
        return self.image(coef)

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

    def _with_ridge(
        self, hessian: np.ndarray, blocks: np.ndarray, active: np.ndarray
    ) -> np.ndarray:
        if self.quadratic is not None:
            held = self.quadratic.apply(blocks.reshape(1, -1, 1)).reshape(blocks.shape)
            hessian.flat[:: len(active) + 1] += np.vecdot(blocks, held)[active]
        return hessian

    def evaluate(self, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the value and minus the gradient at coefficients on the host, flat or not."""
        placed = like(coef.reshape(len(coef), self.width, -1), self.reference)
        image = self.image(placed)
        correlation = to_numpy(self.correlation(placed, image)).reshape(coef.shape)
        return self.value(placed, image) + self.excess(image), correlation

    def excess(self, image: Array) -> np.ndarray | float:
        """Return the part of gross errors' loss that `value` and `slack` leave out."""
        return 0.0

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
            hessian = self.loss.take(np.array([at])).hessian(rows)
            yield active, self._with_ridge(hessian, blocks[at], active)

    def _quadratic_form(self, coef: Array) -> np.ndarray | float:
        return 0.0 if self.quadratic is None else inner(coef, self.quadratic.apply(coef))

    def curvature(self, change: Array, image: Array) -> np.ndarray:
        return self.loss.curvature(image) + self._quadratic_form(change)

    def value(self, coef: Array, image: Array) -> np.ndarray:
        return self.loss.value(image) + self._quadratic_form(coef) / 2

    def excess(self, image: Array) -> np.ndarray | float:
        return self.loss.excess(image)

    def slack(self, coef: Array, image: Array, value: np.ndarray, scale: np.ndarray) -> np.ndarray:
        held = self._quadratic_form(coef) / 2
        return self.loss.slack(image, value - held, scale) + (1 - scale) ** 2 * held

    def take(self, keep: np.ndarray) -> Self:
        kept = super().take(keep)
        kept.loss = self.loss.take(keep)
        return kept
