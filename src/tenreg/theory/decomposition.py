"""The subspaces over which a penalty decomposes around a tensor, and their constants."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from typing import Any

import numpy as np

from tenreg.penalties import Penalty
from tenreg.theory.arguments import checked_shape, checked_tensor, resolved_terms


@dataclass(frozen=True, eq=False)
class Subspaces:
    """Orthogonal projections on the subspaces of section 2, for one `norm` around `coef`."""

    norm: Penalty
    coef: np.ndarray

    def model(self, T: Any) -> np.ndarray:
        """Project on the paper's B: tensors with the support or singular subspaces of `coef`."""
        return self.norm.split(self.coef, self._checked(T))[0]

    def complement(self, T: Any) -> np.ndarray:
        """Project on the complement of the paper's A, where the norm adds to the model's."""
        return self.norm.split(self.coef, self._checked(T))[1]

    def tangent(self, T: Any) -> np.ndarray:
        """Project on the paper's A, which contains the model."""
        return _where_finite(self.norm, self._checked(T)) - self.complement(T)

    def _checked(self, T: Any) -> np.ndarray:
        T = checked_tensor("T", T)
        if T.shape != self.coef.shape:
            raise ValueError(f"T must have the shape of coef, {self.coef.shape}, not {T.shape}.")
        return T


def subspaces(penalty: Penalty, coef: Any) -> tuple[Subspaces, ...]:
    """Return the subspaces around `coef`, one set for each term of the penalty.

    `OverlappedNuclear` has a term per unfolding, and a sum has one per summand. Other penalties
    have just one.
    """
    names, coef = getattr(coef, "dims", None), checked_tensor("coef", coef)
    terms = resolved_terms(penalty, coef.shape, names)
    for term in terms:
        if np.linalg.norm(coef - _where_finite(term, coef)) > 1e-6 * np.linalg.norm(coef):
            raise ValueError(f"coef lies outside the subspace on which {penalty!r} is finite.")
    return tuple(Subspaces(term, coef) for term in terms)


def compatibility(penalty: Penalty, coef: Any) -> float:
    """Return a proved upper bound on the compatibility constant s around `coef`.

    That is the largest ``R(D)^2 / |D|^2`` over the tangent subspace. For `L1` it is the number of
    non-zero entries. With several terms, each takes its own projection of D.
    """
    constants = [part.norm.compatibility(part.coef) for part in subspaces(penalty, coef)]
    # The square of the sum of roots, in a form that leaves a lone count exact.
    return sum(sqrt(first * second) for first in constants for second in constants)


def decomposability(penalty: Penalty, shape: Sequence[int]) -> float:
    """Return a proved c with ``R(model + complement) >= R(model) + c R(complement)``, by term."""
    shape = checked_shape(shape)
    return min(term.decomposability(len(shape)) for term in resolved_terms(penalty, shape))


def _where_finite(norm: Penalty, T: np.ndarray) -> np.ndarray:
    reduced = norm.subspace(T.shape)
    return T if reduced is None else reduced.space.expand(reduced.space.reduce(T[None]))[0]
