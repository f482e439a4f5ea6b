"""Testing many blocks of coefficients at once, by their largest score (Westfall and Young 1993)."""

from math import prod

import numpy as np

from tenreg.inference.flips import Scores
from tenreg.numerics.arrays import Axes, divide
from tenreg.penalties.axes import others

# The draws of so many entries are held at once.
CHUNK = 1 << 20
# Statistics that differ by less are ties, since they are computed in float32.
TIE = 1e-4


def block_statistics(scores: Scores, axes: Axes) -> tuple[np.ndarray, np.ndarray]:
    """Return a statistic for each index of `axes`, and the largest one in each draw."""
    ndim, (draws, units) = scores.observed.ndim, scores.signs.shape
    order, shape = (*axes, *others(axes, ndim)), [scores.observed.shape[axis] for axis in axes]
    parts = scores.parts.transpose(*order, ndim).reshape(prod(shape), -1, units)
    observed = np.sum(scores.observed.transpose(order).reshape(len(parts), -1) ** 2, axis=1)
    signs, size = scores.signs.T.astype(np.float32), parts.shape[1]
    step, largest = max(CHUNK // (draws * min(size, units)), 1), np.full(draws, -np.inf)
    for first in range(0, len(parts), step):
        some, own = parts[first : first + step], observed[first : first + step]
        if size > units:
            drawn = np.einsum("bud,ud->bd", some.mT @ some @ signs, signs)
        else:
            drawn = np.square(some.reshape(-1, units) @ signs)
        if size > 1:
            # Sums of squares differ in their spread, but their cube roots are about Gaussian.
            drawn = drawn.reshape(len(some), -1, draws).sum(axis=1)
            table = standardized(np.cbrt(np.column_stack([own, drawn])))
            own[:], drawn = table[:, 0], table[:, 1:]
        largest = np.maximum(largest, drawn.max(axis=0))
    return observed.reshape(shape), largest


def standardized(table: np.ndarray) -> np.ndarray:
    """Give each row a mean of zero and a variance of one, unless it is all but constant."""
    mean, spread = table.mean(axis=1, keepdims=True), table.std(axis=1, keepdims=True)
    return divide(table - mean, spread * (spread > 1e-6 * np.abs(mean)))


def exceeded(observed: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Return p-values: how many of the draws, and the data itself, reach each observed value."""
    below = np.searchsorted(np.sort(drawn), observed - TIE)
    return (1 + len(drawn) - below) / (1 + len(drawn))
