"""Fitting settled recipes to one window, and averaging them into one stable process."""

from dataclasses import dataclass

import numpy as np

from tenreg.models.var.dynamics import Process, damped
from tenreg.models.var.regression import LaggedRegression, LagSettings
from tenreg.models.var.tuning import Member
from tenreg.numerics.arrays import divide
from tenreg.numerics.companion import spectral_radius
from tenreg.penalties.base import Penalty
from tenreg.problem.problem import Problem, Settings, Solution
from tenreg.solvers.path import is_certified, solve


@dataclass(frozen=True, eq=False)
class Plan:
    """Everything that tuning settles."""

    lagging: LagSettings
    members: list[Member]
    max_radius: float


class Fit:
    """The average of a plan's members on one window. `start` is a fit to a similar window.

    Attributes
    ----------
    process : Process
    radius : float
        The spectral radius of `process`.
    damping : float
        The factor by which its eigenvalues were shrunk to respect the plan's largest radius.
    """

    def __init__(
        self,
        values: np.ndarray,
        exog: np.ndarray,
        plan: Plan,
        settings: Settings,
        start: Fit | None = None,
    ) -> None:
        self.regression = regression = LaggedRegression(values, exog, plan.lagging)
        coef = np.zeros(regression.dataset.shape)
        self.solved: list[tuple[Problem, Penalty, Solution]] = []
        for at, member in enumerate(plan.members):
            problem, penalty = regression.problem(member.recipe)
            nearby = start.solved[at][2] if start else None
            solution = solve(problem, penalty, member.alpha, settings, nearby)
            self.solved.append((problem, penalty, solution))
            coef += regression.processes(problem, solution)[0].coef
        coef /= len(plan.members)
        # In common units the eigenvalues are the same, and better conditioned.
        radius = spectral_radius(coef * regression.scale[:, None] / regression.scale)
        self.damping = plan.max_radius / radius if radius > plan.max_radius else 1.0
        self.radius = min(radius, plan.max_radius)
        self.process: Process = regression.around(damped(coef, self.damping))
        self.gap = max(float(solution.gap[0]) for *_, solution in self.solved)
        self.n_iter = max(int(solution.n_iter[0]) for *_, solution in self.solved)
        self.certified = all(is_certified(p, norm, one.alpha) for p, norm, one in self.solved)

    def history(self) -> np.ndarray:
        """Return the series with the process's forecasts in their gaps."""
        regression = self.regression
        return self.process.completed(regression.values, regression.exog, regression.filled)

    def covariance(self) -> np.ndarray:
        """Estimate the innovations' covariance, allowing for the parameters spent on the fit."""
        regression = self.regression
        counts, terms = regression.observed.sum(axis=0), regression.free.shape[1]
        spent = terms + np.mean([_freedom(*solved) for solved in self.solved], axis=0)
        # `_freedom` takes the regressors for uncorrelated, which they are not if too many.
        crowded = counts <= terms + regression.dataset.design.shape[1]
        left = np.maximum(counts - spent, np.where(crowded, counts / 2, 1.0))
        residuals = divide(regression.residuals(self.process), np.sqrt(left))
        return residuals.T @ residuals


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
