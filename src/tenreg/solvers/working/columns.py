"""Gathered columns, and what is computed from them once for all the problems that use them."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from tenreg.designs.base import Design
from tenreg.numerics.arrays import Array, like, namespace
from tenreg.numerics.cores import blas_takes_cores
from tenreg.problem.problem import Problem
from tenreg.solvers import costs

# The multiplications that make it worth waking the threads of BLAS.
LARGE_GRAM = 1e9


class Columns:
    """A copy of part of the design, with its folds' Gram matrices once they pay off."""

    def __init__(self, design: Design) -> None:
        self.design, self.grams = design, None
        self._spreads, self._along = np.zeros(0), None

    def extend(self, more: Design, most: int) -> None:
        """Append columns; there will never be more than `most`."""
        self.design = self.design.joined(more, most)

    def replace(self, gather: Callable[[], Design]) -> None:
        """Free the copy, and only then gather one that begins with the same columns."""
        del self.design
        self.design = gather()

    def wants_grams(self, problem: Problem, sides: int, steps: float) -> bool:
        """Say whether Gram matrices are cheaper for so many steps with so many right-hand sides."""
        width, folds = self.design.shape[1], problem.n_folds
        reference = self.design.reference
        size = 2 * folds * width**2 * namespace(reference).finfo(reference.dtype).bits / 8
        if size > problem.memory / 2:
            return False
        known = 0 if self.grams is None else self.grams.shape[1]
        return costs.grams_pay(self.design, folds, known, sides, steps)

    def along_free(self, loss: Any) -> Array:
        """Return each fold's inner products of the columns with the free terms' basis."""
        along, (_, width) = self._along, self.design.shape
        if along is None or along.shape[1] < width:
            basis = like(loss.roots * loss.free_basis[0][:, 0], self.design.reference)
            nothing = like(np.zeros((basis.shape[0], width, 0)), basis)
            self._along = along = self.design.adjoint(basis) if basis.shape[2] else nothing
        return along

    def updated_grams(self, loss: Any) -> Array:
        """Return the Gram matrices with the free terms projected out, adding new columns."""
        # Threads share this object, so the matrices are read once and replaced whole.
        xp, grams = namespace(self.design.reference), self.grams
        known = 0 if grams is None else grams.shape[1]
        if known < self.design.shape[1]:
            large = self.design.product_cost() * (self.design.shape[1] - known) > LARGE_GRAM
            with blas_takes_cores() if large else nullcontext():
                new = self.design.grams(loss.folds, known)
            if loss.free.shape[2]:
                along = self.along_free(loss)
                for fold in range(new.shape[0]):
                    new[fold, ...] -= along[fold, known:, :] @ along[fold, ...].T
            if grams is not None:
                new = xp.concat([xp.concat([grams, new[..., :known].mT], axis=2), new], axis=1)
            self.grams = new
        return self.grams

    def spreads(self, loss: Any) -> np.ndarray:
        """Return roughly each column's variance, from a sample of the rows."""
        if len(self._spreads) < self.design.shape[1]:
            self._spreads = self.design.rough_spreads(loss.folds.weights, loss.free.shape[2] > 0)
        return self._spreads
