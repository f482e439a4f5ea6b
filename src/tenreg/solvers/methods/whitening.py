"""Steps that undo the correlation inside blocks, for sums of Euclidean norms.

Neighbouring entries of a fiber or slice correlate much as they do in every other one. So one small
covariance matrix serves as the metric of all blocks, and a rotation makes it diagonal without
changing any block's norm.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tenreg.numerics.arrays import Array, at_least, divide, is_single, like, namespace
from tenreg.penalties.block import BlockPenalty
from tenreg.problem.problem import Problem
from tenreg.solvers.working.regularizer import NormTerm

LARGEST_BLOCK = 1024
SAMPLES_PER_COLUMN = 20
# Below this condition number, plain steps do as well.
WORTH_WHITENING = 6
SHRINKAGE = 0.05


@dataclass(frozen=True)
class Whitening:
    """The eigenvalues, of mean one, and eigenvectors of the covariance within a block."""

    values: np.ndarray
    vectors: np.ndarray

    @cached_property
    def matrices(self) -> tuple[np.ndarray, np.ndarray]:
        """The covariance and its inverse."""
        vectors = self.vectors
        return (vectors * self.values) @ vectors.T, (vectors / self.values) @ vectors.T

    @classmethod
    def estimate(cls, problem: Problem, members: np.ndarray) -> Whitening | None:
        """Pool a sample of rows over the blocks, whose columns `members` lists."""
        (count, size), rows = members.shape, np.flatnonzero(problem.loss.folds.weights)
        if not 1 < size <= min(LARGEST_BLOCK, len(rows) * count / 4):
            return None
        wanted = 16 + SAMPLES_PER_COLUMN * max(size, 100) // count
        sample = problem.design.rows(rows[:: max(1, len(rows) // wanted)])
        if problem.loss.free.shape[2]:
            sample -= sample.mean(axis=0)
        if problem.multiplier is not None:
            sample *= problem.multiplier[..., 0].mean(axis=0)
        sample = sample.take(members, axis=1)
        sample = divide(sample, np.sqrt(np.mean(sample**2, axis=(0, 2), keepdims=True)))
        flat = sample.reshape(-1, size)
        values, vectors = np.linalg.eigh(flat.T @ flat)
        values = values + SHRINKAGE * max(np.median(values), 1e-4 * values[-1])
        return (
            cls(values / values.mean(), vectors)
            if values[-1] > WORTH_WHITENING * values[0]
            else None
        )


class WhitenedTerm(NormTerm):
    """A sum of Euclidean norms, stepping in the metric of a `Whitening`."""

    def __init__(self, norm: NormTerm, whitening: Whitening, reference: Array) -> None:
        super().__init__(norm.penalty, norm.layout, norm.alphas, norm.empty, norm.needs_ridge)
        self.whitening = whitening
        self.forth, self.back, self.vectors = (
            like(matrix, reference) for matrix in (*whitening.matrices, whitening.vectors)
        )

    @staticmethod
    def _times(matrix: Array, coef: Array) -> Array:
        xp, size = namespace(coef), matrix.shape[0]
        if coef.shape[2] == 1:
            return xp.reshape(xp.reshape(coef, (-1, size)) @ matrix.T, coef.shape)
        return xp.reshape(matrix @ xp.reshape(coef, (-1, size, coef.shape[2])), coef.shape)

    def precondition(self, direction: Array) -> Array:
        return self._times(self.back, super().precondition(direction))

    def measure(self, change: Array) -> Array:
        return self._times(self.forth, super().measure(change))

    def step(self, point: Array, lengths: np.ndarray) -> Array:
        assert isinstance(self.penalty, BlockPenalty)
        xp, values = namespace(point), self.whitening.values
        vectors = self.vectors if is_single(point) else like(self.whitening.vectors, point)
        blocks = point.shape[1] // len(values)
        curvatures = self.layout.column_tensor(like(np.tile(values, blocks), point))
        pulled = self.layout.tensor(self._times(vectors.T, point)) * curvatures
        level, inside = (
            self.penalty.weigh(self.levels(pulled, lengths)),
            self.penalty.within_block(pulled),
        )
        # Each block's new length solves |pulled / (curvatures * length + level)| = 1. The inverse
        # of that norm is nearly linear in the length, so Newton's method needs a few steps.
        squares = pulled * pulled
        excess = at_least(xp.sqrt(xp.sum(squares, axis=inside, keepdims=True)) - level, 0.0)
        length, alive = excess / float(values[-1]), xp.sign(excess)
        level = level + (1 - alive)
        for _ in range(30):
            inverse = 1 / (curvatures * length + level)
            terms = squares * inverse * inverse
            size = xp.sum(terms, axis=inside, keepdims=True)
            slope = xp.sum(terms * inverse * curvatures, axis=inside, keepdims=True)
            change = alive * divide(size * (xp.sqrt(size) - 1), slope)
            length = at_least(length + change, 0.0)
            if xp.all(
                abs(change)
                <= (1e-3 if is_single(point) else 1e-8) * length + 1e-6 * is_single(point) * level
            ):
                break
        return self._times(
            vectors, self.layout.flat(pulled * length / (curvatures * length + level))
        )
