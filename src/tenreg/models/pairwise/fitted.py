"""What a fitted pairwise model holds, by label, and what it predicts."""

import warnings
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from tenreg.designs.cells import sample_product
from tenreg.inference.held_out import HeldOut
from tenreg.models.inputs.settings import checked_count, checked_level
from tenreg.models.pairwise.columns import Kind, as_numbers
from tenreg.models.pairwise.recipes import Training
from tenreg.models.pairwise.table import encode, level_numbers
from tenreg.numerics.spectral import svd
from tenreg.solvers.pairs.effects import Effect
from tenreg.solvers.pairs.problem import Factors, Terms

# A pair's cell effects join its factors if that takes at most so many multiplications.
MOST_FACTORING = 100_000_000


class FittedPairwise(RegressorMixin, BaseEstimator):
    """The results of `PairwiseRegression`, which documents them."""

    held_out_: HeldOut | None
    held_out_spreads_: np.ndarray | None
    shrinkage_: dict[Hashable, float]

    def _store_terms(self, terms: Terms, data: Training) -> None:
        table, effects = data.table, terms.effects
        self.columns_: dict[Hashable, Kind] = table.kinds
        self.limits_ = data.limits
        self.symmetric_, self.n_features_in_ = table.symmetric, len(table.kinds)
        if all(isinstance(name, str) for name in table.kinds):
            self.feature_names_in_ = np.array(list(table.kinds), dtype=object)
        family = dict(zip(table.levels, table.families, strict=True))
        mains = {name: effects[Effect("main", (own,))] for name, own in family.items()}
        self.factors_, self.singular_values_, self.cell_effects_ = {}, {}, {}
        for pair in combinations(family, 2):
            left, right, cells = _pair_term(terms, data, family[pair[0]], family[pair[1]])
            # What a pair adds on average over one column's levels is a main effect of the other.
            middles = left.mean(axis=0), right.mean(axis=0)
            mains[pair[0]] = mains[pair[0]] + left @ middles[1]
            mains[pair[1]] = mains[pair[1]] + (right - middles[1]) @ middles[0]
            left, right = _balanced(left - middles[0], right - middles[1])
            levels = [table.levels[name] for name in pair]
            self.factors_[pair] = [pd.DataFrame(left, levels[0]), pd.DataFrame(right, levels[1])]
            self.singular_values_[pair] = (left**2).sum(axis=0)
            if cells is not None:
                index = pd.MultiIndex.from_arrays([levels[0][cells.row], levels[1][cells.col]])
                self.cell_effects_[pair] = pd.Series(cells.data, index, name="effect")
        intercept = data.mean + effects[Effect("intercept")][0]
        self.intercept_ = float(intercept + sum(own.mean() for own in mains.values()))
        self.main_effects_ = {
            name: pd.Series(own - own.mean(), table.levels[name], name="effect")
            for name, own in mains.items()
        }
        counts = data.level_counts(data.weights)
        self.counts_ = {
            n: pd.Series(counts[own], table.levels[n], name="rows") for n, own in family.items()
        }
        numeric = [name for name, kind in table.kinds.items() if kind in ("number", "time")]
        self.centres_ = dict(zip(numeric, data.centres.tolist(), strict=True))
        self.slopes_ = {
            name: float(effects[Effect("number", (at,))][0] / data.units[at])
            for at, name in enumerate(numeric)
        }
        self.level_slopes_ = {
            (number, name): pd.Series(
                effects[key] / data.units[at], table.levels[name], name="slope"
            )
            for at, number in enumerate(numeric)
            for name, own in family.items()
            if (key := Effect("slope", (own, at))) in effects
        }

    def _encode(self, X: Any) -> tuple[dict[Hashable, np.ndarray], dict[Hashable, np.ndarray]]:
        check_is_fitted(self, "factors_")
        levels = {name: effect.index for name, effect in self.main_effects_.items()}
        return encode(X, self.columns_, levels)

    def _sum(
        self, codes: Mapping[Hashable, np.ndarray], numbers: Mapping[Hashable, Any]
    ) -> np.ndarray:
        """Add up the terms whose levels are all known; the code -1 marks an unknown one."""
        if self.symmetric_:
            # In one order, swapped rows also round alike.
            ordered = np.sort([codes[name] for name in self.symmetric_], axis=0)
            codes = {**codes, **dict(zip(self.symmetric_, ordered, strict=True))}

        def by_level(values: pd.Series, name: Hashable) -> np.ndarray:
            return np.append(values.to_numpy(), 0.0)[codes[name]]

        shifts = {name: numbers[name] - centre for name, centre in self.centres_.items()}
        total: Any = self.intercept_ + sum(
            by_level(own, n) for n, own in self.main_effects_.items()
        )
        total = total + sum(slope * shifts[name] for name, slope in self.slopes_.items())
        for (number, name), slopes in self.level_slopes_.items():
            total += by_level(slopes, name) * shifts[number]
        for (a, b), (left, right) in self.factors_.items():
            both = (codes[a] >= 0) & (codes[b] >= 0)
            rows, cols = codes[a][both], codes[b][both]
            total[both] += sample_product(left.to_numpy(), right.to_numpy(), rows, cols)
            if (cells := self.cell_effects_.get((a, b))) is not None:
                found = cells.index.get_indexer(
                    pd.MultiIndex.from_arrays([left.index[rows], right.index[cols]])
                )
                total[both] += np.append(cells.to_numpy(), 0.0)[found]
        return total

    def _flagged(self, X: Any) -> tuple[np.ndarray, dict[Hashable, np.ndarray]]:
        codes, numbers = self._encode(X)
        if counts := {name: n for name, own in codes.items() if (n := int(np.sum(own < 0)))}:
            warnings.warn(
                f"Rows with an unseen level, which adds nothing: {counts}. unseen(X) marks them.",
                stacklevel=3,
            )
        return self._sum(codes, numbers).clip(*self.limits_), codes

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row. An unseen level adds nothing, and a warning counts such rows."""
        return self._flagged(X)[0]

    def unseen(self, X: Any) -> pd.DataFrame:
        """Return whether each row's level of each category column is new to the model."""
        flags = {name: own < 0 for name, own in self._encode(X)[0].items()}
        return pd.DataFrame(flags, X.index if isinstance(X, pd.DataFrame) else None)

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Return lower and upper limits that hold a new row's value so often.

        The width is a quantile of the held-out errors, and grows for rare and unseen levels.
        """
        prediction, codes = self._flagged(X)
        if (seen := self.held_out_) is None or self.held_out_spreads_ is None:
            raise ValueError('Intervals need held-out errors. Fit again, with alpha="cv".')
        spreads = self.held_out_spreads_[:, None]
        scaled = replace(seen, measured=seen.measured / spreads, predicted=seen.predicted / spreads)
        counts = {name: np.append(own, 0.0)[codes[name]] for name, own in self.counts_.items()}
        radius = scaled.radius(checked_level(level))[0] * self._spreads(counts)
        return (prediction - radius).clip(*self.limits_), (prediction + radius).clip(*self.limits_)

    def _spreads(self, counts: Mapping[Hashable, np.ndarray]) -> Any:
        """Return an error's size over the noise's, given the rows behind each of its levels."""
        return np.sqrt(
            1 + sum(1 / (own + self.shrinkage_.get(n, 1.0)) for n, own in counts.items())
        )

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

        ``given`` maps other columns to one label or number each; those it omits are at their
        average. Labels in ``exclude`` are skipped. ``largest=False`` ranks from the smallest.
        """
        check_is_fitted(self, "factors_")
        k, context = checked_count("k", k), dict({} if given is None else given)
        names = [*self.main_effects_, *self.centres_]
        if unknown := [name for name in (column, *context) if name not in names]:
            raise ValueError(f"The model has no columns {unknown}; it has {names}.")
        if column in context or column in self.centres_:
            raise ValueError(f"{column!r} is the column to rank: categories that are not given.")
        candidates, numbers = self.main_effects_[column].index, dict(self.centres_)
        codes = {name: np.full(len(candidates), -1) for name in self.main_effects_}
        codes[column] = np.arange(len(candidates))
        for name, label in context.items():
            if name in numbers:
                numbers[name] = as_numbers(pd.Series([label], name=name), self.columns_[name])[0]
                continue
            codes[name][:] = level_numbers([label], self.main_effects_[name].index)
            if codes[name][0] < 0:
                warnings.warn(
                    f"{label!r} is an unseen level of {name!r}, and adds nothing.", stacklevel=2
                )
        scores = pd.Series(self._sum(codes, numbers), candidates, name="prediction")
        skipped = level_numbers(
            [exclude] if isinstance(exclude, str) else list(exclude), candidates
        )
        scores = scores[~np.isin(np.arange(len(scores)), skipped)]
        return scores.sort_values(ascending=not largest, kind="stable").head(k).clip(*self.limits_)


def _pair_term(
    terms: Terms, data: Training, a: int, b: int
) -> tuple[np.ndarray, np.ndarray, sparse.coo_array | None]:
    """Return the factors of two columns from these families, and any cell effects beside them."""
    pair, sizes = (min(a, b), max(a, b)), data.cells.sizes
    left, right = terms.factors.get(pair) or (np.zeros((sizes[own], 0)) for own in pair)
    values = terms.effects.get(Effect("cell", pair))
    cells = None if values is None else data.cells.pairs[pair].as_sparse(values)
    if a == b:
        # Columns of one family pair up in both orders.
        left, right = np.hstack([left, right]), np.hstack([right, left])
        cells = None if cells is None else cells + cells.T
    elif a > b:
        left, right, cells = right, left, None if cells is None else cells.T
    if cells is not None and min(cells.shape) * np.prod(cells.shape) <= MOST_FACTORING:
        matrix, (height, width) = left @ right.T + cells.toarray(), cells.shape
        return (
            (matrix, np.eye(width), None) if width <= height else (np.eye(height), matrix.T, None)
        )
    return left, right, None if cells is None else cells.tocoo()


def _balanced(left: np.ndarray, right: np.ndarray) -> Factors:
    """Return factors of the same product that share each singular value equally."""
    if not left.shape[1]:
        return left, right
    (first, top), (second, bottom) = np.linalg.qr(left), np.linalg.qr(right)
    turn, values, back = svd(top @ bottom.T)
    left, right, rank = first @ turn, second @ back.T, np.count_nonzero(values > 1e-13 * values[0])
    # Fixing the signs keeps the factors the same from one LAPACK to another.
    scale = np.sign(left[np.abs(left).argmax(axis=0), np.arange(len(values))]) * np.sqrt(values)
    return (left * scale)[:, :rank], (right * scale)[:, :rank]
