"""Pictures of out-of-fold predictions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.metrics import roc_curve

from tenreg.inference.held_out import HeldOut
from tenreg.losses.logistic import per_class
from tenreg.losses.scores import LEAST_PROBABILITY
from tenreg.numerics.arrays import divide
from tenreg.plot._canvas import ACCENT, MAIN, MUTED, Panels, one_axes, panels, text

_MOST_POINTS, _MOST_CURVES, _BINS = 2000, 6, 8
# A sample stands out if its error is this many times the median error, or its class this unlikely.
_FAR, _UNLIKELY = 4.5, 0.05
# Or if its deviance residual, which is about Gaussian, is this large.
_FAR_DEVIANCE = 3.0


def _held_out(source: Any) -> tuple[HeldOut, Any]:
    """Return the predictions of a searched model or of an evaluation, and its classes."""
    held_out = getattr(source, "held_out_", None) or getattr(source, "held_out", None)
    if held_out is None:
        raise ValueError("This plot needs a fitted CV estimator, or the result of evaluate.")
    return held_out, getattr(source, "classes_", getattr(source, "classes", None))


def predictions(source: Any, *, axes: Panels = None) -> np.ndarray:
    """Draw held-out predictions against the measurements, and their residuals.

    For classes, draw ROC curves and calibration; for survival, the curves of each third of the
    risks, and the times. `source` is a fitted CV estimator, or the result of `evaluate`. Several
    responses are each standardized, and drawn together.
    """
    (held_out, classes), drawn = _held_out(source), panels(axes, 2, size=(4.0, 3.4))
    if held_out.is_survival:
        _survival(drawn[0], drawn[1], held_out)
        return drawn
    if classes is None:
        _scatter(drawn[0], drawn[1], *_standardized(held_out))
        return drawn
    truth, fitted = per_class(held_out.measured, 1.0) > 0.5, per_class(held_out.predicted, 1.0)
    shown = np.flatnonzero(truth.any(axis=0) & ~truth.all(axis=0))[len(classes) == 2 :]
    has_names = len(shown) <= _MOST_CURVES
    for at in shown:
        style = {"label": text(classes[at], 16)} if has_names else {"color": MAIN, "alpha": 0.3}
        drawn[0].plot(*roc_curve(truth[:, at], fitted[:, at])[:2], **style)
    if has_names and len(shown):
        drawn[0].legend(frameon=False, fontsize=8, loc="lower right")
    drawn[0].set(xlabel="false positive rate", ylabel="true positive rate")
    _calibration(drawn[1], truth[:, shown].ravel(), fitted[:, shown].ravel())
    for ax in drawn:
        ax.plot([0, 1], [0, 1], color=MUTED, linewidth=0.8, linestyle="--")
    return drawn


def _survival(left: Axes, right: Axes, held_out: HeldOut) -> None:
    (events, times), risks = held_out.measured.T, held_out.predicted[:, 0]
    thirds = np.searchsorted(np.quantile(risks, [1 / 3, 2 / 3]), risks)
    for third in np.unique(thirds):
        own = thirds == third
        steps, at = np.unique(times[own], return_inverse=True)
        seen, ended = (np.bincount(at, (held_out.weights * part)[own]) for part in (1, events))
        # Kaplan and Meier's estimate.
        curve = np.cumprod(1 - divide(ended, seen[::-1].cumsum()[::-1]))
        name, color = (("low", MAIN), ("middle", MUTED), ("high", ACCENT))[third]
        label = f"{name} risk" if thirds.any() else "all samples"
        left.step(np.r_[0, steps], np.r_[1, curve], where="post", color=color, label=label)
    left.set(xlabel="time", ylabel="share without an event", ylim=(0, 1.03))
    shown = np.random.default_rng(0).permutation(len(risks))[:_MOST_POINTS]
    for kind, name, color in (0, "censored", MUTED), (1, "event", MAIN):
        own = shown[events[shown] == kind]
        right.scatter(risks[own], times[own], 12, color, alpha=0.6, lw=0, label=name)
    right.set(xlabel="predicted log hazard ratio", ylabel="time")
    for ax in (left, right):
        ax.legend(frameon=False, fontsize=8)


def _standardized(held_out: HeldOut, power: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    measured, predicted = held_out.measured**power, held_out.predicted**power
    if measured.shape[1] == 1:
        return measured, predicted
    seen: Any = np.ma.masked_invalid(measured)
    mean, scales = seen.mean(axis=0).filled(0), divide(1.0, seen.std(axis=0).filled(0))
    return (measured - mean) * scales, (predicted - mean) * scales


def _scatter(left: Axes, right: Axes, measured: np.ndarray, predicted: np.ndarray) -> None:
    unit = ", standardized" if measured.shape[1] > 1 else ""
    shown = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(measured)))[:_MOST_POINTS]
    x, y = predicted.ravel()[shown], measured.ravel()[shown]
    style: dict[str, Any] = {"s": 14 if len(x) < 400 else 5, "color": MAIN, "alpha": 0.5, "lw": 0}
    left.scatter(x, y, **style)
    left.axline((y.mean(), y.mean()), slope=1, color=MUTED, linewidth=0.8, linestyle="--")
    right.scatter(x, y - x, **style)
    right.axhline(0, color=MUTED, linewidth=0.8, linestyle="--")
    for ax, name in (left, "measured"), (right, "measured - predicted"):
        ax.set(xlabel=f"predicted{unit}", ylabel=name)
        ax.locator_params(nbins=5)


def _calibration(ax: Axes, truth: np.ndarray, fitted: np.ndarray) -> None:
    count = np.clip(np.sqrt(truth.sum()), 3, _BINS).astype(int)
    bins = np.minimum(fitted * count, count - 1).astype(int)
    sizes, hits, sums = (np.bincount(bins, own)[np.unique(bins)] for own in (None, truth, fitted))
    # Agresti and Coull's standard error, which is not zero where all or none are right.
    near = (hits + 0.5) / (sizes + 1)
    errors = np.sqrt(near * (1 - near) / (sizes + 1))
    ax.errorbar(sums / sizes, hits / sizes, errors, color=MAIN, marker="o", markersize=4)
    ax.set(xlabel="predicted probability", ylabel="observed share", ylim=(-0.05, 1.05))


def _errors(source: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the samples, the error of each, and which of them stand out."""
    held_out, classes = _held_out(source)
    if held_out.is_survival:
        loss = held_out.survival()
        deviances = 2 * loss.value(loss.shifted(held_out.predicted[None]), loss.targets)
        errors = np.sqrt(deviances.ravel().clip(0))
        return held_out.samples, errors, errors > _FAR_DEVIANCE
    if classes is None:
        squares = np.ma.masked_invalid(np.subtract(*_standardized(held_out, held_out.power)) ** 2)
        errors = np.sqrt(squares.mean(axis=1).filled(0))
        # Means over many responses vary less, so a smaller multiple is already far out.
        multiple = 1 + (_FAR - 1) / min(squares.shape[1], 8) ** 0.5
        return held_out.samples, errors, errors > multiple * np.median(errors)
    own = np.vecdot(per_class(held_out.measured, 1.0), per_class(held_out.predicted, 1.0))
    return (
        held_out.samples,
        -np.log(own.clip(LEAST_PROBABILITY)),
        own < 2 * _UNLIKELY / len(classes),
    )


def outlying_samples(source: Any) -> list[int]:
    """Return the samples that were predicted far worse than the rest, worst first."""
    samples, errors, is_far = _errors(source)
    return list(dict.fromkeys(samples[is_far][np.argsort(-errors[is_far])].tolist()))


def residuals(source: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each sample's held-out error, in the samples' order, with outlying ones in red."""
    ax, (samples, errors, is_far) = one_axes(ax, 2.8), _errors(source)
    ax.scatter(samples, errors, s=np.where(is_far, 20, 9), c=np.where(is_far, ACCENT, MAIN), lw=0)
    name = "size of the error" if _held_out(source)[1] is None else "log loss"
    ax.set(xlabel="sample, counting from 0", ylabel=name, ylim=(0, None))
    return ax
