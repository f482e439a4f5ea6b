"""Working on a few tiles at once, so that reading and copying use as many cores as products do."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController


@contextmanager
def ordered_map(most: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """Provide a `map` that shares the BLAS threads among at `most` so many calls at a time."""
    # Other threads are sharing the cores already, and the limit below is not local to a thread.
    if most < 2 or threading.current_thread() is not threading.main_thread():
        yield map
        return
    blas = ThreadpoolController().select(user_api="blas")
    cores = min((library["num_threads"] for library in blas.info()), default=1)
    count = min(most, cores)

    def threaded(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        running: deque[Future[Any]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    with blas.limit(limits=cores // count), ThreadPoolExecutor(count) as pool:
        yield threaded if count > 1 else map
