"""Sums of low-rank matrices, one per pair of axes."""

from dataclasses import dataclass, replace
from itertools import combinations
from math import prod, sqrt
from typing import Any, Self

import numpy as np

from tenreg.numerics.arrays import Array, Axes, namespace
from tenreg.numerics.spectral import (
    numerical_rank,
    shrink_singular_values,
    singular_values,
    spectral_norms,
    svd,
    truncate_singular_values,
)
from tenreg.penalties.axes import Names, in_batch, others
from tenreg.penalties.base import Penalty
from tenreg.penalties.cone import barrier
from tenreg.penalties.low_rank import LowRank, ladder_of_spectra
from tenreg.penalties.nuclear import pinch
from tenreg.penalties.structure import Structure


@dataclass(frozen=True)
class Subspace:
    """Orthonormal coordinates for the tensors of `shape` that are sums of centred matrices."""

    shape: Axes

    is_linear = True

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The pairs of axes, in the order (0, 1), (0, 2), ..., (1, 2), ..."""
        return list(combinations(range(len(self.shape)), 2))

    @property
    def stretch(self) -> np.ndarray:
        """How much longer each matrix is once repeated along the other axes."""
        return np.array([sqrt(prod(self.shape) / prod(self.sides(pair))) for pair in self.pairs])

    def sides(self, pair: tuple[int, int]) -> tuple[int, int]:
        """Return the shape of a pair's matrix."""
        return self.shape[pair[0]], self.shape[pair[1]]

    def matrices(self, coordinates: Array) -> list[Array]:
        """Cut rows of coordinates into one stack of matrices per pair."""
        xp, ends = namespace(coordinates), np.cumsum([prod(self.sides(p)) for p in self.pairs])
        return [
            xp.reshape(coordinates[:, end - prod(self.sides(pair)) : end], (-1, *self.sides(pair)))
            for pair, end in zip(self.pairs, ends.tolist(), strict=True)
        ]

    def join(self, matrices: list[Array]) -> Array:
        """Undo `matrices`."""
        xp = namespace(matrices[0])
        return xp.concat([xp.reshape(stack, (stack.shape[0], -1)) for stack in matrices], axis=1)

    def reduce(self, T: Array) -> Array:
        """Return the coordinates of each tensor's projection: its centred marginal sums."""
        T = namespace(T).reshape(T, (-1, *self.shape))
        sums = [_sum_over(T, in_batch(others(pair, len(self.shape)))) for pair in self.pairs]
        return self.join(
            [_centred(m) / s for m, s in zip(sums, self.stretch.tolist(), strict=True)]
        )

    def expand(self, coordinates: Array) -> Array:
        """Return the tensors that have these coordinates."""
        xp, parts = namespace(coordinates), []
        for pair, stack, stretch in zip(
            self.pairs, self.matrices(coordinates), self.stretch.tolist(), strict=True
        ):
            shape = (size if axis in pair else 1 for axis, size in enumerate(self.shape))
            parts.append(xp.reshape(stack / stretch, (-1, *shape)))
        return sum(parts[1:], parts[0])


def _sum_over(T: Array, axes: Axes) -> Array:
    if isinstance(T, np.ndarray):
        return np.einsum(T, range(T.ndim), others(axes, T.ndim))
    return namespace(T).sum(T, axis=axes) if axes else T


def _centred(stack: Array) -> Array:
    xp = namespace(stack)
    stack = stack - xp.mean(stack, axis=1, keepdims=True)
    return stack - xp.mean(stack, axis=2, keepdims=True)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PairNorm(Penalty, LowRank):
    """The pairwise norm in the coordinates of its subspace, where it separates by pair."""

    space: Subspace
    weights: Any

    def resolve(self, shape: Axes, names: Names = None) -> Self:
        return self

    def _weighted(self, T: Array) -> list[tuple[Array, float]]:
        weights = (self.weights / self.space.stretch).tolist()
        return list(zip(self.space.matrices(T), weights, strict=True))

    def values(self, T: Array) -> Array:
        xp = namespace(T)
        return sum(w * xp.sum(singular_values(m), axis=1)[:, None] for m, w in self._weighted(T))

    def duals(self, G: Array) -> Array:
        xp = namespace(G)
        duals = xp.stack([spectral_norms(m) / w for m, w in self._weighted(G)], axis=1)
        return xp.max(duals, axis=1, keepdims=True)

    def shrink(self, T: Array, step: Array) -> Array:
        # Centring comes first: thresholding keeps a centred matrix centred, so this is exact.
        levels = namespace(T).broadcast_to(step, (T.shape[0], 1))[:, 0]
        shrunk = [shrink_singular_values(_centred(m), w * levels) for m, w in self._weighted(T)]
        return self.space.join(shrunk)

    def low_rank(self) -> LowRank:
        return self

    def ladder(self, T: np.ndarray) -> np.ndarray:
        spectra = [singular_values(stack[0]) for stack in self.space.matrices(T[None])]
        longest = max(map(len, spectra))
        return ladder_of_spectra(np.array([np.pad(s, (0, longest - len(s))) for s in spectra]))

    def truncate(self, T: Array, ranks: np.ndarray) -> Array:
        stacks = enumerate(self.space.matrices(T))
        return self.space.join(
            [truncate_singular_values(_centred(m), ranks[:, k]) for k, m in stacks]
        )

    def rank_count(self, shape: Axes) -> int:
        return len(self.space.pairs)

    def freedom(self, shape: Axes, ranks: np.ndarray) -> np.ndarray:
        sides = np.array([self.space.sides(pair) for pair in self.space.pairs]) - 1
        ranks = np.minimum(ranks, sides.min(axis=1))
        return np.sum(ranks * (sides.sum(axis=1) - ranks), axis=1)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PairwiseNuclear(Penalty, LowRank):
    """Pairwise interactions: a sum of doubly centred low-rank matrices, one per pair of axes.

    The norm is the sum of their nuclear norms, and infinite for any other tensor. So the
    coefficients hold no main effects.

    Parameters
    ----------
    weights : array or "balanced", optional
        One positive weight per pair, in the order (0, 1), (0, 2), ..., (1, 2), ... ``"balanced"``
        takes the root of the number of times a matrix repeats in the tensor, which suits axes of
        unequal length.
    """

    weights: Any = None

    def resolve(self, shape: Axes, names: Names = None) -> Self:
        if len(shape) < 2:
            raise ValueError("PairwiseNuclear needs coefficients with at least two axes.")
        stretch = Subspace(shape).stretch
        weights = np.ones_like(stretch) if self.weights is None else self.weights
        if isinstance(weights, str) and weights == "balanced":
            weights = stretch
        if np.shape(weights) != stretch.shape or not np.all(weights > 0):
            raise ValueError(f"{self!r} needs 'balanced' or {len(stretch)} positive weights.")
        return replace(self, weights=weights)

    def subspace(self, shape: Axes) -> PairNorm:
        return PairNorm(space=Subspace(tuple(shape)), weights=self.weights)

    def values(self, T: Array) -> Array:
        norm = self.subspace(T.shape[1:])
        coordinates = norm.space.reduce(T)
        return barrier(T, norm.space.expand(coordinates)) + _spread(norm.values(coordinates), T)

    def duals(self, G: Array) -> Array:
        norm = self.subspace(G.shape[1:])
        return _spread(norm.duals(norm.space.reduce(G)), G)

    def shrink(self, T: Array, step: Array) -> Array:
        norm, step = self.subspace(T.shape[1:]), namespace(T).reshape(step, (-1, 1))
        return norm.space.expand(norm.shrink(norm.space.reduce(T), step))

    def structure(self, T: np.ndarray, atoms: np.ndarray | None = None) -> Structure:
        space = Subspace(T.shape)
        stacks = space.matrices(space.reduce(T[None]))
        components, factors = {}, {}
        for pair, stack, stretch in zip(space.pairs, stacks, space.stretch, strict=True):
            left, values, right = svd(stack[0])
            rank = numerical_rank(values, float(np.linalg.norm(T)))
            factors[pair] = left[:, :rank], values[:rank] / stretch, right[:rank].T
            components[pair] = stack[0] / stretch * (rank > 0)
        ranks = np.array([len(values) for _, values, _ in factors.values()])
        return Structure("pairwise", (), np.array(T.any()), ranks, factors, components=components)

    def low_rank(self) -> LowRank:
        return self

    def ladder(self, T: np.ndarray) -> np.ndarray:
        norm = self.subspace(T.shape)
        return norm.ladder(norm.space.reduce(T[None])[0])

    def truncate(self, T: Array, ranks: np.ndarray) -> Array:
        norm = self.subspace(T.shape[1:])
        return norm.space.expand(norm.truncate(norm.space.reduce(T), ranks))

    def rank_count(self, shape: Axes) -> int:
        return self.subspace(shape).rank_count(shape)

    def freedom(self, shape: Axes, ranks: np.ndarray) -> np.ndarray:
        return self.subspace(shape).freedom(shape, ranks)

    def _centred_geometry(self, shape: Axes) -> tuple[np.ndarray, np.ndarray]:
        """Return each pair's sides less the dimension lost to centring, and its weight there."""
        space = Subspace(shape)
        return np.array([space.sides(p) for p in space.pairs]) - 1, self.weights / space.stretch

    def width_bound(self, shape: Axes) -> float:
        sides, weights = self._centred_geometry(shape)
        means = np.sqrt(sides).sum(axis=1) / weights
        return float(means.max() + np.sqrt(2 * np.log(len(sides))) / weights.min())

    def compatibility(self, T: np.ndarray) -> float:
        sides, weights = self._centred_geometry(T.shape)
        ranks = np.asarray(self.structure(T).ranks)
        return float(weights**2 @ np.minimum(2 * ranks, sides.min(axis=1)))

    def split(self, T: np.ndarray, D: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        space, size = Subspace(T.shape), float(np.linalg.norm(T))
        stacks = space.matrices(space.reduce(np.stack([T, D])))
        parts = [np.concatenate(pinch(stack[:1], stack[1:], size)) for stack in stacks]
        model, complement = space.expand(space.join(parts))
        return model, complement

    def decomposability(self, ndim: int) -> float:
        return 1.0


def _spread(column: Array, T: Array) -> Array:
    return namespace(T).reshape(column, (-1,) + (1,) * (T.ndim - 1))
