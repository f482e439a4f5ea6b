"""The eigenvalues that decide whether ``coef[lag, source, target]`` is a stable autoregression."""

import numpy as np
from scipy.sparse.linalg import ArpackError, LinearOperator, eigs

# Up to this size, finding all eigenvalues costs less than iterating for the largest.
DENSE_EIGENVALUES = 250


def companion_eigenvalues(coef: np.ndarray) -> np.ndarray:
    """Return all eigenvalues of the companion matrix."""
    lags, n_series, _ = coef.shape
    companion = np.eye(lags * n_series, k=n_series)
    companion[:, :n_series] = coef.reshape(-1, n_series)
    return np.linalg.eigvals(companion)


def spectral_radius(coef: np.ndarray) -> float:
    """Return the largest modulus among the companion matrix's eigenvalues."""
    used = np.flatnonzero(coef.any(axis=(1, 2)))
    if not len(used):
        return 0.0
    count = coef.shape[1]
    top = coef[: used[-1] + 1].reshape(-1, count).T
    size = top.shape[1]
    if size > DENSE_EIGENVALUES:
        companion = LinearOperator(
            (size, size), lambda state: np.concatenate([top @ state, state[:-count]]), dtype=float
        )
        start = np.random.default_rng(0).standard_normal(size)
        try:
            # Asked for one eigenvalue only, Arnoldi's method can settle on a runner-up.
            largest = eigs(
                companion, 8, v0=start, ncv=60, maxiter=60, tol=1e-10, return_eigenvectors=False
            )
            return float(np.abs(largest).max())
        except ArpackError:
            pass
    return float(np.abs(companion_eigenvalues(coef[: used[-1] + 1])).max())
