"""Semismooth Newton steps on the dual, for few samples (Li, Sun and Toh 2018).

A long proximal step on the whole objective ends at ``b = prox(start - length * X' slope(z))``, for
the predictions z that equal ``X b``. Newton's method finds them with one system over the samples,
whatever the conditioning of X. The proximal map makes zeros and ranks exact.
"""

from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack
from scipy.sparse import coo_array

from tenreg.interruption import checkpoint
from tenreg.numerics.arrays import divide
from tenreg.problem.smooth import scaled_rows
from tenreg.solvers import costs
from tenreg.solvers.costs import Workload
from tenreg.solvers.methods.base import Job, Method
from tenreg.solvers.methods.iterate import Iteration
from tenreg.solvers.working.working_set import WorkingSet

# Lengths are in units of one over the trace of X'X. They grow while few Newton steps suffice.
FIRST_LENGTH, LONGEST, GROWTH = 1e4, 1e13, 8.0
FEW_STEPS, MOST_STEPS = 4, 12
# If a loss has flat pieces, a step also pays so much over its length for moving the predictions.
# Newton's method then meets those pieces one by one, and gets so many times as many steps. So it
# does where the curvature has no bound.
ANCHOR, PATIENCE = 100.0, 7
# The share of the dual objective that its digits cannot resolve.
ROUNDING = 1e-13


class _Point(NamedTuple):
    """What follows from some predictions. `unshrunk` is the argument of the proximal map."""

    predictions: np.ndarray
    unshrunk: np.ndarray
    coef: np.ndarray
    free: np.ndarray
    objective: float


class _Fold:
    """A fold's training rows, with X orthogonal to the free columns and both of like size."""

    def __init__(self, working: WorkingSet, fold: int) -> None:
        self.working, loss = working, working.problem.loss
        self.rows = np.flatnonzero(loss.folds.shares[fold])
        self.loss = loss.on_rows(self.rows, loss.folds.shares[fold, self.rows])
        self.is_flat = loss.curvature_rate == np.inf
        X = scaled_rows(working.design, self.rows, working.multiplier, fold)
        shares = loss.folds.shares[fold, self.rows, None]
        basis = loss.conditioned_free[fold, 0, self.rows]
        self.X = X - basis @ (basis.T @ (shares * X))
        self.trace = float(np.sum(shares * self.X**2)) or 1.0
        self.basis, self.shares = basis * np.sqrt(self.trace), shares

    def derivative(self, unshrunk: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
        """Return A and B with ``X J X' = kron(A A', I) + B B'``, for the proximal map's J.

        A is ``(rows, any)``, and B is ``(rows, responses, any)``.
        """
        layout, penalty, X = self.working.layout, self.working.penalty, self.X
        tensor, count = layout.tensor(unshrunk[None]), unshrunk.shape[1]
        if not penalty.is_euclidean:
            root = penalty.shrink_root(tensor, level, self._directions)
            return X[:, :0], root.reshape(len(X), count, -1)
        # A block's derivative is `kept` times the identity, and the rest along the block itself.
        norms = penalty.norms(tensor)
        kept = divide(np.maximum(norms - penalty.weigh(level + 0 * norms), 0), norms)
        kept = np.sign(kept) if norms.size == tensor.size else kept
        along = tensor * divide(np.sqrt(1 - kept) * (kept > 0), norms)
        kept, along, blocks = (
            layout.flat(np.broadcast_to(part, tensor.shape))[0]
            for part in (kept, along, np.arange(norms.size).reshape(norms.shape))
        )
        shared = kept.min(axis=1)
        values = np.stack([along, np.sqrt(kept - shared[:, None])])
        labels = np.stack([blocks, norms.size + np.arange(kept.size).reshape(kept.shape)])
        _, columns, responses = where = np.nonzero(values)
        found, labels = np.unique(labels[where], return_inverse=True)
        places, shape = (responses * len(found) + labels, columns), (count * len(found), len(kept))
        root = (coo_array((values[where], places), shape) @ X.T).T
        return X[:, shared > 0] * np.sqrt(shared[shared > 0]), root.reshape(len(X), count, -1)

    @cached_property
    def _directions(self) -> np.ndarray:
        """The gradient of each prediction, as a tensor."""
        return self.working.layout.tensor(np.kron(self.X, np.eye(self.loss.targets.shape[1])))


class _Descent:
    """Proximal steps on one problem."""

    def __init__(
        self, fold: _Fold, length: float, alpha: float, coef: np.ndarray, predictions: np.ndarray
    ) -> None:
        self.fold, self.alpha, self.coef, self.length = fold, alpha, coef, length
        self.predictions = predictions[fold.rows]
        self.free = fold.basis.T @ (fold.shares * self.predictions) / fold.trace

    @property
    def _anchor(self) -> float:
        return ANCHOR / self.length * self.fold.is_flat

    def step(self) -> np.ndarray:
        """Return the coefficients after one step, or as they were if it was too long to find."""
        fold, length, at = self.fold, self.length / self.fold.trace, self._at(self.predictions)
        patience = PATIENCE if fold.is_flat or fold.loss.curvature_bound == np.inf else 1
        fall = np.inf
        for count in range(patience * MOST_STEPS):
            checkpoint()
            miss = fold.X @ at.coef + fold.basis @ at.free - at.predictions
            roots = fold.loss.hessian_roots(at.predictions)
            if anchor := self._anchor:
                roots = np.sqrt(roots**2 + anchor * np.eye(miss.shape[1]) * fold.shares[..., None])
            felt = np.matvec(roots, miss.reshape(roots.shape[:2]))
            moved = np.sum((at.coef - self.coef) ** 2) + np.sum((at.free - self.free) ** 2)
            # A proximal step is exact enough once its error is less than its move.
            if np.vdot(felt, felt) <= moved / length:
                self.coef, self.free, self.predictions = at.coef, at.free, at.predictions
                growth = GROWTH if count < patience * FEW_STEPS else 1
                self.length = min(self.length * growth, LONGEST)
                return self.coef
            if (correction := self._correction(at.unshrunk, roots, felt)) is None:
                break
            move = miss - correction
            before, fall = fall, np.vdot(felt, np.matvec(roots, move.reshape(felt.shape)))
            # From a start that is optimal already, the steps only chase rounding errors.
            if before <= fall <= ROUNDING * abs(at.objective):
                break
            if not (new := self._line_search(at, move, fall)):
                break
            at = new
        self.length /= GROWTH
        return self.coef

    def _correction(
        self, unshrunk: np.ndarray, roots: np.ndarray, felt: np.ndarray
    ) -> np.ndarray | None:
        """Return ``K R' (I + R K R')^-1 felt``, or None. K maps slopes to moves in ``X b``."""
        fold, length, (rows, count) = self.fold, self.length / self.fold.trace, felt.shape
        shared, rest = fold.derivative(unshrunk, length * self.alpha)
        scale = length / (1 + length * fold.working.quadratic.floor)
        shared = scale * (shared @ shared.T) + length * (fold.basis @ fold.basis.T)
        rooted = (np.sqrt(scale) * roots @ rest.reshape(rows, count, -1)).reshape(felt.size, -1)
        if rows < len(shared):
            # One block holds all the rows, of the only response.
            system = roots[0] @ shared @ roots[0].T
        else:
            flat = roots.reshape(-1, count)
            system = (flat @ flat.T.copy()).reshape(rows, count, -1)
            system *= np.repeat(shared, count, axis=1)[:, None]
        system = system.reshape(felt.size, -1).T
        if rooted.size:
            blas.dsyrk(1, rooted.T, 1, system, trans=True, lower=True, overwrite_c=True)
        system.flat[:: felt.size + 1] += 1
        _, solved, failed = lapack.dposv(system, felt.ravel(), lower=True, overwrite_a=True)
        slopes = np.vecmat(solved.reshape(felt.shape), roots).reshape(len(shared), -1)
        return None if failed else shared @ slopes + rest @ (scale * np.tensordot(slopes, rest))

    def _at(self, predictions: np.ndarray) -> _Point:
        fold, working, length = self.fold, self.fold.working, self.length / self.fold.trace
        (value,), (slope,) = fold.loss.objective(predictions[None])
        slope = fold.loss.weights[0] * slope
        if anchor := self._anchor:
            way = predictions - self.predictions
            slope += anchor * fold.shares * way
            value += anchor * np.vdot(fold.shares * way, way) / 2
        unshrunk = self.coef - length * (fold.X.T @ slope)
        free = self.free - length * (fold.basis.T @ slope)
        tensor, held = working.layout.tensor(unshrunk[None]), 1 + length * working.quadratic.floor
        shrunk = working.penalty.shrink(tensor, np.full((1,) * tensor.ndim, length * self.alpha))
        coef = working.layout.flat(shrunk)[0] / held
        # Minus the dual objective, less a constant that would drown its digits.
        growth = held * np.vdot(coef - self.coef, coef + self.coef)
        growth += np.vdot(free - self.free, free + self.free)
        objective = np.vdot(predictions, slope) - value + growth / (2 * length)
        return _Point(predictions, unshrunk, coef, free, objective)

    def _line_search(self, at: _Point, move: np.ndarray, fall: float) -> _Point | None:
        share = 1.0
        while share > 1e-9:
            new = self._at(self.fold.loss.moved(at.predictions, share * move))
            rise = new.objective - at.objective
            if rise <= ROUNDING * abs(at.objective) - 1e-4 * share * fall:
                return new
            share *= min(0.5, max(0.1, share * fall / (2 * (rise + share * fall))))
        return None


class DualSteps(Iteration):
    """Runs a `_Descent` on each problem."""

    per_problem = ("runs", "coef", "curvature")

    def __init__(self, job: Job, folds: dict[int, _Fold], length: float) -> None:
        self.smooth, self.regularizer = job.terms()
        self.coef, self.curvature = job.iterates.coef, job.iterates.curvature
        working, whole = job.working, job.working.expand(self.coef)
        partial = working.predictions(whole, job.folds)
        starts = working.problem.complete(whole, job.folds, partial)[1]
        problems = zip(job.folds, job.alphas, self.coef, starts, strict=True)
        self.runs = np.array([_Descent(folds[fold], length, *own) for fold, *own in problems])

    def step(self) -> None:
        self.point = self.coef = np.stack([run.step() for run in self.runs])
        self.lengths = np.zeros(len(self.coef))

    def steps_to_check(self) -> float:
        return 1


class DualNewton(Method):
    """For any loss, under a norm whose proximal map has a known derivative."""

    most_steps, most_alphas = 25, 1
    is_fragile = is_exact = True
    _folds: tuple[int, dict[int, _Fold]] = 0, {}
    _length = 0.0

    def applies(self, working: WorkingSet, work: Workload) -> bool:
        problem, penalty = working.problem, working.penalty
        if penalty is None or not (working.is_euclidean() or penalty.has_shrink_root):
            return False
        count = prod(problem.responses)
        size = 8 * work.rows * count**2 * (2 * work.rows + (problem.n_folds + 5) * work.width)
        simple = working.quadratic.is_scalar and len(problem.loss.free) == 1
        return simple and problem.design.offers_blocks and size <= problem.memory / 2

    def cost(self, working: WorkingSet, work: Workload) -> float:
        return costs.dual_newton(work, working.is_euclidean())

    def run(self, job: Job, steps: float) -> tuple[np.ndarray, np.ndarray]:
        working = job.working
        if working.single:
            working.use_float64()
        if self._folds[0] != working.width:
            count = working.problem.n_folds
            self._folds = working.width, {fold: _Fold(working, fold) for fold in range(count)}
        iteration = DualSteps(job, self._folds[1], max(self._length, FIRST_LENGTH))
        runs = iteration.runs
        result = job.iterate(iteration, steps)
        # The next alpha starts further from its optimum than this one ended.
        self._length = min(run.length for run in runs) / GROWTH**3
        return result
