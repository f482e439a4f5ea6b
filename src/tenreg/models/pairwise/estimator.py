"""Main effects and low-rank pair interactions for a long table."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from tenreg.inference.held_out import HeldOut
from tenreg.models.inputs.labels import same_samples
from tenreg.models.inputs.settings import (
    checked_alpha,
    checked_settings,
    checked_switch,
    warn_if_unconverged,
)
from tenreg.models.pairwise.fitted import FittedPairwise
from tenreg.models.pairwise.recipes import Recipe, Training
from tenreg.models.pairwise.search import Search, Trial
from tenreg.models.pairwise.summary import describe
from tenreg.models.pairwise.table import read_training_table
from tenreg.numerics.cores import threads_for
from tenreg.problem.problem import Settings
from tenreg.progress import Progress
from tenreg.selection.grids import is_count
from tenreg.selection.validation import MANY_ROWS
from tenreg.solvers.pairs.effects import Effect
from tenreg.solvers.pairs.problem import Terms


@dataclass(eq=False, repr=False)
class PairwiseRegression(FittedPairwise):
    """Predict a value from a long table by main effects, slopes and low-rank pair terms.

    Each fit minimises ``1/(2 sum w) sum w (y - intercept - effects - pair terms)^2`` plus ridge
    penalties on the effects, plus ``alpha`` times a weighted sum of the pairs' nuclear norms.

    Parameters
    ----------
    alpha : float or "cv"
        Strength of the norms. Zero gives least squares with the smallest pair terms.
    shrink : bool or "auto"
        Learn a ridge for each column's effects, and weight the norms by the levels' frequencies and
        each pair's noise. A search then sets each pair's strength apart, and averages fits.
        "auto" does so unless values of alpha are given. False leaves effects unpenalized.
    numeric : "auto" or list
        The columns that enter as numbers; the others are then categories. "auto" also finds times,
        and leaves out unique ids.
    symmetric : list, optional
        Columns that share their levels and may be swapped, such as two drugs.
    pair_weights : None, "balanced" or dict
        A factor on each pair's norm. "balanced" evens out pairs of different sizes, as `shrink`
        does anyway. A dict maps pairs of column names to positive numbers: 1 if absent, ``inf`` to
        leave the pair out.
    alphas : int or array
        The number of alphas from ``alpha_max_`` down to ``eps`` times it, or the values to try.
        Given a number, the search stops once the error has turned up, and goes on past ``eps``
        while it still falls.
    eps : float
        The end of the grid, as a fraction of ``alpha_max_``.
    cv : int, splitter, iterable of splits or "auto"
        "auto" is 5 folds, or as many as there are groups. Those and an integer shuffle the rows and
        respect ``groups``. Under `shrink`, "auto" uses only the first folds of a large table.
    tol : float
        The relative duality gap to reach.
    max_iter : int
        The most steps for one alpha.
    verbose : bool, optional
        Show progress. By default, only for long work in a terminal or notebook.
    random_state : int, RandomState or None
        Seeds the folds and the starting subspaces of large pairs.

    Attributes
    ----------
    intercept_ : float
    main_effects_ : dict of Series
        By column name, then by label. Each sums to zero.
    factors_ : dict of [DataFrame, DataFrame]
        ``left, right = factors_[a, b]`` are indexed by label; the pair term is ``left @ right.T``.
    cell_effects_ : dict of Series
        For a large pair whose combinations recur, what each adds to that product.
    singular_values_ : dict
        Of the product, by pair of column names.
    slopes_, centres_ : dict of float
        By numeric column, which adds ``slope * (x - centre)``. Dates count days.
    level_slopes_ : dict of Series
        By numeric and category column: what each level adds to the slope.
    limits_ : (float, float)
        Predictions stay within these: under `shrink`, the ends of a scale of grades.
    columns_ : dict
        How each column was read: "category", "number", "time" or "unused".
    counts_, shrinkage_ : dict
        By column: each level's rows, and the number of rows at which an effect is halved.
    members_ : DataFrame or None
        After a search, the convex fits and the `weight` of what each adds to the main effects.
    ranks_, strengths_ : dict
        By pair: the rank of the first member's low-rank part, and the multiple of its norm.
    alpha_, alpha_max_ : float
        The first member's alpha, and the smallest that leaves no low-rank part.
    alphas_, mse_path_ : arrays of shape (n_alphas,) and (n_alphas, n_folds)
        Its path, with ``alpha="cv"`` only.
    expected_error_, main_error_, empty_error_ : float or None
        After a search, the held-out mean squared errors of the model, of its effects without pair
        terms, and of the mean.
    held_out_ : HeldOut or None
        Some of those predictions.
    dual_gap_ : float
        The largest ``(primal - dual) / primal`` among the members.
    converged_ : bool
        Whether they reached ``tol``; without `shrink`, also every fit of the search.
    certified_ : bool
        Whether the gap is a proved bound. It is an estimate at ``alpha=0``, and where both columns
        of a pair have more than 8,000 levels.
    n_iter_ : int
    """

    alpha: Any = "cv"
    _: KW_ONLY
    shrink: Any = "auto"
    numeric: Any = "auto"
    symmetric: Any = None
    pair_weights: Any = None
    alphas: Any = 25
    eps: float = 1e-3
    cv: Any = "auto"
    tol: float = 1e-4
    max_iter: int = 10_000
    verbose: bool | None = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit to a table ``X`` of 2 or more columns and one value per row.

        Rows that share a label in ``groups`` stay in one fold of the search for alpha.
        """
        settings = checked_settings(self.tol, self.max_iter, self.random_state)
        alpha = checked_alpha(self.alpha, "cv")
        data = self._training(X, y, sample_weight, alpha is None and is_count(self.alphas))
        if data.is_shrunk and 0 in np.atleast_1d(self.alphas if alpha is None else alpha):
            raise ValueError("alpha=0 is plain least squares, so it needs shrink=False.")
        for stale in ("alphas_", "mse_path_", "feature_names_in_"):
            self.__dict__.pop(stale, None)
        self.members_ = self.held_out_ = self.held_out_spreads_ = None
        self.expected_error_ = self.main_error_ = self.empty_error_ = None
        # The products are thin, so BLAS's threads would only wait for one another.
        with Progress(self.verbose) as progress, threads_for(0):
            recipes = list(data.recipes(self.pair_weights))
            self._store_shrinkage(data, recipes[0])
            if alpha is None:
                search = Search(data, self.cv, same_samples(X, groups, "groups"), settings)
                for recipe in recipes:
                    search.follow(recipe, self.alphas, self.eps, progress)
                members, gap = self._choose(search), search.worst_gap
            else:
                members, gap = [(Trial(recipes[-1], alpha, recipes[-1].pair_weights), 1.0)], 0.0
            progress.stage("Fitting", len(members))
            self._fit_members(data, members, recipes[0].effects, settings, progress)
        gap = max(gap, self.dual_gap_)
        self.converged_ = warn_if_unconverged(gap, settings, "Raise max_iter or alpha.")
        return self

    def alpha_max(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the smallest numeric alpha that leaves no low-rank part. Needs no fit."""
        *_, recipe = self._training(X, y, sample_weight, False).recipes(self.pair_weights)
        return recipe.alpha_max

    def summary(self) -> str:
        """Describe the fit and the size of each term, as root mean square over its levels."""
        check_is_fitted(self, "factors_")
        return describe(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def _training(self, X: Any, y: Any, sample_weight: Any, is_tuned: bool) -> Training:
        seed = checked_settings(self.tol, self.max_iter, self.random_state).seed
        shrinks = checked_switch("shrink", self.shrink)
        table = read_training_table(X, y, sample_weight, self.numeric, self.symmetric)
        return Training(table, is_tuned if shrinks is None else shrinks, seed)

    def _store_shrinkage(self, data: Training, recipe: Recipe) -> None:
        ridges, table = recipe.shrinkage.ridges, data.table
        self.shrinkage_ = {
            name: ridges[Effect("main", (family,))] * len(data.y)
            for name, family in zip(table.levels, table.families, strict=True)
            if data.is_shrunk
        }

    def _choose(self, search: Search) -> list[tuple[Trial, float]]:
        """Return the members, the best alone first, and keep what the search saw."""
        members, predictions = search.members()
        members.sort(key=lambda member: search.error(member[0].predictions))
        path = [trial for trial in search.trials if trial.recipe is members[0][0].recipe]
        self.alphas_ = np.array([trial.alpha for trial in path])
        self.mse_path_ = np.array([search.by_fold(trial.predictions) for trial in path])
        self.members_ = pd.DataFrame(
            [(t.recipe.name, t.alpha, w, search.error(t.predictions)) for t, w in members],
            columns=["candidate", "alpha", "weight", "mean_error"],
        )
        data, table = search.data, search.data.table
        predictions, main = np.clip(
            [predictions, search.main], *np.subtract(data.limits, data.mean)
        )
        # Each weight was fitted to the held-out rows, which flatters their error (Mallows 1973).
        widening = 1 + 2 * len(members) * float(search.shares @ search.shares)
        self.expected_error_ = widening * search.error(predictions)
        self.main_error_, self.empty_error_ = map(search.error, (main, search.empty()))
        some = np.sort(np.random.default_rng(0).permutation(len(predictions))[:MANY_ROWS])
        rows, samples = search.rows[some], np.flatnonzero(table.kept)
        values = table.y[rows, None], predictions[some, None] + data.mean
        shares = search.shares[some] / search.shares[some].sum()
        self.held_out_ = HeldOut(samples[rows], *values, shares, widening**0.5)
        counts = dict(zip(table.levels, search.level_counts()[:, some], strict=True))
        self.held_out_spreads_ = self._spreads(counts) * np.ones(len(some))
        return members

    def _fit_members(
        self,
        data: Training,
        members: list[tuple[Trial, float]],
        main: Terms,
        settings: Settings,
        progress: Progress,
    ) -> None:
        """Solve each member on all the rows, from the one before on its path, and add them up."""
        solvers = {trial.recipe: data.solver(trial.recipe) for trial, _ in members}
        parts, ends, first = [(main, 1 - sum(weight for _, weight in members))], [], members[0][0]
        for trial, weight in sorted(members, key=lambda member: -member[0].alpha):
            solver = solvers[trial.recipe]
            solver.reweigh(trial.pair_weights, trial.relief)
            ends.append(solver.solve(trial.alpha, settings))
            parts.append((solver.terms(), weight))
            if trial is first:
                ranks = solver.ranks
            progress.advance()
        self._store_terms(Terms.combined(parts), data)
        family = dict(zip(data.table.levels, data.table.families, strict=True))
        pairs = {
            key: (min(both), max(both))
            for key in self.factors_
            for both in [[family[n] for n in key]]
        }
        self.ranks_ = {key: ranks.get(pair, 0) for key, pair in pairs.items()}
        self.strengths_ = {
            key: first.alpha * first.pair_weights.get(pair, np.inf) for key, pair in pairs.items()
        }
        self.alpha_, self.alpha_max_ = first.alpha, first.recipe.alpha_max
        self.dual_gap_ = max(end.gap for end in ends)
        self.certified_ = all(end.certified for end in ends)
        self.n_iter_ = max(sum(end.n_iter for end in ends), 1)
