"""Which algorithm iterates on a working set.

Small sums of Euclidean norms are swept by coordinate descent. Otherwise gradient descent goes
first, as its steps are the cheapest. Once it has spent what a costlier method would, that one gets
a turn. The next batch starts with the method that finished.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from tenreg.numerics.cores import blas_takes_cores
from tenreg.penalties.base import BlockPenalty
from tenreg.solvers.coordinate import BlockHessians, suits_sweeps, sweeps_in_turn
from tenreg.solvers.iterate import Iterates, Method, iterate
from tenreg.solvers.proximal import Proximal
from tenreg.solvers.regularizer import NormTerm, Regularizer
from tenreg.solvers.reweighting import Reweighting, reweighting_cost
from tenreg.solvers.smooth import RowSmooth, Smooth, row_step_cost
from tenreg.solvers.splitting import Spectrum, Splitting
from tenreg.solvers.subsets import BlockSet
from tenreg.solvers.swept_newton import SweptNewton
from tenreg.solvers.whitening import WhitenedTerm, Whitening
from tenreg.solvers.working_set import WorkingSet

# Reweighting is tried if it costs less than so many steps of descent.
REWEIGHTING_WAIT = 60
# A Newton method that needs more steps than this is in trouble.
NEWTON_TURN = 30


@dataclass(frozen=True)
class _Job:
    """A batch on the working set, and which of its problems have reached their `tol` there."""

    alphas: np.ndarray
    folds: np.ndarray
    batch: Iterates
    tol: np.ndarray
    reached: np.ndarray


class Turns:
    """Runs algorithms on batch after batch, and remembers which did well.

    Attributes
    ----------
    steps_left : float
        How many more steps the caller expects, which decides whether Gram matrices pay.
    steps_per_check : float
        How many of the latest steps cost as much as one check on all the data.
    """

    def __init__(self, working: WorkingSet, needs_ridge: bool, max_iter: int) -> None:
        self.working, self.needs_ridge, self.max_iter = working, needs_ridge, max_iter
        problem, penalty = working.problem, working.penalty
        euclidean = isinstance(penalty, BlockPenalty) and penalty.is_euclidean
        self._members = working.members if euclidean and isinstance(working, BlockSet) else None
        self.may_sweep = self.may_reweight = (
            euclidean and penalty.unpenalized(problem.shape) is None
        )
        self.reweighting = self.splitting = False
        self.steps_left, self.steps_per_check = 0.0, 50.0
        self._density = 0.5
        self._hessians: BlockHessians | None = None
        self._spectrum: tuple[Any, Spectrum] | None = None

    @cached_property
    def whitening(self) -> Whitening | None:
        """The covariance within blocks, if descent gains by it."""
        problem = self.working.problem
        return None if self._members is None else Whitening.estimate(problem, self._members)

    def sweeps(self, alphas: int, newcomers: int = 0) -> bool:
        """Say whether coordinate descent would go first, once so many more columns have joined."""
        working, width = self.working, self.working.width + newcomers
        prepared = self._hessians is not None and self._hessians.key == (width, working.single)
        return self.may_sweep and suits_sweeps(working, width, self._density, alphas, prepared)

    def mistrust(self) -> None:
        """Hear that the check refuted a result; rounding misleads descent the least."""
        self.may_reweight &= not self.reweighting

    def run(
        self,
        working: WorkingSet,
        alphas: np.ndarray,
        folds: np.ndarray,
        batch: Iterates,
        tol: np.ndarray,
    ) -> np.ndarray:
        """Iterate in place; return which problems reached `tol` on the working set."""
        self.working, problem, todo = working, working.problem, np.arange(len(alphas))
        batch.coef = working.reduce(batch.coef)
        job = _Job(alphas, folds, batch, tol, np.zeros(len(todo), dtype=bool))
        if self.sweeps(-(-len(alphas) // problem.n_folds)):
            if problem.loss.is_plain:
                todo = self._sweep(job)
            else:
                todo = self._take_turn(job, todo, self._modelled, NEWTON_TURN)
            self.may_sweep = not len(todo)
        wait = reweighting_cost(working) if self.may_reweight and len(todo) else np.inf
        if wait < REWEIGHTING_WAIT:
            if not self.reweighting:
                todo = self._take_turn(job, todo, self._descent, int(wait) + 1)
            if len(todo):
                todo = self._take_turn(job, todo, self._reweighted, NEWTON_TURN)
                self.reweighting = self.may_reweight = not len(todo)
        turn = self._first_turn(len(alphas))
        while len(todo):
            todo = self._take_turn(
                job, todo, self._split if self.splitting else self._descent, turn
            )
            if len(todo):
                self.splitting, self.steps_left = not self.splitting, self.steps_left + turn
                turn = turn if self.splitting else 3 * turn
        if self.may_sweep:
            # The last problem has the smallest alpha, and the next ones will be denser still.
            last = batch.coef[-1]
            self._density = min(1.3 * np.count_nonzero(last) / last.size + 0.003, 1.0)
        batch.coef = working.expand(batch.coef)
        return job.reached

    def _sweep(self, job: _Job) -> np.ndarray:
        """Give coordinate descent its turn; return the problems that it did not settle."""
        working, batch, folds = self.working, job.batch, job.folds
        if self._hessians is None or self._hessians.key != (working.width, working.single):
            self._hessians = BlockHessians(working, working.grams())
        pull = working.reduce(working.problem.empty[1])[folds]
        pull -= self._hessians.times(batch.coef, folds)
        most = min(sweeps_in_turn(working), self.max_iter - batch.n_iter.max())
        batch.coef, sweeps = self._hessians.minimize(
            batch.coef, pull, job.alphas, folds, job.tol, most, chained=not batch.n_iter.any()
        )
        batch.n_iter += sweeps
        job.reached[:] = sweeps > 0
        return np.flatnonzero(~job.reached)

    def _take_turn(
        self, job: _Job, todo: np.ndarray, start: Callable[..., Method], turn: float
    ) -> np.ndarray:
        """Iterate on the problems `todo`; return those that the turn was too short for."""
        working, batch, folds = self.working, job.batch, job.folds[todo]
        batch.curvature[batch.curvature == 0] = 2 * working.curvatures().mean()
        part = batch if len(todo) == len(job.alphas) else batch.take(todo)
        smooth, sides = working.smooth(folds, self.steps_left), prod(working.problem.responses)
        self.steps_per_check = row_step_cost(working.problem.design, sides) / smooth.step_cost(
            sides
        )
        term = working.regularizer(job.alphas[todo], folds, part.state, self.needs_ridge)
        before = part.n_iter.copy()
        steps = int(min(turn, self.max_iter - before.min()))
        job.reached[todo] = iterate(start(smooth, term, part), part, job.tol[todo], steps)
        if part is not batch:
            batch.put(todo, part)
        unfinished = (part.n_iter - before == turn) & (part.n_iter < self.max_iter)
        return todo[unfinished & ~job.reached[todo]]

    def _first_turn(self, problems: int) -> float:
        """Return how many steps cost about as much as the decomposition that splitting needs."""
        problem = self.working.problem
        sides = problem.design.shape[0], self.working.width
        short, long, folds = min(sides), max(sides), problem.n_folds
        if 8 * (folds + 2) * short * long > problem.memory / 2:
            return np.inf
        step = short * long * max(problems * prod(problem.responses), 12) + 5e6
        steps = folds * short**2 * (2 * long + 25 * short) / step
        return 400 if self.splitting else max(int(steps / 2), 120)

    def _descent(self, smooth: Smooth, term: Regularizer, start: Iterates) -> Method:
        working = self.working
        if isinstance(term, NormTerm) and working.has_runs():
            if self.whitening:
                term = WhitenedTerm(term, self.whitening, working.reference)
            simple = prod(working.problem.responses) == 1 and not working.quadratic.roughness
            term.block_size = working.run_length() if simple and working.design.offers_blocks else 0
        term.metric, term.block_metric = working.metric()
        return Proximal(smooth, term, start)

    def _modelled(self, smooth: Smooth, term: Regularizer, start: Iterates) -> Method:
        assert isinstance(smooth, RowSmooth) and isinstance(term, NormTerm)
        return SweptNewton(smooth, term, start, self.working)

    def _reweighted(self, smooth: Smooth, term: Regularizer, start: Iterates) -> Method:
        assert isinstance(term, NormTerm)
        return Reweighting(smooth, term, start, self.working)

    def _split(self, smooth: Smooth, term: Regularizer, start: Iterates) -> Method:
        working = self.working
        term.metric, term.block_metric = working.metric()
        key = working.width, working.single
        if self._spectrum is None or self._spectrum[0] != key:
            metric = np.ones((1, 1, 1)) if term.metric is None else term.metric
            scales = (1.0 if working.multiplier is None else working.multiplier) / np.sqrt(metric)
            rest = float(np.max(working.quadratic.ceiling / metric))
            loss = working.problem.loss
            with blas_takes_cores():
                self._spectrum = key, Spectrum.of(working.design, loss, scales[..., 0], rest)
        return Splitting(smooth, term, start, self._spectrum[1])
