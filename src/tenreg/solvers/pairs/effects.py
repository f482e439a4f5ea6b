"""The terms of a long table's model that are linear in their parameters, under ridge penalties."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from tenreg.designs.cells import Cells, indicators
from tenreg.interruption import checkpoint
from tenreg.numerics.arrays import divide

# Up to this many parameters, the normal equations are inverted once.
MAX_LEVELS_TO_INVERT = 600
# Without a ridge the system is singular, so iterating below rounding error would diverge.
ROUNDING = 1e-13


class Effect(NamedTuple):
    """A block of parameters, named by the families of levels and the numeric column it is for.

    "number" is a numeric column's slope, "slope" what each level adds to it, and "cell" a value for
    each pair of levels.
    """

    kind: Literal["intercept", "number", "main", "slope", "cell"]
    of: tuple[int, ...] = ()

    def columns(self, cells: Cells) -> sparse.csr_array:
        """Return the matrix that maps the parameters to the cells."""
        if self.kind in ("intercept", "number"):
            values = cells.numbers[self.of[0]] if self.of else 1.0
            return indicators(np.zeros((1, cells.count), dtype=int), 1, values)
        if self.kind == "cell":
            pair = cells.pairs[self.of[0], self.of[1]]
            return indicators(pair.entry_of_cell, len(pair.flat))
        values = cells.numbers[self.of[1]] if self.kind == "slope" else 1.0
        return indicators(cells.slots[self.of[0]], cells.sizes[self.of[0]], values)


class Blocks:
    """Some effects side by side, as one sparse matrix."""

    def __init__(self, cells: Cells, effects: list[Effect]) -> None:
        parts = [effect.columns(cells) for effect in effects]
        self.effects, self.matrix = effects, sparse.hstack(parts, format="csr")
        self.sizes = np.array([part.shape[1] for part in parts])
        self.transposed = self.matrix.T

    def split(self, coef: np.ndarray) -> dict[Effect, np.ndarray]:
        """Return each effect's parameters."""
        return dict(zip(self.effects, np.split(coef, np.cumsum(self.sizes)[:-1]), strict=True))

    def sums(self, per_parameter: np.ndarray) -> np.ndarray:
        """Add up each effect's values."""
        return np.add.reduceat(per_parameter, np.cumsum(self.sizes) - self.sizes)

    def curvatures(self, weights: np.ndarray) -> np.ndarray:
        """Return the weighted sum of squares of each column."""
        return weights @ self.matrix.power(2)


class Smoother:
    """Ridge regression of values in the cells on some effects.

    Attributes
    ----------
    ridge : array
        One for each parameter.
    exact : bool
        Whether every solve that was to reach working precision did.
    """

    def __init__(
        self,
        blocks: Blocks,
        ridges: Mapping[Effect, float],
        weights: np.ndarray,
        curvatures: np.ndarray | None = None,
    ) -> None:
        self.blocks, self.weights, self.exact = blocks, weights, True
        self.ridge = np.repeat([ridges[effect] for effect in blocks.effects], blocks.sizes)
        self.curvatures = blocks.curvatures(weights) if curvatures is None else curvatures
        # A unit diagonal keeps rare levels as accurate as common ones.
        self._scale = np.sqrt(divide(1.0, self.curvatures + self.ridge))[:, None]
        self._inverse = None

    def invert_if_small(self) -> None:
        """Prepare for many solves."""
        if len(self.ridge) <= MAX_LEVELS_TO_INVERT:
            gram = (self.blocks.transposed * self.weights @ self.blocks.matrix).toarray()
            gram = (gram + np.diag(self.ridge)) * self._scale * self._scale.T
            self._inverse = np.linalg.pinv(gram, rtol=1e-12, hermitian=True)

    def fit(self, values: np.ndarray, start: np.ndarray, accuracy: float = 0.0) -> np.ndarray:
        """Return the coefficients for a vector of values, or for each column of a matrix.

        The normal equations' residual at `start` is cut to the share `accuracy`, or to rounding.
        """
        table, coef = values.reshape(len(values), -1), start.reshape(len(start), -1)
        left = self._gradient(table - self.blocks.matrix @ coef, -coef)
        if self._inverse is not None:
            return start + (self._scale * (self._inverse @ left)).reshape(start.shape)
        floor = ROUNDING**2 * (self.weights @ table**2)
        step, is_reached = self._conjugate_gradients(left, accuracy**2, floor)
        self.exact &= is_reached or accuracy > 0
        return start + (self._scale * step).reshape(start.shape)

    def _gradient(self, fitted: np.ndarray, coef: np.ndarray) -> np.ndarray:
        pulled = self.blocks.transposed @ (self.weights[:, None] * fitted)
        return self._scale * (pulled + self.ridge[:, None] * coef)

    def _conjugate_gradients(
        self, left: np.ndarray, share: float, floor: np.ndarray
    ) -> tuple[np.ndarray, bool]:
        """Solve for all columns at once, since they share each pass over the sparse matrix."""
        step, direction, size = np.zeros_like(left), left, np.vdot(left, left)
        goal = max(share * size, floor.sum())
        for _ in range(10 * len(left)):
            if size <= goal:
                break
            checkpoint()
            scaled = self._scale * direction
            image = self._gradient(self.blocks.matrix @ scaled, scaled)
            if (curvature := np.vdot(direction, image)) <= 0:
                break
            step += size / curvature * direction
            left, previous = left - size / curvature * image, size
            size = np.vdot(left, left)
            direction = left + size / previous * direction
        return step, bool(size <= goal)
