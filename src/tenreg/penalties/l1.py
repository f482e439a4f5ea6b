"""The lasso's norm."""

from dataclasses import dataclass
from typing import Self

from tenreg.numerics.arrays import Array, Axes, namespace
from tenreg.penalties.axes import Names
from tenreg.penalties.base import BlockPenalty


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class L1(BlockPenalty):
    """The sum of absolute entries: few entries matter.

    Parameters
    ----------
    weights : array, optional
        One weight per entry; anything that broadcasts to the coefficients. Zero leaves an entry
        unpenalized.
    """

    def resolve(self, shape: Axes, names: Names = None) -> Self:
        return self.resolved(shape, self.block_axes(len(shape)))

    def block_axes(self, ndim: int) -> Axes:
        return tuple(range(ndim))

    def norms(self, T: Array) -> Array:
        return abs(T)

    def dual_norms(self, G: Array) -> Array:
        return abs(G)

    def threshold(self, T: Array, level: Array) -> Array:
        xp = namespace(T)
        return T - xp.minimum(xp.maximum(T, -level), level)
