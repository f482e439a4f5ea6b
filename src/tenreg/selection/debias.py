"""Refitting without the penalty, on the structure that the convex fit found."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from tenreg.numerics.arrays import like
from tenreg.numerics.rank_one import compose, normalized, stack_atoms, weighted
from tenreg.penalties.base import Penalty
from tenreg.solvers.batch import suits_float32
from tenreg.solvers.factored import atomic_problem
from tenreg.solvers.iterate import Iterates, iterate
from tenreg.solvers.problem import Problem, Solution
from tenreg.solvers.projection import Projection
from tenreg.solvers.proximal import Proximal
from tenreg.solvers.subsets import BlockSet, working_set
from tenreg.solvers.working_set import WorkingSet

# Descent reaches least squares along well-determined directions long before this, and has barely
# moved along nearly collinear ones. So the limit is what keeps a refit stable.
MOST_STEPS = 300
# With more parameters than this share of the observations, a refit only interpolates noise.
CROWDED = 0.7
LADDER_RUNGS = 24
SCREENING_STEPS = 8
FINALISTS = 3


@dataclass(frozen=True)
class Refit:
    """A debiased fit of every fold, and the number of parameters of each."""

    solution: Solution
    freedom: np.ndarray


@dataclass(frozen=True)
class _Trial:
    """One fold's fit at given ranks. `coef` is in the working set's coordinates."""

    fold: int
    ranks: np.ndarray
    coef: np.ndarray
    atoms: Any = None
    score: float = np.inf


def refit(
    problem: Problem,
    penalty: Penalty,
    solutions: list[Solution],
    *,
    rank: Any = None,
    precise: bool = False,
) -> list[Refit]:
    """Debias each solution. Ranks are chosen per fold unless `rank` gives them."""
    single = not precise and not penalty.atomic and suits_float32(problem, 1e-4)
    working = (
        WorkingSet(problem, penalty, single)
        if np.size(rank) > 1
        else working_set(problem, penalty, single)
    )
    if isinstance(working, BlockSet):
        used = np.any([solution.coef.any(axis=0) for solution in solutions], axis=0)
        used = working.by_block(used.reshape(1, *problem.shape))[0]
        working = working.admit(np.zeros(len(used)), used)
    with problem.sharing_cores():
        if penalty.low_rank() is None:
            return _on_support(working, solutions, 1e-18 if precise else 1e-5)
        tol = 1e-16 if precise else 1e-5
        return [_RankSearch(working, solution).run(rank, tol) for solution in solutions]


def blend(
    problem: Problem, convex: Solution, debiased: Solution, fraction: float, atomic: bool
) -> Solution:
    """Go a `fraction` of the way from the convex fit to the debiased one."""
    if fraction == 1:
        return debiased
    coef, free, predictions = (
        (1 - fraction) * getattr(convex, name) + fraction * getattr(debiased, name)
        for name in ("coef", "free", "predictions")
    )
    state = convex.state
    if atomic and convex.coef.any():
        state = [
            np.concatenate(
                [weighted(np.array(share), atoms, problem.shape) for share, atoms in pair]
            )
            for pair in (
                ((1 - fraction, a), (fraction, b))
                for a, b in zip(state, debiased.state, strict=True)
            )
        ]
    return replace(convex, coef=coef, free=free, predictions=predictions, state=state)


def _completed(
    working: WorkingSet, convex: Solution, coef: np.ndarray, state: list[Any]
) -> Solution:
    problem, coef = working.problem, working.expand(coef)
    folds = np.arange(problem.n_folds)
    free, predictions = problem.complete(coef, folds, working.predictions(coef, folds))
    return replace(convex, coef=coef, free=free, predictions=predictions, state=state)


def _descend(
    working: WorkingSet,
    folds: np.ndarray,
    coef: np.ndarray,
    projection: Projection,
    tol: float,
    steps: int,
) -> np.ndarray:
    curvature, count = np.full(len(folds), projection.curvature), len(folds)
    iterates = Iterates(coef, curvature, np.zeros(count, dtype=int), [None] * count)
    method = Proximal(working.smooth(folds, 100), projection, iterates)
    iterate(method, iterates, np.full(count, tol), steps)
    return iterates.coef


def _on_support(working: WorkingSet, solutions: list[Solution], tol: float) -> list[Refit]:
    problem, count = working.problem, len(solutions)
    coef = np.stack([working.reduce(solution.coef) for solution in solutions], axis=1)
    coef = coef.reshape(-1, *coef.shape[2:])
    folds, support = np.repeat(np.arange(problem.n_folds), count), coef != 0
    freedom = support.sum(axis=(1, 2))
    # A response with too many coefficients keeps its convex fit.
    room = CROWDED * problem.loss.counts[folds] / coef.shape[2]
    movable = (support.sum(axis=1) <= np.maximum(room, 1)[:, None])[:, None]
    metric = working.metric_along(tuple(range(len(working.layout.shape))))[0]
    separated = np.column_stack([_separates(problem, solution) for solution in solutions]).ravel()
    todo = np.flatnonzero(np.any(support & movable, axis=(1, 2)) & ~separated)
    if len(todo):
        allowed = like(support[todo], working.smooth(folds[todo], 100).reference)
        projection = Projection(allowed, 2 * working.curvatures().mean(), metric, working.layout)
        moved = _descend(working, folds[todo], coef[todo], projection, tol, MOST_STEPS)
        coef[todo] = np.where(movable[todo], moved, coef[todo])
    return [
        Refit(_completed(working, solution, coef[at::count], solution.state), freedom[at::count])
        for at, solution in enumerate(solutions)
    ]


def _separates(problem: Problem, solution: Solution) -> np.ndarray:
    """Say which folds' fits get the class of every training row right.

    Scaling such a fit up lowers the loss without end, so it has no refit and stays as it is.
    """
    loss, logits = problem.loss, solution.predictions
    if loss.is_quadratic:
        return np.zeros(problem.n_folds, dtype=bool)
    if logits.shape[2] == 1:
        right = (logits[..., 0] > 0) == (loss.targets[:, 0] > 0)
    else:
        right = logits.argmax(axis=2) == loss.targets.argmax(axis=1)
    return np.all(right | (loss.folds.shares == 0), axis=1)


class _RankSearch:
    """Finds each fold's ranks: a few steps at every rung of the ladder, then the best in full.

    The convex fit's own ranks are too high to refit, but its leading directions are a good start.
    """

    def __init__(self, working: WorkingSet, convex: Solution) -> None:
        self.working, self.convex, self.loss = working, convex, working.problem.loss
        self.family, self.shape = working.penalty.low_rank(), working.layout.shape
        self.start, self.curvature = working.reduce(convex.coef), 2 * working.curvatures().mean()
        self.atomic = working.penalty.atomic

    def run(self, rank: Any, tol: float) -> Refit:
        folds = np.flatnonzero(self.start.any(axis=(1, 2))).tolist()
        trials = [self._trial(fold, ranks) for fold in folds for ranks in self._rungs(fold, rank)]
        if rank is None:
            trials = self._best(self._fit(trials, 1e-5, SCREENING_STEPS), FINALISTS)
            trials = self._refine(self._fit(trials, 1e-5, MOST_STEPS // 3))
        if rank is not None or tol < 1e-5:
            trials = self._fit(trials, tol, MOST_STEPS)
        coef, state, freedom = self.start.copy(), list(self.convex.state), np.zeros(len(self.start))
        for trial in trials:
            coef[trial.fold], state[trial.fold] = trial.coef, trial.atoms
            freedom[trial.fold] = self.family.freedom(self.shape, trial.ranks[None])[0]
        return Refit(_completed(self.working, self.convex, coef, state), freedom)

    def _rungs(self, fold: int, rank: Any) -> np.ndarray:
        tensor = self.working.layout.tensor(self.start[fold : fold + 1])[0]
        if self.atomic:
            rungs = (
                np.arange(1, len(self.convex.state[fold]) + 1)[:, None]
                if rank is None
                else np.reshape(rank, (1, 1))
            )
        else:
            rungs = (
                self.family.ladder(tensor)
                if rank is None
                else self.family.requested(tensor, np.array(rank))[None]
            )
        if rank is None:
            rungs = rungs[
                self.family.freedom(self.shape, rungs) <= CROWDED * self.loss.counts[fold]
            ]
        if len(rungs) > LADDER_RUNGS:
            rungs = rungs[
                np.unique(np.geomspace(1, len(rungs), LADDER_RUNGS + 4).round().astype(int)) - 1
            ]
        return rungs

    def _trial(self, fold: int, ranks: np.ndarray) -> _Trial:
        atoms = None
        if self.atomic:
            atoms = self.convex.state[fold][: ranks[0]]
            # A user may ask for more atoms than the convex fit has; the others start small.
            drawn = np.random.default_rng(0).standard_normal(
                (ranks[0] - len(atoms), atoms.shape[1])
            )
            size = 0.1 * normalized(atoms, self.shape)[0].min()
            atoms = np.concatenate(
                [atoms, weighted(np.array(size), normalized(drawn, self.shape)[1], self.shape)]
            )
        return _Trial(fold, ranks, self.start[fold], atoms)

    def _refine(self, trials: list[_Trial]) -> list[_Trial]:
        """Move each fold to neighbouring ranks while that improves its score."""
        seen = {(trial.fold, *trial.ranks) for trial in trials}
        best = self._best(trials, 1)
        for _ in range(4):
            near = [
                replace(trial, ranks=ranks, coef=trial.coef + 0.05 * self.start[trial.fold])
                for trial in best
                for ranks in self.family.neighbours(self.shape, trial.ranks)
                if (trial.fold, *ranks) not in seen
            ]
            seen |= {(trial.fold, *trial.ranks) for trial in near}
            near = self._best(self._fit(near, 1e-5, SCREENING_STEPS), 1)
            best = self._best(best + self._fit(near, 1e-5, MOST_STEPS // 3), 1)
        return best

    @staticmethod
    def _best(trials: list[_Trial], count: int) -> list[_Trial]:
        ordered = sorted(trials, key=lambda trial: trial.score)
        folds = sorted({trial.fold for trial in trials})
        return [t for fold in folds for t in [t for t in ordered if t.fold == fold][:count]]

    def _fit(self, trials: list[_Trial], tol: float, steps: int) -> list[_Trial]:
        problem = self.working.problem
        each = 100 * sum(problem.design.shape) * prod(problem.responses)
        size = int(np.clip(problem.memory / 2 // each, 1, 64))
        batches = (trials[first : first + size] for first in range(0, len(trials), size))
        return [trial for batch in batches for trial in self._fit_batch(batch, tol, steps)]

    def _fit_batch(self, trials: list[_Trial], tol: float, steps: int) -> list[_Trial]:
        working, folds = self.working, np.array([trial.fold for trial in trials])
        ranks, smooth = np.array([trial.ranks for trial in trials]), working.smooth(folds, 100)
        if self.atomic:
            # A trace of the penalty stops pairs of atoms from growing as they cancel each other.
            alphas = np.full(len(trials), 1e-3 * self.convex.alpha)
            problem = atomic_problem(smooth, self.shape, alphas, self.curvature / 2)
            start = stack_atoms([trial.atoms for trial in trials])
            accuracy = 0.1 * tol * self.loss.values(self.convex.predictions)[folds]
            moved = problem.descend(start, accuracy, 2 * steps)[0]
            coef = compose(moved, self.shape).reshape(len(trials), *self.start.shape[1:])
            atoms = [rows[: rank[0]] for rows, rank in zip(moved, ranks, strict=True)]
        else:
            support, metric = like(self.start[folds] != 0, smooth.reference), None
            projection = Projection(
                support, self.curvature, metric, working.layout, self.family, ranks
            )
            coef = projection.step(np.array([trial.coef for trial in trials]), np.zeros(0))
            coef, atoms = (
                _descend(working, folds, coef, projection, tol, steps),
                [None] * len(trials),
            )
        values, freedom = smooth.evaluate(coef)[0], self.family.freedom(self.shape, ranks)
        floor = 1e-12 * working.problem.empty[0][folds]
        scores = self.loss.penalized_fit(
            np.maximum(values, floor), freedom, self.loss.counts[folds]
        )
        return [
            _Trial(*fields)
            for fields in zip(folds.tolist(), ranks, coef, atoms, scores, strict=True)
        ]
