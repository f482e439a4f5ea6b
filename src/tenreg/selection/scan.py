"""Cross-validating one candidate along its path."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, takewhile
from typing import Any

import numpy as np

from tenreg.selection.debias import refit
from tenreg.selection.study import Choice
from tenreg.selection.validation import LUCKY_ROWS, Score, Validation
from tenreg.solvers.path import follow_path
from tenreg.solvers.problem import Settings, Solution

# Refits of supports are batched, this many alphas at a time.
REFITS_PER_BATCH = 4
BOOTSTRAPS = 200
# Full refits of one structure differ by their tolerance, which moves the error by about this share.
SAME_REFIT = 1e-3


@dataclass(frozen=True)
class Point:
    """A setting of alpha and debiasing, with its errors on held-out and on training rows."""

    at: int
    fraction: float
    score: Score
    training: float


@dataclass(eq=False)
class Scan:
    """How one candidate did at each alpha and fraction of debiasing.

    Attributes
    ----------
    few_rows : bool
        Whether scores hold every row's error, and luck is worth correcting for.
    points : dict
        Maps (position of alpha, fraction) to its `Point`.
    best : dict
        Maps each fraction to its best `Point`.
    worst_gap : float
        The largest gap that missed its tolerance, or zero.
    """

    choice: Choice
    fractions: Sequence[float]
    few_rows: bool
    alphas: list[float] = field(default_factory=list)
    points: dict[tuple[int, float], Point] = field(default_factory=dict)
    best: dict[float, Point] = field(default_factory=dict)
    worst_gap: float = 0.0

    def record(self, point: Point) -> None:
        """Add a result. A later alpha must beat the best by more than rounding."""
        self.points[point.at, point.fraction] = point
        known = self.best.get(point.fraction)
        margin = SAME_REFIT if point.fraction == 1 else 1e-9
        if known is None or point.score.mean < known.score.mean * (1 - margin):
            self.best[point.fraction] = point

    def _inside(self, first: Point) -> Point:
        """Move from the first of several equal refits to the middle one.

        At the first, a block has only just entered in the folds. On all the data it may not have.
        """
        if first.fraction < 1:
            return first
        later = [
            point for (at, f), point in sorted(self.points.items()) if f == 1 and at > first.at
        ]
        limit = first.score.mean * (1 + SAME_REFIT)
        equal = [first, *takewhile(lambda point: point.score.mean <= limit, later)]
        return equal[len(equal) // 2]

    @cached_property
    def _verdict(self) -> tuple[Point, Score]:
        fractions = [fraction for fraction in self.fractions if fraction in self.best] or [0.0]
        options = [[0.0], fractions] if 0.0 in fractions and len(fractions) > 1 else [fractions]
        verdicts = []
        for option in options:
            best = self._inside(min((self.best[f] for f in option), key=lambda p: p.score.mean))
            scores = [point.score for point in self.points.values() if point.fraction in option]
            verdicts.append((best, _without_luck(scores) if self.few_rows else best.score))
        return min(verdicts, key=lambda verdict: verdict[1].mean)

    @property
    def winner(self) -> Point:
        """The best point. It is debiased only if that wins by more than the luck of more tries."""
        return self._verdict[0]

    @property
    def fair(self) -> Score:
        """The error to expect from tuning this candidate, which candidates are compared by."""
        return self._verdict[1]

    @property
    def ridge(self) -> float:
        """The mean ridge of the best point; for plain ridge, alphas add to the choice's own."""
        extra = 0.0 if self.choice.penalty else self.alphas[self.winner.at]
        return float(np.mean(self.choice.ridge)) + extra

    def error_path(self, fraction: float) -> np.ndarray:
        """Return ``(alphas, folds)`` errors; the convex fit's where no refit was tried."""
        points = (
            self.points.get((at, fraction), self.points[at, 0.0]) for at in range(len(self.alphas))
        )
        return np.array([point.score.by_fold for point in points])


def _without_luck(scores: list[Score]) -> Score:
    """Score picking the best setting on some rows by how it does on the others.

    The least error of many settings flatters a candidate, the more so the more erratic it is.
    This is bootstrap bias correction (Tsamardinos, Greasidou and Borboudakis 2018).
    """
    errors = np.array([score.by_row for score in scores])
    counts = np.random.default_rng(0).poisson(size=(BOOTSTRAPS, errors.shape[1]))
    picked, left_out = errors[np.argmin(counts @ errors.T, axis=1)], counts == 0
    by_row = np.sum(picked * left_out, axis=0) / left_out.sum(axis=0)
    return Score(by_row.sum(keepdims=True), by_row)


@dataclass(frozen=True)
class Plan:
    """How to scan.

    The first `required` alphas are always solved; later ones while the error still falls.
    The costly search for ranks runs only if the best convex error is within `refit_below`.
    From `top` up the fit to all the data is empty, so what the folds could refit does not count.
    """

    alphas: np.ndarray
    required: int
    fractions: Sequence[float]
    settings: Settings
    rank: Any = None
    rank_searches: int = 2
    refit_below: float = np.inf
    top: float = np.inf


def scan(validation: Validation, choice: Choice, plan: Plan, tick: Callable[[], None]) -> Scan:
    """Walk a candidate's path on all folds at once."""
    problem, penalty = validation.study.pose(choice)
    few_rows = validation.whole is validation.original and len(validation.tested) <= LUCKY_ROWS
    result = Scan(choice, plan.fractions if penalty else [0.0], few_rows)
    partial = [fraction for fraction in result.fractions if fraction > 0]
    by_support = bool(partial) and penalty is not None and penalty.low_rank() is None
    kept: dict[int, Solution] = {}

    def record(at: int, fraction: float, predictions: np.ndarray) -> Score:
        errors = problem.loss.errors(predictions)
        training = float(np.vecdot(problem.loss.folds.shares, errors).sum()) / len(errors)
        result.record(point := Point(at, fraction, validation.score_errors(errors), training))
        return point.score

    def try_refits(positions: Sequence[int], solutions: list[Solution]) -> None:
        assert penalty is not None
        refits = refit(problem, penalty, solutions, rank=plan.rank)
        for at, convex, debiased in zip(positions, solutions, refits, strict=True):
            if convex.alpha >= plan.top:
                continue
            shift = debiased.solution.predictions - convex.predictions
            for fraction in partial:
                record(at, fraction, convex.predictions + fraction * shift)

    path = follow_path(problem, penalty, plan.alphas, plan.settings)
    room = problem.memory / 8 / problem.bytes_per_alpha
    size = int(np.clip(room, 1, REFITS_PER_BATCH)) if by_support else 1
    for solutions in _in_batches(path, size):
        first = len(result.alphas)
        for at, solution in enumerate(solutions, first):
            latest = record(at, 0.0, solution.predictions)
            result.alphas.append(solution.alpha)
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
    refitted = min(result.best.values(), key=lambda point: point.score.mean).score
    # Once the convex fit has turned, a refit that clearly beats it will not be overtaken.
    if rise > 0 and refitted.mean + 2 * refitted.standard_error(convex.score) < convex.score.mean:
        return True
    # The error a decade earlier tells whether the path has levelled off.
    earlier = np.flatnonzero(alphas >= 10 * alphas[-1])
    if not len(earlier) or (result.choice.penalty is None and len(earlier) < 12):
        return False
    before = min(result.points[at, 0.0].score.mean for at in earlier.tolist())
    return bool(convex.score.mean >= 0.998 * before)
