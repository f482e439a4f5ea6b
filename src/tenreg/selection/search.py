"""Choosing among candidates by cross-validation on shared folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from tenreg.progress import Progress
from tenreg.selection.candidates import candidate_families
from tenreg.selection.grids import is_count
from tenreg.selection.heats import survivors
from tenreg.selection.options import has_auto_strength, is_auto, listed
from tenreg.selection.pivotal import NullTest
from tenreg.selection.scan import Point, Scan
from tenreg.selection.scanner import Scanner
from tenreg.selection.study import Choice
from tenreg.selection.validation import Score, Validation
from tenreg.solvers.problem import Settings

AUTO_FRACTIONS = (0.0, 0.25, 0.5, 0.75, 1.0)
# Shares of the best plain ridge to try beside a norm.
RIDGE_SHARES = (0.03, 0.3)
SMOOTH_STRENGTHS = (0.0, 0.1, 1.0, 10.0, 100.0)
CONTENDERS = 2
NEAR_TIE = 0.5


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

    @cached_property
    def scanner(self) -> Scanner:
        """What scans every candidate."""
        debiases = AUTO_FRACTIONS if is_auto(self.debias) else self.debias
        return Scanner(
            validation=self.validation,
            alphas=self.alphas,
            eps=self.eps,
            fractions=[debias_fraction(value) for value in listed(debiases, "debias")],
            rank=self.rank,
            chooses_penalty=is_auto(self.penalty),
            chooses_ridge=is_auto(self.ridge),
            settings=self.settings,
            n_jobs=self.n_jobs,
            progress=self.progress,
        )

    def run(self) -> Outcome:
        """Search, and return the result."""
        searched = self.penalty, self.ridge, self.standardize
        if any(map(is_auto, searched)) or has_auto_strength(self.smooth):
            scans = self._race()
            chosen = self._simplest_of_the_best(scans)
            finals = self.scanner.scan_all([chosen.choice], "Tuning the winner", racing=False)
            scans[scans.index(chosen)] = finals[0]
        else:
            scans = finals = self.scanner.scan_all(
                self._choices(listed(self.penalty, "penalty"), self._scalings()),
                "Cross-validating",
                racing=False,
            )
        winner = min(finals, key=lambda result: result.winner.score.mean)
        worst_gap = max(result.worst_gap for result in finals)
        return Outcome(
            winner,
            winner.winner,
            scans,
            self.scanner.empty,
            self._has_signal(winner, len(scans)),
            worst_gap,
        )

    def _scalings(self) -> list[bool]:
        whole = self.validation.whole
        if whole.scale_per is not None:
            return [True]
        if is_auto(self.standardize):
            return [True, False] if self.validation.study.scales_differ() else [False]
        options = listed(self.standardize, "standardize")
        if not all(isinstance(option, bool | np.bool_) for option in options):
            raise ValueError(
                f"standardize must be True, False, a list or 'auto'; got {self.standardize!r}."
            )
        return options

    def _choices(self, penalties: Sequence[Any], scalings: Sequence[bool]) -> list[Choice]:
        ridges = [0.0] if is_auto(self.ridge) else listed(self.ridge, "ridge")
        smooths = [None] if has_auto_strength(self.smooth) else listed(self.smooth, "smooth")
        return [Choice(*values) for values in product(penalties, ridges, scalings, smooths)]

    def _race(self) -> list[Scan]:
        """Try each penalty once, then vary the other settings for those in contention."""
        scalings, automatic = self._scalings(), is_auto(self.penalty)
        penalties = [None] if automatic else listed(self.penalty, "penalty")
        ridges: list[Scan] = []
        if is_auto(self.ridge) or None in penalties:
            ridges = self.scanner.scan_all(self._choices([None], scalings), "Plain ridge")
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
            scans += self.scanner.scan_all(self._choices(norms, first), "Racing structures")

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
            ("Smoothing", has_auto_strength(self.smooth), smoothed),
        ):
            # Plain ridge has been tried with every scaling and ridge already.
            rivals = (
                [r for r in scans if r.choice.penalty or variants is smoothed] if wanted else []
            )
            choices = [
                choice for result in _contenders(rivals) for choice in variants(result.choice)
            ]
            scans += self.scanner.scan_all(choices, title)
        return scans

    def _race_structures(self, scalings: list[bool], ridges: list[Scan]) -> list[Scan]:
        """Race the penalties that suit the coefficients' shape."""
        whole = self.validation.whole
        families = candidate_families(whole.covariates, whole.responses, whole.names)
        plain = min((r for r in ridges if r.choice.standardize == scalings[0]), key=_fair_error)
        unit = self.validation.study.typical_curvature(scalings[0])
        guide = replace(plain.choice, ridge=max(plain.ridge, 1e-3 * unit))
        penalties = survivors(
            self.validation,
            families,
            guide,
            self.scanner.empty,
            self.scanner.settings_for(None, racing=True),
        )
        costly = [penalty for penalty in penalties if penalty.atomic]
        cheap = [penalty for penalty in penalties if penalty not in costly]
        scans = self.scanner.scan_all(self._choices(cheap, scalings), "Racing structures")
        # A tensor of low CP rank has low ranks in every other sense, and those are cheaper to see.
        leader = min([plain, *scans], key=_fair_error)
        low_rank = [r for r in scans if r.choice.penalty and r.choice.penalty.low_rank()]
        if any(_beats(r, plain) and not _beats(leader, r, 3) for r in low_rank):
            scans += self.scanner.scan_all(self._choices(costly, scalings), "Rank-one terms")
        return scans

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
        lead = self.scanner.empty.mean - score.mean
        if not is_count(self.alphas) or (
            winner.choice.penalty is None and not is_auto(self.penalty)
        ):
            return True
        if lead > 3 * score.standard_error(self.scanner.empty):
            return True
        test = NullTest(*self.validation.original.pose(winner.choice), self.settings.seed)
        # Signal without the penalty's structure does not vouch for this fit, so a near tie with
        # the empty model goes to that.
        fair, empty = winner.fair, self.scanner.empty
        is_ahead = fair.mean + NEAR_TIE * fair.standard_error(empty) < empty.mean
        return lead > 0 and test.finds_signal(0.03 / tried, 0.03 if is_ahead else None)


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
