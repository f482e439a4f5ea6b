"""A norm along its path of alphas, with and without debiasing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np

from tenreg.inference.debias import refit
from tenreg.inference.fit import ConvexFit, fit_convex
from tenreg.penalties import Penalty
from tenreg.problem.dataset import Dataset
from tenreg.problem.problem import Problem, Solution
from tenreg.selection.candidates.convex import Convex, Setting
from tenreg.selection.grids import geometric, given_alphas, is_count
from tenreg.selection.validation import Score, Trial, Validation
from tenreg.selection.walk import walk
from tenreg.solvers.path import fold_alpha_max, follow_path

# Refits of supports are batched, this many alphas at a time.
REFITS_PER_BATCH = 4
# Full refits of one structure differ by their tolerance, which moves the error by about this share.
SAME_REFIT = 1e-3
# With no rival to go by, a flat error is taken for a plateau down to this share of alpha_max.
PLATEAU_END = 1e-3


@dataclass(frozen=True, eq=False, kw_only=True)
class Penalized(Convex):
    """A `Choice` with a norm.

    Attributes
    ----------
    alphas, eps
        As in `TensorRegressionCV`. A count is only solved in full if `whole_grid`.
    is_rough : bool
        Whether the grid's top may be an estimate, and ranks are searched at one alpha only.
    rival : Trial or None
        The best ridge. While the path fits the training rows less closely than that does and is
        behind it, a flat error is only a plateau.
    leader, allowance
        A path that is still behind this error after so many steps of the solver is given up.
    refit_rival : Score or None
        Refits are tried only if the convex fit beats this.
    """

    is_screened = True

    alphas: Any
    eps: float
    fractions: Sequence[float]
    rank: Any = None
    whole_grid: bool = False
    is_rough: bool = False
    rival: Trial | None = None
    leader: float = np.inf
    allowance: float = np.inf
    refit_rival: Score | None = None

    @property
    def name(self) -> str:
        return repr(self.choice.penalty)

    @property
    def is_low_rank(self) -> bool:
        """Whether the norm favours low ranks, as against zeros."""
        return self.choice.penalty is not None and self.choice.penalty.low_rank() is not None

    def fit(self, data: Dataset, setting: Setting) -> ConvexFit:
        alpha, fraction = setting.strength, setting.fraction
        return fit_convex(data, self.choice, alpha, self.settings, fraction, self.rank)

    def params(self, setting: Setting) -> dict[str, Any]:
        has_rank = self.rank is not None and setting.fraction > 0
        return super().params(setting) | ({"rank": self.rank} if has_rank else {})

    def cross_validate(self, folds: Validation) -> Iterator[Trial]:
        problem, penalty = folds.dataset.problem(self.choice)
        assert penalty is not None
        top = (
            self._alpha_max(folds.whole) if is_count(self.alphas) or any(self.fractions) else np.inf
        )
        steps = self._convex_path(folds, problem, penalty, top)

        def refitted(solutions: list[Solution]) -> Iterator[Trial]:
            # From `top` up the fit to all the data is empty, whatever the folds could refit.
            solutions = [solution for solution in solutions if solution.alpha < top]
            if not solutions:
                return
            lifts = folds.dataset.rare_lifts
            refits = refit(problem, penalty, solutions, rank=self.rank, lifts=lifts)
            for convex, debiased in zip(solutions, refits, strict=True):
                shift = debiased.solution.predictions - convex.predictions
                for fraction in filter(None, self.fractions):
                    moved = replace(convex, predictions=convex.predictions + fraction * shift)
                    yield self._trial(folds, problem, moved, Setting(convex.alpha, fraction))

        # A search for ranks hardly depends on alpha, so it runs at the best and one well above.
        # Supports are refitted at every alpha, a few at a time.
        by_rank, room = penalty.low_rank() is not None, problem.memory / 8 / problem.bytes_per_alpha
        waiting: list[Solution] = []
        least, is_wanted, spent = None, False, 0
        for solution, trial in steps:
            yield trial
            if is_best := least is None or trial.score.mean < least.mean:
                least = trial.score
                is_wanted |= self.refit_rival is None or least.beats(self.refit_rival)
            if by_rank:
                waiting = _with_latest(waiting, solution) if is_best else waiting
            elif any(self.fractions):
                waiting = [*waiting, solution][-max(int(room), 1) :]
                if is_wanted and len(waiting) >= min(int(room), REFITS_PER_BATCH):
                    yield from refitted(waiting)
                    waiting = []
            spent += int(solution.n_iter.max())
            if spent > self.allowance and least and least.mean > self.leader:
                return
        if by_rank:
            waiting = waiting[-1:] if self.is_rough else waiting[:-1][:1] + waiting[-1:]
        if is_wanted and any(self.fractions):
            yield from refitted(waiting)

    def _alpha_max(self, whole: Dataset) -> float:
        problem, penalty = whole.problem(self.choice)
        assert penalty is not None
        return float(fold_alpha_max(problem, penalty, exact=not self.is_rough)[0])

    def _convex_path(
        self, folds: Validation, problem: Problem, penalty: Penalty, top: float
    ) -> Iterator[tuple[Solution, Trial]]:
        if is_count(self.alphas):
            alphas = geometric(top, self.alphas, self.eps, problem.loss.grid_floor)
            # An estimate of alpha_max may be too low, and the first fit must be empty.
            alphas[0] *= 1 if penalty.certified else 1.5
        else:
            alphas = given_alphas(self.alphas)
        steps = (
            (solution, self._trial(folds, problem, solution, Setting(solution.alpha)))
            for solution in follow_path(problem, penalty, alphas, self.settings)
        )
        if not is_count(self.alphas) or len(alphas) < 3:
            return steps
        is_stored = problem.design.is_stored

        def is_early(step: tuple[Solution, Trial], leader: tuple[Solution, Trial]) -> bool:
            trial, best, rival = step[1], leader[1].score, self.rival
            if rival is not None and rival.score.mean < best.mean:
                return trial.training > rival.training and trial.score.mean < 1.5 * best.mean
            is_flat = trial.score.mean < 1.01 * best.mean and trial.training > 0.1
            if is_stored:
                is_flat &= not best.beats(trial.score, 3)
            return (rival is None or is_stored) and is_flat and step[0].alpha > PLATEAU_END * top

        # The error gets until alpha has halved to fall again. On stored data, where those dense
        # fits cost many passes, a clear rise is the end.
        halving = np.log(0.5) / np.log(min(alphas[2] / alphas[1], 0.99))
        return walk(
            steps,
            lambda step: step[1].score.mean,
            patience=1 if is_stored else max(int(np.ceil(halving)), 2),
            is_early=is_early,
            required=self.alphas if self.whole_grid else 1,
        )

    def best(self, trials: list[Trial]) -> Trial:
        """Return the best trial, or the middle one of several equal refits.

        At the first, a block has only just entered in the folds. On all the data it may not have.
        """
        wanted = [trial for trial in trials if trial.setting.fraction in self.fractions]
        best = super().best(wanted or trials)
        full = [trial for trial in trials if trial.setting.fraction == 1]
        if best.setting.fraction > 0.5 and full and self.is_low_rank:
            # A blend has the ranks of neither fit, so a near tie goes to the refit.
            refitted = super().best(full)
            best = best if best.score.beats(refitted.score) else refitted
        if best.setting.fraction < 1:
            return best

        def is_equal(trial: Trial) -> bool:
            return trial.score.mean <= best.score.mean * (1 + SAME_REFIT)

        equal = list(takewhile(is_equal, full[list(map(is_equal, full)).index(True) :]))
        return equal[len(equal) // 2]


def _with_latest(kept: list[Solution], latest: Solution) -> list[Solution]:
    """Keep the best solution so far, and a few from alphas up to three times as large."""
    if len(kept) > 1 and kept[-2].alpha < 1.3 * kept[-1].alpha:
        kept = kept[:-1]
    return [*(old for old in kept if old.alpha <= 3 * latest.alpha), latest]
