"""From the arguments of `fit` to a dataset that the layers below can work on."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from tenreg.designs.base import check_range
from tenreg.designs.folds import Folds
from tenreg.designs.gaps import Gaps
from tenreg.designs.typical import without_rounding
from tenreg.losses import HuberLoss, LogisticLoss, Loss, SquaredLoss, loss_named
from tenreg.losses.base import first_position
from tenreg.models.inputs.covariates import Schema
from tenreg.models.inputs.frames import on_host
from tenreg.models.inputs.labels import Labels, align, same_samples, samples_first, unlabel
from tenreg.models.inputs.survival import events_and_times
from tenreg.numerics.memory import check_memory
from tenreg.penalties.axes import positions
from tenreg.problem.dataset import Dataset
from tenreg.selection.options import is_auto

# A fit holds at least this many arrays the size of the coefficients.
COPIES = 8
# Exposures of 1e-13 to 1e13. A larger offset is most likely an exposure without its logarithm.
MOST_OFFSET = 30


@dataclass(frozen=True)
class Data:
    """Checked training data.

    Attributes
    ----------
    response_labels, labels : Labels or None
        Of one sample of y, and of the coefficients.
    classes : array or None
        The sorted classes.
    outliers : array of int
        The samples that have been left out.
    """

    dataset: Dataset
    schema: Schema
    response_labels: Labels | None
    labels: Labels | None
    classes: np.ndarray | None
    outliers: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=int))

    @property
    def n_filled(self) -> int:
        """The number of missing values in X."""
        return self.dataset.gaps.count if self.dataset.gaps else 0


def warn_if_filled(count: int) -> None:
    """Say how many values were filled, where no summary will."""
    if count:
        warnings.warn(f"{count} missing values of X were filled with column means.", stacklevel=3)


def prepare(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    confounders: Any = None,
    *,
    owner: str,
    loss_type: type[Loss] = SquaredLoss,
    class_weight: Any = None,
    offset: Any = None,
    huber_scale: Any = "auto",
    fit_intercept: bool = True,
    sample_shape: Any = None,
    unpenalized: Any = None,
    mask: Any = None,
    scale_per: Any = None,
    max_memory: float | None = None,
    device: Any = None,
) -> Data:
    """Check and convert the data. `owner` names the caller in messages."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    X = samples_first(X, y)
    # Hazards are relative, and the intercept only puts the mean risk at zero.
    fit_intercept = fit_intercept or loss_type.takes_times
    schema = Schema.learn(
        X,
        confounders,
        sample_shape=sample_shape,
        unpenalized=unpenalized,
        mask=mask,
        fit_intercept=fit_intercept,
    )
    found, free, memory = schema.read(
        X, confounders, owner=owner, max_memory=max_memory, centred=fit_intercept, device=device
    )
    rows = len(free)
    y = same_samples(X, y, "y")
    if loss_type.takes_times:
        y, response_labels = events_and_times(y), None
    else:
        y, response_labels = unlabel(y, "response")
        y = column_or_1d(y, warn=True) if loss_type.takes_classes else numeric_responses(y)
        loss_type.check(y)
    if len(y) != rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {rows} and {len(y)}. "
            "Samples go on the first axis."
        )
    weights = checked_weights(same_samples(X, sample_weight, "sample_weight"), rows)
    free = np.hstack([np.ones((rows, int(fit_intercept))), free])[None]
    classes, responses, observed = None, () if loss_type.takes_times else y.shape[1:], None
    is_labelled = bool(schema.labels or (response_labels and response_labels.dims))
    if loss_type.takes_classes:
        classes, codes, weights = _classes(y, weights, class_weight)
        targets = np.eye(len(classes))[codes][:, int(len(classes) == 2) :]
        responses, is_labelled = () if len(classes) == 2 else (len(classes),), bool(schema.labels)
        response_labels = Labels(("class",), (classes.tolist(),)) if responses else None
    else:
        targets, weights, observed = _without_gaps(y, weights)
        if loss_type.has_units and targets.shape[1] > 1:
            targets = without_rounding(targets)
    offset = checked_offset(X, offset, (rows, *responses), response_labels, loss_type)
    loss = loss_type.of(targets, Folds.whole(weights), free, observed, offset)
    loss = _with_given_scale(loss, huber_scale, responses).with_finite_optimum()
    shape = schema.shape + responses
    check_memory(shape, 8 * COPIES, work=f"Fitting coefficients of shape {shape}")
    gaps = found if isinstance(found, Gaps) else None
    if isinstance(found, Gaps):
        found.require_mostly_present(weights > 0)
        found = found.filled(found.means(weights[None]))
    labels = None
    if is_labelled:
        own = schema.labels or Labels.numbered("x", len(schema.shape))
        labels = own.joined(response_labels or Labels.numbered("y", len(responses)))
    names = labels.dims if labels else None
    if scale_per is not None:
        scale_per = positions(scale_per, len(schema.shape), names and names[: len(schema.shape)])
    dataset = Dataset(
        found,
        loss,
        schema.shape,
        responses,
        names,
        fit_intercept,
        scale_per,
        memory,
        gaps=gaps,
        absent=schema.absent,
    )
    return Data(dataset, schema, response_labels, labels, classes)


def loss_type_for(y: Any, classify: bool | None, loss: Any = "squared") -> type[Loss]:
    """Return the named loss; or that for classes if asked to, or by default if y is not numeric."""
    if (named := loss_named(loss)) is not SquaredLoss:
        if classify:
            raise ValueError(f"loss={loss!r} is for regression; classes take the logistic loss.")
        return named
    classify = np.asarray(on_host(y)).dtype.kind in "OUSb" if classify is None else classify
    return LogisticLoss if classify else SquaredLoss


def checked_offset(
    X: Any, offset: Any, shape: tuple[int, ...], labels: Labels | None, loss_type: type[Loss]
) -> np.ndarray | None:
    """Return an offset for responses of some `shape`, as ``(rows, 1 or responses)``."""
    if offset is None:
        return None
    if not loss_type.takes_offset:
        raise ValueError("An offset needs loss='poisson'.")
    offset, own = unlabel(same_samples(X, offset, "offset"), "response")
    try:
        offset = np.asarray(offset, dtype=float)
    except TypeError, ValueError:
        raise ValueError("offset must hold numbers.") from None
    if own and labels and offset.size > shape[0]:
        offset = align(offset, own, labels, "offset")
    offset = np.full(shape[0], offset) if offset.ndim == 0 else offset
    if offset.shape not in (shape, shape[:1], (shape[0], 1)):
        raise ValueError(
            f"offset needs one value for each sample, or the shape {shape}; got {offset.shape}."
        )
    if (where := first_position(~(np.abs(offset) <= MOST_OFFSET))) is not None:
        raise ValueError(
            f"offset is {offset[where]:g} at position {where}. It is the logarithm of an exposure, "
            f"and must lie within {MOST_OFFSET} of zero."
        )
    return offset.reshape(shape[0], -1)


def _with_given_scale(loss: Loss, scale: Any, responses: tuple[int, ...]) -> Loss:
    if is_auto(scale):
        return loss
    if not isinstance(loss, HuberLoss):
        raise ValueError("huber_scale needs loss='huber'.")
    given = np.asarray(scale)
    is_valid = given.dtype.kind in "iuf" and given.shape in ((), responses)
    if not (is_valid and np.all((given > 0) & (given < np.inf))):
        raise ValueError(
            f"huber_scale must be 'auto', a positive number or one per response; got {scale!r}."
        )
    return replace(loss, scale=given.ravel() * np.ones_like(loss.spread), is_estimated=False)


def numeric_responses(y: Any) -> np.ndarray:
    """Return y as floats, in which NaN marks a missing response."""
    y = on_host(y)
    if not (type(y) is np.ndarray and y.dtype == float and y.size and y.ndim):
        anything = {"ensure_2d": False, "allow_nd": True, "ensure_all_finite": False}
        try:
            y = check_array(y, dtype=float, input_name="y", **anything)
        except ValueError as error:
            if "could not convert string" in str(error):
                hint = "For classes, use TensorClassifierCV or --classify."
                raise ValueError(f"y must hold numbers: {error}. {hint}") from None
            raise
    if not y.size:
        raise ValueError("y has no responses.")
    if (where := first_position(np.isinf(y))) is not None:
        raise ValueError(f"y contains infinity at position {where}.")
    check_range(np.fmax.reduce(np.abs(y), axis=None), "y")
    return y


def checked_weights(sample_weight: Any, rows: int) -> np.ndarray:
    """Return one weight per sample."""
    if sample_weight is None:
        return np.ones(rows)
    weights = np.array(on_host(sample_weight), dtype=float)
    weights = np.full(rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must have shape ({rows},), not {weights.shape}.")
    if not np.all(np.isfinite(weights) & (weights >= 0)):
        raise ValueError("sample_weight must be finite and not negative.")
    if not weights.any():
        raise ValueError("Every sample weight is zero.")
    return weights / weights.max()


def _without_gaps(
    y: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return the targets and the weights, and which entries are observed unless all are."""
    targets = y.reshape(len(y), -1)
    observed = ~np.isnan(targets)
    if observed.all():
        return targets, weights, None
    weights = weights * observed.any(axis=1)
    seen = observed[weights > 0]
    if not seen.any(axis=0).all():
        where = tuple(map(int, np.unravel_index(seen.any(axis=0).argmin(), y.shape[1:])))
        raise ValueError(f"y is NaN in every sample{f' at position {where}' if where else ''}.")
    return np.nan_to_num(targets), weights, None if seen.all() else observed


def _classes(
    y: np.ndarray, weights: np.ndarray, class_weight: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if y.dtype.kind in "fO" and (
        missing := [at for at, label in enumerate(y) if label is None or label != label]
    ):
        raise ValueError(f"y contains NaN at position {missing[0]}; every sample needs a class.")
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    totals = np.bincount(codes, weights)
    if isinstance(class_weight, str) and class_weight == "balanced":
        weights = weights / np.where(totals > 0, totals, 1.0)[codes]
    elif class_weight is not None:
        weights = weights * compute_class_weight(class_weight, classes=classes, y=y)[codes]
    if np.count_nonzero(np.bincount(codes, weights)) < 2:
        raise ValueError(
            "y has only one class with positive weight; at least two classes are needed."
        )
    return classes, codes, weights
