"""Solving one batch of problems to its certificate.

Algorithms iterate on a working set, often in float32. Their results are then checked on all the
data in float64; a failed check grows the working set or raises the precision.
"""

from dataclasses import dataclass
from math import prod

import numpy as np

from tenreg.numerics.arrays import Array, like, to_numpy
from tenreg.numerics.products import MANY_COLUMNS, MANY_ENTRIES
from tenreg.penalties.base import Penalty
from tenreg.problem.problem import Problem, Settings
from tenreg.problem.unpenalized import with_best_means
from tenreg.solvers import costs
from tenreg.solvers.dispatch import Dispatcher
from tenreg.solvers.methods.iterate import Iterates
from tenreg.solvers.working.refined import Checkpoint
from tenreg.solvers.working.regularizer import NormTerm
from tenreg.solvers.working.subsets import SMALL_DESIGN, working_set
from tenreg.solvers.working.working_set import WorkingSet

# The gaps that float32 reaches by itself, and from the gradient at a neighbouring alpha.
PLAIN_TOL, NEIGHBOUR_TOL = 1e-5, 1e-7


@dataclass
class Checked:
    """What the check on all the data found for each problem."""

    gap: np.ndarray
    duals: np.ndarray
    partial: np.ndarray
    known: Checkpoint | None = None

    def put(self, where: np.ndarray, other: Checked) -> None:
        """Replace the findings for some problems."""
        self.gap[where], self.partial[where] = other.gap, other.partial
        if other.duals.size:
            self.duals[where] = other.duals


def suits_float32(problem: Problem, tol: float) -> bool:
    """Say whether float32 is both worth it and able to reach `tol`."""
    # Refinement iterates in float64, so it gains only where the products take most of the time.
    is_large = (
        problem.design.shape[1] >= MANY_COLUMNS and prod(problem.design.shape) >= MANY_ENTRIES
    )
    on_host = isinstance(problem.design.reference, np.ndarray)
    if tol < PLAIN_TOL and not (problem.loss.is_plain and is_large and on_host):
        return False
    if prod(problem.design.shape) * prod(problem.responses) <= SMALL_DESIGN:
        return False
    empty, correlation = problem.empty
    sizes = np.array([empty.max(), np.abs(correlation).max()])
    # In extreme units, squares leave the range of float32.
    return bool(np.all((sizes > 1e-9) & (sizes < 1e9)))


class BatchSolver:
    """Solves batch after batch of one problem and penalty, keeping what they can share."""

    def __init__(self, problem: Problem, penalty: Penalty | None, settings: Settings) -> None:
        self.problem, self.penalty, self.settings = problem, penalty, settings
        self.whole = WorkingSet(problem, penalty, single=False)
        self.held = self.whole.held
        # A ridge on every entry holds them in place, and yields a certificate of its own.
        self.needs_ridge = self.held is not None and problem.quadratic.floor > 0
        self.dispatcher = Dispatcher(settings, self.needs_ridge)
        single = suits_float32(problem, settings.tol)
        single = single and self.dispatcher.first(self.whole).allows_float32(problem, settings.tol)
        self.working = working_set(problem, penalty, single)
        #: For each fold, the last point that was checked, if float32 needs refinement.
        self.known = None
        if single and settings.tol < PLAIN_TOL:
            value, correlation = problem.empty
            self.known = Checkpoint(problem.zeros(), correlation.copy(), value.copy())

    def block_duals(self, correlation: Array) -> np.ndarray:
        """Return ``(problems, blocks)`` dual norms, of the blocks that may join the working set."""
        if self.working.is_complete:
            return np.zeros((correlation.shape[0], 0))
        duals = self.whole.penalty.duals(self.whole.layout.tensor(correlation))
        return self.working.by_block(to_numpy(duals))

    def admit(self, ratios: np.ndarray | None, coef: np.ndarray) -> None:
        """Grow the working set by blocks that `coef` uses, or whose dual norm is near alpha."""
        if self.working.is_complete:
            return
        used = self.whole.layout.tensor(coef.any(axis=0, keepdims=True))
        used = self.working.by_block(used | self.held.support if self.held else used)[0]
        scores = np.zeros(len(used)) if ratios is None else ratios.max(axis=0)
        self.working = self.working.admit(scores, used)

    def solve(
        self,
        alphas: np.ndarray,
        folds: np.ndarray,
        iterates: Iterates,
        tol: float,
        batches_left: int,
    ) -> Checked:
        """Solve problems given by their alpha and fold, in place. `folds` is sorted."""
        slow = self.penalty is None or self.penalty.low_rank() is not None
        steps_left = costs.STEPS_PER_BATCH * (1 + slow) * batches_left
        todo, goal, result = np.arange(len(alphas)), np.full(len(alphas), 0.95 * tol), None
        known = self.known and self.known.take(folds)
        while True:
            batch = iterates if result is None else iterates.take(todo)
            known = known if self.working.single else None
            least = 1e-2 if self.working.is_short else NEIGHBOUR_TOL * bool(known and not result)
            rough, target = self.working.is_short or least > tol, np.maximum(goal[todo], least)
            reached, gaps = self.dispatcher.run(
                self.working, alphas[todo], folds[todo], batch, target, steps_left, known
            )
            if gaps is not None:
                partial = self.working.predictions(batch.coef, folds)
                return Checked(gaps, np.zeros((len(gaps), 0)), partial)
            checked = self._check(alphas[todo], folds[todo], batch)
            if result is None:
                result = checked
            else:
                iterates.put(todo, batch)
                result.put(todo, checked)
            failed = ~(checked.gap <= tol) & (batch.n_iter < self.settings.max_iter)
            if self.known and checked.known:
                self.known.put(folds[todo], checked.known)
                known = checked.known.take(failed)
            if not failed.any():
                return result
            todo, width = todo[failed], self.working.width
            self.admit(checked.duals[failed] / alphas[todo, None], batch.coef[failed])
            if self.working.width == width and not rough:
                goal[todo] *= 0.3
                self.dispatcher.refute(self.working)
                if self.working.single and (not reached[failed].all() or goal.min() < 0.05 * tol):
                    self.working.use_float64()

    def _check(self, alphas: np.ndarray, folds: np.ndarray, batch: Iterates) -> Checked:
        if self.penalty and self.held and not self.needs_ridge:
            batch.coef = with_best_means(self.problem, self.penalty, self.held, batch.coef, folds)
        smooth = self.problem.smooth(folds)
        coef = like(batch.coef, smooth.reference)
        partial = self.working.predict(batch.coef, smooth)
        image = smooth.loss.image(1.0 * partial)
        correlation = smooth.correlation(coef, image)
        regularizer = self.whole.regularizer(alphas, folds, batch.state, self.needs_ridge, smooth)
        duals = self.block_duals(correlation)
        if duals.size and not self.needs_ridge:
            assert isinstance(regularizer, NormTerm)
            gap = regularizer.certify(
                smooth, coef, image, correlation, regularizer.norms(coef), duals.max(axis=1)
            )
        else:
            gap = regularizer.gaps(smooth, coef, image, correlation)
        known = self.known and Checkpoint(coef, correlation, smooth.value(coef, image))
        return Checked(gap, duals, to_numpy(partial), known)
