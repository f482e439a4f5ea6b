"""Newton's method for least squares under groups that span all responses.

A sum of Euclidean norms is a ridge with the best variance for each group. Given the variances
``v``, all responses are fitted by one system over the samples: the residual is
``R = (I + X diag(v) X')^-1 Y``, and the coefficients are ``diag(v) X' R``. The right variances are
those at which each group of ``X' R`` is as long as its share of alpha.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import repeat

import numpy as np
from scipy.optimize import nnls
from scipy.sparse.linalg import LinearOperator, cg

from tenreg.losses.squared import SquaredLoss
from tenreg.numerics.spectral import inverse_root
from tenreg.problem.smooth import weighted_rows
from tenreg.solvers import costs
from tenreg.solvers.costs import Workload
from tenreg.solvers.methods.base import Job, Method
from tenreg.solvers.methods.iterate import Iteration
from tenreg.solvers.working.working_set import WorkingSet

# So many variances are stepped exactly, however collinear their groups are.
FEW_GROUPS = 200


class VarianceSteps(Iteration):
    """Runs `_newton` on each problem. The smooth part is plain least squares."""

    per_problem = ("runs", "coef", "correlation", "curvature")

    def __init__(self, job: Job) -> None:
        (smooth, norm), start, working = job.terms(), job.iterates, job.working
        self.smooth, self.regularizer, self.curvature = smooth, norm, start.curvature
        dtype, size, loss = smooth.reference.dtype, working.run_length(), working.problem.loss
        assert isinstance(loss, SquaredLoss)
        self.coef = start.coef.astype(dtype)
        blocks = self.coef.reshape(len(self.coef), smooth.width // size, -1)
        lengths = np.sqrt(np.vecdot(blocks, blocks), dtype=float)
        unit = np.zeros_like(blocks)
        unit[..., 0] = 1
        levels = norm.block_costs(unit.reshape(self.coef.shape))
        self.runs = np.empty(len(levels), dtype=object)
        for at, fold in enumerate(smooth.folds):
            rows, X = weighted_rows(working.design, loss, fold, working.multiplier)
            data = X.astype(dtype), loss.target_image[fold, rows].astype(dtype)
            self.runs[at] = _newton(*data, levels[at], lengths[at] / levels[at])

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
    X: np.ndarray, Y: np.ndarray, levels: np.ndarray, variances: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield ever better coefficients, and minus the gradient there, without end."""
    size, best, lowest = X.shape[1] // len(levels), variances, np.inf
    found: tuple[np.ndarray, np.ndarray] | None = None
    # Where the system is too ill-conditioned to factor, the steps run out and descent takes over.
    with suppress(np.linalg.LinAlgError, RuntimeError):
        while True:
            by_column = np.repeat(variances, size).astype(X.dtype)
            scaled = X * np.sqrt(by_column)
            system = scaled @ scaled.T
            system.flat[:: len(X) + 1] += 1
            root = inverse_root(system)
            half = root @ Y
            objective = np.vecdot(half, half).sum(dtype=float) + levels**2 @ variances
            if found and not objective <= lowest * (1 + 100 * np.finfo(X.dtype).eps):
                variances = best + 0.3 * (variances - best)
                yield found
                continue
            best, lowest, correlation = variances, objective, X.T @ (root.T @ half)
            yield (found := (by_column[:, None] * correlation, correlation))
            variances = _next_variances(root @ X, correlation, levels, variances)
    yield from repeat(found or (np.zeros((X.shape[1], Y.shape[1]), X.dtype), X.T @ Y))


def _next_variances(
    whitened: np.ndarray, correlation: np.ndarray, levels: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """Take a Newton step toward ``levels / lengths = 1``, which is linear for a lone column."""
    blocks = correlation.reshape(len(levels), -1)
    lengths = np.sqrt(np.vecdot(blocks, blocks))
    free = np.flatnonzero(((variances > 0) | (lengths > levels)) & (lengths > 0))
    count, size = len(free), len(correlation) // len(levels)
    units = (blocks[free] / lengths[free, None]).reshape(count * size, correlation.shape[1])
    whitened = whitened.reshape(len(whitened), len(levels), size)[:, free].reshape(
        len(whitened), -1
    )
    hessian = whitened.T @ whitened
    hessian *= units @ units.T
    if size > 1:
        hessian = hessian.reshape(count, size, count, size).sum(axis=(1, 3))
    # Scaled alike on both sides, the Hessian stays positive, and so the step descends.
    scales, diagonal = np.sqrt(levels * (lengths + levels) / 2)[free], hessian.diagonal()
    excess = (scales * (lengths / levels - 1)[free]).astype(hessian.dtype)
    now = (scales * variances[free]).astype(hessian.dtype)
    result = np.zeros_like(variances)
    if 0 < count <= FEW_GROUPS:
        result[free] = _bounded_step(hessian.astype(float), excess, now) / scales
        return result
    # A group that would reach zero on its own goes there, and the others allow for that.
    moving = now * diagonal > -0.3 * excess
    excess += hessian @ (now * ~moving)
    unit = moving / np.sqrt(diagonal)
    system = LinearOperator(
        (count, count), lambda v: unit * (hessian @ (unit * v)), dtype=now.dtype
    )
    change = unit * cg(system, unit * excess, rtol=3e-3, maxiter=100)[0]
    result[free] = moving * np.maximum(variances[free] + change / scales, 0)
    return result


def _bounded_step(hessian: np.ndarray, excess: np.ndarray, now: np.ndarray) -> np.ndarray:
    """Return the best point of Newton's model that is not negative."""
    hessian.flat[:: len(now) + 1] *= 1 + 1e-9
    root = inverse_root(hessian)
    return nnls(root @ hessian, root @ (hessian @ now + excess))[0]


class Reweighting(Method):
    """For plain least squares, and groups that span all responses."""

    most_steps, is_fragile, is_exact = 30, True, True

    def applies(self, working: WorkingSet, work: Workload) -> bool:
        problem, n, w = working.problem, work.rows, work.width
        if not (working.is_euclidean() and working.has_runs()):
            return False
        named = working.penalty.block_axes(len(problem.shape))
        plain = problem.loss.is_plain and not working.quadratic and working.is_dense()
        fits = 8 * (3 * w * w + 3 * n * n + 2 * n * w) <= problem.memory / 2
        return plain and fits and max(named) < len(problem.covariates)

    def cost(self, working: WorkingSet, work: Workload) -> float:
        return costs.reweighting(work)

    def run(self, job: Job, steps: float) -> tuple[np.ndarray, np.ndarray]:
        return job.iterate(VarianceSteps(job), steps)
