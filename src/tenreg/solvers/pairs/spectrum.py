"""The spectral norm of a large sparse matrix: estimated from below, proved from above."""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from tenreg.interruption import checkpoint, interruptibly

# A proof holds the Gram matrix of the shorter side: 0.5 GB at this length.
MAX_PROVABLE_SIDE = 8000
# Below this length the exact eigenvalue is cheap enough to skip the Cholesky test.
MAX_EXACT_SIDE = 500
ROWS_PER_PIECE = 256


def leading_direction(
    matrix: sparse.csr_array, known: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the top right singular vector outside the orthonormal columns of ``known``.

    Near a solution the gradient has one singular value at the threshold for each fitted
    component. Lanczos iteration would crawl through that cluster, so it is projected out.
    """
    size = matrix.shape[1]
    # ARPACK's tolerance turns absolute for tiny eigenvalues, so units are divided out.
    scaled = matrix / (np.abs(matrix.data).max() or 1.0)
    transposed = scaled.T

    def shifted_gram(vector: np.ndarray) -> np.ndarray:
        image = transposed @ (scaled @ (vector - known @ (known.T @ vector)))
        # The shift moves no eigenvector and keeps a zero matrix from stopping ARPACK.
        return image - known @ (known.T @ image) + vector

    operator = LinearOperator((size, size), matvec=shifted_gram, dtype=float)
    start = rng.standard_normal(size)
    return eigsh(operator, k=1, which="LA", v0=start, ncv=min(size, 30), tol=1e-8)[1]


def prove_norm(matrix: sparse.csr_array, guess: float, insist: bool = True) -> float:
    """Return an upper bound on the spectral norm: ``guess`` if it holds, or the exact value.

    That of a large matrix costs far more than the test, so it is infinity unless told to `insist`.
    """
    wide = matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T.tocsr()
    side = wide.shape[0]
    if side > MAX_EXACT_SIDE and _is_below(wide, guess):
        return guess
    if side > MAX_EXACT_SIDE and not insist:
        return np.inf
    gram = _gram(wide)
    return float(np.sqrt(max(interruptibly(lambda: np.linalg.eigvalsh(gram), side**3)[-1], 0.0)))


def _is_below(wide: sparse.csr_array, bound: float) -> bool:
    """Test the bound: it holds exactly when ``bound**2 - Gram`` has a Cholesky factor.

    The upper factor overwrites that matrix in pieces, between which Ctrl-C is heard.
    """
    # Rows that share no column have a diagonal block, so their Schur complement stays sparse.
    is_apart = _disjoint_rows(wide)
    apart, rest = wide[is_apart], wide[~is_apart]
    room = bound**2 - apart.power(2).sum(axis=1)
    if room.min() <= 0:
        return False
    margin = _gram(sparse.hstack([rest, rest @ apart.T * room**-0.5], format="csr"))
    margin *= -1
    margin[np.diag_indices_from(margin)] += bound**2
    for start in range(0, len(margin), ROWS_PER_PIECE):
        checkpoint()
        piece = slice(start, start + ROWS_PER_PIECE)
        rows = margin[piece, start:] - margin[:start, piece].T @ margin[:start, start:]
        try:
            corner = linalg.cholesky(rows[:, : len(rows)], lower=True, check_finite=False)
        except linalg.LinAlgError:
            return False
        margin[piece, start:] = linalg.solve_triangular(corner, rows, lower=True)
    return True


def _disjoint_rows(matrix: sparse.csr_array) -> np.ndarray:
    """Mark rows of which no two have an entry in the same column, the shortest first."""
    chosen, is_taken = np.zeros(matrix.shape[0], dtype=bool), np.zeros(matrix.shape[1], dtype=bool)
    for row in np.argsort(np.diff(matrix.indptr), kind="stable"):
        columns = matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]
        if not is_taken[columns].any():
            chosen[row] = is_taken[columns] = True
    return chosen


def _gram(wide: sparse.csr_array) -> np.ndarray:
    side = wide.shape[0]
    tall = wide.T.tocsr()
    gram = np.empty((side, side))
    for start in range(0, side, ROWS_PER_PIECE):
        piece = slice(start, start + ROWS_PER_PIECE)
        gram[piece] = (wide[piece] @ tall).toarray()
    return gram
