"""One benchmark problem, in a form that every solver's environment can read."""

import json
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Self

import numpy as np

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Problem:
    """Minimise ``|y - <X, T>|^2 / (2 n) + alpha * R(T)`` for each alpha, on centred data."""

    X: np.ndarray
    y: np.ndarray
    alphas: np.ndarray
    penalty: str
    """One of l1, group, nuclear, overlapped and pairwise."""
    per: tuple[int, ...] = ()
    """The axes of T that index the groups, or the matrices of a nuclear norm."""
    folds: int = 0
    loss: str = "squared"
    """Or poisson, for counts; or cox, for a y of events beside times that have no ties."""

    @property
    def is_logistic(self) -> bool:
        """A boolean y stands for two classes, and for the mean logistic loss."""
        return self.y.dtype == bool

    @property
    def shape(self) -> tuple[int, ...]:
        return self.X.shape[1:] + (() if self.loss == "cox" else self.y.shape[1:])

    def splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        rows = np.arange(len(self.X))
        return [(np.delete(rows, test), test) for test in np.array_split(rows, self.folds)]

    def on_rows(self, rows: np.ndarray) -> Self:
        """The problem of one fold: these rows, centred anew."""
        X, y = self.X[rows], self.y[rows]
        return replace(self, X=X - X.mean(axis=0), y=y - y.mean(axis=0), folds=0)

    def group_major_axes(self) -> list[int]:
        """The order of covariate axes that makes each group contiguous."""
        return sorted(range(self.X.ndim - 1), key=lambda axis: axis not in self.per)

    def n_covariate_groups(self) -> int:
        return prod(size for axis, size in enumerate(self.X.shape[1:]) if axis in self.per)

    def group_major_design(self) -> np.ndarray:
        axes = [axis + 1 for axis in self.group_major_axes()]
        return self.X.transpose(0, *axes).reshape(len(self.X), -1)

    def block_major_axes(self) -> list[int]:
        """The order of response axes that makes each block contiguous."""
        axes = range(self.X.ndim - 1, len(self.shape))
        return sorted(axes, key=lambda axis: axis not in self.per)

    def n_blocks(self) -> int:
        """No group spans two blocks of responses, so each block is a problem of its own."""
        return prod(self.shape[axis] for axis in self.block_major_axes() if axis in self.per)

    def response_blocks(self) -> np.ndarray:
        """y as (block, sample, response within the block)."""
        axes = [axis - self.X.ndim + 2 for axis in self.block_major_axes()]
        return self.y.transpose(0, *axes).reshape(len(self.y), self.n_blocks(), -1).swapaxes(0, 1)

    def from_group_major(self, coefs: np.ndarray) -> np.ndarray:
        """Turn solutions, as (alpha, design column, block, response), into tensors."""
        axes = self.group_major_axes() + self.block_major_axes()
        stack = coefs.reshape(-1, *(self.shape[axis] for axis in axes))
        return stack.transpose(0, *(np.argsort(axes) + 1))

    def miniature(self) -> Self:
        """A corner of the problem, to trigger imports and compilation before the clock starts."""
        X, y = (a[(slice(100), *[slice(4)] * (a.ndim - 1))].copy() for a in (self.X, self.y))
        return replace(self, X=X, y=y, alphas=self.alphas[::16] / 10)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("X", "y", "alphas"):
            np.save(folder / f"{name}.npy", getattr(self, name))
        settings = [self.penalty, self.per, self.folds, self.loss]
        (folder / "problem.json").write_text(json.dumps(settings))

    @classmethod
    def load(cls, folder: Path) -> Self:
        penalty, per, *rest = json.loads((folder / "problem.json").read_text())
        X, y, alphas = (np.load(folder / f"{name}.npy") for name in ("X", "y", "alphas"))
        return cls(X, y, alphas, penalty, tuple(per), *rest)
