"""Weighted sums of penalties."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Real
from typing import Any, Self

import numpy as np

from tenreg.numerics.arrays import Array, Axes, divide, like, namespace
from tenreg.penalties.axes import Names
from tenreg.penalties.base import Penalty, Resolved
from tenreg.penalties.implicit_dual import ImplicitDual
from tenreg.penalties.low_rank import LowRank
from tenreg.penalties.overlap import Overlapping
from tenreg.penalties.structure import Structure
from tenreg.penalties.ties import Ties

type Parts = tuple[tuple[float, Any], ...]


class Summable(Penalty):
    """A penalty whose `terms` can be scaled, so that it can be part of a `Sum`."""

    def absorb(self, parts: Parts) -> Parts:
        """Return the resolved parts of a sum, with those merged that this one can take in."""
        return parts

    def __add__(self, other: Penalty) -> Penalty:
        return Sum.of((1.0, self), (1.0, other)) if isinstance(other, Penalty) else NotImplemented

    def __mul__(self, factor: float) -> Penalty:
        return Sum.of((float(factor), self)) if isinstance(factor, Real) else NotImplemented

    __rmul__ = __mul__


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Sum(Overlapping, Summable):
    """``a * P + b * Q``: several structures at once, such as sparse and low-rank.

    Where each term groups the blocks of the one before (sparse-group; few slices, each of low
    rank), `prox` and `dual_norm` are exact. Otherwise `prox` is iterative and `dual_norm` is an
    upper bound, as a rule within 1e-6.
    """

    parts: tuple[tuple[float, Penalty], ...]

    @classmethod
    def of(cls, *parts: tuple[float, Penalty]) -> Sum:
        """Add up pairs of a factor and a penalty, flattening sums."""
        flat: list[tuple[float, Penalty]] = []
        for factor, penalty in parts:
            if not 0 <= factor < np.inf:
                raise ValueError(f"A penalty's factor must be finite and not negative: {factor}.")
            # A penalty that cannot be part of a sum refuses to be scaled.
            penalty = penalty if isinstance(penalty, Summable) else factor * penalty
            inner = penalty.parts if isinstance(penalty, Sum) else ((1.0, penalty),)
            flat += [(factor * own, part) for own, part in inner]
        return Sum(parts=tuple(flat))

    def resolve(self, shape: Axes, names: Names = None) -> Penalty:
        parts: Parts = tuple((factor, part.resolve(shape, names)) for factor, part in self.parts)
        parts = tuple(pair for pair in parts if pair[0]) or parts[:1]
        for _, part in parts:
            parts = part.absorb(parts)
        resolved = Sum(parts=parts)
        terms = [term.resolve(shape) for term in resolved.terms(len(shape))]
        if len(terms) == 1:
            return terms[0]
        ndim = len(shape)
        terms.sort(key=lambda term: (-len(term.block_axes(ndim)), term.is_euclidean))
        if not any(isinstance(term, Resolved) for term in terms) and all(
            outer.is_euclidean and set(outer.block_axes(ndim)) <= set(inner.block_axes(ndim))
            for inner, outer in pairwise(terms)
        ):
            return Nested(parts=tuple((1.0, term) for term in terms))
        return resolved

    def terms(self, ndim: int) -> tuple[Penalty, ...]:
        return tuple(
            term.scaled(factor)  # type: ignore[attr-defined]
            for factor, part in self.parts
            for term in part.terms(ndim)
        )

    def _telling_part(self) -> Penalty:
        """Return the part whose structure says most: a low-rank one, else the first."""
        return max((part for _, part in self.parts), key=lambda part: part.low_rank() is not None)

    def selection_axes(self, ndim: int) -> Axes:
        return tuple(sorted({axis for _, part in self.parts for axis in part.selection_axes(ndim)}))

    def low_rank(self) -> LowRank | None:
        return self._telling_part().low_rank()

    def structure(self, T: np.ndarray, atoms: np.ndarray | None = None) -> Structure:
        if self.low_rank():
            return self._telling_part().structure(T)
        tying = [part for _, part in self.parts if part.ties(T)]
        return tying[0].structure(T) if tying else super().structure(T)

    @property
    def is_absolute(self) -> bool:
        return all(part.is_absolute for _, part in self.parts)

    def ties(self, T: np.ndarray) -> Ties | None:
        return Ties.common(part.ties(T) for _, part in self.parts)

    def masked(self, present: np.ndarray) -> Self:
        return replace(self, parts=tuple((own, part.masked(present)) for own, part in self.parts))

    def even_axes(self) -> Axes:
        return tuple(axis for _, part in self.parts for axis in part.even_axes())

    def __repr__(self) -> str:
        return " + ".join(
            repr(part) if factor == 1 else f"{factor:g} * {part!r}" for factor, part in self.parts
        )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Nested(ImplicitDual, Sum):
    """Any norm, then Euclidean norms of ever larger blocks. Their proximal maps compose."""

    def resolve(self, shape: Axes, names: Names = None) -> Self:
        return self

    def terms(self, ndim: int) -> tuple[Penalty, ...]:
        return (self,)

    def block_axes(self, ndim: int) -> Axes:
        return self.parts[-1][1].block_axes(ndim)

    def unpenalized(self, shape: Axes) -> np.ndarray | None:
        return Sum(parts=self.parts).unpenalized(shape)

    def null_space(self, shape: Axes) -> Ties | None:
        return Penalty.null_space(self, shape)

    def map_weights(self, change: Callable[[np.ndarray], np.ndarray]) -> Self:
        return replace(self, parts=tuple((1.0, p.map_weights(change)) for _, p in self.parts))

    def values(self, T: Array) -> Array:
        xp, inside = namespace(T), self.within_block(T)
        return sum(xp.sum(part.values(T), axis=inside, keepdims=True) for _, part in self.parts)

    def shrink(self, T: Array, step: Array) -> Array:
        for _, part in self.parts:
            T = part.shrink(T, step)
        return T

    def rough_duals(self, G: Array) -> Array:
        # Each part takes a share of every entry in proportion to its weight there.
        xp, inside = namespace(G), self.within_block(G)
        weights = [like(part.weights, G) for _, part in self.parts]  # type: ignore[attr-defined]
        unit = divide(G, sum(weights[1:], weights[0]))
        duals = [
            xp.max(part.duals(unit * weight), axis=inside, keepdims=True)
            for (_, part), weight in zip(self.parts, weights, strict=True)
        ]
        return xp.max(xp.stack(duals), axis=0)

    def quick_duals(self, G: Array) -> Array:
        return self.duals(G)
