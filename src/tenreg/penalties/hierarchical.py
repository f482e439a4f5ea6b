"""Nested groups along an ordered axis."""

from dataclasses import dataclass, replace
from typing import Any, Self

from tenreg.numerics.arrays import Array, Axes, at_least, divide, namespace, sum_squares
from tenreg.penalties.axes import Names, others, positions
from tenreg.penalties.block import BlockPenalty
from tenreg.penalties.implicit_dual import ImplicitDual


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Hierarchical(ImplicitDual, BlockPenalty):
    """The sum of the Euclidean norms of every tail ``T[k:]``: later entries vanish first.

    Parameters
    ----------
    along : axis
        The ordered axis, such as the lag.
    per : axis or tuple of axes, optional
        Each index of these axes has its own cut-off. All other axes by default; ``()`` gives one
        cut-off for the whole tensor.
    weights : array, optional
        One weight per index of the axes `per`.
    """

    along: Any
    per: Any = None

    is_absolute = True

    def resolve(self, shape: Axes, names: Names = None) -> Self:
        along = positions(self.along, len(shape), names)
        per = others(along, len(shape)) if self.per is None else self.per
        per = positions(per, len(shape), names)
        if len(along) != 1 or along[0] in per:
            raise ValueError(f"{self!r} needs one axis `along`, which is not among `per`.")
        return self.resolved(shape, per, along=along[0], per=tuple(sorted(per)))

    def block_axes(self, ndim: int) -> Axes:
        return self.per

    def selection_axes(self, ndim: int) -> Axes:
        return tuple(sorted((*self.per, self.along)))

    def _squares(self, T: Array) -> Array:
        """Return each block's sum of squares at every position along the axis."""
        return sum_squares(T, tuple(a for a in self.within_block(T) if a != self.along + 1))

    def norms(self, T: Array) -> Array:
        xp, axis = namespace(T), self.along + 1
        tails = xp.cumulative_sum(xp.flip(self._squares(T), axis=axis), axis=axis)
        return xp.sum(xp.sqrt(tails), axis=axis, keepdims=True)

    def dual_norms(self, G: Array) -> Array:
        return replace(self, weights=None).duals(G)

    def rough_duals(self, G: Array) -> Array:
        xp = namespace(G)
        return self.unweigh(xp.sqrt(xp.max(self._squares(G), axis=self.along + 1, keepdims=True)))

    def threshold(self, T: Array, level: Array) -> Array:
        # For nested groups, shrinking from the innermost outwards is exact (Jenatton et al. 2011).
        xp, axis = namespace(T), self.along + 1
        factors, tail = [], 0.0
        for squares in reversed(xp.unstack(self._squares(T), axis=axis)):
            norm = xp.sqrt(xp.expand_dims(squares, axis=axis) + tail**2)
            tail = at_least(norm - level, 0.0)
            factors.append(divide(tail, norm))
        products = [factors.pop()]
        while factors:
            products.append(products[-1] * factors.pop())
        return T * xp.concat(products, axis=axis)
