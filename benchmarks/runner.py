"""Runs solvers in subprocesses, finds their best settings and compares them."""

import json
import logging
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import inf, isfinite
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

type Report = dict[str, Any]
Peers = Mapping[str, Sequence[str]]
"""Each peer's modes, likeliest winner first."""

CACHE = environments.PEERS / "cache"
OBJECTIVE_ERROR = 1e-6
HELD_OUT_AGREEMENT = 0.01
SHORTEST_CAP = 2.0

log = logging.getLogger(__name__)


class Setting(NamedTuple):
    solver: str
    mode: str
    tol: float


@dataclass(frozen=True)
class Standard:
    """What a result has to reach."""

    name: str
    error: Callable[[Arrays], float]
    limit: float
    rate: float | None = None
    """Replaces the solver's `rate`, which is that of the gap."""


@dataclass(frozen=True)
class Trial:
    """One refereed run. One that was stopped has no error, and its limit for its seconds."""

    setting: Setting
    seconds: float
    error: float | None = None
    held_out: np.ndarray | None = None

    @property
    def stopped(self) -> bool:
        return self.error is None

    def misses(self, standard: Standard) -> bool:
        return self.error is not None and not self.error <= standard.limit


@dataclass(frozen=True)
class Effort:
    """How much time a comparison may take."""

    repeats: int = 1
    patience: float = inf
    """Runs are repeated only while the total of their seconds would stay within this."""
    cap: float = inf
    """A peer is stopped at this multiple of our time, though never before ``SHORTEST_CAP``."""
    our_limit: float = inf


@cache
def _worker(solver: str, threads: int) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [environments.interpreter(solver), Path(__file__).with_name("worker.py"), solver],
        env=environments.variables(threads),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def loosest_passing(
    solver: str, mode: str, attempt: Callable[[Setting], Trial], standard: Standard, to_beat: float
) -> Trial:
    """The run at the loosest tolerance not seen to miss, or a miss if none can pass in time.

    It ends, as bisection would, on two neighbouring rungs, but each error predicts which rung to
    try next. That takes about three runs, and keeps clear of the slow, tight end of the ladder.
    """
    ladder, rate = SOLVERS[solver].ladder(), standard.rate or SOLVERS[solver].rate
    trials: dict[int, Trial] = {}
    errors: list[tuple[float, float]] = []
    missed, met, rung = -1, len(ladder), ladder.index(SOLVERS[solver].first_try)
    while met - missed > 1:
        trial = trials[rung] = attempt(Setting(solver, mode, ladder[rung]))
        if trial.misses(standard) and trial.seconds > to_beat:
            return trial
        missed, met = (rung, met) if trial.misses(standard) else (missed, rung)
        if trial.error is not None and 0 < trial.error < inf:
            errors.append((ladder[rung], trial.error))
            if len(errors) > 1:
                run, rise = np.log(np.divide(errors[-1], errors[-2]))
                rate = np.clip(rise / run, 0.3, 3)
            wanted = ladder[rung] * (standard.limit / trial.error) ** (1 / rate)
            rung = sum(tol > wanted for tol in ladder)
        elif trial.stopped and len(trials) == 1:
            rung = 0  # If the loosest is stopped too, one run settles it.
        else:
            rung = (missed + met) // 2
        rung = min(max(rung, missed + 1), met - 1)
    return trials[min(met, len(ladder) - 1)]


class Row:
    """One problem, saved in a folder that also keeps the peers' tolerances for it."""

    def __init__(self, folder: Path, threads: int, gap: float = 1e-4, calls: int = 1) -> None:
        self.folder, self.threads, self.calls = folder, threads, calls
        self.problem = Problem.load(folder)
        self.gap = Standard("gap", lambda result: referee.worst_gap(self.problem, result), gap)
        self.ours = Setting("tenreg", "default", gap)

    @classmethod
    def named(cls, name: str, threads: int) -> Row:
        workload, folder = WORKLOADS[name], CACHE / name
        if not (folder / "problem.json").exists():
            workload.generate().save(folder)
        return cls(folder, threads, workload.gap, workload.calls)

    def run(self, setting: Setting, limit: float = inf) -> Arrays | None:
        """The solver's arrays and seconds, or None if it ran out of time."""
        worker = _worker(setting.solver, self.threads)
        assert worker.stdin and worker.stdout
        with TemporaryDirectory() as scratch:
            out = Path(scratch) / "result.npz"
            job = {
                "data": str(self.folder),
                "out": str(out),
                "tol": setting.tol,
                "mode": setting.mode,
                "threads": self.threads,
                "calls": self.calls,
                "limit": min(limit, SOLVERS[setting.solver].time_limit),
            }
            print(json.dumps(job), file=worker.stdin, flush=True)
            if not (status := worker.stdout.readline()):
                raise SystemExit(f"{setting.solver}'s worker has ended")
            if int(status) == -signal.SIGALRM:
                return None
            if int(status):
                raise RuntimeError(f"{setting.solver} exited with status {int(status)}")
            with np.load(out) as archive:
                return dict(archive)

    def trial(self, setting: Setting, standard: Standard, limit: float = inf) -> Trial:
        limit = min(limit, SOLVERS[setting.solver].time_limit)
        if (result := self.run(setting, limit)) is None:
            trial = Trial(setting, limit)
        else:
            error = standard.error(result)
            trial = Trial(setting, float(result["seconds"]), error, result.get("errors"))
        outcome = "stopped" if trial.stopped else f"{standard.name} {trial.error:.1e}"
        log.info("%s %s, tol %g: %.3g s, %s", *setting, trial.seconds, outcome)
        return trial

    def fastest(self, solvers: Peers, standard: Standard, limit: float = inf) -> Trial:
        """A run of the fastest solver and mode, at the loosest tolerance that passes."""
        found: list[Trial] = []
        for solver, modes in solvers.items():
            for mode in modes:
                best = min((trial.seconds for trial in found), default=inf)
                # A mode that takes much longer than the best so far cannot win.
                allowed = min(limit, 1.2 * best + 0.01)
                attempt = partial(self.trial, standard=standard, limit=allowed)
                try:
                    trial = loosest_passing(solver, mode, attempt, standard, best)
                except RuntimeError as error:
                    log.warning("%s %s is left out: %s", solver, mode, error)
                    continue
                if not trial.misses(standard):
                    found.append(trial)
        if not found:
            raise RuntimeError(f"no setting of {' or '.join(solvers)} reaches the {standard.name}")
        return min(found, key=lambda trial: trial.seconds)

    def best_peer(self, peers: Peers, standard: Standard, limit: float = inf) -> Trial:
        """Like `fastest`, but the setting is kept for later runs. Its time never is."""
        memo = self.folder / f"{'+'.join(peers)}-{standard.name}.json"
        if memo.exists() and len(peers) == 1:
            mode, tol = json.loads(memo.read_text())[:2]
            trial = self.trial(Setting(*peers, mode, tol), standard, limit)
            if not trial.misses(standard):
                return trial
        trial = self.fastest(peers, standard, limit)
        if not trial.stopped:
            memo.write_text(json.dumps(trial.setting[1:]))
        return trial

    def equal_error(self) -> Standard:
        """Relative distance from the optimum, for which the referee's lower bound stands in."""
        memo = self.folder / "optimum.npy"
        if not memo.exists():
            if (result := self.run(self.ours._replace(tol=OBJECTIVE_ERROR / 200))) is None:
                raise RuntimeError("tenreg ran out of time for the optimum")
            primal, dual = referee.objectives(self.problem, result["coefs"])
            if not np.max(1 - dual / primal) <= OBJECTIVE_ERROR / 100:
                raise RuntimeError("no fit is accurate enough to serve as the optimum")
            np.save(memo, dual)
        optimum = np.load(memo)

        def error(result: Arrays) -> float:
            return float(np.max(referee.objectives(self.problem, result["coefs"])[0] / optimum - 1))

        return Standard("error", error, OBJECTIVE_ERROR, rate=1)

    def compare(self, peers: Peers, standard: Standard, effort: Effort) -> Report:
        """Run tenreg and the best of the peers in turn, and referee every run."""
        if standard is self.gap:
            first = self.trial(self.ours, standard, effort.our_limit)
        else:
            first = self.fastest({"tenreg": ["default"]}, standard, effort.our_limit)
        sides = {"ours": [first]}
        limits = {"ours": effort.our_limit, "peer": max(SHORTEST_CAP, effort.cap * first.seconds)}
        if peers and not first.stopped:
            sides["peer"] = [self.best_peer(peers, standard, limits["peer"])]
        each_round = sum(trials[0].seconds for trials in sides.values())
        for rounds in range(2, effort.repeats + 1):
            if rounds * each_round > effort.patience or any(t[-1].stopped for t in sides.values()):
                break
            for side, trials in sides.items():
                trials.append(self.trial(trials[0].setting, standard, limits[side]))
        return _summary(sides, standard)


def _summary(sides: dict[str, list[Trial]], standard: Standard) -> Report:
    report: Report = {"failures": []}
    for side, trials in sides.items():
        errors = [t.error for t in trials if t.error is not None and isfinite(t.error)]
        report[side] = trials[0].setting._asdict() | {
            "seconds": median(trial.seconds for trial in trials),
            "stopped": trials[-1].stopped,
            "runs": len(trials),
            "error": max(errors, default=None),
        }
        if any(trial.misses(standard) for trial in trials):
            report["failures"].append(f"{trials[0].setting.solver} misses the {standard.name}")
    if report["ours"]["stopped"]:
        report["failures"].append("tenreg ran out of time")
    elif "peer" in sides:
        pairs = list(zip(sides["ours"], sides["peer"], strict=True))
        report["ratio"] = median(peer.seconds / ours.seconds for ours, peer in pairs)
        # Our search keeps no fold fits to referee, so its errors must match the peer's.
        ours, theirs = (trial.held_out for trial in pairs[0])
        if theirs is not None and not (
            np.shape(ours) == theirs.shape and np.allclose(ours, theirs, HELD_OUT_AGREEMENT)
        ):
            report["failures"].append("held-out errors differ")
    return report
