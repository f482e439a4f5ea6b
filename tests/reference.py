"""The problems written for CVXPY, sharing no code with the solvers."""

import warnings
from contextlib import suppress
from functools import cached_property
from itertools import combinations, product

import cvxpy as cp
import numpy as np
from scipy.special import xlogy

import tenreg as tr


def _tuple(axes):
    return tuple(np.atleast_1d(axes).astype(int).tolist())


def _blocks(shape, per, inside):
    """Yield each block's position and the flat indices of its entries, arranged by `inside`."""
    index = np.arange(np.prod(shape)).reshape(shape).transpose(*per, *inside)
    for position in product(*(range(shape[axis]) for axis in per)):
        yield position, index[position]


def _weight(penalty, position):
    return 1.0 if penalty.weights is None else penalty.weights[position]


def _matrix(t, index, rows):
    return cp.reshape(t[index.ravel()], (rows, index.size // rows), order="C")


def _neighbours(penalty, shape):
    """Yield the flat indices of two slices that total variation compares, and their weight."""
    index = np.arange(np.prod(shape)).reshape(shape)
    if penalty.graph is None:
        for k, axis in enumerate(
            range(len(shape)) if penalty.axes is None else _tuple(penalty.axes)
        ):
            lines = np.moveaxis(index, axis, 0)
            yield lines[1:].ravel(), lines[:-1].ravel(), _weight(penalty, k)
    else:
        yield from _edges(penalty.graph, penalty.axes, index)


def _edges(graph, axes, index):
    axes = _tuple(axes)
    nodes = np.moveaxis(index, axes, range(len(axes)))
    nodes = nodes.reshape(np.prod(nodes.shape[: len(axes)]), -1)
    for (a, b), weight in zip(graph.edges, graph.weights, strict=True):
        yield nodes[a], nodes[b], weight


def norm(penalty, t, shape, present=None):
    """Return the penalty of the flat variable `t`, and any constraints that it needs."""
    everything = range(len(shape))
    if penalty is None:
        return 0.0, []
    if hasattr(penalty, "parts"):
        return sum(factor * norm(own, t, shape, present)[0] for factor, own in penalty.parts), []
    if isinstance(penalty, tr.TotalVariation):
        present = np.ones(t.size, bool) if present is None else present.ravel()
        return sum(
            weight * (1.0 * (present[a] & present[b])) @ cp.abs(t[a] - t[b])
            for a, b, weight in _neighbours(penalty, shape)
            if len(a)
        ), []
    if isinstance(penalty, tr.L1):
        weights = np.broadcast_to(1.0 if penalty.weights is None else penalty.weights, shape)
        return weights.ravel() @ cp.abs(t), []
    if isinstance(penalty, tr.Group):
        per = _tuple(penalty.per)
        blocks = _blocks(shape, per, [a for a in everything if a not in per])
        return sum(_weight(penalty, at) * cp.norm(t[i.ravel()], penalty.q) for at, i in blocks), []
    if isinstance(penalty, tr.Hierarchical):
        rest = [a for a in everything if a != penalty.along]
        per = rest if penalty.per is None else _tuple(penalty.per)
        blocks = _blocks(shape, per, [penalty.along, *(a for a in rest if a not in per)])
        return sum(
            _weight(penalty, at) * cp.norm(t[i[k:].ravel()])
            for at, i in blocks
            for k in range(len(i))
        ), []
    if isinstance(penalty, tr.Nuclear):
        rows = _tuple(penalty.rows)
        cols = (
            [a for a in everything if a not in rows]
            if penalty.cols is None
            else _tuple(penalty.cols)
        )
        blocks = _blocks(shape, [a for a in everything if a not in (*rows, *cols)], (*rows, *cols))
        height = int(np.prod([shape[a] for a in rows]))
        return sum(_weight(penalty, at) * cp.normNuc(_matrix(t, i, height)) for at, i in blocks), []
    if isinstance(penalty, tr.OverlappedNuclear):
        axes = everything if penalty.axes is None else penalty.axes
        norms = [
            _weight(penalty, k) * norm(tr.Nuclear(rows=a), t, shape)[0] for k, a in enumerate(axes)
        ]
        return sum(norms) / len(axes), []
    assert isinstance(penalty, tr.PairwiseNuclear)
    total, value, constraints, grid = 0, 0, [], np.indices(shape).reshape(len(shape), -1)
    for k, (a, b) in enumerate(combinations(everything, 2)):
        part = cp.Variable((shape[a], shape[b]))
        total, value = (
            total + part[grid[a], grid[b]],
            value + _weight(penalty, k) * cp.normNuc(part),
        )
        constraints += [cp.sum(part, axis=0) == 0, cp.sum(part, axis=1)[1:] == 0]
    return value, [*constraints, t == total]


def _pairwise_part(T):
    """Project on the sums of doubly centred matrices, one for each pair of axes."""
    total = np.zeros_like(T)
    for pair in combinations(range(T.ndim), 2):
        part = T.mean(axis=tuple(a for a in range(T.ndim) if a not in pair), keepdims=True)
        for axis in pair:
            part = part - part.mean(axis=axis, keepdims=True)
        total += part
    return total


def _entries(loss, fitted, Y, scale):
    if loss == "poisson":
        return cp.exp(fitted) - cp.multiply(Y, fitted) + xlogy(Y, Y) - Y
    scale = np.ravel(scale) * np.ones(Y.shape)
    return cp.multiply(scale**2 / 2, cp.huber((fitted - Y) / scale, 1.345))


def _breslow(risks, events, times, weights):
    """Minus the log partial likelihood, less the least value that its ties allow."""
    total = -(weights * events) @ risks
    for time in np.unique(times[events > 0]):
        tied, at_risk = weights @ (events * (times == time)), times >= time
        total += tied * cp.log_sum_exp(risks[at_risk] + np.log(weights[at_risk] / tied))
    return total


class Reference:
    """One problem: `minimum` is its least value, and `objective` evaluates a fitted model on it."""

    def __init__(
        self,
        X,
        y,
        penalty,
        alpha,
        *,
        weights=None,
        ridge=0.0,
        intercept=True,
        confounders=None,
        smooth=None,
        classify=False,
        loss="squared",
        offset=0.0,
        huber_scale=None,
        present=None,
    ):
        n = len(X)
        weights = np.ones(n) if weights is None else weights
        weights = weights / weights.sum()
        if classify:
            classes, codes = np.unique(y, return_inverse=True)
            y = np.eye(len(classes))[codes] if len(classes) > 2 else codes.astype(float)
        if loss == "cox":
            y, times, intercept = y[:, 0], y[:, 1], False
        self.shape, Y = X.shape[1:] + y.shape[1:], y.reshape(n, -1)
        self.t = t = cp.Variable(int(np.prod(self.shape)))
        Z = np.column_stack(
            [np.full(n, float(intercept)), np.zeros((n, 0)) if confounders is None else confounders]
        )
        self.free = cp.Variable((Z.shape[1], Y.shape[1]))
        fitted = (
            X.reshape(n, -1) @ cp.reshape(t, (t.size // Y.shape[1], Y.shape[1]), order="C")
            + Z @ self.free
        )
        if classify:
            normalizer = (
                cp.logistic(fitted[:, 0]) if Y.shape[1] == 1 else cp.log_sum_exp(fitted, axis=1)
            )
            self.smooth = weights @ (normalizer - cp.sum(cp.multiply(Y, fitted), axis=1))
        elif loss == "cox":
            self.smooth = _breslow(fitted[:, 0], y, times, weights)
        elif loss != "squared":
            each, Y = weights[:, None] * ~np.isnan(Y), np.nan_to_num(Y)
            fitted = fitted + np.reshape(offset * np.ones(y.shape), Y.shape)
            self.smooth = cp.sum(cp.multiply(each, _entries(loss, fitted, Y, huber_scale)))
        else:
            roots = np.sqrt(weights)[:, None] * ~np.isnan(Y)
            self.smooth = cp.sum_squares(cp.multiply(roots, np.nan_to_num(Y) - fitted)) / 2
        self.smooth += np.broadcast_to(ridge, self.shape).ravel() @ cp.square(t) / 2
        index = np.arange(t.size).reshape(self.shape)
        for axis, strength in (smooth or {}).items():
            if isinstance(axis, tr.Graph):
                for a, b, weight in _edges(axis, axis.axes, index):
                    self.smooth += strength * weight / 2 * cp.sum_squares(t[a] - t[b])
                continue
            lines = np.moveaxis(index, axis, 0)
            self.smooth += (
                strength / 2 * cp.sum_squares(t[lines[1:].ravel()] - t[lines[:-1].ravel()])
            )
        self.cones, self.mirrors, self.least, self.parts = [], [], -np.inf, []
        while isinstance(penalty, tr.Symmetric | tr.NonNegative):
            if isinstance(penalty, tr.Symmetric):
                self.mirrors.append(mirror := index.swapaxes(*penalty.axes).ravel())
                upper = np.flatnonzero(mirror > index.ravel())
                self.cones += [t[upper] == t[mirror[upper]]] if len(upper) else []
            else:
                self.cones, self.least = [*self.cones, t >= 0], 0.0
            penalty = penalty.penalty
        self.penalty, self.alpha = penalty, alpha
        if isinstance(penalty, tr.Latent):
            self.parts = [cp.Variable(t.size) for _ in penalty.parts[1:]]
            pairs = zip(penalty.parts, [t - sum(self.parts), *self.parts], strict=True)
            self.norm, self.constraints = (
                sum(norm(*own, self.shape, present)[0] for own in pairs),
                [],
            )
        else:
            self.norm, self.constraints = norm(penalty, t, self.shape, present)

    def _feasible(self, coef):
        for mirror in self.mirrors:
            coef = (coef + coef[mirror]) / 2
        return np.maximum(coef, self.least)

    def _value(self):
        if self.constraints:
            coef = self.t.value.reshape(self.shape)
            size = 0.0
            for k, pair in enumerate(combinations(range(coef.ndim), 2)):
                part = coef.mean(axis=tuple(a for a in range(coef.ndim) if a not in pair))
                size += _weight(self.penalty, k) * np.linalg.norm(part, "nuc")
        else:
            size = getattr(self.norm, "value", 0.0)
        return float(self.smooth.value + self.alpha * size)

    @cached_property
    def minimum(self):
        problem = cp.Problem(
            cp.Minimize(self.smooth + self.alpha * self.norm), self.constraints + self.cones
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # The interior-point method breaks down at times so close to the optimum.
            for accuracy in (1e-11, 1e-10, 1e-9):
                with suppress(cp.SolverError):
                    problem.solve(
                        solver=cp.CLARABEL,
                        tol_gap_abs=accuracy,
                        tol_gap_rel=accuracy,
                        tol_feas=accuracy,
                    )
                    break
        if self.constraints:
            # A point that misses the constraints by rounding can lie below the true minimum.
            self.t.value = _pairwise_part(self.t.value.reshape(self.shape)).ravel()
        self.t.value = self._feasible(self.t.value)
        return self._value()

    def objective(self, model):
        self.t.value = model.tensor_.ravel()
        np.testing.assert_allclose(self._feasible(self.t.value), self.t.value, rtol=1e-15)
        # Any parts bound a latent norm from above, so a wrong split can only count against us.
        for at, part in enumerate(self.parts):
            part.value = model.structure_.parts[at + 1].ravel()
        rest = model.confounder_coef_.reshape(-1, self.free.shape[1])
        self.free.value = np.vstack([np.ravel(model.intercept_), rest])
        return self._value()


def assert_optimal(model, reference, within=1e-7):
    """The model is within `within` of CVXPY's minimum, and its gap does not understate that."""
    best, ours = reference.minimum, reference.objective(model)
    assert abs(ours - best) <= within * best
    assert (ours - best) / ours <= model.dual_gap_ + 1e-12
