"""A regression problem without its penalty, and what solving it gives."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from tenreg.designs.base import Design
from tenreg.losses.base import Loss
from tenreg.losses.batch import by_response, pick
from tenreg.losses.quadratic import Quadratic
from tenreg.numerics.arrays import Array, Axes, like, namespace, to_numpy
from tenreg.numerics.cores import kernels_take_cores
from tenreg.numerics.products import FEW_SIDES, MANY_ENTRIES
from tenreg.problem.smooth import RowSmooth, Terms

ARRAYS_PER_PROBLEM = 14


@dataclass(frozen=True)
class Settings:
    """When to stop, and the seed of random starts."""

    tol: float = 1e-4
    max_iter: int = 10_000
    seed: int = 0

    def without_norm(self) -> Settings:
        """Tighten the tolerance: without a norm, the gap is of second order in the error."""
        return Settings(min(self.tol, 1e-10), self.max_iter, self.seed)


@dataclass(frozen=True)
class Solution:
    """The fits of all folds at one alpha. Arrays start with an axis of folds.

    Attributes
    ----------
    coef : (folds, columns, responses)
        In the solver's units; `Problem.in_data_units` converts them.
    free : (folds, terms, responses)
    predictions : (folds, rows, responses)
        For every row, held out or not.
    gap, n_iter : (folds,)
    state : list
        What else restarts each fold's solver: shares of overlapping terms, or atoms.
    """

    alpha: float
    coef: np.ndarray
    free: np.ndarray
    predictions: np.ndarray
    gap: np.ndarray
    n_iter: np.ndarray
    state: list[Any]


@dataclass(frozen=True)
class Problem:
    """The smooth part of the objective, for one or more folds of the same data.

    Attributes
    ----------
    covariates, responses : tuple of int
        The shapes of one sample of X and of y.
    multiplier : (1 or folds, columns, 1) array or None
        Scales the columns; penalties see the coefficients of the scaled columns.
    memory : float
        The bytes that solvers may use.
    cache : dict
        Copies and Gram matrices of the design, shared by problems that differ only in
        `quadratic` or `multiplier`.
    subspace : Subspace or None
        Confines the coefficients of a problem without a norm.
    response_scales : (responses,) array or 1
        What the targets have been divided by.
    """

    design: Design
    loss: Loss
    covariates: Axes
    responses: Axes
    quadratic: Quadratic = field(default_factory=Quadratic.none)
    multiplier: np.ndarray | None = None
    memory: float = 1e9
    cache: dict[Any, Any] = field(default_factory=dict)
    subspace: Any = None
    response_scales: np.ndarray | float = 1.0

    @property
    def shape(self) -> Axes:
        """The shape of the coefficient tensor."""
        return self.covariates + self.responses

    @property
    def n_folds(self) -> int:
        """The number of folds."""
        return len(self.loss.folds.membership)

    @property
    def bytes_per_alpha(self) -> int:
        """The memory that iterating on every fold at one alpha takes."""
        sides = self.n_folds * self.loss.targets.shape[1]
        return 8 * ARRAYS_PER_PROBLEM * sides * sum(self.design.shape)

    def sharing_cores(self) -> AbstractContextManager[None]:
        """Give the cores to our kernels, if they are what multiplies this problem's batches."""
        sides = self.n_folds * self.loss.targets.shape[1]
        large = self.design.offers_blocks and prod(self.design.shape) >= 4 * MANY_ENTRIES
        return kernels_take_cores() if large and sides <= FEW_SIDES else nullcontext()

    def zeros(self) -> np.ndarray:
        """Return the empty model's coefficients."""
        return np.zeros((self.n_folds, self.design.shape[1], self.loss.targets.shape[1]))

    def confine(self, coef: Array) -> Array:
        """Project a batch of coefficients on `subspace`."""
        if self.subspace is None:
            return coef
        return namespace(coef).reshape(self.subspace.expand(self.subspace.reduce(coef)), coef.shape)

    def smooth(self, folds: np.ndarray) -> RowSmooth:
        """Return the smooth part of problems in the given folds, on all the data in float64."""
        return RowSmooth(Terms(self.design, self.loss, self.multiplier, self.quadratic), folds)

    @cached_property
    def empty(self) -> tuple[np.ndarray, np.ndarray]:
        """Each fold's objective, and minus its gradient, at zero coefficients."""
        smooth = self.smooth(np.arange(self.n_folds))
        coef = like(self.zeros(), self.design.reference)
        image = like(np.zeros((self.n_folds, *self.loss.targets.shape)), coef)
        correlation = to_numpy(smooth.correlation(coef, image))
        return smooth.value(coef, image), correlation

    def on_host(self, product: Callable[[Array], Array], array: np.ndarray) -> np.ndarray:
        """Apply a product with the design, wherever that is held, to an array on the host."""
        return to_numpy(product(like(array, self.design.reference)))

    def complete(
        self, coef: np.ndarray, folds: np.ndarray, partial: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the free terms and predictions that go with coefficients.

        `partial` is the covariates' share of the predictions, if already known.
        """
        if partial is None:
            partial = self.on_host(self.smooth(folds).predict, coef)
        if not self.loss.free.shape[2]:
            return np.zeros((len(folds), 0, partial.shape[2])), partial
        free = self.loss.batch(folds, partial).free_terms(partial)
        return free, partial + by_response(self.loss.free[None], free)

    def in_data_units(self, solution: Solution) -> tuple[np.ndarray, np.ndarray]:
        """Return each fold's coefficient tensor and free terms for the data as it was given."""
        coef, free = solution.coef, solution.free
        if self.multiplier is not None:
            coef = coef * pick(self.multiplier, np.arange(len(coef)))
        if self.design.offset is not None:
            free = free.copy()
            free[:, 0] -= self.design.offset @ coef
        scales = self.response_scales
        return (coef * scales).reshape(-1, *self.shape), free * scales
