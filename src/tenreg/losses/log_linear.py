"""What the losses of counts and of survival share: a rate that is the prediction's exponential."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import xlogy

from tenreg.losses.base import Loss
from tenreg.numerics.arrays import Array, at_least, largest, like, namespace

# Larger means are cut off before they overflow.
MOST_LOG = 40.0
# With fewer events, most folds hold out none, and would reward rates near zero.
FEWEST_HELD_OUT = 5


@dataclass(frozen=True)
class LogLinearLoss(Loss):
    """Half the Poisson deviance: ``exp(f) - y f``, less its minimum over f."""

    is_below_pearson = True

    @staticmethod
    def mean(f: Array) -> Array:
        xp = namespace(f)
        return xp.exp(xp.minimum(f, like(MOST_LOG, f)))

    def value(self, f: Array, y: Array) -> Array:
        logs = namespace(y).log(at_least(y, 1e-37))
        return at_least(self.mean(f) - y * (f + 1 - logs), 0.0)

    def derivatives(self, f: Array, y: Array) -> tuple[Array, Array]:
        fitted = self.mean(f)
        return fitted - y, fitted

    def conjugate(self, u: np.ndarray, y: np.ndarray) -> np.ndarray:
        fitted = np.maximum(u + y, 0.0)
        return xlogy(fitted, fitted) - xlogy(y, y) - u

    @cached_property
    def events(self) -> np.ndarray:
        """The targets that count as evidence."""
        return self.targets

    def check_held_out(self, rows: np.ndarray) -> None:
        if (found := np.count_nonzero(self.events[rows])) < FEWEST_HELD_OUT:
            what = "events" if self.takes_times else "counts above zero"
            raise ValueError(
                f"Cross-validation needs {FEWEST_HELD_OUT} {what} to hold out; got {found}."
            )

    @cached_property
    def typical_curvature(self) -> float:
        return float(np.mean(self.weights * self.targets) * len(self.targets)) or 1.0

    @cached_property
    def surrogate(self) -> np.ndarray:
        return self.whole().empty_residual()

    def refit_shares(
        self, convex: np.ndarray, refitted: np.ndarray, freedom: np.ndarray
    ) -> np.ndarray:
        """Hold back refits that could send some rates to zero, or that did."""
        events = np.sum((self.weights > 0) & (self.events > 0), axis=(1, 2))
        widening = self._widest_gap(refitted) - self._widest_gap(convex)
        return 1.0 * ((events >= 2 * freedom) & (widening <= 2 * np.log(self.folds.sizes)))

    def _widest_gap(self, f: np.ndarray) -> np.ndarray:
        """Return each fold's longest step between sorted predictions that no count pins down."""
        counted = (self.weights > 0) & (self.events > 0)
        top = np.where(self.weights > 0, f, -np.inf).max(axis=1, keepdims=True)
        if not self.takes_times:
            top = np.where(counted, f, top).min(axis=1, keepdims=True)
        ordered = np.sort(np.where(self.weights > 0, np.minimum(f, top), top), axis=1)
        return largest(np.diff(ordered, axis=1))
