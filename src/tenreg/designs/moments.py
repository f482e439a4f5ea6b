"""Sums over a block of rows for each fold, in forms that blocks can be merged in."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tenreg.designs.folds import RowGroup
from tenreg.numerics.arrays import Array, like, take, to_numpy

#: Maps each fold that has rows in a block to something that can be added.
type ByFold = dict[int, Any]


@dataclass(frozen=True)
class Moments:
    """Weighted moments that add without cancellation; a constant column's are exact.

    `squares` holds the sums of squares about the mean, or the whole matrix of their products.
    """

    weight: float
    mean: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, rows: Array, weights: np.ndarray) -> Moments:
        """Return the moments of each column."""
        moved, row_weights = rows - rows[0, :], like(weights[None], rows)
        mean = row_weights @ moved / float(weights.sum())
        moved -= mean
        moved *= moved
        squares = row_weights @ moved
        return cls(weights.sum(), to_numpy(mean + rows[0, :])[0], to_numpy(squares)[0])

    def __rmul__(self, multiple: float) -> Moments:
        return Moments(multiple * self.weight, self.mean, multiple * self.squares)

    def __add__(self, other: Moments) -> Moments:
        share, apart = other.weight / (self.weight + other.weight), other.mean - self.mean
        product = np.multiply if self.squares.ndim == 1 else np.outer
        squares = product(self.weight * share * apart, apart)
        squares += self.squares
        squares += other.squares
        return Moments(self.weight + other.weight, self.mean + share * apart, squares)


def merged(left: ByFold, right: ByFold) -> ByFold:
    """Add the sums of two blocks."""
    return left | {key: left[key] + term if key in left else term for key, term in right.items()}


def _credit(sums: ByFold, term: Any, multiples: np.ndarray) -> None:
    for fold in np.flatnonzero(multiples).tolist():
        share = float(multiples[fold]) * term
        sums[fold] = sums[fold] + share if fold in sums else share


def block_grams(block: Any, groups: list[RowGroup], first: int) -> ByFold:
    """Return the rows from `first` on of each fold's Gram matrix, multiplying each row once."""
    sums: ByFold = {}
    for rows, weights, multiples in groups:
        part = take(block, rows) if len(rows) < block.shape[0] else block
        common = float(weights[0])
        if np.any(weights != common):
            part, common = part * like(np.sqrt(weights)[:, None], part), 1.0
        _credit(sums, part[:, first : part.shape[1]].T @ part, common * multiples)
    return sums


def block_moments(block: Array, groups: list[RowGroup]) -> ByFold:
    """Return each fold's `Moments`."""
    sums: ByFold = {}
    for rows, weights, multiples in groups:
        part = take(block, rows) if len(rows) < block.shape[0] else block
        _credit(sums, Moments.of(part, weights), multiples)
    return sums


def spreads_of(sums: ByFold, centred: bool) -> np.ndarray:
    """Return variances as ``(folds, columns)``; mean squares unless `centred`."""
    folds = [sums[fold] for fold in range(len(sums))]
    return np.array([own.squares if centred else own.squares + own.mean**2 for own in folds])
