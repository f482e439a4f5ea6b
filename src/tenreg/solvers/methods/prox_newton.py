"""Proximal Newton steps for a loss that is not quadratic, of one response or of several classes.

Coordinate descent minimises a quadratic model of the loss. Each fold's problems share one Hessian,
and each stretches it by the curvature that its own steps meet.
"""

import numpy as np

from tenreg.numerics.arrays import inner, like
from tenreg.problem.smooth import RowSmooth
from tenreg.solvers import costs
from tenreg.solvers.costs import Workload
from tenreg.solvers.methods.base import Job, Method
from tenreg.solvers.methods.coordinate import BlockHessians, can_sweep
from tenreg.solvers.methods.iterate import Iteration
from tenreg.solvers.working.normal import fold_spans
from tenreg.solvers.working.regularizer import NormTerm
from tenreg.solvers.working.working_set import WorkingSet

STEPS_PER_HESSIAN = 3
# Each model is minimised to this share of the last gap.
FORCING = 0.02


class NewtonSteps(Iteration):
    """Each step minimises a model, and is cut short if the loss bends more than the model does."""

    per_problem = ("coef", "image", "correlation", "curvature", "stretch", "gap")
    smooth: RowSmooth
    regularizer: NormTerm

    def __init__(self, job: Job) -> None:
        (smooth, norm), start = job.terms(), job.iterates
        assert isinstance(smooth, RowSmooth) and isinstance(norm, NormTerm)
        self.smooth, self.regularizer, self.working = smooth, norm, job.working
        self.most_sweeps, self.order = costs.most_sweeps(job.work, job.budget), job.work.order
        self.coef, self.curvature = start.coef.astype(smooth.reference.dtype), start.curvature
        self.image = smooth.image(self.coef)
        self.correlation = smooth.correlation(self.coef, self.image)
        self.stretch, self.gap = np.ones(len(self.coef)), np.full(len(self.coef), 0.03)
        self.count, self.is_stuck = 0, False

    def _model(self) -> BlockHessians:
        """Return each fold's Hessian at the middle one of its problems."""
        smooth, design = self.smooth, self.smooth.design
        columns = like(design.rows(np.arange(design.shape[0])), self.coef)
        grams = np.zeros((self.working.problem.n_folds, self.order, self.order))
        for fold, span in fold_spans(smooth.folds):
            own = np.arange(len(self.coef))[span]
            grams[fold] = smooth.loss.take(own[[len(own) // 2]]).hessian(columns)
        return BlockHessians(self.working, grams)

    def step(self) -> None:
        if self.is_stuck:
            return
        smooth, folds, stretch = self.smooth, self.smooth.folds, self.stretch
        if self.count % STEPS_PER_HESSIAN == 0:
            self.hessians, stretch = self._model(), np.ones(len(folds))
        self.count += 1
        correlation, alphas = (
            self.correlation / stretch[:, None, None],
            self.regularizer.alphas / stretch,
        )
        tol, most = FORCING * np.minimum(self.gap, 0.1), self.most_sweeps
        found, sweeps = self.hessians.minimize(self.coef, correlation, alphas, folds, tol, most)
        # Sweeps that settle none of the models would only do the same again.
        move, self.is_stuck = found - self.coef, not sweeps.any()
        modelled = inner(move, self.hessians.times(move, folds))
        # Along a direction that rounding has made concave, a model has no minimum.
        move = (move * (modelled >= 0)[:, None, None]).astype(self.coef.dtype)
        move_image, shares = smooth.image(move), np.ones(len(move))
        modelled = np.where(modelled > 0, modelled, np.inf)
        while True:
            met = smooth.curvature(move, move_image) / (shares**2 * modelled)
            too_long = shares * met > 1.8 * stretch
            if not too_long.any():
                break
            cuts = np.where(too_long, 0.5, 1.0)
            shares *= cuts
            for change in (move, move_image):
                change *= cuts[:, None, None]
        self.stretch = np.where(met > 0, np.clip(met, stretch / 2, 4 * stretch), stretch)
        self.coef, self.image = self.coef + move, self.image + move_image
        self.correlation = smooth.correlation(self.coef, self.image)
        self.point, self.lengths = self.coef, np.zeros(len(move))

    def gaps(self, tol: np.ndarray) -> np.ndarray:
        self.gap = self.regularizer.gaps(self.smooth, self.coef, self.image, self.correlation)
        return self.gap

    def steps_to_check(self) -> float:
        return 1


class ProxNewton(Method):
    """For sums of Euclidean norms on few columns."""

    most_steps = 30

    def applies(self, working: WorkingSet, work: Workload) -> bool:
        problem, loss = working.problem, working.problem.loss
        has_one_hessian = (len(loss.free) if loss.couples_responses else loss.targets.shape[1]) == 1
        fits = problem.design.offers_blocks and 24 * work.rows * work.order <= problem.memory
        return has_one_hessian and not loss.is_plain and fits and can_sweep(working, work)

    def cost(self, working: WorkingSet, work: Workload) -> float:
        return costs.prox_newton(work)

    def run(self, job: Job, steps: float) -> tuple[np.ndarray, np.ndarray]:
        return job.iterate(NewtonSteps(job), steps)
