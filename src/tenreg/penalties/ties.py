"""Spaces of tensors that are constant on groups of entries: plateaus, symmetry, null spaces."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from tenreg.numerics.arrays import Array, like, to_numpy


@dataclass(frozen=True, eq=False)
class Ties:
    """The tensors that are equal wherever `labels` are, and zero where a label is -1.

    Labels count from zero without gaps.
    """

    labels: np.ndarray

    @staticmethod
    def apart(free: np.ndarray) -> Ties:
        """Return the space in which each `free` entry moves by itself."""
        return Ties(np.where(free, np.cumsum(free).reshape(free.shape) - 1, -1))

    @staticmethod
    def numbered(names: np.ndarray) -> Ties:
        """Tie the entries that have the same name, an integer; -1 still means zero."""
        labels = np.unique(np.append(names, -1), return_inverse=True)[1]
        return Ties(labels[:-1].reshape(names.shape) - 1)

    @staticmethod
    def joined(pairs: np.ndarray, free: np.ndarray) -> Ties:
        """Tie pairs of flat positions. A group is zero unless all its entries are `free`."""
        links = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (free.size, free.size))
        count, groups = connected_components(links, directed=False)
        is_free = np.bincount(groups[~free.ravel()], minlength=count) == 0
        return Ties(Ties.apart(is_free).labels[groups].reshape(free.shape))

    @staticmethod
    def stacked(spaces: Sequence[Ties]) -> Ties:
        """Put spaces side by side along a new first axis."""
        firsts = np.cumsum([0, *(space.count for space in spaces[:-1])])
        pairs = zip(spaces, firsts, strict=True)
        return Ties(np.stack([own.labels + first * own.support for own, first in pairs]))

    @staticmethod
    def common(spaces: Iterable[Ties | None]) -> Ties | None:
        """Return the intersection of those that are given, if any is."""
        given = [space for space in spaces if space is not None]
        return reduce(Ties.__and__, given) if given else None

    def __and__(self, other: Ties) -> Ties:
        return Ties.joined(np.vstack([self._pairs(), other._pairs()]), self.support & other.support)

    def split(self, other: Ties) -> Ties:
        """Return the space that ties entries only where both do, and so contains both."""
        return Ties.numbered((self.labels + 1) * (other.count + 1) + other.labels)

    def _pairs(self) -> np.ndarray:
        entries = np.flatnonzero(self.support)
        leaders, own = np.zeros(self.count, int), self.labels.ravel()[entries]
        leaders[own] = entries
        return np.column_stack([entries, leaders[own]])

    @cached_property
    def support(self) -> np.ndarray:
        """Which entries may differ from zero."""
        return self.labels >= 0

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of entries in each group."""
        return np.bincount(self.labels[self.support])

    @property
    def count(self) -> int:
        """The dimension of the space."""
        return len(self.sizes)

    def counts(self) -> np.ndarray:
        """Return the dimension of each of the spaces that were `stacked`."""
        ends = np.maximum.accumulate(self.labels.reshape(len(self.labels), -1).max(axis=1))
        return np.diff(ends, prepend=-1)

    @cached_property
    def basis(self) -> csr_array:
        """The ``(groups, entries)`` indicators."""
        entries = np.flatnonzero(self.support)
        places = self.labels.ravel()[entries], entries
        return csr_array((np.ones(len(entries)), places), (self.count, self.labels.size))

    def means(self, T: Array) -> np.ndarray:
        """Return the ``(tensors, groups)`` means of one tensor or of a batch."""
        return (self.basis @ to_numpy(T).reshape(-1, self.labels.size).T).T / self.sizes

    def spread(self, levels: np.ndarray) -> np.ndarray:
        """Return the batch of tensors that have these ``(tensors, groups)`` levels."""
        return np.pad(levels, ((0, 0), (0, 1)))[:, self.labels]

    def project(self, T: Array) -> Array:
        """Return the nearest tensors in the space."""
        return like(self.spread(self.means(T)).reshape(T.shape), T)
