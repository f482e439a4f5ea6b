"""Scales for the columns, and carrying them over to factors."""

import numpy as np

from tenreg.numerics.arrays import Axes
from tenreg.numerics.rank_one import factors_of
from tenreg.penalties.axes import in_batch, others


def column_scales(variances: np.ndarray, groups: list[Axes]) -> np.ndarray:
    """Return ``(folds, columns)`` scales, a product of one array over each group of axes.

    Each array makes the mean scaled variance one at each of its indices. Constant columns have
    no say in that, and scale one if they are alone.
    """
    alive, fitted = variances > 0, np.ones_like(variances)
    for _ in range(1 if len(groups) == 1 else 30):
        for group in groups:
            pooled = in_batch(others(group, variances.ndim - 1))
            count = alive.sum(axis=pooled, keepdims=True)
            mean = (variances / fitted).sum(axis=pooled, keepdims=True) / np.maximum(count, 1)
            fitted = fitted * np.where(count > 0, mean, 1.0)
    return np.sqrt(fitted).reshape(len(variances), -1)


def scale_atoms(atoms: np.ndarray, multiplier: np.ndarray, shape: Axes) -> np.ndarray:
    """Return the atoms of a tensor after multiplying its covariate axes by a rank-one array."""
    atoms, corner = atoms.copy(), multiplier.flat[0]
    factors = factors_of(atoms, shape)
    factors[0] *= corner
    for axis, factor in enumerate(factors[: multiplier.ndim]):
        factor *= np.moveaxis(multiplier, axis, 0).reshape(shape[axis], -1)[:, 0] / corner
    return atoms
