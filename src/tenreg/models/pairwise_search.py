"""Setting the pairwise model's penalty: a weight per pair, and alpha by cross-validation."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, check_cv

from tenreg.designs.cells import ObservedCells
from tenreg.models.long_table import LongTable
from tenreg.solvers.factored_pairs import Outcome, Pair, PairSolver

# Small alphas cost the most, so the search ends after this many fruitless values in a row.
PATIENCE = 3
# Past the end of the grid, each further alpha must leave at most this share of the error.
WORTH_EXTENDING = 0.99


@dataclass(frozen=True)
class AlphaSearch:
    """The alphas tried, their errors by fold, the winner, and how every solve ended."""

    alphas: np.ndarray
    mse_path: np.ndarray
    best: int
    outcomes: list[Outcome]


class Fold:
    """A solver on the training rows, and the held-out rows in its level numbers."""

    def __init__(
        self,
        table: LongTable,
        train: np.ndarray,
        test: np.ndarray,
        pair_weights: Mapping[Pair, float],
        rng: np.random.Generator,
    ) -> None:
        # Levels absent from the training rows become unknown, as they would in a fresh fit.
        codes = np.empty_like(table.codes)
        for a, column in enumerate(table.codes):
            present = np.bincount(column[train], minlength=len(table.levels[a])) > 0
            codes[a] = np.where(present, np.cumsum(present) - 1, -1)[column]
        cells = ObservedCells(codes[:, train], table.y[train], table.weights[train])
        self.solver = PairSolver(cells, pair_weights, rng)
        self._codes, self._y, self._weights = codes[:, test], table.y[test], table.weights[test]
        self.weight = float(self._weights.sum())

    def error(self) -> float:
        errors = self._y - self.solver.effects().predict(self._codes)
        return float(np.average(errors**2, weights=self._weights))


def resolve_pair_weights(setting: Any, table: LongTable) -> dict[Pair, float]:
    """Return the weight of each pair that is in the model, by column positions."""
    weights = dict.fromkeys(combinations(range(len(table.names)), 2), 1.0)
    if isinstance(setting, Mapping):
        position = {name: a for a, name in enumerate(table.names)}
        for key, weight in setting.items():
            pair = sorted(position.get(name, -1) for name in key) if isinstance(key, tuple) else []
            if tuple(pair) not in weights:
                raise ValueError(f"pair_weights has {key!r}, which is no pair of {table.names}.")
            if not weight > 0:
                raise ValueError(f"pair_weights must be positive; got {weight!r} for {key!r}.")
            weights[pair[0], pair[1]] = float(weight)
    elif isinstance(setting, str) and setting == "balanced":
        # Pure noise gives an m x n pair a gradient whose norm grows as 1/sqrt(m) + 1/sqrt(n).
        noise = [len(levels) ** -0.5 for levels in table.levels]
        largest = sum(sorted(noise)[-2:])
        weights = {(a, b): (noise[a] + noise[b]) / largest for a, b in weights}
    elif setting is not None:
        raise ValueError(f'pair_weights must be None, "balanced" or a dict; got {setting!r}.')
    return {pair: weight for pair, weight in weights.items() if weight < np.inf}


def alpha_grid(alphas: Any, eps: float, alpha_max: float) -> tuple[list[float], list[float]]:
    """Return the descending alphas to try, and those to go on with if the last one wins."""
    if isinstance(alphas, Integral):
        count = int(alphas)
        if count < 2:
            raise ValueError(f"A count of alphas must be at least 2; got {count}.")
        # Where main effects explain everything, any positive alpha gives the same model.
        values = (alpha_max or 1.0) * np.geomspace(1, eps**2, 2 * count - 1)
        return values[:count].tolist(), values[count:].tolist()
    values = np.asarray(alphas, dtype=float)
    if values.ndim != 1 or not len(values) or not np.all(np.isfinite(values) & (values > 0)):
        raise ValueError(f"alphas must be a count or a list of positive numbers; got {alphas!r}.")
    return sorted(values.tolist(), reverse=True), []


def split_rows(
    cv: Any, table: LongTable, groups: Any, rng: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return training and held-out rows, numbered among the rows of positive weight."""
    if isinstance(cv, Integral):
        splitter = KFold if groups is None else GroupKFold
        cv = splitter(cv, shuffle=True, random_state=int(rng.integers(2**31)))
    # Splits and groups refer to the rows as the caller gave them.
    kept, number = table.kept, np.cumsum(table.kept) - 1
    splits = []
    for split in check_cv(cv).split(np.empty((len(kept), 0)), groups=groups):
        train, test = (number[rows][kept[rows]] for rows in split)
        if len(train) and len(test):
            splits.append((train, test))
    if not splits:
        raise ValueError("No fold has rows of positive weight on both sides. Give alpha a number.")
    return splits


def search_alpha(
    folds: list[Fold],
    grid: Iterable[float],
    extension: Iterable[float],
    *,
    stop_early: bool,
    tol: float,
    max_iter: int,
) -> AlphaSearch:
    """Walk all folds down ``grid`` together, then down ``extension`` while that pays."""
    alphas, path, outcomes = [], [], []
    pooled: list[float] = []

    def visit(alpha: float) -> None:
        for fold in folds:
            outcomes.append(fold.solver.solve(alpha, tol=tol, max_iter=max_iter, prove=False))
        alphas.append(alpha)
        path.append([fold.error() for fold in folds])
        pooled.append(float(np.average(path[-1], weights=[fold.weight for fold in folds])))

    def is_promising() -> bool:
        if len(pooled) == 1 or pooled[-1] < pooled[-2]:
            return True
        # A large pair enters long after the small ones, and can turn a rising error down again.
        return pooled[-1] < pooled[0] and any(fold.solver.has_waiting_pair() for fold in folds)

    fruitless = 0
    for alpha in grid:
        visit(alpha)
        fruitless = 0 if is_promising() else fruitless + 1
        if stop_early and fruitless >= PATIENCE:
            break
    for alpha in extension:
        if pooled[-1] >= WORTH_EXTENDING * min(pooled[:-1]):
            break
        visit(alpha)
    return AlphaSearch(np.array(alphas), np.array(path), int(np.argmin(pooled)), outcomes)
