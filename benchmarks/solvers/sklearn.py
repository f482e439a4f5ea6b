"""scikit-learn's coordinate descent: the lasso or the multi-task lasso, for each block.

The mode is a dtype, with +gram to work on the Gram matrix.
"""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, lasso_path

from problem import Arrays, Problem
from solvers import Prepared
from solvers.folds import cross_validated

_MAX_ITER = 10**5

# The referee judges convergence.
warnings.simplefilter("ignore", ConvergenceWarning)


@cross_validated
def prepare(problem: Problem, tol: float, mode: str, threads: int) -> Prepared:
    dtype, _, gram = mode.partition("+")
    X = np.asfortranarray(problem.group_major_design(), dtype=dtype)
    if len(problem.alphas) == 1 and problem.y.ndim == 1:
        model = Lasso(problem.alphas[0], tol=tol, precompute=bool(gram), max_iter=_MAX_ITER)
        y = problem.y.astype(dtype)
        return (
            lambda: model.fit(X, y),
            lambda fitted: {"coefs": problem.from_group_major(fitted.coef_)},
        )
    blocks = problem.response_blocks()
    width = blocks.shape[2]
    responses = [np.asfortranarray(y if width > 1 else y[:, 0], dtype=dtype) for y in blocks]
    options = {"tol": tol, "max_iter": _MAX_ITER, "copy_X": False, "check_input": False}

    def solve(alphas: np.ndarray = problem.alphas) -> list[np.ndarray]:
        given = options | {"alphas": alphas, "precompute": X.T @ X if gram else False}
        return [lasso_path(X, y, Xy=y @ X if gram else None, **given)[1] for y in responses]

    def collect(paths: list[np.ndarray]) -> Arrays:
        coefs = np.stack([path.T.reshape(-1, X.shape[1], width) for path in paths], axis=2)
        return {"coefs": problem.from_group_major(coefs)}

    return solve, collect
