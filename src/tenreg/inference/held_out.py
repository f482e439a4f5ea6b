"""Predictions of samples that the model had not seen, and the intervals that follow from them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from tenreg.designs.folds import Folds
from tenreg.losses import CoxLoss


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Out-of-fold predictions.

    Attributes
    ----------
    samples : (rows,) array of int
        The position of each among the samples that were fitted.
    measured, predicted : (rows, responses) arrays
        NaN marks a missing response. Classes are indicators and probabilities, with one column
        for the second of two. Survival has a column of events and one of times, and a risk score.
    weights : (rows,) array
    widening : float
        The factor by which errors on new data exceed these, which the search has seen.
    power : float
        Errors are measured between these powers of the values, which vary alike at every mean.
    """

    samples: np.ndarray
    measured: np.ndarray
    predicted: np.ndarray
    weights: np.ndarray
    widening: float = 1.0
    power: float = 1.0

    @property
    def is_survival(self) -> bool:
        """Whether the responses are events and times."""
        return self.measured.shape[1] > self.predicted.shape[1]

    def survival(self) -> CoxLoss:
        """Return the loss of these events and times."""
        intercept = np.ones((1, len(self.samples), 1))
        return CoxLoss.of(self.measured, Folds.whole(self.weights), intercept)

    def limits(self, means: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the limits that hold responses of these `means` with probability `level`."""
        center, radius = means**self.power, self.radius(level).reshape(means.shape[1:])
        lower = center - radius if self.power == 1 else np.maximum(center - radius, 0.0)
        return lower ** (1 / self.power), (center + radius) ** (1 / self.power)

    def radius(self, level: float) -> np.ndarray:
        """Return the distance that each response stays within, with probability `level`."""
        misses = np.abs(self.measured**self.power - self.predicted**self.power)
        order, counts = np.argsort(misses, axis=0), np.sum(~np.isnan(misses), axis=0)
        misses = np.take_along_axis(misses, order, axis=0)
        below = np.cumsum(self.weights[order] * ~np.isnan(misses), axis=0)
        # A new miss is as likely to take any rank among the others as one of them is.
        reached = np.minimum(level, counts / (counts + 1))
        at = np.argmax(below * counts >= (reached * (counts + 1) - 1e-9) * below[-1], axis=0)
        radius = np.where(counts > 0, misses[at, np.arange(len(at))], np.inf)
        # Past the largest miss, the tail is taken to be Gaussian.
        return self.widening * radius * ndtri((1 + level) / 2) / ndtri((1 + reached.clip(1e-9)) / 2)
