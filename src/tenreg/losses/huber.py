"""Huber's loss: squared for small errors, and linear for large ones."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tenreg.losses.base import Loss
from tenreg.losses.batch import LossBatch, NewtonBatch, by_response
from tenreg.losses.scores import robust_scores
from tenreg.numerics.arrays import Array, at_least, divide, inner, is_single, like, namespace, total

# Errors are squared up to so many noise levels, which is 95% efficient under Gaussian noise.
THRESHOLD = 1.345
# Beyond so many spreads of y, the size of an error counts in no score and in no tolerance.
GROSS = 4.0
# The noise level is at least this share of that spread, or steps would crawl along the kinks.
LEAST_SCALE = 1e-3
# The median absolute value of a standard Gaussian.
GAUSSIAN_MEDIAN = 0.6745


def _median(table: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weights = np.where(weights.any(axis=0), weights + 0 * table, 1.0)
    return np.quantile(table, 0.5, axis=0, weights=weights, method="inverted_cdf")


def robust_scale(errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Estimate each column's standard deviation from its median error.

    Ties at zero, as in rounded or mostly constant responses, are left out.
    """
    return _median(np.abs(errors), weights * (errors != 0)) / GAUSSIAN_MEDIAN


def _clipped(errors: Array, limit: Array) -> Array:
    xp, limit = namespace(errors), like(limit, errors)
    return xp.minimum(xp.maximum(errors, -limit), limit)


@dataclass(frozen=True)
class HuberLoss(Loss):
    """``r^2 / 2`` for errors r up to `threshold`, and on along its tangent.

    Attributes
    ----------
    scale, spread : (responses,) arrays
        The standard deviation of the noise, and that of y given the free terms; both robust.
    is_estimated : bool
        Whether `scale` is left to the data.
    """

    scale: np.ndarray = field(default_factory=lambda: np.ones(1))
    spread: np.ndarray = field(default_factory=lambda: np.ones(1))
    is_estimated: bool = True

    error_name = "Huber loss"
    # The curvature jumps, and `HuberBatch` allows for that.
    curvature_rate = np.inf
    grid_floor, has_units = 1e-6, True
    scores = staticmethod(robust_scores)

    @classmethod
    def of(cls, *arguments: Any) -> Self:
        """Return the loss with the noise level that the free terms alone leave."""
        loss = cls(*arguments)
        errors = loss.targets - loss.typical_prediction
        for _ in range(8):
            spread = robust_scale(errors, loss.weights[0])
            spread = np.where(spread > 1e-13 * np.abs(loss.typical_prediction), spread, 1.0)
            before, loss = loss.spread, replace(loss, scale=spread, spread=spread)
            if loss.free.shape[2] < 2 or np.allclose(spread, before, 0.05, 0):
                break
            errors = loss.targets - loss.empty_predictions()[0]
        return loss

    def with_scale(self, scale: np.ndarray) -> Self:
        """Return the loss at an estimated noise level."""
        return replace(self, scale=np.clip(scale, LEAST_SCALE * self.spread, self.spread))

    def scale_as(self, shape: tuple[int, ...]) -> Any:
        return self.scale.reshape(shape)[()]

    def in_units(self, scales: np.ndarray) -> Self:
        scaled = super().in_units(scales)
        return replace(scaled, scale=self.scale / scales, spread=self.spread / scales)

    @property
    def variances(self) -> np.ndarray:
        return self.scale**2 * self.surrogate.any(axis=0)

    @cached_property
    def threshold(self) -> np.ndarray:
        """The error at which each response's loss turns linear."""
        return THRESHOLD * self.scale

    @cached_property
    def gross(self) -> np.ndarray:
        """The error at which each response's `score` turns flat."""
        return GROSS * np.maximum(self.spread, self.scale)

    def value(self, f: Array, y: Array) -> Array:
        slope = _clipped(f - y, self.threshold)
        return slope * (f - y - slope / 2)

    def derivatives(self, f: Array, y: Array) -> tuple[Array, Array]:
        errors = f - y
        slope = _clipped(errors, self.threshold)
        return slope, namespace(f).astype(slope == errors, f.dtype)

    def conjugate(self, u: np.ndarray, y: np.ndarray) -> np.ndarray:
        return u * (y + u / 2)

    def bounded_value(self, f: Array, y: Array) -> Array:
        return self.value(_clipped(f - y, self.gross), 0)

    def secants(self, errors: np.ndarray) -> np.ndarray:
        """Return the weights of reweighted least squares. The curvature itself is often zero."""
        return self.threshold / np.maximum(np.abs(errors), self.threshold)

    def usual_curvature(self, f: np.ndarray) -> np.ndarray:
        return self.secants(f - self.targets)

    def moved(self, f: np.ndarray, move: np.ndarray) -> np.ndarray:
        errors, edge = f - self.targets, (1 - 1e-9) * self.threshold
        lowest = np.where(errors > self.threshold, edge, -np.inf)
        highest = np.where(errors < -self.threshold, -edge, np.inf)
        return f + np.clip(move, lowest - errors, highest - errors)

    @property
    def curvature_bound(self) -> float:
        return 1.0

    @cached_property
    def typical_prediction(self) -> np.ndarray:
        return _median(self.targets, self.weights.mean(axis=0))

    @cached_property
    def surrogate(self) -> np.ndarray:
        return replace(self.whole(), scale=self.spread).empty_residual()

    def penalized_fit(
        self, value: np.ndarray, freedom: np.ndarray, count: np.ndarray
    ) -> np.ndarray:
        return super().penalized_fit(value / np.mean(self.scale**2), freedom, count)

    def batch(self, folds: np.ndarray, reference: Array) -> LossBatch:
        return HuberBatch(self, folds, reference)


class HuberBatch(NewtonBatch):
    """Newton's steps on the free terms need a line search, since the curvature jumps."""

    per_problem = (*NewtonBatch.per_problem, "errors")

    def __init__(self, loss: HuberLoss, folds: np.ndarray, reference: Array) -> None:
        super().__init__(loss, folds, reference)
        self.threshold, self.errors = like(loss.threshold, reference), self.bend
        # An intercept takes up the median, which would otherwise cost the errors their digits.
        has_intercept = loss.free.shape[2] and np.all(loss.free[..., 0] == 1)
        self.center = loss.typical_prediction * has_intercept
        self.targets = like(loss.targets - self.center, reference)
        self.free = 0 * self.free if has_intercept else self.free

    def free_terms(self, prediction: Array) -> Array:
        first = np.arange(self.free.shape[1])[:, None] == 0
        return super().free_terms(prediction) + like(first * self.center, prediction)

    def residual(self, image: Array, rough: bool = False) -> Array:
        xp, enough = namespace(image), 1e-6 if is_single(image) else 1e-14
        for _ in range(100):
            self.errors = self._prediction(image) - self.targets
            slope, self.bend = self.loss.derivatives(self.errors, 0)
            residual = -self.weights * slope
            if not self.free.shape[1]:
                break
            correlation = by_response(self.basis.mT, residual)
            if xp.max(abs(correlation) / self.threshold) <= enough:
                break
            step = self._direction(correlation, enough**0.5)
            change, fall = by_response(self.basis, step), xp.vecdot(step, correlation, axis=-2)
            moved = _clipped(self.errors + change, self.threshold)
            # If no row crosses the threshold, the loss is quadratic and the step is its minimum.
            missed = abs(moved - slope - self.bend * change) + enough**0.5 * abs(change)
            if xp.max(missed / self.threshold) <= 10 * enough:
                self.free = self.free + step
                return -self.weights * moved
            rounding = enough * self.threshold * xp.sum(abs(step), axis=1)
            self.free = self.free + self._lengths(change, fall + 100 * rounding)[:, None, :] * step
        return residual

    def _lengths(self, change: Array, fall: Array) -> Array:
        """Return the shares of each response's step at which its loss stops falling, or one."""
        xp, weighted = namespace(change), self.weights * change
        lengths = xp.ones_like(fall)
        for _ in range(60):
            slope = _clipped(self.errors + lengths[:, None, :] * change, self.threshold)
            rise = at_least(xp.vecdot(slope, weighted, axis=-2), 0.0)
            overshoot = divide(rise, fall)
            if xp.max(overshoot) <= 0.01:
                break
            lengths = lengths / (1 + xp.minimum(overshoot, like(3.0, rise)))
        return lengths

    def curvature(self, change: Array) -> np.ndarray:
        moved, before = self.errors + change, _clipped(self.errors, self.threshold)
        slope, bend = self.loss.derivatives(moved, 0)
        # Within the threshold, the difference would lose the digits of a small change.
        rise = namespace(change).where(bend * self.bend > 0, change, slope - before)
        return inner(self.weights * rise, rise + 2 * (moved - slope))

    def hessian(self, columns: np.ndarray) -> np.ndarray:
        bounding = copy(self)
        bounding.bend = like(self.loss.secants(self.errors), self.errors)
        return NewtonBatch.hessian(bounding, columns)

    def excess(self, image: Array) -> np.ndarray:
        beyond = abs(self._prediction(image) - self.targets) - like(self.loss.gross, image)
        return total(self.weights * self.threshold * at_least(beyond, 0.0))

    def slack(self, image: Array, value: np.ndarray, scale: np.ndarray) -> np.ndarray:
        errors = _clipped(self._prediction(image) - self.targets, self.loss.gross)
        squares = total(self.weights * _clipped(errors, self.threshold) ** 2) / 2
        return (1 - scale) ** 2 * squares + (1 - scale) * np.maximum(value - squares, 0.0)
