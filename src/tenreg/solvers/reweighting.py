"""Newton's method for groups that span many responses.

A sum of Euclidean norms is a ridge with the best variance for each group. Given the variances
``v``, all responses are fitted by one system over the samples: the residual is
``R = (I + X diag(v) X')^-1 Y``, and the coefficients are ``diag(v) X' R``. The right variances are
those at which each group of ``X' R`` is as long as its share of alpha.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import repeat
from math import prod

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from tenreg.losses.base import pick
from tenreg.losses.squared import SquaredLoss
from tenreg.solvers.iterate import Iterates, Method
from tenreg.solvers.regularizer import NormTerm
from tenreg.solvers.smooth import Smooth
from tenreg.solvers.splitting import weighted_rows
from tenreg.solvers.working_set import WorkingSet


def reweighting_cost(working: WorkingSet) -> float:
    """Return how many steps of descent cost as much as a solve; infinity if it does not apply."""
    problem, ndim = working.problem, len(working.layout.shape)
    (n, w), q = working.design.shape, prod(problem.responses)
    spans_responses = all(a < len(problem.covariates) for a in working.penalty.block_axes(ndim))
    plain = problem.loss.is_plain and not working.quadratic and working.design.offers_blocks
    fits = 8 * (3 * w * w + 3 * n * n + 2 * n * w) <= problem.memory / 2
    if not (q > 1 and plain and spans_responses and fits and working.has_runs()):
        return np.inf
    # In multiplications. From a warm start, one Newton step between two fits is enough as a rule.
    fit = n * n * (w / 2 + 2 * n + 2 * q) + n * w * q
    hessian = n * n * w + w * w * (n + q + 300) / 2
    descent_step = w * q * (min(2 * n, w) + 150) + 2e6
    return 1.2 * (2 * fit + hessian + 4e7) / descent_step


class Reweighting(Method):
    """Runs `_newton` on each problem. The smooth part is plain least squares."""

    per_problem = ("runs", "coef", "correlation", "curvature")

    def __init__(
        self, smooth: Smooth, norm: NormTerm, start: Iterates, working: WorkingSet
    ) -> None:
        self.smooth, self.regularizer, self.curvature = smooth, norm, start.curvature
        dtype, size, loss = smooth.reference.dtype, working.run_length(), working.problem.loss
        assert isinstance(loss, SquaredLoss)
        self.coef = start.coef.astype(dtype)
        blocks = self.coef.reshape(len(self.coef), smooth.width // size, -1)
        lengths = np.sqrt(np.vecdot(blocks, blocks), dtype=float)
        unit = np.zeros_like(blocks)
        unit[..., 0] = 1
        costs = norm.block_costs(unit.reshape(self.coef.shape))
        self.runs = np.empty(len(costs), dtype=object)
        for at, fold in enumerate(smooth.folds):
            rows, X = weighted_rows(working.design, loss, fold)
            if working.multiplier is not None:
                X *= pick(working.multiplier, smooth.folds[[at]])[..., 0]
            data = X.astype(dtype), loss.target_image[fold, rows].astype(dtype)
            self.runs[at] = _newton(*data, costs[at], lengths[at] / costs[at])

    def step(self) -> None:
        self.coef, self.correlation = map(np.stack, zip(*map(next, self.runs), strict=True))
        self.point, self.lengths = self.coef, np.zeros(len(self.coef))

    def gaps(self, tol: np.ndarray) -> np.ndarray:
        # Image and correlation add up to a constant, so the map between them is its own inverse.
        image = self.smooth.correlation(self.coef, self.correlation)
        return self.regularizer.gaps(self.smooth, self.coef, image, self.correlation)

    def steps_to_check(self) -> float:
        return 1


def _newton(
    X: np.ndarray, Y: np.ndarray, costs: np.ndarray, variances: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield ever better coefficients, and minus the gradient there, without end."""
    size, best, lowest = X.shape[1] // len(costs), variances, np.inf
    found: tuple[np.ndarray, np.ndarray] | None = None
    # Where the system is too ill-conditioned to factor, the turn runs out and descent takes over.
    with suppress(np.linalg.LinAlgError):
        while True:
            by_column = np.repeat(variances, size).astype(X.dtype)
            scaled = X * np.sqrt(by_column)
            system = scaled @ scaled.T
            system.flat[:: len(X) + 1] += 1
            root = _inverse_root(system)
            half = root @ Y
            objective = np.vecdot(half, half).sum(dtype=float) + costs**2 @ variances
            if found and not objective <= lowest * (1 + 100 * np.finfo(X.dtype).eps):
                variances = best + 0.3 * (variances - best)
                yield found
                continue
            best, lowest, correlation = variances, objective, X.T @ (root.T @ half)
            yield (found := (by_column[:, None] * correlation, correlation))
            variances = _next_variances(root @ X, correlation, costs, variances)
    yield from repeat(found or (np.zeros((X.shape[1], Y.shape[1]), X.dtype), X.T @ Y))


def _next_variances(
    whitened: np.ndarray, correlation: np.ndarray, costs: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """Take a Newton step toward ``costs / lengths = 1``, which is linear for a lone column."""
    blocks = correlation.reshape(len(costs), -1)
    lengths = np.sqrt(np.vecdot(blocks, blocks))
    free = np.flatnonzero(((variances > 0) | (lengths > costs)) & (lengths > 0))
    count, size = len(free), len(correlation) // len(costs)
    units = (blocks[free] / lengths[free, None]).reshape(count * size, correlation.shape[1])
    whitened = whitened.reshape(len(whitened), len(costs), size)[:, free].reshape(len(whitened), -1)
    hessian = whitened.T @ whitened
    hessian *= units @ units.T
    if size > 1:
        hessian = hessian.reshape(count, size, count, size).sum(axis=(1, 3))
    excess, diagonal = (lengths - costs)[free].astype(hessian.dtype), hessian.diagonal()
    # A group that would reach zero on its own goes there, and the others allow for that.
    now = (variances * costs)[free].astype(hessian.dtype)
    moving = now * diagonal > -0.3 * excess
    excess += hessian @ (now * ~moving)
    unit = moving / np.sqrt(diagonal)
    system = LinearOperator(
        (count, count), lambda v: unit * (hessian @ (unit * v)), dtype=now.dtype
    )
    change = unit * cg(system, unit * excess, rtol=3e-3, maxiter=100)[0]
    result = np.zeros_like(variances)
    result[free] = moving * np.maximum(variances[free] + change / costs[free], 0)
    return result


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    """Return the inverse of the Cholesky factor, by halves, so that products do the work."""
    half = len(matrix) // 2
    if half < 24:
        return np.linalg.inv(np.linalg.cholesky(matrix))
    top = _inverse_root(matrix[:half, :half])
    below = matrix[half:, :half] @ top.T
    bottom = _inverse_root(matrix[half:, half:] - below @ below.T)
    return np.block([[top, np.zeros_like(below.T)], [-bottom @ below @ top, bottom]])
