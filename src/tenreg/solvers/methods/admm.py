"""ADMM (Boyd et al. 2011) for problems on which gradient steps crawl.

One eigendecomposition of the design lets each step move along all its directions at their own
pace, however strongly the columns are correlated.
"""

from dataclasses import dataclass

import numpy as np

from tenreg.designs.base import Design
from tenreg.interruption import checkpoint
from tenreg.losses.base import Loss
from tenreg.losses.squared import SquaredLoss
from tenreg.numerics.arrays import Array, inner, is_single, like, namespace, per_problem
from tenreg.numerics.cores import blas_takes_cores
from tenreg.numerics.products import multiply
from tenreg.numerics.spectral import eigh
from tenreg.problem.smooth import Smooth, weighted_rows
from tenreg.solvers import costs
from tenreg.solvers.costs import Workload
from tenreg.solvers.methods.base import Job, Method
from tenreg.solvers.methods.iterate import Iterates, Iteration
from tenreg.solvers.working.normal import fold_spans
from tenreg.solvers.working.regularizer import Regularizer
from tenreg.solvers.working.working_set import WorkingSet

RELAXATION = 1.7
RETUNE_EVERY = 8


@dataclass(frozen=True)
class Spectrum:
    """An upper bound on each fold's Hessian, ``vectors diag(values) vectors' + rest``."""

    vectors: list[Array]
    values: list[Array]
    rest: float

    @classmethod
    def of(cls, design: Design, loss: Loss, scales: np.ndarray, rest: float) -> Spectrum:
        """Decompose the design with its columns multiplied by each fold's `scales`."""
        # Fewer free terms and more observed entries can only raise the curvature.
        shared = loss.free[:1, :, np.all(loss.free == loss.free[:1], axis=(0, 1))]
        plain, vectors, values = SquaredLoss(loss.targets, loss.folds, shared), [], []
        for fold in range(len(loss.weights)):
            checkpoint()
            matrix = weighted_rows(design, plain, fold, scales)[1]
            tall = matrix.shape[0] >= matrix.shape[1]
            squares, basis = eigh(matrix.T @ matrix if tall else matrix @ matrix.T)
            keep = squares > 1e-14 * squares[-1]
            squares, basis = squares[keep], basis[:, keep]
            basis = basis if tall else matrix.T @ (basis / np.sqrt(squares))
            vectors.append(like(basis, design.reference))
            values.append(like(loss.curvature_bound * squares[:, None], design.reference))
        return cls(vectors, values, rest)

    def solve(self, right: Array, folds: np.ndarray, shifts: np.ndarray) -> Array:
        """Apply the inverse of the bound plus each problem's shift."""
        shift, parts = per_problem(shifts + self.rest, right), []
        for fold, span in fold_spans(folds):
            vectors, values = self.vectors[fold], self.values[fold]
            if vectors.shape[1]:
                along = multiply(vectors.T, right[span, ...]) * (
                    values / (values + shift[span, ...])
                )
                parts.append(multiply(vectors, along))
            else:
                parts.append(0 * right[span, ...])
        return (right - namespace(right).concat(parts)) / shift


class Splitting(Iteration):
    """Alternates a Newton-like step on the smooth part with the penalty's proximal map."""

    per_problem = ("coef", "twin", "dual", "curvature", "stiffness", "old_coef", "old_dual")

    def __init__(
        self, smooth: Smooth, regularizer: Regularizer, start: Iterates, spectrum: Spectrum
    ) -> None:
        self.smooth, self.regularizer, self.spectrum = smooth, regularizer, spectrum
        self.coef = self.twin = self.old_coef = like(start.coef, smooth.reference)
        self.root = like(1.0 if regularizer.metric is None else regularizer.metric**0.5, self.coef)
        self.dual = self.old_dual = self._descent(self.coef)
        self.curvature, self.count = start.curvature, 0
        typical = [
            float(values[values.shape[0] // 2, 0]) if values.shape[0] else 1.0
            for values in spectrum.values
        ]
        self.stiffness = np.take(typical, smooth.folds) + spectrum.rest
        # Any softer, and `Spectrum.solve` would return mostly rounding error.
        tops = (float(values[-1, 0]) for values in spectrum.values if values.shape[0])
        self.softest = max(tops, default=0.0) * (1e-5 if is_single(self.coef) else 1e-12)

    def _descent(self, coef: Array) -> Array:
        return self.smooth.correlation(coef, self.smooth.image(coef)) / self.root**2

    def step(self) -> None:
        stiffness = per_problem(self.stiffness, self.coef)
        right = self._descent(self.twin) - self.dual + stiffness * (self.coef - self.twin)
        move = self.spectrum.solve(right * self.root, self.smooth.folds, self.stiffness)
        self.twin = self.twin + move / self.root
        self.point = self.coef + RELAXATION * (self.twin - self.coef) + self.dual / stiffness
        self.lengths = 1 / self.stiffness
        self.coef = self.regularizer.step(self.point, self.lengths)
        self.dual = (self.point - self.coef) * stiffness
        self.count += 1
        if self.count % max(RETUNE_EVERY, self.count // 40 * RETUNE_EVERY) == 0:
            self._retune()

    def _retune(self) -> None:
        """Balance how far the coefficients and the multipliers travel (Applegate et al. 2021)."""
        primal, dual = (
            (self.coef - self.old_coef) * self.root,
            (self.dual - self.old_dual) * self.root,
        )
        primal, dual = inner(primal, primal), inner(dual, dual)
        wanted = np.sqrt((dual + 1e-300) / (primal + 1e-300 + 1e-8 * dual / self.stiffness**2))
        change = np.where(primal + dual > 0, np.sqrt(wanted / self.stiffness), 1.0)
        self.stiffness = np.maximum(self.stiffness * np.clip(change, 0.2, 5), self.softest)
        self.old_coef, self.old_dual = self.coef, self.dual


class Admm(Method):
    """For a loss of bounded curvature and a penalty with a proximal map."""

    _spectrum: tuple[tuple[int, bool], Spectrum] | None = None

    def applies(self, working: WorkingSet, work: Workload) -> bool:
        problem = working.problem
        fits = 8 * (problem.n_folds + 2) * work.rows * work.width <= problem.memory / 2
        return fits and working.has_prox() and problem.loss.curvature_bound < np.inf

    def cost(self, working: WorkingSet, work: Workload) -> float:
        return costs.admm(work)

    def run(self, job: Job, steps: float) -> tuple[np.ndarray, np.ndarray]:
        working, (smooth, term) = job.working, job.terms()
        term.metric, term.block_metric = working.metric()
        key = working.width, working.single
        if self._spectrum is None or self._spectrum[0] != key:
            metric = np.ones((1, 1, 1)) if term.metric is None else term.metric
            scales = (1.0 if working.multiplier is None else working.multiplier) / np.sqrt(metric)
            rest, loss = float(np.max(working.quadratic.ceiling / metric)), working.problem.loss
            with blas_takes_cores():
                self._spectrum = key, Spectrum.of(working.design, loss, scales, rest)
        return job.iterate(Splitting(smooth, term, job.iterates, self._spectrum[1]), steps)
