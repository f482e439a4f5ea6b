"""Covariates that are read a piece at a time."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce
from itertools import chain, islice
from math import prod
from operator import add
from typing import Any

import numpy as np

from tenreg.designs.base import CACHED_ENTRIES, DenseDesign, Design, row_spans
from tenreg.designs.folds import Folds, groups_within
from tenreg.designs.moments import block_moments, merged, spreads_of
from tenreg.designs.tiles import Grid, Strip, Traversal, chunk_shape, is_in_memory
from tenreg.interruption import checkpoint
from tenreg.numerics.arrays import Array, Axes, take
from tenreg.numerics.cores import ordered_map
from tenreg.numerics.products import multiply, multiply_normal

SMALLEST_THREADED_TILE, LARGEST_TILE = 1 << 20, 1 << 24
TILES_AT_ONCE = 3
# The shares of the memory budget for one tile, and for columns kept for later.
TILE_SHARE, HELD_SHARE = 1 / 16, 1 / 4


class StreamedDesign(Design):
    """Any array that can be sliced: another type or layout, a memory map or Zarr.

    Tiles are converted to float64 as they are read, so no copy of the whole is made. Columns that
    were gathered from storage are kept, and serve later working sets and predictions.

    Parameters
    ----------
    absent : array of int or None
        Columns that read as zero, whatever they hold.

    Attributes
    ----------
    passes : float
        How many times the data has been traversed; a traversal of some strips counts in proportion.
    rounding : (columns,) array or None
        Values this near their column's `offset` read as equal to it.
    """

    rounding: np.ndarray | None = None

    def __init__(self, source: Any, absent: np.ndarray | None, memory: float) -> None:
        self.source, self.is_stored, self.passes = source, not is_in_memory(source), 0.0
        shape = tuple(map(int, source.shape))
        self.shape = shape[0], prod(shape[1:])
        self._absent = None if absent is None else np.isin(np.arange(self.shape[1]), absent)
        entries = max(int(min(TILE_SHARE * memory / 8, LARGEST_TILE)), 1)
        self._entries = entries
        self._bands = Grid.of_rows(shape, chunk_shape(source), entries)
        self._tiles = Grid.of_chunks(shape, chunk_shape(source), entries)
        self._room = int(HELD_SHARE * memory / 8 / shape[0]) if self.is_stored else 0
        self._held: list[tuple[np.ndarray, np.ndarray]] = []
        self._check: tuple[Axes, str] | None = None

    def require_finite(self, sample_shape: Axes, name: str = "X") -> None:
        # The first traversal checks, which saves one.
        self._check = sample_shape, name
        with np.errstate(all="ignore"):
            # Gaps in memory can be filled, so they are looked for now.
            if not self.is_stored and self.source.dtype.kind == "f" and np.isnan(self.source.sum()):
                self._check_now()

    def _check_now(self) -> None:
        if self._check is not None:
            self._traverse(self._tiles, _nothing, _nothing, _nothing, _nothing, down=True)

    @cached_property
    def _numbers(self) -> np.ndarray:
        return np.arange(self.shape[1]).reshape(self._tiles.shape[1:])

    def _strips(self, grid: Grid, wanted: np.ndarray | None = None) -> list[Strip]:
        strips = []
        for at, box in enumerate(grid.boxes):
            columns = self._numbers[box].ravel()
            chosen = None if wanted is None else np.flatnonzero(wanted[columns])
            columns = columns if chosen is None else columns[chosen]
            absent = None if self._absent is None else np.flatnonzero(self._absent[columns])
            offset = None if self.offset is None else self.offset[columns]
            rounding = None if self.rounding is None else self.rounding[columns]
            if len(columns):
                strips.append(Strip(at, columns, chosen, absent, offset, rounding, self._check))
        return strips

    def _run(self, traversal: Traversal) -> list[Any]:
        """Return the merged result of each line of tiles."""
        spans, boxes = traversal.grid.spans, traversal.grid.boxes
        for_strips = [traversal.for_strip(strip) for strip in traversal.strips]

        def result(tile: tuple[int, int]) -> Any:
            checkpoint()
            row, column = tile
            span, strip = spans[row], traversal.strips[column]
            block = strip.convert(self.source[span, *boxes[strip.box]], span.start)
            return traversal.function(block, traversal.for_rows(span), for_strips[column])

        lines, entries = traversal.lines(), prod(traversal.grid.tile)
        threaded = self.is_stored and entries >= SMALLEST_THREADED_TILE
        with ordered_map(TILES_AT_ONCE * self._entries // entries if threaded else 1) as mapped:
            results = mapped(result, chain.from_iterable(lines))
            return [reduce(traversal.merge, islice(results, len(line))) for line in lines]

    def _traverse(
        self, grid: Grid, *steps: Any, down: bool, wanted: np.ndarray | None = None
    ) -> tuple[list[Strip], list[Any]]:
        """Run the `Traversal` with these functions, on the strips that hold `wanted` columns."""
        function, for_rows, for_strip, merge = steps
        strips = self._strips(grid, wanted)
        results = self._run(Traversal(grid, strips, function, for_rows, for_strip, merge, down))
        self.passes += len(strips) / len(grid.boxes)
        self._check = self._check if wanted is not None else None
        return strips, results

    def _in_column_order(self, strips: list[Strip], parts: list[np.ndarray]) -> np.ndarray:
        """Join arrays whose second axis runs over the columns of each strip."""
        if len(parts) == 1:
            return parts[0]
        whole = np.empty((len(parts[0]), self.shape[1], *parts[0].shape[2:]))
        for strip, part in zip(strips, parts, strict=True):
            whole[:, strip.columns] = part
        return whole

    def row_blocks(self) -> Iterator[tuple[slice, Array]]:
        (strip,) = self._strips(self._bands)
        for span in self._bands.spans:
            yield span, strip.convert(self.source[span], span.start)
        self.passes, self._check = self.passes + 1, None

    def rows(self, index: np.ndarray) -> np.ndarray:
        self._check_now()
        return self._strips(self._bands)[0].convert(self.source[index], 0)

    def summed(
        self,
        function: Callable[[Array, Any], Any],
        argument: Callable[[slice], Any],
        merge: Callable[[Any, Any], Any],
    ) -> Any:
        on_rows = partial(_of_rows, function)
        return self._traverse(self._bands, on_rows, argument, _nothing, merge, down=True)[1][0]

    def forward(self, coef: Array) -> Array:
        used = np.flatnonzero(coef.any(axis=(0, 2))) if self._room else None
        if used is not None and len(used) <= self._room and self._check is None:
            product = np.zeros((len(coef), self.shape[0], coef.shape[2]))
            for columns, matrix in self._hold(used):
                product += multiply(matrix, coef[:, columns])
            return product
        steps = _forward, _nothing, lambda strip: take(coef, strip.columns, axis=1), add
        return np.concatenate(self._traverse(self._tiles, *steps, down=False)[1], axis=1)

    def adjoint(self, rows: Array) -> Array:
        steps = _adjoint, lambda span: rows[:, span], _nothing, add
        return self._in_column_order(*self._traverse(self._tiles, *steps, down=True))

    def normal(self, weights: Array, coef: Array) -> Array:
        if self._bands.tile[0] < self._tiles.tile[0]:
            # Bands would cut through chunks, and read each more than twice.
            return super().normal(weights, coef)
        steps = multiply_normal, lambda span: weights[:, span], lambda _: coef, add
        return self._traverse(self._bands, *steps, down=True)[1][0]

    def spreads(self, folds: Folds, centred: bool) -> np.ndarray:
        steps = partial(_of_rows, block_moments), partial(groups_within, folds.groups), _nothing
        strips, sums = self._traverse(self._tiles, *steps, merged, down=True)
        return self._in_column_order(strips, [spreads_of(own, centred) for own in sums])

    def columns(self, index: np.ndarray | None, single: bool) -> Design:
        if index is None or not self.is_stored:
            return super().columns(index, single)
        self._check_now()
        matrix = np.empty((self.shape[0], len(index)), np.float32 if single else float)
        place = np.full(self.shape[1], -1)
        place[index] = np.arange(len(index))
        center = np.zeros(self.shape[1]) if self.center is None else self.center
        if len(index) <= self._room:
            for columns, part in self._hold(index):
                asked = np.flatnonzero(place[columns] >= 0)
                columns = columns[asked]
                for span in row_spans(part.shape, CACHED_ENTRIES):
                    matrix[span, place[columns]] = take(part[span], asked, 1) - center[columns]
            return DenseDesign(matrix)
        for columns, parts in self._read(index, center, matrix.dtype):
            for span, part in zip(self._tiles.spans, parts, strict=True):
                matrix[span, place[columns]] = part
        return DenseDesign(matrix)

    def _read(
        self, index: np.ndarray, center: np.ndarray, dtype: Any
    ) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
        """Yield each strip's share of some columns, tile by tile. Other strips are not read."""
        wanted = np.zeros(self.shape[1], dtype=bool)
        wanted[index] = True
        steps = partial(_centred, dtype), _nothing, lambda strip: center[strip.columns], add
        strips, parts = self._traverse(self._tiles, *steps, down=True, wanted=wanted)
        return ((strip.columns, parts.pop(0)) for strip in strips)

    def _hold(self, index: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return kept columns that include `index`, making room by dropping all others."""
        # Threads share this object, so the list is read once and replaced whole.
        held = self._held
        known = np.concatenate([index[:0], *(columns for columns, _ in held)])
        missing = np.setdiff1d(index, known)
        if len(known) + len(missing) > self._room:
            asked = (np.flatnonzero(np.isin(columns, index)) for columns, _ in held)
            self._held = held = [
                (columns[keep], take(part, keep, axis=1))
                for (columns, part), keep in zip(held, asked, strict=True)
                if len(keep)
            ]
        if len(missing):
            read = self._read(missing, np.zeros(self.shape[1]), float)
            self._held = held = held + [(columns, np.concatenate(parts)) for columns, parts in read]
        return held


def _nothing(*_: Any) -> None:
    pass


def _of_rows(function: Callable[[Array, Any], Any], block: Array, argument: Any, _: None) -> Any:
    return function(block, argument)


def _centred(dtype: Any, block: Array, _: None, center: np.ndarray) -> list[Array]:
    return [(block - center).astype(dtype, copy=False)]


def _forward(block: Array, _: None, coef: Array) -> Array:
    return multiply(block, coef)


def _adjoint(block: Array, rows: Array, _: None) -> Array:
    return multiply(block.T, rows)
