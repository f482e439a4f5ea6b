"""Predictions of samples that the model had not seen, and the intervals that follow from them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Out-of-fold predictions.

    Attributes
    ----------
    samples : (rows,) array of int
        The position of each among the samples that were fitted.
    measured, predicted : (rows, responses) arrays
        NaN marks a missing response. Classes are indicators and probabilities, with one column
        for the second of two.
    weights : (rows,) array
    widening : float
        The factor by which errors on new data exceed these, which the search has seen.
    """

    samples: np.ndarray
    measured: np.ndarray
    predicted: np.ndarray
    weights: np.ndarray
    widening: float = 1.0

    def radius(self, level: float) -> np.ndarray:
        """Return the distance that each response stays within, with probability `level`."""
        misses = np.abs(self.measured - self.predicted)
        order, counts = np.argsort(misses, axis=0), np.sum(~np.isnan(misses), axis=0)
        misses = np.take_along_axis(misses, order, axis=0)
        below = np.cumsum(self.weights[order] * ~np.isnan(misses), axis=0)
        # A new miss is as likely to take any rank among the others as one of them is.
        reached = np.minimum(level, counts / (counts + 1))
        at = np.argmax(below * counts >= (reached * (counts + 1) - 1e-9) * below[-1], axis=0)
        radius = np.where(counts > 0, misses[at, np.arange(len(at))], np.inf)
        # Past the largest miss, the tail is taken to be Gaussian.
        return self.widening * radius * ndtri((1 + level) / 2) / ndtri((1 + reached.clip(1e-9)) / 2)
