"""Singular values of stacks of matrices."""

import sys
from collections.abc import Callable
from functools import partial
from math import prod

import numpy as np

from tenreg.interruption import interruptibly
from tenreg.numerics.arrays import (
    Array,
    at_least,
    divide,
    is_single,
    like,
    namespace,
    sum_squares,
    to_double,
    to_numpy,
)
from tenreg.numerics.cores import idle_cores, on_cores


def _effort(matrices: Array) -> float:
    """Return roughly the multiplications in decomposing a stack of matrices."""
    return prod(matrices.shape) * min(matrices.shape[-2:])


def _failures() -> tuple[type[Exception], ...]:
    """Return the errors of decompositions that do not converge."""
    torch = sys.modules.get("torch")
    return np.linalg.LinAlgError, *([torch.linalg.LinAlgError] if torch else [])


def eigh(matrices: Array) -> tuple[Array, Array]:
    """Return the eigenvalues, ascending, and eigenvectors of symmetric matrices."""
    try:
        return interruptibly(partial(namespace(matrices).linalg.eigh, matrices), _effort(matrices))
    except _failures():
        from scipy import linalg

        values, vectors = linalg.eigh(to_numpy(matrices), driver="ev")
        return like(values, matrices), like(vectors, matrices)


def svd(matrices: Array) -> tuple[Array, Array, Array]:
    """Return thin decompositions, with LAPACK's slower driver if the default one fails."""
    try:
        decompose = partial(namespace(matrices).linalg.svd, matrices, full_matrices=False)
        left, values, right = interruptibly(decompose, _effort(matrices))
    except _failures():
        from scipy import linalg

        stack = to_numpy(matrices).reshape(-1, *matrices.shape[-2:])
        parts = [linalg.svd(one, full_matrices=False, lapack_driver="gesvd") for one in stack]
        left, values, right = (
            like(np.reshape(part, (*matrices.shape[:-2], *part[0].shape)), matrices)
            for part in zip(*parts, strict=True)
        )
    return left, values, right


def inverse_root(matrix: np.ndarray) -> np.ndarray:
    """Return the inverse of the Cholesky factor, by halves, so that products do the work."""
    half = len(matrix) // 2
    if half < 24:
        return np.linalg.inv(np.linalg.cholesky(matrix))
    top = inverse_root(matrix[:half, :half])
    below = matrix[half:, :half] @ top.T
    bottom = inverse_root(matrix[half:, half:] - below @ below.T)
    return np.block([[top, np.zeros_like(below.T)], [-bottom @ below @ top, bottom]])


def singular_values(matrices: Array) -> Array:
    """Return the singular values, largest first."""
    try:
        return namespace(matrices).linalg.svdvals(matrices)
    except _failures():
        return svd(matrices)[1]


def numerical_rank(values: np.ndarray, reference: float | None = None) -> np.ndarray:
    """Count the singular values that stand clear of rounding error."""
    reference = values.max(initial=0.0) if reference is None else reference
    return np.sum(values > 1e-11 * reference, axis=-1)


def spectral_norms(matrices: Array) -> Array:
    """Return the largest singular value of each matrix."""
    xp = namespace(matrices)
    wide = to_double(matrices if matrices.shape[-2] <= matrices.shape[-1] else matrices.mT)
    return like(xp.sqrt(at_least(xp.linalg.eigvalsh(wide @ wide.mT)[..., -1], 0.0)), matrices)


def rescale_singular_values(
    matrices: Array, factor: Callable[[Array], Array], *, precise: bool = False
) -> Array:
    """Multiply singular values (largest first) by ``factor(values)``, keeping the vectors.

    Unless `precise`, they come from the smaller Gram matrix. That is faster than an SVD, but
    blurs values far below the largest.
    """
    if matrices.shape[-2] > matrices.shape[-1]:
        return rescale_singular_values(matrices.mT, factor, precise=precise).mT
    xp, wide = namespace(matrices), to_double(matrices)
    if precise:
        vectors, values, _ = svd(wide)
        factors = factor(values)
    else:
        squares, vectors = eigh(wide @ wide.mT)
        factors = xp.flip(factor(xp.sqrt(at_least(xp.flip(squares, axis=-1), 0.0))), axis=-1)
    # Rows of zeros stay exactly zero.
    vectors = vectors * xp.sign(sum_squares(wide, (wide.ndim - 1,)))
    return like(((vectors * factors[..., None, :]) @ vectors.mT) @ wide, matrices)


def shrink_singular_values(matrices: Array, levels: Array) -> Array:
    """Soft-threshold the singular values of a stack ``(count, rows, cols)``, one level each."""
    xp = namespace(matrices)
    sizes, limits = np.sqrt(to_numpy(sum_squares(matrices, (1, 2))).ravel()), to_numpy(levels)
    # The Frobenius norm bounds every singular value, so small matrices need no decomposition.
    alive = sizes > limits
    if not alive.any():
        return xp.zeros_like(matrices)
    if xp is np and not alive.all():
        result = np.zeros_like(matrices)
        result[alive] = shrink_singular_values(matrices[alive], levels[alive])
        return result
    precise = bool(np.any(sizes > (3e4 if is_single(matrices) else 1e3) * limits))

    def shrunk(some: slice) -> Array:
        level = to_double(levels)[some, None]
        return rescale_singular_values(
            matrices[some, ...],
            lambda values: divide(at_least(values - level, 0.0), values),
            precise=precise,
        )

    # A decomposition is several times slower than a product with as many multiplications.
    cost = 5 * _effort(matrices) if xp is np and idle_cores() > 1 else 0
    parts = on_cores(shrunk, len(sizes), cost)
    return parts[0] if len(parts) == 1 else xp.concat(parts)


def shrinkage_root(matrix: np.ndarray, level: float, changes: np.ndarray) -> np.ndarray:
    """Apply a root of the derivative of `shrink_singular_values` to a stack of `changes`.

    Each result is flat, and leaves out the part that touches no remaining singular vector.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return shrinkage_root(matrix.T, level, changes.mT)
    left, values, right = svd(matrix)
    shrunk = np.maximum(values - level, 0)
    rank = np.count_nonzero(shrunk)
    own, kept = values[:rank, None], shrunk[:rank, None]
    # Between the singular vectors, a change's symmetric and skew parts each have their factors.
    even = np.sqrt(np.where(shrunk > 0, 1.0, divide(kept, own - values)))
    odd, beyond = np.sqrt((kept + shrunk) / (own + values)), np.sqrt(kept / own)
    rows = left[:, :rank].T @ changes
    top, side = rows @ right.T, (changes @ right[:rank].T).mT @ left
    same, other = (even + odd) / 2, (even - odd) / 2
    rows = beyond * rows + ((same - beyond) * top + other * side) @ right
    columns = (other * top + same * side)[..., rank:]
    return np.concatenate([rows, columns], axis=2).reshape(len(changes), -1)


def truncate_singular_values(matrices: Array, ranks: np.ndarray) -> Array:
    """Return the nearest matrices of the given ranks."""
    keep = np.arange(min(matrices.shape[-2:])) < ranks[..., None]
    return rescale_singular_values(matrices, lambda values: like(keep, values))
