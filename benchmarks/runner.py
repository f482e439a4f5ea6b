"""Runs solvers in subprocesses, finds their best settings and compares them."""

import json
import signal
import subprocess
import sys
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

import environments
import referee
from problem import Arrays, Problem
from solvers import SOLVERS
from workloads import WORKLOADS

CACHE = environments.PEERS / "cache"
OBJECTIVE_ERROR = 1e-6
HELD_OUT_AGREEMENT = 0.01


class Setting(NamedTuple):
    mode: str
    tol: float
    over: bool = False
    """Whether the loosest tolerance not seen to fail ran out of time."""


@dataclass(frozen=True)
class Standard:
    """What a result has to reach."""

    name: str
    error: Callable[[Arrays], float]
    limit: float


class Row:
    """One workload, with its data and its solvers' settings cached on disk."""

    def __init__(self, name: str, threads: int) -> None:
        self.workload, self.threads, self.folder = WORKLOADS[name], threads, CACHE / name
        if not (self.folder / "problem.json").exists():
            self.workload.generate().save(self.folder)
        self.problem = Problem.load(self.folder)
        self.gap = Standard(
            "gap", lambda result: referee.worst_gap(self.problem, result), self.workload.gap
        )

    def run(self, solver: str, setting: Setting, limit: float = inf) -> Arrays | None:
        """The solver's arrays and seconds, or None if it ran out of time."""
        with TemporaryDirectory() as scratch:
            out = Path(scratch) / "result.npz"
            job = {
                "solver": solver,
                "data": str(self.folder),
                "out": str(out),
                "tol": setting.tol,
                "mode": setting.mode,
                "threads": self.threads,
                "calls": self.workload.calls,
                "limit": min(limit, SOLVERS[solver].time_limit),
            }
            worker = Path(__file__).with_name("worker.py")
            process = subprocess.run(
                [environments.interpreter(solver), worker, json.dumps(job)],
                env=environments.variables(self.threads),
                stdout=sys.stderr,
                check=False,
            )
            if process.returncode == -signal.SIGALRM:
                return None
            if process.returncode:
                raise RuntimeError(f"{solver} exited with status {process.returncode}")
            with np.load(out) as archive:
                return dict(archive)

    def setting(self, solver: str, standard: Standard) -> Setting:
        """The fastest mode, at the loosest tolerance that meets the standard."""
        memo = self.folder / f"{solver}-{standard.name}.json"
        if not memo.exists():
            found: list[tuple[float, Setting]] = []
            for mode in self.workload.modes if solver == self.workload.peer else ("default",):
                # A mode that takes much longer than the best so far cannot win.
                limit = 1.5 * min(found)[0] if found else inf
                found += self._search_ladder(solver, mode, standard, limit)
            if not found:
                raise RuntimeError(f"{solver} misses the {standard.name} at every tolerance")
            memo.write_text(json.dumps(min(found)[1]))
        return Setting(*json.loads(memo.read_text()))

    def _search_ladder(
        self, solver: str, mode: str, standard: Standard, limit: float
    ) -> list[tuple[float, Setting]]:
        first, last = SOLVERS[solver].digits
        rungs = [f"{m}e-{digits}" for digits in range(first + 1, last + 1) for m in (3, 1)]
        ladder = [10.0**-first, *map(float, rungs)]
        seconds = {}

        def tight_enough(tol: float) -> bool:
            result = self.run(solver, Setting(mode, tol), limit)
            seconds[tol] = inf if result is None else float(result["seconds"])
            error = None if result is None else standard.error(result)
            outcome = "out of time" if error is None else f"{standard.name} {error:.1e}"
            print(f"{self.folder.name}: {solver} {mode}, tol {tol:g}: {outcome}", file=sys.stderr)
            return error is None or error <= standard.limit

        loosest = bisect_left(ladder, True, key=tight_enough)
        return [
            (seconds[tol], Setting(mode, tol, over=seconds[tol] == inf))
            for tol in ladder[loosest : loosest + 1]
        ]

    def equal_error(self) -> Standard:
        """Relative distance from the optimum, for which the referee's lower bound stands in."""
        memo = self.folder / "optimum.npy"
        if not memo.exists():
            result = self.run("tenreg", Setting("default", 1e-9))
            if result is None or not self.gap.error(result) <= OBJECTIVE_ERROR / 100:
                raise RuntimeError("no fit is accurate enough to serve as the optimum")
            np.save(memo, referee.objectives(self.problem, result["coefs"])[1])
        optimum = np.load(memo)

        def error(result: Arrays) -> float:
            return float(np.max(referee.objectives(self.problem, result["coefs"])[0] / optimum - 1))

        return Standard("error", error, OBJECTIVE_ERROR)

    def compare(
        self, settings: dict[str, Setting], standard: Standard, repeats: int
    ) -> dict[str, Any]:
        """Run the solvers in turn, and referee every run. Seconds are None when over the limit."""
        seconds: dict[str, list[float]] = {solver: [] for solver in settings}
        errors: dict[str, list[float]] = {solver: [] for solver in settings}
        held_out = {}
        for _ in range(repeats):
            for solver, setting in settings.items():
                over = setting.over or inf in seconds[solver]
                result = None if over else self.run(solver, setting)
                seconds[solver].append(inf if result is None else float(result["seconds"]))
                if result is not None:
                    errors[solver].append(standard.error(result))
                    held_out[solver] = result.get("errors")

        report: dict[str, Any] = {"failures": []}
        for solver, setting in settings.items():
            worst = float(np.max(errors[solver])) if errors[solver] else None
            report["ours" if solver == "tenreg" else "peer"] = {
                "mode": setting.mode,
                "tol": setting.tol,
                "seconds": None if inf in seconds[solver] else median(seconds[solver]),
                "error": worst,
            }
            if worst is not None and not worst <= standard.limit:
                report["failures"].append(f"{solver} misses the {standard.name}")
        if inf in seconds["tenreg"]:
            report["failures"].append("tenreg ran out of time")
        elif (peer := self.workload.peer) in settings:
            capped = np.minimum(seconds[peer], SOLVERS[peer].time_limit)
            report["ratio"] = float(np.median(capped / seconds["tenreg"]))
            # Our search keeps no fold fits to referee, so its errors must match the peer's.
            if self.problem.folds and peer in held_out:
                ours, theirs = np.asarray(held_out["tenreg"]), np.asarray(held_out[peer])
                if ours.shape != theirs.shape or not np.allclose(ours, theirs, HELD_OUT_AGREEMENT):
                    report["failures"].append("held-out errors differ")
        return report
