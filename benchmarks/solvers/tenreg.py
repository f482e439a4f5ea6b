"""Ours: the whole public call, on the data as a user holds it.

In the mode n_jobs, cross-validation is also told to share its work among the threads.
"""

from functools import cache
from typing import Any

import numpy as np

import tenreg as tr
from problem import Arrays, Problem
from solvers import Prepared
from tenreg import TensorRegression, TensorRegressionCV, regularization_path
from tenreg.numerics import kernels


def prepare(problem: Problem, tol: float, mode: str, threads: int) -> Prepared:
    _compile()
    X, y, alphas, penalty = problem.X, problem.y, problem.alphas, _penalty(problem)
    if problem.folds:
        search = TensorRegressionCV(
            penalty,
            alphas=alphas,
            cv=problem.splits(),
            ridge=0,
            debias=False,
            standardize=False,
            tol=tol,
            n_jobs=threads if mode == "n_jobs" else None,
        )
        return lambda: search.fit(X, y), _search_result
    if len(alphas) == 1:
        model = TensorRegression(penalty, alpha=float(alphas[0]), tol=tol)
        return lambda: model.fit(X, y), lambda fitted: {"coefs": fitted.tensor_[None]}
    return (
        lambda: regularization_path(
            X,
            y,
            penalty,
            alphas=alphas,
            fit_intercept=False,
            tol=tol,
            classify=problem.is_logistic,
            loss=problem.loss,
        ),
        lambda path: {"coefs": path.coefs},
    )


@cache
def _compile() -> None:
    """Generate the machine code that a process makes on first use. A miniature is too small to."""
    for dtype in (np.float32, np.float64):
        matrix, sides = np.zeros((64, 64), dtype), np.zeros((1, 64), dtype)
        for source, factors in ((sides, None), (None, sides), (sides, sides)):
            kernels.stream(matrix, source, factors)
        kernels.stream_blocks(matrix, sides.reshape(1, 8, 8))
    for penalty in (tr.L1(), tr.Group(per=0)):
        TensorRegression(penalty, alpha=0.01).fit(np.eye(4).reshape(4, 2, 2), np.arange(4.0))


def _penalty(problem: Problem) -> Any:
    return {
        "l1": lambda: tr.L1(),
        "group": lambda: tr.Group(per=problem.per),
        "nuclear": lambda: tr.Nuclear(rows=0, cols=1),
        "overlapped": lambda: tr.OverlappedNuclear(),
        "pairwise": lambda: tr.PairwiseNuclear(),
    }[problem.penalty]()


def _search_result(search: Any) -> Arrays:
    return {
        "coefs": search.tensor_[None],
        "best_alpha": np.array(search.alpha_),
        "errors": search.mse_path_,
    }
