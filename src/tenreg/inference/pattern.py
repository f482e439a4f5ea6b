"""Where a fit's signal shows, as against the weights that extract it (Haufe et al. 2014)."""

import numpy as np

from tenreg.designs.base import Design
from tenreg.losses import Loss
from tenreg.numerics.arrays import Axes, like, to_numpy
from tenreg.penalties.axes import others


def pattern_of(design: Design, loss: Loss, predictions: np.ndarray) -> np.ndarray:
    """Return each column's covariance with the only fold's predictions, given the free terms."""
    weighted = loss.weights * (predictions - loss.explained(predictions))
    product = to_numpy(design.adjoint(like(weighted, design.reference)))
    return product[0] / loss.weights[0].sum(axis=0)


def shares_of(coef: np.ndarray, pattern: np.ndarray | None, axes: Axes) -> np.ndarray:
    """Return the share of the predictions' variance for each index of `axes` (Pratt 1987).

    Coefficient times pattern adds up to that variance, in any units of X. Neighbours in a spectrum
    have large parts that cancel, so a block counts by the size of its part.
    """
    parts = np.abs(np.sum(coef * (coef if pattern is None else pattern), others(axes, coef.ndim)))
    return parts / (parts.sum() or 1.0)
