"""Choosing the strength of each pair's norm, and how to average fits, by cross-validation."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, pairwise
from typing import Any

import numpy as np
from scipy.optimize import nnls

from tenreg.designs.cells import Pair
from tenreg.models.pairwise.recipes import Recipe, Training
from tenreg.problem.problem import Settings
from tenreg.progress import Progress
from tenreg.selection.folds import make_folds
from tenreg.selection.grids import geometric, given_alphas, is_count
from tenreg.selection.options import is_auto
from tenreg.selection.walk import walk
from tenreg.solvers.pairs.effects import Effect
from tenreg.solvers.pairs.solver import PairSolver
from tenreg.solvers.pairs.spectrum import MAX_PROVABLE_SIDE

# Small alphas cost the most, so one shared strength ends after this many fruitless values in a row.
PATIENCE = 3
# Automatic folds of shrunken fits are used until they hold out so many rows, or rows of groups.
ENOUGH_ROWS, ENOUGH_GROUPED_ROWS = 6000, 20_000
# Each alpha starts from the last, so its held-out error is settled after so many steps.
ROUGH_TOL, ROUGH_STEPS = 3e-3, 10
# A smaller share of the error is not worth a denser fit, or one more.
LEAST_GAIN = 1.5e-3
# Below this share of the main effects' error, a table is taken to have no noise.
NOISELESS = 1e-6
# A further path is not followed from an error so many times the best one.
HOPELESS = 1.15
# The work that a step may take in all members together: for each cell, and at least.
WORK_PER_CELL, LEAST_WORK = 80, 1.2e7
# A proof of optimality costs a step this much work, for each cube of its matrix's shorter side.
PROOF_WORK = 5e-5
# A norm shrinks what it keeps, so the members may add up to more than one.
MOST_MEMBERS, MOST_GAIN = 3, 2.0


@dataclass(frozen=True, eq=False)
class Trial:
    """A recipe at one alpha, with the factors on its penalties and the held-out predictions."""

    recipe: Recipe
    alpha: float
    pair_weights: dict[Pair, float]
    predictions: np.ndarray = field(default_factory=lambda: np.zeros(0))
    relief: float = 1.0
    work: float = 0.0


class Search:
    """Folds of a table, and the paths that have been tried on them.

    Attributes
    ----------
    rows : array of int
        The held-out rows, fold after fold. Predictions come in this order.
    main : array
        The predictions of the first path's effects alone.
    worst_gap : float
        Of the fits that were to reach the tolerance.
    """

    def __init__(self, data: Training, cv: Any, groups: Any, settings: Settings) -> None:
        self.data, self._settings, self.worst_gap = data, settings, 0.0
        # Splits and groups refer to the rows as the caller gave them.
        kept, number = data.table.kept, np.cumsum(data.table.kept) - 1
        y = np.zeros(len(kept))
        y[kept] = data.table.y
        splits = [(number[a], number[b]) for a, b in make_folds(cv, y, kept, groups, settings.seed)]
        if data.is_shrunk and is_auto(cv):
            enough = ENOUGH_ROWS if groups is None else ENOUGH_GROUPED_ROWS
            splits = splits[: 1 + np.searchsorted(np.cumsum([len(b) for _, b in splits]), enough)]
        self.weights = [data.weights * np.bincount(a, minlength=len(data.y)) for a, _ in splits]
        self.tests = [test for _, test in splits]
        self.rows = np.concatenate(self.tests)
        self.y, self.shares = data.y[self.rows], data.weights[self.rows]
        self.shares = self.shares / self.shares.sum()
        self.trials: list[Trial] = []
        self._budget = max(WORK_PER_CELL * data.cells.count, LEAST_WORK)

    def error(self, predictions: np.ndarray) -> float:
        """Return the held-out mean squared error."""
        return float(self.shares @ (self.y - predictions) ** 2)

    def by_fold(self, predictions: np.ndarray) -> list[float]:
        """Return the same for each fold."""
        ends = np.cumsum([len(test) for test in self.tests])[:-1]
        parts = (np.split(own, ends) for own in ((self.y - predictions) ** 2, self.shares))
        return [float(np.average(a, weights=b)) for a, b in zip(*parts, strict=True)]

    def empty(self) -> np.ndarray:
        """Return the predictions of each fold's mean."""
        means = [np.average(self.data.y, weights=weights) for weights in self.weights]
        return np.repeat(means, [len(test) for test in self.tests])

    def level_counts(self) -> np.ndarray:
        """Return the training rows behind each held-out row's level of each category column."""
        table, parts = self.data.table, []
        for weights, test in zip(self.weights, self.tests, strict=True):
            counts, columns = (
                self.data.level_counts(weights),
                zip(table.families, table.codes, strict=True),
            )
            parts.append(np.reshape([counts[f][own[test]] for f, own in columns], (-1, len(test))))
        return np.hstack(parts)

    def follow(self, recipe: Recipe, wanted: Any, eps: float, progress: Progress) -> None:
        """Walk the folds down the `wanted` alphas, and past a count of them while that pays."""
        solvers = [self.data.solver(recipe, weights) for weights in self.weights]
        first = self._held_out(solvers)
        if not self.trials:
            self.main = first
        elif self.error(first) > HOPELESS * min(self.error(own.predictions) for own in self.trials):
            return
        counted, top = is_count(wanted), recipe.alpha_max
        # The factor keeps rounding from dropping the last alpha.
        grid = geometric(top, wanted, eps, 0.999 * eps**2) if counted else given_alphas(wanted)
        progress.stage("Cross-validating", wanted if counted else len(grid))
        if self.data.is_shrunk:
            # Given values too start from the effects alone, which the others are measured against.
            grid = grid if counted else np.array([top, *grid[grid < top]])
            steps: Iterable[Trial] = self._separately(recipe, solvers, grid, first)
        else:
            steps = self._together(recipe, solvers, grid, wanted if counted else None)
        for trial in steps:
            self.trials.append(trial)
            progress.advance()

    def _solve(self, solvers: list[PairSolver], alpha: float, settings: Settings) -> float:
        # A fold's loss is a share of the whole. With less data, noise calls for a stronger norm.
        power = 0.5 if self.data.is_shrunk else 1.0
        return max(
            solver.solve(alpha * weights.sum() ** power, settings, prove=False).gap
            for solver, weights in zip(solvers, self.weights, strict=True)
        )

    def _together(
        self, recipe: Recipe, solvers: list[PairSolver], grid: np.ndarray, planned: int | None
    ) -> Iterable[Trial]:
        """Lower one strength for all pairs."""

        def visit(alpha: float) -> Trial:
            self.worst_gap = max(self.worst_gap, self._solve(solvers, alpha, self._settings))
            return Trial(recipe, float(alpha), recipe.pair_weights, self._held_out(solvers))

        def is_early(trial: Trial, _: Trial) -> bool:
            # A large pair enters long after the small ones, and can turn a rising error down again.
            is_ahead = self.error(trial.predictions) < self.error(self.trials[0].predictions)
            is_planned = len(self.trials) < (planned or 0)
            return is_ahead and is_planned and any(s.has_waiting_pair(grid[0]) for s in solvers)

        if planned is None:
            return map(visit, grid)
        return walk(
            map(visit, grid),
            lambda trial: self.error(trial.predictions),
            patience=PATIENCE,
            is_early=is_early,
            planned=planned,
        )

    def _separately(
        self, recipe: Recipe, solvers: list[PairSolver], grid: np.ndarray, first: np.ndarray
    ) -> Iterator[Trial]:
        """Lower all strengths, but hold each pair's once its change raises the error clearly."""
        rough = replace(self._settings, tol=max(self._settings.tol, ROUGH_TOL))
        pairs, held = list(recipe.pair_weights), dict[Pair, float]()
        cells = [self.data.cells.of_row[test] for test in self.tests]

        def pair_fits() -> np.ndarray:
            return np.hstack([s.pair_fits(own) for s, own in zip(solvers, cells, strict=True)])

        def trials() -> Iterator[Trial]:
            yield Trial(recipe, float(grid[0]), recipe.pair_weights, first)
            fits, predictions, relief = pair_fits(), first, 1.0
            for previous, alpha in pairwise(grid.tolist()):
                is_dear = solvers[0].work > self._budget / 2
                if len(held) == len(pairs) or not recipe.alpha_max or is_dear:
                    return
                weights = {
                    p: w * held.get(p, alpha) / alpha for p, w in recipe.pair_weights.items()
                }
                # The ridges were learned with the pair terms as noise, so they fall as that does.
                if (left := self.error(predictions) / self.error(first)) < relief / 2:
                    relief = left
                for solver in solvers:
                    solver.reweigh(weights, relief)
                # Where little noise is left, fits have further to go.
                steps = int(ROUGH_STEPS / np.clip(3 * alpha, 1 / 3, 1))
                self._solve(solvers, alpha, replace(rough, max_iter=min(steps, rough.max_iter)))
                predictions, before, fits = self._held_out(solvers), fits, pair_fits()
                yield Trial(recipe, alpha, weights, predictions, relief, solvers[0].work)
                if self.error(predictions) < NOISELESS * self.error(self.main):
                    return
                changes = fits - before
                harms = -changes * (2 * (self.y - predictions) + changes) * self.shares
                is_harmful = harms.sum(axis=1) > np.linalg.norm(harms, axis=1)
                for pair in compress(pairs, is_harmful):
                    if any(solver.ranks[pair] for solver in solvers):
                        held.setdefault(pair, previous)

        def error(trial: Trial) -> float:
            return self.error(self._blend([trial])[1])

        # Until the strength is well within the noise, a pair may be yet to enter.
        return walk(
            trials(),
            error,
            patience=1,
            least_gain=LEAST_GAIN,
            is_early=lambda trial, _: trial.alpha > 0.5,
        )

    def _held_out(self, solvers: list[PairSolver]) -> np.ndarray:
        cells, parts = self.data.cells, []
        for solver, weights, test in zip(solvers, self.weights, self.tests, strict=True):
            predictions = solver.predictions
            for family in () if self.data.is_shrunk else cells.sizes:
                # A level that the fold has not seen gets the mean of the others' effects.
                is_seen = self.data.level_counts(weights)[family] > 0
                effects = solver.terms().effects[Effect("main", (family,))]
                predictions += effects[is_seen].mean() * (~is_seen)[cells.slots[family]].sum(axis=0)
            parts.append(predictions[cells.of_row[test]])
        return np.concatenate(parts)

    def _blend(self, trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights of what fits add to the main effects, and the predictions."""
        added = np.array([trial.predictions - self.main for trial in trials])
        roots = np.sqrt(self.shares / (self.error(self.main) or 1.0))
        # A heavy last row, with a slack column, caps the sum of the weights.
        system = np.vstack(
            [np.column_stack([(added * roots).T, 0 * roots]), np.full(len(added) + 1, 1e3)]
        )
        weights = nnls(system, np.append(roots * (self.y - self.main), 1e3 * MOST_GAIN))[0][:-1]
        return weights, self.main + weights @ added

    def members(self) -> tuple[list[tuple[Trial, float]], np.ndarray]:
        """Return the fits to average, by stacking (Breiman 1996), and their joint predictions."""
        best = min(self.trials, key=lambda trial: self.error(trial.predictions))
        if not self.data.is_shrunk:
            return [(best, 1.0)], best.predictions
        chosen: list[Trial] = []
        sides = (min(pair.shape) for pair in self.data.cells.pairs.values())
        proof = PROOF_WORK * sum(side**3 for side in sides if side <= MAX_PROVABLE_SIDE)
        error, noise = self.error(self.main), 2 * self.shares @ self.shares
        for _ in range(MOST_MEMBERS):
            room = self._budget - sum(trial.work + proof for trial in chosen)
            trials = [trial for trial in self.trials if trial.work <= max(room, 0)]
            errors = [self.error(self._blend([*chosen, trial])[1]) for trial in trials]
            # A further member must gain what fitting its weight to these rows would gain by chance.
            if min(errors) >= error * (1 - max(noise, LEAST_GAIN * bool(chosen))):
                break
            chosen, error = [*chosen, trials[np.argmin(errors)]], min(errors)
        if not chosen:
            return [(self.trials[0], 1.0)], self.main
        weights, predictions = self._blend(chosen)
        return [(t, float(w)) for t, w in zip(chosen, weights, strict=True) if w > 0], predictions
