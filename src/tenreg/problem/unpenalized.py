"""What a penalty ignores: entries of weight zero, and the means under total variation.

A certificate needs the gradient to vanish along those directions. As a rule they join the loss's
free terms, which sees to that. Otherwise they are *held*, and fitted before each check.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.sparse import csr_array, vstack

from tenreg.designs.base import Design
from tenreg.numerics.arrays import Array, largest, like, to_numpy
from tenreg.penalties.base import Penalty
from tenreg.penalties.ties import Ties
from tenreg.problem.problem import Problem, Solution


def held_null_space(problem: Problem, penalty: Penalty) -> Ties | None:
    """Return the penalty's null space, unless it has none or that can become free terms."""
    null, cone = penalty.null_space(problem.shape), penalty.constraint()
    if null is None:
        return None
    labels = null.labels.reshape(problem.design.shape[1], -1)
    # Free terms take any sign, belong to one response each, and feel no ridge or smoothing.
    is_shared = sum(len(np.unique(own[own >= 0])) for own in labels.T) > null.count
    return null if is_shared or _is_felt(problem, null) or (cone and not cone.is_signed) else None


def _is_felt(problem: Problem, null: Ties) -> bool:
    some = null.spread(np.random.default_rng(0).random((1, null.count)))
    return bool(problem.quadratic.apply(some.reshape(1, problem.design.shape[1], -1)).any())


def with_best_means(
    problem: Problem, penalty: Penalty, null: Ties, coef: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Return a batch of coefficients, each moved to its optimum along the null space."""
    cone = penalty.constraint()
    is_signed = cone is None or cone.is_signed
    pairs = zip(coef, folds, strict=True)
    return np.array([_best_means(problem, null, *pair, is_signed) for pair in pairs])


def _best_means(
    problem: Problem, null: Ties, coef: np.ndarray, fold: int, is_signed: bool
) -> np.ndarray:
    smooth, size = problem.smooth(np.array([fold])), problem.empty[0][fold]

    def moved(shifts: np.ndarray) -> np.ndarray:
        return coef + null.spread(shifts[None]).reshape(coef.shape)

    def evaluate(shifts: np.ndarray) -> tuple[float, np.ndarray]:
        value, correlation = smooth.evaluate(moved(shifts)[None])
        return value[0], -null.basis @ correlation.ravel()

    # In these units the curvature is about one.
    probe = null.spread(np.random.default_rng(0).standard_normal((1, null.count)) / null.sizes**0.5)
    probe = probe.reshape(1, *coef.shape)
    loss, predictions = problem.loss, problem.on_host(smooth.predict, probe)
    bend = loss.typical_curvature * np.sum(loss.weights[fold] * predictions**2)
    bend += np.vdot(probe, problem.quadratic.apply(probe))
    if not (size > 0 and bend > 0):
        return coef
    unit, least = np.sqrt(size * null.count / bend / null.sizes), np.full(null.count, -np.inf)
    if not is_signed:
        np.maximum.at(least, null.labels[null.support], -coef.ravel()[null.support.ravel()])

    def descended(start: np.ndarray, by_slopes: bool) -> np.ndarray:
        slope = evaluate(start)[1]

        def scaled(move: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = evaluate(start + unit * move)
            value = (slope + gradient) @ (unit * move) / 2 if by_slopes else value
            return value / size, unit * gradient / size

        options = {"ftol": 0.0, "gtol": 1e-14, "maxcor": 30, "maxls": 10}
        bounds = Bounds((least - start) / unit, np.inf)
        found = minimize(
            scaled, 0 * start, method="L-BFGS-B", jac=True, bounds=bounds, options=options
        )
        return np.maximum(start + unit * found.x, least)

    # Near the optimum, rounding hides changes in the value that the slopes still show.
    return moved(descended(descended(np.zeros(null.count), False), True))


def _summed_columns(design: Design, groups: csr_array) -> np.ndarray:
    """Return the ``(rows, groups)`` sums of some groups of columns."""
    rows = np.arange(design.shape[0])
    if groups.nnz == groups.shape[0]:
        used, places = np.unique(groups.indices, return_inverse=True)
        return design.columns(used.astype(int), single=False).rows(rows)[:, places]
    sums = design.mapped(partial(_sums, groups), groups.shape[0], single=False).rows(rows)
    # Columns may add up to a constant, as in re-referenced EEG. Their rounding is not to be fitted.
    sample = np.abs(design.rows(rows[:4])) + np.abs(0 if design.offset is None else design.offset)
    rounding, means = 1e-13 * _sums(groups, sample).max(axis=0), sums.mean(axis=0)
    return np.where(np.ptp(sums, axis=0) <= rounding, means * (np.abs(means) > rounding), sums)


def _sums(groups: csr_array, block: Array) -> Array:
    return like((groups @ to_numpy(block).T).T, block)


class Unpenalized:
    """Turns a penalty's null space into free terms, and back.

    Attributes
    ----------
    problem : Problem
        The problem to solve in place of the one given.
    """

    def __init__(self, problem: Problem, penalty: Penalty) -> None:
        self.problem, self.terms = problem, problem.loss.free.shape[2]
        #: For each response, or for all alike, the columns that each free term adds up.
        self.groups: list[csr_array] = []
        null = penalty.null_space(problem.shape)
        if null is None or _is_felt(problem, null):
            return
        each = [
            Ties.numbered(own).basis for own in null.labels.reshape(problem.design.shape[1], -1).T
        ]
        is_same = all(own.shape == each[0].shape and not (own != each[0]).nnz for own in each)
        self.groups = each[:1] if is_same else each
        counts = [own.shape[0] for own in self.groups]
        sums = _summed_columns(problem.design, vstack(self.groups, format="csr"))
        free = np.zeros((len(counts), len(sums), max(counts)))
        for response, own in enumerate(np.split(sums, np.cumsum(counts)[:-1], axis=1)):
            free[response, :, : own.shape[1]] = own
        loss = problem.loss.with_free(free).with_finite_optimum()
        if held_null_space(problem, penalty):
            # These directions stay among the coefficients, but need a finite optimum as much.
            self.groups, loss = [], replace(loss, free=problem.loss.free)
            if loss.targets is problem.loss.targets:
                return
        self.problem = replace(problem, loss=loss, cache={})

    def restore(self, solution: Solution) -> Solution:
        """Move the fitted free terms back among the coefficients."""
        if not self.groups:
            return solution
        extra, free = np.zeros_like(solution.coef), solution.free[:, : self.terms].copy()
        for response in range(extra.shape[2]):
            groups = self.groups[response % len(self.groups)]
            levels = solution.free[:, self.terms : self.terms + groups.shape[0], response]
            extra[..., response] = levels @ groups
        if self.problem.design.center is not None:
            free[:, 0] -= self.problem.design.center @ extra
        if self.problem.multiplier is not None:
            extra /= self.problem.multiplier
        return replace(solution, coef=solution.coef + extra, free=free)


def empty_duals(problem: Problem, penalty: Penalty, *, exact: bool = True) -> np.ndarray:
    """Return each fold's dual norm of the gradient at the empty model; roughly unless `exact`."""
    problem, null = Unpenalized(problem, penalty).problem, held_null_space(problem, penalty)
    if null:
        folds = np.arange(problem.n_folds)
        coef = with_best_means(problem, penalty, null, problem.zeros(), folds)
        correlation = problem.smooth(folds).evaluate(coef)[1]
    else:
        correlation = problem.empty[1]
    correlation = correlation.reshape(-1, *problem.shape)
    return largest(penalty.duals(correlation) if exact else penalty.quick_duals(correlation))
