"""The lasso's norm."""

from dataclasses import dataclass
from math import log, prod, sqrt
from typing import Self

import numpy as np

from tenreg.numerics.arrays import Array, Axes, namespace
from tenreg.penalties.axes import Names
from tenreg.penalties.block import BlockPenalty


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class L1(BlockPenalty):
    """The sum of absolute entries: few entries matter.

    Parameters
    ----------
    weights : array, optional
        One weight per entry; anything that broadcasts to the coefficients. Zero leaves an entry
        unpenalized.
    """

    is_absolute = True

    def resolve(self, shape: Axes, names: Names = None) -> Self:
        return self.resolved(shape, self.block_axes(len(shape)))

    def block_axes(self, ndim: int) -> Axes:
        return tuple(range(ndim))

    @property
    def is_euclidean(self) -> bool:
        return True

    def norms(self, T: Array) -> Array:
        return abs(T)

    def dual_norms(self, G: Array) -> Array:
        return abs(G)

    def threshold(self, T: Array, level: Array) -> Array:
        xp = namespace(T)
        return T - xp.minimum(xp.maximum(T, -level), level)

    def width_bound(self, shape: Axes) -> float:
        # The largest absolute entry is the largest of twice as many signed ones.
        entries = prod(shape)
        return self.width_of_blocks(shape, sqrt(2 * log(2 * entries)), lipschitz=0.0)

    def compatibility(self, T: np.ndarray) -> float:
        return self.compatibility_of_blocks(T != 0)
