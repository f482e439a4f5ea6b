"""Covariates that are read a block of rows at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tenreg.designs.base import Design, row_spans
from tenreg.numerics.arrays import Array
from tenreg.numerics.products import multiply


class StreamedDesign(Design):
    """Any array that can be sliced by rows: another type or layout, a memory map, Zarr or Dask.

    Blocks are converted to float64 as they are read, so no copy of the whole is made.

    Parameters
    ----------
    absent : array of int or None
        Columns that read as zero, whatever they hold.
    """

    def __init__(self, source: Any, absent: np.ndarray | None, block_entries: int) -> None:
        self.source, self.absent = source, absent
        self.shape = source.shape[0], int(np.prod(source.shape[1:]))
        chunks = getattr(source, "chunksize", None) or getattr(source, "chunks", None) or (1,)
        # Whole chunks, so that none is read twice.
        height = max(block_entries // self.shape[1], 1)
        height = height - height % chunks[0] if height > chunks[0] else height
        self.spans = row_spans(self.shape, height * self.shape[1])

    def _converted(self, rows: Any) -> np.ndarray:
        changes = self.absent is not None or self.offset is not None
        block = np.array(rows, dtype=float, order="C", copy=changes or None).reshape(
            -1, self.shape[1]
        )
        if self.absent is not None:
            block[:, self.absent] = 0
        if self.offset is not None:
            block -= self.offset
        return block

    def row_blocks(self) -> Iterator[tuple[slice, Array]]:
        return ((span, self._converted(self.source[span])) for span in self.spans)

    def rows(self, index: np.ndarray) -> np.ndarray:
        return self._converted(self.source[index])

    def forward(self, coef: Array) -> Array:
        return np.concatenate([multiply(block, coef) for _, block in self.row_blocks()], axis=1)

    def adjoint(self, rows: Array) -> Array:
        product = np.zeros((len(rows), self.shape[1], rows.shape[2]))
        for span, block in self.row_blocks():
            product += multiply(block.T, rows[:, span])
        return product
