"""A constraint in place of a penalty: the same descent then refits on a fixed structure."""

from copy import copy
from typing import Self

import numpy as np

from tenreg.numerics.arrays import Array, inner, like, take
from tenreg.penalties.low_rank import LowRank
from tenreg.problem.smooth import Smooth
from tenreg.solvers.working.layout import Layout
from tenreg.solvers.working.regularizer import Regularizer


class Projection(Regularizer):
    """Keeps each problem on its `support` and, if there is a `family`, at its `ranks`.

    There is no certificate; the gap is the share of the loss that one more step would remove.
    """

    # Tensors of fixed rank are no convex set, and bolder steps can jump between its valleys.
    drag = 3.0
    step_growth = 1.05
    overshoot = 1.0

    def __init__(
        self,
        support: Array,
        curvature: float,
        metric: Array,
        layout: Layout,
        family: LowRank | None = None,
        ranks: np.ndarray | None = None,
    ) -> None:
        self.support, self.curvature, self.metric = support, float(curvature), metric
        self.layout, self.family, self.ranks = layout, family, ranks
        # The nearest tensor of given Tucker ranks is only found roughly.
        self.patience = np.inf if family is None else 8

    def step(self, point: Array, lengths: np.ndarray) -> Array:
        support = like(self.support, point)
        if self.family is None:
            return point * support
        assert self.ranks is not None
        nearest = self.family.truncate(self.layout.tensor(point * support), self.ranks)
        return self.layout.flat(nearest) * support

    def gaps(self, smooth: Smooth, coef: Array, image: Array, correlation: Array) -> np.ndarray:
        curvature = self.curvature * like(1.0 if self.metric is None else self.metric, coef)
        move = self.step(coef + correlation / curvature, np.zeros(0)) - coef
        size = smooth.value(coef, image) + 1e-12 * inner(curvature * coef, coef)
        return inner(curvature * move, move) / np.where(size > 0, size, 1.0)

    def take(self, keep: np.ndarray) -> Self:
        kept = copy(self)
        kept.support = take(self.support, keep)
        kept.ranks = None if self.ranks is None else self.ranks[keep]
        return kept
