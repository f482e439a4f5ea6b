"""Weighted sums of one norm over disjoint blocks."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tenreg.numerics.arrays import Array, Axes, divide, like
from tenreg.penalties.axes import block_weights
from tenreg.penalties.sums import Summable


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BlockPenalty(Summable):
    """A weighted sum of one norm over disjoint blocks.

    Subclasses state the norm of one block, without weights: `norms`, `dual_norms`, `threshold`.
    """

    weights: Any = None

    @abstractmethod
    def norms(self, T: Array) -> Array:
        """Return the norm of each block."""

    @abstractmethod
    def dual_norms(self, G: Array) -> Array:
        """Return the dual norm of each block."""

    @abstractmethod
    def threshold(self, T: Array, level: Array) -> Array:
        """Apply the proximal map of ``level * norm`` to each block."""

    def resolved(self, shape: Axes, blocks: Axes, **arguments: Any) -> Self:
        """Finish `resolve`: set `arguments`, and lay the weights along the axes `blocks`."""
        return replace(self, weights=block_weights(self.weights, blocks, shape), **arguments)

    def weigh(self, per_block: Array) -> Array:
        """Multiply by the weights."""
        return per_block if self.weights is None else per_block * like(self.weights, per_block)

    def unweigh(self, per_block: Array) -> Array:
        """Divide by the weights, giving zero where they are zero."""
        if self.weights is None:
            return per_block
        return divide(per_block, like(self.weights, per_block))

    def values(self, T: Array) -> Array:
        return self.weigh(self.norms(T))

    def duals(self, G: Array) -> Array:
        return self.unweigh(self.dual_norms(G))

    def shrink(self, T: Array, step: Array) -> Array:
        return self.threshold(T, self.weigh(step))

    def scaled(self, factor: float) -> Self:
        """Return `factor` times this penalty."""
        return replace(self, weights=factor * (1.0 if self.weights is None else self.weights))

    def unpenalized(self, shape: Axes) -> np.ndarray | None:
        if self.weights is None or self.weights.all():
            return None
        return np.broadcast_to(self.weights == 0, shape)

    def map_weights(self, change: Callable[[np.ndarray], np.ndarray]) -> Self:
        return self if self.weights is None else replace(self, weights=change(self.weights))

    def split(self, T: np.ndarray, D: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        active = self.norms(T[None])[0] > 0
        return D * active, D * ~active

    def decomposability(self, ndim: int) -> float:
        return 1.0

    def width_of_blocks(self, shape: Axes, mean: float, lipschitz: float = 1.0) -> float:
        """Finish `width_bound`, given the mean and Lipschitz constant of one block's dual norm."""
        count = np.prod([shape[axis] for axis in self.block_axes(len(shape))])
        lightest = 1.0 if self.weights is None else self.weights.min()
        # Gaussian concentration bounds how far the largest block exceeds the mean.
        width = mean + lipschitz * np.sqrt(2 * np.log(count))
        return float(width / lightest) if lightest else np.inf

    def compatibility_of_blocks(self, per_block: np.ndarray) -> float:
        """Finish `compatibility`, given each block's own constant."""
        return float(self.weigh(self.weigh(per_block.astype(float))).sum())
