"""The study's results as Markdown."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tenreg.experiments.cells import Trial
from tenreg.experiments.plots import draw
from tenreg.experiments.slopes import exponent, fitted_slope
from tenreg.experiments.store import Store
from tenreg.experiments.targets import TARGETS, Curve, Figure, Table

#: The largest difference from a printed RMSE that counts as reproducing it.
MATCH = 0.04
_NOT_RUN = "not run"


def section(name: str, store: Store, folder: Path) -> str:
    """Return the results of one target. Its plot, if it has one, is written under `folder`."""
    target = TARGETS[name]
    if isinstance(target, Table):
        parts = [_error_table(target, store)]
    else:
        image = f"figures/paper-{name}.png"
        draw(target, store, folder / image)
        parts = [f"![{target.title}]({image})", _slope_table(target, store)]
    return "\n\n".join([*parts, _notes(target, store)])


def costs(names: Sequence[str], store: Store) -> str:
    """Return a table of the CPU seconds that the finished runs took."""
    rows = [
        [name, *(_cost(trials, store) for trials in (target.trials(), target.default_trials()))]
        for name, target in TARGETS.items()
        if name in names
    ]
    return _markdown(["Target", "Oracle, CPU seconds", "Defaults, CPU seconds"], rows)


def _cost(trials: list[Trial], store: Store) -> str:
    return f"{sum(sum(store.values(trial, 'cpu_seconds')) for trial in trials):.0f}"


def _error_table(table: Table, store: Store) -> str:
    rows = []
    for row in table.rows:
        oracle, defaults = Trial(row.cell, row.penalty), table.default_trial(row)
        errors, snrs = store.values(oracle, "relative_error"), store.values(oracle, "snr")
        difference = np.mean(errors) - row.printed_rmse if errors else np.nan
        verdict = "yes" if abs(difference) <= MATCH else "**no**"
        rows.append(
            [
                row.label,
                f"{row.printed_snr:.2f}",
                f"{np.mean(snrs):.2f}" if snrs else _NOT_RUN,
                f"{row.printed_rmse:.2f}",
                _mean_and_spread(errors),
                f"{verdict} ({difference:+.3f})" if errors else "",
                _mean_and_spread(store.values(defaults, "relative_error")),
            ]
        )
    header = ["Setting", "SNR, paper", "SNR, ours", "RMSE, paper", "RMSE, oracle"]
    return _markdown([*header, f"Within {MATCH}", "RMSE, defaults"], rows)


def _mean_and_spread(values: list[float]) -> str:
    if len(values) < 2:
        return f"{values[0]:.2f}" if values else _NOT_RUN
    return f"{np.mean(values):.2f} ({np.std(values, ddof=1):.2f})"


def _slope_table(figure: Figure, store: Store) -> str:
    header = ["Penalty", "Against", "Predicted exponent", "Slope, oracle", "Slope, defaults"]
    rows = [
        _slope_row(figure, curve, parameter, store)
        for curve in figure.curves
        for parameter in figure.grids
    ]
    shown = len(header) if figure.with_defaults else -1
    return _markdown(header[:shown], [row[:shown] for row in rows])


def _slope_row(figure: Figure, curve: Curve, parameter: str, store: Store) -> list[str]:
    grid, cells = figure.grids[parameter], figure.sweep(parameter)
    slopes = [
        fitted_slope(grid, [store.values(trial, "squared_error") for trial in trials])
        for trials in (
            [Trial(cell, curve.penalty) for cell in cells],
            [Trial(cell, curve.penalty, "defaults") for cell in cells],
        )
    ]
    predicted = f"{exponent(grid, [curve.rate(cell) for cell in cells]):.2f}"
    return [curve.label, parameter, predicted, *(str(slope or _NOT_RUN) for slope in slopes)]


def _notes(target: Figure | Table, store: Store) -> str:
    oracle, defaults = target.trials(), target.default_trials()
    text = f"Runs per cell: {_run_count(oracle, store)} with the oracle"
    text += f", {_run_count(defaults, store)} with defaults." if defaults else "."
    bracketed = [flag for trial in oracle for flag in store.values(trial, "bracketed")]
    if not all(bracketed):
        flat = bracketed.count(False)
        text += f" In {flat} of {len(bracketed)} oracle fits the best alpha was at a flat end."
    return text


def _run_count(trials: list[Trial], store: Store) -> str:
    counts = [len(store.values(trial, "squared_error")) for trial in trials]
    return str(counts[0]) if len(set(counts)) == 1 else f"{min(counts)} to {max(counts)}"


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])
