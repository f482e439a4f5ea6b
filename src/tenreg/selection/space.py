"""The settings that a user leaves to the search, and the candidates made from them."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, ClassVar

import numpy as np

from tenreg.inference.debias import debias_fraction, takes_rank
from tenreg.penalties import L1, Penalty
from tenreg.penalties.cone import Pairs
from tenreg.problem.dataset import Choice
from tenreg.problem.problem import Settings
from tenreg.selection.candidates.convex import Convex
from tenreg.selection.candidates.penalized import Penalized
from tenreg.selection.candidates.ridge import Ridge
from tenreg.selection.grids import given_alphas, is_count
from tenreg.selection.options import has_auto_strength, is_auto, listed
from tenreg.selection.structures import candidate_families, symmetric
from tenreg.selection.validation import Validation

AUTO_FRACTIONS = (0.0, 0.25, 0.5, 0.75, 1.0)
# Shares of the best plain ridge to try beside a norm.
RIDGE_SHARES = (0.03, 0.3)
SMOOTH_STRENGTHS = (0.0, 0.1, 1.0, 10.0, 100.0)
# Candidates are compared on this grid, at this tolerance; only a winner gets the full ones.
ROUGH_RATIO, ROUGH_TOL, ROUGH_STEPS = 0.72, 3e-3, 100
# Gaps of low-rank fits overstate their error by more.
LOW_RANK_LEEWAY = 6
ESTIMATED_TOL = 5e-2
# Below this many multiplications per product, a named penalty's whole grid is always solved.
CHEAP_PRODUCT = 1e6
# The proximal map of total variation takes as long as so many products.
CUT_PRODUCTS = 100


@dataclass(frozen=True)
class Space:
    """`TensorRegressionCV` documents the settings."""

    folds: Validation
    settings: Settings
    _: KW_ONLY
    penalty: Any
    ridge: Any
    debias: Any
    standardize: Any
    smooth: Any
    alphas: Any
    eps: float
    rank: Any
    scale_responses: bool | None

    SETTINGS: ClassVar = (
        "penalty",
        "ridge",
        "debias",
        "standardize",
        "smooth",
        "alphas",
        "eps",
        "rank",
    )

    def __post_init__(self) -> None:
        if self.rank is None:
            return
        if not (any(self.fractions(None)) and any(map(self._takes_rank, self.penalties()))):
            raise ValueError(
                f"rank={self.rank!r} needs debiasing and a low-rank penalty, with one number for "
                "all or one for each of its slices, axes or pairs."
            )

    @property
    def is_listed(self) -> bool:
        """Whether every setting is a value or a list, so that all their combinations are tried."""
        searched = self.penalty, self.ridge, self.standardize
        return not (any(map(is_auto, searched)) or has_auto_strength(self.smooth))

    @property
    def product(self) -> float:
        """The multiplications in one fold's product with the data."""
        return self.folds.whole.design.product_cost() * prod(self.folds.whole.responses)

    def _takes_rank(self, penalty: Penalty | None) -> bool:
        return self.rank is not None and takes_rank(self.folds.whole, penalty, self.rank)

    @cached_property
    def _pairs(self) -> Pairs:
        return self.folds.whole.symmetric_pairs()

    @property
    def lasso(self) -> Penalty:
        """The automatic penalty that selects single entries."""
        return symmetric(L1(), self._pairs, self.folds.whole.names)

    def families(self) -> list[list[Penalty]]:
        """Return the automatic penalties, by kind of structure."""
        whole = self.folds.whole
        families = candidate_families(whole.covariates, whole.responses, whole.names, self._pairs)
        wanted = ([p for p in own if self.rank is None or self._takes_rank(p)] for own in families)
        return [family for family in wanted if family]

    def penalties(self) -> list[Any]:
        """Return every penalty that may be tried."""
        if is_auto(self.penalty):
            return [penalty for family in self.families() for penalty in family]
        return listed(self.penalty, "penalty")

    def fractions(self, penalty: Penalty | None) -> Sequence[float]:
        """Return the fractions of debiasing to try. Only a full refit has a given rank."""
        if is_auto(self.debias):
            return [1.0] if self._takes_rank(penalty) else AUTO_FRACTIONS
        return [debias_fraction(value) for value in listed(self.debias, "debias")]

    def scalings(self) -> list[bool]:
        """Return the values of `standardize` to try."""
        if self.folds.whole.scale_per is not None:
            return [True]
        if is_auto(self.standardize):
            return [True, False] if self.folds.dataset.scales_differ() else [False]
        options = listed(self.standardize, "standardize")
        if not all(isinstance(option, bool | np.bool_) for option in options):
            raise ValueError(
                f"standardize must be True, False, a list or 'auto'; got {self.standardize!r}."
            )
        return options

    def choices(self, penalties: Sequence[Any], scalings: Sequence[bool]) -> list[Choice]:
        """Combine penalties and scalings with the ridges and smoothing that are listed."""
        ridges = [0.0] if is_auto(self.ridge) else listed(self.ridge, "ridge")
        smooths = [None] if has_auto_strength(self.smooth) else listed(self.smooth, "smooth")
        scaled = self.scale_responses or self.folds.balance is not None
        return [
            # Ridge fits each response by itself, whatever its unit.
            Choice(penalty, ridge, scaling, smooth, scaled and penalty is not None)
            for penalty, ridge, scaling, smooth in product(penalties, ridges, scalings, smooths)
        ]

    def rescaled(self, choice: Choice) -> list[Choice]:
        """Return a choice with the other scaling of X, and of y, where those are open."""
        columns = is_auto(self.standardize) and len(self.scalings()) > 1
        responses = self.scale_responses is None and choice.scale_responses
        return [replace(choice, standardize=not choice.standardize)] * columns + [
            replace(choice, scale_responses=False)
        ] * responses

    def with_ridge(self, choice: Choice, best: float) -> list[Choice]:
        """Return a choice with shares of the `best` plain ridge, if its ridge is open."""
        return [
            replace(choice, ridge=share * best) for share in RIDGE_SHARES if is_auto(self.ridge)
        ]

    def smoothed(self, choice: Choice) -> list[Choice]:
        """Return a choice with several strengths of any smoothing that is open."""
        if not has_auto_strength(self.smooth):
            return []
        unit = self.folds.dataset.typical_curvature(choice.standardize)
        levels = SMOOTH_STRENGTHS[all(map(is_auto, self.smooth.values())) :]
        return [
            replace(
                choice,
                smooth={a: unit * level if is_auto(s) else s for a, s in self.smooth.items()},
            )
            for level in levels
        ]

    def settings_for(self, penalty: Penalty | None, rough: bool) -> Settings:
        """Return how precisely to solve a candidate in the folds."""
        tol, steps = self.settings.tol, self.settings.max_iter
        if rough:
            leeway = LOW_RANK_LEEWAY if penalty and penalty.low_rank() else 1
            tol, steps = max(tol, ROUGH_TOL * leeway), min(steps, ROUGH_STEPS)
        if penalty is not None and not penalty.certified:
            # Atoms that fit noise converge slowly, and change held-out errors very little.
            tol = max(tol, ESTIMATED_TOL)
        return Settings(tol, steps, self.settings.seed)

    def candidate(self, choice: Choice, rough: bool, **more: Any) -> Convex:
        """Return the candidate for a choice. A norm's takes `more` of its attributes."""
        penalty = self.folds.whole.resolve(choice.penalty)
        settings, counted = self.settings_for(penalty, rough), is_count(self.alphas)
        if penalty is None:
            if not counted and None in self.penalties():
                return Ridge(choice, settings, given_alphas(self.alphas))
            return Ridge(choice, settings, None if is_auto(self.ridge) else np.zeros(1))
        alphas, eps = (5, ROUGH_RATIO**4) if rough and counted else (self.alphas, self.eps)
        named = not (rough or is_auto(self.penalty)) and penalty.certified
        work = self.product * (CUT_PRODUCTS if penalty.has_plateaus else 1)
        own: dict[str, Any] = {
            "fractions": self.fractions(penalty),
            "rank": self.rank if self._takes_rank(penalty) else None,
            "whole_grid": named and work < CHEAP_PRODUCT,
        }
        return Penalized(choice, settings, alphas=alphas, eps=eps, is_rough=rough, **own | more)
