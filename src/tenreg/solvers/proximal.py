"""Accelerated proximal gradient descent on many problems at once.

This is FISTA (Beck and Teboulle 2009) with restarts (O'Donoghue and Candes 2015) and step
lengths that follow the curvature each problem meets.
"""

import numpy as np

from tenreg.numerics.arrays import inner, like, namespace, per_problem
from tenreg.solvers.iterate import Iterates, Method
from tenreg.solvers.regularizer import Regularizer
from tenreg.solvers.rescale import block_factors, rescaling_cost
from tenreg.solvers.smooth import Smooth

# How many times its own cost to wait before the first rescaling, and after one that helped.
PATIENCE, EAGERNESS = 2.5, 0.7


class Proximal(Method):
    """Gradient steps on the smooth part, each followed by the penalty's proximal map."""

    per_problem = ("coef", "image", "last", "last_image", "curvature", "age")

    def __init__(self, smooth: Smooth, regularizer: Regularizer, start: Iterates) -> None:
        self.smooth, self.regularizer = smooth, regularizer
        self.coef = like(start.coef, smooth.reference)
        self.image = smooth.image(self.coef)
        xp = namespace(self.coef)
        self.last, self.last_image = xp.zeros_like(self.coef), xp.zeros_like(self.image)
        self.curvature, self.age = start.curvature.copy(), np.zeros(len(start.coef))
        # Steps since the last rescaling, and how many times its cost to wait for the next.
        self.unscaled, self.patience, self.eagerness = 0, PATIENCE, EAGERNESS

    def step(self) -> None:
        momentum = per_problem(self.age / (self.age + self.regularizer.drag), self.coef)
        self.last *= momentum
        self.last_image *= momentum
        ahead = self.coef + self.last
        pull = self.smooth.correlation(ahead, self.image + self.last_image, rough=True)
        pull = self.regularizer.precondition(pull)
        while True:
            self.lengths = 1 / self.curvature
            self.point = pull * per_problem(self.lengths, pull)
            self.point += ahead
            moved = self.regularizer.step(self.point, self.lengths)
            # The image of the move, unlike that of the point, keeps its digits in float32.
            move = moved - self.coef
            move_image = self.smooth.image(move)
            correction = move - self.last
            weighted = self.regularizer.measure(correction)
            size = inner(weighted, correction)
            met = self.smooth.curvature(correction, move_image - self.last_image)
            met /= np.where(size > 0, size, np.inf)
            too_long = met > self.regularizer.overshoot * self.curvature
            if not too_long.any():
                break
            self.curvature = np.where(
                too_long, np.minimum(1.2 * met, 30 * self.curvature), self.curvature
            )
        self.curvature = np.where(
            met > 0, np.maximum(self.curvature / self.regularizer.step_growth, met), self.curvature
        )
        self.age = np.where(inner(weighted, move) < 0, 0, self.age + 1)
        self.coef, self.last, self.last_image = moved, move, move_image
        self.image += move_image
        self.unscaled += 1

    def gaps(self, tol: np.ndarray) -> np.ndarray:
        correlation = self.smooth.correlation(self.coef, self.image)
        gaps = self.regularizer.gaps(self.smooth, self.coef, self.image, correlation)
        if self.steps_to_check() > 0.5 or np.all(gaps <= tol):
            return gaps
        self._rescale(correlation)
        before, correlation = gaps, self.smooth.correlation(self.coef, self.image)
        gaps = self.regularizer.gaps(self.smooth, self.coef, self.image, correlation)
        # A rescaling that helped is soon repeated, but ever less soon: it costs the momentum.
        self.eagerness *= 1.3
        helped = np.median(gaps / np.maximum(before, 1e-300)) < 0.3
        self.patience = self.eagerness if helped else 2 * self.patience
        return gaps

    def steps_to_check(self) -> float:
        size = self.regularizer.block_size
        return (
            self.patience * rescaling_cost(self.smooth, self.coef, size) - self.unscaled
            if size
            else np.inf
        )

    def _rescale(self, correlation: np.ndarray) -> None:
        costs = self.regularizer.block_costs(self.coef)
        factors = block_factors(self.smooth, self.coef, correlation, costs)
        factors = np.repeat(factors, self.regularizer.block_size, axis=1)[..., None]
        move = (factors - 1) * self.coef
        # Rescaling leaves the subgradient as it was, so the last point moves in step.
        self.coef, self.point = self.coef + move, (self.point + move) * (factors > 0)
        self.image += self.smooth.image(move)
        self.age[:], self.unscaled = 0, 0
