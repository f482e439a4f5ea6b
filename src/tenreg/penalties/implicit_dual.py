"""Dual norms that have no formula, found from the proximal map."""

from abc import abstractmethod

from tenreg.numerics.arrays import Array, divide, is_single, namespace, sum_squares
from tenreg.penalties.base import Penalty


class ImplicitDual(Penalty):
    """A norm whose dual norm is the smallest step at which its proximal map gives zero."""

    @abstractmethod
    def rough_duals(self, G: Array) -> Array:
        """Bound each block's dual norm from above, within a modest factor."""

    def duals_beyond(self, G: Array, alpha: Array) -> Array:
        # G minus its proximal map lies in the dual ball; the triangle inequality does the rest.
        return alpha + self.rough_duals(self.shrink(G, alpha))

    def duals(self, G: Array) -> Array:
        # The length of the proximal map is convex in the step, so Newton's method rises to its
        # root.
        xp, inside, accuracy = namespace(G), self.within_block(G), 1e-6 if is_single(G) else 1e-14
        rest, excess = G, self.rough_duals(G)
        step = xp.zeros_like(excess)
        for _ in range(60):
            step = step + divide(sum_squares(rest, inside), self.values(rest))
            rest = self.shrink(G, step)
            excess = self.rough_duals(rest)
            if xp.all(excess <= accuracy * step):
                break
        return step + excess
