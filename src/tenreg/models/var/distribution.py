"""The joint distribution of the next periods, alone or given some of their values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats
from scipy.signal import lfilter

from tenreg.models.var.dynamics import impact_matrix, responses, run
from tenreg.models.var.volatility import scale_share
from tenreg.numerics.arrays import divide
from tenreg.numerics.memory import check_memory

# The share of today's excess volatility that each further step keeps.
FADE = 0.85


@dataclass(frozen=True, eq=False)
class Spread:
    """How far forecasts err. The arrays are multiples of each innovation's standard deviation.

    Attributes
    ----------
    present : (series,) array
        The volatility now, which fades to 1.
    slopes, mean : (series,) arrays
        The errors in the coefficients: the part that is new at each step, and the part that
        pushes all steps the same way.
    tails : float
        Degrees of freedom of Student's t; infinite for the normal distribution.
    """

    present: np.ndarray
    slopes: np.ndarray
    mean: np.ndarray
    tails: float


class Distribution:
    """Future values as a linear function of independent shocks, ``(steps + 1, series)`` of them.

    The last row of shocks is the error in the mean. `propagate` takes ``(paths, steps, series)``
    moves of the autoregression to moves of the values.
    """

    def __init__(
        self,
        centre: np.ndarray,
        coef: np.ndarray,
        covariance: np.ndarray,
        spread: Spread,
        propagate: Callable[[np.ndarray], np.ndarray],
        given: np.ndarray,
    ) -> None:
        self.centre, self.coef, self.propagate, self.tails = centre, coef, propagate, spread.tails
        self.covariance, self.is_given = covariance, ~np.isnan(given)
        self.far, self.mean = np.hypot(1, spread.slopes), spread.mean
        self.excess = (spread.present - 1) * self.far
        self.scales = self.far + FADE ** np.arange(len(centre))[:, None] * self.excess
        #: Orthonormal directions among the shocks that the given values settle.
        self.settled = np.zeros((0, centre.size + centre.shape[1]))
        if self.is_given.any():
            self._condition(given)

    def reach(self, level: float) -> np.ndarray:
        """Return half the width of the central intervals."""
        moves, root = self._responses, self._root
        far = moves @ (self.far[:, None] * root)
        variance = np.vecdot(far, far).cumsum(axis=0)
        if self.excess.any():
            near = moves @ (self.excess[:, None] * root)
            variance += lfilter([2], [1, -FADE], np.vecdot(far, near), axis=0)
            variance += lfilter([1], [1, -(FADE**2)], np.vecdot(near, near), axis=0)
        if self.mean.any():
            variance += np.sum((moves.cumsum(axis=0) @ (self.mean[:, None] * root)) ** 2, axis=2)
        if len(self.settled):
            variance -= np.sum(self._effects(self.settled) ** 2, axis=0)
        quantile = stats.t.ppf((1 + level) / 2, self.tails) * np.sqrt(scale_share(self.tails))
        return quantile * np.sqrt(np.maximum(variance, 0)) * ~self.is_given

    def draw(self, paths: int, rng: np.random.Generator) -> np.ndarray:
        """Return ``(paths, steps, series)`` futures."""
        check_memory((paths, *self.centre.shape), 64, work=f"Simulating {paths} paths")
        shocks = rng.standard_normal((paths, *self.centre.shape)).reshape(paths, -1)
        shocks = np.hstack([shocks, rng.standard_normal((paths, len(self.mean)))])
        if self.tails < np.inf:
            shocks *= np.sqrt(
                scale_share(self.tails) * self.tails / rng.chisquare(self.tails, (paths, 1))
            )
        return self.centre + self._effects(shocks - shocks @ self.settled.T @ self.settled)

    def _effects(self, shocks: np.ndarray) -> np.ndarray:
        moves = shocks.reshape(len(shocks), -1, len(self._root)) @ self._root.T
        inputs = moves[:, :-1] * self.scales + moves[:, -1:] * self.mean
        return self.propagate(run(self.coef, np.zeros((len(inputs), *self.coef.shape[:2])), inputs))

    @cached_property
    def _root(self) -> np.ndarray:
        return impact_matrix(self.covariance, "orthogonal")

    @cached_property
    def _responses(self) -> np.ndarray:
        """The ``(steps, target, shock)`` responses to a unit in each equation."""
        steps, count = self.centre.shape
        check_memory((steps, count, count), 48, work=f"Following shocks {steps} steps")
        return self.propagate(responses(self.coef, np.eye(count), steps)).transpose(1, 2, 0)

    def _condition(self, given: np.ndarray) -> None:
        """Move the centre by the smallest shocks that produce the given values."""
        steps, targets = np.nonzero(self.is_given)
        check_memory((len(steps), self.settled.shape[1]), 64, work=f"Fixing {len(steps)} values")
        waits = steps[:, None] - np.arange(len(self.centre))
        felt = self._responses[np.maximum(waits, 0), targets[:, None]] * (waits >= 0)[..., None]
        felt = np.concatenate([felt * self.scales, felt.sum(axis=1)[:, None] * self.mean], axis=1)
        loadings = (felt @ self._root).reshape(len(steps), -1)
        sizes = np.linalg.norm(loadings, axis=1)
        left, values, right = np.linalg.svd(divide(loadings, sizes[:, None]), full_matrices=False)
        kept = values > 1e-8 * values[0]
        self.settled, misses = right[kept], divide((given - self.centre)[self.is_given], sizes)
        shocks = (misses @ left[:, kept] / values[kept]) @ self.settled
        self.centre = np.where(self.is_given, given, self.centre + self._effects(shocks[None])[0])
