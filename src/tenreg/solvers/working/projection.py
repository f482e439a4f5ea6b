"""A constraint in place of a penalty: the same descent then refits on a fixed structure."""

from copy import copy
from typing import Self

import numpy as np

from tenreg.numerics.arrays import Array, inner, like, to_double
from tenreg.penalties.face import Face
from tenreg.problem.smooth import Smooth
from tenreg.solvers.working.layout import Layout
from tenreg.solvers.working.regularizer import Regularizer


class Projection(Regularizer):
    """Keeps each problem on its `face`.

    There is no certificate; the gap is the share of the loss that one more step would remove.
    """

    # Tensors of fixed rank are no convex set, and bolder steps can jump between its valleys.
    drag = 3.0
    step_growth = 1.05
    overshoot = 1.0

    def __init__(self, face: Face, curvature: float, metric: Array, layout: Layout) -> None:
        self.face, self.curvature, self.metric, self.layout = face, float(curvature), metric, layout
        # The nearest tensor of given Tucker ranks is only found roughly.
        self.patience = 8 if face.ranks else np.inf

    def step(self, point: Array, lengths: np.ndarray) -> Array:
        return self.layout.flat(self.face.project(self.layout.tensor(point)))

    def final_step(self, point: Array, lengths: np.ndarray) -> Array:
        return self.layout.flat(self.face.land(self.layout.tensor(to_double(point))))

    def gaps(self, smooth: Smooth, coef: Array, image: Array, correlation: Array) -> np.ndarray:
        curvature = self.curvature * like(1.0 if self.metric is None else self.metric, coef)
        move = self.step(coef + correlation / curvature, np.zeros(0)) - coef
        size = smooth.value(coef, image) + 1e-12 * inner(curvature * coef, coef)
        return inner(curvature * move, move) / np.where(size > 0, size, 1.0)

    def take(self, keep: np.ndarray) -> Self:
        kept = copy(self)
        kept.face = self.face.take(keep)
        return kept
