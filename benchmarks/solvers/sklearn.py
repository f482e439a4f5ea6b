"""scikit-learn's coordinate descent: the multi-task lasso path, or one lasso fit."""

import numpy as np
from sklearn.linear_model import Lasso, lasso_path

from problem import Problem
from solvers import Prepared


def prepare(problem: Problem, tol: float, mode: str, threads: int) -> Prepared:
    X = np.asfortranarray(problem.group_major_design(), dtype=mode)
    if len(problem.alphas) == 1:
        model, y = Lasso(alpha=problem.alphas[0], tol=tol), problem.y.astype(mode)
        return (
            lambda: model.fit(X, y),
            lambda fitted: {"coefs": problem.from_group_major(fitted.coef_)},
        )
    Y = np.asfortranarray(problem.y.reshape(len(X), -1), dtype=mode)
    return (
        lambda: lasso_path(X, Y, alphas=problem.alphas, tol=tol, max_iter=10**5, copy_X=False),
        lambda path: {"coefs": problem.from_group_major(path[1].T)},
    )
