"""Noticing that every sample of X, or of y, is symmetric in two axes."""

from itertools import combinations
from typing import Any

import numpy as np

from tenreg.numerics.arrays import like, to_numpy
from tenreg.penalties.cone import Pairs

# What rounding leaves of the symmetry of a matrix that was computed in float64, and in float32.
EXACT, NEAR = 1e-13, 1e-6


def symmetric_pairs(data: Any, within: float) -> Pairs:
    """Return disjoint pairs of the coefficients' axes in which a dataset is symmetric."""
    shape, count = data.shape, len(data.covariates)
    found: list[tuple[int, int]] = []
    for pair in [*combinations(range(count), 2), *combinations(range(count, len(shape)), 2)]:
        is_open = shape[pair[0]] == shape[pair[1]] > 1 and not np.isin(pair, found).any()
        if is_open and is_symmetric(data, pair, within):
            found.append(pair)
    return tuple(found)


def is_symmetric(data: Any, pair: tuple[int, int], within: float) -> bool:
    """Say whether swapping two axes changes X, or y, by at most this share of its largest value."""
    count, loss, design = len(data.covariates), data.loss, data.design
    if pair[0] < count <= pair[1]:
        return False

    def is_even(rows: np.ndarray, shape: tuple[int, ...], skipped: int) -> bool:
        tensors = rows.reshape(-1, *shape)
        swapped = tensors.swapaxes(pair[0] - skipped + 1, pair[1] - skipped + 1)
        return bool(np.abs(tensors - swapped).max() <= within * np.abs(tensors).max())

    if pair[0] >= count:
        tables = [loss.targets] if loss.observed is None else [loss.targets, 1.0 * loss.observed]
        return all(is_even(table, data.responses, count) for table in tables)
    if (key := ("symmetric", pair, within)) not in data.cache:
        # A few rows settle it for most data. Then one product tests all, however they are stored.
        is_so = is_even(design.rows(np.arange(min(design.shape[0], 4))), data.covariates, 0)
        if is_so:
            probe = np.random.default_rng(0).standard_normal(data.covariates)
            probes = np.stack([probe, probe.swapaxes(*pair)]).reshape(2, -1, 1)
            one, other = to_numpy(design.forward(like(probes, design.reference)))
            is_so = bool(np.abs(one - other).max() <= within * np.abs(one).max())
        data.cache[key] = is_so
    return data.cache[key]
