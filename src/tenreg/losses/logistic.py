"""The logistic loss, for two classes or more."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from tenreg.losses.base import Loss, LossBatch, by_response, pick_like
from tenreg.losses.squared import PRICE_PER_PARAMETER, SquaredLoss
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
    to_numpy,
    total,
)

# A rough residual skips a last evaluation if the free terms moved no logit further than this.
ROUGH_REACH = 0.02


def _over_classes(values: Array) -> Array:
    """Sum over the last axis. A product is several times faster than a sum over so few."""
    if values.shape[-1] == 1:
        return values
    return values @ like(np.ones((values.shape[-1], 1)), values)


def _odds(logits: Array) -> tuple[Array, Array]:
    """Return each class's odds against the likeliest one, and that one's logit."""
    xp, columns = namespace(logits), (logits[..., at : at + 1] for at in range(logits.shape[-1]))
    top = reduce(xp.maximum, columns)
    return xp.exp(logits - top), top


def normalizer(logits: Array) -> Array:
    """Return the log of the sum of the odds. A single column is the second of two classes."""
    xp = namespace(logits)
    if logits.shape[-1] == 1:
        return at_least(logits, 0.0) + xp.log1p(xp.exp(-abs(logits)))
    odds, top = _odds(logits)
    return top + xp.log(_over_classes(odds))


def probabilities(logits: Array) -> Array:
    """Return the probability of each column's class."""
    if logits.shape[-1] == 1:
        return 0.5 + 0.5 * namespace(logits).tanh(logits / 2)
    odds = _odds(logits)[0]
    return odds / _over_classes(odds)


def _row_losses(logits: Array, targets: Array) -> Array:
    return normalizer(logits) - _over_classes(logits * targets)


@dataclass(frozen=True)
class LogisticLoss(Loss):
    """Cross-entropy. Targets are one indicator column for two classes, else one per class."""

    curvature_bound = 0.25
    is_quadratic = False

    @cached_property
    def free_basis(self) -> tuple[np.ndarray, np.ndarray]:
        """Well-conditioned free columns for each fold, and the map to their coefficients."""
        solve = SquaredLoss(self.targets, self.folds, self.free).free_basis[1]
        return self.free @ solve, solve

    def batch(self, folds: np.ndarray, reference: Array) -> LogisticBatch:
        return LogisticBatch(self, folds, reference)

    def errors(self, predictions: np.ndarray) -> np.ndarray:
        return _row_losses(predictions, self.targets)[..., 0]

    def penalized_fit(
        self, value: np.ndarray, freedom: np.ndarray, count: np.ndarray
    ) -> np.ndarray:
        rows = count / self.targets.shape[1]
        return 2 * value + PRICE_PER_PARAMETER * freedom / rows


class LogisticBatch(LossBatch):
    """Cross-entropy for several problems.

    The image is the prediction less its part along the free terms. They would cancel that part, so
    it must not count as curvature.
    """

    per_problem = ("weights", "basis", "solve", "free", "fitted")

    def __init__(self, loss: LogisticLoss, folds: np.ndarray, reference: Array) -> None:
        self.targets = like(loss.targets, reference)
        self.weights, self.basis, self.solve = (
            pick_like(array, folds, reference) for array in (loss.weights, *loss.free_basis)
        )
        # The free terms of the last call start the next one, which then needs a step or two.
        shape = len(folds), self.basis.shape[3], self.targets.shape[1]
        self.free = like(np.zeros(shape), reference)
        self.fitted = like(np.zeros((1, 1, 1)), reference)

    def _explained(self, prediction: Array) -> Array:
        """Return the least-squares fit of the free terms to a prediction."""
        return by_response(self.basis.mT, self.weights * prediction)

    def image(self, prediction: Array) -> Array:
        if self.free.shape[1]:
            prediction -= by_response(self.basis, self._explained(prediction))
        return prediction

    def _logits(self, image: Array) -> Array:
        return image + by_response(self.basis, self.free) if self.free.shape[1] else image

    def residual(self, image: Array, rough: bool = False) -> Array:
        enough = 1e-6 if is_single(image) else 1e-14
        for _ in range(100):
            self.fitted = probabilities(self._logits(image))
            residual = self.weights * (self.targets - self.fitted)
            if not self.free.shape[1]:
                break
            pull = by_response(self.basis.mT, residual)
            if largest(abs(pull)).max() <= enough:
                break
            change, reach = self._newton_step(pull, enough)
            # After so short a step, the probabilities are right to first order.
            if reach <= (ROUGH_REACH if rough else enough**0.5):
                return residual - self.weights * self.fitted * self._against_mean(change)
        return residual

    def _against_mean(self, change: Array) -> Array:
        """Return a change in the logits, less its mean under the fitted probabilities."""
        return change - _over_classes(self.fitted * change)

    def _newton_step(self, pull: Array, damping: float) -> tuple[Array, float]:
        """Improve the free terms; return the change in the logits, and a bound on it."""
        xp, (problems, terms, classes) = namespace(pull), pull.shape
        columns = self.fitted.mT[..., None] * self.basis
        own = columns.mT @ (self.weights[:, None, ...] * self.basis)
        across = xp.reshape(columns.mT, (problems, classes * terms, -1))
        same_class = like(np.eye(classes)[:, None, :, None], pull)
        hessian = xp.reshape(own[:, :, :, None, :] * same_class, (problems, classes * terms, -1))
        hessian = hessian - across @ (self.weights * across.mT)
        hessian = hessian + like(damping * np.eye(classes * terms), pull)
        step = xp.linalg.solve(hessian, xp.reshape(pull.mT, (problems, -1, 1)))
        step = xp.reshape(step, (problems, classes, terms)).mT
        if classes > 1 and self.basis.shape[1] == 1:
            step = step - xp.mean(step, axis=2, keepdims=True)
        # Curvature changes by at most e**reach along the step, so this length surely descends.
        change = by_response(self.basis, step)
        reach = (2 if classes > 1 else 1) * largest(abs(change)) + 1e-300
        length = per_problem(np.log1p(reach) / reach, step)
        self.free = self.free + length * step
        return length * change, float(reach.max())

    def curvature(self, change: Array) -> np.ndarray:
        xp = namespace(change)
        if change.shape[2] == 1:
            variance, bound = self.fitted * (1 - self.fitted), 0.25
            if self.free.shape[1]:
                # Any move of the free terms gives a bound, and this is about the best of the first.
                first = self.basis[:, 0, :, :1]
                weighted = self.weights * variance * first
                shift = divide(inner(weighted, change), total(weighted * first))
                change = change - per_problem(shift, change) * first
        else:
            change, variance, bound = self._against_mean(change), self.fitted, 1.0
        growth = xp.exp(xp.minimum(abs(change), like(30.0, change)))
        bend = xp.minimum((variance + 1e-9) * growth, like(bound, change))
        return inner(self.weights * bend * change, change)

    def whitened(self, changes: Array) -> Array:
        roots = np.sqrt(self.weights * self.fitted * (1 - self.fitted))
        free = np.linalg.qr(roots * self.basis[:, 0])[0]
        changes *= roots
        return changes - free @ (free.mT @ changes)

    def value(self, image: Array) -> np.ndarray:
        self._row_losses = _row_losses(self._logits(image), self.targets)
        return total(self.weights * self._row_losses)

    def slack(self, image: Array, value: np.ndarray, scale: np.ndarray) -> np.ndarray:
        # The divergence from the fitted probabilities of the dual point's, which give each wrong
        # class `scale` times as much.
        losses, scale = to_numpy(self._row_losses).astype(float), scale[:, None, None]
        wrong = np.minimum(-scale * np.expm1(-losses), 1 - 1e-16)
        rows = wrong * np.log(np.maximum(scale, 1e-300)) + (1 - wrong) * (np.log1p(-wrong) + losses)
        return total(to_numpy(self.weights) * rows)

    def free_terms(self, prediction: Array) -> Array:
        explained = self._explained(prediction)
        self.residual(prediction - by_response(self.basis, explained))
        return by_response(self.solve, self.free - explained)
