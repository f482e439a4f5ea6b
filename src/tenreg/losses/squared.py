"""Half the weighted mean of squared errors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tenreg.losses.base import PRICE_PER_PARAMETER, Loss
from tenreg.losses.batch import LossBatch, by_response, pick_like
from tenreg.numerics.arrays import Array, divide, inner, like, namespace, sum_squares


@dataclass(frozen=True)
class SquaredLoss(Loss):
    """Least squares. Its image is the weighted prediction with the free terms projected out."""

    error_name = "mean squared error"
    is_quadratic = has_units = True
    curvature_rate = 0.0
    grid_floor = 1e-9

    def value(self, f: Array, y: Array) -> Array:
        return (f - y) ** 2 / 2

    def derivatives(self, f: Array, y: Array) -> tuple[Array, Array]:
        return f - y, namespace(f).ones_like(f)

    def conjugate(self, u: np.ndarray, y: np.ndarray) -> np.ndarray:
        return u * (y + u / 2)

    def score(self, f: np.ndarray, y: np.ndarray) -> np.ndarray:
        misses = f - y
        return np.square(misses, out=misses)

    @property
    def curvature_bound(self) -> float:
        return 1.0

    @cached_property
    def target_image(self) -> np.ndarray:
        """What the free terms leave of the weighted targets."""
        weighted, basis = self.roots * self.targets, self.free_basis[0]
        # A second projection removes what rounding left of a large mean.
        image = _without(basis, _without(basis, weighted.copy()))
        return image * (sum_squares(image, (1,)) > 1e-28 * sum_squares(weighted, (1,)))

    @property
    def variances(self) -> np.ndarray:
        return divide(np.sum(self.target_image[0] ** 2, axis=0), self.weights[0].sum(axis=0))

    def batch(self, folds: np.ndarray, reference: Array) -> SquaredBatch:
        return SquaredBatch(self, folds, reference)

    def penalized_fit(
        self, value: np.ndarray, freedom: np.ndarray, count: np.ndarray
    ) -> np.ndarray:
        return divide(
            value, np.maximum(1 - freedom / count, 0.0) ** PRICE_PER_PARAMETER
        ) + np.where(freedom < count, 0.0, np.inf)


def _without(basis: Array, rows: Array) -> Array:
    if basis.shape[3]:
        rows -= by_response(basis, by_response(basis.mT, rows))
    return rows


class SquaredBatch(LossBatch):
    """Least squares for several problems."""

    per_problem = ("roots", "basis", "solve", "target")

    def __init__(self, loss: SquaredLoss, folds: np.ndarray, reference: Array) -> None:
        self.loss = loss
        self.roots, self.basis, self.solve, self.target = (
            pick_like(array, folds, reference)
            for array in (loss.roots, *loss.free_basis, loss.target_image)
        )

    def image(self, prediction: Array) -> Array:
        prediction *= self.roots
        return _without(self.basis, prediction)

    def residual(self, image: Array, rough: bool = False) -> Array:
        residual = self.target - image
        residual *= self.roots
        return residual

    def curvature(self, change: Array) -> np.ndarray:
        return inner(change, change)

    def hessian(self, columns: np.ndarray) -> np.ndarray:
        rows = self.image(columns[None].copy())[0]
        return rows.T @ rows

    def value(self, image: Array) -> np.ndarray:
        return self.curvature(self.target - image) / 2

    def slack(self, image: Array, value: np.ndarray, scale: np.ndarray) -> np.ndarray:
        return (1 - scale) ** 2 * value

    def free_terms(self, prediction: Array) -> Array:
        left = like(self.loss.targets, prediction) - prediction
        left *= self.roots
        return by_response(self.solve, by_response(self.basis.mT, left))
