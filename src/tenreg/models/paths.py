"""The whole regularization path, and where it begins."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tenreg.models.base import checked_settings, warn_if_unconverged
from tenreg.models.data import prepare
from tenreg.penalties import Penalty
from tenreg.progress import Progress
from tenreg.selection.condensing import condensed, pose_safely
from tenreg.selection.grids import geometric, given_alphas, is_count
from tenreg.selection.study import Choice, Study
from tenreg.solvers.path import alpha_tops, follow_path
from tenreg.solvers.problem import Problem


@dataclass(frozen=True, eq=False)
class Path:
    """Fits along descending `alphas`. Each array has one entry per alpha on its first axis."""

    alphas: np.ndarray
    coefs: np.ndarray
    intercepts: np.ndarray
    dual_gaps: np.ndarray
    n_iters: np.ndarray
    penalty: Penalty


def _posed(study: Study, penalty: Any, ridge: Any, owner: str) -> tuple[Problem, Penalty]:
    problem, resolved = study.pose(Choice(penalty, ridge))
    if resolved is None:
        raise ValueError(f"{owner} needs a penalty; without one, alpha has no effect.")
    return problem, resolved


def alpha_max(
    X: Any,
    y: Any,
    penalty: Penalty,
    *,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    classify: bool = False,
    **options: Any,
) -> float:
    """Return the smallest alpha at which every penalized coefficient is zero.

    With `classify`, y holds classes and the loss is logistic. The `options` are those of
    `regularization_path`.
    """
    data = prepare(
        X,
        y,
        owner="alpha_max",
        fit_intercept=fit_intercept,
        sample_weight=sample_weight,
        classify=classify,
        **options,
    )
    return float(alpha_tops(*_posed(data.study, penalty, 0.0, "alpha_max"))[0])


def regularization_path(
    X: Any,
    y: Any,
    penalty: Penalty,
    *,
    alphas: Any = 50,
    eps: float = 1e-3,
    ridge: Any = 0.0,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    tol: float = 1e-4,
    max_iter: int = 10_000,
    classify: bool = False,
    verbose: bool | None = None,
    **options: Any,
) -> Path:
    """Fit at many alphas, which is much faster than one at a time.

    Parameters that are not listed here are those of `TensorRegression`.

    Parameters
    ----------
    alphas : int or array, default 50
        The values, or how many to space geometrically from `alpha_max` to `eps` times that.
    eps : float, default 0.001
    classify : bool, default False
        Treat y as classes, with the logistic loss.
    **options
        `mask`, `sample_shape`, `max_memory` or `device`.
    """
    settings = checked_settings(tol, max_iter)
    options |= {
        "fit_intercept": fit_intercept,
        "sample_weight": sample_weight,
        "classify": classify,
    }
    original = prepare(X, y, owner="regularization_path", **options).study
    study = condensed(original, alphas if is_count(alphas) else np.size(alphas), settings.tol)
    problem, resolved = _posed(study, penalty, ridge, "regularization_path")
    if is_count(alphas):
        grid = geometric(float(alpha_tops(problem, resolved)[0]), alphas, eps)
    else:
        grid = given_alphas(alphas)
    count = len(grid)
    if study is not original:
        problem = pose_safely(study, original, Choice(penalty, ridge), grid[-1])[0]
    path = Path(
        grid,
        np.zeros((count, *problem.shape)),
        np.zeros((count, *problem.responses)),
        np.zeros(count),
        np.zeros(count, dtype=int),
        resolved,
    )
    with Progress(verbose) as progress:
        progress.stage("Following the path", count)
        for at, solution in enumerate(follow_path(problem, resolved, grid, settings)):
            (path.coefs[at],), (free,) = problem.in_data_units(solution)
            path.intercepts[at] = free[0].reshape(problem.responses) if fit_intercept else 0.0
            path.dual_gaps[at], path.n_iters[at] = solution.gap[0], solution.n_iter[0]
            progress.advance()
    warn_if_unconverged(float(path.dual_gaps.max()), settings)
    return path
