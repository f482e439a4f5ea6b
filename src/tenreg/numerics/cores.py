"""Sharing work that releases the interpreter's lock among as many threads as BLAS may use."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

# Waking a thread takes about as long as this many multiplications.
LEAST_SHARE = 2_000_000

Result = TypeVar("Result")


@cache
def _blas() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return the threads of a process; those of its parent do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count(), "tenreg-products")


def core_count() -> int:
    """Return how many threads BLAS may use now, so that one limit governs both."""
    return min((library.get_num_threads() or 1 for library in _blas()), default=1)


def on_cores(
    work: Callable[[slice], Result], length: int, cost: float, unit: int = 1
) -> list[Result]:
    """Cut a range at multiples of `unit`, and return the `work` on each part, in order.

    `cost` is that of the whole range, in multiplications.
    """
    parts = 1 if cost < 2 * LEAST_SHARE else min(core_count(), int(cost / LEAST_SHARE))
    size = -(-length // (parts * unit)) * unit
    first, *rest = (slice(top, min(top + size, length)) for top in range(0, length, size))
    futures = [_pool(os.getpid()).submit(work, span) for span in rest]
    try:
        return [work(first), *(future.result() for future in futures)]
    finally:
        if futures:
            wait(futures)
