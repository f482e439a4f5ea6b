"""A norm on a cone, and infinite outside it, as the solvers see it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tenreg.numerics.arrays import Array, Axes, inner, total
from tenreg.penalties.base import Penalty, Resolved
from tenreg.penalties.cone import Cone, barrier
from tenreg.penalties.overlap import Overlapping
from tenreg.penalties.structure import Structure
from tenreg.penalties.ties import Ties
from tenreg.penalties.total_variation import Fused

# The share of a tensor that `without_traces` may drop.
TRACE = 1e-3


def is_mirror_image(one: Penalty, other: Penalty, shape: Axes, cone: Cone, which: int) -> bool:
    """Say whether swapping a pair of axes turns one norm into the other. A random tensor tells."""
    T = np.random.default_rng(0).standard_normal((1, *shape))
    sizes = total(one.values(T)), total(other.values(cone.mirrored(T, which)))
    return bool(np.allclose(*sizes, rtol=1e-13, atol=0))


def without_traces(norm: Penalty, T: np.ndarray) -> np.ndarray:
    """Drop the faint ranks or entries that a last projection on a cone has added to a tensor."""
    if (family := norm.low_rank()) is None:
        return T * (np.abs(T) > TRACE * np.abs(T).max())
    rungs = family.ladder(T)
    kept = family.truncate(np.repeat(T[None], len(rungs), axis=0), rungs)
    return kept[np.argmax(inner(kept - T, kept - T) <= TRACE**2 * np.vdot(T, T))]


def confined(norm: Penalty, cone: Cone, shape: Axes) -> Confined:
    """Return a resolved norm on a cone, with an exact proximal map where there is one."""
    is_exact = len(norm.terms(len(shape))) == 1 and not cone.on_sum
    swaps = range(len(cone.pairs))
    if is_exact and all(is_mirror_image(norm, norm, shape, cone, which) for which in swaps):
        if cone.is_signed or norm.is_absolute:
            return Composed(norm=norm, cone=cone, first=cone)
        if isinstance(norm, Fused):
            # Total variation's map is clipped afterwards, not before.
            first = replace(cone, is_signed=True)
            return Composed(norm=replace(norm, is_signed=False), cone=cone, first=first)
    if (cone.on_sum or not cone.is_signed) and norm.null_space(shape):
        raise ValueError(
            f"Under this constraint {norm!r} must leave nothing unpenalized. Add a small multiple "
            "of L1() to it, or raise its weights of zero."
        )
    return Split(norm=norm, cone=cone)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Confined(Resolved):
    """What does not depend on how the proximal map is found."""

    norm: Penalty
    cone: Cone

    def constraint(self) -> Cone:
        return self.cone

    def values(self, T: Array) -> Array:
        return self.norm.values(T) + barrier(T, self.cone.project(T))

    def null_space(self, shape: Axes) -> Ties | None:
        null = self.norm.null_space(shape)
        null = null & self.cone.lines(shape) if null and self.cone.pairs else null
        return null if null and null.count else None

    def ties(self, T: np.ndarray) -> Ties | None:
        return Ties.common([self.norm.ties(T), self.cone.ties(T)])

    def masked(self, present: np.ndarray) -> Self:
        # An entry stands for its mirror image too.
        return replace(self, norm=self.norm.masked(self.cone.project(1.0 * present[None])[0] > 0))

    def even_axes(self) -> Axes:
        return self.norm.even_axes()

    def selection_axes(self, ndim: int) -> Axes:
        return self.norm.selection_axes(ndim)

    def low_rank(self) -> Any:
        return self.norm.low_rank()

    def structure(self, T: np.ndarray, atoms: np.ndarray | None = None) -> Structure:
        return self.cone.described(self.norm.structure(T), T)

    def __repr__(self) -> str:
        return f"{self.norm!r} on {self.cone!r}"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Composed(Confined):
    """A norm whose proximal map, after projecting on the cone `first`, stays in the cone."""

    first: Cone

    @property
    def has_shrink_root(self) -> bool:
        return self.norm.has_shrink_root

    @property
    def has_plateaus(self) -> bool:
        return self.norm.has_plateaus

    def on_pieces(self, pieces: Ties) -> Penalty:
        return self.norm.on_pieces(pieces)

    def shrink(self, T: Array, step: Array) -> Array:
        # The last projection only removes rounding error.
        return self.cone.project(self.norm.shrink(self.first.project(T), step))

    def shrink_root(self, T: np.ndarray, step: float, directions: np.ndarray) -> np.ndarray:
        return self.norm.shrink_root(self.first.project(T), step, self.first.project(directions))

    def duals(self, G: Array) -> Array:
        return self.norm.duals(self.first.project(G))

    def quick_duals(self, G: Array) -> Array:
        return self.norm.quick_duals(self.first.project(G))

    def duals_beyond(self, G: Array, alpha: Array) -> Array:
        return self.norm.duals_beyond(self.first.project(G), alpha)

    def block_axes(self, ndim: int) -> Axes:
        return () if self.cone.pairs else self.norm.block_axes(ndim)

    def map_weights(self, change: Any) -> Self:
        return replace(self, norm=self.norm.map_weights(change))

    def unconstrained(self) -> Penalty | None:
        return self.norm if self.cone.is_signed and self.cone.images is None else None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Split(Confined, Overlapping):
    """Any other norm. The constraint is one more overlapping term."""

    def terms(self, ndim: int) -> tuple[Penalty, ...]:
        return *self.norm.terms(ndim), self.cone

    def structure(self, T: np.ndarray, atoms: np.ndarray | None = None) -> Structure:
        # Zeros and ties can hold together with the constraint exactly, but ranks cannot.
        clean = without_traces(self.norm, T) if self.low_rank() else T
        return self.cone.described(self.norm.structure(clean), T)
