"""The overlapped nuclear norm, and tensors of low Tucker rank."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tenreg.numerics.arrays import Array, Axes, like, merge_axes, namespace, split_axes, to_double
from tenreg.numerics.spectral import numerical_rank, svd
from tenreg.penalties.axes import Names, others, positions
from tenreg.penalties.base import Penalty
from tenreg.penalties.low_rank import LowRank
from tenreg.penalties.nuclear import Nuclear
from tenreg.penalties.overlap import Overlapping
from tenreg.penalties.structure import Structure
from tenreg.penalties.sums import Summable


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class OverlappedNuclear(Overlapping, Summable, LowRank):
    """The mean of the unfoldings' nuclear norms: low Tucker rank.

    `prox` is iterative. `dual_norm` is an upper bound, as a rule within 1e-6.

    Parameters
    ----------
    axes : tuple of axes, optional
        The axes to unfold along; all by default.
    weights : array, optional
        One factor per unfolding, applied before the mean.
    """

    axes: Any = None
    weights: Any = None

    def resolve(self, shape: Axes, names: Names = None) -> Penalty:
        axes = positions(range(len(shape)) if self.axes is None else self.axes, len(shape), names)
        weights = np.ones(len(axes)) if self.weights is None else self.weights
        if not axes or weights.shape != (len(axes),):
            raise ValueError(f"{self!r} needs at least one axis, and one weight per axis.")
        return replace(self, axes=axes, weights=weights)

    def terms(self, ndim: int) -> tuple[Penalty, ...]:
        return tuple(
            Nuclear(rows=(axis,), cols=others((axis,), ndim), weights=weight / len(self.axes))
            for axis, weight in zip(self.axes, self.weights, strict=True)
        )

    def low_rank(self) -> LowRank:
        return self

    def _decompose(self, T: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the core and factors of the higher-order SVD, cut to the exact ranks."""
        factors = []
        for axis in range(T.ndim):
            left, values, _ = svd(np.moveaxis(T, axis, 0).reshape(T.shape[axis], -1))
            cut = left[:, : numerical_rank(values)]
            factors.append(cut if axis in self.axes else np.eye(T.shape[axis]))
        for factor in factors:
            T = np.tensordot(T, factor, (0, 0))
        return T, factors

    def structure(self, T: np.ndarray, atoms: np.ndarray | None = None) -> Structure:
        core, factors = self._decompose(T)
        return Structure("tucker", (), np.array(T.any()), np.array(core.shape), factors, core)

    def ladder(self, T: np.ndarray) -> np.ndarray:
        if not T.any():
            return np.zeros((1, len(self.axes)), dtype=int)
        energy = self._decompose(T)[0] ** 2
        energy = energy.sum(axis=others(self.axes, T.ndim)).transpose(
            np.argsort(np.argsort(self.axes))
        )
        for axis in range(energy.ndim):
            energy = energy.cumsum(axis)
        # Axes rise in pairs or together too: a new rank-one term needs one more rank on each.
        single = np.eye(energy.ndim, dtype=int)
        moves = np.unique(np.minimum(single[:, None] + single, 1).reshape(-1, energy.ndim), axis=0)
        moves = np.vstack([moves, np.ones(energy.ndim, dtype=int)])
        rungs = [np.ones(energy.ndim, dtype=int)]
        while np.any(rungs[-1] < energy.shape):
            options = np.minimum(rungs[-1] + moves, energy.shape)
            options = options[np.any(options > rungs[-1], axis=1)]
            gain = energy[tuple(options.T - 1)] - energy[tuple(rungs[-1] - 1)]
            cost = self.freedom(T.shape, options) - self.freedom(T.shape, rungs[-1][None])
            rungs.append(options[np.argmax(gain / np.maximum(cost, 1))])
        return np.array(rungs)

    def rank_count(self, shape: Axes) -> int:
        return len(self.axes)

    def neighbours(self, shape: Axes, ranks: np.ndarray) -> np.ndarray:
        single = np.eye(len(ranks), dtype=int)
        near = np.vstack([ranks + single, ranks - single])
        return near[np.all((near >= 1) & (near <= np.take(shape, self.axes)), axis=1)]

    def freedom(self, shape: Axes, ranks: np.ndarray) -> np.ndarray:
        lengths = np.take(shape, self.axes)
        ranks = np.minimum(ranks, lengths)
        core = ranks.prod(axis=1) * (np.prod(shape) // lengths.prod())
        return core + np.sum(ranks * (lengths - ranks), axis=1)

    def truncate(self, T: Array, ranks: np.ndarray) -> Array:
        # A sequentially truncated higher-order SVD, then one round of orthogonal iteration.
        bases: dict[int, Array] = {}
        for at, axis in [*enumerate(self.axes)] * 2:
            reduced = T
            for other, basis in bases.items():
                reduced = reduced if other == axis else _mode_product(basis.mT, reduced, other)
            bases[axis] = _leading_vectors(merge_axes(reduced, _unfolding(T, axis)), ranks[:, at])
        reduced = _mode_product(bases[axis].mT, reduced, axis)
        for axis, basis in bases.items():
            reduced = _mode_product(basis, reduced, axis)
        return reduced


def _unfolding(T: Array, axis: int) -> tuple[Axes, Axes, Axes]:
    return (0,), (axis + 1,), others((0, axis + 1), T.ndim)


def _mode_product(matrices: Array, T: Array, axis: int) -> Array:
    shape = (*T.shape[: axis + 1], matrices.shape[1], *T.shape[axis + 2 :])
    return split_axes(matrices @ merge_axes(T, _unfolding(T, axis)), _unfolding(T, axis), shape)


def _leading_vectors(matrices: Array, ranks: np.ndarray) -> Array:
    """Return leading left singular vectors, padded with zero columns to the largest rank."""
    xp, double = namespace(matrices), to_double(matrices)
    if matrices.shape[1] > matrices.shape[2]:
        vectors = svd(double)[0]
    else:
        vectors = xp.flip(xp.linalg.eigh(double @ double.mT)[1], axis=-1)
    width = min(max(int(ranks.max()), 1), vectors.shape[2])
    return like(vectors[..., :width], matrices) * like(
        np.arange(width) < ranks[:, None, None], matrices
    )
