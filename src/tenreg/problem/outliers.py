"""Finding the few samples that hold a gross value, such as a typo or a code for "missing"."""

from dataclasses import replace

import numpy as np

from tenreg.losses import SquaredLoss
from tenreg.numerics.arrays import divide, to_numpy
from tenreg.problem.dataset import Dataset

FEWEST_ROWS, SAMPLED_ROWS = 12, 256
# A value's reach is its distance from its column's median, over the distance that 95% stay within.
# It is gross above the first number (ten standard deviations of a Gaussian), if that is also the
# second times the square of what 90% of the samples reach anywhere.
BEYOND_COLUMN, BEYOND_SAMPLES = 5, 4
# In measurements, a quiet column often has rare values of a size that is usual in the others. So it
# is judged as if it were as wide as those, but at most so many times wider than it is.
MOST_WIDENING = 20


def gross_rows(dataset: Dataset) -> np.ndarray:
    """Return the samples with a gross value in y, or in an X that is dense and in memory.

    Heavy tails raise the bar, since they are a trait of the data and not a few errors.
    """
    rows = _gross_rows(dataset)
    if dataset.gaps is None or not len(rows):
        return rows
    # A gross value spoils its column's mean, and with it the samples that were filled with that.
    return _gross_rows(replace(dataset, design=dataset.without(rows).design))


def _gross_rows(dataset: Dataset) -> np.ndarray:
    loss, design = dataset.loss, dataset.design
    used = np.flatnonzero(loss.folds.weights)
    gross = np.zeros(design.shape[0], dtype=bool)
    if len(used) < FEWEST_ROWS:
        return np.flatnonzero(gross)
    sampled = used[:: -(-len(used) // SAMPLED_ROWS)]
    if dataset.is_dense:
        center, radius = _typical(design.rows(sampled))
        typical = center, np.clip(radius.max(), radius, MOST_WIDENING * radius)
        blocks = (to_numpy(block) for _, block in design.row_blocks())
        gross |= _stand_out(np.concatenate([_reach(block, *typical) for block in blocks]), used)
    if isinstance(loss, SquaredLoss):
        # What a confounder explains is no error.
        raw, left = loss.targets, divide(loss.target_image[0], loss.roots[0])
        seen = np.broadcast_to(loss.weights[0] > 0, raw.shape)
        tables = (np.where(seen, table, np.nan) for table in (raw, left))
        gross |= np.all(
            [_stand_out(_reach(t, *_typical(t[sampled])), used) for t in tables], axis=0
        )
    if (strata := loss.strata) is not None:
        # Nor is what marks a class.
        gross &= (2 * np.bincount(strata, gross) < np.bincount(strata, loss.folds.weights > 0))[
            strata
        ]
    return used[gross[used]]


def _typical(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's median, and the distance that all but a few stay in."""
    counts, columns = np.sum(~np.isnan(table), axis=0), np.arange(table.shape[1])
    center = np.sort(table, axis=0)[counts // 2, columns]
    inside = np.maximum(counts - 1 - np.maximum(counts // 20, 3), 0)
    radius = np.sort(np.abs(table - center), axis=0)[inside, columns]
    # A column that is nearly always the same, up to rounding, has no scale to judge by.
    has_scale = (counts >= FEWEST_ROWS) & (radius > 1e-9 * np.abs(center))
    return center, np.where(has_scale, radius, 0.0)


def _reach(table: np.ndarray, center: np.ndarray, radius: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(np.abs(table - center) * divide(1.0, radius), axis=1, initial=0.0)


def _stand_out(reach: np.ndarray, used: np.ndarray) -> np.ndarray:
    usual = np.quantile(reach[used], 0.9, method="lower")
    return reach > max(BEYOND_COLUMN, BEYOND_SAMPLES * float(usual) ** 2)
