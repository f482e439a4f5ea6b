"""Solving one batch of problems to its certificate.

Algorithms iterate on a working set, often in float32. Their results are then checked on all the
data in float64; a failed check grows the working set or raises the precision.
"""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from tenreg.numerics.arrays import like, to_numpy
from tenreg.penalties.base import BlockPenalty, Penalty
from tenreg.solvers.factored import grow_atoms
from tenreg.solvers.iterate import Iterates, Method, iterate
from tenreg.solvers.layout import Layout
from tenreg.solvers.problem import Problem, Settings
from tenreg.solvers.proximal import Proximal
from tenreg.solvers.regularizer import NormTerm, OverlapTerm, Regularizer, RidgeOnly
from tenreg.solvers.smooth import row_step_cost
from tenreg.solvers.splitting import Spectrum, Splitting
from tenreg.solvers.whitening import WhitenedTerm, Whitening
from tenreg.solvers.working_set import SMALL_DESIGN, BlockSet, WorkingSet, working_set

STEPS_PER_BATCH = 15


@dataclass
class Checked:
    """What the check on all the data found for each problem."""

    gap: np.ndarray
    duals: np.ndarray
    partial: np.ndarray

    def put(self, where: np.ndarray, other: "Checked") -> None:
        """Replace the findings for some problems."""
        self.gap[where], self.partial[where] = other.gap, other.partial
        if other.duals.size:
            self.duals[where] = other.duals


def suits_float32(problem: Problem, tol: float) -> bool:
    """Say whether float32 is both worth it and able to reach `tol`."""
    if tol < 1e-5 or prod(problem.design.shape) * prod(problem.responses) <= SMALL_DESIGN:
        return False
    empty, correlation = problem.empty
    sizes = np.array([empty.max(), np.abs(correlation).max()])
    # In extreme units, squares leave the range of float32.
    return bool(np.all((sizes > 1e-9) & (sizes < 1e9)))


class BatchSolver:
    """Solves batch after batch of one problem and penalty, keeping what they can share."""

    def __init__(self, problem: Problem, penalty: Penalty | None, settings: Settings) -> None:
        self.problem, self.penalty, self.settings = problem, penalty, settings
        single = suits_float32(problem, settings.tol)
        if penalty is not None and penalty.atomic:
            # Its line search needs the digits of float64, except for the rough fits of folds.
            single = single and settings.tol >= 1e-2 and problem.n_folds > 1
        self.working = working_set(problem, penalty, single)
        self.layout = Layout.natural(problem.covariates, problem.responses)
        self.free = None if penalty is None else penalty.unpenalized(problem.shape)
        self.needs_ridge = self.free is not None and problem.quadratic.floor > 0
        self.splitting, self.whitening = False, None
        if (
            isinstance(self.working, BlockSet)
            and isinstance(penalty, BlockPenalty)
            and penalty.is_euclidean
        ):
            self.whitening = Whitening.estimate(problem, self.working.members)
        self.steps_per_check = 50.0
        self._spectrum: tuple[Any, Spectrum] | None = None

    def block_duals(self, correlation: Any) -> np.ndarray:
        """Return ``(problems, blocks)`` dual norms, of the blocks that working sets are made of."""
        if not isinstance(self.working, BlockSet) or self.penalty is None:
            return np.zeros((correlation.shape[0], 0))
        duals = to_numpy(self.penalty.duals(self.layout.tensor(correlation)))
        return self.working.by_block(duals)

    def admit(self, ratios: np.ndarray | None, coef: np.ndarray) -> None:
        """Grow the working set by blocks that `coef` uses, or whose dual norm is near alpha."""
        if not isinstance(self.working, BlockSet):
            return
        used = self.layout.tensor(np.any(coef != 0, axis=0, keepdims=True))
        used = self.working.by_block(used | self.free if self.needs_ridge else used)[0]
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
        self.steps_left = float(STEPS_PER_BATCH * (1 + slow) * batches_left)
        if self.penalty is not None and self.penalty.atomic:
            return self._solve_atoms(alphas, folds, iterates, tol)
        todo, goal, result = np.arange(len(alphas)), np.full(len(alphas), 0.95 * tol), None
        while True:
            batch = iterates if result is None else iterates.take(todo)
            rough = self.working.is_short
            target = np.maximum(goal[todo], 1e-2 if rough else 0)
            reached = self._iterate(alphas[todo], folds[todo], batch, target)
            checked = self._check(alphas[todo], folds[todo], batch)
            if result is None:
                result = checked
            else:
                iterates.put(todo, batch)
                result.put(todo, checked)
            failed = ~(checked.gap <= tol) & (batch.n_iter < self.settings.max_iter)
            if not failed.any():
                return result
            todo, width = todo[failed], self.working.width
            self.admit(checked.duals[failed] / alphas[todo, None], batch.coef[failed])
            if self.working.width == width and not rough:
                goal[todo] *= 0.3
                if self.working.single and (not reached[failed].all() or goal.min() < 0.05 * tol):
                    self.working.use_float64()

    def _regularizer(
        self, working: WorkingSet | None, alphas: np.ndarray, folds: np.ndarray, states: list[Any]
    ) -> Regularizer:
        """Return the penalty on a working set, or on all columns if that is None."""
        empty, ndim = self.problem.empty[0][folds], len(self.layout.shape)
        if self.penalty is None:
            metric = (
                working and working.metric(() if self.problem.subspace else tuple(range(ndim)))[0]
            )
            return RidgeOnly(
                alphas, empty, 1e-6 * self.working.curvatures().min(), metric, self.problem.confine
            )
        penalty, layout = (
            (working.penalty, working.layout) if working else (self.penalty, self.layout)
        )
        if len(self.penalty.terms(ndim)) > 1:
            overlap = OverlapTerm(penalty, layout, alphas, empty, self.needs_ridge)
            reference = working.reference if working else self.problem.design.reference
            return overlap.start_from(states, reference)
        metric = working.metric(penalty.block_axes(len(layout.shape))) if working else (None, None)
        arguments = penalty, layout, alphas, empty, self.needs_ridge, metric
        norm = NormTerm(*arguments)
        if working and working.has_runs() and self.whitening and not self.splitting:
            norm = WhitenedTerm(*arguments).whitened(self.whitening, working.reference)
        norm.block_size = working.block_size() if working else 0
        return norm

    def _iterate(
        self, alphas: np.ndarray, folds: np.ndarray, batch: Iterates, tol: np.ndarray
    ) -> np.ndarray:
        """Iterate on the working set; return which problems reached `tol` there.

        Descent goes first. If it has spent what a decomposition costs, splitting gets a turn, and
        so on with ever longer turns; the next batch starts with the method that finished.
        """
        working, todo = self.working, np.arange(len(alphas))
        batch.coef = working.reduce(batch.coef)
        batch.curvature[batch.curvature == 0] = 2 * working.curvatures().mean()
        turn, reached = self._first_turn(len(alphas)), np.zeros(len(alphas), dtype=bool)
        while True:
            part = batch.take(todo)
            steps = int(min(turn, self.settings.max_iter - part.n_iter.min()))
            method = self._method(alphas[todo], folds[todo], part)
            spent = part.n_iter.copy()
            reached[todo] = iterate(method, part, tol[todo], steps)
            batch.put(todo, part)
            unfinished = (part.n_iter - spent == turn) & (part.n_iter < self.settings.max_iter)
            todo = todo[unfinished & ~reached[todo]]
            if not len(todo):
                break
            self.splitting, self.steps_left = not self.splitting, self.steps_left + turn
            turn = turn if self.splitting else 3 * turn
        batch.coef = working.expand(batch.coef)
        return reached

    def _first_turn(self, problems: int) -> float:
        """Return how many steps cost about as much as the decomposition that splitting needs."""
        sides = self.problem.design.shape[0], self.working.width
        short, long, folds = min(sides), max(sides), self.problem.n_folds
        if 8 * (folds + 2) * short * long > self.problem.memory / 2:
            return np.inf
        step = short * long * max(problems * prod(self.problem.responses), 12) + 5e6
        steps = folds * short**2 * (2 * long + 25 * short) / step
        return 400 if self.splitting else max(int(steps / 2), 120)

    def _method(self, alphas: np.ndarray, folds: np.ndarray, start: Iterates) -> Method:
        working = self.working
        smooth = working.smooth(folds, self.steps_left)
        regularizer = self._regularizer(working, alphas, folds, start.state)
        sides = prod(self.problem.responses)
        self.steps_per_check = row_step_cost(self.problem.design, sides) / smooth.step_cost(sides)
        if not self.splitting:
            return Proximal(smooth, regularizer, start)
        key = working.width, working.single
        if self._spectrum is None or self._spectrum[0] != key:
            metric = np.ones((1, 1, 1)) if regularizer.metric is None else regularizer.metric
            scales = (1.0 if working.multiplier is None else working.multiplier) / np.sqrt(metric)
            rest = float(np.max(working.quadratic.ceiling / metric))
            self._spectrum = (
                key,
                Spectrum.of(working.design, self.problem.loss, scales[..., 0], rest),
            )
        return Splitting(smooth, regularizer, start, self._spectrum[1])

    def _check(self, alphas: np.ndarray, folds: np.ndarray, batch: Iterates) -> Checked:
        smooth = self.problem.smooth(folds)
        coef = like(batch.coef, smooth.reference)
        partial = self.working.predict(batch.coef, smooth)
        image = smooth.loss.image(1.0 * partial)
        correlation = smooth.correlation(coef, image)
        regularizer = self._regularizer(None, alphas, folds, batch.state)
        duals = self.block_duals(correlation)
        if duals.size and not self.needs_ridge:
            assert isinstance(regularizer, NormTerm)
            gap = regularizer.certify(
                smooth, coef, image, correlation, regularizer.norms(coef), duals.max(axis=1)
            )
        else:
            gap = regularizer.gaps(smooth, coef, image, correlation)
        return Checked(gap, duals, to_numpy(partial))

    def _solve_atoms(
        self, alphas: np.ndarray, folds: np.ndarray, batch: Iterates, tol: float
    ) -> Checked:
        working, settings = self.working, self.settings
        norm = NormTerm(working.penalty, self.layout, alphas, self.problem.empty[0][folds])
        smooth, curvature = working.smooth(folds, 5 * self.steps_left), working.curvatures().mean()
        gap = grow_atoms(smooth, norm, batch, tol, settings.max_iter, curvature, settings.seed)
        partial = working.predictions(batch.coef, folds)
        return Checked(gap, np.zeros((len(gap), 0)), partial)
