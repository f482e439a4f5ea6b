"""What solvers may ask of the covariates, however they are stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tenreg.numerics.arrays import Array, like, namespace, take, to_numpy
from tenreg.numerics.products import multiply, multiply_normal


@dataclass(frozen=True)
class Folds:
    """The weight of each row in each of several problems that share the data.

    Attributes
    ----------
    weights : (rows,) array
        The sample weights.
    membership : (folds, rows) array
        How many times each fold trains on each row.
    """

    weights: np.ndarray
    membership: np.ndarray

    @classmethod
    def whole(cls, weights: np.ndarray) -> "Folds":
        """Return the single fold that trains on every row."""
        return cls(weights, np.ones((1, len(weights))))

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
        """The effective number of rows in each fold."""
        return 1 / np.sum(self.shares**2, axis=1)

    @cached_property
    def groups(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Sets of rows that folds use alike: rows, their weights, and each fold's multiple."""
        count = len(self.membership)
        if count > 1:
            patterns, label = np.unique(self.membership, axis=1, return_inverse=True)
            if patterns.shape[1] <= 2 * count:
                members = (np.flatnonzero(label.ravel() == k) for k in range(patterns.shape[1]))
                return [
                    (rows, self.weights[rows], pattern / self.totals)
                    for rows, pattern in zip(members, patterns.T, strict=True)
                    if pattern.any()
                ]
        return [
            (np.flatnonzero(share), share[share > 0], only)
            for share, only in zip(self.shares, np.eye(count), strict=True)
        ]


class Design(ABC):
    """A matrix of covariates with one row per sample.

    Attributes
    ----------
    shape : (rows, columns)
    reference : array
        Has the library, device and precision in which the design multiplies.
    offset : (columns,) array or None
        What has been subtracted from every row. The intercept makes up for it.
    center : (columns,) array or None
        A typical row, subtracted from copies so that float32 keeps its digits.
    """

    shape: tuple[int, int]
    reference: Array = np.zeros(0)
    offset: np.ndarray | None = None
    center: np.ndarray | None = None
    offers_blocks = False

    @abstractmethod
    def row_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield the matrix in dense blocks of consecutive rows."""

    @abstractmethod
    def rows(self, index: np.ndarray) -> np.ndarray:
        """Return a copy of some rows, on the host in float64."""

    @abstractmethod
    def forward(self, coef: Array) -> Array:
        """Map ``(problems, columns, responses)`` to ``(problems, rows, responses)``."""

    @abstractmethod
    def adjoint(self, rows: Array) -> Array:
        """Apply the transpose of `forward`."""

    def normal(self, weights: Array, coef: Array) -> Array:
        """Return ``adjoint(weights * forward(coef))``, reading the data once."""
        product = 0.0
        for span, block in self.tall_blocks():
            product = product + multiply_normal(block, weights[:, span, :], coef)
        return product

    def mapped(self, change: Callable[[Array], Array], width: int, single: bool) -> "DenseDesign":
        """Return a centred copy in memory, with a linear `change` applied to its rows."""
        xp = namespace(self.reference)
        dtype = xp.float32 if single else xp.float64
        center = 0.0 if self.center is None else change(like(self.center[None], self.reference))
        matrix = xp.empty((self.shape[0], width), dtype=dtype, device=self.reference.device)
        for rows, block in self.row_blocks():
            if xp is np:
                np.subtract(change(block), center, out=matrix[rows], casting="same_kind")
            else:
                matrix[rows, :] = xp.astype(change(block) - center, dtype)
        return DenseDesign(matrix)

    def columns(self, index: np.ndarray | None, single: bool) -> "Design":
        """Return some columns, or all, in the form that multiplies fastest."""
        if index is None:
            return self.mapped(lambda block: block, self.shape[1], single)
        order = np.argsort(index)
        if np.all(np.diff(order) > 0):
            return self.mapped(lambda block: take(block, index, axis=1), len(index), single)
        # Reading in ascending order lets the processor fetch ahead; the reordering is in cache.
        ascending, back = index[order], np.argsort(order)
        return self.mapped(
            lambda block: take(take(block, ascending, 1), back, 1), len(index), single
        )

    def copy_bytes(self, width: int, single: bool) -> int:
        """Return the memory that `columns` needs for so many columns."""
        return self.shape[0] * width * (4 if single else 8)

    def product_cost(self) -> float:
        """Return the cost of multiplying by a vector, in dense multiplications."""
        return self.shape[0] * self.shape[1]

    def block_predictions(self, blocks: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each problem's non-zero blocks, and the prediction of each as a column.

        `blocks` is ``(problems, blocks, size)``. Only designs that `offers_blocks` need this.
        """
        raise NotImplementedError

    def joined(self, other: "Design") -> "Design":
        """Append the columns of `other`. Both come from `columns` of one design."""
        raise NotImplementedError

    def grams(self, folds: Folds, first: int = 0) -> Array:
        """Return the rows from `first` on of each fold's weighted Gram matrix.

        Each row of the data is multiplied once, however many folds train on it.
        """
        xp, width = namespace(self.reference), self.shape[1]
        grams: list[Array] = [None] * len(folds.membership)
        for span, block in self.tall_blocks():
            for rows, weights, multiples in folds.groups:
                inside = (rows >= span.start) & (rows < span.stop)
                if not inside.any():
                    continue
                part = block
                if inside.sum() < block.shape[0]:
                    part = take(block, rows[inside] - span.start)
                common = float(weights[0])
                if np.any(weights != common):
                    part, common = part * like(np.sqrt(weights[inside])[:, None], part), 1.0
                product = part[:, first:width].T @ part
                for fold in np.flatnonzero(multiples):
                    term = common * float(multiples[fold]) * product
                    grams[fold] = term if grams[fold] is None else grams[fold] + term
        return grams[0][None, ...] if len(grams) == 1 else xp.stack(grams)

    def tall_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield blocks of rows tall enough for an efficient matrix product."""
        return self.row_blocks()

    def spreads(self, folds: Folds, centred: bool) -> np.ndarray:
        """Return each column's variance in each fold; its mean square unless `centred`."""
        moments = [_Moments() for _ in folds.shares]
        for span, block in self.row_blocks():
            for rows, weights, multiples in folds.groups:
                inside = (rows >= span.start) & (rows < span.stop) & (weights > 0)
                if inside.any():
                    part = _Moments.of(take(block, rows[inside] - span.start), weights[inside])
                    for fold in np.flatnonzero(multiples):
                        moments[fold].add(part, multiples[fold])
        variance = np.array([fold.squares for fold in moments])
        means = np.array([fold.mean for fold in moments])
        return variance if centred else variance + means**2


@dataclass
class _Moments:
    """Weighted moments that merge without cancellation; a constant column's are exact."""

    weight: float = 0.0
    mean: Array = 0.0
    squares: Array = 0.0

    @classmethod
    def of(cls, rows: Array, weights: np.ndarray) -> "_Moments":
        moved, row_weights = rows - rows[0, :], like(weights[None], rows)
        mean = row_weights @ moved / float(weights.sum())
        moved -= mean
        squares = row_weights @ (moved * moved)
        return cls(weights.sum(), to_numpy(mean + rows[0, :])[0], to_numpy(squares)[0])

    def add(self, other: "_Moments", multiple: float) -> None:
        weight = multiple * other.weight
        share, apart = weight / (self.weight + weight), other.mean - self.mean
        self.squares = self.squares + multiple * other.squares + self.weight * share * apart**2
        self.mean, self.weight = self.mean + share * apart, self.weight + weight


def row_spans(shape: tuple[int, int], entries: int) -> list[slice]:
    """Cut a matrix into blocks of rows with about so many entries."""
    height = max(1, entries // max(shape[1], 1))
    return [slice(top, min(top + height, shape[0])) for top in range(0, shape[0], height)]


class DenseDesign(Design):
    """A matrix in memory, on the host or on a device."""

    def __init__(self, matrix: Array) -> None:
        self.matrix, self._store, self.shape = matrix, matrix, tuple(matrix.shape)
        self.offers_blocks = isinstance(matrix, np.ndarray)
        self.reference = namespace(matrix).zeros(0, dtype=matrix.dtype, device=matrix.device)

    def row_blocks(self, entries: int = 1 << 17) -> Iterator[tuple[slice, Array]]:
        entries = entries if isinstance(self.matrix, np.ndarray) else 1 << 26
        return ((rows, self.matrix[rows, :]) for rows in row_spans(self.shape, entries))

    def tall_blocks(self) -> Iterator[tuple[slice, Array]]:
        return self.row_blocks(1 << 25)

    def rows(self, index: np.ndarray) -> np.ndarray:
        return to_numpy(take(self.matrix, index)).astype(float, copy=False)

    def forward(self, coef: Array) -> Array:
        return multiply(self.matrix, coef)

    def adjoint(self, rows: Array) -> Array:
        return multiply(self.matrix.T, rows)

    def normal(self, weights: Array, coef: Array) -> Array:
        return multiply_normal(self.matrix, weights, coef)

    def block_predictions(self, blocks: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        actives = [np.flatnonzero(own.any(axis=1)) for own in blocks]
        if blocks.shape[2] == 1:
            for active, own in zip(actives, blocks, strict=True):
                yield active, take(self.matrix, active, axis=1) * own[active, 0]
            return
        stacked = self.matrix.reshape(self.shape[0], *blocks.shape[1:]).transpose(1, 0, 2)
        # No more problems at a time than keep the result smaller than the matrix.
        for first in range(0, len(blocks), blocks.shape[2]):
            some = blocks[first : first + blocks.shape[2]]
            each = np.empty((len(stacked), len(some), self.shape[0]), blocks.dtype)
            for rows in row_spans(self.shape, 1 << 19):
                np.matmul(some.transpose(1, 0, 2), stacked[:, rows].mT, out=each[..., rows])
            for at in range(len(some)):
                yield actives[first + at], each[actives[first + at], at].T

    def joined(self, other: Design) -> Design:
        assert isinstance(other, DenseDesign)
        if not isinstance(self.matrix, np.ndarray):
            return DenseDesign(namespace(self.matrix).concat([self.matrix, other.matrix], axis=1))
        (rows, width), store = self.shape, self._store
        total = width + other.shape[1]
        if total > store.shape[1]:
            # Room to spare saves copying everything at each of the next few calls.
            store = np.empty((rows, (int(1.4 * total) // 16 | 1) * 16 + 32), store.dtype)
            store[:, :width] = self.matrix
        store[:, width:total] = other.matrix
        joined = DenseDesign(store[:, :total])
        joined._store = store
        return joined
