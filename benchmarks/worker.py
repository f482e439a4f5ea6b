"""Times one solver, in that solver's own environment. Started by the runner.

It imports the solver once, then forks for each job on its input and prints the job's exit status.
No run inherits anything from another, and none waits for imports.
"""

import json
import os
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np

from problem import Problem
from solvers import Prepared

ENOUGH_SECONDS = 0.3
"""A call is not repeated once the calls so far have taken this long."""


def peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def run(
    prepare: Callable[..., Prepared],
    data: str,
    out: str,
    tol: float,
    mode: str,
    threads: int,
    calls: int,
    limit: float,
) -> None:
    os.setpgid(0, 0)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    problem = Problem.load(Path(data))
    warm_up, _ = prepare(problem.miniature(), 1e-3, mode, threads)
    warm_up()
    solve, collect = prepare(problem, tol, mode, threads)
    seconds: list[float] = []
    before = peak_bytes()
    while len(seconds) < calls and sum(seconds) < ENOUGH_SECONDS:
        # With no handler the alarm ends the process, even inside compiled code.
        signal.setitimer(signal.ITIMER_REAL, limit)
        start = perf_counter()
        answer = solve()
        seconds.append(perf_counter() - start)
        signal.setitimer(signal.ITIMER_REAL, 0)
    extra_bytes = peak_bytes() - before
    np.savez(out, seconds=median(seconds), extra_bytes=extra_bytes, **collect(answer))


def serve(solver: str) -> None:
    # Nothing is computed here: OpenMP's threads, once started, would not survive a fork.
    prepare = import_module(f"solvers.{solver}").prepare
    for line in sys.stdin:
        job = get_context("fork").Process(target=run, args=(prepare,), kwargs=json.loads(line))
        job.start()
        try:
            job.join()
        finally:
            # A stopped solver's own processes, such as R, would slow every later run.
            with suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
        print(job.exitcode, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
