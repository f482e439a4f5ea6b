"""The whole regularization path, and where it begins."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tenreg.inference.scale import with_pilot_scale
from tenreg.models.inputs.data import Data, loss_type_for, prepare, warn_if_filled
from tenreg.models.inputs.settings import checked_settings, warn_if_unconverged
from tenreg.models.tensor.single import with_scaling
from tenreg.numerics.memory import check_memory
from tenreg.penalties import Penalty
from tenreg.problem.condensing import condensed, problem_at
from tenreg.problem.dataset import Choice, Dataset
from tenreg.progress import Progress
from tenreg.selection.grids import geometric, given_alphas, is_count
from tenreg.solvers.path import fold_alpha_max, follow_path


@dataclass(frozen=True, eq=False)
class Path:
    """Fits along descending `alphas`. Each array has one entry per alpha on its first axis.

    `confounder_coefs` has one row for each of `confounder_names` on its second. `scale` is the
    noise level of Huber's loss, and None for the others.
    """

    alphas: np.ndarray
    coefs: np.ndarray
    intercepts: np.ndarray
    dual_gaps: np.ndarray
    n_iters: np.ndarray
    penalty: Penalty
    confounder_coefs: np.ndarray
    confounder_names: list[str]
    scale: Any = None


def _read(
    X: Any,
    y: Any,
    penalty: Penalty,
    owner: str,
    *,
    classify: bool,
    loss: Any,
    ridge: Any = 0.0,
    standardize: bool = False,
    scale_responses: bool = False,
    smooth: Any = None,
    **options: Any,
) -> tuple[Data, Choice]:
    if penalty is None:
        raise ValueError(f"{owner} needs a penalty; without one, alpha has no effect.")
    data = prepare(X, y, owner=owner, loss_type=loss_type_for(y, bool(classify), loss), **options)
    data = replace(data, dataset=with_pilot_scale(data.dataset, penalty, seed=0))
    warn_if_filled(data.n_filled)
    choice = Choice(penalty, ridge, False, smooth)
    return data, with_scaling(data.dataset, choice, standardize, scale_responses, pivotal=False)


def _alpha_max(dataset: Dataset, choice: Choice) -> float:
    problem, penalty = dataset.problem(choice)
    assert penalty is not None
    return float(fold_alpha_max(problem, penalty)[0])


def alpha_max(
    X: Any,
    y: Any,
    penalty: Penalty,
    *,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    classify: bool = False,
    loss: Any = "squared",
    **options: Any,
) -> float:
    """Return the smallest alpha at which every penalized coefficient is zero.

    With `classify`, y holds classes and the loss is logistic. The `options` are those of
    `regularization_path`.
    """
    options |= {"fit_intercept": fit_intercept, "sample_weight": sample_weight}
    data, choice = _read(X, y, penalty, "alpha_max", classify=classify, loss=loss, **options)
    return _alpha_max(data.dataset, choice)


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
    loss: Any = "squared",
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
        `confounders`, `offset`, `huber_scale`, `standardize`, `scale_per`, `scale_responses`,
        `smooth`, `mask`, `sample_shape`, `unpenalized`, `max_memory` or `device`.
    """
    settings = checked_settings(tol, max_iter)
    options |= {"fit_intercept": fit_intercept, "sample_weight": sample_weight, "ridge": ridge}
    data, choice = _read(
        X, y, penalty, "regularization_path", classify=classify, loss=loss, **options
    )
    dataset = condensed(data.dataset, alphas if is_count(alphas) else np.size(alphas), settings.tol)
    grid = (
        geometric(_alpha_max(dataset, choice), alphas, eps)
        if is_count(alphas)
        else given_alphas(alphas)
    )
    (problem, resolved), count, names = (
        problem_at(dataset, choice, grid[-1]),
        len(grid),
        data.schema.free_terms,
    )
    assert resolved is not None
    check_memory((count, *problem.shape), 8, work=f"A path of {count} alphas")
    path = Path(
        grid,
        np.zeros((count, *problem.shape)),
        np.zeros((count, *problem.responses)),
        np.zeros(count),
        np.zeros(count, dtype=int),
        resolved,
        np.zeros((count, len(names), *problem.responses)),
        names,
        problem.loss.scale_as(problem.responses),
    )
    with Progress(verbose) as progress:
        progress.stage("Following the path", count)
        for at, solution in enumerate(follow_path(problem, resolved, grid, settings)):
            (coef,), (free,) = problem.in_data_units(solution)
            path.coefs[at] = data.schema.masked(coef)
            path.confounder_coefs[at].flat = free[int(dataset.centred) :]
            path.intercepts[at] = free[0].reshape(problem.responses) if dataset.centred else 0.0
            path.dual_gaps[at], path.n_iters[at] = solution.gap[0], solution.n_iter[0]
            progress.advance()
    warn_if_unconverged(float(path.dual_gaps.max()), settings)
    return path
