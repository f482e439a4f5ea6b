"""Scales for the columns of X and for the responses."""

from collections.abc import Sequence

import numpy as np

from tenreg.numerics.arrays import Axes
from tenreg.penalties.axes import in_batch, others


def spreads_differ(variances: np.ndarray, samples: float) -> bool:
    """Say whether variances from so many samples differ by more than chance would explain."""
    logs, noise = np.log(variances[variances > 0]) / 2, (2 * samples) ** -0.5
    return len(logs) > 1 and bool(logs.std() > 0.1 + noise or np.ptp(logs) > 0.7 + 8 * noise)


def column_scales(
    variances: np.ndarray, groups: list[Axes], mirrors: Sequence[Axes] = ()
) -> np.ndarray:
    """Return ``(folds, columns)`` scales, a product of one array over each group of axes.

    Each array makes the mean scaled variance one at each of its indices. Constant columns have
    no say in that, and scale one if they are alone. `mirrors` are pairs of symmetric axes.
    """
    for pair in mirrors:
        variances = (variances + variances.swapaxes(*in_batch(pair))) / 2
    alive, fitted = variances > 0, np.ones_like(variances)
    for _ in range(1 if len(groups) == 1 else 30):
        for group in groups:
            pooled = in_batch(others(group, variances.ndim - 1))
            count = alive.sum(axis=pooled, keepdims=True)
            mean = (variances / fitted).sum(axis=pooled, keepdims=True) / np.maximum(count, 1)
            fitted = fitted * np.where(count > 0, mean, 1.0)
    for pair in mirrors:
        fitted = np.sqrt(fitted) * np.sqrt(fitted).swapaxes(*in_batch(pair))
    return np.sqrt(fitted).reshape(len(variances), -1)
