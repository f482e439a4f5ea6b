"""SPAMS's proximal gradient for the nuclear norm of one matrix, warm-started along the path."""

import numpy as np
import spams

from problem import Problem
from solvers import Prepared


def prepare(problem: Problem, tol: float, mode: str, threads: int) -> Prepared:
    X, y = np.asfortranarray(problem.group_major_design()), np.asfortranarray(problem.y[:, None])
    n, p = X.shape
    stepping = {"fista": {}, "barzilai-borwein": {"ista": True, "linesearch_mode": 2}}[mode]

    def solve() -> list[np.ndarray]:
        path = [np.zeros((p, 1), order="F")]
        for alpha in problem.alphas:
            coef = spams.fistaFlat(
                y,
                X,
                path[-1],
                loss="square",
                regul="trace-norm-vec",
                size_group=problem.shape[1],
                lambda1=n * alpha,
                L0=float(n),  # The curvature along one column: backtracking need not start at 1.
                tol=tol,
                it0=5,
                max_it=10**5,
                numThreads=threads,
                **stepping,
            )
            path.append(coef)
        return path[1:]

    return solve, lambda path: {"coefs": problem.from_group_major(np.array(path))}
