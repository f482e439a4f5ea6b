"""Deciding which runs are still to do, and doing them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from joblib import Parallel, delayed

from tenreg.experiments.cells import Trial
from tenreg.experiments.measure import measure
from tenreg.experiments.store import Store
from tenreg.experiments.targets import TARGETS
from tenreg.progress import Progress

ORACLE_RUNS, DEFAULTS_RUNS, QUICK_RUNS = 50, 5, 2
_SUFFIX = "-defaults"
_DEFAULTS = [name + _SUFFIX for name, target in TARGETS.items() if target.default_trials()]
_RATES = ["entries", "fibers", "slices", "tucker"]
_GROUPS = {"rates": _RATES, "oracle": list(TARGETS), "defaults": _DEFAULTS}
#: Every name that `reproduce` accepts.
TARGET_NAMES = (*TARGETS, *_DEFAULTS, *_GROUPS)

type Job = tuple[list[Trial], int]


@dataclass(frozen=True)
class Selection:
    """The figures and tables to fit with the oracle, and those to fit with defaults."""

    oracle: list[str]
    defaults: list[str]

    @classmethod
    def of(cls, names: Sequence[str] | None) -> Selection:
        """Read a user's target names; none means everything."""
        names = [names] if isinstance(names, str) else names or ["oracle", "defaults"]
        if unknown := [name for name in names if name not in TARGET_NAMES]:
            raise ValueError(
                f"Unknown target {unknown[0]!r}; choose from {', '.join(TARGET_NAMES)}."
            )
        chosen = {part for name in names for part in _GROUPS.get(name, [name])}
        return cls(
            [name for name in TARGETS if name in chosen],
            [name for name in TARGETS if name + _SUFFIX in chosen],
        )

    @property
    def reported(self) -> list[str]:
        """The figures and tables that either part touches."""
        return [name for name in TARGETS if name in self.oracle + self.defaults]

    def jobs(self, runs: int | None, quick: bool) -> Iterator[Job]:
        """Go run by run, so that an interrupted study is complete but for precision."""
        if runs is None:
            runs = QUICK_RUNS if quick else ORACLE_RUNS
        for run in range(runs):
            for name in self.oracle:
                yield TARGETS[name].trials(), run
        for run in range(min(runs, 1 if quick else DEFAULTS_RUNS)):
            for name in self.defaults:
                trials = TARGETS[name].default_trials()
                if quick:
                    trials = [min(trials, key=lambda trial: (trial.cell.d, trial.cell.n))]
                yield from (([trial], run) for trial in trials)


def run_missing(jobs: Iterator[Job], store: Store, n_jobs: int, verbose: bool | None) -> None:
    """Do the parts of `jobs` that `store` lacks, and save each as it ends."""
    calls = [
        delayed(measure)(missing, run)
        for trials, run in jobs
        if (missing := [trial for trial in trials if not store.has(trial, run)])
    ]
    if not calls:
        return
    with Progress(verbose) as progress:
        progress.stage("Simulating", len(calls))
        for results in Parallel(n_jobs, batch_size=1, return_as="generator_unordered")(calls):
            store.add(results)
            progress.advance()
