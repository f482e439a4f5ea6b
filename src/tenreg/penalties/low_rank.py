"""Families of low-rank tensors, which debiasing fits by least squares."""

from abc import ABC, abstractmethod

import numpy as np

from tenreg.numerics.arrays import Array, Axes
from tenreg.numerics.spectral import numerical_rank


class LowRank(ABC):
    """Tensors of bounded ranks. Ranks are a vector of integers: per slice, axis or pair."""

    @abstractmethod
    def ladder(self, T: np.ndarray) -> np.ndarray:
        """Return rows of growing ranks, adding first what explains most of `T`."""

    @abstractmethod
    def truncate(self, T: Array, ranks: np.ndarray) -> Array:
        """Return nearby tensors of the given ranks, one row of `ranks` per problem."""

    @abstractmethod
    def freedom(self, shape: Axes, ranks: np.ndarray) -> np.ndarray:
        """Count the parameters of a tensor, for each row of `ranks`."""

    def neighbours(self, shape: Axes, ranks: np.ndarray) -> np.ndarray:
        """Return ranks beside `ranks` that the ladder may have passed by."""
        return np.empty((0, len(ranks)), dtype=int)

    def requested(self, T: np.ndarray, rank: np.ndarray) -> np.ndarray:
        """Return the ranks that a user's `rank` stands for, given the convex fit `T`."""
        found = self.ladder(T)[-1]
        if rank.size not in (1, found.size):
            raise ValueError(f"rank needs one number or {found.size}, not {rank.size}.")
        return rank.ravel() * (found > 0)


def ladder_of_spectra(spectra: np.ndarray) -> np.ndarray:
    """Order the ranks of several matrices by their singular values, one row of `spectra` each."""
    count = int(numerical_rank(spectra).sum())
    owners = np.argsort(-spectra, axis=None, kind="stable")[:count] // spectra.shape[1]
    # Beyond a dozen, one rank more or less makes little difference.
    totals = np.unique(np.minimum(np.ceil(1.1 ** np.arange(200)), count).astype(int))
    return np.array([np.bincount(owners[:total], minlength=len(spectra)) for total in totals])
