"""Cross-validating candidates on shared folds: the cheap ones first, the costly on evidence."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from tenreg.inference.signal import Evidence
from tenreg.penalties import Penalty, Symmetric
from tenreg.penalties.overlap import Overlapping
from tenreg.problem.dataset import Choice
from tenreg.progress import Progress
from tenreg.selection.averaging import Member, weigh
from tenreg.selection.candidates.base import Candidate, Curve
from tenreg.selection.candidates.convex import Convex
from tenreg.selection.candidates.empty import Empty
from tenreg.selection.candidates.gaussian import HalfStandardized
from tenreg.selection.candidates.learned_prior import LearnedPrior
from tenreg.selection.candidates.penalized import Penalized
from tenreg.selection.candidates.ridge import Ridge
from tenreg.selection.grids import is_count
from tenreg.selection.options import is_auto
from tenreg.selection.parallel import default_jobs, side_by_side, spread
from tenreg.selection.screening import Screen
from tenreg.selection.space import Space
from tenreg.selection.validation import Score, Validation
from tenreg.solvers import costs

# Up to so many multiplications in a step of the solver, time is not short.
CHEAP_STEP = 5e7
# The multiplications that the folds' decompositions may take under a learned prior.
PRIOR_BUDGET = 2.5e10
# Those that a path may take while it is behind, though it always gets a few steps.
PATH_BUDGET, FEWEST_STEPS = 4e10, 200
# A penalty must promise one percent more for so many multiplications in a step, up to a limit.
COST_PER_PERCENT, MOST_PERCENT = 1e8, 25


def _best[Kind: Candidate](curves: Iterable[Curve[Kind]]) -> Curve[Kind]:
    return min(curves, key=lambda curve: curve.score.mean)


def _curve_apart(folds: Validation, *task: Any) -> Curve[Any]:
    """Cross-validate with copies of its own, so that no result depends on which thread leads."""
    return Curve.of(folds.apart(), *task)


def _is_far_ahead(one: Score, other: Score) -> bool:
    """Say whether a lead is both sure and large enough to spend more time on."""
    return one.beats(other, 2) and one.mean < 0.9 * other.mean


def _is_costly(penalty: Penalty) -> bool:
    """Say whether a penalty's proximal map needs iterations of its own."""
    if isinstance(penalty, Symmetric):
        return _is_costly(penalty.penalty)
    return isinstance(penalty, Overlapping) or not penalty.certified


class Search:
    """One search of a `Space`.

    Attributes
    ----------
    empty : Score
        Of the model with no coefficients.
    curves : list of Curve
        The candidates that may become the model.
    ridges : dict
        Tuned plain ridge for each value of `standardize`, which guides the rest.
    """

    def __init__(
        self, space: Space, n_jobs: int | None, progress: Progress, evidence: Evidence
    ) -> None:
        self.space, self.folds, self.n_jobs, self.progress = space, space.folds, n_jobs, progress
        self._empty, self.evidence = Curve.of(self.folds, Empty()), evidence
        self.empty: Score = self._empty.score
        self.curves: list[Curve[Any]] = []
        self.ridges: dict[bool, Curve[Ridge]] = {}

    def convex_curves(self) -> list[Curve[Convex]]:
        """Return the curves that a single estimator could repeat."""
        return [curve for curve in self.curves if isinstance(curve.candidate, Convex)]

    def run(self, averages: bool, extra: Sequence[Candidate]) -> tuple[Curve[Convex], list[Member]]:
        """Return the best single convex fit, and the members of the model."""
        space = self.space
        if space.is_listed:
            choices = space.choices(space.penalties(), space.scalings())
            self.curves += self._validate(
                [space.candidate(c, False) for c in choices], "Cross-validating"
            )
        else:
            self._race(averages)
        if averages:
            self.curves += self._validate(extra, "Other candidates")
        best = _best(self.convex_curves())
        members = self._weighed() if averages else [Member(best, 1.0)]
        is_alone = members == [Member(best, 1.0)]
        has_signal = self._has_signal(best)
        if not has_signal and is_auto(space.penalty):
            return self._emptied(self._lasso(), members if averages else None)
        is_worth = not is_auto(space.penalty) or (is_alone and self._is_cheap)
        if not space.is_listed and (is_worth or not is_count(space.alphas)):
            rough, best = best, self._tuned(best)
            members = [Member(best if curve is rough else curve, share) for curve, share in members]
        return (best, members) if has_signal else self._emptied(best, members if averages else None)

    def _validate[Kind: Candidate](
        self, candidates: Sequence[Kind], title: str
    ) -> list[Curve[Kind]]:
        """Cross-validate candidates, several at a time if `n_jobs` allows."""
        is_one, curves = len(candidates) == 1, []
        self.progress.stage(title, None if is_one else len(candidates))
        tasks = [(candidate, self.progress.advance if is_one else None) for candidate in candidates]
        function: Callable[..., Curve[Any]] = Curve.of
        jobs = self.n_jobs
        if jobs is None and (idle := min(default_jobs(self.folds.dataset), len(tasks))) > 1:
            function, jobs = _curve_apart, idle
        for curve in spread(function, self.folds, tasks, self.folds.whole.design, jobs):
            curves.append(curve)
            self.progress.advance()
        return curves

    def _rough(self, choices: Iterable[Choice], title: str) -> list[Curve[Convex]]:
        curves = self._validate([self._candidate(choice, True) for choice in choices], title)
        self.curves += curves
        return curves

    def _candidate(self, choice: Choice, rough: bool) -> Convex:
        ridge = self.ridges.get(choice.standardize)
        more: dict[str, Any] = {"rival": ridge and ridge.best}
        if rough and ridge and is_auto(self.space.penalty) and self.space.rank is None:
            if is_auto(self.space.debias):
                # A norm that does no better than ridge has found no structure to refit, unless the
                # samples are so many that shrinking hardly matters.
                more["refit_rival"] = None if self.folds.dataset.is_tall else ridge.score
                if self.folds.whole.loss.couples_responses and not self._is_cheap:
                    # Refits of many classes take hundreds of costly steps.
                    more["fractions"] = [0.0]
            more["leader"] = _best([ridge, *self.curves]).score.mean
            more["allowance"] = max(PATH_BUDGET / self._step_cost(choice.penalty), FEWEST_STEPS)
        return self.space.candidate(choice, rough, **more)

    def _race(self, averages: bool) -> None:
        """Try each penalty once, roughly, then vary the other settings of the best."""
        space, scalings, automatic = self.space, self.space.scalings(), is_auto(self.space.penalty)
        penalties = ([None] if space.rank is None else []) if automatic else space.penalties()
        is_open = is_auto(space.ridge) and all(
            c.smooth is None for c in space.choices([None], [False])
        )
        if automatic or is_auto(space.ridge):
            settings = space.settings_for(None, rough=True)
            guides = [Ridge(Choice(None, 0.0, scaling), settings) for scaling in scalings]
            self.ridges = dict(zip(scalings, self._validate(guides, "Ridge"), strict=True))
        if None in penalties and is_open and (automatic or is_count(space.alphas)):
            self.curves += self.ridges.values()
        elif None in penalties:
            self._rough(space.choices([None], scalings), "Ridge")
        if automatic and averages and is_open:
            self.curves += self._validate(self._priors(), "Learning priors")
        if is_auto(space.standardize) and self.ridges:
            # Units are arbitrary, unless ridge shows that the columns' sizes carry information.
            first, last = (self.ridges[scalings[at]].score for at in (0, -1))
            scalings = [scalings[-1 if last.beats(first) else 0]]
        elif is_auto(space.standardize):
            scalings = scalings[:1]
        if automatic:
            self._race_structures(scalings)
        else:
            self._rough(space.choices(list(filter(None, penalties)), scalings), "Penalties")
        self._vary()

    def _priors(self) -> list[Candidate]:
        """Return the Gaussian priors besides plain ridge, if they are affordable."""
        dataset, best = self.folds.dataset, _best(self.ridges.values()).score
        if not costs.has_eigenbases(dataset.problem(Choice(None))[0], PRIOR_BUDGET):
            return []
        priors: list[Candidate] = [HalfStandardized()] if len(self.ridges) > 1 else []
        # The evidence for a prior is read from real samples.
        if dataset.source is None and not dataset.design.is_stored:
            priors += [
                LearnedPrior(s) for s, own in self.ridges.items() if not best.beats(own.score, 3)
            ]
        return priors

    def _race_structures(self, scalings: list[bool]) -> None:
        """Fit the penalties that screening favours, and the costly ones if low ranks pay."""
        space, penalties = self.space, self._screened(self.ridges[scalings[0]])
        if self._is_cheap:
            self._rough(space.choices(penalties, scalings), "Structures")
            return self._race_costly(scalings)
        # Low ranks along every axis, if they are there, make an unfolding's refit needless.
        if penalties and penalties[0].low_rank():
            penalties.sort(key=lambda penalty: not _is_costly(penalty))
        self._rough(space.choices(penalties[:1], scalings), "Structures")
        self._race_costly(scalings)
        # More are tried only if a norm has won, and not yet with a full refit.
        first = _best([*self.ridges.values(), *self.curves])
        if space.rank is not None or (first in self._norms() and first.best.setting.fraction < 1):
            self._rough(space.choices(penalties[1:3], scalings), "Structures")

    def _race_costly(self, scalings: list[bool]) -> None:
        space, ridge = self.space, _best(self.ridges.values()).score
        # A tensor of low Tucker or CP rank has low ranks in every other sense too.
        for penalty in filter(_is_costly, space.penalties()):
            if penalty in [own.candidate.choice.penalty for own in self._norms()]:
                continue
            leader = _best(self.curves).score if self.curves else ridge
            near = (own for own in self._far_ahead_of(ridge) if not leader.beats(own.score, 3))
            is_promising = (
                any(own.candidate.is_low_rank and own.best.setting.fraction for own in near)
                or space.rank is not None
            )
            if is_promising and (self._is_cheap or penalty.certified):
                self._rough(space.choices([penalty], scalings), repr(penalty))

    @property
    def _is_cheap(self) -> bool:
        return self._step_cost(None) <= CHEAP_STEP

    def _step_cost(self, penalty: Penalty | None) -> float:
        dataset = self.folds.dataset
        is_low_rank = penalty is not None and penalty.low_rank() is not None
        return costs.any_step(dataset.problem(Choice(None))[0], is_low_rank)

    def _far_ahead_of(self, rival: Score) -> list[Curve[Penalized]]:
        return [curve for curve in self._norms() if _is_far_ahead(curve.score, rival)]

    def _norms(self) -> list[Curve[Penalized]]:
        return [curve for curve in self.curves if isinstance(curve.candidate, Penalized)]

    def _screened(self, ridge: Curve[Ridge]) -> list[Penalty]:
        """Return the penalties that promise to beat what has been tried, best first."""
        families = [own for own in self.space.families() if own[0].certified]
        self.progress.stage("Screening", sum(map(len, families)))
        choice = ridge.candidate.at(ridge.best.setting)
        floor = 1e-3 * self.folds.dataset.typical_curvature(choice.standardize)
        scaled = self.space.choices([self.space.lasso], [False])[0].scale_responses
        choice = replace(choice, ridge=max(choice.ridge, floor), scale_responses=scaled)
        screen, ranked = Screen(self.folds, choice, ridge.candidate.settings), []
        scores = iter(side_by_side(screen, list(chain(*families)), self.folds.dataset))
        for family in families:
            # A large family keeps its runner-up too.
            scored = [(next(scores), penalty) for penalty in family]
            ranked += sorted(scored, key=lambda pair: pair[0].mean)[: 1 + (len(family) > 3)]
            self.progress.advance()
        ranked.sort(key=lambda pair: pair[0].mean)
        if self.space.rank is not None:
            return [penalty for _, penalty in ranked[:2]]
        # Screening shows a third or so of what a fit will gain.
        lead = 1 - _best([ridge, *self.curves]).score.mean / (ridge.score.mean or 1.0)
        kept: list[Penalty] = []
        for score, penalty in ranked:
            price, doubt = min(self._step_cost(penalty) / COST_PER_PERCENT, MOST_PERCENT) / 100, 2.0
            if self._is_cheap:
                # The lasso is quick, and the only one that can name single entries.
                price, doubt = 0.0, 1.5 if kept and penalty != self.space.lasso else 0.5
            needed = screen.score.mean * (1 - price - lead / 3 * (penalty != self.space.lasso))
            is_wanted = score.mean < needed and score.beats(screen.score, doubt)
            is_worth = not (kept and _is_costly(penalty)) or _is_far_ahead(score, screen.score)
            kept += [penalty] * (is_wanted and is_worth and not ranked[0][0].beats(score, 3))
        return kept

    def _vary(self) -> None:
        """Try the other scalings, added ridges and smoothing on the best penalty."""
        space = self.space

        def with_ridge(choice: Choice) -> list[Choice]:
            ridge = self.ridges.get(choice.standardize)
            return space.with_ridge(choice, ridge.best.setting.strength) if ridge else []

        for title, variants in ("Rescaling", space.rescaled), ("Adding ridge", with_ridge):
            if norms := self._norms():
                leader, others = _best(norms), [own for own in self.curves if own not in norms]
                is_ahead = all(_is_far_ahead(leader.score, own.score) for own in others)
                # On much data, added ridges gain little, and so does rescaling a full refit.
                is_open = self._is_cheap or (
                    variants != with_ridge and leader.best.setting.fraction < 1
                )
                if not is_auto(space.penalty) or (is_ahead and is_open):
                    self._rough(variants(leader.candidate.choice), title)
        self._rough(space.smoothed(_best(self.convex_curves()).candidate.choice), "Smoothing")

    def _weighed(self) -> list[Member]:
        """Weigh the best curve of each name, so that variants of one penalty count once."""
        if not self.folds.whole.response_spreads.any():
            return [Member(self._empty, 1.0)]
        named: dict[str, Curve[Any]] = {}
        for curve in sorted([self._empty, *self.curves], key=lambda own: own.score.mean):
            named.setdefault(curve.candidate.name, curve)
        return weigh(list(named.values()))

    def _tuned(self, rough: Curve[Convex]) -> Curve[Convex]:
        """Give a curve the full grid and tolerance."""
        if rough in self.ridges.values():
            return rough
        (curve,) = self._validate(
            [self._candidate(rough.candidate.choice, False)], "Tuning the best"
        )
        self.curves[self.curves.index(rough)] = curve
        return curve

    def _has_signal(self, best: Curve[Convex]) -> bool:
        """Say whether a fit's lead over the empty model is more than the luck of searching."""
        space, choice = self.space, best.candidate.choice
        if not is_count(space.alphas) or not (choice.penalty or is_auto(space.penalty)):
            return True
        if best.score.mean >= self.empty.mean:
            return False
        is_clear = best.score.beats(self.empty, 3) or best.score.roots.beats(self.empty.roots, 3)
        return self.evidence.finds_signal or is_clear

    def _lasso(self) -> Curve[Convex]:
        """Return a curve that begins with the empty model."""
        lassos = [
            own for own in self.convex_curves() if own.candidate.choice.penalty == self.space.lasso
        ]
        if not lassos:
            choice = self.space.choices([self.space.lasso], self.space.scalings()[:1])[0]
            lassos = [Curve.of(self.folds, replace(self.space, alphas=1).candidate(choice, False))]
            self.curves += lassos
        return lassos[0]

    def _emptied(
        self, curve: Curve[Convex], members: list[Member] | None
    ) -> tuple[Curve[Convex], list[Member]]:
        """Move a curve to its first alpha, at which the fit is empty."""
        empty = replace(curve, best=curve.trials[0], predictions=self._empty.predictions)
        self.curves[self.curves.index(curve)] = empty
        return empty, members or [Member(empty, 1.0)]
