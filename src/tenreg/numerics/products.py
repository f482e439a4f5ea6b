"""Products of one large matrix with a batch ``(problems, columns, responses)``."""

from functools import cache
from typing import Any

import numpy as np

from tenreg.numerics.arrays import Array, is_single, namespace

# With more right-hand sides, or fewer entries or columns, BLAS beats our kernels.
FEW_SIDES, MANY_ENTRIES, MANY_COLUMNS = 40, 1 << 18, 64


@cache
def can_compile() -> bool:
    """Say whether the system lets this process run code that it generates."""
    from llvmlite.binding import check_jit_execution

    try:
        check_jit_execution()
    except OSError:
        return False
    return True


def _by_rows(matrix: np.ndarray) -> bool:
    return matrix.strides[1] == matrix.itemsize


def _suits_kernels(matrix: Any, batch: Array) -> bool:
    return (
        isinstance(matrix, np.ndarray)
        and matrix.size >= MANY_ENTRIES
        and matrix.shape[1] >= MANY_COLUMNS
        and batch.shape[0] * batch.shape[2] <= FEW_SIDES
        and matrix.dtype == batch.dtype
        and matrix.flags.aligned
        and _by_rows(matrix)
        and can_compile()
    )


def _streamed(matrix: np.ndarray, source: Array, factors: Array, problems: int) -> np.ndarray:
    # Importing tenreg should not wait for the code generator.
    from tenreg.numerics.kernels import stream

    return _as_batch(stream(matrix, source, factors), problems)


def _as_rows(batch: Array) -> Array:
    return namespace(batch).reshape(batch.mT, (-1, batch.shape[1]))


def _as_batch(rows: Array, problems: int) -> Array:
    batch = namespace(rows).reshape(rows, (problems, -1, rows.shape[1])).mT
    return np.ascontiguousarray(batch) if isinstance(batch, np.ndarray) else batch


def multiply(matrix: Any, batch: Array) -> Array:
    """Return ``matrix @ batch``, reading the matrix once."""
    problems, _, responses = batch.shape
    if problems * responses > 1:
        if _suits_kernels(matrix, batch):
            return _streamed(matrix, _as_rows(batch), None, problems)
        if _suits_kernels(matrix.T, batch):
            return _streamed(matrix.T, None, _as_rows(batch), problems)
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
    if problems * responses == 1 or not _suits_kernels(matrix, batch):
        return multiply(matrix.T, weights * multiply(matrix, batch))
    by_side = np.repeat(weights[..., 0], responses if len(weights) > 1 else 1, axis=0)
    return _streamed(matrix, _as_rows(batch), by_side, problems)


def multiply_blocks(matrix: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Multiply each run of columns by its own coefficients.

    `blocks` is ``(problems, blocks, size)``, and the result ``(problems, blocks, rows)``.
    """
    if _suits_kernels(matrix, blocks[..., :1]):
        from tenreg.numerics.kernels import stream_blocks

        return stream_blocks(matrix, blocks)
    stacked = matrix.reshape(len(matrix), *blocks.shape[1:]).transpose(1, 2, 0)
    return (blocks.swapaxes(0, 1) @ stacked).swapaxes(0, 1)
