"""The Poisson loss, for counts whose mean is the exponential of the prediction."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tenreg.losses.base import SUSPECT_SPREAD, first_position
from tenreg.losses.log_linear import LogLinearLoss
from tenreg.losses.scores import count_scores
from tenreg.numerics.arrays import divide

MOST_COUNT = 1e15


@dataclass(frozen=True)
class PoissonLoss(LogLinearLoss):
    """Targets are counts or rates, and the offset is the logarithm of their exposure."""

    error_name = "half deviance"
    takes_offset = True
    stabilizing_power = 0.5
    scores = staticmethod(count_scores)

    @staticmethod
    def check(y: np.ndarray) -> None:
        if (where := first_position((y < 0) | (y > MOST_COUNT))) is not None:
            raise ValueError(
                f"The Poisson loss needs counts or rates from 0 to {MOST_COUNT:g}, but y is "
                f"{y[where]:g} at position {where}."
            )
        if not np.any(y > 0):
            raise ValueError("The Poisson loss needs a count above zero, but y has none.")

    @cached_property
    def typical_prediction(self) -> np.ndarray:
        weights = self.weights.mean(axis=0)
        exposures = np.sum(weights * self.means(0 * self.targets), axis=0)
        rates = divide(np.sum(weights * self.targets, axis=0), exposures)
        return np.log(np.maximum(rates, 1e-14 * (rates.max() or 1.0)))

    def with_finite_optimum(self) -> Self:
        """Soften the counts of a response if a fold, or a level of a confounder, has only zeros."""
        fall = self.typical_prediction - self.empty_predictions()
        endless = np.any((fall > SUSPECT_SPREAD) & (self.weights > 0), axis=(0, 1))
        if not endless.any():
            return self
        softened = self.softened(self.means(self.typical_prediction + 0 * self.targets))
        return replace(self, targets=np.where(endless, softened, self.targets))

    def penalized_fit(
        self, value: np.ndarray, freedom: np.ndarray, count: np.ndarray
    ) -> np.ndarray:
        # A mean deviance above one is taken for overdispersion, and counts by its logarithm.
        responses = self.targets.shape[1]
        deviance = np.maximum(2 * value / responses, 1.0)
        value = np.minimum(value, responses / 2) + responses * np.log(deviance) / 2
        return super().penalized_fit(value, freedom, count)
