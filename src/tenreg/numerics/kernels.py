"""Machine code that multiplies a large matrix by a few vectors, called sides.

BLAS first repacks the matrix, which for a few sides takes longer than the arithmetic. These kernels
read it once, where it lies, in panels of a few rows, and keep a tile of sums in registers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from tenreg.numerics.cores import on_cores
from tenreg.numerics.jit import REGISTER_BYTES, REGISTERS, Code, Memory, Symbol, compiled, totals

# Sides go in groups of one size, because each size would take a moment to compile.
PANEL_ROWS, SIDES = 8, 5
# The rows whose sums for a group of sides fit in the registers.
TILE_ROWS = REGISTERS // 8
# Columns are taken a cache line at a time, and in stretches that stay in the first cache.
LINE_BYTES, STRETCH_BYTES = max(64, 2 * REGISTER_BYTES), 512


@dataclass(frozen=True)
class _Panel:
    """Some rows of the matrix, and the sides, which come in `groups` of `SIDES` each.

    A side has `padded` entries. Where `width` is not a whole number of lines, the last line starts
    early and overlaps the one before; the sides' entries for it are moved back to match.
    """

    code: Code
    start: Memory
    stride: Symbol
    height: Symbol
    width: Symbol
    padded: Symbol
    groups: Symbol
    line: int

    def registers(self, row: Symbol, column: Symbol, ahead: Symbol | int | None) -> list[Symbol]:
        """Load a line, and prefetch the one so many entries `ahead`. The last row repeats."""
        lanes, row = self.code.lanes, row.at_most(self.height - 1)
        address = self.start + row * self.stride + column.at_most(self.width - self.line)
        if ahead is not None:
            (address + ahead).prefetch()
        return [address.registers(lanes)[at] for at in range(self.line // lanes)]

    def side(self, sides: Memory, group: Symbol, number: int, column: Symbol) -> Memory:
        """Point at the registers of one side, from a column on."""
        first = sides + (group * SIDES + number) * self.padded
        return (first + column).registers(self.code.lanes)


def _dot_rows(panel: _Panel, sides: Memory, sums: Memory, stretch: int, ahead: list[Any]) -> None:
    """Set `sums` to registers whose totals are the products of each row with each side."""
    code = panel.code
    for at in code.range(0, panel.groups * (PANEL_ROWS * SIDES), 1):
        sums[at] = code.zeros
    for left in code.range(0, panel.width, stretch):
        for group in code.range(0, panel.groups, 1):
            for top in code.range(0, PANEL_ROWS, TILE_ROWS):
                own = sums + (group * PANEL_ROWS + top) * SIDES
                tile = [own[at] for at in range(TILE_ROWS * SIDES)]
                right = (left + stretch).at_most(panel.width)
                for column in code.range(left, right, panel.line, tile):
                    lines = [
                        panel.registers(top + r, column, ahead[r % 2]) for r in range(TILE_ROWS)
                    ]
                    for part, s in np.ndindex(len(lines[0]), SIDES):
                        entries = panel.side(sides, group, s, column)[part]
                        for r in range(TILE_ROWS):
                            tile[r * SIDES + s] += lines[r][part] * entries
                for place, value in enumerate(tile):
                    own[place] = value


def _add_rows(panel: _Panel, factors: Memory, sides: Memory, ahead: list[Any]) -> None:
    """Add to each side the rows, times their `factors` for that side."""
    code, parts = panel.code, panel.line // panel.code.lanes
    for column in code.range(0, panel.width, panel.line):
        for group in code.range(0, panel.groups, 1):
            own = [
                panel.side(sides, group, s, column) + part for s, part in np.ndindex(SIDES, parts)
            ]
            tile = [address[0] for address in own]
            for top in code.range(0, panel.height, 2, tile):
                for r in range(2):
                    line = panel.registers(top + r, column, ahead[1 - r])
                    for s in range(SIDES):
                        factor = factors[((top + r) * panel.groups + group) * SIDES + s]
                        for part in range(parts):
                            tile[s * parts + part] += line[part] * factor.spread(code.lanes)
            for address, value in zip(own, tile, strict=True):
                address[0] = value


def _stream(
    code: Code,
    matrix: Memory,
    stride: Symbol,
    height: Symbol,
    width: Symbol,
    padded: Symbol,
    groups: Symbol,
    source: Memory,
    factors: Memory,
    target: Memory,
    scratch: Memory,
    *,
    forward: bool,
    adjoint: bool,
) -> None:
    """Do ``factors *= matrix @ source.T``, or ``target += factors.T @ matrix``, or both in turn."""
    line, stretch = (size * code.lanes // REGISTER_BYTES for size in (LINE_BYTES, STRETCH_BYTES))
    # With both, each fetches every other row of the next panel, so that memory is never idle.
    ahead = [stride * PANEL_ROWS, None] if forward and adjoint else [stretch, stretch]
    sums = scratch.registers(code.lanes)
    for top in code.range(0, height, PANEL_ROWS):
        rows, own = (height - top).at_most(PANEL_ROWS), factors + top * groups * SIDES
        panel = _Panel(code, matrix + top * stride, stride, rows, width, padded, groups, line)
        if forward:
            _dot_rows(panel, source, sums, stretch, ahead)
            for row in code.range(0, rows, 1):
                for group in code.range(0, groups, 1):
                    for s in code.range(0, SIDES, 1):
                        total = sums[(group * PANEL_ROWS + row) * SIDES + s].total()
                        own[(row * groups + group) * SIDES + s] *= total
        if adjoint:
            _add_rows(panel, own, target, ahead)


@cache
def _kernel(dtype: np.dtype, forward: bool, adjoint: bool) -> Callable[..., None]:
    return compiled(partial(_stream, forward=forward, adjoint=adjoint), dtype)


def _aligned_zeros(rows: int, columns: int, dtype: np.dtype) -> np.ndarray:
    raw = np.zeros(rows * columns + LINE_BYTES, dtype)
    first = -raw.ctypes.data % LINE_BYTES // raw.itemsize
    return raw[first : first + rows * columns].reshape(rows, columns)


def stream(matrix: np.ndarray, source: np.ndarray | None, factors: np.ndarray | None) -> np.ndarray:
    """Return ``source @ matrix.T`` or ``factors @ matrix``, whichever is given.

    Given both, return ``(factors * (source @ matrix.T)) @ matrix``.
    The matrix has contiguous rows of at least `LINE_BYTES`. The others hold one side in each row.
    """
    (height, width), dtype = matrix.shape, matrix.dtype
    given, line = factors if source is None else source, LINE_BYTES // dtype.itemsize
    assert given is not None and width >= line and matrix.strides[1] == dtype.itemsize
    count, groups = len(given), -(-len(given) // SIDES)
    kernel, slots = _kernel(dtype, source is not None, factors is not None), groups * SIDES
    # An odd number of lines keeps the sides from competing for the same cache sets.
    whole, padded = width - width % line, (-(-width // line) | 1) * line
    moved = slice(whole + line - width % line, whole + line) if whole < width else slice(0)
    packed = _aligned_zeros(0 if source is None else slots, padded, dtype)
    if source is not None:
        packed[:count, :whole], packed[:count, moved] = source[:, :whole], source[:, whole:]
    by_row = np.zeros((height + 1, slots), dtype)
    by_row[:-1, :count] = 1 if factors is None else factors.T

    def work(rows: slice) -> np.ndarray:
        target = _aligned_zeros(0 if factors is None else slots, padded, dtype)
        scratch = _aligned_zeros(PANEL_ROWS * slots, line, dtype)
        sizes = matrix.strides[0] // dtype.itemsize, rows.stop - rows.start, width, padded, groups
        kernel(matrix[rows], *sizes, packed, by_row[rows], target, scratch)
        return target

    # Each thread has a target of its own, which must stay small beside its rows.
    target, *others = on_cores(work, height, matrix.size * (count + 4), PANEL_ROWS * -(-slots // 2))
    if factors is None:
        return by_row[:-1, :count].T
    for other in others:
        target += other
    target[:count, whole:width] = target[:count, moved]
    return target[:count, :width]


def _stream_blocks(
    code: Code,
    matrix: Memory,
    stride: Symbol,
    height: Symbol,
    width: Symbol,
    blocks: Symbol,
    size: Symbol,
    padded: Symbol,
    sides: Symbol,
    source: Memory,
    target: Memory,
    target_stride: Symbol,
) -> None:
    """Multiply as many rows at a time as there are lanes, so that totals fill a register."""
    lanes = code.lanes
    for top in code.range(0, height, lanes):
        rows = [matrix + (top + r).at_most(height - 1) * stride for r in range(lanes)]
        for block in code.range(0, blocks, 1):
            for side in code.range(0, sides, 1):
                tile, own = [code.zeros] * lanes, source + (block * sides + side) * padded
                for inside in code.range(0, size, lanes, tile):
                    column = (block * size + inside).at_most(width - lanes)
                    entries = (own + inside).registers(lanes)[0]
                    for r, row in enumerate(rows):
                        tile[r] += (row + column).registers(lanes)[0] * entries
                place = (side * blocks + block) * target_stride + top
                (target + place).registers(lanes)[0] = totals(tile)


@cache
def _block_kernel(dtype: np.dtype) -> Callable[..., None]:
    return compiled(_stream_blocks, dtype)


def stream_blocks(matrix: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Return `products.multiply_blocks`, for a matrix with contiguous rows."""
    (height, width), dtype, (sides, count, size) = matrix.shape, matrix.dtype, blocks.shape
    lanes = REGISTER_BYTES // dtype.itemsize
    assert width == count * size >= lanes and matrix.strides[1] == dtype.itemsize
    # Lay the entries out as the kernel reads columns, with zeros where it reads too many.
    first = size * np.arange(count)[:, None, None]
    starts = first + np.arange(0, size, lanes)[:, None]
    columns = np.minimum(starts, width - lanes) + np.arange(lanes)
    source = blocks.reshape(sides, -1).take(columns, axis=1)
    source *= (columns >= starts) & (columns < first + size)
    source = np.ascontiguousarray(source.swapaxes(0, 1), dtype)
    kernel, padded = _block_kernel(dtype), -(-height // lanes) * lanes
    target = np.empty((sides, count, padded), dtype)

    def work(rows: slice) -> None:
        sizes = matrix.strides[0] // dtype.itemsize, rows.stop - rows.start, width, count, size
        kernel(matrix[rows], *sizes, columns[0].size, sides, source, target[..., rows], padded)

    on_cores(work, height, matrix.size * (sides + 4), lanes)
    return target[..., :height]
