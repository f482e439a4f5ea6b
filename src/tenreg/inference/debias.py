"""Refitting without the penalty, on the structure that the convex fit found."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from tenreg.numerics.arrays import Axes, like
from tenreg.penalties.base import Penalty
from tenreg.penalties.face import Face, ties_of
from tenreg.penalties.low_rank import LowRank
from tenreg.problem.dataset import Dataset
from tenreg.problem.lifting import Lifting
from tenreg.problem.problem import Problem, Solution
from tenreg.solvers.batch import suits_float32
from tenreg.solvers.methods.fista import Proximal
from tenreg.solvers.methods.iterate import Iterates, iterate
from tenreg.solvers.working.projection import Projection
from tenreg.solvers.working.subsets import BlockSet, working_set
from tenreg.solvers.working.working_set import WorkingSet

# Descent reaches least squares along well-determined directions long before this, and has barely
# moved along nearly collinear ones. So the limit is what keeps a refit stable.
MOST_STEPS = 300
# With more parameters than this share of the observations, a refit only interpolates noise.
CROWDED = 0.7
# Least squares would fit a faint column's few rows with a huge weight, and no fold would show it.
FAINT = 10
LADDER_RUNGS, RUNGS_AT_ONCE = 24, 5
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
    state: Any
    score: float = np.inf


def debias_fraction(debias: Any) -> float:
    """Return `debias` as a number from 0 to 1."""
    if isinstance(debias, str | None) or not 0 <= debias <= 1:
        raise ValueError(f"debias must be True, False or a fraction from 0 to 1; got {debias!r}.")
    return float(debias)


def takes_rank(dataset: Dataset, penalty: Penalty | None, rank: Any) -> bool:
    """Say whether a user's penalty has refits with that `rank`."""
    penalty = dataset.resolve(penalty)
    family = None if penalty is None else penalty.low_rank()
    return family is not None and np.size(rank) in (1, family.rank_count(dataset.shape))


def refit(
    problem: Problem,
    penalty: Penalty,
    solutions: list[Solution],
    *,
    rank: Any = None,
    precise: bool = False,
    lifts: np.ndarray | None = None,
) -> list[Refit]:
    """Debias each solution. Ranks are chosen per fold unless `rank` gives them.

    `lifts` are the dataset's `rare_lifts`.
    """
    lifting = Lifting(problem, penalty)
    lifted = list(map(lifting.lift, solutions))
    if lifts is not None and lifts.max() > FAINT and not _ties_entries(lifting.penalty):
        copies = lifting.problem.design.shape[1] // lifts.shape[1]
        kept = np.tile(lifts <= FAINT, copies)[..., None]
        lifted = [replace(own, coef=own.coef * kept) for own in lifted]
    refits = _refit(lifting.problem, lifting.penalty, lifted, rank, precise)
    refits = [replace(own, solution=lifting.restore(own.solution)) for own in refits]
    return [_held_back(problem, penalty, *pair) for pair in zip(solutions, refits, strict=True)]


def _ties_entries(penalty: Penalty) -> bool:
    return penalty.low_rank() is not None or penalty.has_plateaus


def _refit(
    problem: Problem, penalty: Penalty, solutions: list[Solution], rank: Any, precise: bool
) -> list[Refit]:
    rough = penalty.certified and suits_float32(problem, 1e-4)

    if not (precise or problem.design.is_stored):
        # The path that these solutions come from still holds its own copy of the columns.
        problem = replace(problem, memory=problem.memory / 2)

    def working(single: bool) -> WorkingSet:
        if np.size(rank) > 1:
            return WorkingSet(problem, penalty, single)
        chosen = working_set(problem, penalty, single)
        if not isinstance(chosen, BlockSet):
            return chosen
        used = np.any([solution.coef.any(axis=0) for solution in solutions], axis=0)
        used = chosen.by_block(used.reshape(1, *problem.shape))[0]
        return chosen.admit(np.zeros(len(used)), used)

    with problem.sharing_cores():
        if penalty.low_rank() is None:
            return _on_support(
                working(rough and not precise), solutions, 1e-18 if precise else 1e-5
            )
        first = working(rough)
        last = working(False) if precise and rough else first
        return [
            _RankSearch(last, one).finish(
                _RankSearch(first, one).run(rank), 1e-16 if precise else 0
            )
            for one in solutions
        ]


def _held_back(problem: Problem, penalty: Penalty, convex: Solution, full: Refit) -> Refit:
    shares = problem.loss.refit_shares(convex.predictions, full.solution.predictions, full.freedom)
    return replace(full, solution=blend(penalty, problem.shape, convex, full.solution, shares))


def blend(
    penalty: Penalty, shape: Axes, convex: Solution, debiased: Solution, fractions: np.ndarray
) -> Solution:
    """Take each fold a fraction of the way from the convex fit to the debiased one."""
    if np.all(fractions == 1):
        return debiased
    share = fractions[:, None, None]
    coef, free, predictions = (
        (1 - share) * getattr(convex, name) + share * getattr(debiased, name)
        for name in ("coef", "free", "predictions")
    )
    states = zip(convex.state, debiased.state, fractions, strict=True)
    state = [penalty.blend(*own, shape) for own in states]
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


def _face(working: WorkingSet, convex: np.ndarray) -> Face:
    """Return the zeros and ties of a batch of convex fits, and their penalty's constraint."""
    tensors, penalty = working.layout.tensor(convex), working.penalty
    support = like(tensors != 0, working.reference)
    return Face(support, ties_of(penalty, tensors), cone=penalty.constraint())


def _on_support(working: WorkingSet, solutions: list[Solution], tol: float) -> list[Refit]:
    problem, count = working.problem, len(solutions)
    coef = np.stack([working.reduce(solution.coef) for solution in solutions], axis=1)
    coef = coef.reshape(-1, *coef.shape[2:])
    folds, support = np.repeat(np.arange(problem.n_folds), count), coef != 0
    face, counts = _face(working, coef), support.sum(axis=1)
    freedom, metric = counts.sum(axis=1), None
    if face.ties or (face.cone and face.cone.on_sum):
        # Ties may span the responses, so those move together or not at all.
        freedom = face.ties.counts() if face.ties else freedom
        counts = freedom[:, None] / coef.shape[2]
    else:
        metric = working.metric_along(tuple(range(len(working.layout.shape))))[0]
    # A response with too many coefficients keeps its convex fit.
    room = CROWDED * problem.loss.counts[folds] / coef.shape[2]
    movable = (counts <= np.maximum(room, 1)[:, None])[:, None]
    todo = np.flatnonzero(np.any(support & movable, axis=(1, 2)))
    if len(todo):
        curvature = 2 * working.curvatures().mean()
        projection = Projection(face.take(todo), curvature, metric, working.layout)
        moved = _descend(working, folds[todo], coef[todo], projection, tol, MOST_STEPS)
        coef[todo] = np.where(movable[todo], moved, coef[todo])
    return [
        Refit(_completed(working, solution, coef[at::count], solution.state), freedom[at::count])
        for at, solution in enumerate(solutions)
    ]


@dataclass
class _LeastSquares:
    """What `LowRank.refit` is given: trials on a working set."""

    working: WorkingSet
    folds: np.ndarray
    start: np.ndarray
    face: Face
    tol: float
    steps: int
    alpha: float
    accuracy: np.ndarray

    def __post_init__(self) -> None:
        self.shape, self.curvature = self.working.layout.shape, self.working.curvatures().mean()
        self.smooth = self.working.smooth(self.folds, 100)

    def evaluate(self, tensors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.smooth.evaluate(tensors)

    def descend(self, family: LowRank, ranks: np.ndarray) -> np.ndarray:
        layout, face = self.working.layout, replace(self.face, ranks=[(family, ranks)])
        projection = Projection(face, 2 * self.curvature, None, layout)
        coef = projection.step(self.start, np.zeros(0))
        return layout.tensor(
            _descend(self.working, self.folds, coef, projection, self.tol, self.steps)
        )


class _RankSearch:
    """Finds each fold's ranks: a few steps at every rung of the ladder, then the best in full.

    The convex fit's own ranks are too high to refit, but its leading directions are a good start.
    """

    def __init__(self, working: WorkingSet, convex: Solution) -> None:
        self.working, self.convex, self.loss = working, convex, working.problem.loss
        self.family, self.shape = working.penalty.low_rank(), working.layout.shape
        self.start = working.reduce(convex.coef)
        self.unranked = np.array([*map(self.family.unranked, working.layout.tensor(self.start))])

    def _freedom(self, folds: Any, ranks: np.ndarray) -> np.ndarray:
        """Count the parameters at each row of `ranks`. Symmetry about halves them."""
        cone = self.working.penalty.constraint()
        count = self.family.freedom(self.shape, ranks) + self.unranked[folds]
        return count / 2 ** len(cone.pairs) if cone else count

    def run(self, rank: Any) -> list[_Trial]:
        """Return a rough fit of each fold that is not empty, at `rank` or at its best ranks."""
        ladders = [
            [
                _Trial(fold, ranks, self.start[fold], self.convex.state[fold])
                for ranks in self._rungs(fold, rank)
            ]
            for fold in np.flatnonzero(self.start.any(axis=(1, 2))).tolist()
        ]
        if rank is not None:
            return self._fit([ladder[0] for ladder in ladders], 1e-5, MOST_STEPS)
        tried: list[_Trial] = []
        while ladders:
            latest = self._fit(
                [t for ladder in ladders for t in ladder[:RUNGS_AT_ONCE]], 1e-5, SCREENING_STEPS
            )
            tried += latest
            # A fold climbs on while its best rung is among the last few.
            rising = {
                trial.fold for trial in self._best(tried, 1) if any(trial is t for t in latest)
            }
            ladders = [
                own[RUNGS_AT_ONCE:]
                for own in ladders
                if own[RUNGS_AT_ONCE:] and own[0].fold in rising
            ]
        return self._refine(self._fit(self._best(tried, FINALISTS), 1e-5, MOST_STEPS // 3))

    def finish(self, trials: list[_Trial], tol: float) -> Refit:
        """Return the trials as a refit, after going on to `tol` unless that is zero."""
        trials = self._fit(trials, tol, MOST_STEPS) if tol else trials
        coef, state, freedom = self.start.copy(), list(self.convex.state), np.zeros(len(self.start))
        for trial in trials:
            coef[trial.fold], state[trial.fold] = trial.coef, trial.state
            freedom[trial.fold] = self._freedom(trial.fold, trial.ranks[None])[0]
        return Refit(_completed(self.working, self.convex, coef, state), freedom)

    def _rungs(self, fold: int, rank: Any) -> np.ndarray:
        tensor = self.working.layout.tensor(self.start[fold : fold + 1])[0]
        rungs = self.family.rungs(tensor, self.convex.state[fold], rank)
        if rank is None:
            rungs = rungs[self._freedom(fold, rungs) <= CROWDED * self.loss.counts[fold]]
        if len(rungs) > LADDER_RUNGS:
            rungs = rungs[
                np.unique(np.geomspace(1, len(rungs), LADDER_RUNGS + 4).round().astype(int)) - 1
            ]
        return rungs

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
        ranks, start = (np.array([getattr(t, name) for t in trials]) for name in ("ranks", "coef"))
        accuracy = tol * self.loss.values(self.convex.predictions)[folds]
        face = _face(working, self.start[folds])
        problems = _LeastSquares(
            working, folds, start, face, tol, steps, self.convex.alpha, accuracy
        )
        tensors, states = self.family.refit(problems, ranks, [trial.state for trial in trials])
        coef = working.layout.flat(tensors)
        values, freedom = problems.evaluate(coef)[0], self._freedom(folds, ranks)
        floor = 1e-12 * working.problem.empty[0][folds]
        scores = self.loss.penalized_fit(
            np.maximum(values, floor), freedom, self.loss.counts[folds]
        )
        return [
            _Trial(*fields)
            for fields in zip(folds.tolist(), ranks, coef, states, scores, strict=True)
        ]
