"""Pictures of what a model found."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from tenreg.models.inputs.labels import Labels
from tenreg.models.tensor.summary import is_averaged
from tenreg.models.var.recipes import AXES
from tenreg.penalties.axes import others, positions
from tenreg.plot._canvas import (
    ACCENT,
    MAIN,
    MUTED,
    SIGNED_COLOURS,
    Panels,
    block_name,
    label_ticks,
    panels,
    strongest,
    text,
)

_MOST_BARS = 40


def _labelled_coef(model: Any) -> tuple[np.ndarray, Labels]:
    if hasattr(model, "fit"):
        if hasattr(model, "top_k"):
            raise ValueError("A PairwiseRegression has no coefficient tensor; see its factors_.")
        check_is_fitted(model, "coef_")
    coef = np.asarray(getattr(model, "coef_", model), dtype=float)
    if hasattr(model, "series_"):
        names = model.series_.names.tolist()
        return coef, Labels(AXES, (list(range(1, len(coef) + 1)), names, names))
    return coef, getattr(model, "labels_", None) or Labels.numbered("axis ", coef.ndim)


def coefficients(
    model: Any, *, rows: Any = None, cols: Any = None, max_slices: int = 6, axes: Panels = None
) -> np.ndarray:
    """Draw the largest slices of the coefficients on one colour scale; a vector as bars.

    Parameters
    ----------
    model : fitted estimator or array
    rows, cols : int or str, optional
        The axes that a slice spans. By default the two longest, leaving out those along which
        the penalty selected slices.
    max_slices : int
    axes : array of Axes or empty Figure, optional

    Returns
    -------
    array of Axes
    """
    coef, labels = _labelled_coef(model)
    if coef.ndim == 1:
        drawn = panels(axes, 1)
        _profile(drawn[0], coef, labels)
        drawn[0].set_ylabel("coefficient")
        return drawn
    plane = _plane(model, coef.shape, positions(_given(rows, cols), coef.ndim, labels.dims), rows)
    across = others(plane, coef.ndim)
    slices = coef.transpose(*across, *plane)
    sizes = np.sum(slices**2, axis=(-2, -1))
    shown = sorted(strongest(sizes, min(max_slices, int(np.count_nonzero(sizes)) or 1)))
    drawn, limit = panels(axes, len(shown)), np.abs(coef).max() or 1.0
    for ax, index in zip(drawn, shown, strict=True):
        image = ax.imshow(slices[index], SIGNED_COLOURS, vmin=-limit, vmax=limit, aspect="auto")
        label_ticks(ax.yaxis, labels, plane[0], coef.shape[plane[0]])
        label_ticks(ax.xaxis, labels, plane[1], coef.shape[plane[1]])
        ax.set_title(block_name(labels.subset(across), index), fontsize=10)
        ax.spines[:].set_visible(True)
    drawn[0].figure.colorbar(image, ax=list(drawn), label="coefficient", shrink=0.9)
    return drawn


def _given(rows: Any, cols: Any) -> list[Any]:
    return [axis for axis in (rows, cols) if axis is not None]


def _plane(
    model: Any, shape: tuple[int, ...], given: tuple[int, ...], rows: Any
) -> tuple[int, ...]:
    selected = getattr(getattr(model, "structure_", None), "axes", ())
    selected = (0,) if hasattr(model, "series_") else selected
    selected = selected if len(selected) <= len(shape) - 2 else ()
    free = sorted(others(given, len(shape)), key=lambda axis: (axis in selected, -shape[axis]))
    added = sorted(free[: 2 - len(given)])
    return (*added, *given) if rows is None else (*given, *added)


def _profile(ax: Any, values: np.ndarray, labels: Labels) -> None:
    if len(values) <= _MOST_BARS:
        ax.bar(range(len(values)), values, color=np.where(values > 0, ACCENT, MAIN))
    else:
        ax.plot(values, color=MAIN, linewidth=1)
    ax.axhline(0, color=MUTED, linewidth=0.6)
    label_ticks(ax.xaxis, labels, 0, len(values), _MOST_BARS if len(values) <= _MOST_BARS else 12)


def factors(model: Any, *, max_rank: int = 3, axes: Panels = None) -> np.ndarray:
    """Draw the leading patterns along each axis of the coefficients, a panel for each axis.

    A CP model shows its own factors. Any other shows the singular vectors of each unfolding,
    which span the Tucker factors. Patterns are scaled by their weight, relative to the first.
    """
    coef, labels = _labelled_coef(model)
    structure = getattr(model, "structure_", None)
    drawn = panels(axes, coef.ndim, columns=4 if coef.ndim != 4 else 2, size=(3.6, 2.7))
    for axis, ax in enumerate(drawn):
        if structure is not None and structure.kind == "cp" and not is_averaged(model):
            vectors, weights = structure.factors[axis], structure.weights
        else:
            unfolding = np.moveaxis(coef, axis, 0).reshape(coef.shape[axis], -1)
            vectors, weights, _ = np.linalg.svd(unfolding, full_matrices=False)
            peaks = np.take_along_axis(vectors, np.abs(vectors).argmax(axis=0)[None], axis=0)
            vectors = vectors * np.sign(peaks)
        count = np.count_nonzero(weights[:max_rank] > 1e-10 * weights.max(initial=0))
        # Lines would suggest an order among named categories.
        as_bars = isinstance(labels.label(axis, 0), str) and len(vectors) <= _MOST_BARS
        for at in range(count):
            values, name = vectors[:, at] * weights[at] / weights[0], f"pattern {at + 1}"
            if as_bars:
                shift = 0.8 * ((at + 0.5) / count - 0.5)
                ax.bar(np.arange(len(values)) + shift, values, 0.8 / count, label=name)
            else:
                ax.plot(values, marker="o" if len(values) <= _MOST_BARS else "", ms=3, label=name)
        ax.axhline(0, color=MUTED, linewidth=0.6)
        label_ticks(ax.xaxis, labels, axis, coef.shape[axis], _MOST_BARS if as_bars else 12)
    fullest = max(drawn, key=lambda ax: len(ax.get_legend_handles_labels()[1]))
    if len(fullest.get_legend_handles_labels()[1]) > 1:
        fullest.legend(frameon=False, fontsize=8)
    return drawn


def main_effects(model: Any, *, max_levels: int = 24, axes: Panels = None) -> np.ndarray:
    """Draw the main effects of a `PairwiseRegression`: each column's largest, in label order."""
    drawn = panels(axes, len(model.main_effects_), size=(3.6, 2.8))
    for ax, (name, effects) in zip(drawn, model.main_effects_.items(), strict=True):
        kept = effects.iloc[_largest(effects.abs().to_numpy(), max_levels)]
        _profile(ax, kept.to_numpy(), Labels((str(name),), (kept.index.tolist(),)))
    drawn[0].set_ylabel("main effect")
    return drawn


def interactions(
    model: Any, *, max_levels: int = 24, max_pairs: int = 6, axes: Panels = None
) -> np.ndarray:
    """Draw the largest pair terms of a `PairwiseRegression`, at their strongest levels."""
    pairs = sorted(model.factors_, key=lambda pair: -model.singular_values_[pair].sum())
    pairs = [pair for pair in pairs if model.ranks_[pair]][:max_pairs] or pairs[:1]
    drawn = panels(axes, len(pairs), size=(3.8, 3.8))
    for ax, pair in zip(drawn, pairs, strict=True):
        sides = [
            side.iloc[_largest((side**2).sum(axis=1).to_numpy(), max_levels)]
            for side in model.factors_[pair]
        ]
        term = sides[0].to_numpy() @ sides[1].to_numpy().T
        limit = np.abs(term).max() or 1.0
        image = ax.imshow(term, SIGNED_COLOURS, vmin=-limit, vmax=limit, aspect="auto")
        labels = Labels(tuple(map(str, pair)), tuple(side.index.tolist() for side in sides))
        label_ticks(ax.yaxis, labels, 0, term.shape[0], max_levels)
        label_ticks(ax.xaxis, labels, 1, term.shape[1], max_levels)
        ax.set_title(text(f"rank {model.ranks_[pair]}"), fontsize=10)
        ax.figure.colorbar(image, ax=ax)
    return drawn


def _largest(sizes: np.ndarray, count: int) -> np.ndarray:
    return np.sort(np.argsort(-sizes, kind="stable")[:count])
