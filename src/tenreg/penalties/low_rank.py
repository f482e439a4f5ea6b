"""Families of low-rank tensors, which debiasing fits by least squares."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

import numpy as np

from tenreg.numerics.arrays import Array, Axes
from tenreg.numerics.spectral import numerical_rank, svd


class LeastSquares(Protocol):
    """A batch of unpenalized problems, as a family sees it when it refits them.

    `alpha` is that of the convex fit, `curvature` a typical one, and `accuracy` each problem's
    tolerance in units of its loss.
    """

    shape: Axes
    alpha: float
    curvature: float
    accuracy: np.ndarray
    steps: int

    def evaluate(self, tensors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the loss and minus its gradient."""

    def descend(self, family: LowRank, ranks: np.ndarray) -> np.ndarray:
        """Return the tensors that projected gradient descent reaches."""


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

    def unranked(self, T: np.ndarray) -> int:
        """Count the parameters of a convex fit that its refits have whatever their ranks."""
        return 0

    def neighbours(self, shape: Axes, ranks: np.ndarray) -> np.ndarray:
        """Return ranks beside `ranks` that the ladder may have passed by."""
        return np.empty((0, len(ranks)), dtype=int)

    @abstractmethod
    def rank_count(self, shape: Axes) -> int:
        """Return the length of a vector of ranks."""

    def rungs(self, T: np.ndarray, state: Any, rank: Any) -> np.ndarray:
        """Return the ranks to try on a convex fit: its ladder, or those a user's `rank` means."""
        ladder = self.ladder(T)
        return ladder if rank is None else (np.ravel(rank) * (ladder[-1] > 0))[None]

    def tangent(self, T: np.ndarray, atoms: np.ndarray | None, room: int) -> np.ndarray | None:
        """Return tensors that span the ways to move `T` at its ranks; None if more than `room`."""
        ranks = self.ladder(T)[-1:]
        if (count := int(self.freedom(T.shape, ranks)[0])) > room:
            return None
        # Near T, truncation projects on the tangent space.
        steps = np.random.default_rng(0).standard_normal((count + 8, *T.shape))
        steps *= 1e-5 * np.sqrt(np.mean(T**2))
        ranks = np.repeat(ranks, len(steps), axis=0)
        moves = self.truncate(T + steps, ranks) - self.truncate(T - steps, ranks)
        return svd(moves.reshape(len(moves), -1))[2][:count].reshape(count, *T.shape)

    def refit(
        self, problems: LeastSquares, ranks: np.ndarray, states: list[Any]
    ) -> tuple[np.ndarray, list[Any]]:
        """Fit each problem at its row of `ranks`; return the tensors and the solver's states."""
        return problems.descend(self, ranks), [None] * len(ranks)


def ladder_of_spectra(spectra: np.ndarray) -> np.ndarray:
    """Order the ranks of several matrices by their singular values, one row of `spectra` each."""
    count = int(numerical_rank(spectra).sum())
    owners = np.argsort(-spectra, axis=None, kind="stable")[:count] // spectra.shape[1]
    # Beyond a dozen, one rank more or less makes little difference.
    totals = np.unique(np.minimum(np.ceil(1.1 ** np.arange(200)), count).astype(int))
    return np.array([np.bincount(owners[:total], minlength=len(spectra)) for total in totals])
