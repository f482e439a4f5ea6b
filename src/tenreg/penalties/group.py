"""The group lasso's norm, over fibers, slices or any other blocks."""

from dataclasses import dataclass
from math import exp, lgamma, log, pi, prod
from typing import Any, Self

import numpy as np

from tenreg.numerics.arrays import (
    Array,
    Axes,
    at_least,
    divide,
    merge_axes,
    namespace,
    split_axes,
    sum_squares,
)
from tenreg.numerics.lq import conjugate_exponent, lq_norms, shrink_lq
from tenreg.penalties.axes import Names, in_batch, others, positions
from tenreg.penalties.block import BlockPenalty


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Group(BlockPenalty):
    """One l_q norm for each index of the axes `per`, summed: few fibers or slices matter.

    Parameters
    ----------
    per : axis or tuple of axes
        ``per=2`` selects slices ``T[:, :, k]``; ``per=(1, 2)`` selects fibers ``T[:, j, k]``.
    q : float, default 2
        Any exponent above 1, infinity included.
    weights : array, optional
        One weight per group, with the shape of the axes `per`. There is no hidden factor for a
        group's size. Zero leaves a group unpenalized.
    """

    per: Any
    q: float = 2

    is_absolute = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.q > 1:
            raise ValueError(f"Group needs q above 1, not {self.q}; for q = 1 use L1().")

    def resolve(self, shape: Axes, names: Names = None) -> Self:
        per = positions(self.per, len(shape), names)
        return self.resolved(shape, per, per=tuple(sorted(per)))

    def block_axes(self, ndim: int) -> Axes:
        return self.per

    @property
    def is_euclidean(self) -> bool:
        return self.q == 2

    def norms(self, T: Array) -> Array:
        return lq_norms(T, self.q, self.within_block(T))

    def dual_norms(self, G: Array) -> Array:
        return lq_norms(G, conjugate_exponent(self.q), self.within_block(G))

    def threshold(self, T: Array, level: Array) -> Array:
        xp, inside = namespace(T), self.within_block(T)
        if self.is_euclidean:
            norms = xp.sqrt(sum_squares(T, inside))
            return T * divide(at_least(norms - level, 0.0), norms)
        groups = ((0, *in_batch(self.per)), inside)
        blocks = tuple(np.where(np.isin(range(T.ndim), inside), 1, T.shape).tolist())
        levels = merge_axes(xp.broadcast_to(level, blocks), groups)
        return split_axes(shrink_lq(merge_axes(T, groups), self.q, levels), groups, T.shape)

    def _group_size(self, shape: Axes) -> int:
        return prod(shape[axis] for axis in others(self.per, len(shape)))

    def width_bound(self, shape: Axes) -> float:
        size, power = self._group_size(shape), conjugate_exponent(self.q)
        # Jensen's inequality, with the normal distribution's absolute moment of that power.
        log_moment = power / 2 * log(2) + lgamma((power + 1) / 2) - log(pi) / 2
        mean = exp((log(size) + log_moment) / power)
        return self.width_of_blocks(shape, mean, lipschitz=size ** max(0, 1 / 2 - 1 / self.q))

    def compatibility(self, T: np.ndarray) -> float:
        stretch = self._group_size(T.shape) ** max(0, 2 / self.q - 1)
        return self.compatibility_of_blocks(stretch * (self.norms(T[None]) > 0))
