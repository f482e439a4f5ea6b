"""The path driver: it orders the alphas into batches and starts each from the ones before."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tenreg.penalties.base import Penalty
from tenreg.penalties.cone import Region
from tenreg.problem.lifting import Lifting
from tenreg.problem.problem import Problem, Settings, Solution
from tenreg.problem.symmetry import EXACT, is_symmetric
from tenreg.problem.unpenalized import Unpenalized, empty_duals, held_null_space
from tenreg.solvers.batch import BatchSolver, Checked
from tenreg.solvers.batch_sizes import batch_size
from tenreg.solvers.methods import ridge
from tenreg.solvers.methods.iterate import Iterates

# A jump further down than this goes by way of roughly solved alphas.
LONGEST_JUMP = 0.02
ROUGH_TOL = 1e-2


def fold_alpha_max(problem: Problem, penalty: Penalty, *, exact: bool = True) -> np.ndarray:
    """Return each fold's least alpha that zeroes all penalized entries; roughly unless `exact`."""
    duals = empty_duals(problem, penalty, exact=exact)
    # Descent finds a held null space only to its tolerance, so it needs some room to end at zero.
    return duals * (1 + 1e-5) if held_null_space(problem, penalty) else duals


def is_certified(problem: Problem, penalty: Penalty | None, alpha: float) -> bool:
    """Say whether the gap that `solve` reports is a proof, not an estimate."""
    if penalty is not None and alpha > 0:
        return penalty.certified
    return problem.quadratic.floor > 0 or ridge.applies(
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

    `penalty` is resolved, and may be None only if they are zero. Work is done as solutions are
    asked for, so a caller may stop early.
    """
    alphas = np.asarray(alphas, dtype=float)
    if alphas.any():
        assert penalty is not None
        yield from _follow_norm(problem, penalty, alphas[alphas > 0], settings, start)
    if not alphas.all():
        plain, start = _without_norm(problem, penalty), None if penalty else start
        path = follow_ridges(plain, alphas[alphas == 0], settings.without_norm(), start)
        yield from (replace(own, coef=plain.confine(own.coef)) for own in path)


def _follow_norm(
    problem: Problem,
    penalty: Penalty,
    alphas: np.ndarray,
    settings: Settings,
    start: Solution | None,
) -> Iterator[Solution]:
    cone, norm = penalty.constraint(), penalty.unconstrained()
    if (
        norm
        and problem.quadratic.is_scalar
        and all(is_symmetric(problem, pair, EXACT) for pair in cone.pairs)
    ):
        # Averaging a fit with its mirror image can only lower the objective, so the gap stands.
        for solution in _follow_norm(problem, norm, alphas, settings, start):
            coef = cone.project(solution.coef.reshape(-1, *problem.shape))
            coef = coef.reshape(solution.coef.shape)
            free, predictions = problem.complete(coef, np.arange(problem.n_folds))
            yield replace(solution, coef=coef, free=free, predictions=predictions)
        return
    lifting = Lifting(problem, penalty)
    terms = Unpenalized(lifting.problem, lifting.penalty)
    path = _Path(terms.problem, lifting.penalty, settings, start and lifting.lift(start))
    yield from (lifting.restore(terms.restore(solution)) for solution in path.follow(alphas))


def follow_ridges(
    problem: Problem, ridges: np.ndarray, settings: Settings, start: Solution | None = None
) -> Iterator[Solution]:
    """`follow_path` without a norm, adding each of the `ridges` to the problem's own."""
    if ridge.applies(problem, ridges):
        return ridge.ridge_path(problem, ridges, settings)
    return _Path(problem, None, settings, start).follow(ridges)


def _without_norm(problem: Problem, penalty: Penalty | None) -> Problem:
    if penalty and (cone := penalty.constraint()):
        return replace(problem, subspace=Region(cone, problem.shape))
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
    duals: np.ndarray | None
    state: list[Any]


class _Path:
    def __init__(
        self, problem: Problem, penalty: Penalty | None, settings: Settings, start: Solution | None
    ) -> None:
        self.problem, self.penalty, self.settings, self.start = problem, penalty, settings, start
        self.solver = BatchSolver(problem, penalty, settings)
        self.curvature = np.zeros(problem.n_folds)
        self.empty_duals = self.solver.block_duals(problem.empty[1])

    def follow(self, alphas: np.ndarray) -> Iterator[Solution]:
        self._begin(alphas)
        done = 0
        while done < len(alphas):
            last = self.anchors[-1].alpha
            if self.penalty is not None and alphas[done] < LONGEST_JUMP * last:
                self._solve(np.array([0.1 * last]), max(self.settings.tol, ROUGH_TOL), 2)
                continue
            batch = self._next_batch(alphas[done:])
            done += len(batch)
            yield from self._solve(batch, self.settings.tol, 1 + (len(alphas) - done) // len(batch))

    def _begin(self, alphas: np.ndarray) -> None:
        problem, penalty, start = self.problem, self.penalty, self.start
        self.alpha_max = np.full(problem.n_folds, np.inf)
        if penalty is not None and not self.solver.held:
            self.alpha_max = fold_alpha_max(problem, penalty, exact=False)
            inexact = type(penalty).quick_duals is not Penalty.quick_duals
            if inexact and problem.n_folds == 1 and alphas[0] > 0.7 * self.alpha_max[0]:
                self.alpha_max = fold_alpha_max(problem, penalty)
            elif not penalty.certified:
                self.alpha_max *= 1.5
        top = self.alpha_max.max() if np.isfinite(self.alpha_max.max()) else alphas[0]
        self.anchors = [_Anchor(top, problem.zeros(), self.empty_duals, [None] * problem.n_folds)]
        if start is not None and start.coef.any():
            # A start from other data may have a far larger alpha than any that matters here.
            alpha = max(min(start.alpha, top), alphas[0])
            self.anchors = [_Anchor(alpha, start.coef, None, start.state)]

    def _next_batch(self, alphas: np.ndarray) -> np.ndarray:
        if len(alphas) == 1:
            return alphas

        def newcomers(size: int) -> int:
            ratios = self._predict_ratios(alphas[size - 1])
            return 0 if ratios is None else self.solver.working.newcomers(ratios)

        last = self.anchors[-1].alpha
        shares = alphas / last if last > 0 else np.ones(len(alphas))
        return alphas[: batch_size(self.solver, shares, newcomers)]

    def _predict_coef(self, alphas: np.ndarray) -> np.ndarray:
        """Extrapolate each fold's coefficients to each alpha, along a straight line."""
        last = self.anchors[-1]
        earlier = [anchor for anchor in self.anchors if anchor.alpha > last.alpha]
        if not earlier or self.penalty is None:
            return np.repeat(last.coef[:, None], len(alphas), axis=1)
        # An anchor half as far back as the batch reaches keeps its errors from being amplified.
        wanted = last.alpha + (last.alpha - alphas[-1]) / 2
        before = min(earlier, key=lambda anchor: abs(anchor.alpha - wanted))
        ahead = np.clip((last.alpha - alphas) / (before.alpha - last.alpha), 0, 4)
        slope = last.coef - before.coef
        slope *= last.coef != 0
        coef = ahead[:, None, None] * slope[:, None]
        coef += last.coef[:, None]
        return coef

    def _predict_ratios(self, alpha: float) -> np.ndarray | None:
        """Extrapolate each block's dual norm to `alpha`, and return its ratio to alpha.

        A dual norm stays put while the model fits signal, and falls with alpha once it fits noise.
        """
        last, before = self.anchors[-1], self.anchors[max(-3, -len(self.anchors))]
        if last.duals is None or not last.duals.size:
            return None
        power: Any = 0.0
        if before.duals is not None and before.alpha > last.alpha:
            fall = np.log((before.duals + 1e-300) / (last.duals + 1e-300))
            power = np.clip(fall / np.log(before.alpha / last.alpha), 0, 1.5)
        return last.duals * (alpha / last.alpha) ** power / alpha

    def _solve(self, alphas: np.ndarray, tol: float, batches_left: int) -> list[Solution]:
        with self.problem.sharing_cores():
            return self._solve_batch(alphas, tol, batches_left)

    def _solve_batch(self, alphas: np.ndarray, tol: float, batches_left: int) -> list[Solution]:
        problem, count, n_folds = self.problem, len(alphas), self.problem.n_folds
        folds, each_alpha = np.repeat(np.arange(n_folds), count), np.tile(alphas, n_folds)
        coef, states = self._predict_coef(alphas), [self.anchors[-1].state[fold] for fold in folds]
        batch = Iterates(
            coef.reshape(-1, *coef.shape[2:]), self.curvature[folds], np.zeros_like(folds), states
        )
        empty = each_alpha >= self.alpha_max[folds]
        batch.coef[empty] = 0
        if not empty.all():
            self.solver.admit(self._predict_ratios(alphas[-1]), batch.coef)
        if empty.any():
            partial = np.zeros((len(folds), *problem.loss.targets.shape))
            checked = Checked(np.zeros(len(folds)), self.empty_duals[folds], partial)
            if len(todo := np.flatnonzero(~empty)):
                part = batch.take(todo)
                checked.put(
                    todo, self.solver.solve(each_alpha[todo], folds[todo], part, tol, batches_left)
                )
                batch.put(todo, part)
        else:
            checked = self.solver.solve(each_alpha, folds, batch, tol, batches_left)
        self.curvature = batch.curvature[count - 1 :: count]
        free, predictions = problem.complete(batch.coef, folds, checked.partial)
        results = (
            batch.coef,
            free,
            predictions,
            checked.gap,
            np.maximum(batch.n_iter, 1),
            batch.state,
        )
        solutions = [
            Solution(float(alpha), *(values[at::count] for values in results))  # type: ignore[arg-type]
            for at, alpha in enumerate(alphas)
        ]
        self.anchors = self.anchors[-max(3 - count, 1) :] + [
            _Anchor(solution.alpha, solution.coef, checked.duals[at::count], solution.state)
            for at, solution in enumerate(solutions)
            if solution.alpha < self.alpha_max.max()
        ]
        return solutions
