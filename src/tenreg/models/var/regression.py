"""Series as a regression on their own past, in the form that the solver takes."""

from dataclasses import dataclass, replace

import numpy as np

from tenreg.designs.build import make_design
from tenreg.designs.folds import Folds
from tenreg.losses.squared import SquaredLoss
from tenreg.models.var.dynamics import Process, lagged
from tenreg.models.var.recipes import Grid, Recipe
from tenreg.models.var.univariate import bridged, moments, persistent
from tenreg.models.var.volatility import Weights, recency
from tenreg.numerics.arrays import divide
from tenreg.penalties.base import Penalty
from tenreg.problem.dataset import Dataset
from tenreg.problem.problem import Problem, Solution

# Rows that touch a missing value are left out if that keeps this share of them.
COMPLETE_SHARE = 0.8
# A window shares an earlier one's units while no series' spread has changed by this factor.
DRIFT = 1.25
MEMORY = 1e9


@dataclass(frozen=True, eq=False)
class LagSettings:
    """What turns series into a regression.

    Attributes
    ----------
    random_walk : (series,) array of bool, or None
        The series that shrink toward a random walk; None for those that look persistent.
    grid : Grid or None
        The axes that the series are arranged along.
    """

    lags: int
    exog_lags: int
    standardize: bool
    random_walk: np.ndarray | None
    grid: Grid | None = None

    @property
    def first_row(self) -> int:
        """The first row whose lags all exist."""
        return max(self.lags, self.exog_lags)


def windowed(
    values: np.ndarray,
    exog: np.ndarray,
    lagging: LagSettings,
    ends: list[int],
    weights: Weights | None,
) -> list[LaggedRegression]:
    """Return regressions that cover the ascending `ends`, as few as can share their units."""
    runs: list[list[int]] = []
    units = np.zeros(0)
    for end in ends:
        spread = _spreads(values[:end], weights and weights.robust[:end])
        if runs and np.all((spread <= DRIFT * units) & (units <= DRIFT * spread)):
            runs[-1].append(end)
        else:
            runs.append([end])
            units = spread
    return [LaggedRegression(values, exog, lagging, np.array(run), weights) for run in runs]


def _spreads(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    mean, spread = moments(values)
    if weights is None:
        return spread
    shares, values = weights * ~np.isnan(values), np.nan_to_num(values - mean)
    shares = divide(shares, shares.sum(axis=0))
    return np.sqrt(np.sum(shares * (values - np.sum(shares * values, axis=0)) ** 2, axis=0))


def _loadings(recent: np.ndarray, errors: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the noise in each coefficient's gradient, over that under a constant variance."""
    squares = (recent - np.tensordot(shares, recent, 1)) ** 2
    noise = (shares[:, None] * errors) ** 2
    felt = np.tensordot(squares, divide(noise, noise.sum(axis=0)), (0, 0))
    ratios = divide(felt, np.tensordot(shares, squares, 1)[..., None])
    return np.sqrt(np.clip(ratios, 1 / 16, 16))


class LaggedRegression:
    """One regression for each of the ascending `ends`, on the rows before that end.

    The windows are the folds of one dataset, so the solver multiplies each row once and adds it to
    the Gram matrices of all later windows. It centres and scales the lags in each window. What the
    windows must share (the targets' units, the random walks, the filling of gaps) comes from the
    shortest, so that no window sees its future. Only the `weights` look both ways.

    Attributes
    ----------
    rows : array
        The periods that are regressed on their past.
    filled : (periods, series) array
        The series with their gaps bridged.
    observed : (rows, series) array of bool
    loadings : (lag, source, target) array or None
        Factors of the lasso's weights, as Belloni, Chen, Chernozhukov and Hansen (2012) use them.
    free : (rows, terms) array
        The intercept's column, then the exogenous series by lag.
    """

    def __init__(
        self,
        values: np.ndarray,
        exog: np.ndarray,
        lagging: LagSettings,
        ends: np.ndarray | None = None,
        weights: Weights | None = None,
    ) -> None:
        ends = np.array([len(values)]) if ends is None else ends
        self.values, self.exog, self.lagging = values, exog, lagging
        self.filled, past = bridged(values, ends[0]), values[: ends[0]]
        self.random_walk = persistent(past) if lagging.random_walk is None else lagging.random_walk
        self.rows = rows = self._usable_rows(ends)
        self.observed = ~np.isnan(values[rows])
        known = lagged(exog, rows, range(lagging.exog_lags + 1)).reshape(len(rows), -1)
        self.free = np.column_stack([np.ones(len(rows)), known])

        targets = values[rows] - self.random_walk * self.filled[rows - 1]
        is_early, folds = rows < ends[0], Folds(np.ones(len(rows)), 1.0 * (rows < ends[:, None]))
        spread = _spreads(targets[is_early], weights and weights.robust[rows[is_early]])
        self.loadings: np.ndarray | None = None
        if weights is not None:
            folds = Folds(weights.shared()[rows], folds.membership * recency(rows, ends[:, None]))
            corrections = weights.corrections(rows, folds.shares[-1])
            targets = targets + corrections
            if lagging.standardize:
                errors = np.nan_to_num(weights.residuals[rows]) + corrections
                self.loadings = _loadings(self.recent(), errors, folds.shares[0])
        self.varies = spread > 0
        self.scale = np.where(self.varies & lagging.standardize, spread, 1.0)
        observed = None if self.observed.all() else self.observed
        loss = SquaredLoss(np.nan_to_num(targets / self.scale), folds, self.free[None], observed)
        # A low-rank penalty scales along each axis, so it must be given series in common units.
        self.units = self.scale[:, None] if lagging.grid else np.ones((1, 1))
        recent = self.recent() / self.units.T
        # Rounding must not pass for variation in a series that has yet to start.
        recent *= np.ptp(recent[is_early], axis=0) > 0
        design = make_design(recent, memory=MEMORY, centred=True)
        self.dataset = Dataset(design, loss, recent.shape[1:], recent.shape[2:], memory=MEMORY)

    def _usable_rows(self, ends: np.ndarray) -> np.ndarray:
        lagging, missing = self.lagging, np.isnan(self.values)
        rows = np.arange(lagging.first_row, ends[-1])
        exog_gaps = lagged(np.isnan(self.exog).any(axis=1), rows, range(lagging.exog_lags + 1))
        rows = rows[~exog_gaps.any(axis=1) & ~missing[rows].all(axis=1)]
        if (count := np.count_nonzero(rows < ends[0])) < 2:
            raise ValueError(
                f"{ends[0]} rows leave {count} to fit with lags={lagging.lags}. "
                "Use fewer lags or more rows."
            )
        complete = lagged(missing.sum(axis=1), rows, range(lagging.lags + 1)).sum(axis=1) == 0
        return rows[complete] if complete[:count].mean() >= COMPLETE_SHARE else rows

    def problem(self, recipe: Recipe) -> tuple[Problem, Penalty]:
        """Return the solver's problem and penalty."""
        shape, norm = recipe.norm(self.dataset.shape, self.lagging.grid)
        split = len(shape) // 2 + 1
        dataset = replace(self.dataset, covariates=shape[:split], responses=shape[split:])
        choice = recipe.choice(shape, norm, self.lagging.standardize, self.loadings)
        problem, penalty = dataset.problem(choice)
        assert penalty is not None
        return problem, penalty

    def recent(self) -> np.ndarray:
        """Return the regressors, as ``(rows, lag, source)``."""
        return lagged(self.filled, self.rows, range(1, self.lagging.lags + 1))

    def processes(self, problem: Problem, solution: Solution) -> list[Process]:
        """Return each window's equations."""
        coefs, frees = problem.in_data_units(solution)
        coefs = coefs.reshape(-1, *self.dataset.shape) * self.scale / self.units
        frees = frees * self.scale
        coefs[:, 0] += np.diag(self.random_walk)
        return [self._process(coef, free) for coef, free in zip(coefs, frees, strict=True)]

    def around(self, coef: np.ndarray) -> Process:
        """Return the equations with `coef`, and the free terms that fit best beside it."""
        walks = self.random_walk * self.filled[self.rows - 1]
        partial = (np.tensordot(self.recent(), coef, 2) - walks) / self.scale
        loss = self.dataset.loss.batch(np.zeros(1, dtype=int), partial)
        return self._process(coef, loss.free_terms(partial[None])[0] * self.scale)

    def errors(self, process: Process) -> np.ndarray:
        """Return the one-step errors in all periods; NaN for those that are not regressed."""
        errors, rows = np.full(self.values.shape, np.nan), self.rows
        errors[rows] = self.values[rows] - process.forecasts(self.filled, self.exog, rows, 1)[:, 0]
        return errors

    def _process(self, coef: np.ndarray, free: np.ndarray) -> Process:
        shape = self.lagging.exog_lags + 1, self.exog.shape[1], coef.shape[2]
        return Process(coef, free[0], free[1:].reshape(shape))
