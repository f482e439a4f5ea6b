"""What the search asks of a kind of model, and how it records the answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from tenreg.inference.fit import LinearFit
from tenreg.problem.dataset import Dataset
from tenreg.selection.validation import Score, Trial, Validation


class Candidate(ABC):
    """A way to fit a linear model, with a grid of settings to choose from."""

    #: Whether it is one of many that the search chooses among before it cross-validates any.
    is_screened: ClassVar[bool] = False

    @property
    def name(self) -> str:
        """What tables and summaries call it."""
        return type(self).__name__

    @abstractmethod
    def cross_validate(self, folds: Validation) -> Iterator[Trial]:
        """Yield ``folds.trial(setting, out-of-fold predictions)`` along the grid."""

    @abstractmethod
    def fit(self, data: Dataset, setting: Any) -> LinearFit:
        """Fit all the samples at one setting."""

    def best(self, trials: list[Trial]) -> Trial:
        """Return the trial to fit. A later one must be ahead by more than rounding."""
        least = min(trial.score.mean for trial in trials)
        return next(trial for trial in trials if trial.score.mean <= least * (1 + 1e-9))


@dataclass(frozen=True, eq=False)
class Curve[Kind: Candidate]:
    """A candidate's trials, the one that stands for it, and its out-of-fold predictions."""

    candidate: Kind
    trials: list[Trial]
    best: Trial
    predictions: np.ndarray

    @classmethod
    def of(
        cls, folds: Validation, candidate: Kind, tick: Callable[[], None] | None = None
    ) -> Curve[Kind]:
        """Cross-validate a candidate."""
        trials: list[Trial] = []
        for trial in candidate.cross_validate(folds):
            # Only the leader's predictions are kept. The best trial is that one, or ties with it.
            if not trials:
                leader = trial
            leader = candidate.best([leader, trial])
            trials.append(replace(trial, predictions=None))
            if tick:
                tick()
        assert leader.predictions is not None
        return cls(candidate, trials, candidate.best(trials), leader.predictions)

    @property
    def score(self) -> Score:
        """That of the best trial."""
        return self.best.score
