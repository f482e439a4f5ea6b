"""Nested cross-validation of a model, beside baselines that were tuned on the same samples."""

import warnings
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from tenreg.inference.flips import Units
from tenreg.inference.held_out import HeldOut
from tenreg.losses.logistic import per_class
from tenreg.models.evaluation import Evaluation, each_once, score_table
from tenreg.models.inputs.data import Data, loss_type_for, prepare
from tenreg.models.inputs.frames import as_pandas, is_pandas
from tenreg.models.inputs.labels import same_samples, samples_first, unlabel
from tenreg.models.inputs.settings import checked_settings
from tenreg.models.pairwise.estimator import PairwiseRegression
from tenreg.models.pairwise.evaluation import evaluate_long
from tenreg.models.tensor.base import TensorModel
from tenreg.numerics.arrays import to_numpy
from tenreg.numerics.cores import threads_for
from tenreg.problem.dataset import Choice, Dataset
from tenreg.problem.problem import Settings
from tenreg.progress import Progress
from tenreg.selection.candidates.base import Candidate, Curve
from tenreg.selection.candidates.empty import Empty
from tenreg.selection.candidates.pls import PartialLeastSquares
from tenreg.selection.candidates.ridge import Ridge
from tenreg.selection.dependence import Dependence
from tenreg.selection.folds import checked_groups, folds_of, makes_folds
from tenreg.selection.validation import MOST_UNITS, Validation

# The model's settings that say how to read X, and so hold for the baselines too.
LAYOUT = ("sample_shape", "unpenalized", "mask", "max_memory")


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    confounders: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    cv: Any = "auto",
    verbose: bool | None = None,
    random_state: Any = 0,
) -> Evaluation:
    """Fit a copy of `model` to each fold's training samples, and score it on the others.

    All tuning happens inside the folds, for the baselines too: the empty model, the confounders
    alone, ridge and partial least squares. Standard errors come from reweighting the independent
    units. They describe these predictions, and leave out how fits vary with the training samples.

    Parameters
    ----------
    model : estimator
        A tensor regressor or classifier, or a pipeline; or a `PairwiseRegression`, whose baselines
        are the mean and the main effects. It is not changed.
    X, y, groups, confounders, sample_weight, offset
        As in `TensorRegressionCV.fit`.
    cv : int, splitter or "auto", default "auto"
        The outer folds, made as in `TensorRegressionCV`. A sample may be held out only once.
    """
    settings, X = checked_settings(1e-4, 10_000, random_state), samples_first(as_pandas(X), y)
    if isinstance(model, PairwiseRegression):
        if confounders is not None or offset is not None:
            raise ValueError("A long table takes no confounders or offset; add them as columns.")
        return evaluate_long(model, X, y, groups, sample_weight, cv, verbose, settings.seed)
    given = {"groups": groups, "confounders": confounders, "sample_weight": sample_weight}
    given["offset"] = offset
    given = {name: same_samples(X, own, name) for name, own in given.items() if own is not None}
    X, y = X.tocsr() if issparse(X) else X, same_samples(X, y, "y")
    options: dict[str, Any] = {name: getattr(model, name, None) for name in LAYOUT}
    last = model[-1] if isinstance(model, Pipeline) else model
    loss = getattr(last, "loss", "squared") if isinstance(last, TensorModel) else "squared"
    options |= {"loss_type": loss_type_for(y, is_classifier(model), loss), "offset": offset}
    data = prepare(X, y, sample_weight, confounders, owner="evaluate", **options)
    if np.ndim(offset) == 0:
        # The intercept takes up a constant.
        given.pop("offset", None)
    dataset, rows = data.dataset, data.dataset.design.shape[0]
    groups = checked_groups(given.get("groups"), rows)
    dependence = Dependence.find(dataset, groups)
    splits = folds_of(dataset, cv, groups, dependence, settings.seed)
    tested = each_once(splits)
    if not has_fit_parameter(model, "groups"):
        given.pop("groups", None)
    tables: dict[str, np.ndarray] = {}
    with Progress(verbose) as progress, warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\d+ missing values of X")
        progress.stage("Evaluating", len(splits))
        for train, test in splits:
            inside = dataset.without(np.setdiff1d(np.arange(rows), train))
            found = {"model": _refitted(model, X, y, given, train, test, data)}
            with threads_for(dataset.design.product_cost()):
                found |= {k: v[test] for k, v in _baselines(inside, dependence, settings).items()}
            for name, values in found.items():
                tables.setdefault(name, np.full((rows, values.shape[1]), np.nan))[test] = values
            progress.advance()
    notes = dependence.notes() if makes_folds(cv) else []
    if data.n_filled:
        notes.append(f"{data.n_filled} missing values of X were filled with each fold's means.")
    notes += ["X is too large for the PLS baseline."] * ("PLS" not in tables)
    return _evaluation(
        data, y, tables, tested, dependence.units(dataset.loss), notes, settings.seed
    )


def _some(data: Any, rows: np.ndarray) -> Any:
    return (
        _safe_indexing(data, rows) if is_pandas(data) or not hasattr(data, "shape") else data[rows]
    )


def _refitted(
    model: Any,
    X: Any,
    y: Any,
    given: dict[str, Any],
    train: np.ndarray,
    test: np.ndarray,
    data: Data,
) -> np.ndarray:
    """Return a fold's predictions of the responses, or each class's probability."""
    fitted = clone(model)
    if getattr(fitted, "verbose", False) is None:
        fitted.verbose = False
    fitted.fit(_some(X, train), _some(y, train), **{k: _some(v, train) for k, v in given.items()})
    new = {name: _some(given[name], test) for name in given.keys() & {"confounders", "offset"}}
    if data.classes is None:
        predicted = unlabel(fitted.predict(_some(X, test), **new), "response")[0]
        return to_numpy(predicted).reshape(len(test), -1)
    table = np.zeros((len(test), len(data.classes)))
    table[:, np.searchsorted(data.classes, fitted.classes_)] = fitted.predict_proba(
        _some(X, test), **new
    )
    return table


def _baselines(data: Dataset, dependence: Dependence, settings: Settings) -> dict[str, np.ndarray]:
    """Return each baseline's predictions of all rows, tuned and fitted on those with weight."""
    loss, plain = data.loss, data
    if loss.free.shape[2] > 1:
        plain = replace(data, loss=replace(loss, free=loss.free[..., :1]), cache={})
    found = {"empty model": Empty().fit(plain, None).predictions(plain)}
    if plain is not data:
        found["confounders alone"] = Empty().fit(data, None).predictions(data)
    splits = folds_of(data, "auto", None, dependence, settings.seed)
    folds, scalings = Validation(data, splits, settings.tol, balanced=True), (False, True)
    families: dict[str, list[Candidate]] = {
        "ridge": [Ridge(Choice(None, 0.0, scaling), settings) for scaling in scalings]
    }
    if 32 * prod(folds.whole.design.shape) <= data.memory:
        families["PLS"] = [PartialLeastSquares(scaling) for scaling in scalings]
    for name, family in families.items():
        best = min((Curve.of(folds, own) for own in family), key=lambda curve: curve.score.mean)
        found[name] = best.candidate.fit(folds.whole, best.best.setting).predictions(data)
    means = {name: loss.means(values) for name, values in found.items()}
    return {k: per_class(v, 1.0) for k, v in means.items()} if loss.takes_classes else means


def _evaluation(
    data: Data,
    y: Any,
    tables: dict[str, np.ndarray],
    tested: np.ndarray,
    units: Units,
    notes: list[str],
    seed: int,
) -> Evaluation:
    loss, own = data.dataset.loss, tables["model"]
    labels, weights = units.pooled(loss, MOST_UNITS).labels[tested], loss.folds.weights[tested]
    if data.classes is None:
        measured = loss.measured
        truth = measured[tested]
        predictions, shown = own.reshape(len(own), *data.dataset.responses), own
    else:
        codes = np.searchsorted(data.classes, np.ravel(y))
        first = int(len(data.classes) == 2)
        measured, shown = np.eye(len(data.classes))[codes][:, first:], own[:, first:]
        truth, predictions = codes[tested], data.classes[own.argmax(axis=1)]
        if len(tested) < len(own):
            predictions = np.where(np.isnan(own[:, 0]), np.array(None), predictions)
    tables = {name: table[tested] for name, table in tables.items()}
    scores = score_table(loss.scores, truth, tables, weights, labels, seed)
    shares, power = weights / weights.sum(), loss.stabilizing_power
    held_out = HeldOut(tested, measured[tested], shown[tested], shares, power=power)
    probabilities = None if data.classes is None else own
    return Evaluation(predictions, probabilities, data.classes, scores, held_out, notes)
