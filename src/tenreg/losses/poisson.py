"""The Poisson loss, for counts whose mean is the exponential of the prediction."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import xlogy

from tenreg.losses.base import Loss, first_position
from tenreg.losses.scores import count_scores
from tenreg.numerics.arrays import Array, at_least, divide, like, namespace

# No count is above this, and larger means are cut off before they overflow.
MOST_COUNT, MOST_LOG = 1e15, 40.0
# Newton's method ends so far below the typical prediction only if it has nowhere to stop.
ENDLESS_FALL = 20


@dataclass(frozen=True)
class PoissonLoss(Loss):
    """Half the deviance: ``exp(f) - y f``, less its minimum over f."""

    error_name = "half deviance"
    is_below_pearson = takes_offset = True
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

    @staticmethod
    def mean(f: Array) -> Array:
        xp = namespace(f)
        return xp.exp(xp.minimum(f, like(MOST_LOG, f)))

    def value(self, f: Array, y: Array) -> Array:
        logs = namespace(y).log(at_least(y, 1e-37))
        return at_least(self.mean(f) - y * (f + 1 - logs), 0.0)

    def derivatives(self, f: Array, y: Array) -> tuple[Array, Array]:
        fitted = self.mean(f)
        return fitted - y, fitted

    def conjugate(self, u: np.ndarray, y: np.ndarray) -> np.ndarray:
        fitted = np.maximum(u + y, 0.0)
        return xlogy(fitted, fitted) - xlogy(y, y) - u

    @cached_property
    def typical_prediction(self) -> np.ndarray:
        weights = self.weights.mean(axis=0)
        exposures = np.sum(weights * self.means(0 * self.targets), axis=0)
        rates = divide(np.sum(weights * self.targets, axis=0), exposures)
        return np.log(np.maximum(rates, 1e-14 * (rates.max() or 1.0)))

    @cached_property
    def typical_curvature(self) -> float:
        return float(np.mean(self.weights * self.targets) * len(self.targets)) or 1.0

    @cached_property
    def surrogate(self) -> np.ndarray:
        return self.whole().empty_residual()

    def with_finite_optimum(self) -> Self:
        """Soften the counts of a response if a fold, or a level of a confounder, has only zeros."""
        fall = self.typical_prediction - self.empty_predictions()
        endless = np.any((fall > ENDLESS_FALL) & (self.weights > 0), axis=(0, 1))
        if not endless.any():
            return self
        softened = self.softened(self.means(self.typical_prediction + 0 * self.targets))
        return replace(self, targets=np.where(endless, softened, self.targets))

    def refit_shares(
        self, convex: np.ndarray, refitted: np.ndarray, freedom: np.ndarray
    ) -> np.ndarray:
        """Hold back refits with too few events, which could send the other rates to zero."""
        events = np.sum((self.weights > 0) & (self.targets > 0), axis=(1, 2))
        return 1.0 * (events >= 2 * freedom)

    def penalized_fit(
        self, value: np.ndarray, freedom: np.ndarray, count: np.ndarray
    ) -> np.ndarray:
        # A mean deviance above one is taken for overdispersion, and counts by its logarithm.
        responses = self.targets.shape[1]
        deviance = np.maximum(2 * value / responses, 1.0)
        value = np.minimum(value, responses / 2) + responses * np.log(deviance) / 2
        return super().penalized_fit(value, freedom, count)
