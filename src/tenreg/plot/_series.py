"""Pictures of a fitted `SparseVAR`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates as mdates
from matplotlib.axes import Axes

from tenreg.models.var.calendar import following
from tenreg.models.var.panel import joined
from tenreg.numerics.arrays import divide
from tenreg.plot._canvas import ACCENT, MAIN, MUTED, Panels, one_axes, panels, text

# So many series get a panel by default; so many shocks and targets are crossed.
USUAL_SERIES, USUAL_SHOCKS = 12, 4
# Bands are left out where one draw takes more multiplications.
DEAREST_DRAW = 2e8


def _chosen(model: Any, names: Sequence[Any] | None, default: Sequence[int]) -> list[int]:
    """Return the positions of the series named, or else `default`."""
    if names is None:
        return list(default)
    return model.series_.positions([names] if isinstance(names, str) else names, "The plot")


def _strongest(
    model: Any, values: np.ndarray, kind: str, shocks: Any, targets: Any
) -> list[list[int]]:
    """Return the targets and the shocks: those named, or those of the largest cross effects."""
    count = model.n_features_in_
    spread = np.sqrt(np.diag(model.covariance_))
    sizes = np.linalg.norm(values, axis=0)
    # A series is measured against its answer to its own shock.
    sizes = sizes * (spread if kind == "plain" else 1.0)
    sizes = divide(sizes, np.diag(sizes)[:, None]) * ~np.eye(count, dtype=bool)
    allowed = [_chosen(model, names, range(count)) for names in (targets, shocks)]
    order = np.argsort(-sizes[np.ix_(*allowed)], axis=None, kind="stable")
    ranked = np.unravel_index(order, tuple(map(len, allowed)))
    return [
        own if names is not None else sorted(np.take(own, pd.unique(places)[:USUAL_SHOCKS]))
        for own, names, places in zip(allowed, (targets, shocks), ranked, strict=True)
    ]


def _times(index: pd.Index) -> pd.Index:
    return index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index


def forecast(
    model: Any,
    steps: int = 8,
    *,
    series: Sequence[Any] | None = None,
    levels: Sequence[float] = (0.5, 0.9),
    history: int | None = None,
    exog: Any = None,
    given: Any = None,
    axes: Panels = None,
) -> np.ndarray:
    """Draw forecasts with a band for each of `levels`, after `history` observed periods.

    There is a panel for each of `series`; by default, for the first twelve.
    """
    panel, recent = model.series_, slice(-(history or max(4 * steps, 24)), None)
    chosen = _chosen(model, series, range(len(panel.names))[:USUAL_SERIES])
    centre = np.asarray(model.forecast(steps, exog, given=given)).reshape(steps, -1)
    future = _times(following(panel.dates, steps))
    bands = [model.forecast_interval(steps, level, exog, given=given) for level in levels]
    drawn = panels(axes, len(chosen), columns=2, size=(4.4, 2.2))
    for ax, at in zip(drawn, chosen, strict=True):
        ax.plot(_times(panel.dates)[recent], panel.values[recent, at], color="0.2", linewidth=1)
        for band in bands:
            lower, upper = (np.asarray(side).reshape(steps, -1)[:, at] for side in band)
            if steps == 1:
                ax.vlines(future, lower, upper, color=MAIN, alpha=0.25, linewidth=6)
            else:
                ax.fill_between(future, lower, upper, color=MAIN, alpha=0.18, linewidth=0)
        ax.plot(future, centre[:, at], color=MAIN, marker="o", markersize=2.5)
        ax.set_title(text(joined(panel.names)[at]), fontsize=10)
        if isinstance(future, pd.DatetimeIndex):
            ax.xaxis.set_major_locator(locator := mdates.AutoDateLocator(minticks=3, maxticks=7))
            ax.xaxis.set_major_formatter(mdates.ConciseDateFormatter(locator))
    return drawn


def impulse_responses(
    model: Any,
    steps: int = 10,
    *,
    shocks: Sequence[Any] | None = None,
    targets: Sequence[Any] | None = None,
    kind: str = "plain",
    level: float | None = 0.9,
    axes: Panels = None,
) -> np.ndarray:
    """Draw `model.irf` in a grid with a row for each target and a column for each shock.

    By default, those are the four of each with the largest effects on, and from, other series.
    The bands are those of `irf_interval`; very large models have none.
    """
    count, periods = model.n_features_in_, len(model.series_.dates)
    values = np.asarray(model.irf(steps, kind)).reshape(steps + 1, count, count)
    rows, columns = _strongest(model, values, kind, shocks, targets)
    labels = joined(model.series_.names)
    has_bands = level is not None and model.coef_.size * periods <= DEAREST_DRAW
    bands = model._bands(steps + 1, level, kind, columns) if has_bands else None
    grid = panels(axes, len(rows) * len(columns), len(columns), (2.3, 1.6)).reshape(len(rows), -1)
    for (row, column), ax in np.ndenumerate(grid):
        ax.axhline(0, color=MUTED, linewidth=0.6)
        if bands is not None:
            lower, upper = bands[:, :, rows[row], column]
            ax.fill_between(range(steps + 1), lower, upper, color=MAIN, alpha=0.18, linewidth=0)
        ax.plot(values[:, rows[row], columns[column]], color=MAIN)
        ax.tick_params(labelsize=8)
        ax.locator_params(axis="x", integer=True)
    for ax, shock in zip(grid[0], columns, strict=True):
        ax.set_title(f"shock to {text(labels[shock], 16)}", fontsize=10)
    for ax, target in zip(grid[:, 0], rows, strict=True):
        ax.set_ylabel(text(labels[target], 16))
    for ax in grid[-1]:
        ax.set_xlabel("periods after")
    return grid


def network(model: Any, *, max_links: int = 20, ax: Axes | None = None) -> Axes:
    """Draw the strongest links of `model.granger_network` as arrows from source to target.

    Wider arrows are stronger. Red ones are significant.
    """
    ax, links = one_axes(ax, height=5.5), model.granger_network().head(max_links)
    linked = {*links["source"], *links["target"]}
    names = [name for name in model.series_.names if name in linked]
    angles = np.pi / 2 - 2 * np.pi * np.arange(len(names)) / max(len(names), 1)
    places = {name: (np.cos(a), np.sin(a)) for name, a in zip(names, angles, strict=True)}
    for name, (x, y) in places.items():
        ax.plot(x, y, "o", color=MAIN, markersize=7)
        side = "center" if abs(x) < 0.05 else "left" if x > 0 else "right"
        ax.text(1.07 * x, 1.04 * y + 0.07 * y**3, text(name, 20), ha=side, va="center", fontsize=8)
    for link in links.itertuples():
        arrow = {
            "arrowstyle": "-|>",
            "connectionstyle": "arc3,rad=0.12",
            "color": ACCENT if link.significant else MUTED,
            "linewidth": 0.5 + 2.5 * link.strength / (links["strength"].max() or 1.0),
            "shrinkA": 6,
            "shrinkB": 6,
        }
        ax.annotate("", places[link.target], places[link.source], arrowprops=arrow)
    if not names:
        ax.text(0, 0, "No series helps to forecast another.", ha="center")
    ax.set(xlim=(-1.6, 1.6), ylim=(-1.2, 1.2), aspect="equal")
    ax.set_axis_off()
    return ax
