"""Half the weighted mean of squared errors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tenreg.losses.base import Loss, LossBatch, by_response, pick_like
from tenreg.numerics.arrays import Array, divide, inner, like, sum_squares
from tenreg.numerics.spectral import svd

# The top singular value of noise explains up to twice its share of parameters, so the usual
# price of 2 admits spurious ranks. 8/3 is the optimal hard threshold (Gavish and Donoho 2014).
PRICE_PER_PARAMETER = 8 / 3


@dataclass(frozen=True)
class SquaredLoss(Loss):
    """Least squares. Its image is the weighted prediction with the free terms projected out."""

    curvature_bound = 1.0
    is_quadratic = True

    @cached_property
    def roots(self) -> np.ndarray:
        """The square roots of the weights."""
        return np.sqrt(self.weights)

    @cached_property
    def free_basis(self) -> tuple[np.ndarray, np.ndarray]:
        """An orthonormal basis of the weighted free columns, and the map to their coefficients."""
        columns = self.roots.mT[..., None] * self.free
        inverse_lengths = divide(1.0, np.sqrt(sum_squares(columns, (2,))))
        columns *= inverse_lengths
        if columns.shape[3] <= 1:
            return columns, inverse_lengths.mT * inverse_lengths**0
        left, values, right = svd(columns)
        independent = (values > 1e-13 * values[..., :1])[..., None, :]
        solve = inverse_lengths.mT * right.mT * divide(1.0, values[..., None, :] * independent)
        return left * independent, solve

    @cached_property
    def target_image(self) -> np.ndarray:
        """What the free terms leave of the weighted targets."""
        weighted, basis = self.roots * self.targets, self.free_basis[0]
        # A second projection removes what rounding left of a large mean.
        image = _without(basis, _without(basis, weighted.copy()))
        return image * (sum_squares(image, (1,)) > 1e-28 * sum_squares(weighted, (1,)))

    def batch(self, folds: np.ndarray, reference: Array) -> SquaredBatch:
        return SquaredBatch(self, folds, reference)

    def errors(self, predictions: np.ndarray) -> np.ndarray:
        misses = predictions - self.targets
        return sum_squares(misses if self.observed is None else misses * self.observed, (2,))[
            ..., 0
        ]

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

    def whitened(self, changes: Array) -> Array:
        return self.image(changes)

    def value(self, image: Array) -> np.ndarray:
        return self.curvature(self.target - image) / 2

    def slack(self, image: Array, value: np.ndarray, scale: np.ndarray) -> np.ndarray:
        return (1 - scale) ** 2 * value

    def free_terms(self, prediction: Array) -> Array:
        left = like(self.loss.targets, prediction) - prediction
        left *= self.roots
        return by_response(self.solve, by_response(self.basis.mT, left))
