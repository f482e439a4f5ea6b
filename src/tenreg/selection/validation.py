"""Folds, and scoring predictions on the rows that they hold out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tenreg.selection.condensing import condensed_folds, is_worth_condensing
from tenreg.selection.study import Choice, Study

# With more rows than this, picking the best of a few hundred settings gains little by luck, so
# scores need not hold each row's error.
LUCKY_ROWS = 5000
USUAL_ALPHAS = 50


@dataclass(frozen=True)
class Score:
    """A held-out error, by fold and as each row's contribution to the mean over folds."""

    by_fold: np.ndarray
    by_row: np.ndarray

    @property
    def mean(self) -> float:
        """The mean over folds."""
        return float(self.by_fold.mean())

    def standard_error(self, other: Score) -> float:
        """Return the paired standard error of the difference from `other`."""
        return float(np.std(self.by_row - other.by_row) * np.sqrt(len(self.by_row)))


class Validation:
    """A study with folds, and the rows that each fold holds out.

    Attributes
    ----------
    original : Study
        The study of all samples, as given.
    whole, study : Study
        To fit all samples, and each fold's. Their rows are stand-ins if the samples were condensed.
    """

    def __init__(
        self, whole: Study, splits: Sequence[tuple[np.ndarray, np.ndarray]], tol: float = 0.0
    ) -> None:
        rows, weights = whole.design.shape[0], whole.loss.folds.weights
        train, test = (
            np.array(
                [np.bincount(np.arange(rows)[split[side]], minlength=rows) for split in splits],
                float,
            )
            for side in (0, 1)
        )
        useful = (train @ weights > 0) & (test @ weights > 0)
        if not useful.any():
            raise ValueError(
                "No fold has samples of positive weight for both training and testing."
            )
        train, test, loss = train[useful], test[useful], whole.loss
        per_row = loss.targets.shape[1] if loss.is_quadratic else 1
        entries = np.full(rows, per_row) if loss.observed is None else loss.observed.sum(axis=1)
        self._held_out = (test @ (weights * entries))[:, None]
        self.original = self.whole = whole
        self.shares = test * weights / self._held_out
        self.tested = np.flatnonzero(self.shares.any(axis=0))
        self._tested_shares = self.shares[:, self.tested]
        may_sample = whole.design.is_stored or len(self.tested) > LUCKY_ROWS
        if may_sample and is_worth_condensing(whole, USUAL_ALPHAS * len(train), tol):
            train = self._condense(train, test)
        self.study = self.whole.with_folds(train)

    def _condense(self, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        """Move to stand-in rows if that pays, and return how often each fold trains on each row."""
        found = condensed_folds(self.whole, np.vstack([train, test]), self.tested)
        if found is None:
            return train
        rows, probes = len(found.origins), found.n_probes
        # With this factor, a sample of the rows gives the standard error of the sum over all.
        factor = np.sqrt(len(self.tested) / probes)
        self._tested_shares = factor * self.shares[:, found.origins[-probes:]]
        self.whole, self.tested = found.study, np.arange(rows - probes, rows)
        self.shares = test[:, found.origins] * found.study.loss.folds.weights / self._held_out
        return train[:, found.origins]

    def score(self, predictions: np.ndarray) -> Score:
        """Score each fold's predictions on the rows that it holds out."""
        return self.score_errors(self.whole.loss.errors(predictions))

    def score_errors(self, errors: np.ndarray) -> Score:
        """`score`, given each row's error in each fold."""
        by_row = self._tested_shares * errors.take(self.tested, axis=1)
        return Score(np.vecdot(self.shares, errors), by_row.mean(axis=0))

    def empty_score(self) -> Score:
        """Score the model with no coefficients."""
        problem = self.study.pose(Choice(None))[0]
        zeros = np.zeros((problem.n_folds, *problem.loss.targets.shape))
        return self.score(problem.complete(zeros, np.arange(problem.n_folds), zeros)[1])
