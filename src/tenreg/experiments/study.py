"""Running the study and writing its report."""

import re
from pathlib import Path

from tenreg.experiments.report import costs, section
from tenreg.experiments.schedule import Selection, run_missing
from tenreg.experiments.store import Store
from tenreg.experiments.targets import TARGETS
from tenreg.io import atomic_write

_PREFACE = """# The paper's simulation study

"Oracle" is the paper's protocol: the alpha whose fit is nearest the truth. "Defaults" is
`TensorRegressionCV`, told the paper's penalty except in Table 1. RMSE is the Frobenius error over
the norm of the truth. Parentheses and bars are standard deviations over runs; ± is a standard
error. Table 2 has 0.1 in place of the paper's explosive diagonal of 2."""


def reproduce(
    targets: list[str] | None,
    out: Path,
    quick: bool = False,
    runs: int | None = None,
    n_jobs: int = -1,
    verbose: bool | None = None,
) -> str:
    """Run what `out` still lacks of the study, and return the report written to ``report.md``.

    Parameters
    ----------
    targets : list of str or None
        ``"figure1"`` to ``"figure4"``, ``"table1"`` to ``"table3"``, or ``"rates"``, which is
        ``"entries"``, ``"fibers"``, ``"slices"`` and ``"tucker"``. These use the paper's oracle.
        Append ``"-defaults"`` to a figure or table for its fits without one. ``"oracle"`` and
        ``"defaults"`` select those halves of the study, and None selects both.
    out : Path
        The folder for the report, the plots and the results of each run. The report uses every
        run found there.
    quick : bool, default False
        Two runs with the oracle, and one with defaults on each target's smallest cell.
    runs : int, optional
        Runs per cell: 50 by default, of which at most 5 with defaults. Zero only writes the report.
    n_jobs : int, default -1
        Workers of the active joblib backend.
    verbose : bool, optional
        Show progress. By default, only in a terminal or notebook.
    """
    selection, out = Selection.of(targets), Path(out)
    if runs is not None and runs < 0:
        raise ValueError(f"runs must not be negative; got {runs}.")
    out.mkdir(parents=True, exist_ok=True)
    store = Store(out)
    run_missing(selection.jobs(runs, quick), store, n_jobs, verbose)
    parts = [_PREFACE]
    for name in selection.reported:
        parts += [f"## {TARGETS[name].title}", section(name, store, out)]
    report = "\n\n".join([*parts, "## Cost", costs(selection.reported, store)]) + "\n"
    with atomic_write(out / "report.md") as draft:
        draft.write_text(report, encoding="utf-8")
    return report


def update_page(page: Path | str, out: Path | str) -> None:
    """Put the results under `out` into a Markdown page, and their plots beside it.

    Each target replaces what lies between ``<!-- name -->`` and ``<!-- /name -->``.
    """
    page, store = Path(page), Store(Path(out))
    if store.is_empty:
        raise ValueError(f"There are no results under {out}; run the study first.")

    def filled(match: re.Match[str]) -> str:
        return f"<!-- {match[1]} -->\n{section(match[1], store, page.parent)}\n<!-- /{match[1]} -->"

    blocks = re.compile(rf"<!-- ({'|'.join(TARGETS)}) -->.*?<!-- /\1 -->", re.DOTALL)
    page.write_text(blocks.sub(filled, page.read_text(encoding="utf-8")), encoding="utf-8")
