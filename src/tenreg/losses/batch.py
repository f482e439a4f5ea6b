"""A loss as solvers see it: for several problems at once, with its free terms minimised out."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np

from tenreg.numerics.arrays import (
    Array,
    at_least,
    divide,
    inner,
    is_single,
    largest,
    like,
    namespace,
    per_problem,
    take,
    to_numpy,
    total,
)

# A rough residual skips a last evaluation if the free terms moved no prediction further than this.
ROUGH_REACH = 0.2
# Pearson's bound stands in for the slack while the dual point's means have moved by this share.
NEAR = 0.2


class LossBatch(ABC):
    """The loss of several problems. Arrays are ``(problems, rows, responses)``.

    Solvers carry an *image* of the covariates' prediction. It is linear in that prediction, so
    that steps and momentum can be added to it without another matrix product.
    """

    #: The attributes whose first axis runs over problems, unless it has length one.
    per_problem: ClassVar[tuple[str, ...]]

    @abstractmethod
    def image(self, prediction: Array) -> Array:
        """Return the image of a prediction or of a change in it. May overwrite its argument."""

    @abstractmethod
    def residual(self, image: Array, rough: bool = False) -> Array:
        """Return minus the gradient with respect to the prediction.

        If `rough`, its error may be of second order in the change since the last call.
        """

    @abstractmethod
    def curvature(self, change: Array) -> np.ndarray:
        """Bound the second derivative along a change of image, from the last `residual`."""

    @abstractmethod
    def hessian(self, columns: np.ndarray) -> np.ndarray:
        """Return the only problem's Hessian in the coefficients of ``(rows, width)`` columns."""

    @abstractmethod
    def value(self, image: Array) -> np.ndarray:
        """Return the loss less its `excess`; call after `residual` of the same image."""

    def excess(self, image: Array) -> np.ndarray | float:
        """Return what `Loss.bounded_value` leaves out."""
        return 0.0

    @abstractmethod
    def slack(self, image: Array, value: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """Return the Fenchel-Young gap at the scaled residual; call after `value`."""

    @abstractmethod
    def free_terms(self, prediction: Array) -> Array:
        """Return the best free coefficients, as ``(problems, terms, responses)``."""

    def take(self, keep: np.ndarray) -> Self:
        """Return the loss of some of the problems."""
        kept = copy(self)
        for name in self.per_problem:
            setattr(kept, name, pick(getattr(self, name), keep))
        return kept


def pick(array: Array, index: np.ndarray) -> Array:
    """Select along the first axis, unless all problems share one entry there."""
    return array if array.shape[0] == 1 else take(array, index)


def pick_like(array: np.ndarray, index: np.ndarray, reference: Array) -> Array:
    """`pick`, in the library and precision of `reference`."""
    return pick(like(array, reference), index)


def by_response(columns: Array, coefficients: Array) -> Array:
    """Multiply ``(problems, 1 or responses, a, b)`` by ``(problems, b, responses)``."""
    if columns.shape[1] > 1:
        return (columns @ coefficients.mT[..., None])[..., 0].mT
    if columns.shape[3] == 1:
        return columns[:, 0, ...] * coefficients
    return columns[:, 0, ...] @ coefficients


def over_responses(values: Array) -> Array:
    """Sum over the last axis. A product is several times faster than a sum over so few."""
    if values.shape[-1] == 1:
        return values
    return values @ like(np.ones((values.shape[-1], 1)), values)


def eliminate(hessian: np.ndarray, count: int) -> np.ndarray:
    """Return the Hessian of the later coefficients, if the first `count` follow them freely."""
    # A shift that changes no loss, as of all classes alike, makes their own Hessian singular.
    inverse = np.linalg.pinv(hessian[:count, :count], 1e-6, hermitian=True)
    return hessian[count:, count:] - hessian[count:, :count] @ inverse @ hessian[:count, count:]


class NewtonBatch(LossBatch):
    """Any `Loss`, with its free terms found by Newton's method.

    The image is the prediction less its part along the free terms. They would cancel that part, so
    it must not count as curvature.
    """

    per_problem: ClassVar[tuple[str, ...]] = ("weights", "basis", "solve", "free", "bend")

    def __init__(self, loss: Any, folds: np.ndarray, reference: Array) -> None:
        self.loss, self.coupled = loss, loss.couples_responses
        self.targets = like(loss.targets, reference)
        self.weights, self.basis, self.solve = (
            pick_like(array, folds, reference)
            for array in (loss.weights, loss.conditioned_free, loss.free_basis[1])
        )
        # The free terms of the last call start the next one, which then needs a step or two.
        shape = len(folds), self.basis.shape[3], self.targets.shape[1]
        self.free = like(np.zeros(shape), reference)
        if loss.typical_prediction.any():
            self.free += self._explained(like(loss.typical_prediction, reference))
        self.bend = like(np.zeros((1, 1, 1)), reference)
        self.offset = None if loss.offset is None else like(loss.offset, reference)

    def _explained(self, prediction: Array) -> Array:
        """Return the least-squares fit of the free terms to a prediction."""
        return by_response(self.basis.mT, self.weights * prediction)

    def image(self, prediction: Array) -> Array:
        if self.free.shape[1]:
            prediction -= by_response(self.basis, self._explained(prediction))
        return prediction

    def _prediction(self, image: Array) -> Array:
        f = image + by_response(self.basis, self.free) if self.free.shape[1] else image
        return self._shifted(f)

    def _shifted(self, f: Array) -> Array:
        return f if self.offset is None else f + self.offset

    def residual(self, image: Array, rough: bool = False) -> Array:
        rounding = 1e-6 if is_single(image) else 1e-14
        enough = rounding * self.loss.typical_curvature
        for _ in range(100):
            slope, self.bend = self.loss.derivatives(self._prediction(image), self.targets)
            residual = -self.weights * slope
            if not self.free.shape[1]:
                break
            correlation = by_response(self.basis.mT, residual)
            if largest(abs(correlation)).max() <= enough:
                break
            change, reach = self._newton_step(correlation, enough)
            # After so short a step, the derivative is right to first order.
            if reach <= (ROUGH_REACH if rough else rounding**0.5):
                return residual - self.weights * self.bend * self._felt(change)
        return residual

    def _felt(self, change: Array) -> Array:
        """Return a change in the predictions, less the common shift that coupled ones ignore."""
        return change - over_responses(self.bend * change) if self.coupled else change

    def _free_hessian(self) -> Array:
        """Return that of each response's free terms."""
        return ((self.weights * self.bend).mT[..., None] * self.basis).mT @ self.basis

    def _direction(self, correlation: Array, damping: float) -> Array:
        """Return Newton's whole step on the free terms."""
        xp, (problems, terms, responses) = namespace(correlation), correlation.shape
        hessian = self._free_hessian()
        # One huge count can outweigh all the other rows, beyond what the digits hold.
        more = damping + 10 * xp.finfo(hessian.dtype).eps * hessian
        hessian = hessian + more * like(np.eye(terms), correlation)
        if self.coupled:
            flat = (problems, responses * terms, -1)
            same = like(np.eye(responses)[:, None, :, None], correlation)
            across = xp.reshape((self.bend.mT[..., None] * self.basis).mT, flat)
            hessian = xp.reshape(hessian[:, :, :, None, :] * same, flat)
            hessian = hessian - across @ (self.weights * across.mT)
            step = xp.linalg.solve(hessian, xp.reshape(correlation.mT, flat))
            step = xp.reshape(step, (problems, responses, terms)).mT
            return step - xp.mean(step, axis=2, keepdims=True) if self.basis.shape[1] == 1 else step
        return xp.linalg.solve(hessian, correlation.mT[..., None])[..., 0].mT

    def _newton_step(self, correlation: Array, damping: float) -> tuple[Array, float]:
        """Improve the free terms; return the change in the predictions, and a bound on it."""
        step = self._direction(correlation, damping)
        # Curvature changes by at most e**reach along the step, so this length surely descends.
        change = by_response(self.basis, step)
        reach = (1 + self.coupled) * self.loss.curvature_rate * largest(abs(change)) + 1e-300
        length = per_problem(np.minimum((np.log1p(reach) + 0.5) / reach, 1), step)
        self.free = self.free + length * step
        return length * change, float(reach.max())

    def curvature(self, change: Array) -> np.ndarray:
        xp, change = namespace(change), self._felt(change)
        if change.shape[2] == 1 and self.free.shape[1]:
            # Any move of the free terms gives a bound, and this is about the best of the first.
            first = self.basis[:, 0, :, :1]
            weighted = self.weights * self.bend * first
            shift = divide(inner(weighted, change), total(weighted * first))
            change = change - per_problem(shift, change) * first
        growth = xp.exp(xp.minimum(self.loss.curvature_rate * abs(change), like(30.0, change)))
        bound = like(1.0 if self.coupled else self.loss.curvature_bound, change)
        bend = xp.minimum((self.bend + 1e-9 * self.loss.typical_curvature) * growth, bound)
        return inner(self.weights * bend * change, change)

    def hessian(self, columns: np.ndarray) -> np.ndarray:
        if not self.coupled:
            roots = np.sqrt(self.weights * self.bend)[0]
            free, rows = np.linalg.qr(roots * self.basis[0, 0])[0], roots * columns
            rows -= free @ (free.T @ rows)
            return rows.T @ rows
        weights, bend, free = self.weights[0], self.bend[0], self.basis[0, 0]
        both, classes = np.hstack([free, columns]) * np.sqrt(weights), bend.shape[1]
        across = (both[:, :, None] * bend[:, None]).reshape(len(both), -1).astype(float)
        hessian = -across.T @ across
        for k in range(classes):
            hessian[k::classes, k::classes] += across[:, k::classes].T @ both
        return eliminate(hessian, free.shape[1] * classes)

    def value(self, image: Array) -> np.ndarray:
        return total(self.weights * self.loss.bounded_value(self._prediction(image), self.targets))

    def slack(self, image: Array, value: np.ndarray, scale: np.ndarray) -> np.ndarray:
        loss, f = self.loss, self._prediction(image)
        if loss.is_below_pearson:
            # Near the optimum this bound is tight, and it takes no logarithms.
            slope, bend = loss.derivatives(f, self.targets)
            pearson = inner(self.weights * slope, slope / at_least(bend, 1e-30))
            if np.all((1 - scale) * np.maximum(pearson, value) < NEAR * value):
                return (1 - scale) ** 2 * pearson / (2 * scale)
        # The three terms nearly cancel, so they need the digits of float64.
        f = to_numpy(f).astype(float, copy=False)
        dual = scale[:, None, None] * loss.derivatives(f, loss.targets)[0]
        paired = over_responses(dual * f) if self.coupled else dual * f
        gaps = loss.value(f, loss.targets) + loss.conjugate(dual, loss.targets) - paired
        return total(to_numpy(self.weights) * gaps)

    def free_terms(self, prediction: Array) -> Array:
        explained = self._explained(prediction)
        self.residual(prediction - by_response(self.basis, explained))
        return by_response(self.solve, self.free - explained)
