"""Ridge and roughness: the quadratic term of the objective."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tenreg.numerics.arrays import Array, Axes, like, namespace, to_numpy
from tenreg.numerics.copies import repeated, summed


@dataclass(frozen=True)
class Quadratic:
    """``<T, Q T> / 2``: a ridge, plus squared differences between neighbours.

    Attributes
    ----------
    ridge : (1 or columns, 1 or responses) array
    roughness : tuple of (neighbours, strength)
        The neighbours are an axis, or a sparse matrix that takes differences of the flat entries.
    shape : tuple of int
        The shape of the coefficient tensor.
    """

    ridge: np.ndarray
    roughness: tuple[tuple[Any, float], ...] = ()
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

    @cached_property
    def stiffness(self) -> float:
        """The most that roughness adds to the diagonal of Q."""
        return sum(
            strength * (2 if isinstance(links, int) else links.power(2).sum(axis=0).max())
            for links, strength in self.roughness
        )

    @property
    def ceiling(self) -> np.ndarray:
        """A diagonal upper bound on Q."""
        return self.ridge + 2 * self.stiffness

    @property
    def is_scalar(self) -> bool:
        """Whether Q is a multiple of the identity."""
        return self.ridge.size == 1 and not self.roughness

    def columns(self, index: np.ndarray) -> Quadratic:
        """Restrict the ridge to some columns."""
        return self if len(self.ridge) == 1 else replace(self, ridge=self.ridge[index])

    def apply(self, coef: Array) -> Array:
        """Return ``Q T`` for a batch ``(problems, columns, responses)``."""
        product = coef * like(self.ridge, coef)
        for links, strength in self.roughness:
            bends = namespace(coef).reshape(self._bends(coef, links), coef.shape)
            product = product + strength * bends
        return product

    def _bends(self, coef: Array, links: Any) -> Array:
        if not isinstance(links, int):
            return like((links.T @ (links @ to_numpy(coef).reshape(coef.shape[0], -1).T)).T, coef)
        xp = namespace(coef)
        lines = xp.reshape(coef, (-1, self.shape[links], int(np.prod(self.shape[links + 1 :]))))
        rises, edge = lines[:, 1:, :] - lines[:, :-1, :], 0 * lines[:, :1, :]
        return xp.concat([edge, rises], axis=1) - xp.concat([rises, edge], axis=1)


@dataclass(frozen=True, kw_only=True)
class QuadraticOfSum(Quadratic):
    """The term `whole` of the sum of several parts. Parts that cancel feel nothing."""

    whole: Quadratic
    copies: int

    @staticmethod
    def of(whole: Quadratic, copies: int) -> Quadratic:
        """Return the term on so many parts."""
        if not whole:
            return whole
        ridge = whole.ridge if len(whole.ridge) == 1 else np.tile(whole.ridge, (copies, 1))
        return QuadraticOfSum(ridge, whole.roughness, whole=whole, copies=copies)

    @property
    def floor(self) -> float:
        return 0.0

    @property
    def ceiling(self) -> np.ndarray:
        return self.copies * super().ceiling

    @property
    def is_scalar(self) -> bool:
        return False

    def apply(self, coef: Array) -> Array:
        return repeated(self.whole.apply(summed(coef, self.copies)), self.copies)
