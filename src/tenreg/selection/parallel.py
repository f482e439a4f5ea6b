"""Running independent fits on threads, or on the workers of an active Dask client."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import prod
from threading import Event
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs, parallel_config

from tenreg.designs.base import Design
from tenreg.designs.cluster import active_client
from tenreg.interruption import checkpoint, result_of, stop_on
from tenreg.numerics.cores import blas_limited, core_count, idle_cores, inherit
from tenreg.problem.dataset import Dataset

# Copies of the design, and of all folds' coefficients and predictions, that one fit may hold.
COPIES_PER_JOB = 24
# On a smaller design, threads mostly wait for the interpreter's lock.
FEWEST_ENTRIES = 1 << 14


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


def side_by_side[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], data: Dataset
) -> list[Result]:
    """Map a function that works on `data`, on the cores that so small a design leaves idle."""
    jobs = min(default_jobs(data), len(items))
    tasks = [(item,) for item in items]
    return list(_on_threads(function, tasks, jobs) if jobs > 1 else map(function, items))


def default_jobs(data: Dataset) -> int:
    """Return how many fits the idle cores and the memory allow at once."""
    if prod(data.design.shape) < FEWEST_ENTRIES:
        return 1
    size = 8 * COPIES_PER_JOB * sum(data.design.shape) * prod(data.responses)
    size += 8 * COPIES_PER_JOB * prod(data.design.shape)
    return max(min(idle_cores(), int(data.memory / size)), 1)


def _on_threads(
    function: Callable[..., Any], tasks: Sequence[tuple[Any, ...]], jobs: int
) -> Iterator[Any]:
    """Yield each task's result in order. However that ends, no thread works on afterwards."""
    stop, submitted, idle = Event(), Event(), idle_cores()

    def run(*task: Any) -> Any:
        # Ctrl-C inside `submit` leaves a thread that the pool will not wait for. So none works yet.
        submitted.wait()
        checkpoint()
        inherit(idle)
        return function(*task)

    pool = ThreadPoolExecutor(jobs, "tenreg", stop_on, (stop,))
    with blas_limited(1 if idle else core_count() // jobs):
        try:
            futures = [pool.submit(run, *task) for task in tasks]
            submitted.set()
            yield from map(result_of, futures)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            stop.set()
            submitted.set()
            pool.shutdown()
