"""Judges solutions from their coefficients alone, in float64. It shares no code with a solver."""

from dataclasses import replace
from math import prod

import numpy as np
from scipy.special import kl_div, xlogy

from problem import Arrays, Problem


def alpha_max(problem: Problem) -> float:
    """The smallest alpha with a zero solution; for the overlapped norm, a close upper bound."""
    y = problem.y
    if problem.loss != "squared":
        y = np.subtract(*_counts(problem, np.zeros(len(y)))[:2])
    gradient = np.tensordot(problem.X, y, (0, 0)) / len(problem.X)
    if problem.penalty == "overlapped":
        return gradient.ndim / sum(1 / np.linalg.norm(m, 2) for m in _unfoldings(gradient))
    return _dual_norm(problem, gradient)


def objectives(problem: Problem, coefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each alpha's objective, and a lower bound on its minimum."""
    if coefs.shape != (len(problem.alphas), *problem.shape):
        raise RuntimeError(f"expected one {problem.shape} tensor per alpha, got {coefs.shape}")
    coefs = coefs.astype(np.float64)
    n, covariate_axes = len(problem.X), list(range(1, problem.X.ndim))
    fitted = np.moveaxis(np.tensordot(problem.X, coefs, (covariate_axes, covariate_axes)), 1, 0)
    if problem.is_logistic:
        return _logistic_objectives(problem, coefs, fitted)
    if problem.loss != "squared":
        return _count_objectives(problem, coefs, fitted)
    residuals = problem.y - fitted
    gradients = np.moveaxis(np.tensordot(problem.X, residuals, (0, 1)), len(covariate_axes), 0) / n
    primal, dual = [], []
    for alpha, coef, residual, gradient in zip(
        problem.alphas, coefs, residuals, gradients, strict=True
    ):
        primal.append(np.vdot(residual, residual) / (2 * n) + alpha * _norm(problem, coef))
        if problem.penalty == "overlapped":
            dual.append(_overlapped_lower_bound(problem, alpha))
        else:
            dual.append(_dual_value(problem.y, residual, _dual_norm(problem, gradient) / alpha))
    return np.array(primal), np.array(dual)


def _logistic_objectives(
    problem: Problem, coefs: np.ndarray, logits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    primal, dual = [], []
    for alpha, coef, logit in zip(problem.alphas, coefs, logits, strict=True):
        margin = np.where(problem.y, logit, -logit)
        missed = 1 / (1 + np.exp(margin))
        gradient = np.tensordot(np.where(problem.y, missed, -missed), problem.X, 1) / len(margin)
        missed /= max(1.0, _dual_norm(problem, gradient) / alpha)
        primal.append(np.logaddexp(0, -margin).mean() + alpha * _norm(problem, coef))
        dual.append(-np.mean(missed * np.log(missed) + (1 - missed) * np.log1p(-missed)))
    return np.array(primal), np.array(dual)


def _counts(problem: Problem, f: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The observed and the expected counts, and the loss, which is zero for a perfect fit."""
    if problem.loss == "poisson":
        return problem.y, np.exp(f), kl_div(problem.y, np.exp(f)).mean()
    order, expected = np.argsort(problem.y[:, 1]), np.empty(len(f))
    events, at_risk = problem.y[order, 0], np.exp(f[order])[::-1].cumsum()[::-1]
    expected[order] = np.exp(f[order]) * np.cumsum(events / at_risk)
    return problem.y[:, 0], expected, np.mean(events * (np.log(at_risk) - f[order]))


def _count_objectives(
    problem: Problem, coefs: np.ndarray, fitted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    primal, dual = [], []
    for alpha, coef, f in zip(problem.alphas, coefs, fitted, strict=True):
        y, expected, loss = _counts(problem, f)
        gradient = np.tensordot(y - expected, problem.X, 1) / len(y)
        means = y + (expected - y) / max(1.0, _dual_norm(problem, gradient) / alpha)
        conjugate = np.sum(xlogy(means, means) - xlogy(y, y) - means + y)
        if problem.loss == "cox":
            # The conjugate picks its own hazard, one event after another.
            order = np.argsort(problem.y[:, 1])
            carried = (np.cumsum((y - means)[order]) - (y - means)[order])[y[order] > 0].clip(0)
            conjugate += np.sum(xlogy(carried, carried) - xlogy(carried + 1, carried + 1))
        primal.append(loss + alpha * _norm(problem, coef))
        dual.append(-conjugate / len(y))
    return np.array(primal), np.array(dual)


def worst_gap(problem: Problem, result: Arrays) -> float:
    """The largest relative duality gap over all the fits that a solver returned."""
    fits = [(problem, result["coefs"])]
    if problem.folds:
        fits = [(replace(problem, alphas=result["best_alpha"].reshape(1)), result["coefs"])]
    if "fold_coefs" in result:
        for (train, _), coefs in zip(problem.splits(), result["fold_coefs"], strict=True):
            fits.append((problem.on_rows(train), coefs))
    bounds = [objectives(*fit) for fit in fits]
    return float(np.max([np.max(1 - dual / primal) for primal, dual in bounds]))


def _dual_value(y: np.ndarray, residual: np.ndarray, infeasibility: float) -> float:
    feasible = residual / max(1.0, infeasibility)
    return float(np.vdot(feasible, y - feasible / 2)) / len(y)


def _norm(problem: Problem, coef: np.ndarray) -> float:
    if problem.penalty == "overlapped":
        return float(np.mean([np.linalg.norm(m, "nuc") for m in _unfoldings(coef)]))
    if problem.penalty == "pairwise":
        parts = [_centre(coef.mean(axis)) for axis in range(3)]
        rebuilt = sum(np.expand_dims(part, axis) for axis, part in enumerate(parts))
        if np.linalg.norm(coef - rebuilt) > 1e-9 * np.linalg.norm(coef):
            raise RuntimeError("the solution is not a sum of doubly centred matrices")
        return sum(float(np.linalg.norm(part, "nuc")) for part in parts)
    return float(_magnitudes(problem, coef).sum())


def _dual_norm(problem: Problem, gradient: np.ndarray) -> float:
    if problem.penalty == "pairwise":
        return max(float(np.linalg.norm(_centre(gradient.sum(axis)), 2)) for axis in range(3))
    return float(_magnitudes(problem, gradient).max())


def _magnitudes(problem: Problem, tensor: np.ndarray) -> np.ndarray:
    """Group lengths or singular values: the norm is their sum, its dual their maximum."""
    within = tuple(axis for axis in range(tensor.ndim) if axis not in problem.per)
    if problem.penalty == "nuclear":
        return np.linalg.svd(np.moveaxis(tensor, within, (-2, -1)), compute_uv=False)
    return np.sqrt(np.square(tensor).sum(axis=within))


def _centre(matrix: np.ndarray) -> np.ndarray:
    return matrix - matrix.mean(axis=0) - matrix.mean(axis=1, keepdims=True) + matrix.mean()


def _unfold(tensor: np.ndarray, axis: int) -> np.ndarray:
    return np.moveaxis(tensor, axis, 0).reshape(tensor.shape[axis], -1)


def _unfoldings(tensor: np.ndarray) -> list[np.ndarray]:
    return [_unfold(tensor, axis) for axis in range(tensor.ndim)]


def _clip_spectrum(tensor: np.ndarray, axis: int, limit: float) -> np.ndarray:
    left, values, right = np.linalg.svd(_unfold(tensor, axis), full_matrices=False)
    clipped = (left * np.minimum(values, limit)) @ right
    return np.moveaxis(clipped.reshape(np.moveaxis(tensor, axis, 0).shape), 0, axis)


def _overlapped_lower_bound(problem: Problem, alpha: float) -> float:
    """A dual value from the referee's own ADMM, since this norm's dual has no closed form.

    Any split of the gradient among the unfoldings bounds the dual norm from above, so the value
    is a true lower bound wherever the iteration stops.
    """
    n, shape, order = len(problem.X), problem.shape, len(problem.shape)
    X, y = problem.X.reshape(n, -1), problem.y
    stiffness = 0.5 / order
    inverse = np.linalg.inv(X.T @ X / n + order * stiffness * np.eye(prod(shape)))
    correlation = X.T @ y / n
    copies, shares = np.zeros((2, order, *shape))
    for iteration in range(1, 5001):
        pull = (stiffness * copies - shares).sum(axis=0)
        coef = (inverse @ (correlation + pull.ravel())).reshape(shape)
        for axis in range(order):
            proposal = shares[axis] + stiffness * coef
            shares[axis] = _clip_spectrum(proposal, axis, alpha / order)
            copies[axis] = (proposal - shares[axis]) / stiffness
        if iteration % 25 == 0:
            residual = y - X @ coef.ravel()
            split = shares + ((X.T @ residual / n).reshape(shape) - shares.sum(axis=0)) / order
            largest = max(float(np.linalg.norm(_unfold(split[k], k), 2)) for k in range(order))
            dual = _dual_value(y, residual, order * largest / alpha)
            if dual > (1 - 1e-10) * (residual @ residual / (2 * n) + alpha * _norm(problem, coef)):
                break
    return dual
