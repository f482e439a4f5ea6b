"""Accelerated proximal gradient descent on many problems at once.

This is FISTA (Beck and Teboulle 2009) with restarts (O'Donoghue and Candes 2015) and step
lengths that follow the curvature each problem meets.
"""

from math import prod

import numpy as np

from tenreg.numerics.arrays import inner, like, namespace, per_problem
from tenreg.problem.smooth import Smooth
from tenreg.solvers import costs
from tenreg.solvers.costs import Workload
from tenreg.solvers.methods.base import Job, Method
from tenreg.solvers.methods.iterate import Iterates, Iteration
from tenreg.solvers.methods.rescale import block_factors
from tenreg.solvers.methods.whitening import WhitenedTerm, Whitening
from tenreg.solvers.working.regularizer import NormTerm, Regularizer
from tenreg.solvers.working.subsets import BlockSet
from tenreg.solvers.working.working_set import WorkingSet

# How many times its own cost to wait before the first rescaling, and after one that helped.
PATIENCE, EAGERNESS = 2.5, 0.7


class Proximal(Iteration):
    """Gradient steps on the smooth part, each followed by the penalty's proximal map."""

    per_problem = ("coef", "image", "last", "last_image", "curvature", "age")

    def __init__(self, smooth: Smooth, regularizer: Regularizer, start: Iterates) -> None:
        self.smooth, self.regularizer = smooth, regularizer
        self.coef = like(start.coef, smooth.reference)
        self.image = smooth.image_at(self.coef)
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
        direction = self.smooth.correlation(ahead, self.image + self.last_image, rough=True)
        direction = self.regularizer.precondition(direction)
        while True:
            self.lengths = 1 / self.curvature
            self.point = direction * per_problem(self.lengths, direction)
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
        correlation = self.smooth.correlation(self.coef, self.image, rough=True)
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
        if not (size := self.regularizer.block_size):
            return np.inf
        blocks = np.count_nonzero(self.coef) / len(self.coef) / size
        wait = self.patience * costs.steps_per_rescaling(self.smooth, len(self.coef), blocks)
        return wait - self.unscaled

    def _rescale(self, correlation: np.ndarray) -> None:
        shares = self.regularizer.block_costs(self.coef)
        factors = block_factors(self.smooth, self.coef, correlation, shares)
        factors = np.repeat(factors, self.regularizer.block_size, axis=1)[..., None]
        move = (factors - 1) * self.coef
        # Rescaling leaves the subgradient as it was, so the last point moves in step.
        self.coef, self.point = self.coef + move, (self.point + move) * (factors > 0)
        self.image += self.smooth.image(move)
        self.age[:], self.unscaled = 0, 0


class Fista(Method):
    """For every penalty with a proximal map. Its steps are the cheapest."""

    refines = True
    _whitening: Whitening | None = None
    _is_new = True

    def applies(self, working: WorkingSet, work: Workload) -> bool:
        return working.has_prox()

    def cost(self, working: WorkingSet, work: Workload) -> float:
        return work.descent

    def run(self, job: Job, steps: float) -> tuple[np.ndarray, np.ndarray]:
        working, (smooth, term) = job.working, job.terms()
        if self._is_new and isinstance(working, BlockSet) and working.penalty.is_euclidean:
            self._whitening = Whitening.estimate(working.problem, working.members)
        self._is_new = False
        if isinstance(term, NormTerm) and working.has_runs():
            if self._whitening:
                term = WhitenedTerm(term, self._whitening, smooth.reference)
            simple = prod(working.problem.responses) == 1 and not working.quadratic.roughness
            term.block_size = working.run_length() if simple and working.design.offers_blocks else 0
        term.metric, term.block_metric = working.metric()
        return job.iterate(Proximal(smooth, term, job.iterates), steps)
