"""`tenreg reproduce`: the paper's simulation study."""

from pathlib import Path

from tenreg.cli._cluster import on_cluster
from tenreg.cli._console import finish, flags_in_errors
from tenreg.cli._options import Json, Scheduler


def reproduce(
    *targets: str,
    out: Path = Path("reproduction"),
    quick: bool = False,
    runs: int | None = None,
    jobs: int = -1,
    scheduler: Scheduler = None,
    json: Json = False,
) -> None:
    """Rerun the paper's simulation study.

    Parameters
    ----------
    targets
        The figures and tables to make. By default, all.
    out
        The folder to write to; "reproduction" by default.
    quick
        Use few runs.
    runs
        Random draws for each setting.
    jobs
        Processes that share the work. By default, one for each core.
    """
    from tenreg import experiments

    with on_cluster(scheduler), flags_in_errors(["runs", "quick"]):
        text = experiments.reproduce(
            list(targets) or None, out, quick=quick, runs=runs, n_jobs=jobs
        )
    finish(text, {"summary": text}, {"folder": out}, json)
