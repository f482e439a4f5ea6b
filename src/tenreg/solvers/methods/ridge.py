"""Ridge and minimum-norm least squares by one decomposition per fold."""

from collections.abc import Iterator

import numpy as np

from tenreg.interruption import checkpoint
from tenreg.losses.squared import SquaredLoss
from tenreg.numerics.arrays import inner
from tenreg.numerics.spectral import svd
from tenreg.problem.certificate import relative
from tenreg.problem.problem import Problem, Settings, Solution
from tenreg.problem.smooth import weighted_rows
from tenreg.solvers import costs
from tenreg.solvers.methods.eigenbasis import Eigenbasis, EigenRidge, split_free


def applies(problem: Problem, ridges: np.ndarray) -> bool:
    """Say whether to solve for these ridges directly."""
    loss = problem.loss
    if not problem.quadratic.is_scalar or (problem.subspace and not problem.subspace.is_linear):
        return False
    if not loss.is_quadratic:
        held = ridges.min() + problem.quadratic.floor > 0 and problem.subspace is None
        return held and len(loss.free) == 1 and costs.has_eigenbases(problem)
    if problem.subspace is not None and problem.loss.targets.shape[1] > 1:
        return False
    rows, columns = problem.design.shape
    decompositions = problem.n_folds * (
        1 if problem.loss.is_plain else problem.loss.targets.shape[1]
    )
    if 8 * (decompositions + 3) * rows * columns > 2 * problem.memory:
        return False
    return ridges.min() + problem.quadratic.floor == 0 or costs.ridge_is_direct(
        problem, decompositions
    )


def ridge_path(problem: Problem, ridges: np.ndarray, settings: Settings) -> Iterator[Solution]:
    """Yield the solution at each ridge, added to the problem's own."""
    if isinstance(problem.loss, SquaredLoss):
        return _least_squares(problem, problem.loss, ridges)
    return _on_components(problem, ridges, settings)


def _on_components(problem: Problem, ridges: np.ndarray, settings: Settings) -> Iterator[Solution]:
    loss, folds = problem.loss, np.arange(problem.n_folds)
    matrix, bases = problem.design.rows(np.arange(problem.design.shape[0])), []
    for fold in folds.tolist():
        scales = 1.0 if problem.multiplier is None else problem.multiplier[fold, :, 0]
        bases.append(
            Eigenbasis.of(*split_free(matrix * scales, loss, fold), loss.folds.shares[fold])
        )
    solver, totals = EigenRidge(bases, loss), ridges + problem.quadratic.floor
    path = solver.path(totals, settings.tol * 1e-2, settings.max_iter)
    for extra, ridge, own in zip(ridges, totals, path, strict=True):
        coef = np.stack([basis.to_coef(part) for basis, part in zip(bases, own, strict=True)])
        value, correlation = problem.smooth(folds).evaluate(coef)
        correlation, value = correlation - extra * coef, value + extra * inner(coef, coef) / 2
        gap = relative(inner(correlation, correlation) / (2 * ridge), value, problem.empty[0])
        steps, states = np.full(len(folds), solver.steps), [None] * len(folds)
        yield Solution(extra, coef, *problem.complete(coef, folds), gap, steps, states)


def _least_squares(problem: Problem, loss: SquaredLoss, ridges: np.ndarray) -> Iterator[Solution]:
    folds = np.arange(problem.n_folds)
    count = loss.targets.shape[1]
    groups = [slice(0, count)] if loss.is_plain else [slice(k, k + 1) for k in range(count)]
    parts = []
    for fold in range(len(folds)):
        checkpoint()
        for group in groups:
            rows, matrix = weighted_rows(
                problem.design, loss, fold, problem.multiplier, group.start
            )
            left, values, right = svd(matrix := problem.confine(matrix))
            keep = values > max(matrix.shape) * np.finfo(float).eps * values.max(initial=0.0)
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
        correlation = problem.on_host(
            problem.design.adjoint, loss.weights * (loss.targets - predictions)
        )
        correlation = (
            correlation * (1.0 if problem.multiplier is None else problem.multiplier) - ridge * coef
        )
        for fold, group, vectors, values, _ in parts:
            gap[fold] += (
                np.sum((vectors.T @ correlation[fold, :, group]) ** 2 / (values**2 + ridge)) / 2
            )
        size = loss.values(predictions) + ridge * np.sum(coef**2, axis=(1, 2)) / 2
        # Where y is constant, the fit is zero and the rest is rounding.
        gap = relative(gap, size, problem.empty[0]) * (problem.empty[0] > 0)
        yield Solution(
            extra,
            coef,
            free,
            predictions,
            gap,
            np.ones(len(folds), int),
            [None] * len(folds),
        )
