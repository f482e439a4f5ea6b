"""What solvers may ask of the covariates, however they are stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from math import prod
from operator import add
from typing import Any

import numpy as np

from tenreg.designs.folds import Folds, groups_within
from tenreg.designs.moments import block_grams, block_moments, merged, spreads_of
from tenreg.numerics.arrays import Array, Axes, inner, like, namespace, take, to_numpy
from tenreg.numerics.cores import on_cores
from tenreg.numerics.products import multiply, multiply_blocks, multiply_normal

# A block of this many entries and its temporaries stay in the processor's cache.
CACHED_ENTRIES = 1 << 15
SMALLEST, LARGEST = 1e-70, 1e70

# Some ascending rows, and a row of values for each.
type Part = tuple[np.ndarray, np.ndarray]


class MissingValueError(ValueError):
    """X holds NaN."""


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
    is_stored : bool
        Whether the data lies outside this process's memory, so that passes are to be avoided.
    """

    shape: tuple[int, int]
    reference: Array = np.zeros(0)
    offset: np.ndarray | None = None
    center: np.ndarray | None = None
    offers_blocks = False
    is_stored = False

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
        """Return ``adjoint(weights * forward(coef))``, in one pass where that is possible."""
        return self.adjoint(weights * self.forward(coef))

    def mapped(self, change: Callable[[Array], Array], width: int, single: bool) -> DenseDesign:
        """Return a centred copy in memory, with a linear `change` applied to its rows."""
        xp = namespace(self.reference)
        dtype = xp.float32 if single else xp.float64
        center = 0.0 if self.center is None else change(like(self.center[None], self.reference))
        matrix = xp.empty((self.shape[0], width), dtype=dtype, device=self.reference.device)

        def fill(rows: slice, block: Array) -> None:
            if xp is np:
                np.subtract(change(block), center, out=matrix[rows], casting="same_kind")
            else:
                matrix[rows, :] = xp.astype(change(block) - center, dtype)

        self.visit_blocks(fill)
        return DenseDesign(matrix)

    def visit_blocks(self, visit: Callable[[slice, Array], None]) -> None:
        """Call `visit` on each of the `row_blocks`, in any order and perhaps on several threads."""
        for rows, block in self.row_blocks():
            visit(rows, block)

    def columns(self, index: np.ndarray | None, single: bool) -> Design:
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

    def joined(self, other: Design, most: int) -> Design:
        """Append `other`. Both come from `columns` of one design, which has `most` columns."""
        raise NotImplementedError

    def summed(
        self,
        function: Callable[[Array, Any], Any],
        argument: Callable[[slice], Any],
        merge: Callable[[Any, Any], Any],
    ) -> Any:
        """Merge ``function(block, argument(span))`` over blocks of rows, from top to bottom."""
        return reduce(
            merge, (function(block, argument(span)) for span, block in self.tall_blocks())
        )

    def grams(self, folds: Folds, first: int = 0) -> Array:
        """Return the rows from `first` on of each fold's weighted Gram matrix.

        Each row of the data is multiplied once, however many folds train on it.
        """
        within = partial(groups_within, folds.groups)
        grams = self.summed(partial(block_grams, first=first), within, merged)
        if len(grams) == 1:
            return grams[0][None, ...]
        return namespace(self.reference).stack([grams[fold] for fold in range(len(grams))])

    def adjoints(self, parts: Sequence[Part]) -> list[np.ndarray]:
        """Return ``X[rows].T @ values`` for each part, on the host and in one pass."""
        sums = self.summed(_block_adjoints, partial(_parts_within, parts), merged)
        return [to_numpy(sums[at]) for at in range(len(parts))]

    def tall_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield blocks of rows tall enough for an efficient matrix product."""
        return self.row_blocks()

    def spreads(self, folds: Folds, centred: bool) -> np.ndarray:
        """Return each column's variance in each fold; its mean square unless `centred`."""
        parts = (
            block_moments(block, groups_within(folds.groups, span))
            for span, block in self.row_blocks()
        )
        return spreads_of(reduce(merged, parts), centred)

    def departures(self, folds: Folds, center: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """Return each fold's share of rows in which each column is beyond `reach` of `center`."""
        counted = partial(_block_departures, center, reach)
        return to_numpy(self.summed(counted, lambda span: folds.shares[:, span], add))

    def sample(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a few evenly spaced rows of positive weight, and their shares of it."""
        rows = np.flatnonzero(weights)
        rows = rows[:: max(1, len(rows) // 64)]
        return self.rows(rows), weights[rows] / weights[rows].sum()

    def rough_spreads(self, weights: np.ndarray, centred: bool) -> np.ndarray:
        """Estimate `spreads` for all the data, from a sample of the rows."""
        sample, weights = self.sample(weights)
        if centred:
            sample -= sample[0].copy()
            sample -= weights @ sample
        return weights @ np.square(sample, out=sample)

    def require_finite(self, sample_shape: Axes, name: str = "X") -> None:
        """Raise an error that gives the position of a NaN or infinity, now or on first use."""
        for span, block in self.tall_blocks():
            check_block(block, span.start, range(self.shape[1]), sample_shape, name)


def _parts_within(parts: Sequence[Part], span: slice) -> dict[int, Part]:
    within = {}
    for at, (rows, values) in enumerate(parts):
        first, last = rows.searchsorted((span.start, span.stop))
        if first < last:
            within[at] = rows[first:last] - span.start, values[first:last]
    return within


def _block_departures(center: np.ndarray, reach: np.ndarray, block: Array, shares: Any) -> Array:
    # A tall block's temporaries would be as large as X itself.
    xp, counted = namespace(block), 0.0
    for span, part in DenseDesign(block).row_blocks():
        is_beyond = abs(part - like(center, part)) > like(reach, part)
        counted = counted + like(shares[:, span], part) @ xp.astype(is_beyond, part.dtype)
    return counted


def _block_adjoints(block: Array, parts: dict[int, Part]) -> dict[int, Array]:
    def some(rows: np.ndarray) -> Array:
        is_run = rows[-1] - rows[0] < len(rows)
        return block[int(rows[0]) : int(rows[-1]) + 1, :] if is_run else take(block, rows)

    return {at: (like(values.T, block) @ some(rows)).T for at, (rows, values) in parts.items()}


def check_range(largest: float, name: str) -> None:
    """Refuse data whose squared products would leave the range of floats."""
    if largest > LARGEST or 0 < largest < SMALLEST:
        size = "large" if largest > 1 else "small"
        raise ValueError(
            f"{name} holds values too {size} to compute with ({largest:.0e}); rescale it."
        )


def check_block(block: Array, top: int, columns: Any, sample_shape: Axes, name: str) -> None:
    """Refuse a block that is not finite. It begins at row `top` and holds the flat `columns`."""
    with np.errstate(all="ignore"):
        if SMALLEST**2 < inner(block[None, ...], block[None, ...])[0] < LARGEST**2:
            return
    block = to_numpy(block)
    bad = np.argwhere(~np.isfinite(block))
    if not len(bad):
        # A later block, or a part of each sample, may well be all but zero.
        is_typical, largest = (
            not top and len(columns) == prod(sample_shape),
            np.abs(block).max(initial=0),
        )
        return check_range(largest if is_typical or largest > 1 else 0.0, name)
    row, column = bad[0]
    position = top + row, *np.unravel_index(columns[column], sample_shape)
    where = tuple(map(int, position))
    if np.isnan(block[row, column]):
        raise MissingValueError(
            f"{name} contains NaN at position {where}. Gaps in a stored array are filled only if "
            "it fits in half of max_memory: raise that, or fill them first."
        )
    raise ValueError(f"{name} contains infinity at position {where}.")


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

    def visit_blocks(self, visit: Callable[[slice, Array], None]) -> None:
        blocks = list(self.row_blocks())

        def visit_some(some: slice) -> None:
            for rows, block in blocks[some]:
                visit(rows, block)

        on_cores(visit_some, len(blocks), self.product_cost() if self.offers_blocks else 0)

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
        # No more problems at a time than keep the result smaller than the matrix.
        for first in range(0, len(blocks), blocks.shape[2]):
            each = multiply_blocks(self.matrix, blocks[first : first + blocks.shape[2]])
            for active, own in zip(actives[first:], each, strict=False):
                yield active, own[active].T

    def joined(self, other: Design, most: int) -> Design:
        assert isinstance(other, DenseDesign)
        if not isinstance(self.matrix, np.ndarray):
            return DenseDesign(namespace(self.matrix).concat([self.matrix, other.matrix], axis=1))
        (rows, width), store = self.shape, self._store
        total = width + other.shape[1]
        if total > store.shape[1]:
            # Room to spare saves copying everything at each of the next few calls.
            room = most if 2.5 * total > most else int(1.4 * total)
            # An odd number of cache lines keeps the rows from competing for the same cache sets.
            store = np.empty((rows, ((room + 15) // 16 | 1) * 16), store.dtype)
            store[:, :width] = self.matrix
        store[:, width:total] = other.matrix
        joined = DenseDesign(store[:, :total])
        joined._store = store
        return joined
