"""A few rows with the same weighted mean and covariance as many, found in one pass."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import idct
from scipy.linalg.lapack import dpstrf

from tenreg.designs.base import CACHED_ENTRIES, Design, row_spans
from tenreg.designs.folds import RowGroup, groups_within
from tenreg.designs.moments import ByFold, Moments, merged
from tenreg.interruption import checkpoint

# A column whose unexplained share of variance is below this is rounding error.
COLLINEAR = 1e-13


@dataclass(frozen=True)
class _Summary:
    """The moments of each group in some blocks, and the rows that are kept as they are."""

    moments: ByFold
    kept: list[np.ndarray]

    def merged(self, other: _Summary) -> _Summary:
        return _Summary(merged(self.moments, other.moments), self.kept + other.kept)


def condense(
    design: Design, beside: np.ndarray, groups: list[RowGroup], kept: np.ndarray
) -> np.ndarray:
    """Return stand-ins for the rows of ``[design, beside]`` in each group, then the rows `kept`.

    A group gets one more row than there are columns. With equal weights, those rows have the
    group's weighted mean and covariance, so every least-squares quantity is the same on them.
    `kept` is ascending.
    """
    numbered = [
        group._replace(multiples=only)
        for group, only in zip(groups, np.eye(len(groups)), strict=True)
    ]

    def within(span: slice) -> tuple[np.ndarray, list[RowGroup], np.ndarray]:
        own = kept[(kept >= span.start) & (kept < span.stop)] - span.start
        return beside[span], groups_within(numbered, span), own

    summary = design.summed(_summarize, within, _Summary.merged)
    rows = [_stand_ins(summary.moments.pop(at), at) for at in range(len(groups))]
    return np.concatenate(rows + summary.kept)


def _summarize(
    block: np.ndarray, argument: tuple[np.ndarray, list[RowGroup], np.ndarray]
) -> _Summary:
    beside, groups, kept = argument
    # Fresh memory costs more than filling it does, so the groups share one short buffer.
    width, tallest = block.shape[1] + beside.shape[1], max((len(g.rows) for g in groups), default=0)
    buffer = np.empty((min(tallest, max(4 * width, 4 * CACHED_ENTRIES // width)), width))
    moments = {
        int(only.argmax()): _joint_moments(block, beside, rows, weights, buffer)
        for rows, weights, only in groups
    }
    return _Summary(moments, [np.hstack([block[kept], beside[kept]])])


def _joint_moments(
    block: np.ndarray, beside: np.ndarray, rows: np.ndarray, weights: np.ndarray, buffer: np.ndarray
) -> Moments:
    # Measured from the heaviest row, the mean is small enough to take out after the product.
    width, heaviest = block.shape[1], rows[weights.argmax()]
    origin = np.concatenate([block[heaviest], beside[heaviest]])
    weight, common = float(weights.sum()), float(weights.max())
    sums, squares = np.zeros(len(origin)), None
    for part in row_spans((len(rows), len(origin)), buffer.size):
        checkpoint()
        own, moved = rows[part], buffer[: part.stop - part.start]
        for span in row_spans(moved.shape, CACHED_ENTRIES):
            np.subtract(_rows_of(block, own[span]), origin[:width], out=moved[span, :width])
        moved[:, width:] = _rows_of(beside, own) - origin[width:]
        sums += weights[part] @ moved
        if weights[part].min() < common:
            moved *= np.sqrt(weights[part] / common)[:, None]
        product = moved.T @ moved
        squares = product if squares is None else np.add(squares, product, out=squares)
    assert squares is not None
    mean = sums / weight
    for span in row_spans(squares.shape, CACHED_ENTRIES):
        squares[span] *= common
        squares[span] -= weight * mean[span, None] * mean
    return Moments(weight, origin + mean, squares)


def _rows_of(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Select ascending rows, without a copy if they are consecutive."""
    return matrix[rows[0] : rows[-1] + 1] if rows[-1] - rows[0] < len(rows) else matrix[rows]


def _stand_ins(moments: Moments, seed: int) -> np.ndarray:
    width = len(moments.mean)
    lengths = np.sqrt(np.maximum(moments.squares.diagonal(), 0.0))
    inverse = 1 / np.where(lengths > 0, lengths, np.inf)
    factor, order, rank, _ = dpstrf(moments.squares * inverse * inverse[:, None], tol=COLLINEAR)
    # The cosine transform is orthogonal, and its first row is constant. So the rows keep the
    # factor's products, sum to zero, and each resembles a sample, as solvers that sample expect.
    spectrum = np.zeros((width + 1, width))
    spectrum[1 : rank + 1, order - 1] = np.triu(factor[:rank])
    rows = np.random.default_rng(seed).permutation(idct(spectrum, axis=0, norm="ortho"))
    return moments.mean + rows * (lengths * np.sqrt((width + 1) / moments.weight))
