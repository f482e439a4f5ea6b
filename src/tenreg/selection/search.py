"""Choosing among candidates by cross-validation on shared folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from tenreg.penalties import Penalty
from tenreg.progress import Progress
from tenreg.selection.candidates import candidate_families
from tenreg.selection.grids import geometric, given_alphas, is_count
from tenreg.selection.heats import survivors
from tenreg.selection.parallel import spread
from tenreg.selection.pivotal import NullTest
from tenreg.selection.scan import Plan, Point, Scan, scan
from tenreg.selection.study import Choice
from tenreg.selection.validation import Score, Validation
from tenreg.solvers.path import alpha_tops
from tenreg.solvers.problem import Settings

AUTO = "auto"
AUTO_FRACTIONS = (0.0, 0.25, 0.5, 0.75, 1.0)
# Candidates race on this grid, at this tolerance; only the winner gets the full ones.
RACE_RATIO, RACE_TOL, RACE_STEPS = 0.62, 3e-3, 100
# Gaps of low-rank fits overstate their error by more.
LOW_RANK_LEEWAY = 6
ESTIMATED_TOL = 5e-2
# A grid extends itself down to this share of its top. Separable classes would never stop it.
GRID_FLOOR, CLASSIFIER_FLOOR = 1e-9, 1e-3
# Below this many multiplications per product, the whole requested grid is always solved.
CHEAP_PRODUCT = 1e6
# Shares of the best plain ridge to try beside a norm.
RIDGE_SHARES = (0.03, 0.3)
SMOOTH_STRENGTHS = (0.0, 0.1, 1.0, 10.0, 100.0)
CONTENDERS = 2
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
        scalings, automatic = self._scalings(), is_auto(self.penalty)
        penalties = [None] if automatic else _options(self.penalty, "penalty")
        ridges: list[Scan] = []
        if is_auto(self.ridge) or None in penalties:
            ridges = self._scan_all(self._choices([None], scalings), "Plain ridge")
        scans = list(ridges) if None in penalties else []
        first = scalings
        if is_auto(self.standardize):
            # Units are arbitrary, unless ridge shows that the columns' sizes carry information.
            raw_is_better = len(ridges) == len(scalings) == 2 and _beats(ridges[1], ridges[0])
            first = [scalings[raw_is_better]]
        if automatic:
            scans += self._race_structures(first, ridges)
        else:
            norms = [penalty for penalty in penalties if penalty is not None]
            scans += self._scan_all(self._choices(norms, first), "Racing structures")

        def rescaled(choice: Choice) -> list[Choice]:
            return [replace(choice, standardize=not choice.standardize)]

        def with_ridge(choice: Choice) -> list[Choice]:
            alike = [r for r in ridges if r.choice.standardize == choice.standardize]
            best = min(alike, key=_fair_error).ridge
            return [replace(choice, ridge=share * best) for share in RIDGE_SHARES]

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

        for title, wanted, variants in (
            ("Rescaling", len(first) < len(scalings), rescaled),
            ("Adding ridge", is_auto(self.ridge), with_ridge),
            ("Smoothing", _has_auto_strength(self.smooth), smoothed),
        ):
            # Plain ridge has been tried with every scaling and ridge already.
            rivals = (
                [r for r in scans if r.choice.penalty or variants is smoothed] if wanted else []
            )
            choices = [
                choice for result in _contenders(rivals) for choice in variants(result.choice)
            ]
            scans += self._scan_all(choices, title)
        return scans

    def _race_structures(self, scalings: list[bool], ridges: list[Scan]) -> list[Scan]:
        """Race the penalties that suit the coefficients' shape."""
        whole = self.validation.whole
        families = candidate_families(whole.covariates, whole.responses, whole.names)
        plain = min((r for r in ridges if r.choice.standardize == scalings[0]), key=_fair_error)
        unit = self.validation.study.typical_curvature(scalings[0])
        guide = replace(plain.choice, ridge=max(plain.ridge, 1e-3 * unit))
        penalties = survivors(
            self.validation, families, guide, self.empty, self._settings(None, racing=True)
        )
        costly = [penalty for penalty in penalties if penalty.atomic]
        cheap = [penalty for penalty in penalties if penalty not in costly]
        scans = self._scan_all(self._choices(cheap, scalings), "Racing structures")
        # A tensor of low CP rank has low ranks in every other sense, and those are cheaper to see.
        leader = min([plain, *scans], key=_fair_error)
        low_rank = [r for r in scans if r.choice.penalty and r.choice.penalty.low_rank()]
        if any(_beats(r, plain) and not _beats(leader, r, 3) for r in low_rank):
            scans += self._scan_all(self._choices(costly, scalings), "Rank-one terms")
        return scans

    def _scan_all(self, choices: list[Choice], title: str, racing: bool = True) -> list[Scan]:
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

    def _settings(self, penalty: Penalty | None, racing: bool) -> Settings:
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
        settings = self._settings(penalty, racing)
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
        """Among near ties take the simplest, since the very best is partly luck.

        At equal held-out error, the model that fits its training rows least closely has the
        fewest effective parameters, whatever its kind.
        """
        best = min(scans, key=_fair_error)
        near = [result for result in scans if not _beats(best, result, NEAR_TIE)]
        return max(near, key=lambda result: result.winner.training)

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
        test = NullTest(*self.validation.original.pose(winner.choice), self.settings.seed)
        return lead > 0 and test.finds_signal(0.03 / tried, 0.03)


def _fair_error(result: Scan) -> float:
    return result.fair.mean


def _beats(one: Scan, other: Scan, by: float = 1.0) -> bool:
    """Say whether `one` is ahead by more than so many paired standard errors."""
    return one.fair.mean + by * one.fair.standard_error(other.fair) < other.fair.mean


def _contenders(scans: list[Scan]) -> list[Scan]:
    """Return the best scan of each of the leading penalties."""
    ranked, best = sorted(scans, key=_fair_error), {}  # type: ignore[var-annotated]
    for result in ranked:
        if not _beats(ranked[0], result, 3):
            best.setdefault(result.choice.penalty, result)
    return list(best.values())[:CONTENDERS]


def _nothing() -> None:
    pass


def _has_auto_strength(smooth: Any) -> bool:
    return isinstance(smooth, Mapping) and any(map(is_auto, smooth.values()))
