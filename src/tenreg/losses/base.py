"""What solvers may ask of the fit term."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from tenreg.designs.base import Folds
from tenreg.numerics.arrays import Array, like, take


@dataclass(frozen=True)
class Loss(ABC):
    """The fit term of every fold, as a function of the covariates' share of the prediction.

    The free terms (intercept, confounders) are always at their optimum, so solvers never see them.

    Attributes
    ----------
    targets : (rows, responses) array
        Zero where not observed.
    folds : Folds
    free : (1 or responses, rows, terms) array
        The columns that are fitted without penalty.
    observed : (rows, responses) array of bool, or None if all are
    """

    targets: np.ndarray
    folds: Folds
    free: np.ndarray
    observed: np.ndarray | None = None

    #: A bound on the second derivative with respect to one prediction.
    curvature_bound: ClassVar[float]
    is_quadratic: ClassVar[bool]

    @cached_property
    def weights(self) -> np.ndarray:
        """The weights as ``(folds, rows, 1 or responses)``."""
        shares = self.folds.shares[..., None]
        return shares if self.observed is None else shares * self.observed

    @property
    def is_plain(self) -> bool:
        """Whether one Gram matrix per fold describes the loss for all responses."""
        return self.is_quadratic and self.observed is None and len(self.free) == 1

    @cached_property
    def counts(self) -> np.ndarray:
        """The effective number of observations in each fold that the free terms leave."""
        responses = self.targets.shape[1]
        seen = self.weights.sum(axis=1).mean(axis=1)
        return responses * np.maximum(self.folds.sizes * seen - self.free.shape[2], 1.0)

    def with_free(self, columns: np.ndarray) -> Self:
        """Return the loss with more free columns, shaped like `free`."""
        groups = max(len(self.free), len(columns))
        both = [np.broadcast_to(part, (groups, *part.shape[1:])) for part in (self.free, columns)]
        return replace(self, free=np.concatenate(both, axis=2))

    @abstractmethod
    def batch(self, folds: np.ndarray, reference: Array) -> LossBatch:
        """Return the loss of problems in the given folds, in the precision of `reference`."""

    @abstractmethod
    def errors(self, predictions: np.ndarray) -> np.ndarray:
        """Return each row's error, summed over its observed responses, for cross-validation."""

    def values(self, predictions: np.ndarray) -> np.ndarray:
        """Return the loss of each fold's predictions, free terms included."""
        mean_errors = np.vecdot(self.folds.shares, self.errors(predictions))
        return mean_errors / 2 if self.is_quadratic else mean_errors

    @abstractmethod
    def penalized_fit(
        self, value: np.ndarray, freedom: np.ndarray, count: np.ndarray
    ) -> np.ndarray:
        """Score fits by their loss and number of parameters; lower is better."""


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
    def whitened(self, changes: Array) -> Array:
        """Weigh changes in one response's prediction so that inner products give the Hessian."""

    @abstractmethod
    def value(self, image: Array) -> np.ndarray:
        """Return the loss; call after `residual` of the same image."""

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
