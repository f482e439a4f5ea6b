"""Constraints that scaling keeps: symmetry, and signs."""

from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod

import numpy as np

from tenreg.numerics.arrays import Array, Axes, at_least, inner, namespace, per_problem, take
from tenreg.penalties.base import Resolved
from tenreg.penalties.structure import Structure
from tenreg.penalties.ties import Ties

type Pairs = tuple[tuple[int, int], ...]


def barrier(T: Array, nearest: Array) -> Array:
    """Return infinity for each tensor that is further than rounding from the `nearest` allowed."""
    outside = T - nearest
    return per_problem(np.where(inner(outside, outside) > 1e-12 * inner(T, T), np.inf, 0.0), T)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Cone(Resolved):
    """Tensors that are symmetric in some `pairs` of axes, and not negative unless it `is_signed`.

    As a term of a sum it costs nothing, and its proximal map is the projection.

    Attributes
    ----------
    images : tuple of tuple of int, or None
        For tensors that stack parts: the part that each one mirrors, for each pair.
    on_sum : bool
        For such tensors: whether the constraint is on the parts' sum instead.
    """

    pairs: Pairs = ()
    is_signed: bool = True
    images: tuple[Axes, ...] | None = None
    on_sum: bool = False

    def mirrored(self, T: Array, which: int) -> Array:
        """Return a batch with one of the pairs of axes swapped."""
        order, skipped = list(range(T.ndim)), 1 if self.images is None else 2
        first, second = (axis + skipped for axis in self.pairs[which])
        order[first], order[second] = second, first
        T = namespace(T).permute_dims(T, tuple(order))
        return T if self.images is None else take(T, np.array(self.images[which]), axis=1)

    def project(self, T: Array) -> Array:
        """Return the nearest tensors in the cone."""
        whole = nearest = namespace(T).sum(T, axis=1) if self.on_sum else T
        for which in range(len(self.pairs)):
            nearest = (nearest + self.mirrored(nearest, which)) / 2
        nearest = nearest if self.is_signed else at_least(nearest, 0.0)
        return T + (nearest - whole)[:, None, ...] / T.shape[1] if self.on_sum else nearest

    def lines(self, shape: Axes) -> Ties:
        """Return the entries that symmetry ties together."""
        return _lines(self, shape)

    def described(self, structure: Structure, T: np.ndarray) -> Structure:
        """Add the symmetry to a tensor's structure, unless a mask has broken it."""
        if not self.pairs or not all(np.array_equal(T, T.swapaxes(*pair)) for pair in self.pairs):
            return structure
        if structure.plateaus is not None:
            structure = Structure.of_plateaus(T, Ties(structure.plateaus) & self.lines(T.shape))
        return replace(structure, mirrors=self.pairs)

    def constraint(self) -> Cone:
        return self

    def ties(self, T: np.ndarray) -> Ties | None:
        return self.lines(T.shape) & Ties.apart(T != 0) if self.pairs and not self.on_sum else None

    def values(self, T: Array) -> Array:
        return per_problem(np.zeros(T.shape[0]), T)

    def duals(self, G: Array) -> Array:
        return self.values(G)

    def shrink(self, T: Array, step: Array) -> Array:
        return self.project(T)


@dataclass(frozen=True)
class Region:
    """A cone in the place of a problem's `Subspace`, for fits without a norm."""

    cone: Cone
    shape: Axes

    @property
    def is_linear(self) -> bool:
        """Whether it is a subspace."""
        return self.cone.is_signed

    def reduce(self, T: Array) -> Array:
        """Return the nearest tensors in the cone. They are their own coordinates."""
        return self.cone.project(namespace(T).reshape(T, (-1, *self.shape)))

    def expand(self, coordinates: Array) -> Array:
        """Return the tensors that have these coordinates."""
        return coordinates


@lru_cache(maxsize=4)
def _lines(cone: Cone, shape: Axes) -> Ties:
    index, pairs = np.arange(prod(shape)), [np.zeros((0, 2), int)]
    for which in range(0 if cone.on_sum else len(cone.pairs)):
        pairs.append(
            np.column_stack([index, cone.mirrored(index.reshape(1, *shape), which).ravel()])
        )
    return Ties.joined(np.vstack(pairs), np.ones(shape, bool))
