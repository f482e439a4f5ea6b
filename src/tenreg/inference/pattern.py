"""Where a fit's signal shows, as against the weights that extract it (Haufe et al. 2014)."""

import numpy as np

from tenreg.designs.base import Design
from tenreg.losses import Loss
from tenreg.numerics.arrays import like, to_numpy


def pattern_of(design: Design, loss: Loss, predictions: np.ndarray) -> np.ndarray:
    """Return the covariance of each column with the only fold's predictions, given the free terms."""
    weighted = loss.weights * (predictions - loss.explained(predictions))
    product = to_numpy(design.adjoint(like(weighted, design.reference)))
    return product[0] / loss.weights[0].sum(axis=0)


def shares_of(coef: np.ndarray, pattern: np.ndarray | None) -> np.ndarray:
    """Return each coefficient's share of the predictions' variance (Pratt 1987).

    They add up to one in any units of X. One that only cancels noise may be negative.
    """
    shares = coef * (coef if pattern is None else pattern)
    return shares / (shares.sum() or 1.0)
