"""Drawing a figure of the study."""

from pathlib import Path

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from tenreg.experiments.cells import Trial
from tenreg.experiments.store import Store
from tenreg.experiments.targets import Curve, Figure
from tenreg.io import atomic_write

_ORACLE_COLOURS, _DEFAULTS_COLOUR = ("#0072B2", "#009E73"), "#D55E00"


def draw(figure: Figure, store: Store, file: Path) -> None:
    """Write one panel for each parameter: mean errors, with bars of one standard deviation."""
    canvas = Canvas(figsize=(9, 3.1), layout="constrained")
    panels = canvas.subplots(1, len(figure.grids), sharey=True)
    for panel, (parameter, grid) in zip(panels, figure.grids.items(), strict=True):
        for curve, colour in zip(figure.curves, _ORACLE_COLOURS, strict=False):
            _draw_curve(panel, figure, parameter, curve, colour, store)
        panel.set(xscale="log", yscale="log", xlabel=parameter)
        panel.set_xticks(grid, [str(value) for value in grid])
        panel.xaxis.set_minor_locator(ticker.NullLocator())
        panel.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        panel.yaxis.set_major_formatter(ticker.FormatStrFormatter("%g"))
        panel.yaxis.set_minor_formatter(ticker.NullFormatter())
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("squared Frobenius error")
    entries = {
        label: handle
        for panel in panels
        for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    canvas.legend(
        list(entries.values()), list(entries), loc="outside upper center", ncols=4, frameon=False
    )
    file.parent.mkdir(exist_ok=True)
    with atomic_write(file) as draft:
        canvas.savefig(draft, dpi=90)


def _draw_curve(
    panel: Axes, figure: Figure, parameter: str, curve: Curve, colour: str, store: Store
) -> None:
    cells = figure.sweep(parameter)
    oracle = [Trial(cell, curve.penalty) for cell in cells]
    defaults = [Trial(cell, curve.penalty, "defaults") for cell in cells]
    for trials, label, shade, style in (
        (oracle, "oracle", colour, "o-"),
        (defaults, "defaults", _DEFAULTS_COLOUR, "s-"),
    ):
        points = [
            (value, np.mean(errors), np.std(errors, ddof=min(1, len(errors) - 1)))
            for value, trial in zip(figure.grids[parameter], trials, strict=True)
            if (figure.with_defaults or trials is oracle)
            and (errors := store.values(trial, "squared_error"))
        ]
        if points:
            grid, means, spreads = np.array(points, dtype=float).T
            label = f"{curve.label}, {label}"
            panel.errorbar(grid, means, spreads, fmt=style, c=shade, ms=4, capsize=2, label=label)
    if centre := store.values(Trial(figure.centre, curve.penalty), "squared_error"):
        # A rate has no constant, so its line goes through the cell that all panels share.
        rates = [np.mean(centre) * curve.rate(cell) / curve.rate(figure.centre) for cell in cells]
        panel.plot(figure.grids[parameter], rates, ":", c=colour, label=f"rate {curve.formula}")
