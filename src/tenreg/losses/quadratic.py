"""Ridge and roughness: the quadratic term of the objective."""

from dataclasses import dataclass, replace

import numpy as np

from tenreg.numerics.arrays import Array, Axes, like, namespace


@dataclass(frozen=True)
class Quadratic:
    """``<T, Q T> / 2``: a ridge, plus squared differences between neighbours along some axes.

    Attributes
    ----------
    ridge : (1 or columns, 1 or responses) array
    roughness : tuple of (axis, strength)
    shape : tuple of int
        The shape of the coefficient tensor.
    """

    ridge: np.ndarray
    roughness: tuple[tuple[int, float], ...] = ()
    shape: Axes = ()

    @classmethod
    def none(cls) -> Quadratic:
        """Return the term that is always zero."""
        return cls(np.zeros((1, 1)))

    def __bool__(self) -> bool:
        return bool(self.roughness) or bool(self.ridge.any())

    @property
    def floor(self) -> float:
        """A lower bound on the curvature in every direction."""
        return float(self.ridge.min())

    @property
    def ceiling(self) -> np.ndarray:
        """A diagonal upper bound on Q."""
        return self.ridge + 4 * sum(strength for _, strength in self.roughness)

    @property
    def is_scalar(self) -> bool:
        """Whether Q is a multiple of the identity."""
        return self.ridge.size == 1 and not self.roughness

    def columns(self, index: np.ndarray) -> Quadratic:
        """Restrict the ridge to some columns."""
        return self if len(self.ridge) == 1 else replace(self, ridge=self.ridge[index])

    def apply(self, coef: Array) -> Array:
        """Return ``Q T`` for a batch ``(problems, columns, responses)``."""
        xp, product = namespace(coef), coef * like(self.ridge, coef)
        for axis, strength in self.roughness:
            lines = xp.reshape(coef, (-1, self.shape[axis], int(np.prod(self.shape[axis + 1 :]))))
            rises, edge = strength * (lines[:, 1:, :] - lines[:, :-1, :]), 0 * lines[:, :1, :]
            bends = xp.concat([edge, rises], axis=1) - xp.concat([rises, edge], axis=1)
            product = product + xp.reshape(bends, coef.shape)
        return product
