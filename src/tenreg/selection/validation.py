"""Folds, and scoring predictions on the rows that they hold out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tenreg.selection.study import Choice, Study


@dataclass(frozen=True)
class Score:
    """A held-out error, by fold and as each row's contribution to the mean over folds."""

    by_fold: np.ndarray
    by_row: np.ndarray

    @property
    def mean(self) -> float:
        """The mean over folds."""
        return float(self.by_fold.mean())

    def standard_error(self, other: "Score") -> float:
        """Return the paired standard error of the difference from `other`."""
        return float(np.std(self.by_row - other.by_row) * np.sqrt(len(self.by_row)))


class Validation:
    """A study with folds, and the rows that each fold holds out."""

    def __init__(self, whole: Study, splits: Sequence[tuple[np.ndarray, np.ndarray]]) -> None:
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
        self.whole, self.study = whole, whole.with_folds(train[useful])
        loss, held_out = whole.loss, test[useful] * weights
        per_row = loss.targets.shape[1] if loss.is_quadratic else 1
        entries = np.full(rows, per_row) if loss.observed is None else loss.observed.sum(axis=1)
        self.shares = held_out / (held_out @ entries)[:, None]
        self.tested = self.shares.any(axis=0)

    def score(self, predictions: np.ndarray) -> Score:
        """Score each fold's predictions on the rows that it holds out."""
        errors = self.shares * self.whole.loss.errors(predictions)
        return Score(errors.sum(axis=1), errors.mean(axis=0)[self.tested])

    def empty_score(self) -> Score:
        """Score the model with no coefficients."""
        problem = self.study.pose(Choice(None))[0]
        zeros = np.zeros((problem.n_folds, *problem.loss.targets.shape))
        return self.score(problem.complete(zeros, np.arange(problem.n_folds), zeros)[1])
