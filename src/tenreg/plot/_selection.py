"""Pictures of how a model was chosen."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tenreg.losses import SquaredLoss
from tenreg.models.tensor.summary import penalty_name
from tenreg.penalties.axes import in_batch, others
from tenreg.plot._canvas import ACCENT, MAIN, MUTED, block_name, one_axes, strongest, text

_MOST_LINES = 200


def path(result: Any, *, max_named: int = 6, ax: Axes | None = None) -> Axes:
    """Draw the result of `regularization_path`: what the penalty selects, against alpha.

    That is the entries, the norms of the groups or slices, or the singular values.
    """
    ax, coefs = one_axes(ax), result.coefs
    ndim, shape = coefs.ndim - 1, coefs.shape[1:]
    penalty = result.penalty
    blocks = penalty.selection_axes(ndim)
    if len(blocks) == ndim:
        curves, measure = coefs, "coefficient"
    elif blocks:
        curves, measure = np.sqrt(np.sum(coefs**2, axis=in_batch(others(blocks, ndim)))), "norm"
    else:
        rows = tuple(np.atleast_1d(getattr(penalty, "rows", 0)).tolist())
        ordered = coefs.transpose(0, *in_batch(rows), *in_batch(others(rows, ndim)))
        unfolded = ordered.reshape(len(coefs), np.prod([shape[axis] for axis in rows]), -1)
        curves, measure = np.linalg.svdvals(unfolded), "singular value"
    for place, index in enumerate(strongest(np.abs(curves).max(axis=0), _MOST_LINES)):
        style: dict[str, Any] = {"color": MUTED, "linewidth": 0.6, "zorder": 1}
        if place < max_named and blocks:
            at = dict(zip(blocks, map(str, index), strict=True))
            style = {"label": f"coef[{', '.join(at.get(axis, ':') for axis in range(ndim))}]"}
        ax.plot(result.alphas, curves[(slice(None), *index)], **(style if blocks else {}))
    if blocks and max_named:
        ax.legend(frameon=False, fontsize=8)
    ax.set(xscale="log", xlabel="alpha", ylabel=measure)
    return ax


def cv_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the held-out error against alpha, with its standard error over the folds."""
    if not hasattr(model, "mse_path_"):
        raise ValueError("cv_curve needs a model with mse_path_, from cross-validation.")
    ax, errors = one_axes(ax), np.asarray(model.mse_path_)
    mean, spread = errors.mean(axis=1), errors.std(axis=1) / np.sqrt(max(errors.shape[1] - 1, 1))
    ax.fill_between(model.alphas_, mean - spread, mean + spread, color=MAIN, alpha=0.15, lw=0)
    ax.plot(model.alphas_, mean, color=MAIN, marker="o", markersize=3, label="mean over folds")
    ax.axvline(model.alpha_, color=ACCENT, linestyle="--", linewidth=1, label="chosen")
    strength = "ridge" if getattr(model, "penalty_", "") is None else "alpha"
    ax.set(xscale="log", xlabel=strength, ylabel=_measure(model))
    ax.legend(frameon=False)
    return ax


def _measure(model: Any) -> str:
    return f"held-out {getattr(model, 'loss_type', SquaredLoss).error_name}"


def comparison(model: Any, *, max_rows: int = 10, ax: Axes | None = None) -> Axes:
    """Draw each penalty's best held-out error, and the standard error of its gap to the winner."""
    if not hasattr(model, "best_index_"):
        raise ValueError("comparison needs a TensorRegressionCV or TensorClassifierCV, fitted.")
    results = model.cv_results_
    best = {results["penalty"][model.best_index_]: model.best_index_}
    for at in np.argsort(results["mean_error"]):
        best.setdefault(results["penalty"][at], at)
    rows = [at for n, (penalty, at) in enumerate(best.items()) if n < max_rows or penalty is None]
    ax = one_axes(ax, height=1.4 + 0.3 * len(rows))
    for place, at in enumerate(rows):
        error, spread = results["mean_error"][at], results["standard_error"][at]
        ax.errorbar(error, place, xerr=spread, fmt="o", color=MAIN if place else ACCENT)
    names = [text(penalty_name(results["penalty"][at]), 52) for at in rows]
    ax.set_yticks(range(len(rows)), names, fontsize=9)
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel=_measure(model))
    ax.locator_params(axis="x", nbins=5)
    return ax


def stability(
    result: Any, *, threshold: float = 0.8, max_rows: int = 20, ax: Axes | None = None
) -> Axes:
    """Draw the result of `stability_selection`: the blocks selected most often."""
    shown = strongest(result.frequencies, max_rows)
    shares = np.array([result.frequencies[index] for index in shown])
    ax = one_axes(ax, height=1.2 + 0.22 * len(shown))
    ax.barh(range(len(shown)), shares, color=np.where(shares >= threshold, MAIN, MUTED))
    ax.axvline(threshold, color=ACCENT, linestyle="--", linewidth=1)
    ax.set_yticks(range(len(shown)), [block_name(result.labels, at) for at in shown], fontsize=9)
    ax.set(xlim=(0, 1), ylim=(len(shown) - 0.5, -0.5), xlabel="share of subsamples selecting it")
    return ax
