"""adelie's group lasso: one path per response, or per fold."""

from typing import Any

import adelie as ad
import numpy as np

from problem import Arrays, Problem
from solvers import Prepared


def prepare(problem: Problem, tol: float, mode: str, threads: int) -> Prepared:
    X = np.asfortranarray(problem.group_major_design())
    n, p = X.shape
    responses = np.ascontiguousarray(problem.y.reshape(n, -1).T, dtype=float)
    n_groups = problem.n_covariate_groups()
    options = {
        "groups": np.arange(0, p, p // n_groups),
        "penalty": np.ones(n_groups),
        "lmda_path": problem.alphas,
        "tol": tol,
        "max_iters": 10**8,
        "early_exit": False,
        "n_threads": threads,
        "progress_bar": False,
    }
    family = ad.glm.gaussian
    if problem.is_logistic:
        family, options["irls_tol"] = ad.glm.binomial, tol
    if problem.folds:
        return _prepare_folds(problem, X, options)

    def solve() -> list[Any]:
        if mode == "covariance":
            gram = ad.matrix.dense((X.T @ X / n).T, method="cov", n_threads=threads)
            return [ad.gaussian_cov(gram, v, **options).betas for v in responses @ X / n]
        design = ad.matrix.dense(X, n_threads=threads)
        return [ad.grpnet(design, family(y), intercept=False, **options).betas for y in responses]

    def collect(paths: list[Any]) -> Arrays:
        return {"coefs": problem.from_group_major(np.stack([b.toarray() for b in paths], axis=-1))}

    return solve, collect


def _prepare_folds(problem: Problem, X: np.ndarray, options: dict[str, Any]) -> Prepared:
    y = problem.y
    # Copies of the training rows are faster for adelie than zero weights, and are not timed.
    folds = [
        (np.asfortranarray(X[train]), y[train], np.asfortranarray(X[test]), y[test])
        for train, test in problem.splits()
    ]

    def solve() -> tuple[Any, ...]:
        paths, errors = [], []
        for X_train, y_train, X_test, y_test in folds:
            state = ad.grpnet(X_train, ad.glm.gaussian(y_train), **options)
            paths.append(state.betas)
            predictions = paths[-1] @ X_test.T + state.intercepts[:, None]
            errors.append(np.square(predictions - y_test).mean(axis=1))
        down_to_best = problem.alphas[: np.mean(errors, axis=0).argmin() + 1]
        final = ad.grpnet(X, ad.glm.gaussian(y), **options | {"lmda_path": down_to_best})
        return final.betas, down_to_best[-1], paths, errors

    def collect(answer: tuple[Any, ...]) -> Arrays:
        final, best_alpha, paths, errors = answer
        return {
            "coefs": problem.from_group_major(final.toarray()[-1]),
            "best_alpha": np.array(best_alpha),
            "errors": np.transpose(errors),
            "fold_coefs": np.stack([problem.from_group_major(b.toarray()) for b in paths]),
        }

    return solve, collect
