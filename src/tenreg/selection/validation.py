"""Folds, and scoring predictions on the rows that they hold out."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np

from tenreg.designs.build import make_design
from tenreg.inference.held_out import HeldOut
from tenreg.numerics.arrays import divide
from tenreg.problem.condensing import condensed_folds, is_worth_condensing
from tenreg.problem.dataset import Dataset
from tenreg.selection.dependence import Dependence
from tenreg.selection.folds import Split

# With more held-out rows than this, a sample of them gives the standard errors.
MANY_ROWS = 5000
# More units than this are pooled, which changes neither errors nor their variance.
MOST_UNITS = 2048
USUAL_ALPHAS = 50
# Repeated samples are merged in a copy of X of at most so many entries.
MERGED_ENTRIES = 10_000_000
# A model keeps `MANY_ROWS` of its out-of-fold predictions; fewer if they would pass so many values.
KEPT_VALUES, FEWEST_KEPT = 250_000, 100


@dataclass(frozen=True)
class Score:
    """A held-out error, by fold and as each independent unit's share of the mean over folds.

    If it `is_skewed`, as with counts, the few largest errors would hide any lead.
    """

    by_fold: np.ndarray
    by_unit: np.ndarray
    is_skewed: bool = False

    @property
    def mean(self) -> float:
        """The mean over folds."""
        return float(self.by_fold.mean())

    @property
    def roots(self) -> Score:
        """The roots of the units' errors. Their tails are lighter, so they show a lead sooner."""
        roots = np.sqrt(np.abs(self.by_unit))
        return Score(roots.sum(keepdims=True), roots)

    def standard_error(self, other: Score) -> float:
        """Return the paired standard error of the difference from `other`.

        Of skewed errors it is at most such that the lead is as sure as that of their roots.
        """
        error, lead = np.std(self.by_unit - other.by_unit), np.mean(self.by_unit - other.by_unit)
        if self.is_skewed:
            roots = self.roots.by_unit - other.roots.by_unit
            if lead * roots.mean() > 0:
                error = min(error, roots.std() * lead / roots.mean())
        return float(error * np.sqrt(len(self.by_unit)))

    def beats(self, other: Score, by: float = 1.0) -> bool:
        """Say whether this is ahead by more than so many paired standard errors."""
        return self.mean + by * self.standard_error(other) < other.mean


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate at one point of its grid.

    Attributes
    ----------
    setting
        What the candidate's `fit` needs to repeat it.
    score : Score
        Of its out-of-fold predictions.
    training : float
        The loss on the training rows, as a share of the empty model's.
    gap : float
        The largest gap that missed its tolerance, or zero.
    predictions : array or None
        Those that were scored, until the trial joins a curve.
    """

    setting: Any
    score: Score
    training: float = 0.0
    gap: float = 0.0
    predictions: np.ndarray | None = None


class Validation:
    """A dataset with folds, and the rows that each fold holds out.

    Attributes
    ----------
    whole, dataset : Dataset
        To fit all samples, and each fold's. Their rows may be merged or condensed samples.
        If X has gaps, `dataset` has a copy of such a sample for each fold.
    folds, rows : arrays
        The held-out rows, fold after fold. Out-of-fold predictions come in this order.
    balance : (responses,) array or None
        The weight of each response's error, if their units differ.
    probes : (Dataset, array) or None
        If the samples were condensed, some real ones that are at hand, and their positions.
    """

    def __init__(
        self,
        whole: Dataset,
        splits: Sequence[Split],
        tol: float = 0.0,
        dependence: Dependence | None = None,
        balanced: bool = False,
    ) -> None:
        count = whole.design.shape[0]
        uses = np.array(
            [[np.bincount(s[side], minlength=count) for s in splits] for side in (0, 1)], float
        )
        units = np.arange(count) if dependence is None else dependence.units(whole.loss).labels
        self.whole, self.balance, self._samples = whole, None, np.arange(count)
        self.probes: tuple[Dataset, np.ndarray] | None = None
        pool = None
        if whole.gaps is not None:
            design, origins, usable = whole.gaps.by_fold(uses[0] * whole.loss.folds.weights)
            pool = whole.on_rows(origins, design, whole.loss.folds.weights[origins])
            uses, units, self._samples = uses[..., origins] * usable, units[origins], origins
        elif dependence and (kept := self._merge(dependence.copies, uses)) is not None:
            # Each unit takes the number of its first row, which no longer depends on the input's.
            _, first, label = np.unique(units[kept], return_index=True, return_inverse=True)
            uses, units, self._samples = uses[..., kept], first[label], kept
        loss = (pool or self.whole).loss
        if balanced and self.whole.response_scales_differ():
            spreads = self.whole.response_spreads
            self.balance = divide(spreads[spreads > 0].mean(), spreads)
        per_row = 1 if loss.couples_responses else loss.targets.shape[1]
        entries = per_row if loss.observed is None else loss.observed.sum(axis=1)
        train, test = uses[0], uses[1] / (uses[1] @ (loss.folds.weights * entries))[:, None]
        shares = sampled = test * loss.folds.weights
        tested = np.flatnonzero(shares.any(axis=0))
        may_sample = pool is None and (whole.design.is_stored or len(tested) > MANY_ROWS)
        is_worth = may_sample and is_worth_condensing(self.whole, USUAL_ALPHAS * len(train), tol)
        if is_worth and (found := condensed_folds(self.whole, np.vstack(uses), tested)):
            origins, self.whole = found.origins, found.dataset
            # With this factor, a sample of the rows gives the standard error of the sum over all.
            sampled = shares[:, origins] * np.sqrt(len(tested) / found.n_probes)
            sampled[:, : -found.n_probes] = 0
            shares = test[:, origins] * self.whole.loss.folds.weights
            train, units, self._samples = train[:, origins], units[origins], self._samples[origins]
            self.probes = found.probes(), self._samples[-found.n_probes :]
        self._pool = pool or self.whole
        self.dataset = self._pool.with_folds(train)
        self.folds, self.rows = np.nonzero(shares + sampled)
        self._shares, self._sampled = (table[self.folds, self.rows] for table in (shares, sampled))
        units = np.where(self._sampled > 0, units[self.rows], units[self.rows[-1]])
        self._units = np.unique(units, return_inverse=True)[1] % MOST_UNITS
        self._tested = self._pool.loss.on_rows(self.rows, self._shares)
        loss.check_held_out(tested)

    def _merge(self, copies: np.ndarray | None, uses: np.ndarray) -> np.ndarray | None:
        """Count a repeated sample once, with its total weight; return the rows that remain.

        They are put in an order that depends on what they hold, so weights equal repeats.
        """
        whole, loss = self.whole, self.whole.loss
        design, weights = whole.design, loss.folds.weights
        in_memory = not design.is_stored and isinstance(design.reference, np.ndarray)
        if copies is None or not in_memory or prod(design.shape) > MERGED_ENTRIES:
            return None
        if np.ptp(weights) == 0 and copies.max() + 1 == len(copies):
            return None
        used = np.flatnonzero(weights)
        own = (table for table in (loss.observed, loss.offset) if table is not None)
        y = np.nan_to_num(loss.measured)
        keys = np.column_stack([copies, y, loss.free[0], np.vstack(uses).T, *own])
        _, first, label = np.unique(keys[used], axis=0, return_index=True, return_inverse=True)
        kept, totals = used[first], np.bincount(label, weights[used])
        merged = make_design(design.rows(kept), memory=whole.memory)
        merged.offset, merged.center = design.offset, design.center
        self.whole = whole.on_rows(kept, merged, totals / totals.max())
        return kept

    def first(self, count: int) -> Self:
        """Return the validation on the first few folds alone."""
        membership, kept = self.dataset.loss.folds.membership, self.folds < count
        if count >= len(membership):
            return self
        part = copy(self)
        part.dataset = self._pool.with_folds(membership[:count])
        for name in ("folds", "rows", "_shares", "_sampled"):
            setattr(part, name, getattr(self, name)[kept])
        part._units = np.unique(self._units[kept], return_inverse=True)[1]
        part._tested = self._pool.loss.on_rows(part.rows, part._shares)
        return part

    def apart(self) -> Self:
        """Return the same folds on `Dataset.apart`."""
        own = copy(self)
        own.dataset = self.dataset.apart()
        return own

    def out_of_fold(self, predictions: np.ndarray) -> np.ndarray:
        """Pick the held-out rows from each fold's predictions of all rows."""
        return predictions[self.folds, self.rows]

    def score(self, predictions: np.ndarray) -> Score:
        """Score out-of-fold predictions."""
        errors = self._tested.errors(predictions[None])[0]
        errors = errors @ (np.ones(errors.shape[1]) if self.balance is None else self.balance)
        by_fold = np.bincount(self.folds, self._shares * errors)
        by_unit = np.bincount(self._units, self._sampled * errors) / len(by_fold)
        return Score(by_fold, by_unit, self._tested.is_skewed)

    def held_out(self, predictions: np.ndarray, widening: float) -> HeldOut:
        """Return out-of-fold predictions beside the responses; a sample, if they are many."""
        loss, real = self._tested, np.flatnonzero(self._sampled)
        most = np.clip(KEPT_VALUES // predictions.shape[1], FEWEST_KEPT, MANY_ROWS)
        real = np.random.default_rng(0).permutation(real)[:most]
        real = real[np.argsort(self._samples[self.rows[real]], kind="stable")]
        rows, measured, means = self.rows[real], loss.measured[real], loss.means(predictions)[real]
        weights = self._sampled[real] / self._sampled[real].sum()
        return HeldOut(
            self._samples[rows], measured, means, weights, widening, loss.stabilizing_power
        )

    def trial(self, setting: Any, predictions: np.ndarray, **facts: float) -> Trial:
        """Score the out-of-fold predictions at one setting."""
        return Trial(setting, self.score(predictions), predictions=predictions, **facts)
