"""What solvers and searches may ask of the fit term."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from tenreg.designs.folds import Folds
from tenreg.losses.batch import LossBatch, NewtonBatch, by_response
from tenreg.losses.scores import regression_scores
from tenreg.numerics.arrays import Array, divide, sum_squares, total
from tenreg.numerics.spectral import svd

# The top singular value of noise explains up to twice its share of parameters, so the usual
# price of 2 admits spurious ranks. 8/3 is the optimal hard threshold (Gavish and Donoho 2014).
PRICE_PER_PARAMETER = 8 / 3
# Newton's method spreads log odds or log rates so far if it has nowhere to stop, and seldom else.
SUSPECT_SPREAD = 20


def first_position(is_wrong: np.ndarray) -> tuple[int, ...] | None:
    """Return where an array is first true, if it is anywhere."""
    return tuple(np.argwhere(is_wrong)[0].tolist()) if is_wrong.any() else None


def can_only_rise(margins: np.ndarray) -> bool:
    """Say whether some combination of the columns is positive in a row and negative in none."""
    from scipy.optimize import linprog

    best = linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1))
    return bool(best.fun < -1e-6)


@dataclass(frozen=True)
class Loss(ABC):
    """The fit term of every fold.

    A subclass states `value`, `derivatives` and `conjugate` for predictions `f` and targets `y`,
    whose last axis runs over responses. The free terms (intercept, confounders) are always at their
    optimum, so solvers never see them.

    Attributes
    ----------
    targets : (rows, responses) array
        Zero where not observed.
    folds : Folds
    free : (1 or responses, rows, terms) array
        The columns that are fitted without penalty.
    observed : (rows, responses) array of bool, or None if all are
    offset : (rows, 1 or responses) array or None
        A known part of `f`. The predictions that the other layers pass around leave it out.
    """

    targets: np.ndarray
    folds: Folds
    free: np.ndarray
    observed: np.ndarray | None = None
    offset: np.ndarray | None = None

    #: What summaries call the mean of `score`.
    error_name: ClassVar[str] = "loss"
    #: Whether y holds class labels, which become indicator columns.
    takes_classes: ClassVar[bool] = False
    #: Whether y holds events and their times. Each row's loss then depends on the other rows.
    takes_times: ClassVar[bool] = False
    takes_offset: ClassVar[bool] = False
    #: Whether predictions are in the units of y, so that responses may be rescaled.
    has_units: ClassVar[bool] = False
    #: Whether the loss is least squares, so that Gram matrices and a noise level describe it.
    is_quadratic: ClassVar[bool] = False
    #: A move of d in a prediction changes the curvature by a factor of at most ``exp(rate * d)``.
    curvature_rate: ClassVar[float] = 1.0
    #: Whether the Fenchel-Young gap at s times the derivative is at most ``(1 - s)**2 / (2 s)``
    #: times Pearson's statistic. That holds for the deviance of classes and of counts.
    is_below_pearson: ClassVar[bool] = False
    #: The smallest share of `alpha_max` that a grid extends itself to.
    grid_floor: ClassVar[float] = 1e-3
    #: The power of y that varies about as much at every mean.
    stabilizing_power: ClassVar[float] = 1.0
    #: What `evaluate` reports, from `measured` and `means`. The first score decides.
    scores: ClassVar[Callable[..., dict[str, np.ndarray]]] = staticmethod(regression_scores)

    @classmethod
    def of(cls, *arguments: Any) -> Self:
        """Return the loss of a user's data, given the attributes above."""
        return cls(*arguments)

    @staticmethod
    def check(y: np.ndarray) -> None:
        """Raise ValueError for responses outside the loss's range. NaN marks a missing one."""
        return

    def check_held_out(self, rows: np.ndarray) -> None:
        """Raise ValueError if these rows are too few to score a fit on."""
        return

    @abstractmethod
    def value(self, f: Array, y: Array) -> Array:
        """Return the loss of each entry, or of each row if responses are coupled; not negative."""

    @abstractmethod
    def derivatives(self, f: Array, y: Array) -> tuple[Array, Array]:
        """Return the derivative and the curvature, entry by entry."""

    @abstractmethod
    def conjugate(self, u: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the largest ``u f - value(f, y)``, shaped like `value`."""

    def bounded_value(self, f: Array, y: Array) -> Array:
        """Return `value` without any part from gross errors, which would swamp all tolerances."""
        return self.value(f, y)

    @staticmethod
    def mean(f: Array) -> Array:
        """Return the expected response."""
        return f

    def score(self, f: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the held-out error, shaped like `value`."""
        return self.bounded_value(f, y)

    @property
    def curvature_bound(self) -> float:
        """A bound on the Hessian of a row, if there is one."""
        return np.inf

    @property
    def couples_responses(self) -> bool:
        """Whether a row's Hessian is not diagonal, but ``diag(c) - c c'`` for the curvature c."""
        return False

    @property
    def is_skewed(self) -> bool:
        """Whether the variance grows with the mean, so that a few errors outweigh the rest."""
        return self.stabilizing_power != 1

    def scale_as(self, shape: tuple[int, ...]) -> Any:
        """Return the noise level of each response, if the loss depends on one, and else None."""
        return None

    @property
    def strata(self) -> np.ndarray | None:
        """Each row's stratum, from zero, if every fold must have its share of each."""
        return None

    def with_finite_optimum(self) -> Self:
        """Return the loss, mended if its free terms alone could lower it without end."""
        return self

    def refit_shares(
        self, convex: np.ndarray, refitted: np.ndarray, freedom: np.ndarray
    ) -> np.ndarray:
        """Return how far each fold may go from one prediction to the other, from 0 to 1."""
        return np.ones(len(convex))

    def penalized_fit(
        self, value: np.ndarray, freedom: np.ndarray, count: np.ndarray
    ) -> np.ndarray:
        """Score fits by their loss and number of parameters; lower is better."""
        return 2 * value + PRICE_PER_PARAMETER * freedom * self.targets.shape[1] / count

    def batch(self, folds: np.ndarray, reference: Array) -> LossBatch:
        """Return the loss of problems in the given folds, in the precision of `reference`."""
        return NewtonBatch(self, folds, reference)

    @property
    def typical_curvature(self) -> float:
        """The curvature that first steps and grids assume."""
        return min(self.curvature_bound, 1.0)

    @property
    def typical_prediction(self) -> np.ndarray:
        """The constant for each response from which the search for the free terms starts."""
        return np.zeros(1)

    @property
    def surrogate(self) -> np.ndarray:
        """The responses as least squares should see them, where it stands in for the loss."""
        return self.targets

    @property
    def variances(self) -> np.ndarray:
        """What the free terms leave of each response's, in the only fold; ones without units."""
        return np.ones(self.targets.shape[1])

    @property
    def measured(self) -> np.ndarray:
        """The responses, with NaN for missing ones."""
        return np.where(True if self.observed is None else self.observed, self.targets, np.nan)

    @cached_property
    def weights(self) -> np.ndarray:
        """The weights as ``(folds, rows, 1 or responses)``."""
        shares = self.folds.shares[..., None]
        return shares if self.observed is None else shares * self.observed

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
    def conditioned_free(self) -> np.ndarray:
        """The columns of `free_basis` without the weights, on all rows."""
        return self.free @ self.free_basis[1]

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

    def on_rows(self, rows: np.ndarray, weights: np.ndarray) -> Self:
        """Return the loss of some rows, with those weights."""
        return replace(
            self,
            targets=self.targets[rows],
            folds=Folds.whole(weights),
            free=self.free[:, rows],
            observed=None if self.observed is None else self.observed[rows],
            offset=None if self.offset is None else self.offset[rows],
        )

    def in_units(self, scales: np.ndarray) -> Self:
        """Return the loss of the responses divided by `scales`."""
        return replace(self, targets=self.targets / scales)

    def whole(self) -> Self:
        """Return the loss of the one fold that trains on all the samples."""
        return replace(self, folds=Folds.whole(self.folds.weights))

    @property
    def leverage(self) -> np.ndarray:
        """Each row's on the free terms, among all the samples, as ``(rows, 1 or responses)``."""
        return np.sum(self.whole().free_basis[0][0] ** 2, axis=2).T

    def softened(self, usual: np.ndarray) -> np.ndarray:
        """Return the targets, moved toward the `usual` by each row's leverage (Firth 1993).

        A level of a confounder then counts as if it had one more sample of the usual kind.
        """
        leverage = self.leverage
        if self.couples_responses:
            leverage = leverage.max(axis=1, keepdims=True)
        return (self.targets + leverage * usual) / (1 + leverage)

    def with_free(self, columns: np.ndarray) -> Self:
        """Return the loss with more free columns, shaped like `free`."""
        groups = max(len(self.free), len(columns))
        both = [np.broadcast_to(part, (groups, *part.shape[1:])) for part in (self.free, columns)]
        return replace(self, free=np.concatenate(both, axis=2))

    def explained(self, columns: np.ndarray) -> np.ndarray:
        """Return the free terms' least-squares fit to ``(folds, rows, responses)`` columns."""
        basis = self.conditioned_free
        return by_response(basis, by_response(basis.mT, self.weights * columns))

    def shifted(self, f: np.ndarray) -> np.ndarray:
        """Return what `value` takes for ``(folds, rows, responses)`` predictions."""
        return f if self.offset is None else f + self.offset

    def means(self, f: np.ndarray) -> np.ndarray:
        """Return the expected responses of each row."""
        return self.mean(self.shifted(f))

    def slopes(self, f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the `derivatives` at each fold's predictions."""
        return self.derivatives(self.shifted(f), self.targets)

    def errors(self, f: np.ndarray) -> np.ndarray:
        """Return the `score` of each row's observed responses."""
        scores = self.score(self.shifted(f), self.targets)
        return scores if self.observed is None else scores * self.observed

    def values(self, f: np.ndarray) -> np.ndarray:
        """Return the bounded loss of each fold's predictions, free terms included."""
        return total(self.weights * self.bounded_value(self.shifted(f), self.targets))

    def objective(self, f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each fold's whole loss, and the derivative of each entry's."""
        f = self.shifted(f)
        slopes = self.derivatives(f, self.targets)[0]
        return total(self.weights * self.value(f, self.targets)), slopes

    def hessian_roots(self, f: np.ndarray) -> np.ndarray:
        """Return an R for each diagonal block of the only fold's Hessian, which is ``R' R``."""
        bend = self.slopes(f[None])[1][0]
        roots = np.eye(bend.shape[1]) - self.couples_responses * bend[:, None]
        return np.sqrt(self.weights[0] * bend)[..., None] * roots

    def usual_curvature(self, f: np.ndarray) -> np.ndarray:
        """Return the curvature of each entry that a step from these predictions should expect."""
        return self.slopes(f)[1]

    def moved(self, f: np.ndarray, move: np.ndarray) -> np.ndarray:
        """Return predictions after a Newton step, which stops where a row's curvature jumps up."""
        return f + move

    def residuals(self, f: np.ndarray) -> np.ndarray:
        """Return minus the derivative in the only fold; zero if missing or rounding error."""
        slopes = self.slopes(f)[0][0]
        return -slopes * ((self.weights[0] > 0) & (abs(slopes) > 1e-14 * abs(self.means(f[0]))))

    def empty_predictions(self) -> np.ndarray:
        """Return each fold's predictions from the free terms alone."""
        zeros = np.zeros((len(self.weights), *self.targets.shape))
        if not self.free.shape[2]:
            return zeros
        free = self.batch(np.arange(len(zeros)), zeros).free_terms(zeros)
        return by_response(self.free[None], free)

    def empty_residual(self) -> np.ndarray:
        """Return the `residuals` of the free terms alone."""
        return self.residuals(self.empty_predictions())
