"""Sharing work that releases the interpreter's lock among as many threads as BLAS may use."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# Waking a thread takes about as long as this many multiplications.
LEAST_SHARE = 2_000_000


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return the threads of a process; those of its parent do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count(), "tenreg-products")


class _Loan(threading.local):
    """The threads that this thread has taken from BLAS, if any."""

    cores = 0
    #: Those of the thread that set this one to work.
    inherited = 0


_loan = _Loan()


def core_count() -> int:
    """Return how many threads the user allows BLAS, so that one limit governs both."""
    counts = (library.num_threads or 1 for library in _blas().lib_controllers)
    return _loan.cores or min(counts, default=1)


def idle_cores() -> int:
    """Return how many cores BLAS has been told to leave to others."""
    return _loan.cores or _loan.inherited


def inherit(cores: int) -> None:
    """Let a new thread know the `idle_cores` of the one that started it."""
    _loan.inherited = cores


@contextmanager
def blas_limited(threads: int, lent: int = 0) -> Iterator[None]:
    """Hold BLAS to so many threads, and let this thread's own kernels use `lent`."""
    before, _loan.cores = _loan.cores, lent
    try:
        with _blas().limit(limits=max(threads, 1)):
            yield
    finally:
        _loan.cores = before


def kernels_take_cores(lends: bool = True) -> AbstractContextManager[None]:
    """Hold BLAS to one thread. After each call its idle threads spin, and would crowd out ours."""
    # The limit is not local to a thread, and other threads are sharing the cores already.
    if threading.current_thread() is not threading.main_thread() or core_count() == 1:
        return nullcontext()
    return blas_limited(1, lent=core_count() if lends else 1)


def threads_for(product_cost: float, lends: bool = True) -> AbstractContextManager[None]:
    """Hold BLAS to one thread through many small calls, which waking its threads would slow.

    If it `lends` them, the other cores are `idle_cores`.
    """
    return kernels_take_cores(lends) if product_cost < 2 * LEAST_SHARE else nullcontext()


def blas_takes_cores() -> AbstractContextManager[None]:
    """Suspend `kernels_take_cores` for a large product or decomposition."""
    return blas_limited(_loan.cores) if _loan.cores else nullcontext()


def on_cores[Result](
    work: Callable[[slice], Result], length: int, cost: float, unit: int = 1
) -> list[Result]:
    """Cut a range at multiples of `unit`, and return the `work` on each part, in order.

    `cost` is that of the whole range, in multiplications.
    """
    parts = 1 if cost < 2 * LEAST_SHARE else min(core_count(), int(cost / LEAST_SHARE))
    size = -(-length // (parts * unit)) * unit
    first, *rest = (slice(top, min(top + size, length)) for top in range(0, length, size))
    try:
        futures = [_pool(os.getpid()).submit(work, span) for span in rest]
    except RuntimeError:
        # Pools close when the main thread ends, though a fit on another thread may go on.
        return [work(span) for span in (first, *rest)]
    try:
        return [work(first), *(future.result() for future in futures)]
    finally:
        if futures:
            wait(futures)


@contextmanager
def ordered_map(most: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """Provide a `map` that shares the BLAS threads among at `most` so many calls at a time."""
    # Other threads are sharing the cores already, and the limit below is not local to a thread.
    if most < 2 or threading.current_thread() is not threading.main_thread():
        yield map
        return
    cores = core_count()
    count = min(most, cores)

    def threaded(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        running: deque[Future[Any]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    with blas_limited(cores // count), ThreadPoolExecutor(count) as pool:
        yield threaded if count > 1 else map
