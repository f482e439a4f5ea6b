"""What a fit found."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Structure:
    """The support, ranks and factors of a coefficient tensor, as its penalty sees them.

    Attributes
    ----------
    kind : str
        ``"sparse"``, ``"matrix"``, ``"tucker"``, ``"cp"``, ``"pairwise"`` or ``"dense"``.
    axes : tuple of int
        The axes of the coefficients that `support` runs over.
    support : ndarray of bool
        Which blocks (entries, fibers, slices) are not zero.
    ranks : ndarray of int or None
        One rank per slice (matrix), per axis (Tucker) or per pair of axes; a single one for CP.
    factors : list or dict or None
        Tucker and CP: one ``(length, rank)`` matrix per axis. Matrix and pairwise: a dict from
        the slice's index, or the pair of axes, to ``(left, singular values, right)``.
    core : ndarray or None
        The Tucker core.
    weights : ndarray or None
        The CP weights, largest first.
    components : dict or None
        The doubly centred matrix of each pair of axes.
    """

    kind: str
    axes: tuple[int, ...]
    support: np.ndarray
    ranks: np.ndarray | None = None
    factors: Any = None
    core: np.ndarray | None = None
    weights: np.ndarray | None = None
    components: dict[tuple[int, int], np.ndarray] | None = None

    @property
    def is_empty(self) -> bool:
        """Whether every coefficient is zero."""
        return not self.support.any()
