"""What all plots share: axes to draw on, colours, and labels that stay text."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tenreg.models.inputs.labels import Labels

MAIN, ACCENT, MUTED = "#2166ac", "#b2182b", "#8c8c8c"
SIGNED_COLOURS = "RdBu_r"
MOST_BARS = 40
# What a plot of several panels draws on: axes, an empty figure, or None for a new figure.
Panels = Sequence[Axes] | np.ndarray | Axes | Figure | None


def text(label: Any, limit: int = 28) -> str:
    """Shorten a label, and keep matplotlib from reading it as mathematics."""
    plain = "".join(c if c.isprintable() else " " for c in str(label)).removesuffix(" 00:00:00")
    return (plain if len(plain) <= limit else f"{plain[: limit - 1]}…").replace("$", r"\$")


def one_axes(ax: Axes | None, height: float = 3.6) -> Axes:
    """Return the axes given, or those of a new figure."""
    return ax or panels(None, 1, size=(6.4, height))[0]


def panels(
    axes: Panels, count: int, columns: int = 3, size: tuple[float, float] = (3.3, 2.7)
) -> np.ndarray:
    """Return `count` axes in a flat array. `size` is that of one panel in a new grid."""
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.figure(layout="constrained")
    if not isinstance(axes, Figure):
        given = np.array(axes, dtype=object).ravel()
        if len(given) < count:
            raise ValueError(f"This plot needs {count} axes, but got {len(given)}.")
        return given[:count]
    rows = ceil(count / columns)
    columns = ceil(count / rows)
    axes.set_size_inches(max(size[0] * columns, 6.4), max(size[1] * rows, min(size[1] * 1.3, 3.6)))
    grid = [axes.add_subplot(rows, columns, at + 1) for at in range(count)]
    for ax in grid:
        ax.spines[["top", "right"]].set_visible(False)
    return np.array(grid, dtype=object)


def label_ticks(axis: Any, labels: Labels, which: int, length: int, most: int = 24) -> None:
    """Name a matplotlib axis after one axis of the coefficients, and label some positions."""
    figure, box = axis.get_figure(root=True), axis.axes.get_position()
    is_across = axis.axis_name == "x"
    # The side's length in points, less what the layout will give to labels and colour bars.
    room = 60 * (
        box.width * figure.get_figwidth() if is_across else box.height * figure.get_figheight()
    )
    most = most if isinstance(labels.label(which, 0), str) or length <= 12 else 8
    at = range(0, length, ceil(length / np.clip(room // 9.5, 2, most)))
    names = [text(labels.label(which, position), 16) for position in at]
    is_crowded = is_across and len(names) * (max(map(len, names)) + 1) * 5.5 > room
    axis.set_ticks(at, names, fontsize=8, rotation=90 if is_crowded else 0)
    axis.set_label_text(text(labels.dims[which]))


def profile(ax: Axes, values: np.ndarray, labels: Labels, marked: np.ndarray | None = None) -> None:
    """Draw values along one axis, as bars if they are few, with a dot on those `marked`."""
    if has_bars := len(values) <= MOST_BARS:
        ax.bar(range(len(values)), values, color=np.where(values > 0, ACCENT, MAIN))
    else:
        ax.plot(values, color=MAIN, linewidth=1)
    if marked is not None and marked.any():
        ax.plot(np.flatnonzero(marked), values[marked], "ko", markersize=4 if has_bars else 2)
    ax.axhline(0, color=MUTED, linewidth=0.6)
    label_ticks(ax.xaxis, labels, 0, len(values), MOST_BARS)


def block_name(labels: Labels, index: Sequence[Any]) -> str:
    """Name one position along each of the labelled axes."""
    parts = (
        label
        if isinstance(label := labels.label(axis, at), str)
        else f"{dim}{':' * dim[-1:].isdigit()} {label}"
        for axis, (dim, at) in enumerate(zip(labels.dims, index, strict=True))
    )
    return text(", ".join(parts), 40)


def strongest(sizes: np.ndarray, count: int) -> list[tuple[Any, ...]]:
    """Return the indices of the largest entries, largest first."""
    order = np.argsort(-sizes, axis=None, kind="stable")[:count]
    return [np.unravel_index(flat, sizes.shape) for flat in order]
