"""A progress bar that appears only when work turns out to be long."""

import sys
from time import monotonic
from typing import Any, Self

QUIET_SECONDS = 1.5


class Progress:
    """Shows on standard error if `verbose`; by default, only in a terminal or a notebook."""

    def __init__(self, verbose: bool | None = False) -> None:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._wanted = watched if verbose is None else bool(verbose)
        self._from = monotonic() + (0 if verbose else QUIET_SECONDS)
        self._verbose, self._bar = bool(verbose), None
        self.stage("Fitting", None)

    def stage(self, title: str, total: int | None) -> None:
        """Begin a stage of so many steps."""
        self._title, self._total, self._done = title, total, 0

    def advance(self) -> None:
        """Count one step."""
        self._done += 1
        if self._wanted and monotonic() >= self._from:
            bar = self._bar or self._open()
            total = self._total and max(self._total, self._done)
            bar.update(bar.task_ids[0], description=self._title, total=total, completed=self._done)

    def _open(self) -> Any:
        from rich.console import Console
        from rich.progress import Progress as Bar

        self._bar = bar = Bar(console=Console(stderr=True), transient=not self._verbose)  # type: ignore[assignment]
        bar.add_task(self._title)
        bar.start()
        return bar

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()
