"""Fitting settled recipes to one window, and averaging them into one stable process."""

from dataclasses import dataclass, replace

import numpy as np

from tenreg.models.var.distribution import Spread
from tenreg.models.var.dynamics import Process, damped
from tenreg.models.var.panel import Panel
from tenreg.models.var.regression import LaggedRegression, LagSettings
from tenreg.models.var.transform import Transform, with_lags
from tenreg.models.var.tuning import TUNING_TOL, Member
from tenreg.models.var.univariate import moments, wander
from tenreg.models.var.volatility import TAILS, Weights, missed_mean, outlook
from tenreg.numerics.companion import spectral_radius
from tenreg.penalties.base import Penalty
from tenreg.problem.problem import Problem, Settings, Solution
from tenreg.solvers.path import is_certified, solve


@dataclass(frozen=True, eq=False)
class Plan:
    """Everything that tuning settles."""

    transform: Transform
    is_weighted: bool
    is_tuned: bool
    lagging: LagSettings
    members: list[Member]
    max_radius: float


class Fit:
    """The average of a plan's members on one window. `start` is a fit to a similar window.

    Attributes
    ----------
    transform : Transform
    adjusted : Adjusted
    process : Process
        Of the adjusted series.
    weights : Weights or None
    radius : float
        The spectral radius of `process`.
    damping : float
        The factor by which its eigenvalues were shrunk to respect the plan's largest radius.
    """

    process: Process

    def __init__(
        self,
        series: Panel,
        exog: np.ndarray,
        plan: Plan,
        settings: Settings,
        start: Fit | None = None,
    ) -> None:
        self.transform = plan.transform.estimated(series, with_lags(exog, plan.lagging.exog_lags))
        self.adjusted, self.exog, self.weights = self.transform.apply(series), exog, None
        self.solved: list[tuple[Problem, Penalty, Solution]] = start.solved if start else []
        if plan.is_weighted:
            self.weights = first = Weights.from_own_past(self.adjusted.training)
            self._solve(plan, replace(settings, tol=max(settings.tol, TUNING_TOL)))
            # What other series explain is no outlier. The variances stay as they were.
            second = Weights.of(self.regression.errors(self.process))
            self.weights = second._replace(precision=first.precision)
        self._solve(plan, settings)
        if plan.is_weighted:
            intercept = self.process.intercept + missed_mean(self.regression.errors(self.process))
            self.process = replace(self.process, intercept=intercept)

    def _solve(self, plan: Plan, settings: Settings) -> None:
        self.regression = regression = LaggedRegression(
            self.adjusted.training, self.exog, plan.lagging, weights=self.weights
        )
        starts, self.solved = self.solved, []
        coef = np.zeros(regression.dataset.shape)
        for at, member in enumerate(plan.members):
            problem, penalty = regression.problem(member.recipe)
            nearby = starts[at][2] if starts else None
            solution = solve(problem, penalty, member.alpha, settings, nearby)
            self.solved.append((problem, penalty, solution))
            coef += regression.processes(problem, solution)[0].coef
        coef /= len(plan.members)
        # In common units the eigenvalues are the same, and better conditioned.
        radius = spectral_radius(coef * regression.scale[:, None] / regression.scale)
        self.damping = plan.max_radius / radius if radius > plan.max_radius else 1.0
        self.radius = min(radius, plan.max_radius)
        self.process = regression.around(damped(coef, self.damping))
        self.gap = max(float(solution.gap[0]) for *_, solution in self.solved)
        self.n_iter = max(int(solution.n_iter[0]) for *_, solution in self.solved)
        self.certified = all(is_certified(p, norm, one.alpha) for p, norm, one in self.solved)

    def noise(self) -> tuple[np.ndarray, Spread]:
        """Estimate the innovations' covariance, allowing for the parameters spent on the fit."""
        regression, transform = self.regression, self.transform
        counts, terms = regression.observed.sum(axis=0), regression.free.shape[1]
        spent = terms + np.mean([_freedom(*solved) for solved in self.solved], axis=0)
        spent += transform.trend + transform.seasonal.sum(axis=0) * (transform.gain == 0)
        # `_freedom` takes the regressors for uncorrelated, which they are not if too many.
        crowded = counts <= terms + regression.dataset.design.shape[1]
        left = np.maximum(counts - spent, np.where(crowded, counts / 2, 1.0))
        residuals = regression.errors(self.process)
        errors, counts = residuals * np.sqrt(counts / left), np.maximum(counts, 1)
        # The end of a fitted line is off by twice as much as its middle.
        slopes, mean = np.sqrt((spent - 1) / counts), (1 + transform.trend) / np.sqrt(counts)
        # The error in the slopes lasts as long as what they multiply.
        fitted = self.adjusted.training - residuals
        lasting = slopes * wander(fitted - moments(fitted)[0])
        mean = np.sqrt(mean**2 + lasting**2 + wander(errors) ** 2)
        if self.weights is None:
            errors = np.nan_to_num(errors) / np.sqrt(counts)
            return errors.T @ errors, Spread(np.ones(len(counts)), slopes, mean, np.inf)
        covariance, present = outlook(errors, self.weights)
        return covariance, Spread(present, slopes, mean, TAILS)


def _freedom(problem: Problem, penalty: Penalty, solution: Solution) -> np.ndarray:
    """Estimate each equation's degrees of freedom, as the divergence of a proximal step.

    That counts the lasso's non-zero entries, and counts shrunken groups and ranks fractionally.
    """
    coef, smooth = solution.coef, problem.smooth(np.zeros(1, dtype=int))
    scales = 1.0 if problem.multiplier is None else problem.multiplier[0, :, 0]
    curvature = np.mean(problem.design.spreads(problem.loss.folds, True) * scales**2) or 1.0
    slopes = np.ones_like(coef[0])
    if solution.alpha > 0 and coef.any() and penalty.certified:
        image = smooth.loss.image(smooth.predict(coef))
        point = (coef + smooth.correlation(coef, image) / curvature).reshape(problem.shape)
        step = solution.alpha / curvature
        nudge = 1e-4 * np.abs(coef).max() * np.random.default_rng(0).choice([-1, 1], point.shape)
        moved = penalty.prox(point + nudge, step) - penalty.prox(point, step)
        slopes = (moved / nudge).reshape(slopes.shape)
    shares = (coef[0] != 0) * slopes * curvature / (curvature + problem.quadratic.ridge)
    return np.clip(shares.sum(axis=0), 0, len(shares))
