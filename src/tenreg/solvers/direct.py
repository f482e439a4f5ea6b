"""Ridge and minimum-norm least squares by one decomposition per fold."""

from collections.abc import Iterator

import numpy as np

from tenreg.interruption import checkpoint
from tenreg.losses.base import pick
from tenreg.losses.squared import SquaredLoss
from tenreg.numerics.spectral import svd
from tenreg.solvers.certificate import relative
from tenreg.solvers.problem import Problem, Solution
from tenreg.solvers.splitting import weighted_rows

# Above this many multiplications, batched descent is faster than decomposing.
DECOMPOSITION_BUDGET = 1.5e9


def suits(problem: Problem, ridges: np.ndarray) -> bool:
    """Say whether to solve for these ridges directly."""
    if not (problem.loss.is_quadratic and problem.quadratic.is_scalar):
        return False
    if problem.subspace is not None and problem.loss.targets.shape[1] > 1:
        return False
    rows, columns = problem.design.shape
    decompositions = problem.n_folds * (
        1 if problem.loss.is_plain else problem.loss.targets.shape[1]
    )
    if 8 * (decompositions + 3) * rows * columns > 2 * problem.memory:
        return False
    cheap = decompositions * rows * columns * min(rows, columns) <= DECOMPOSITION_BUDGET
    return cheap or ridges.min() + problem.quadratic.floor == 0


def ridge_path(problem: Problem, ridges: np.ndarray) -> Iterator[Solution]:
    """Yield the solution at each ridge, added to the problem's own."""
    loss, folds = problem.loss, np.arange(problem.n_folds)
    assert isinstance(loss, SquaredLoss)
    count = loss.targets.shape[1]
    groups = [slice(0, count)] if loss.is_plain else [slice(k, k + 1) for k in range(count)]
    parts = []
    for fold in range(len(folds)):
        checkpoint()
        for group in groups:
            rows, matrix = weighted_rows(problem.design, loss, fold, group.start)
            if problem.multiplier is not None:
                matrix *= pick(problem.multiplier, folds[[fold]])[..., 0]
            left, values, right = svd(matrix := problem.confine(matrix))
            keep = values > max(matrix.shape) * np.finfo(float).eps * values[0]
            along = left[:, keep].T @ loss.target_image[fold, rows, group]
            # Columns that are zero keep a coefficient of exactly zero.
            parts.append(
                (
                    fold,
                    group,
                    right[keep].T * np.reshape(matrix.any(axis=0), (-1, 1)),
                    values[keep, None],
                    along,
                )
            )
    for extra in ridges:
        ridge, coef, gap = extra + problem.quadratic.floor, problem.zeros(), np.zeros(len(folds))
        for fold, group, vectors, values, along in parts:
            coef[fold, :, group] = vectors @ (along * values / (values**2 + ridge))
        free, predictions = problem.complete(coef, folds)
        pull = problem.on_host(problem.design.adjoint, loss.weights * (loss.targets - predictions))
        pull = pull * (1.0 if problem.multiplier is None else problem.multiplier) - ridge * coef
        for fold, group, vectors, values, _ in parts:
            gap[fold] += np.sum((vectors.T @ pull[fold, :, group]) ** 2 / (values**2 + ridge)) / 2
        size = loss.values(predictions) + ridge * np.sum(coef**2, axis=(1, 2)) / 2
        gap = relative(gap, size, problem.empty[0])
        yield Solution(
            extra,
            coef,
            free,
            predictions,
            gap,
            np.ones(len(folds), int),
            [None] * len(folds),
        )
