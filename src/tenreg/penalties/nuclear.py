"""The nuclear norm of slices or of an unfolding."""

from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np

from tenreg.numerics.arrays import Array, Axes, merge_axes, namespace, split_axes
from tenreg.numerics.spectral import (
    numerical_rank,
    shrink_singular_values,
    shrinkage_root,
    singular_values,
    spectral_norms,
    svd,
    truncate_singular_values,
)
from tenreg.penalties.axes import Names, in_batch, others, positions
from tenreg.penalties.block import BlockPenalty
from tenreg.penalties.low_rank import LowRank, ladder_of_spectra
from tenreg.penalties.structure import Structure


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Nuclear(BlockPenalty, LowRank):
    """The nuclear norm of the `rows` x `cols` matrix, summed over the remaining axes.

    Parameters
    ----------
    rows : axis or tuple of axes
    cols : axis or tuple of axes, optional
        All other axes by default, which gives one unfolding. ``Nuclear(rows=0, cols=1)`` asks for
        low-rank slices ``T[:, :, k]``.
    weights : array, optional
        One weight per matrix, with the shape of the remaining axes.
    """

    rows: Any
    cols: Any = None

    has_shrink_root = True

    def resolve(self, shape: Axes, names: Names = None) -> Self:
        ndim = len(shape)
        rows = positions(self.rows, ndim, names)
        cols = others(rows, ndim) if self.cols is None else positions(self.cols, ndim, names)
        if set(rows) & set(cols):
            raise ValueError(f"{self!r} uses an axis for both rows and columns.")
        return self.resolved(shape, others(rows + cols, ndim), rows=rows, cols=cols)

    def block_axes(self, ndim: int) -> Axes:
        return others(self.rows + self.cols, ndim)

    def _groups(self, T: Array) -> tuple[Axes, Axes, Axes]:
        return (0, *in_batch(self.block_axes(T.ndim - 1))), in_batch(self.rows), in_batch(self.cols)

    def _matrices(self, T: Array) -> Array:
        return merge_axes(T, self._groups(T))

    def _block_shape(self, T: Array) -> Axes:
        inside = self.within_block(T)
        return tuple(1 if axis in inside else size for axis, size in enumerate(T.shape))

    def norms(self, T: Array) -> Array:
        xp = namespace(T)
        return xp.reshape(xp.sum(singular_values(self._matrices(T)), axis=1), self._block_shape(T))

    def dual_norms(self, G: Array) -> Array:
        return namespace(G).reshape(spectral_norms(self._matrices(G)), self._block_shape(G))

    def threshold(self, T: Array, level: Array) -> Array:
        xp = namespace(T)
        levels = xp.reshape(xp.broadcast_to(level, self._block_shape(T)), (-1,))
        shrunk = shrink_singular_values(self._matrices(T), levels)
        return split_axes(shrunk, self._groups(T), T.shape)

    def shrink_root(self, T: np.ndarray, step: float, directions: np.ndarray) -> np.ndarray:
        levels = self.weigh(np.full(self._block_shape(T), step)).ravel()
        matrices, changes = self._matrices(T), self._matrices(directions)
        changes = changes.reshape(len(directions), *matrices.shape)
        alive = np.flatnonzero(np.linalg.norm(matrices, axis=(1, 2)) > levels)
        parts = [shrinkage_root(matrices[at], levels[at], changes[:, at]) for at in alive]
        return np.hstack([np.zeros((len(directions), 0)), *parts])

    def structure(self, T: np.ndarray, atoms: np.ndarray | None = None) -> Structure:
        axes = self.block_axes(T.ndim)
        left, values, right = svd(self._matrices(T[None]))
        ranks = numerical_rank(values).reshape([T.shape[axis] for axis in axes])
        factors = {
            index: (left[at, :, :rank], values[at, :rank], right[at, :rank].T)
            for at, (index, rank) in enumerate(np.ndenumerate(ranks))
            if rank
        }
        return Structure("matrix", axes, np.asarray(ranks > 0), ranks, factors)

    def low_rank(self) -> LowRank:
        return self

    def ladder(self, T: np.ndarray) -> np.ndarray:
        return ladder_of_spectra(singular_values(self._matrices(T[None])))

    def truncate(self, T: Array, ranks: np.ndarray) -> Array:
        nearest = truncate_singular_values(self._matrices(T), ranks.ravel())
        return split_axes(nearest, self._groups(T), T.shape)

    def rank_count(self, shape: Axes) -> int:
        return prod(shape) // prod(self._sides(shape))

    def freedom(self, shape: Axes, ranks: np.ndarray) -> np.ndarray:
        sides = self._sides(shape)
        ranks = np.minimum(ranks, min(sides))
        return np.sum(ranks * (sum(sides) - ranks), axis=1)

    def _sides(self, shape: Axes) -> list[int]:
        return [prod(shape[axis] for axis in side) for side in (self.rows, self.cols)]

    def width_bound(self, shape: Axes) -> float:
        return self.width_of_blocks(shape, np.sqrt(self._sides(shape)).sum())

    def compatibility(self, T: np.ndarray) -> float:
        ranks = numerical_rank(singular_values(self._matrices(T[None])))
        largest_ranks = np.minimum(2 * ranks, min(self._sides(T.shape)))
        return self.compatibility_of_blocks(largest_ranks.reshape(self._block_shape(T[None])))

    def split(self, T: np.ndarray, D: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = pinch(self._matrices(T[None]), self._matrices(D[None]))
        model, complement = (split_axes(p, self._groups(T[None]), (1, *T.shape))[0] for p in parts)
        return model, complement


def pinch(
    T: np.ndarray, D: np.ndarray, reference: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the parts of matrices `D` inside, and outside, both singular subspaces of `T`."""
    left, values, right = svd(T)
    kept = np.arange(values.shape[-1]) < numerical_rank(values, reference)[:, None]
    left, right = left * kept[:, None, :], right * kept[:, :, None]
    inside = left @ (left.mT @ D)
    outside = D - inside
    return inside @ right.mT @ right, outside - outside @ right.mT @ right
