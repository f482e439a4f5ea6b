"""How several problems that share the data weigh its rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np


class RowGroup(NamedTuple):
    """Ascending rows that folds use alike, their weights, and each fold's multiple of those."""

    rows: np.ndarray
    weights: np.ndarray
    multiples: np.ndarray


def distinct_columns(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct columns of a wide matrix, and which of them each column is."""
    # Sorting one integer per column is far faster than sorting the columns.
    key = np.zeros(counts.shape[1], dtype=np.int64)
    for row in counts:
        digit = row.astype(np.int64)
        if np.any(digit != row):
            digit = np.unique(row, return_inverse=True)[1]
        if key.max() >= 1 << 31:
            key = np.unique(key, return_inverse=True)[1]
        key = key * (digit.max() + 1) + digit
    _, first, label = np.unique(key, return_index=True, return_inverse=True)
    return counts[:, first], label


@dataclass(frozen=True)
class Folds:
    """The weight of each row in each of several problems that share the data.

    Attributes
    ----------
    weights : (rows,) array
        The sample weights.
    membership : (folds, rows) array
        How many times each fold trains on each row.
    squared_weights : (rows,) array or None
        Where rows stand for many samples, each row's share of their sum of squared weights.
    """

    weights: np.ndarray
    membership: np.ndarray
    squared_weights: np.ndarray | None = None

    @classmethod
    def whole(cls, weights: np.ndarray, squared_weights: np.ndarray | None = None) -> Folds:
        """Return the single fold that trains on every row."""
        return cls(weights, np.ones((1, len(weights))), squared_weights)

    @cached_property
    def totals(self) -> np.ndarray:
        """The training weight of each fold."""
        return self.membership @ self.weights

    @cached_property
    def shares(self) -> np.ndarray:
        """The weights as ``(folds, rows)``, adding up to one in each fold."""
        return self.membership * self.weights / self.totals[:, None]

    @cached_property
    def sizes(self) -> np.ndarray:
        """The effective number of samples in each fold."""
        if self.squared_weights is None:
            return 1 / np.sum(self.shares**2, axis=1)
        return self.totals**2 / (self.membership**2 @ self.squared_weights)

    @cached_property
    def groups(self) -> list[RowGroup]:
        """The rows of positive weight, in sets that folds use alike."""
        count = len(self.membership)
        if count > 1:
            patterns, label = distinct_columns(self.membership)
            if patterns.shape[1] <= 2 * count:
                groups = row_groups(label, self.weights, patterns.T / self.totals)
                return [group for group in groups if group.multiples.any()]
        return [
            RowGroup(np.flatnonzero(share), share[share > 0], only)
            for share, only in zip(self.shares, np.eye(count), strict=True)
        ]


def row_groups(label: np.ndarray, weights: np.ndarray, multiples: np.ndarray) -> list[RowGroup]:
    """Collect the rows of positive weight by label; `multiples` has a row for each label."""
    members = (np.flatnonzero((label == k) & (weights > 0)) for k in range(len(multiples)))
    return [
        RowGroup(rows, weights[rows], own)
        for rows, own in zip(members, multiples, strict=True)
        if len(rows)
    ]


def groups_within(groups: list[RowGroup], span: slice) -> list[RowGroup]:
    """Return the groups' parts in a block of rows, numbered from the top of the block."""
    parts = []
    for rows, weights, multiples in groups:
        first, last = np.searchsorted(rows, (span.start, span.stop))
        if first < last:
            parts.append(RowGroup(rows[first:last] - span.start, weights[first:last], multiples))
    return parts
