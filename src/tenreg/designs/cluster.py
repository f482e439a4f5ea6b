"""Covariates in a Dask array, multiplied wherever its chunks are."""

import sys
from collections.abc import Callable
from typing import Any
from zlib import crc32

import numpy as np

from tenreg.designs.streamed import StreamedDesign
from tenreg.designs.tiles import Grid, Strip, Traversal, chunk_shape, is_in_memory
from tenreg.numerics.arrays import is_from


def is_dask(array: Any) -> bool:
    """Say whether `array` is a Dask array, without importing Dask."""
    return is_from("dask.array", "Array", array)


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
    """If a client is active, return a Zarr array as a Dask array, and check what workers read."""
    if (client := active_client()) is None:
        return array
    if is_from("zarr", "Array", array):
        import dask.array
        import zarr

        if isinstance(array.store, zarr.storage.LocalStore):
            # Workers have their own working folders.
            array = zarr.open_array(array.store.root.resolve(), path=array.path, mode="r")
        array = dask.array.from_zarr(array)
    for source in _sources(array) if is_dask(array) else ():
        _require_same_view(client, source)
    return array


def _sources(array: Any) -> list[Any]:
    """Return the stored arrays that a Dask array reads."""
    layers = array.__dask_graph__().layers.items()
    found = (
        value for name, own in layers if name.startswith("original-") for value in own.values()
    )
    return [value for value in found if hasattr(value, "shape") and not is_in_memory(value)]


def _require_same_view(client: Any, source: Any) -> None:
    """Refuse a store that reads otherwise on a worker. Zarr takes absent chunks for zeros."""
    own = _fingerprint(source)
    for worker, seen in client.run(_fingerprint, source, on_error="return").items():
        if seen != own:
            cause = f" ({seen})" if isinstance(seen, Exception) else ""
            raise ValueError(
                f"The worker {worker} does not read the same X as this process{cause}. Open X by "
                "an absolute path or a URL that all workers share."
            )


def _fingerprint(source: Any) -> list[int]:
    """Return checksums of the first, middle and last chunks, and how many a Zarr array has."""
    shape, chunks = np.array(source.shape), np.array(chunk_shape(source))
    corners = {tuple(at // chunks * chunks) for at in (0 * shape, shape // 2, shape - 1)}
    boxes = (tuple(map(slice, top, top + chunks, strict=True)) for top in sorted(corners))
    sums = [crc32(np.asarray(source[box]).tobytes()) for box in boxes]
    return [*sums, getattr(source, "nchunks_initialized", 0)]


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
