"""The logistic loss, for two classes or more."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np
from scipy.special import entr

from tenreg.losses.base import SUSPECT_SPREAD, Loss, can_only_rise
from tenreg.losses.batch import over_responses
from tenreg.losses.scores import class_scores
from tenreg.numerics.arrays import Array, at_least, divide, namespace


def _odds(logits: Array) -> tuple[Array, Array]:
    """Return each class's odds against the likeliest one, and that one's logit."""
    xp, count = namespace(logits), logits.shape[-1]
    # A reduction over a short last axis is slow.
    columns = (logits[..., at : at + 1] for at in range(count))
    top = reduce(xp.maximum, columns) if count < 16 else xp.max(logits, axis=-1, keepdims=True)
    return xp.exp(logits - top), top


def per_class(columns: np.ndarray, total: float = 0.0) -> np.ndarray:
    """Give the first of two classes its column: zero for logits, the rest of a `total` else."""
    if columns.shape[-1] > 1:
        return columns
    return np.concatenate([total - columns if total else 0 * columns, columns], axis=-1)


@dataclass(frozen=True)
class LogisticLoss(Loss):
    """Cross-entropy. Targets are one indicator column for two classes, else one per class."""

    error_name = "cross-entropy"
    takes_classes = is_below_pearson = True
    scores = staticmethod(class_scores)

    @staticmethod
    def mean(f: Array) -> Array:
        if f.shape[-1] == 1:
            return 0.5 + 0.5 * namespace(f).tanh(f / 2)
        odds = _odds(f)[0]
        return odds / over_responses(odds)

    def value(self, f: Array, y: Array) -> Array:
        xp = namespace(f)
        if f.shape[-1] == 1:
            return at_least(f, 0.0) - f * y + xp.log1p(xp.exp(-abs(f)))
        odds, top = _odds(f)
        return top - over_responses(f * y) + xp.log(over_responses(odds))

    def derivatives(self, f: Array, y: Array) -> tuple[Array, Array]:
        fitted = self.mean(f)
        return fitted - y, fitted if f.shape[-1] > 1 else fitted * (1 - fitted)

    def conjugate(self, u: np.ndarray, y: np.ndarray) -> np.ndarray:
        return -over_responses(entr(per_class(np.clip(u + y, 0, 1), 1.0)))

    @property
    def couples_responses(self) -> bool:
        return self.targets.shape[1] > 1

    @property
    def curvature_bound(self) -> float:
        return 0.5 if self.couples_responses else 0.25

    @cached_property
    def strata(self) -> np.ndarray:
        return per_class(self.targets, 1.0).argmax(axis=1)

    def with_finite_optimum(self) -> Self:
        """Soften the labels if the free terms separate the classes."""
        if self.free.shape[2] < 2:
            return self
        logits = self.empty_predictions()
        suspects = np.ptp(per_class(logits), axis=2).max(axis=1) > SUSPECT_SPREAD
        if not any(self._is_separated(shares > 0) for shares in self.folds.shares[suspects]):
            return self
        return replace(self, targets=self.softened(self.whole().folds.shares @ self.targets))

    def _is_separated(self, rows: np.ndarray) -> bool:
        """Say whether some free terms favour these rows' own classes and never another."""
        present, codes = np.unique(self.strata[rows], return_inverse=True)
        free, classes = self.free[present % len(self.free)][:, rows], np.eye(len(present))
        free = divide(free, np.abs(free).max(axis=1, keepdims=True))
        margins = np.einsum("rkc,crt->rkct", classes[codes, None] - classes, free)
        return can_only_rise(margins.reshape(len(codes) * len(classes), -1))

    def refit_shares(
        self, convex: np.ndarray, refitted: np.ndarray, freedom: np.ndarray
    ) -> np.ndarray:
        """Hold back refits whose probabilities are more extreme than so few samples can show."""
        sizes, trained = self.folds.sizes, self.folds.shares > 0
        before, after = (
            np.max(np.ptp(per_class(logits), axis=2) * trained, axis=1)
            for logits in (convex, refitted)
        )
        room = np.maximum(2 * np.log(sizes) - before, 0.0)
        shares = np.where(after - before > room, divide(room, after - before), 1.0)
        # Near separation, the rows near the boundary are too few to fix the parameters.
        fitted = per_class(self.mean(refitted), 1.0)
        doubtful = sizes * np.vecdot(self.folds.shares, np.vecdot(fitted, 1 - fitted))
        return shares * (doubtful >= freedom)
