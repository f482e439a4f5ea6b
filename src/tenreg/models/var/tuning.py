"""Choosing lags, recipes and alphas by forecasts from rolling origins."""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tenreg.models.var.dynamics import Process, lagged
from tenreg.models.var.recipes import Recipe
from tenreg.models.var.regression import LaggedRegression, LagSettings, windowed
from tenreg.models.var.transform import Transform
from tenreg.models.var.univariate import moments
from tenreg.models.var.volatility import Weights
from tenreg.problem.problem import Settings, Solution
from tenreg.progress import Progress
from tenreg.selection.folds import rolling_folds
from tenreg.selection.walk import walk
from tenreg.solvers.path import fold_alpha_max, follow_path

FEWEST_ROWS = 6
TUNING_TOL, RIVAL_STEPS = 1e-2, 200
# Neighbouring alphas differ by these factors: while only favoured terms enter, and after that.
COARSE_STEP, FINE_STEP, FINE_COUNT = 0.3, 0.65, 26
# A path ends after so many alphas in a row that do not lower the error.
PATIENCE = 2
# Over so many series the error is smooth, and the next alpha dear: one rise ends the path.
SMOOTH_SERIES = 50
# From so many multiplications in a step of the solver: the windows, and the automatic recipes.
EFFORT = ((2e9, 1, 1), (5e7, 2, 3), (2e6, 4, 4), (0, 6, 8))


def effort(lags: int, series: int) -> tuple[int, int]:
    """Return how many windows and automatic recipes a panel of this size affords."""
    return next((windows, count) for cost, windows, count in EFFORT if lags**2 * series**3 >= cost)


@dataclass(frozen=True)
class Member:
    """One of the fits that are averaged."""

    recipe: Recipe
    alpha: float


@dataclass(frozen=True, eq=False)
class Trial:
    """How a fit forecast.

    Attributes
    ----------
    score : float
        The logarithm of the geometric mean of the series' mean squared errors. Units do not
        affect it, and no single wild series can dominate it.
    influence : (origins,) array
        Each origin's first-order share in the score, for paired standard errors.
    """

    lags: int
    member: Member
    score: float
    influence: np.ndarray
    gap: float


class Tuner:
    """Forecasts the last third of the series, refitting before each of several blocks of it."""

    def __init__(
        self,
        values: np.ndarray,
        exog: np.ndarray,
        first_row: int,
        *,
        transform: Transform,
        weights: Weights | None,
        windows: int,
        horizon: int,
        settings: Settings,
        progress: Progress,
    ) -> None:
        self.values, self.exog, self.horizon, self.progress = values, exog, horizon, progress
        self.settings = replace(settings, tol=max(settings.tol, TUNING_TOL))
        self.transform, self.weights = transform, weights
        # The floor keeps a series that is forecast exactly from outvoting all others.
        self.floor = 1e-6 * moments(values)[1] ** 2
        self.trials: list[Trial] = []
        usable = np.arange(first_row, len(values) - horizon + 1)
        usable = usable[~np.isnan(values[usable]).all(axis=1) & ~np.isnan(exog[usable]).any(axis=1)]
        if len(usable) < FEWEST_ROWS:
            raise ValueError(
                f"Tuning needs {FEWEST_ROWS} rows beyond the lags and the horizon, and there are "
                f"{len(usable)}. Use fewer lags, or give lags, penalty and alpha."
            )
        self.blocks = rolling_folds(usable, windows)
        self.origins = np.concatenate(self.blocks)
        self.actual = lagged(values, self.origins, range(0, -horizon, -1))
        self.shares = np.ones((len(self.origins), 1, 1))
        if weights is not None:
            # A shock spoils the forecasts from just after it, as well as those of it.
            nearby = lagged(weights.blind, self.origins, range(1, -horizon, -1))
            shares = np.minimum.accumulate(nearby, axis=1)[:, 1:]
            self.shares = shares / shares.mean(axis=0)

    def on(self, values: np.ndarray, transform: Transform) -> Tuner:
        """Return a tuner of otherwise adjusted series, whose scores compare with this one's."""
        other = copy(self)
        other.values, other.transform, other.trials = values, transform, []
        # It only informs a choice, so a rough fit to smooth levels will do.
        other.settings = replace(self.settings, max_iter=min(self.settings.max_iter, RIVAL_STEPS))
        actual = lagged(values, self.origins, range(0, -self.horizon, -1))
        other.actual = np.where(np.isnan(self.transform.summed(self.actual)), np.nan, actual)
        return other

    def best_of_each(
        self, lagging: LagSettings, recipes: list[Recipe], alpha: float | None
    ) -> list[Trial]:
        """Return each recipe's best trial, searching for its alpha unless that is given."""
        ends = [block[0] for block in self.blocks]
        windows = windowed(self.values, self.exog, lagging, ends, self.weights)
        best = []
        for recipe in recipes:
            self.progress.stage(f"Tuning {recipe.penalty}, {lagging.lags} lags", None)
            path = self._follow(windows, recipe, alpha)
            self.trials += path
            best.append(min(path, key=lambda trial: trial.score))
        return best

    def _follow(
        self, windows: list[LaggedRegression], recipe: Recipe, alpha: float | None
    ) -> list[Trial]:
        problems, shape = [window.problem(recipe) for window in windows], windows[0].dataset.shape
        alphas, entry = np.array([alpha]), np.inf
        if alpha is None:
            top, entry = (
                max(fold_alpha_max(problem, norm, exact=False).max() for problem, _ in problems)
                or 1.0
                for norm in (problems[0][1], recipe.norm(shape, windows[0].lagging.grid)[1])
            )
            alphas = _grid(top, min(top, entry))

        def trial(*solutions: Solution) -> Trial:
            fits = [
                (process, window.filled)
                for window, (problem, _), solution in zip(windows, problems, solutions, strict=True)
                for process in window.processes(problem, solution)
            ]
            member = Member(recipe, solutions[0].alpha)
            gap = max(float(solution.gap.max()) for solution in solutions)
            self.progress.advance()
            return Trial(shape[0], member, *self._score(fits, windows[0].varies), gap)

        paths = (follow_path(*one, alphas, self.settings) for one in problems)
        path = walk(
            map(trial, *paths, strict=True),
            lambda own: np.exp(own.score),
            patience=PATIENCE if shape[1] < SMOOTH_SERIES else 1,
            # Until the strongest terms are well in, a flat error says nothing about the rest.
            required=1 + int(np.sum(alphas >= 0.3 * entry)),
        )
        return list(path)

    def _score(
        self, fits: list[tuple[Process, np.ndarray]], scored: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Score each block's process, forecasting from its filled series, on some series."""
        with np.errstate(over="ignore", invalid="ignore"):
            forecasts = [
                process.forecasts(filled, self.exog, block, self.horizon)
                for (process, filled), block in zip(fits, self.blocks, strict=True)
            ]
            misses = self.transform.summed(np.concatenate(forecasts) - self.actual)
            squares = np.minimum(misses**2, 1e150) * self.shares
        scored = scored & ~np.isnan(squares).all(axis=(0, 1))
        if not scored.any():
            return 0.0, np.zeros(len(self.origins))
        squares = squares[..., scored]
        errors = np.nanmean(squares, axis=(0, 1)) + self.floor[scored]
        return float(np.log(errors).mean()), np.nan_to_num(squares / errors - 1).mean(axis=(1, 2))

    def near_best(self, trials: list[Trial], errors: float) -> list[Trial]:
        """Return, in order, the trials within so many paired standard errors of the best."""
        best = min(trials, key=lambda trial: trial.score)
        return [
            one
            for one in trials
            if one.score - best.score <= errors * self.standard_error(one, best)
        ]

    def standard_error(self, one: Trial, other: Trial) -> float:
        """Return the standard error of the difference between two scores."""
        independent = len(self.origins) / self.horizon
        return float(np.std(one.influence - other.influence) / np.sqrt(independent))

    def table(self, chosen: list[Trial]) -> pd.DataFrame:
        """Return a row for every trial."""
        return pd.DataFrame(
            {"lags": trial.lags}
            | vars(trial.member.recipe)
            | {
                "penalty": str(trial.member.recipe.penalty),
                "alpha": trial.member.alpha,
                "error": np.exp(trial.score),
                "chosen": trial in chosen,
            }
            for trial in self.trials
        )


def _grid(top: float, entry: float) -> np.ndarray:
    coarse = int(np.ceil(np.log(entry / top) / np.log(COARSE_STEP)))
    above = np.geomspace(top, entry, coarse, endpoint=False)
    return np.concatenate([above, entry * FINE_STEP ** np.arange(FINE_COUNT)])
