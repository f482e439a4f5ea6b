"""Main effects and low-rank pair interactions for a long table of category columns."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from tenreg.designs.cells import ObservedCells
from tenreg.models.inputs.labels import same_samples
from tenreg.models.inputs.settings import (
    checked_alpha,
    checked_count,
    checked_settings,
    warn_if_unconverged,
)
from tenreg.models.pairwise.search import resolve_pair_weights, search_alpha, table_folds
from tenreg.models.pairwise.table import LongTable, encode, level_numbers, read_training_table
from tenreg.progress import Progress
from tenreg.solvers.pairs.solver import PairSolver, PairwiseEffects


@dataclass(eq=False, repr=False)
class PairwiseRegression(RegressorMixin, BaseEstimator):
    """Predict a value from category columns by main effects and low-rank pair terms.

    Minimises ``1/(2 sum w) sum w (y - intercept - main effects - pair terms)^2`` plus ``alpha``
    times the sum of the nuclear norms of the doubly centred pair matrices.

    Parameters
    ----------
    alpha : float or "cv"
        Strength of the penalty. Zero gives least squares with the smallest pair terms.
    pair_weights : None, "balanced" or dict
        A factor on each pair's norm. "balanced" evens out pairs of different sizes. A dict maps
        pairs of column names to positive numbers: 1 if absent, ``inf`` to leave the pair out.
    alphas : int or array
        The number of alphas from ``alpha_max_`` down to ``eps`` times it, or the values to try.
        Given a number, the search stops once the error has turned up, and goes on past ``eps``
        while it still falls.
    eps : float
        The end of the grid, as a fraction of ``alpha_max_``.
    cv : int, splitter, iterable of splits or "auto"
        "auto" is 5 folds, or as many as there are groups. Those and an integer shuffle the rows and
        respect ``groups``.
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
    singular_values_, ranks_ : dict
        By pair of column names.
    alpha_, alpha_max_ : float
        The alpha used, and the smallest one that gives no pair terms.
    alphas_, mse_path_ : arrays of shape (n_alphas,) and (n_alphas, n_folds)
        The search, with ``alpha="cv"`` only.
    dual_gap_ : float
        ``(primal - dual) / primal`` of the returned model.
    converged_ : bool
        Whether the fit, and every fit of the search, reached ``tol``.
    certified_ : bool
        Whether the gap is a proved bound. It is an estimate at ``alpha=0``, and where both columns
        of a pair have more than 8,000 levels.
    n_iter_ : int
    """

    alpha: Any = "cv"
    _: KW_ONLY
    pair_weights: Any = None
    alphas: Any = 25
    eps: float = 1e-3
    cv: Any = "auto"
    tol: float = 1e-4
    max_iter: int = 10_000
    verbose: bool | None = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit to a table ``X`` of 2 or more category columns and one value per row.

        Rows that share a label in ``groups`` stay in one fold of the search for alpha.
        """
        settings = checked_settings(self.tol, self.max_iter, self.random_state)
        alpha, table = checked_alpha(self.alpha, "cv"), read_training_table(X, y, sample_weight)
        solver, search = self._solver(table, settings.seed), None
        if alpha is None:
            weights = resolve_pair_weights(self.pair_weights, table)
            groups = same_samples(X, groups, "groups")
            folds = table_folds(table, self.cv, groups, weights, settings.seed)
            with Progress(self.verbose) as progress:
                search = search_alpha(
                    folds, self.alphas, self.eps, solver.alpha_max, settings, progress
                )
            del folds
            alpha = float(search.alphas[search.best])
        final = solver.solve(alpha, settings)
        for stale in ("alphas_", "mse_path_", "feature_names_in_"):
            self.__dict__.pop(stale, None)
        if search:
            self.alphas_, self.mse_path_ = search.alphas, search.mse_path
        self._store(solver.effects(), table)
        self.alpha_, self.alpha_max_ = alpha, solver.alpha_max
        self.dual_gap_, self.certified_ = final.gap, final.certified
        self.n_iter_ = max(final.n_iter, 1)
        worst_gap = max(final.gap, search.worst_gap if search else 0.0)
        self.converged_ = warn_if_unconverged(worst_gap, settings, "Raise max_iter or alpha.")
        return self

    def alpha_max(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the smallest alpha at which every pair term is zero. Needs no fit."""
        seed = checked_settings(self.tol, self.max_iter, self.random_state).seed
        return self._solver(read_training_table(X, y, sample_weight), seed).alpha_max

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row. The terms that involve an unseen level are left out."""
        check_is_fitted(self, "factors_")
        levels = {name: effect.index for name, effect in self.main_effects_.items()}
        return self._effects().predict(encode(X, levels))

    def top_k(
        self,
        column: Hashable,
        given: Mapping[Hashable, Any] | None = None,
        k: int = 10,
        *,
        exclude: Iterable[Any] = (),
        largest: bool = True,
    ) -> pd.Series:
        """Return the ``k`` levels of ``column`` with the largest predictions, best first.

        ``given`` maps other columns to one label each; those it omits are averaged over their
        levels. Labels in ``exclude`` are skipped. ``largest=False`` ranks from the smallest.
        """
        check_is_fitted(self, "factors_")
        k = checked_count("k", k)
        names, context = list(self.main_effects_), dict({} if given is None else given)
        if unknown := [name for name in (column, *context) if name not in names]:
            raise ValueError(f"The model has no columns {unknown}; it has {names}.")
        if column in context:
            raise ValueError(f"{column!r} is the column to rank, so it cannot also be given.")
        candidates = self.main_effects_[column].index
        codes = np.full((len(names), len(candidates)), -1)
        codes[names.index(column)] = np.arange(len(candidates))
        for name, label in context.items():
            codes[names.index(name)] = level_numbers([label], self.main_effects_[name].index)
        scores = pd.Series(self._effects().predict(codes), candidates, name="prediction")
        skipped = level_numbers(
            [exclude] if isinstance(exclude, str) else list(exclude), candidates
        )
        scores = scores[~np.isin(np.arange(len(scores)), skipped)]
        return scores.sort_values(ascending=not largest, kind="stable").head(k)

    def summary(self) -> str:
        """Describe the fit and the size of each term, as root mean square over its levels."""
        check_is_fitted(self, "factors_")
        sizes = {name: len(effect) for name, effect in self.main_effects_.items()}
        terms = {
            str(name): (str(sizes[name]), "", np.sqrt(np.mean(effect**2)))
            for name, effect in self.main_effects_.items()
        }
        for (a, b), values in self.singular_values_.items():
            size = np.sqrt(values @ values / (sizes[a] * sizes[b]))
            terms[f"{a} x {b}"] = (f"{sizes[a]} x {sizes[b]}", str(len(values)), size)
        rows = pd.DataFrame(list(terms.values()), list(terms), ["levels", "rank", "rms"])
        origin = ", chosen by cross-validation" if hasattr(self, "alphas_") else ""
        proof = "certified" if self.certified_ else "estimated"
        lines = [
            f"PairwiseRegression: alpha {self.alpha_:.4g}{origin}; alpha_max {self.alpha_max_:.4g}",
            f"{'Converged' if self.converged_ else 'Not converged'} after {self.n_iter_} steps; "
            f"relative gap {self.dual_gap_:.2g} ({proof})",
            f"Intercept {self.intercept_:.4g}",
            rows.to_string(float_format="{:.4g}".format),
        ]
        if not any(self.ranks_.values()):
            lines.append("Every pair term is zero: the model is its main effects alone.")
        return "\n".join(lines)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def _solver(self, table: LongTable, seed: int) -> PairSolver:
        cells = ObservedCells(table.codes, table.y, table.weights)
        weights = resolve_pair_weights(self.pair_weights, table)
        return PairSolver(cells, weights, np.random.default_rng(seed))

    def _store(self, effects: PairwiseEffects, table: LongTable) -> None:
        names, levels = table.names, table.levels
        self.n_features_in_ = len(names)
        if all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)
        self.intercept_ = effects.intercept
        self.main_effects_ = {
            name: pd.Series(effect, index, name="effect")
            for name, effect, index in zip(names, effects.main, levels, strict=True)
        }
        self.factors_, self.singular_values_, self.ranks_ = {}, {}, {}
        for (a, b), (left, right) in effects.factors.items():
            pair = (names[a], names[b])
            self.factors_[pair] = [pd.DataFrame(left, levels[a]), pd.DataFrame(right, levels[b])]
            self.singular_values_[pair] = (left**2).sum(axis=0)
            self.ranks_[pair] = left.shape[1]

    def _effects(self) -> PairwiseEffects:
        names = list(self.main_effects_)
        factors = {}
        for a, b in combinations(range(len(names)), 2):
            left, right = self.factors_[names[a], names[b]]
            factors[a, b] = (left.to_numpy(), right.to_numpy())
        main = [effect.to_numpy() for effect in self.main_effects_.values()]
        return PairwiseEffects(self.intercept_, main, factors)
