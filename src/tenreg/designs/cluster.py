"""Covariates in a Dask array, multiplied wherever its chunks are."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tenreg.designs.streamed import StreamedDesign
from tenreg.designs.tiles import Grid, Strip, Traversal


def _is_from(library: str, array: Any) -> bool:
    return library in sys.modules and isinstance(array, sys.modules[library].Array)


def is_dask(array: Any) -> bool:
    """Say whether `array` is a Dask array, without importing Dask."""
    return _is_from("dask.array", array)


def active_client() -> Any:
    """Return the current Dask client, or None. A task on a worker has none: it must not wait."""
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return None
    try:
        distributed.get_worker()
    except ValueError:
        try:
            return distributed.default_client()
        except ValueError:
            pass
    return None


def on_cluster(array: Any) -> Any:
    """Return a Zarr array as a Dask array if a client is active; anything else as it is."""
    if not _is_from("zarr", array) or active_client() is None:
        return array
    import dask.array

    return dask.array.from_zarr(array)


class DaskDesign(StreamedDesign):
    """Runs each traversal as one task graph, so that only its merged results come back.

    Arguments travel inside the graph, so the scheduler can redo whatever a lost worker held.
    """

    def __init__(self, source: Any, absent: np.ndarray | None, memory: float) -> None:
        super().__init__(source, absent, memory)
        self._delayed: dict[Grid, np.ndarray] = {}

    def _run(self, traversal: Traversal) -> list[Any]:
        import dask

        grid, spans = traversal.grid, traversal.grid.spans
        if grid not in self._delayed:
            tiles = self.source.rechunk(grid.tile).to_delayed()
            self._delayed[grid] = tiles.reshape(len(spans), -1)

        def constant(value: Any) -> Any:
            return dask.delayed(_Opaque(value), traverse=False)

        tiles, function = self._delayed[grid], constant(traversal.function)
        for_rows = [constant((span.start, traversal.for_rows(span))) for span in spans]
        for_strips = [constant((strip, traversal.for_strip(strip))) for strip in traversal.strips]
        apply, merge = dask.delayed(_apply), dask.delayed(traversal.merge)
        lines = [
            [
                apply(function, tiles[row, traversal.strips[at].box], for_rows[row], for_strips[at])
                for row, at in line
            ]
            for line in traversal.lines()
        ]
        return list(dask.compute(*(_tree(merge, line) for line in lines)))


class _Opaque:
    """Keeps Dask from searching a value for tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _apply(function: _Opaque, tile: Any, for_rows: _Opaque, for_strip: _Opaque) -> Any:
    strip: Strip
    (top, row_argument), (strip, strip_argument) = for_rows.value, for_strip.value
    return function.value(strip.convert(tile, top), row_argument, strip_argument)


def _tree(merge: Callable[[Any, Any], Any], parts: list[Any]) -> Any:
    """Merge in a fixed order, so that the rounding does not depend on which worker was first."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return merge(_tree(merge, parts[:half]), _tree(merge, parts[half:]))
