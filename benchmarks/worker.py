"""Times one solver on one problem, in that solver's own environment. Started by the runner."""

import json
import signal
import sys
from importlib import import_module
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np

from problem import Problem


def main(
    solver: str, data: str, out: str, tol: float, mode: str, threads: int, calls: int, limit: float
) -> None:
    prepare = import_module(f"solvers.{solver}").prepare
    problem = Problem.load(Path(data))
    warm_up, _ = prepare(problem.miniature(), 1e-3, mode, threads)
    warm_up()
    solve, collect = prepare(problem, tol, mode, threads)
    seconds = []
    for _ in range(calls):
        # With no handler the alarm ends the process, even inside compiled code.
        signal.setitimer(signal.ITIMER_REAL, limit)
        start = perf_counter()
        answer = solve()
        seconds.append(perf_counter() - start)
        signal.setitimer(signal.ITIMER_REAL, 0)
    np.savez(out, seconds=median(seconds), **collect(answer))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
