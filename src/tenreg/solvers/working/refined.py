"""Iterative refinement: float32 products for least squares at any tolerance.

Their rounding error is a share of what they multiply. So they multiply only the way from a point
whose gradient is known in float64.
"""

from collections.abc import Callable, Iterator
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from tenreg.numerics.arrays import Array, inner, like, to_double
from tenreg.problem.smooth import Smooth


class Checkpoint(NamedTuple):
    """Each problem's coefficients, with minus the gradient and the value there, in float64."""

    coef: np.ndarray
    correlation: np.ndarray
    value: np.ndarray

    def take(self, keep: np.ndarray) -> Checkpoint:
        """Return a copy of some of the problems."""
        return Checkpoint(*(part[keep] for part in self))

    def put(self, where: np.ndarray, other: Checkpoint) -> None:
        """Undo `take`."""
        for own, new in zip(self, other, strict=True):
            own[where] = new

    def reduced(self, reduce: Callable[[np.ndarray], np.ndarray]) -> Checkpoint:
        """Return the same on a working set, outside which the coefficients are zero."""
        return Checkpoint(reduce(self.coef), reduce(self.correlation), self.value)


class RefinedSmooth(Smooth):
    """Iterates in float64 through the normal equations of a `rough` smooth part in float32."""

    def __init__(self, rough: Smooth, known: Checkpoint) -> None:
        self.rough, self.known, self.reference = rough, known, to_double(rough.reference)
        self.design, self.width, self.folds = rough.design, rough.width, rough.folds
        self.grams, self.floor = rough.grams, rough.floor

    def image(self, coef: Array) -> Array:
        return to_double(self.rough.image(like(coef, self.rough.reference)))

    def image_at(self, coef: Array) -> Array:
        return self.image(coef - self.known.coef)

    def correlation(self, coef: Array, image: Array, rough: bool = False) -> Array:
        return self.known.correlation - image

    def curvature(self, change: Array, image: Array) -> np.ndarray:
        return inner(change, image)

    def value(self, coef: Array, image: Array) -> np.ndarray:
        rise = inner(coef - self.known.coef, image / 2 - self.known.correlation)
        return np.maximum(self.known.value + rise, 0.0)

    def block_hessians(self, blocks: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return self.rough.block_hessians(like(blocks, self.rough.reference))

    def take(self, keep: np.ndarray) -> Self:
        kept = copy(self)
        kept.rough, kept.known = self.rough.take(keep), self.known.take(keep)
        kept.folds = kept.rough.folds
        return kept
