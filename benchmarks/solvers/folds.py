"""Cross-validation for a peer: a path per fold, then a path down to the best alpha."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from problem import Arrays, Problem
from solvers import Prepared


def cross_validated(prepare_path: Callable[..., Prepared]) -> Callable[..., Prepared]:
    """Extend to folds a ``prepare`` whose solving function can be given the alphas."""

    def prepare(problem: Problem, *settings: Any) -> Prepared:
        solve_whole, collect_whole = prepare_path(replace(problem, folds=0), *settings)
        if not problem.folds:
            return solve_whole, collect_whole
        # Centred copies of the rows are faster for a peer than zero weights, and are not timed.
        folds = []
        for train, test in problem.splits():
            X, y = (a[test] - a[train].mean(axis=0) for a in (problem.X, problem.y))
            folds.append((*prepare_path(problem.on_rows(train), *settings), X, y))

        def solve() -> tuple[Any, ...]:
            paths, errors = [], []
            for solve_fold, collect_fold, X, y in folds:
                paths.append(collect_fold(solve_fold())["coefs"])
                axes = list(range(1, X.ndim))
                residuals = np.moveaxis(np.tensordot(X, paths[-1], (axes, axes)), 1, 0) - y
                errors.append(np.square(residuals).reshape(len(residuals), -1).mean(axis=1))
            down_to_best = problem.alphas[: np.mean(errors, axis=0).argmin() + 1]
            return solve_whole(down_to_best), down_to_best[-1], paths, errors

        def collect(answer: tuple[Any, ...]) -> Arrays:
            final, best_alpha, paths, errors = answer
            return {
                "coefs": collect_whole(final)["coefs"][-1:],
                "best_alpha": np.array(best_alpha),
                "errors": np.transpose(errors),
                "fold_coefs": np.stack(paths),
            }

        return solve, collect

    return prepare
