"""The path driver: it orders the alphas into batches and starts each from the ones before."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from tenreg.numerics.arrays import largest
from tenreg.penalties.base import Penalty
from tenreg.solvers import direct
from tenreg.solvers.batch import BatchSolver
from tenreg.solvers.iterate import Iterates
from tenreg.solvers.problem import Problem, Settings, Solution
from tenreg.solvers.unpenalized import Unpenalized

# Matrix products reach full speed at about this many right-hand sides.
BATCH_SIDES = 16
DEVICE_BATCH_SIDES = 512
# A batch reaches no further down than this share of the last alpha solved.
BATCH_REACH = 0.2
# A jump further down than this goes by way of roughly solved alphas.
LONGEST_JUMP = 0.02
ROUGH_TOL = 1e-2
ARRAYS_PER_PROBLEM = 14


def alpha_tops(problem: Problem, penalty: Penalty, *, exact: bool = True) -> np.ndarray:
    """Return, per fold, the smallest alpha whose solution is zero; roughly unless `exact`."""
    problem = Unpenalized(problem, penalty).problem
    correlation = problem.empty[1].reshape(-1, *problem.shape)
    return largest(penalty.duals(correlation) if exact else penalty.quick_duals(correlation))


def is_certified(problem: Problem, penalty: Penalty | None, alpha: float) -> bool:
    """Say whether the gap that `follow_path` reports is a proof, not an estimate."""
    if penalty is not None and alpha > 0:
        return penalty.certified
    return alpha + problem.quadratic.floor > 0 or direct.suits(
        _without_norm(problem, penalty), np.zeros(1)
    )


def follow_path(
    problem: Problem,
    penalty: Penalty | None,
    alphas: Any,
    settings: Settings,
    start: Solution | None = None,
) -> Iterator[Solution]:
    """Yield the solution of every fold at each of the descending `alphas`.

    `penalty` is resolved. If it is None, the alphas are ridge strengths instead. Work is done as
    solutions are asked for, so a caller may stop early.
    """
    alphas = np.asarray(alphas, dtype=float)
    if penalty is None:
        if direct.suits(problem, alphas):
            yield from direct.ridge_path(problem, alphas)
        else:
            yield from _Path(problem, None, settings, start).follow(alphas)
        return
    if alphas.any():
        free = Unpenalized(problem, penalty)
        path = _Path(free.problem, penalty, settings, start)
        yield from map(free.restore, path.follow(alphas[alphas > 0]))
    if not alphas.all():
        yield from follow_path(
            _without_norm(problem, penalty), None, alphas[alphas == 0], settings.without_norm()
        )


def _without_norm(problem: Problem, penalty: Penalty | None) -> Problem:
    norm = penalty and penalty.subspace(problem.shape)
    return replace(problem, subspace=norm.space) if norm else problem


def solve(
    problem: Problem,
    penalty: Penalty | None,
    alpha: float,
    settings: Settings,
    start: Solution | None = None,
) -> Solution:
    """Return the solution of every fold at one alpha."""
    return next(follow_path(problem, penalty, [alpha], settings, start))


@dataclass(frozen=True)
class _Anchor:
    """A solved alpha, from which later ones are predicted."""

    alpha: float
    coef: np.ndarray
    correlation: np.ndarray | None
    state: list[Any]


class _Path:
    def __init__(
        self, problem: Problem, penalty: Penalty | None, settings: Settings, start: Solution | None
    ) -> None:
        self.problem, self.penalty, self.settings, self.start = problem, penalty, settings, start
        self.solver = BatchSolver(problem, penalty, settings)
        self.curvature = np.zeros(problem.n_folds)

    def follow(self, alphas: np.ndarray) -> Iterator[Solution]:
        self._begin(alphas)
        done = 0
        while done < len(alphas):
            last, size = self.anchors[-1].alpha, self._batch_size()
            if self.penalty is not None and alphas[done] < LONGEST_JUMP * last:
                self._solve(np.array([0.1 * last]), max(self.settings.tol, ROUGH_TOL), 2)
                continue
            batch = alphas[done : done + size]
            batch = batch[batch >= min(BATCH_REACH * last, batch[0]) * (1 - 1e-9)]
            done += len(batch)
            yield from self._solve(batch, self.settings.tol, 1 + (len(alphas) - done) // size)

    def _begin(self, alphas: np.ndarray) -> None:
        problem, penalty, start = self.problem, self.penalty, self.start
        self.tops = np.full(problem.n_folds, np.inf)
        if penalty is not None and not self.solver.needs_ridge:
            self.tops = alpha_tops(problem, penalty, exact=False)
            inexact = type(penalty).quick_duals is not Penalty.quick_duals
            if inexact and problem.n_folds == 1 and alphas[0] > 0.7 * self.tops[0]:
                self.tops = alpha_tops(problem, penalty)
            elif not penalty.certified:
                self.tops *= 1.5
        top = self.tops.max() if np.isfinite(self.tops.max()) else alphas[0]
        self.anchors = [_Anchor(top, problem.zeros(), problem.empty[1], [None] * problem.n_folds)]
        if start is not None and start.coef.any():
            self.anchors = [_Anchor(max(start.alpha, alphas[0]), start.coef, None, start.state)]

    def _batch_size(self) -> int:
        problem = self.problem
        on_host = isinstance(problem.design.reference, np.ndarray)
        sides = problem.n_folds * prod(problem.responses)
        wanted = -(-(BATCH_SIDES if on_host else DEVICE_BATCH_SIDES) // sides)
        affordable = (
            problem.memory / 2 / (8 * ARRAYS_PER_PROBLEM * sides * sum(problem.design.shape))
        )
        return max(
            1, int(min(wanted, affordable, 2 if self.penalty and self.penalty.atomic else wanted))
        )

    def _predict(self, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Extrapolate the coefficients to each alpha, and the correlation to the last."""
        last = self.anchors[-1]
        # An anchor as far back as the batch reaches forward keeps errors from being amplified.
        earlier = [a for a in self.anchors if a.alpha > last.alpha and a.correlation is not None]
        if not earlier or self.penalty is None:
            return np.repeat(last.coef[:, None], len(alphas), axis=1), last.correlation
        reach = last.alpha - alphas[-1]
        before = min(earlier, key=lambda anchor: abs(anchor.alpha - last.alpha - reach / 2))
        ahead = np.clip((last.alpha - alphas) / (before.alpha - last.alpha), 0, 4)
        slope = (last.coef - before.coef) * (last.coef != 0)
        coef = last.coef[:, None] + ahead[:, None, None] * slope[:, None]
        if self.solver.working.is_complete:
            return coef, None
        return coef, last.correlation + ahead[-1] * (last.correlation - before.correlation)  # type: ignore[operator]

    def _solve(self, alphas: np.ndarray, tol: float, batches_left: int) -> list[Solution]:
        problem, count, n_folds = self.problem, len(alphas), self.problem.n_folds
        folds, each_alpha = np.repeat(np.arange(n_folds), count), np.tile(alphas, n_folds)
        coef, correlation = self._predict(alphas)
        states = [self.anchors[-1].state[fold] for fold in folds]
        batch = Iterates(
            coef.reshape(-1, *coef.shape[2:]), self.curvature[folds], np.zeros_like(folds), states
        )
        empty = each_alpha >= self.tops[folds]
        batch.coef[empty] = 0
        gap, correlations = np.zeros(len(folds)), problem.empty[1][folds]
        partial = np.zeros((len(folds), *problem.loss.targets.shape))
        if not empty.all():
            todo = np.flatnonzero(~empty)
            part = batch.take(todo) if empty.any() else batch
            self.solver.admit(correlation, np.full(n_folds, alphas[-1]), part.coef)
            checked = self.solver.solve(each_alpha[todo], folds[todo], part, tol, batches_left)
            if empty.any():
                batch.put(todo, part)
                gap[todo], correlations[todo], partial[todo] = vars(checked).values()
            else:
                gap, correlations, partial = vars(checked).values()
        self.curvature = batch.curvature[count - 1 :: count]
        free, predictions, loss = problem.complete(batch.coef, folds, partial)
        results = batch.coef, free, predictions, loss, gap, np.maximum(batch.n_iter, 1), batch.state
        solutions = [
            Solution(float(alpha), *(values[at::count] for values in results))  # type: ignore[arg-type]
            for at, alpha in enumerate(alphas)
        ]
        self.anchors = self.anchors[-1:] + [
            _Anchor(solution.alpha, solution.coef, correlations[at::count], solution.state)
            for at, solution in enumerate(solutions)
            if solution.alpha < self.tops.max()
        ]
        return solutions
