"""Results on disk, one line each, so that an interrupted study loses only its running jobs."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from tenreg.experiments.cells import Trial
from tenreg.experiments.measure import Result


class Store:
    """The results in ``results.jsonl`` under a folder."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "results.jsonl"
        self._results: dict[str, dict[int, Result]] = defaultdict(dict)
        text = self._file.read_text(encoding="utf-8") if self._file.exists() else ""
        # An interruption can leave half a line. Its run is done again, on a line of its own.
        self._separator = "\n" if text and not text.endswith("\n") else ""
        for line in text.splitlines():
            with suppress(json.JSONDecodeError):
                self._remember(Result(**json.loads(line)))

    def _remember(self, result: Result) -> None:
        self._results[result.trial][result.run] = result

    def add(self, results: list[Result]) -> None:
        """Keep `results`."""
        lines = "".join(json.dumps(asdict(result)) + "\n" for result in results)
        with self._file.open("a", encoding="utf-8") as file:
            file.write(self._separator + lines)
        self._separator = ""
        for result in results:
            self._remember(result)

    @property
    def is_empty(self) -> bool:
        """Whether no run has finished."""
        return not any(self._results.values())

    def has(self, trial: Trial, run: int) -> bool:
        """Say whether this run is done."""
        return run in self._results[repr(trial)]

    def values(self, trial: Trial, field: str) -> list[float]:
        """Return one field of `Result` for every finished run of `trial`."""
        runs = self._results[repr(trial)]
        return [getattr(runs[run], field) for run in sorted(runs)]
