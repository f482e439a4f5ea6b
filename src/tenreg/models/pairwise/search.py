"""Setting the pairwise model's penalty: a weight per pair, and alpha by cross-validation."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from tenreg.designs.cells import ObservedCells
from tenreg.models.pairwise.table import LongTable
from tenreg.problem.problem import Settings
from tenreg.progress import Progress
from tenreg.selection.folds import make_folds
from tenreg.selection.grids import geometric, given_alphas, is_count
from tenreg.selection.walk import walk
from tenreg.solvers.pairs.solver import Pair, PairSolver

# Small alphas cost the most, so the search ends after this many fruitless values in a row.
PATIENCE = 3


@dataclass(frozen=True)
class AlphaSearch:
    """The alphas tried, their errors by fold, the winner, and the largest gap of any fit."""

    alphas: np.ndarray
    mse_path: np.ndarray
    best: int
    worst_gap: float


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


def table_folds(
    table: LongTable, cv: Any, groups: Any, pair_weights: Mapping[Pair, float], seed: int
) -> list[Fold]:
    """Return the folds that have rows of positive weight on both sides."""
    # Splits and groups refer to the rows as the caller gave them.
    kept, number = table.kept, np.cumsum(table.kept) - 1
    y, rng = np.zeros(len(kept)), np.random.default_rng(seed)
    y[kept] = table.y
    splits = make_folds(cv, y, kept, groups, seed)
    return [Fold(table, number[train], number[test], pair_weights, rng) for train, test in splits]


def search_alpha(
    folds: list[Fold], wanted: Any, eps: float, top: float, settings: Settings, progress: Progress
) -> AlphaSearch:
    """Walk all folds down the `wanted` alphas, and past a count of them while that pays."""
    counted, weights = is_count(wanted), [fold.weight for fold in folds]
    # The factor keeps rounding from dropping the last alpha.
    grid = geometric(top, wanted, eps, 0.999 * eps**2) if counted else given_alphas(wanted)
    progress.stage("Cross-validating", wanted if counted else len(grid))
    gaps: list[float] = []
    pooled: list[float] = []

    def visit(alpha: float) -> list[float]:
        gaps.extend(fold.solver.solve(alpha, settings, prove=False).gap for fold in folds)
        errors = [fold.error() for fold in folds]
        pooled.append(float(np.average(errors, weights=weights)))
        progress.advance()
        return errors

    def is_early(*_: object) -> bool:
        # A large pair enters long after the small ones, and can turn a rising error down again.
        is_ahead = pooled[-1] < pooled[0] and len(pooled) < wanted
        return is_ahead and any(fold.solver.has_waiting_pair() for fold in folds)

    steps: Iterable[list[float]] = map(visit, grid)
    if counted:
        steps = walk(
            steps, lambda _: pooled[-1], patience=PATIENCE, is_early=is_early, planned=wanted
        )
    path = np.array(list(steps))
    return AlphaSearch(grid[: len(path)], path, int(np.argmin(pooled)), max(gaps))
