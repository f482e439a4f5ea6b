"""Cross-validating one candidate along its path."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from tenreg.penalties.base import Penalty
from tenreg.selection.debias import refit
from tenreg.selection.study import Choice
from tenreg.selection.validation import Score, Validation
from tenreg.solvers.path import follow_path
from tenreg.solvers.problem import Problem, Settings, Solution

# Refits of supports are batched, this many alphas at a time.
REFITS_PER_BATCH = 4


@dataclass(frozen=True)
class Point:
    """A setting of alpha and debiasing, and how it did. `freedom` counts its parameters."""

    at: int
    fraction: float
    score: Score
    freedom: float


@dataclass(eq=False)
class Scan:
    """How one candidate did at each alpha and fraction of debiasing.

    Attributes
    ----------
    errors : dict
        Maps (position of alpha, fraction) to the error of each fold.
    best : dict
        Maps each fraction to its best `Point`.
    worst_gap : float
        The largest gap that missed its tolerance, or zero.
    """

    choice: Choice
    fractions: Sequence[float]
    alphas: list[float] = field(default_factory=list)
    errors: dict[tuple[int, float], np.ndarray] = field(default_factory=dict)
    best: dict[float, Point] = field(default_factory=dict)
    worst_gap: float = 0.0

    def record(self, point: Point) -> None:
        """Add a result. A later alpha must beat the best by more than rounding."""
        self.errors[point.at, point.fraction] = point.score.by_fold
        known = self.best.get(point.fraction)
        # Full refits at nearby alphas differ by their tolerance; the larger alpha is the cheaper.
        margin = 1e-3 if point.fraction == 1 else 1e-9
        if known is None or point.score.mean < known.score.mean * (1 - margin):
            self.best[point.fraction] = point

    @property
    def winner(self) -> Point:
        """The best point among the fractions that were asked for."""
        allowed = [self.best[fraction] for fraction in self.fractions if fraction in self.best]
        return min(allowed or self.best.values(), key=lambda point: point.score.mean)

    def error_path(self, fraction: float) -> np.ndarray:
        """Return ``(alphas, folds)`` errors; the convex fit's where no refit was tried."""
        return np.array(
            [
                self.errors.get((at, fraction), self.errors[at, 0.0])
                for at in range(len(self.alphas))
            ]
        )


@dataclass(frozen=True)
class Plan:
    """How to scan.

    The first `required` alphas are always solved; later ones while the error still falls.
    The costly search for ranks runs only if the best convex error is within `refit_below`.
    """

    alphas: np.ndarray
    required: int
    fractions: Sequence[float]
    settings: Settings
    rank: Any = None
    rank_searches: int = 2
    refit_below: float = np.inf


def scan(validation: Validation, choice: Choice, plan: Plan, tick: Callable[[], None]) -> Scan:
    """Walk a candidate's path on all folds at once."""
    problem, penalty = validation.study.pose(choice)
    result = Scan(choice, plan.fractions if penalty else [0.0])
    partial = [fraction for fraction in result.fractions if fraction > 0]
    by_support = bool(partial) and penalty is not None and penalty.low_rank() is None
    kept: dict[int, Solution] = {}

    def try_refits(positions: Sequence[int], solutions: list[Solution]) -> None:
        assert penalty is not None
        refits = refit(problem, penalty, solutions, rank=plan.rank)
        for at, convex, debiased in zip(positions, solutions, refits, strict=True):
            shift = debiased.solution.predictions - convex.predictions
            for fraction in partial:
                score = validation.score(convex.predictions + fraction * shift)
                result.record(Point(at, fraction, score, float(debiased.freedom.mean())))

    path = follow_path(problem, penalty, plan.alphas, plan.settings)
    room = problem.memory / 8 / problem.bytes_per_alpha
    size = int(np.clip(room, 1, REFITS_PER_BATCH)) if by_support else 1
    for solutions in _in_batches(path, size):
        first = len(result.alphas)
        for at, solution in enumerate(solutions, first):
            latest = validation.score(solution.predictions)
            result.alphas.append(solution.alpha)
            result.record(Point(at, 0.0, latest, _freedom(problem, penalty, solution)))
            missed = solution.gap[~(solution.gap <= plan.settings.tol)]
            result.worst_gap = float(missed.max(initial=result.worst_gap))
            tick()
        if by_support:
            try_refits(range(first, len(result.alphas)), solutions)
        elif partial:
            _remember(kept, result, first, solutions[0])
        if len(result.alphas) >= plan.required and _is_past_the_best(result, latest, plan.required):
            break
    if kept and result.best[0.0].score.mean <= plan.refit_below:
        # A search for ranks hardly depends on alpha, so it runs at the best and one well above.
        best = result.best[0.0].at
        positions = sorted({best, min(kept)})[-plan.rank_searches :]
        try_refits(positions, [kept[at] for at in positions])
    return result


def _in_batches(items: Iterator[Solution], size: int) -> Iterator[list[Solution]]:
    while batch := list(islice(items, size)):
        yield batch


def _remember(kept: dict[int, Solution], result: Scan, at: int, solution: Solution) -> None:
    """Keep the best solution so far, and a few from alphas up to three times as large."""
    if result.best[0.0].at != at:
        return
    earlier = sorted(kept)
    if len(earlier) > 1 and kept[earlier[-2]].alpha < 1.3 * kept[earlier[-1]].alpha:
        del kept[earlier[-1]]
    for position in [p for p, old in kept.items() if old.alpha > 3 * solution.alpha]:
        del kept[position]
    kept[at] = solution


def _freedom(problem: Problem, penalty: Penalty | None, solution: Solution) -> float:
    return np.count_nonzero(solution.coef) / problem.n_folds


def _is_past_the_best(result: Scan, latest: Score, required: int) -> bool:
    """Say whether smaller alphas have stopped helping."""
    alphas, convex = np.array(result.alphas), result.best[0.0]
    best_alpha = min(alphas[point.at] for point in result.best.values())
    if required > 1 and alphas[-1] < best_alpha:
        return True
    rise = latest.mean - convex.score.mean
    if 2 * alphas[-1] <= alphas[convex.at] and rise > max(
        latest.standard_error(convex.score), 0.01 * latest.mean
    ):
        return True
    # The error a decade earlier tells whether the path has levelled off.
    earlier = np.flatnonzero(alphas >= 10 * alphas[-1])
    if not len(earlier) or (result.choice.penalty is None and len(earlier) < 12):
        return False
    before = min(result.errors[at, 0.0].mean() for at in earlier.tolist())
    return bool(convex.score.mean >= 0.998 * before)
