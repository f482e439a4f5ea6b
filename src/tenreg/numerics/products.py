"""Products of one large matrix with a batch ``(problems, columns, responses)``.

A general BLAS product first repacks the matrix, which for a few right-hand sides takes longer than
the arithmetic. Thin panels of rows avoid that: they stay in cache, and BLAS has kernels for small
products that pack nothing.
"""

from typing import Any

import numpy as np

from tenreg.numerics.arrays import Array, is_single, namespace

FEW_SIDES = 12
# The most multiplications for which OpenBLAS uses its small kernels.
SMALL_PRODUCT = 1_000_000
PANEL_BYTES = 1 << 19


def _by_rows(matrix: np.ndarray) -> bool:
    return matrix.strides[1] == matrix.itemsize


def _panel_height(matrix: Any, sides: int) -> int:
    """Return how many rows a panel has, or zero if one product is faster."""
    if not isinstance(matrix, np.ndarray) or sides > FEW_SIDES or matrix.nbytes < 8 * PANEL_BYTES:
        return 0
    if not _by_rows(matrix):
        return 0
    height = min(
        SMALL_PRODUCT // (matrix.shape[1] * sides), max(PANEL_BYTES // matrix[0].nbytes, 4)
    )
    return height - height % 4


def _as_rows(batch: Array) -> Array:
    return namespace(batch).reshape(batch.mT, (-1, batch.shape[1]))


def _as_batch(rows: Array, problems: int) -> Array:
    batch = namespace(rows).reshape(rows, (problems, -1, rows.shape[1])).mT
    return np.ascontiguousarray(batch) if isinstance(batch, np.ndarray) else batch


def multiply(matrix: Any, batch: Array) -> Array:
    """Return ``matrix @ batch``, reading the matrix once."""
    problems, _, responses = batch.shape
    sides = problems * responses
    if sides > 1 and (height := _panel_height(matrix, sides)):
        rows, whole = np.ascontiguousarray(_as_rows(batch)), len(matrix) - len(matrix) % height
        panels = matrix[:whole].reshape(-1, height, matrix.shape[1])
        product = (panels @ rows.T).reshape(-1, sides)
        return _as_batch(np.concatenate([product, matrix[whole:] @ rows.T]).T, problems)
    if problems == 1:
        return (matrix @ batch[0, ...])[None, ...]
    if not isinstance(matrix, np.ndarray):
        return _as_batch(_as_rows(batch) @ matrix.T, problems)
    if responses >= 64:
        return matrix @ batch
    # Both orders give the same product, but BLAS packs a float32 matrix faster on the left.
    rows, on_left = _as_rows(batch), is_single(matrix) and _by_rows(matrix)
    return _as_batch((matrix @ rows.T).T if on_left else rows @ matrix.T, problems)


def multiply_normal(matrix: Any, weights: Array, batch: Array) -> Array:
    """Return ``matrix' (weights * matrix @ batch)``; `weights` broadcasts over responses."""
    problems, _, responses = batch.shape
    height = _panel_height(matrix, problems * responses)
    if not height:
        return multiply(matrix.T, weights * multiply(matrix, batch))
    rows = np.ascontiguousarray(_as_rows(batch))
    weights = np.repeat(weights[..., 0].T, responses if len(weights) > 1 else 1, axis=1)
    columns, total, part = rows.T, np.zeros_like(rows), np.empty_like(rows)
    for top in range(0, len(matrix), height):
        panel = matrix[top : top + height]
        fitted = panel @ columns
        fitted *= weights[top : top + height]
        total += np.matmul(fitted.T, panel, out=part)
    return _as_batch(total, problems)
