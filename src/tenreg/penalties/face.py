"""The structure that a batch of tensors is held to, all its kinds together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenreg.numerics.arrays import Array, inner, like, take
from tenreg.penalties.base import Penalty
from tenreg.penalties.low_rank import LowRank
from tenreg.penalties.ties import Ties

MOST_ROUNDS = 20


def ties_of(penalty: Penalty, batch: np.ndarray) -> Ties | None:
    """Return the `ties` of each tensor in a batch, side by side."""
    ties = [own for T in batch if (own := penalty.ties(T))]
    return Ties.stacked(ties) if ties else None


@dataclass(frozen=True)
class Face:
    """Zeros outside `support`, ties, a row of ranks per problem in each family, and a `Cone`."""

    support: Array
    ties: Ties | None = None
    ranks: Sequence[tuple[LowRank, np.ndarray]] = ()
    cone: Any = None

    def _flat(self, T: Array) -> Array:
        T = T * like(self.support, T)
        return self.ties.project(T) if self.ties else T

    def project(self, T: Array) -> Array:
        """Project on each kind of structure in turn. The constraint holds exactly."""
        T = self._flat(T)
        for family, ranks in self.ranks:
            T = family.truncate(T, ranks)
        T = self._flat(T) if self.ranks else T
        return self.cone.project(T) if self.cone else T

    def land(self, T: Array) -> Array:
        """`project` until a constraint no longer disturbs the zeros and ranks."""
        for _ in range(MOST_ROUNDS if self.cone else 1):
            before, T = T, self.project(T)
            if np.all(inner(T - before, T - before) <= 1e-28 * inner(T, T)):
                break
        return T

    def take(self, keep: np.ndarray) -> Face:
        """Return the face of some of the problems."""
        ties = self.ties and Ties.numbered(self.ties.labels[keep])
        ranks = [(family, own[keep]) for family, own in self.ranks]
        return Face(take(self.support, keep), ties, ranks, self.cone)
