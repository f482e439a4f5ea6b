"""Cutting a stored array into pieces that are each read once, and converting them."""

import mmap
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np

from tenreg.designs.base import check_block
from tenreg.numerics.arrays import Axes, take, unmasked

# A band may exceed its allowance by this factor if that keeps chunks whole.
OVERSIZE = 4


def is_in_memory(source: Any) -> bool:
    """Say whether `source` is a NumPy array that no file backs."""
    if not isinstance(source, np.ndarray):
        return False
    while isinstance(source, np.ndarray):
        source = source.base
    return not isinstance(source, mmap.mmap)


def chunk_shape(source: Any) -> Axes:
    """Return the shape of the pieces in which `source` is cheapest to read."""
    shape = tuple(source.shape)
    if isinstance(source, np.ndarray):
        by_columns = source.strides[0] == source.itemsize and prod(shape[1:]) > shape[0]
        chunks = (shape[0], *(1 for _ in shape[1:])) if by_columns else None
    else:
        chunks = getattr(source, "chunksize", None) or getattr(source, "chunks", None)
    return tuple(map(min, chunks or (1, *shape[1:]), shape, strict=True))


@dataclass(frozen=True)
class Grid:
    """Tiles of the shape `tile` that cover an array of the given `shape`."""

    shape: Axes
    tile: Axes

    @classmethod
    def of_chunks(cls, shape: Axes, chunks: Axes, entries: int) -> Grid:
        """Return tiles of whole chunks, with about so many entries."""
        tile = list(chunks)
        for axis in reversed(range(len(shape))):
            tile[axis] = min(shape[axis], tile[axis] * max(entries // prod(tile), 1))
        if prod(tile) > OVERSIZE * entries:
            tile[0] = max(entries // prod(tile[1:]), 1)
        return cls(shape, tuple(tile))

    @classmethod
    def of_rows(cls, shape: Axes, chunks: Axes, entries: int) -> Grid:
        """Return bands of whole rows, with about so many entries."""
        return cls.of_chunks(shape, (chunks[0], *shape[1:]), entries)

    def _cuts(self, axis: int) -> list[slice]:
        size, step = self.shape[axis], self.tile[axis]
        return [slice(start, min(start + step, size)) for start in range(0, size, step)]

    @property
    def spans(self) -> list[slice]:
        """The tiles' rows."""
        return self._cuts(0)

    @property
    def boxes(self) -> list[tuple[slice, ...]]:
        """The tiles' parts of a sample."""
        return list(product(*map(self._cuts, range(1, len(self.shape)))))


@dataclass(frozen=True)
class Strip:
    """How the tiles that share a part of a sample become float64 matrices.

    Attributes
    ----------
    box : int
        The position of that part among the grid's boxes.
    columns : array of int
        The flat position in a sample of each column.
    chosen : array of int or None
        Which of the tile's columns those are, unless all.
    absent, offset : array or None
        The columns that read as zero, and what is subtracted from each column.
    rounding : array or None
        How near its offset a value of each column reads as equal to it.
    check : (shape of a sample, name) or None
        Given if entries are yet to be checked for being finite.
    """

    box: int
    columns: np.ndarray
    chosen: np.ndarray | None
    absent: np.ndarray | None
    offset: np.ndarray | None
    rounding: np.ndarray | None
    check: tuple[Axes, str] | None

    def convert(self, tile: Any, top: int) -> np.ndarray:
        """Return the matrix of a tile that begins at row `top`."""
        tile = unmasked(tile)
        if self.chosen is not None:
            flat = tile.flags.c_contiguous
            tile = (
                take(tile.reshape(len(tile), -1), self.chosen, axis=1)
                if flat
                else tile[:, *np.unravel_index(self.chosen, tile.shape[1:])]
            )
        changes = self.absent is not None or self.offset is not None
        block = np.array(tile, dtype=float, order="C", copy=changes or None).reshape(len(tile), -1)
        if self.absent is not None:
            block[:, self.absent] = 0
        if self.offset is not None:
            block -= self.offset
        if self.rounding is not None:
            flat = np.flatnonzero(self.rounding)
            block[:, flat] *= np.abs(block[:, flat]) > self.rounding[flat]
        if self.check is not None:
            check_block(block, top, self.columns, *self.check)
        return block


@dataclass(frozen=True)
class Traversal:
    """A function of every tile in some strips, whose results are merged along one direction.

    Attributes
    ----------
    function
        Takes a tile's matrix, the argument for its rows and the argument for its strip.
    merge
        Combines two results, the earlier first.
    down : bool
        Whether to merge down each strip, rather than across each span of rows.
    """

    grid: Grid
    strips: list[Strip]
    function: Callable[[np.ndarray, Any, Any], Any]
    for_rows: Callable[[slice], Any]
    for_strip: Callable[[Strip], Any]
    merge: Callable[[Any, Any], Any]
    down: bool

    def lines(self) -> list[list[tuple[int, int]]]:
        """Return the span and strip of the tiles that make up each result."""
        spans, strips = range(len(self.grid.spans)), range(len(self.strips))
        if self.down:
            return [[(span, strip) for span in spans] for strip in strips]
        return [[(span, strip) for strip in strips] for span in spans]


class ColumnSubset:
    """Some ascending columns of a stored matrix, which stays where it is."""

    def __init__(self, source: Any, kept: np.ndarray) -> None:
        self.source, self.kept, self.shape = source, kept, (source.shape[0], len(kept))
        self.chunks = tuple(map(min, chunk_shape(source), self.shape, strict=True))

    def __getitem__(self, index: Any) -> np.ndarray:
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        kept = self.kept[columns]
        return unmasked(self.source[rows, kept[0] : kept[-1] + 1])[:, kept - kept[0]]
