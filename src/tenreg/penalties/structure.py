"""What a fit found."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tenreg.penalties.ties import Ties


@dataclass(frozen=True, eq=False)
class Structure:
    """The support, ranks and factors of a coefficient tensor, as its penalty sees them.

    Attributes
    ----------
    kind : str
        ``"sparse"``, ``"matrix"``, ``"tucker"``, ``"cp"``, ``"pairwise"``, ``"plateaus"``,
        ``"latent"`` or ``"dense"``.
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
    plateaus : ndarray of int or None
        The number of each entry's plateau, the strongest first; -1 where it is zero.
    levels : ndarray or None
        The coefficient on each plateau.
    parts : list of ndarray or None
        One tensor for each of a `Latent`'s penalties. They add up to the coefficients.
    structures : list of Structure or None
        That of each part.
    mirrors : tuple of (int, int)
        The pairs of axes in which the coefficients are symmetric.
    """

    kind: str
    axes: tuple[int, ...]
    support: np.ndarray
    ranks: np.ndarray | None = None
    factors: Any = None
    core: np.ndarray | None = None
    weights: np.ndarray | None = None
    components: dict[tuple[int, int], np.ndarray] | None = None
    plateaus: np.ndarray | None = None
    levels: np.ndarray | None = None
    parts: list[np.ndarray] | None = None
    structures: list[Structure] | None = None
    mirrors: tuple[tuple[int, int], ...] = ()

    @staticmethod
    def of_plateaus(T: np.ndarray, ties: Ties) -> Structure:
        """Describe a tensor whose tied entries are its plateaus."""
        levels = ties.means(T)[0]
        order = np.argsort(-ties.sizes * levels**2, kind="stable")
        plateaus, axes = np.append(np.argsort(order), -1)[ties.labels], tuple(range(T.ndim))
        return Structure("plateaus", axes, ties.support, plateaus=plateaus, levels=levels[order])

    @property
    def distinct(self) -> np.ndarray:
        """`support` with each edge of a symmetric tensor once, on or above the diagonal."""
        index = dict(zip(self.axes, np.indices(self.support.shape, sparse=True), strict=True))
        distinct = self.support
        for first, second in self.mirrors:
            if first in index and second in index:
                distinct = distinct & (index[first] <= index[second])
        return distinct

    @property
    def is_empty(self) -> bool:
        """Whether every coefficient is zero."""
        return not self.support.any()
