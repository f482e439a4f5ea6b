"""Running independent fits on threads, or on the workers of an active Dask client."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs, parallel_config

from tenreg.designs.base import Design
from tenreg.designs.cluster import active_client
from tenreg.interruption import checkpoint, result_of, stop_on
from tenreg.numerics.cores import blas_limited, core_count


def cluster_threads(design: Design) -> int:
    """Return how many fits on this design a cluster could run at once; zero if none.

    Stored data is too large to send, and data on a device would leave it.
    """
    client = active_client()
    if client is None or design.is_stored or not isinstance(design.reference, np.ndarray):
        return 0
    return sum(client.nthreads().values())


def spread(
    function: Callable[..., Any],
    shared: Any,
    tasks: Sequence[tuple[Any, ...]],
    design: Design,
    n_jobs: int | None = None,
) -> Iterator[Any]:
    """Yield ``function(shared, *task)`` for each task, in order. `shared` holds the `design`."""
    if n_jobs == 0:
        raise ValueError("The number of jobs must be positive, or -1 for all cores.")
    if len(tasks) > 1 and n_jobs != 1 and cluster_threads(design):
        # Every worker gets the data once, so none is lost with a worker.
        with parallel_config(backend="dask", scatter=[shared]):
            parallel = Parallel(-1, batch_size=1, return_as="generator")
        yield from parallel(delayed(function)(shared, *task) for task in tasks)
    elif (jobs := min(effective_n_jobs(n_jobs), len(tasks))) > 1:
        yield from _on_threads(partial(function, shared), tasks, jobs)
    else:
        yield from (function(shared, *task) for task in tasks)


def _on_threads(
    function: Callable[..., Any], tasks: Sequence[tuple[Any, ...]], jobs: int
) -> Iterator[Any]:
    """Yield each task's result in order. However that ends, no thread works on afterwards."""
    stop, submitted = Event(), Event()

    def run(*task: Any) -> Any:
        # Ctrl-C inside `submit` leaves a thread that the pool will not wait for. So none works yet.
        submitted.wait()
        checkpoint()
        return function(*task)

    pool = ThreadPoolExecutor(jobs, "tenreg", stop_on, (stop,))
    with blas_limited(core_count() // jobs):
        try:
            futures = [pool.submit(run, *task) for task in tasks]
            submitted.set()
            yield from map(result_of, futures)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            stop.set()
            submitted.set()
            pool.shutdown()
