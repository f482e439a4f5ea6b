"""SPAMS's proximal gradient for the nuclear norm of one matrix, warm-started along the path.

The mode is a way to choose steps, with +gram to work on the Gram matrix.
"""

import numpy as np
import spams

from problem import Problem
from solvers import Prepared
from solvers.folds import cross_validated

_STEPPING = {"fista": {}, "barzilai-borwein": {"ista": True, "linesearch_mode": 2}}


@cross_validated
def prepare(problem: Problem, tol: float, mode: str, threads: int) -> Prepared:
    X = np.asfortranarray(problem.group_major_design())
    n, p = X.shape
    y = np.asfortranarray(problem.y.reshape(n, -1))
    stepping, _, gram = mode.partition("+")

    def solve(alphas: np.ndarray = problem.alphas) -> list[np.ndarray]:
        path = [np.zeros((p, y.shape[1]), order="F")]
        for alpha in alphas:
            coef = spams.fistaFlat(
                y,
                X,
                path[-1],
                loss="square",
                regul="trace-norm-vec" if problem.y.ndim == 1 else "trace-norm",
                size_group=problem.shape[1],
                lambda1=n * alpha,
                L0=float(n),  # The curvature along one column: backtracking need not start at 1.
                tol=tol,
                it0=5,
                max_it=10**5,
                numThreads=threads,
                compute_gram=bool(gram),
                **_STEPPING[stepping],
            )
            path.append(coef)
        return path[1:]

    return solve, lambda path: {"coefs": problem.from_group_major(np.array(path))}
