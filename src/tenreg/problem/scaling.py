"""Scales for the columns of X and for the responses."""

from collections.abc import Callable, Sequence

import numpy as np

from tenreg.designs.base import Design
from tenreg.designs.folds import Folds
from tenreg.designs.typical import Typical
from tenreg.numerics.arrays import Axes, divide
from tenreg.penalties.axes import in_batch, others

# A column is rare if fewer rows than this, in number and in share, depart from its usual value.
RARE_ROWS, RARE_SHARE = 9.5, 0.25


def spreads_differ(variances: np.ndarray, samples: float) -> bool:
    """Say whether variances from so many samples differ by more than chance would explain."""
    logs, noise = np.log(variances[variances > 0]) / 2, (2 * samples) ** -0.5
    return len(logs) > 1 and bool(logs.std() > 0.1 + noise or np.ptp(logs) > 0.7 + 8 * noise)


def rare_lifts(spreads: Callable[[], np.ndarray], design: Design, folds: Folds) -> np.ndarray:
    """Return factors for the variances that rest on a few faint values, as at an image's edge.

    A later value of the usual size would otherwise be magnified without limit.
    """
    typical, rows = Typical.of(design.rows, design.shape[0]), folds.sizes[:, None]
    is_flat = typical.ties > 0.5
    # The variances may cost a pass over stored data, which most data can do without.
    if not (is_flat.any() and (variances := spreads())[:, is_flat].any()):
        return np.ones((1, design.shape[1]))
    # A gap that was filled with the mean stays within this reach.
    reach = np.sqrt(RARE_SHARE * variances.mean(axis=0))
    counts = np.maximum(rows * design.departures(folds, typical.center, reach), 1)
    squares = np.where(is_flat, variances * rows / counts, variances)
    usual = np.array([np.median(own[own > 0]) if own.any() else 0.0 for own in squares])
    is_indicator = (counts > 1.5) & np.isclose(squares, 1 - counts / rows, 0.05)
    is_rare = is_flat & (counts < np.minimum(RARE_ROWS, RARE_SHARE * rows)) & ~is_indicator
    # The others' size stands in for that of a single value, and counts less with each further one.
    lifts = np.maximum(divide(usual[:, None], squares), 1) ** (2 / (counts + 1))
    return np.where(is_rare, lifts, 1)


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
