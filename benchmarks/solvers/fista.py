"""A stand-in where no library fits: restarted FISTA in float64, one alpha at a time."""

import numpy as np
from scipy.sparse.linalg import svds

from problem import Problem
from solvers import Prepared

_STEPS_PER_CHECK = 10


def prepare(problem: Problem, tol: float, mode: str, threads: int) -> Prepared:
    X, y = np.ascontiguousarray(problem.group_major_design()), problem.y
    n, slices = len(X), [problem.shape[axis] for axis in problem.group_major_axes()]

    def descent(coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        residual = y - X @ coef.ravel()
        return (residual @ X / n).reshape(slices), residual

    def converged(coef: np.ndarray, alpha: float) -> bool:
        direction, residual = descent(coef)
        primal = residual @ residual / (2 * n) + alpha * np.linalg.svdvals(coef).sum()
        residual /= max(1, np.linalg.svdvals(direction).max() / alpha)
        return primal - residual @ (y - residual / 2) / n <= tol * primal

    def solve() -> list[np.ndarray]:
        step = n / svds(X, k=1, tol=1e-2, return_singular_vectors=False, rng=0)[0] ** 2
        coef, path = np.zeros(slices), []
        for alpha in problem.alphas:
            ahead, streak = coef, 0
            while not converged(coef, alpha):
                for _ in range(_STEPS_PER_CHECK):
                    proposal = ahead + step * descent(ahead)[0]
                    left, values, right = np.linalg.svd(proposal, full_matrices=False)
                    new = left * np.maximum(values - step * alpha, 0)[:, None] @ right
                    streak = 0 if np.vdot(ahead - new, new - coef) > 0 else streak + 1
                    coef, ahead = new, new + streak / (streak + 3) * (new - coef)
            path.append(coef)
        return path

    return solve, lambda path: {"coefs": problem.from_group_major(np.array(path))}
