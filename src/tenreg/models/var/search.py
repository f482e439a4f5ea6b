"""The order in which tuning settles differences, lags and penalties."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tenreg.models.var.fitting import Plan
from tenreg.models.var.panel import Panel
from tenreg.models.var.recipes import Recipe
from tenreg.models.var.transform import with_lags
from tenreg.models.var.tuning import Trial, Tuner
from tenreg.models.var.volatility import Weights
from tenreg.problem.problem import Settings
from tenreg.progress import Progress

# Unless the user sets it, the horizon of tuning is at most this, and this share of the rows.
LONGEST_HORIZON, HORIZON_SHARE = 24, 1 / 12
# To replace differences, levels must forecast better by so many standard errors, and this share.
LEVELS_MARGIN, LEVELS_GAIN = 1.5, 0.05
# Within so many of the best, a penalty joins the average, until that has so many members.
MEMBERS_MARGIN, MOST_MEMBERS = 2.0, 3
# Later lags are penalized more, so up to so many cost little even where they are idle.
CHEAP_LAGS = 4


def affordable_horizon(steps: int, periods: int) -> int:
    """Return the horizon to tune for, when forecasts of so many steps are wanted."""
    return max(min(steps, LONGEST_HORIZON, int(HORIZON_SHARE * periods)), 1)


def _lead(tuner: Tuner, by_lags: list[Trial]) -> Trial:
    """Return the best trial; past `CHEAP_LAGS`, the first within a standard error of it."""
    best = min(by_lags, key=lambda trial: trial.score)
    return next(
        one for one in tuner.near_best(by_lags, 1) if one.lags >= min(best.lags, CHEAP_LAGS)
    )


def _in_levels(plan: Plan) -> Plan:
    """Return the plan with a line, and shrinkage toward a random walk, in place of differences."""
    were, walks = plan.transform.difference, plan.lagging.random_walk
    transform = replace(
        plan.transform, difference=np.zeros_like(were), trend=plan.transform.trend | were
    )
    lagging = replace(plan.lagging, random_walk=None if walks is None else walks | were)
    return replace(plan, transform=transform, lagging=lagging)


@dataclass(frozen=True, eq=False)
class Search:
    """What all trials share. `alpha` is None if it is to be tuned."""

    series: Panel
    exog: np.ndarray
    windows: int
    horizon: int
    alpha: float | None
    settings: Settings
    progress: Progress

    def settle(
        self,
        plan: Plan,
        orders: list[int],
        recipes: Callable[[int], list[Recipe]],
        may_keep_levels: bool,
    ) -> tuple[Plan, pd.DataFrame, float]:
        """Return the finished plan, the trials, and the gap of any that missed its tolerance."""
        tuner, leads = self._by_lags(plan, orders, recipes)
        lead = _lead(tuner, leads)
        if may_keep_levels and plan.transform.difference.sum() > 1:
            levels = _in_levels(plan)
            if self._gains_from(levels, tuner, lead):
                plan, (tuner, leads) = levels, self._by_lags(levels, orders, recipes)
                lead = _lead(tuner, leads)
        lagging = replace(plan.lagging, lags=lead.lags)
        others = tuner.best_of_each(lagging, recipes(lead.lags)[1:], self.alpha)
        near = tuner.near_best([lead, *others], MEMBERS_MARGIN)
        chosen = sorted(near, key=lambda trial: trial.score)[:MOST_MEMBERS]
        missed = [trial.gap for trial in tuner.trials if not trial.gap <= tuner.settings.tol]
        # The noise that alpha must exceed falls with the root of the number of rows.
        share = np.mean([block[0] for block in tuner.blocks]) / len(self.exog)
        factor = float(np.sqrt(share)) if self.alpha is None else 1.0
        members = [replace(one.member, alpha=factor * one.member.alpha) for one in chosen]
        plan = replace(plan, lagging=lagging, members=members)
        return plan, tuner.table(chosen), max(missed, default=0.0)

    def _by_lags(
        self, plan: Plan, orders: list[int], recipes: Callable[[int], list[Recipe]]
    ) -> tuple[Tuner, list[Trial]]:
        exog = with_lags(self.exog, plan.lagging.exog_lags)
        transform = plan.transform.estimated(self.series, exog)
        values = transform.apply(self.series).training
        tuner = Tuner(
            values,
            self.exog,
            plan.lagging.first_row,
            transform=transform,
            weights=Weights.from_own_past(values) if plan.is_weighted else None,
            windows=self.windows,
            horizon=self.horizon,
            settings=self.settings,
            progress=self.progress,
        )
        first = recipes(orders[-1])[:1]
        laggings = (replace(plan.lagging, lags=lags) for lags in orders)
        return tuner, [tuner.best_of_each(lagging, first, self.alpha)[0] for lagging in laggings]

    def _gains_from(self, levels: Plan, tuner: Tuner, lead: Trial) -> bool:
        """Say whether levels forecast clearly better, as those of cointegrated series do."""
        # A line through the periods that are forecast would lead any series back to it.
        early = tuner.origins[0]
        exog = with_lags(self.exog[:early], levels.lagging.exog_lags)
        transform = levels.transform.estimated(self.series.head(early), exog)
        rival = tuner.on(transform.apply(self.series).training, transform)
        lagging = replace(levels.lagging, lags=min(lead.lags + 1, levels.lagging.lags, CHEAP_LAGS))
        trial = rival.best_of_each(lagging, [lead.member.recipe], self.alpha)[0]
        needed = max(LEVELS_MARGIN * tuner.standard_error(trial, lead), LEVELS_GAIN)
        return lead.score - trial.score > needed
