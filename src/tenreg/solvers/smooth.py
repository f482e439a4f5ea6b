"""The smooth part of a batch of problems, through the data or through Gram matrices."""

from abc import ABC, abstractmethod
from copy import copy
from itertools import pairwise
from typing import Self

import numpy as np

from tenreg.designs.base import Design
from tenreg.losses.base import Loss, pick, pick_like
from tenreg.losses.quadratic import Quadratic
from tenreg.numerics.arrays import Array, inner, like, multiply, namespace, to_numpy


def fold_spans(folds: np.ndarray) -> list[tuple[int, slice]]:
    """Return each fold that occurs in the sorted `folds`, and where."""
    if folds[0] == folds[-1]:
        return [(int(folds[0]), slice(None))]
    ends = np.searchsorted(folds, np.arange(folds[-1] + 2)).tolist()
    return [(fold, slice(*span)) for fold, span in enumerate(pairwise(ends)) if span[0] < span[1]]


class Smooth(ABC):
    """Loss plus quadratic term. Coefficients are ``(problems, columns, responses)``.

    The *image* of coefficients is linear in them and holds what one matrix product found.
    """

    #: The number of columns.
    width: int

    def __init__(
        self,
        folds: np.ndarray,
        multiplier: np.ndarray | None,
        quadratic: Quadratic,
        reference: Array,
    ) -> None:
        self.folds, self.reference = folds, reference
        self.multiplier = None if multiplier is None else pick_like(multiplier, folds, reference)
        self.quadratic, self.floor = quadratic or None, quadratic.floor

    @abstractmethod
    def image(self, coef: Array) -> Array:
        """Return the image of coefficients, or of a change in them."""

    @abstractmethod
    def correlation(self, coef: Array, image: Array) -> Array:
        """Return minus the gradient, as a new array."""

    @abstractmethod
    def curvature(self, change: Array, image: Array) -> np.ndarray:
        """Return the second derivative along a change that has this image."""

    @abstractmethod
    def value(self, coef: Array, image: Array) -> np.ndarray:
        """Return the value; call after `correlation` at the same point."""

    def evaluate(self, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the value and minus the gradient at coefficients on the host."""
        placed = like(coef, self.reference)
        image = self.image(placed)
        correlation = to_numpy(self.correlation(placed, image))
        return self.value(placed, image), correlation

    def slack(self, coef: Array, image: Array, scale: np.ndarray) -> np.ndarray:
        """Return the Fenchel-Young gap at the scaled residual."""
        return (1 - scale) ** 2 * self.value(coef, image)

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

    def __init__(
        self,
        design: Design,
        loss: Loss,
        folds: np.ndarray,
        multiplier: np.ndarray | None,
        quadratic: Quadratic,
    ) -> None:
        super().__init__(folds, multiplier, quadratic, design.reference)
        self.design, self.loss = design, loss.batch(folds, design.reference)
        self.width = design.shape[1]

    def predict(self, coef: Array) -> Array:
        """Return the covariates' share of the predictions."""
        return self.design.forward(self.scaled(coef))

    def image(self, coef: Array) -> Array:
        return self.loss.image(self.predict(coef))

    def correlation(self, coef: Array, image: Array) -> Array:
        correlation = self.scaled(self.design.adjoint(self.loss.residual(image)))
        return correlation if self.quadratic is None else correlation - self.quadratic.apply(coef)

    def _quadratic_form(self, coef: Array) -> np.ndarray | float:
        return 0.0 if self.quadratic is None else inner(coef, self.quadratic.apply(coef))

    def curvature(self, change: Array, image: Array) -> np.ndarray:
        return self.loss.curvature(image) + self._quadratic_form(change)

    def value(self, coef: Array, image: Array) -> np.ndarray:
        return self.loss.value(image) + self._quadratic_form(coef) / 2

    def slack(self, coef: Array, image: Array, scale: np.ndarray) -> np.ndarray:
        return self.loss.slack(image, scale) + (1 - scale) ** 2 * self._quadratic_form(coef) / 2

    def take(self, keep: np.ndarray) -> Self:
        kept = super().take(keep)
        kept.loss = self.loss.take(keep)
        return kept


class GramSmooth(Smooth):
    """Multiplies by each fold's Gram matrix, for plain least squares. Folds come sorted.

    `cross` and `empty` are minus the gradient and the value at zero, for each problem.
    """

    def __init__(
        self,
        grams: Array,
        cross: Array,
        empty: np.ndarray,
        folds: np.ndarray,
        multiplier: np.ndarray | None,
        quadratic: Quadratic,
    ) -> None:
        super().__init__(folds, multiplier, quadratic, grams)
        self.grams, self.cross, self.empty, self.width = grams, cross, empty, grams.shape[1]

    def image(self, coef: Array) -> Array:
        scaled = self.scaled(coef)
        parts = [
            multiply(self.grams[f, ...], scaled[span, ...]) for f, span in fold_spans(self.folds)
        ]
        product = self.scaled(parts[0] if len(parts) == 1 else namespace(coef).concat(parts))
        return product if self.quadratic is None else product + self.quadratic.apply(coef)

    def correlation(self, coef: Array, image: Array) -> Array:
        return self.cross - image

    def curvature(self, change: Array, image: Array) -> np.ndarray:
        return inner(change, image)

    def value(self, coef: Array, image: Array) -> np.ndarray:
        return np.maximum(self.empty + inner(coef, image / 2 - self.cross), 0.0)

    def take(self, keep: np.ndarray) -> Self:
        kept = super().take(keep)
        kept.cross, kept.empty = pick(self.cross, keep), self.empty[keep]
        return kept
