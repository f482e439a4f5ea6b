"""Pictures of what a model found."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from tenreg.inference.pattern import shares_of
from tenreg.inference.signal import LEVEL
from tenreg.models.inputs.labels import Labels
from tenreg.models.tensor.summary import is_averaged
from tenreg.models.tensor.verdict import LEAST_SHARE, labels_of
from tenreg.models.var.recipes import AXES
from tenreg.numerics.arrays import divide
from tenreg.penalties.axes import others, positions
from tenreg.plot._canvas import (
    MOST_BARS,
    MUTED,
    SIGNED_COLOURS,
    Panels,
    block_name,
    label_ticks,
    panels,
    profile,
    strongest,
)

# Up to so many cells of an image, each significant one gets a dot. Beyond, they are outlined.
_MOST_DOTS = 200


def _labelled_coef(model: Any) -> tuple[np.ndarray, Labels]:
    if hasattr(model, "fit"):
        if hasattr(model, "top_k"):
            raise ValueError("A PairwiseRegression has no coefficient tensor; see its factors_.")
        check_is_fitted(model)
    coef = np.asarray(getattr(model, "tensor_", getattr(model, "coef_", model)), dtype=float)
    if hasattr(model, "series_"):
        names = model.series_.names.tolist()
        coef = coef.reshape(-1, len(names), len(names))
        return coef, Labels(AXES, (list(range(1, len(coef) + 1)), names, names))
    return coef, labels_of(model) if hasattr(model, "fit") else Labels.numbered("axis ", coef.ndim)


def _spreads(model: Any, ndim: int) -> np.ndarray:
    """Return the covariates' standard deviations, ready to multiply the coefficients."""
    spreads = getattr(model, "spreads_", None)
    spreads = np.ones(()) if spreads is None else spreads
    return spreads.reshape(spreads.shape + (1,) * (ndim - spreads.ndim))


def _weights(model: Any) -> dict[str, np.ndarray]:
    coef, spreads = _labelled_coef(model)[0], getattr(model, "spreads_", None)
    name = "coefficient" if spreads is None else "weight per standard deviation"
    return {name: coef * _spreads(model, coef.ndim)}


def _require_pattern(model: Any) -> None:
    if getattr(model, "pattern_", None) is None:
        raise ValueError("This plot needs a fitted tensor model that has a pattern_.")


def coefficients(
    model: Any, *, rows: Any = None, cols: Any = None, max_slices: int = 6, axes: Panels = None
) -> np.ndarray:
    """Draw the slices that carry most of the prediction, on one colour scale; a vector as bars.

    A tensor model's coefficients are multiplied by their covariates' standard deviations, so that
    units do not matter. An array is drawn as it is.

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
    return _slices(model, _weights(model), None, rows, cols, max_slices, axes)


def pattern(
    model: Any, *, rows: Any = None, cols: Any = None, max_slices: int = 3, axes: Panels = None
) -> np.ndarray:
    """Draw where the signal shows, beside the weights that extract it, as in `coefficients`.

    The pattern is shown as each covariate's correlation with the prediction. Marks are on those
    that are associated with y at the 5% level, corrected for all of them.
    """
    _require_pattern(model)
    variances = np.sum(model.tensor_ * model.pattern_, axis=tuple(range(model.spreads_.ndim)))
    scales = _spreads(model, model.tensor_.ndim) * np.sqrt(np.maximum(variances, 0))
    maps = {"pattern: correlation with the prediction": divide(model.pattern_, scales)}
    p_values = getattr(model.evidence_, "entries", None)
    marked = None if p_values is None else p_values <= LEVEL
    return _slices(model, maps | _weights(model), marked, rows, cols, max_slices, axes)


def shares(model: Any, *, axes: Panels = None) -> np.ndarray:
    """Draw each slice's share of the predictions' variance, a panel for each axis.

    Dots mark the slices that are associated with y at the 5% level, corrected for all of them.
    """
    _require_pattern(model)
    (coef, labels), tests = _labelled_coef(model), getattr(model.evidence_, "slices", [])
    shown = [axis for axis, size in enumerate(coef.shape) if size > 1] or [0]
    drawn = panels(axes, len(shown), 2, (4.2, 2.6))
    for ax, axis in zip(drawn, shown, strict=True):
        marked = tests[axis] <= LEVEL if axis < len(tests) else None
        profile(ax, 100 * shares_of(coef, model.pattern_, (axis,)), labels.subset((axis,)), marked)
        ax.set_ylabel("share, %")
    return drawn


def _slices(
    model: Any,
    maps: dict[str, np.ndarray],
    marked: np.ndarray | None,
    rows: Any,
    cols: Any,
    most: int,
    axes: Panels,
) -> np.ndarray:
    """Draw the same slices of each map, side by side. The first map gets the marks."""
    (coef, labels), count = _labelled_coef(model), len(maps)
    marks = [np.zeros(coef.shape, bool) if marked is None or at else marked for at in range(count)]
    given = positions(_given(rows, cols), coef.ndim, labels.dims)
    if coef.ndim == 1 or (not given and coef.size == max(coef.shape)):
        drawn = panels(axes, count, size=(4.2, 2.7))
        for ax, (name, values), own in zip(drawn, maps.items(), marks, strict=True):
            profile(ax, values.ravel(), labels.subset((int(np.argmax(coef.shape)),)), own.ravel())
            ax.set_ylabel(name, fontsize=9)
        return drawn
    plane = _plane(model, coef.shape, given, rows)
    across = others(plane, coef.ndim)
    sizes = shares_of(coef, getattr(model, "pattern_", None), across)
    shown = sorted(
        strongest(sizes, min(most, int(np.count_nonzero(sizes > LEAST_SHARE * sizes.max())) or 1))
    )
    layout = (3, (3.3, 2.7)) if count == 1 else (count, (4.2, 2.7))
    drawn = panels(axes, len(shown) * count, *layout)
    named = [at for at, axis in enumerate(across) if coef.shape[axis] > 1]
    for at, (name, values) in enumerate(maps.items()):
        slices, own = (table.transpose(*across, *plane) for table in (values, marks[at]))
        limit = max(np.abs(slices[index]).max() for index in shown) or 1.0
        for ax, index in zip(drawn[at::count], shown, strict=True):
            image = _image(ax, slices[index], own[index], limit, labels.subset(plane))
            which = labels.subset(across).subset(tuple(named))
            ax.set_title(block_name(which, [index[axis] for axis in named]), fontsize=10)
        bar = drawn[0].figure.colorbar(image, ax=list(drawn[at::count]), shrink=0.9)
        bar.set_label(name, fontsize=9)
    return drawn


def _image(ax: Any, values: np.ndarray, marked: np.ndarray, limit: float, labels: Labels) -> Any:
    is_picture = min(values.shape) >= 16 and max(values.shape) <= 2 * min(values.shape)
    aspect = "equal" if is_picture and labels.coords == (None, None) else "auto"
    image = ax.imshow(
        values, SIGNED_COLOURS, vmin=-limit, vmax=limit, aspect=aspect, interpolation="nearest"
    )
    if marked.any() and marked.size <= _MOST_DOTS:
        size = np.clip(120 / max(values.shape), 1.2, 4)
        ax.plot(*np.nonzero(marked)[::-1], "ko", markersize=size, scalex=False, scaley=False)
    elif marked.any():
        limits, fine = ax.axis(), np.pad(np.kron(marked, np.ones((3, 3))), 1)
        places = ((np.arange(side) - 2) / 3 for side in fine.shape[::-1])
        ax.contour(*places, fine, [0.5], colors="black", linewidths=0.6)
        ax.axis(limits)
    label_ticks(ax.yaxis, labels, 0, values.shape[0])
    label_ticks(ax.xaxis, labels, 1, values.shape[1])
    ax.spines[:].set_visible(True)
    return image


def _given(rows: Any, cols: Any) -> list[Any]:
    return [axis for axis in (rows, cols) if axis is not None]


def _plane(
    model: Any, shape: tuple[int, ...], given: tuple[int, ...], rows: Any
) -> tuple[int, ...]:
    selected = getattr(getattr(model, "structure_", None), "axes", ())
    selected = (0,) if hasattr(model, "series_") else selected
    selected = selected if len(selected) <= len(shape) - 2 else ()
    free = sorted(
        others(given, len(shape)),
        key=lambda axis: (shape[axis] == 1, axis in selected, -shape[axis]),
    )
    added = sorted(free[: 2 - len(given)])
    return (*added, *given) if rows is None else (*given, *added)


def factors(model: Any, *, max_rank: int = 3, axes: Panels = None) -> np.ndarray:
    """Draw the leading patterns along each axis of the coefficients, a panel for each axis.

    A CP model shows its own factors. Any other shows the singular vectors of each unfolding,
    which span the Tucker factors. Patterns are scaled by their weight, relative to the first.
    As in `coefficients`, the covariates count in their standard deviations.
    """
    coef, labels = _labelled_coef(model)
    structure, spreads = getattr(model, "structure_", None), _spreads(model, coef.ndim)
    shown = [axis for axis, size in enumerate(coef.shape) if size > 1] or [0]
    drawn = panels(axes, len(shown), columns=4 if len(shown) != 4 else 2, size=(3.6, 2.7))
    for axis, ax in zip(shown, drawn, strict=True):
        if structure is not None and structure.kind == "cp" and not is_averaged(model):
            along = spreads.mean(axis=others((axis,), coef.ndim))[:, None] / spreads.mean()
            vectors, weights = structure.factors[axis] * along, structure.weights
        else:
            unfolding = np.moveaxis(coef * spreads, axis, 0).reshape(coef.shape[axis], -1)
            vectors, weights, _ = np.linalg.svd(unfolding, full_matrices=False)
            peaks = np.take_along_axis(vectors, np.abs(vectors).argmax(axis=0)[None], axis=0)
            vectors = vectors * np.sign(peaks)
        count = np.count_nonzero(weights[:max_rank] > 1e-10 * weights.max(initial=0))
        # Lines would suggest an order among named categories.
        as_bars = isinstance(labels.label(axis, 0), str) and len(vectors) <= MOST_BARS
        for at in range(count):
            values, name = vectors[:, at] * weights[at] / weights[0], f"factor {at + 1}"
            if as_bars:
                shift = 0.8 * ((at + 0.5) / count - 0.5)
                ax.bar(np.arange(len(values)) + shift, values, 0.8 / count, label=name)
            else:
                ax.plot(values, marker="o" if len(values) <= MOST_BARS else "", ms=3, label=name)
        ax.axhline(0, color=MUTED, linewidth=0.6)
        label_ticks(ax.xaxis, labels, axis, coef.shape[axis], MOST_BARS)
    fullest = max(drawn, key=lambda ax: len(ax.get_legend_handles_labels()[1]))
    if len(fullest.get_legend_handles_labels()[1]) > 1:
        fullest.legend(frameon=False, fontsize=8)
    return drawn
