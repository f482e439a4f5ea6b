"""Choosing among candidates by cross-validation on shared folds."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np
from joblib import Parallel, cpu_count, delayed, effective_n_jobs
from threadpoolctl import threadpool_limits

from tenreg.progress import Progress
from tenreg.selection.candidates import candidate_penalties
from tenreg.selection.grids import geometric, given_alphas, is_count
from tenreg.selection.pivotal import NullTest
from tenreg.selection.scan import Plan, Point, Scan, scan
from tenreg.selection.study import Choice
from tenreg.selection.validation import Score, Validation
from tenreg.solvers.path import alpha_tops
from tenreg.solvers.problem import Settings

AUTO = "auto"
AUTO_FRACTIONS = (0.0, 0.25, 0.5, 0.75, 1.0)
# Candidates race on this grid, at this tolerance; only the winner gets the full ones.
RACE_RATIO, RACE_TOL, RACE_STEPS = 0.62, 3e-3, 300
ESTIMATED_TOL = 3e-2
# A grid extends itself down to this share of its top. Separable classes would never stop it.
GRID_FLOOR, CLASSIFIER_FLOOR = 1e-9, 1e-3
# Below this many multiplications per product, the whole requested grid is always solved.
CHEAP_PRODUCT = 1e6
# Shares of the best plain ridge to try beside a norm.
RIDGE_SHARES = (0.03, 0.3)
SMOOTH_STRENGTHS = (0.0, 0.1, 1.0, 10.0, 100.0)
CONTENDERS = 3
# A candidate that explains less than this share of what the leader does is not refitted.
HOPELESS = 0.25
NEAR_TIE = 0.5


def is_auto(setting: Any) -> bool:
    """Say whether a setting is left to the search."""
    return isinstance(setting, str) and setting == AUTO


def _options(setting: Any, name: str) -> list[Any]:
    options = list(setting) if isinstance(setting, list | tuple) else [setting]
    if not options:
        raise ValueError(f"The list for {name} is empty.")
    return options


def debias_fraction(debias: Any) -> float:
    """Return `debias` as a number from 0 to 1."""
    if isinstance(debias, str | None) or not 0 <= debias <= 1:
        raise ValueError(f"debias must be True, False or a fraction from 0 to 1; got {debias!r}.")
    return float(debias)


@dataclass(frozen=True)
class Outcome:
    """What the search chose. If not `has_signal`, nothing clearly beat the empty model."""

    winner: Scan
    point: Point
    scans: list[Scan]
    empty: Score
    has_signal: bool
    worst_gap: float


@dataclass
class Search:
    """A search over the settings of `TensorRegressionCV`, which documents them."""

    validation: Validation
    penalty: Any
    ridge: Any
    debias: Any
    standardize: Any
    smooth: Any
    alphas: Any
    eps: float
    rank: Any
    settings: Settings
    n_jobs: int | None
    progress: Progress

    def run(self) -> Outcome:
        """Search, and return the result."""
        self.empty = self.validation.empty_score()
        self.fractions: Sequence[float] = AUTO_FRACTIONS
        if not is_auto(self.debias):
            self.fractions = [debias_fraction(value) for value in _options(self.debias, "debias")]
        self.leader = self.empty.mean
        searched = self.penalty, self.ridge, self.standardize
        if any(map(is_auto, searched)) or _has_auto_strength(self.smooth):
            scans = self._race()
            chosen = self._simplest_of_the_best(scans)
            finals = self._scan_all([chosen.choice], "Tuning the winner", racing=False)
            scans[scans.index(chosen)] = finals[0]
        else:
            scans = finals = self._scan_all(
                self._choices(_options(self.penalty, "penalty"), self._scalings()),
                "Cross-validating",
                racing=False,
            )
        winner = min(finals, key=lambda result: result.winner.score.mean)
        worst_gap = max(result.worst_gap for result in finals)
        return Outcome(
            winner,
            winner.winner,
            scans,
            self.empty,
            self._has_signal(winner, len(scans)),
            worst_gap,
        )

    def _scalings(self) -> list[bool]:
        whole = self.validation.whole
        if whole.scale_per is not None:
            return [True]
        if is_auto(self.standardize):
            return [True, False] if self.validation.study.scales_differ() else [False]
        options = _options(self.standardize, "standardize")
        if not all(isinstance(option, bool | np.bool_) for option in options):
            raise ValueError(
                f"standardize must be True, False, a list or 'auto'; got {self.standardize!r}."
            )
        return options

    def _choices(self, penalties: Sequence[Any], scalings: Sequence[bool]) -> list[Choice]:
        ridges = [0.0] if is_auto(self.ridge) else _options(self.ridge, "ridge")
        smooths = [None] if _has_auto_strength(self.smooth) else _options(self.smooth, "smooth")
        return [Choice(*values) for values in product(penalties, ridges, scalings, smooths)]

    def _race(self) -> list[Scan]:
        """Try each penalty once, then vary the other settings for those in contention."""
        whole, scalings = self.validation.whole, self._scalings()
        penalties = _options(self.penalty, "penalty")
        if is_auto(self.penalty):
            penalties = candidate_penalties(whole.covariates, whole.responses, whole.names)
        ridges: list[Scan] = []
        if is_auto(self.ridge) or None in penalties:
            ridges = self._scan_all(self._choices([None], scalings), "Plain ridge")
        first = scalings[:1] if is_auto(self.standardize) else scalings
        norms = self._choices([penalty for penalty in penalties if penalty is not None], first)
        scans = (ridges if None in penalties else []) + self._scan_all(norms, "Racing structures")

        def vary(title: str, variants: Any) -> None:
            ranked = sorted(scans, key=lambda result: result.winner.score.mean)
            best = ranked[0].winner.score
            close = [
                r
                for r in ranked
                if r.winner.score.mean <= best.mean + 3 * best.standard_error(r.winner.score)
            ]
            distinct = {result.choice.penalty: None for result in close}
            leading = [
                next(r for r in close if r.choice.penalty == penalty) for penalty in distinct
            ]
            choices = [
                choice for result in leading[:CONTENDERS] for choice in variants(result.choice)
            ]
            scans.extend(self._scan_all(choices, title))

        def with_ridge(choice: Choice) -> list[Choice]:
            (plain,) = (
                r
                for r in ridges
                if r.choice.standardize == choice.standardize and r.choice.smooth == choice.smooth
            )
            best = plain.alphas[plain.winner.at]
            return [replace(choice, ridge=share * best) for share in RIDGE_SHARES if choice.penalty]

        def smoothed(choice: Choice) -> list[Choice]:
            unit = self.validation.study.typical_curvature(choice.standardize)
            return [
                replace(
                    choice,
                    smooth={
                        axis: unit * level if is_auto(value) else value
                        for axis, value in self.smooth.items()
                    },
                )
                for level in SMOOTH_STRENGTHS[all(map(is_auto, self.smooth.values())) :]
            ]

        if len(first) < len(scalings):
            # Where the columns' sizes carry information, that holds for every penalty.
            raw_is_better = (
                len(ridges) == 2 and ridges[1].winner.score.mean < ridges[0].winner.score.mean
            )
            if raw_is_better:
                scans.extend(
                    self._scan_all([replace(c, standardize=False) for c in norms], "Unscaled")
                )
            else:
                vary("Unscaled", lambda c: [replace(c, standardize=False)] if c.penalty else [])
        if is_auto(self.ridge):
            vary("Adding ridge", with_ridge)
        if _has_auto_strength(self.smooth):
            vary("Smoothing", smoothed)
        return scans

    def _scan_all(self, choices: list[Choice], title: str, racing: bool = True) -> list[Scan]:
        """Scan candidates, several at a time if `n_jobs` allows."""
        if not choices:
            return []
        jobs = min(effective_n_jobs(self.n_jobs), len(choices))
        by_alpha = len(choices) == 1
        steps = (
            (self.alphas if is_count(self.alphas) else np.size(self.alphas))
            if by_alpha
            else len(choices)
        )
        self.progress.stage(title, steps)
        plans = [self._plan(choice, racing) for choice in choices]
        tick = self.progress.advance if by_alpha else _nothing
        tasks = (
            delayed(scan)(self.validation, *pair, tick) for pair in zip(choices, plans, strict=True)
        )
        results = []
        with threadpool_limits(max(1, cpu_count() // jobs)) if jobs > 1 else nullcontext():
            for result in Parallel(jobs, prefer="threads", return_as="generator")(tasks):
                results.append(result)
                self.progress.advance()
        self.leader = min(self.leader, *(result.best[0.0].score.mean for result in results))
        return results

    def _plan(self, choice: Choice, racing: bool) -> Plan:
        problem, penalty = self.validation.whole.pose(choice)
        settings = self.settings
        if racing:
            settings = Settings(
                max(settings.tol, RACE_TOL), min(settings.max_iter, RACE_STEPS), settings.seed
            )
        if penalty is not None and not penalty.certified:
            # Atoms that fit noise converge slowly, and change held-out errors very little.
            settings = Settings(max(settings.tol, ESTIMATED_TOL), settings.max_iter, settings.seed)
        if penalty is None:
            return Plan(self._ridges(choice), 1, [0.0], settings)
        plan = Plan(np.zeros(0), 1, self.fractions, settings, self.rank, 1 if racing else 2)
        if racing and is_auto(self.penalty):
            worst = self.empty.mean - HOPELESS * (self.empty.mean - self.leader)
            plan = replace(plan, refit_below=worst)
        if not is_count(self.alphas):
            return replace(plan, alphas=given_alphas(self.alphas), required=np.size(self.alphas))
        floor = GRID_FLOOR if problem.loss.is_quadratic else CLASSIFIER_FLOOR
        top = float(alpha_tops(problem, penalty, exact=not racing)[0])
        if racing:
            return replace(plan, alphas=geometric(top, 5, RACE_RATIO**4, floor))
        alphas = geometric(top, self.alphas, self.eps, floor)
        cheap = prod(problem.design.shape) * prod(problem.responses) < CHEAP_PRODUCT
        whole_grid = cheap and not is_auto(self.penalty) and penalty.certified
        return replace(plan, alphas=alphas, required=self.alphas if whole_grid else 1)

    def _ridges(self, choice: Choice) -> np.ndarray:
        """Return the ridges that plain ridge adds to that of `choice`."""
        if not is_auto(self.ridge):
            return np.zeros(1)
        study = self.validation.study
        trace = study.typical_curvature(choice.standardize) * study.design.shape[1]
        return geometric(10 * trace, 9, 1e-2, 1e-14 if study.loss.is_quadratic else 1e-7)

    def _simplest_of_the_best(self, scans: list[Scan]) -> Scan:
        """Among near ties take the fewest parameters, since the very best is partly luck."""
        best = min((result.winner.score for result in scans), key=lambda score: score.mean)
        near = [
            result
            for result in scans
            if result.winner.score.mean
            <= best.mean + NEAR_TIE * best.standard_error(result.winner.score)
        ]
        return min(near, key=lambda result: (result.winner.freedom, result.winner.score.mean))

    def _has_signal(self, winner: Scan, tried: int) -> bool:
        """Say whether the winner's lead over the empty model is more than the luck of searching."""
        score = winner.winner.score
        lead = self.empty.mean - score.mean
        if not is_count(self.alphas) or (
            winner.choice.penalty is None and not is_auto(self.penalty)
        ):
            return True
        if lead > 3 * score.standard_error(self.empty):
            return True
        test = NullTest(*self.validation.whole.pose(winner.choice), self.settings.seed)
        return lead > 0 and test.finds_signal(0.03 / tried, 0.03)


def _nothing() -> None:
    pass


def _has_auto_strength(smooth: Any) -> bool:
    return isinstance(smooth, Mapping) and any(map(is_auto, smooth.values()))
