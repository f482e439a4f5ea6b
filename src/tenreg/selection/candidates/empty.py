"""The model with no coefficients."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tenreg.inference.fit import LinearFit
from tenreg.problem.dataset import Dataset
from tenreg.selection.candidates.base import Candidate
from tenreg.selection.validation import Trial, Validation


class Empty(Candidate):
    """The intercept and the confounders alone."""

    name = "empty model"

    def cross_validate(self, folds: Validation) -> Iterator[Trial]:
        predictions = folds.dataset.complete(np.zeros((1, 1, 1)))[1]
        yield folds.trial(None, folds.out_of_fold(predictions), training=1.0)

    def fit(self, data: Dataset, setting: Any) -> LinearFit:
        return LinearFit(np.zeros(data.shape), data.complete(np.zeros((1, 1, 1)))[0][0])
