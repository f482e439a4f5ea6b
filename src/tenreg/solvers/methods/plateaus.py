"""Total variation on a working set of plateaus (after Landrieu and Obozinski 2017).

One short proximal step shows how the plateaus want to split. The problem with one coefficient for
each piece is small, and solving it merges them again. So the whole graph is cut only a few times.
"""

from dataclasses import replace
from math import prod

import numpy as np

from tenreg.designs.base import DenseDesign
from tenreg.losses.batch import pick
from tenreg.losses.quadratic import Quadratic
from tenreg.numerics.arrays import divide, total
from tenreg.penalties.base import Penalty
from tenreg.penalties.ties import Ties
from tenreg.problem.certificate import relative
from tenreg.problem.problem import Problem
from tenreg.solvers import costs
from tenreg.solvers.costs import Workload
from tenreg.solvers.methods.admm import Admm
from tenreg.solvers.methods.base import Job, Method
from tenreg.solvers.methods.dual_newton import DualNewton
from tenreg.solvers.methods.fista import Fista
from tenreg.solvers.methods.iterate import Iterates
from tenreg.solvers.working.working_set import WorkingSet

# Each small problem is solved to this share of the whole one's gap, and has so many more pieces.
GAIN, NEW_PIECES = 0.05, 700
# A round leaves about this share of the gap. The check that follows costs as much as an estimate.
FALL = 0.25


def _pieces(penalty: Penalty, T: np.ndarray, move: np.ndarray) -> Ties:
    """Split the plateaus of `T` by those of `move`; only by its largest, if they are many."""
    old, new, unit = penalty.ties(T), penalty.ties(move), np.abs(move).max() / 8
    assert old and new
    while (pieces := old.split(new)).count > old.count + NEW_PIECES:
        new, unit = penalty.ties(np.trunc(move / unit)) or new, 1.5 * unit
    return pieces


def _pinned(null: Ties, pieces: Ties, T: np.ndarray) -> tuple[Ties, np.ndarray]:
    """Shift each group of `null` so that its largest piece is zero, and hold that piece there."""
    order = np.argsort(np.append(pieces.sizes, T.size)[pieces.labels], axis=None)
    entries = np.zeros(null.count + 1, int)
    entries[null.labels.flat[order]] = order
    is_pinned = np.isin(pieces.labels, pieces.labels.flat[entries[:-1]])
    shifts = null.spread(T.ravel()[None, entries[:-1]])[0]
    return Ties.numbered(np.where(is_pinned, -1, pieces.labels)), T - shifts


class Plateaus(Method):
    """For one response under total variation, and any loss."""

    most_steps, most_alphas = 60, 1
    is_exact = True
    _columns = np.zeros((0, 0))

    def applies(self, working: WorkingSet, work: Workload) -> bool:
        problem = working.problem
        if not (working.penalty and working.penalty.has_plateaus and working.quadratic.is_scalar):
            return False
        fits = problem.design.offers_blocks and 16 * work.rows * work.width <= problem.memory / 2
        is_free = not working.held or problem.quadratic.floor > 0
        return fits and is_free and prod(problem.responses) == 1

    def cost(self, working: WorkingSet, work: Workload) -> float:
        return costs.plateaus(work)

    def allows_float32(self, problem: Problem, tol: float) -> bool:
        return False

    def run(self, job: Job, steps: float) -> tuple[np.ndarray, np.ndarray]:
        if not self._columns.size:
            design = job.working.problem.design
            self._columns = design.rows(np.arange(design.shape[0])).T.copy()
        reached = np.array([self._solve(job, at, int(steps)) for at in range(len(job.folds))])
        return reached, ~reached

    def _solve(self, job: Job, at: int, steps: int) -> bool:
        """Solve one problem in place, until an estimate of its gap is small enough."""
        working, batch, alpha = job.working, job.iterates, job.alphas[at]
        problem, penalty, folds = working.problem, working.penalty, job.folds[[at]]
        length = 3 / (working.curvatures().mean() * np.sqrt(working.width))
        smooth, T = problem.smooth(folds), batch.coef[at].reshape(1, *problem.shape)
        for count in range(min(steps, job.settings.max_iter - batch.n_iter[at])):
            value, correlation = smooth.evaluate(T)
            move = penalty.shrink(T + length * correlation, np.array(length * alpha)) - T
            # This is about how far the gradient's dual norm exceeds alpha.
            excess = divide(np.vdot(move, move) / length, total(penalty.values(move)))
            norm = total(penalty.values(T))
            error = excess * norm + value * np.minimum(excess / alpha, 1) ** 2
            # Under a ridge, the certificate is of second order in the move.
            if smooth.floor:
                by_ridge = np.vdot(move, move) / length**2 / (2 * smooth.floor)
                error = np.minimum(by_ridge, np.inf if job.needs_ridge else error)
            gap = relative(error, value + alpha * norm, problem.empty[0][folds])[0]
            # A start may be extrapolated, and so have neither exact plateaus nor the right signs.
            if count and gap <= 0.5 * job.tol[at]:
                return True
            pieces, T = _pieces(penalty, T[0], move[0]), T[0]
            if not job.needs_ridge and (null := penalty.null_space(T.shape)):
                # The free terms make up for the shifts.
                pieces, T = _pinned(null, pieces, T)
            T = self._on_pieces(job, at, pieces, T, max(GAIN * min(gap, 1), 0.2 * job.tol[at]))
            batch.coef[at], batch.n_iter[at] = T.reshape(-1, 1), batch.n_iter[at] + 1
            if FALL * gap <= job.tol[at]:
                return True
        return False

    def _on_pieces(self, job: Job, at: int, pieces: Ties, T: np.ndarray, tol: float) -> np.ndarray:
        """Return the best tensor that is constant on the pieces, starting from `T`."""
        # The dispatcher lists this method, so it cannot be imported sooner.
        from tenreg.solvers.dispatch import Dispatcher

        if not pieces.count:
            return pieces.project(T[None])
        problem, fold, roots = job.working.problem, job.folds[at], np.sqrt(pieces.sizes)
        multiplier = problem.multiplier
        scales = 1.0 if multiplier is None else pieces.means(pick(multiplier, job.folds[[at]]))[0]
        matrix = np.ascontiguousarray((pieces.basis @ self._columns).T * (scales / roots))
        folds = replace(problem.loss.folds, membership=problem.loss.folds.membership[[fold]])
        loss, ridge = replace(problem.loss, folds=folds), Quadratic(problem.quadratic.ridge)
        small = Problem(DenseDesign(matrix), loss, (pieces.count,), (), ridge, None, problem.memory)
        working = WorkingSet(small, job.working.penalty.on_pieces(pieces), single=False)
        start = Iterates(
            (pieces.means(T) * roots)[..., None], np.zeros(1), np.zeros(1, int), [None]
        )
        dispatcher = Dispatcher(job.settings, job.needs_ridge, [DualNewton, Fista, Admm])
        dispatcher.run(
            working, job.alphas[[at]], np.zeros(1, int), start, np.array([tol]), 50, None
        )
        return pieces.spread(start.coef[..., 0] / roots)
