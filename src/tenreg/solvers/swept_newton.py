"""Proximal Newton steps for a small classifier with two classes.

Coordinate descent minimises a quadratic model of the loss. Each fold's problems share one Hessian,
and each stretches it by the curvature that its own steps meet.
"""

import numpy as np

from tenreg.numerics.arrays import inner, like
from tenreg.solvers.coordinate import BlockHessians, sweeps_in_turn
from tenreg.solvers.iterate import Iterates, Method
from tenreg.solvers.regularizer import NormTerm
from tenreg.solvers.smooth import RowSmooth, fold_spans
from tenreg.solvers.working_set import WorkingSet

STEPS_PER_HESSIAN = 3
# Each model is minimised to this share of the last gap.
FORCING = 0.02


class SweptNewton(Method):
    """Each step minimises a model, and is cut short if the loss bends more than the model does."""

    per_problem = ("coef", "image", "pull", "curvature", "stretch", "gap")
    smooth: RowSmooth
    regularizer: NormTerm

    def __init__(
        self, smooth: RowSmooth, norm: NormTerm, start: Iterates, working: WorkingSet
    ) -> None:
        self.smooth, self.regularizer, self.working = smooth, norm, working
        self.coef, self.curvature = start.coef.astype(smooth.reference.dtype), start.curvature
        self.image = smooth.image(self.coef)
        self.pull = smooth.correlation(self.coef, self.image)
        self.stretch, self.gap = np.ones(len(self.coef)), np.full(len(self.coef), 0.03)
        self.count = 0

    def _model(self) -> BlockHessians:
        """Return each fold's Hessian at the middle one of its problems."""
        smooth, design = self.smooth, self.smooth.design
        grams = np.zeros((self.working.problem.n_folds, smooth.width, smooth.width))
        for fold, span in fold_spans(smooth.folds):
            own = np.arange(len(self.coef))[span]
            loss = smooth.loss.take(own[[len(own) // 2]])
            rows = loss.whitened(like(design.rows(np.arange(design.shape[0]))[None], self.coef))[0]
            grams[fold] = rows.T @ rows
        return BlockHessians(self.working, grams)

    def step(self) -> None:
        smooth, folds, stretch = self.smooth, self.smooth.folds, self.stretch
        if self.count % STEPS_PER_HESSIAN == 0:
            self.hessians, stretch = self._model(), np.ones(len(folds))
        self.count += 1
        pull, alphas = self.pull / stretch[:, None, None], self.regularizer.alphas / stretch
        tol, most = FORCING * np.minimum(self.gap, 0.1), sweeps_in_turn(self.working)
        move = self.hessians.minimize(self.coef, pull, alphas, folds, tol, most)[0] - self.coef
        modelled = inner(move, self.hessians.times(move, folds))
        move = move.astype(self.coef.dtype)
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
        self.pull = smooth.correlation(self.coef, self.image)
        self.point, self.lengths = self.coef, np.zeros(len(move))

    def gaps(self, tol: np.ndarray) -> np.ndarray:
        self.gap = self.regularizer.gaps(self.smooth, self.coef, self.image, self.pull)
        return self.gap

    def steps_to_check(self) -> float:
        return 1
