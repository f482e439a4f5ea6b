"""One norm for each of several tensors, which lie along a first axis."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any, Self

import numpy as np

from tenreg.numerics.arrays import Array, Axes, inner, largest, namespace, per_problem, total
from tenreg.penalties.base import Penalty, Resolved
from tenreg.penalties.l1 import L1
from tenreg.penalties.low_rank import LowRank
from tenreg.penalties.ties import Ties


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Stacked(Resolved, LowRank):
    """The sum of each part's norm of its own tensor, which has the given `shape`."""

    parts: tuple[Penalty, ...]
    shape: Axes

    def _each(self, T: Array) -> Iterable[tuple[Penalty, Array]]:
        return zip(self.parts, namespace(T).unstack(T, axis=1), strict=True)

    def _largest(self, G: Array, duals: Callable[[Penalty, Array], Array]) -> Array:
        return per_problem(np.max([largest(duals(*pair)) for pair in self._each(G)], axis=0), G)

    def values(self, T: Array) -> Array:
        return per_problem(np.sum([total(part.values(own)) for part, own in self._each(T)], 0), T)

    def duals(self, G: Array) -> Array:
        return self._largest(G, lambda part, own: part.duals(own))

    def quick_duals(self, G: Array) -> Array:
        return self._largest(G, lambda part, own: part.quick_duals(own))

    def duals_beyond(self, G: Array, alpha: Array) -> Array:
        return self._largest(G, lambda part, own: part.duals_beyond(own, alpha[:, 0, ...]))

    def shrink(self, T: Array, step: Array) -> Array:
        shrunk = [part.shrink(own, step[:, 0, ...]) for part, own in self._each(T)]
        return namespace(T).stack(shrunk, axis=1)

    @cached_property
    def _terms(self) -> tuple[Penalty, ...]:
        nothing = L1(weights=0).resolve(self.shape)
        rows = zip_longest(*(part.terms(len(self.shape)) for part in self.parts), fillvalue=nothing)
        return tuple(replace(self, parts=row) for row in rows)

    def terms(self, ndim: int) -> tuple[Penalty, ...]:
        return self._terms

    def null_space(self, shape: Axes) -> Ties | None:
        nulls = [part.null_space(self.shape) for part in self.parts]
        nothing = Ties.apart(np.zeros(self.shape, bool))
        return Ties.stacked([null or nothing for null in nulls]) if any(nulls) else None

    def ties(self, T: np.ndarray) -> Ties | None:
        ties = [part.ties(own) for part, own in zip(self.parts, T, strict=True)]
        if not any(ties):
            return None
        return Ties.stacked([own or Ties.apart(t != 0) for own, t in zip(ties, T, strict=True)])

    def masked(self, present: np.ndarray) -> Self:
        return replace(self, parts=tuple(part.masked(present) for part in self.parts))

    def even_axes(self) -> Axes:
        return tuple(axis for part in self.parts for axis in part.even_axes())

    def low_rank(self) -> LowRank | None:
        return self if self._families else None

    @cached_property
    def _families(self) -> dict[int, tuple[LowRank, slice]]:
        """The parts of low rank, and where each one's ranks are in a vector of all."""
        families, end = {}, 0
        for at, part in enumerate(self.parts):
            if family := part.low_rank():
                first, end = end, end + family.rank_count(self.shape)
                families[at] = family, slice(first, end)
        return families

    def rank_count(self, shape: Axes) -> int:
        return max(span.stop for _, span in self._families.values())

    def freedom(self, shape: Axes, ranks: np.ndarray) -> np.ndarray:
        each = [own.freedom(self.shape, ranks[:, span]) for own, span in self._families.values()]
        return np.sum(each, axis=0)

    def unranked(self, T: np.ndarray) -> int:
        sparse = [
            pair
            for at, pair in enumerate(zip(self.parts, T, strict=True))
            if at not in self._families
        ]
        return sum((part.ties(own) or Ties.apart(own != 0)).count for part, own in sparse)

    def truncate(self, T: Array, ranks: np.ndarray) -> Array:
        parts = list(namespace(T).unstack(T, axis=1))
        for at, (family, span) in self._families.items():
            parts[at] = family.truncate(parts[at], ranks[:, span])
        return namespace(T).stack(parts, axis=1)

    def ladder(self, T: np.ndarray) -> np.ndarray:
        # The parts' own rungs are merged by how much each explains for a parameter.
        moves: list[tuple[Any, ...]] = []
        for at, (family, span) in self._families.items():
            rungs = family.ladder(T[at])
            kept = family.truncate(np.repeat(T[None, at], len(rungs), axis=0), rungs)
            prices = np.maximum(np.diff(family.freedom(self.shape, rungs), prepend=0), 1)
            gains = np.minimum.accumulate(np.diff(inner(kept, kept), prepend=0) / prices)
            moves += [
                (gain, span, own) for gain, own in zip(gains, rungs, strict=True) if own.any()
            ]
        ladder = np.zeros((len(moves) + 1, self.rank_count(self.shape)), dtype=int)
        for at, (_, span, ranks) in enumerate(sorted(moves, key=lambda move: -move[0])):
            ladder[at + 1 :, span] = ranks
        return ladder

    def __repr__(self) -> str:
        return f"Latent({', '.join(map(repr, self.parts))})"
