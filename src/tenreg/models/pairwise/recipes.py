"""The convex problems that a long table can be fitted by."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from tenreg.designs.cells import Cells, Pair
from tenreg.models.pairwise.table import LongTable
from tenreg.models.pairwise.variances import Variances
from tenreg.solvers.pairs.effects import Effect
from tenreg.solvers.pairs.problem import Sample, Shrinkage, Terms
from tenreg.solvers.pairs.solver import PairSolver

# As many as from zero to five stars in halves.
MOST_GRADES = 11


@dataclass(frozen=True, eq=False)
class Recipe:
    """A problem apart from alpha, and its fit from `alpha_max` up, which has only `effects`."""

    shrinkage: Shrinkage
    pair_weights: dict[Pair, float]
    alpha_max: float
    effects: Terms

    @property
    def name(self) -> str:
        """What tables call it."""
        has_cells = any(effect.kind == "cell" for effect in self.shrinkage.ridges)
        return "low rank and cells" if has_cells else "low rank"


class Training:
    """A table as solvers take it: `y` is centred, and the `weights` add up to one."""

    def __init__(self, table: LongTable, is_shrunk: bool, seed: int) -> None:
        self.table, self.is_shrunk, self._rng = table, is_shrunk, np.random.default_rng(seed)
        self.weights = table.weights / table.weights.sum()
        self.mean = float(self.weights @ table.y)
        # Centring a constant leaves rounding error.
        self.y = (table.y - self.mean) * (np.ptp(table.y) > 0)
        self.centres = table.numbers @ self.weights
        numbers = table.numbers - self.centres[:, None]
        self.units = np.where(
            np.ptp(numbers, axis=1) > 0, np.sqrt(numbers**2 @ self.weights), np.inf
        )
        self.cells = Cells(table.codes, numbers / self.units[:, None], table.families)
        self._whole = Sample.of(self.cells, self.y, self.weights)

    def solver(self, recipe: Recipe, weights: np.ndarray | None = None) -> PairSolver:
        """Return a solver for all the rows, or for a fold's `weights`."""
        sample, start = self._whole, np.concatenate(list(recipe.effects.effects.values()))
        if weights is not None:
            # A start from all the rows would carry the held-out ones into a rough fit.
            sample, start = Sample.of(self.cells, self.y, weights), 0 * start
        return PairSolver(sample, recipe.shrinkage, recipe.pair_weights, self._rng, start)

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The ends of the scale if the values are grades, such as stars, and else infinities."""
        grades = np.unique(self.table.y)
        is_scale = self.is_shrunk and 1 < len(grades) <= min(MOST_GRADES, len(self.y) / 10)
        if is_scale and np.allclose(steps := np.diff(grades), steps[0], atol=0):
            return float(grades[0]), float(grades[-1])
        return -np.inf, np.inf

    def level_counts(self, weights: np.ndarray) -> dict[int, np.ndarray]:
        """Return, by family, each level's weight in rows of the average weight."""
        totals = self.cells.totals(weights) * len(weights)
        return {family: self.cells.level_totals(family, totals) for family in self.cells.sizes}

    def recipes(self, pair_weights: Any) -> Iterator[Recipe]:
        """Yield the model of low-rank pairs; then one that adds the cells that the rows support."""
        cells, given = self.cells, self._pair_weights(pair_weights)
        mains = [Effect("main", (family,)) for family in cells.sizes]
        mains += [Effect("number", (at,)) for at in range(len(cells.numbers))]
        if not self.is_shrunk:
            yield self._recipe(
                Shrinkage(cells, dict.fromkeys([Effect("intercept"), *mains], 0.0)), given
            )
            return
        # With a constant column, a pair would only repeat the other's main effects.
        given = {pair: own for pair, own in given.items() if min(cells.pairs[pair].shape) > 1}
        variances = Variances(self._whole, self.y, self.weights, self._rng)
        shrinkage, residuals = variances.learn(mains)
        slopes = [Effect("slope", of) for of in product(cells.sizes, range(len(cells.numbers)))]
        if slopes := variances.supported(slopes, residuals):
            shrinkage, residuals = variances.learn(slopes, shrinkage)

        def at_noise_level(shrinkage: Shrinkage, residuals: np.ndarray) -> Recipe:
            norms = {pair: variances.noise_norm(shrinkage, pair, residuals) for pair in given}
            return self._recipe(shrinkage, {p: given[p] * own for p, own in norms.items() if own})

        yield at_noise_level(shrinkage, residuals)
        if extra := variances.supported([Effect("cell", pair) for pair in given], residuals):
            yield at_noise_level(*variances.learn(extra, shrinkage))

    def _recipe(self, shrinkage: Shrinkage, pair_weights: dict[Pair, float]) -> Recipe:
        solver = PairSolver(self._whole, shrinkage, pair_weights, self._rng)
        # Shrunken effects were solved roughly, and the fit at the top must be empty.
        top = solver.alpha_max * (1.001 if self.is_shrunk else 1.0)
        return Recipe(shrinkage, pair_weights, top, solver.terms())

    def _pair_weights(self, setting: Any) -> dict[Pair, float]:
        """Return the user's factor for each pair of families that is in the model."""
        table, sizes = self.table, self.cells.sizes
        weights = dict.fromkeys(self.cells.pairs, 1.0)
        if isinstance(setting, Mapping):
            family = dict(zip(table.levels, table.families, strict=True))
            for key, weight in setting.items():
                pair = (
                    sorted(family.get(name, -1) for name in key) if isinstance(key, tuple) else []
                )
                if tuple(pair) not in weights:
                    raise ValueError(
                        f"pair_weights has {key!r}, which is no pair of {list(family)}."
                    )
                if not weight > 0:
                    raise ValueError(f"pair_weights must be positive; got {weight!r} for {key!r}.")
                weights[pair[0], pair[1]] = float(weight)
        elif not (setting is None or (isinstance(setting, str) and setting == "balanced")):
            raise ValueError(f'pair_weights must be None, "balanced" or a dict; got {setting!r}.')
        elif setting and not self.is_shrunk:
            # Pure noise gives an m x n pair a gradient whose norm grows as 1/sqrt(m) + 1/sqrt(n).
            noise = {(a, b): sizes[a] ** -0.5 + sizes[b] ** -0.5 for a, b in weights}
            weights = {pair: own / max(noise.values()) for pair, own in noise.items()}
        return {pair: weight for pair, weight in weights.items() if weight < np.inf}
