"""How thoroughly each candidate of a search is scanned: its grid, tolerance and refits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from tenreg.penalties import Penalty
from tenreg.progress import Progress
from tenreg.selection.grids import geometric, given_alphas, is_count
from tenreg.selection.parallel import spread
from tenreg.selection.scan import Plan, Scan, scan
from tenreg.selection.study import Choice
from tenreg.selection.validation import Validation
from tenreg.solvers.path import alpha_tops
from tenreg.solvers.problem import Settings

# Candidates race on this grid, at this tolerance; only the winner gets the full ones.
RACE_RATIO, RACE_TOL, RACE_STEPS = 0.62, 3e-3, 100
# Gaps of low-rank fits overstate their error by more.
LOW_RANK_LEEWAY = 6
ESTIMATED_TOL = 5e-2
# A grid extends itself down to this share of its top. Separable classes would never stop it.
GRID_FLOOR, CLASSIFIER_FLOOR = 1e-9, 1e-3
# Below this many multiplications per product, the whole requested grid is always solved.
CHEAP_PRODUCT = 1e6
# A candidate that explains less than this share of what the leader does is not refitted.
HOPELESS = 0.25


@dataclass(kw_only=True)
class Scanner:
    """Scans candidates on shared folds: roughly while they race, and in full otherwise.

    Attributes
    ----------
    fractions : sequence of float
        The fractions of debiasing to try.
    empty : Score
        Of the model with no coefficients.
    leader : float
        The least error of any convex fit so far.
    """

    validation: Validation
    alphas: Any
    eps: float
    fractions: Sequence[float]
    rank: Any
    chooses_penalty: bool
    chooses_ridge: bool
    settings: Settings
    n_jobs: int | None
    progress: Progress

    def __post_init__(self) -> None:
        self.empty = self.validation.empty_score()
        self.leader = self.empty.mean

    def scan_all(self, choices: list[Choice], title: str, racing: bool = True) -> list[Scan]:
        """Scan candidates, several at a time if `n_jobs` allows."""
        if not choices:
            return []
        by_alpha = len(choices) == 1
        steps = (
            (self.alphas if is_count(self.alphas) else np.size(self.alphas))
            if by_alpha
            else len(choices)
        )
        self.progress.stage(title, steps)
        plans = [self._plan(choice, racing) for choice in choices]
        tick = self.progress.advance if by_alpha else _nothing
        tasks = [(*pair, tick) for pair in zip(choices, plans, strict=True)]
        results = []
        for result in spread(
            scan, self.validation, tasks, self.validation.whole.design, self.n_jobs
        ):
            results.append(result)
            self.progress.advance()
        self.leader = min(self.leader, *(result.best[0.0].score.mean for result in results))
        return results

    def settings_for(self, penalty: Penalty | None, racing: bool) -> Settings:
        """Return how precisely to solve a candidate."""
        tol, steps = self.settings.tol, self.settings.max_iter
        if racing:
            leeway = LOW_RANK_LEEWAY if penalty and penalty.low_rank() else 1
            tol, steps = max(tol, RACE_TOL * leeway), min(steps, RACE_STEPS)
        if penalty is not None and not penalty.certified:
            # Atoms that fit noise converge slowly, and change held-out errors very little.
            tol = max(tol, ESTIMATED_TOL)
        return Settings(tol, steps, self.settings.seed)

    def _plan(self, choice: Choice, racing: bool) -> Plan:
        problem, penalty = self.validation.whole.pose(choice)
        settings = self.settings_for(penalty, racing)
        if penalty is None:
            return Plan(self._ridges(choice), 1, [0.0], settings)
        plan = Plan(np.zeros(0), 1, self.fractions, settings, self.rank, 1 if racing else 2)
        if racing and self.chooses_penalty:
            worst = self.empty.mean - HOPELESS * (self.empty.mean - self.leader)
            plan = replace(plan, refit_below=worst)
        if is_count(self.alphas) or any(self.fractions):
            plan = replace(plan, top=float(alpha_tops(problem, penalty, exact=not racing)[0]))
        if not is_count(self.alphas):
            return replace(plan, alphas=given_alphas(self.alphas), required=np.size(self.alphas))
        floor, top = GRID_FLOOR if problem.loss.is_quadratic else CLASSIFIER_FLOOR, plan.top
        if racing:
            return replace(plan, alphas=geometric(top, 5, RACE_RATIO**4, floor))
        alphas = geometric(top, self.alphas, self.eps, floor)
        cheap = prod(problem.design.shape) * prod(problem.responses) < CHEAP_PRODUCT
        whole_grid = cheap and not self.chooses_penalty and penalty.certified
        return replace(plan, alphas=alphas, required=self.alphas if whole_grid else 1)

    def _ridges(self, choice: Choice) -> np.ndarray:
        """Return the ridges that plain ridge adds to that of `choice`."""
        if not self.chooses_ridge:
            return np.zeros(1)
        study = self.validation.study
        trace = study.typical_curvature(choice.standardize) * study.design.shape[1]
        return geometric(10 * trace, 9, 1e-2, 1e-14 if study.loss.is_quadratic else 1e-7)


def _nothing() -> None:
    pass
