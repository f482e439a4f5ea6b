"""Scores for responses of any shape, in which NaN marks a missing one.

scikit-learn's own reject responses with more than one axis, and its searches then rank
candidates by NaN. Pass `r2_scorer` or `neg_mse_scorer` as ``scoring`` instead.
"""

from dataclasses import dataclass
from functools import wraps
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.metrics import get_scorer, make_scorer
from sklearn.utils.metadata_routing import MetadataRequest

from tenreg.losses import PoissonLoss
from tenreg.losses.scores import count_scores, survival_scores
from tenreg.models.inputs.data import checked_weights, numeric_responses
from tenreg.models.inputs.frames import on_host
from tenreg.models.inputs.labels import align, same_samples, unlabel
from tenreg.models.inputs.survival import events_and_times


def _columns(
    y_true: Any, y_pred: Any, sample_weight: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return truth, prediction and weights, one column per response that has observations."""
    pairs = unlabel(same_samples(y_pred, y_true, "y"), "response"), unlabel(y_pred, "response")
    truth, predicted = (numeric_responses(y) for y, _ in pairs)
    if pairs[0][1] and pairs[1][1] and pairs[1][1].coords != (None,) * len(pairs[1][1].dims):
        truth = align(truth, pairs[0][1], pairs[1][1], "y")
    if truth.shape != predicted.shape and not truth.size == predicted.size == len(truth):
        raise ValueError(f"y has shape {truth.shape}, but the predictions have {predicted.shape}.")
    truth, predicted = truth.reshape(len(truth), -1), predicted.reshape(len(truth), -1)
    weights = checked_weights(sample_weight, len(truth))[:, None] * ~np.isnan(truth)
    seen = weights.any(axis=0)
    if not seen.any():
        raise ValueError("y is NaN everywhere, so there is nothing to score.")
    return np.nan_to_num(truth[:, seen]), predicted[:, seen], weights[:, seen]


def mean_squared_error(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Return the mean squared error over all observed entries."""
    truth, predicted, weights = _columns(y_true, y_pred, sample_weight)
    return float(np.average((truth - predicted) ** 2, weights=weights))


def r2_score(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Return the mean of the responses' R². A constant response scores 1 if matched, else 0."""
    truth, predicted, weights = _columns(y_true, y_pred, sample_weight)
    missed = np.sum(weights * (truth - predicted) ** 2, axis=0)
    spread = np.sum(weights * (truth - np.average(truth, axis=0, weights=weights)) ** 2, axis=0)
    rounding = 1e-28 * np.sum(weights * truth**2, axis=0)
    varies = spread > rounding
    return float(
        np.where(varies, 1 - missed / np.where(varies, spread, 1), missed <= rounding).mean()
    )


def d2_poisson_score(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Return the mean of the responses' shares of the Poisson deviance that are explained."""
    truth, predicted, weights = _columns(y_true, y_pred, sample_weight)
    if truth.any():
        PoissonLoss.check(truth)
    truth = np.where(weights > 0, truth, np.nan)
    return count_scores(truth, predicted, weights.max(axis=1)[None])["d2"].item()


def concordance(y_true: Any, risks: Any, *, sample_weight: Any = None) -> float:
    """Return how often an event had a higher risk than a sample that outlived it (Harrell's C)."""
    truth = events_and_times(same_samples(risks, y_true, "y"))
    risks = numeric_responses(np.asarray(on_host(risks))).reshape(-1, 1)
    if len(truth) != len(risks):
        raise ValueError(f"y has {len(truth)} samples, but there are {len(risks)} risks.")
    weights = checked_weights(sample_weight, len(truth))[None]
    return survival_scores(truth, risks, weights)["concordance"].item()


@dataclass(frozen=True)
class _Scorer:
    score: Any

    def __call__(
        self,
        model: Any,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        confounders: Any = None,
        offset: Any = None,
    ) -> float:
        beside = {"confounders": confounders, "offset": offset}
        if beside := {name: value for name, value in beside.items() if value is not None}:
            # scikit-learn's scorers pass a model nothing but X.
            model = _Adjusted(model, beside)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        with config_context(enable_metadata_routing=False):
            return float(self.score(model, X, y, **weights))

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner="scorer")
        for name in ("sample_weight", "confounders", "offset"):
            request.score.add_request(param=name, alias=True)
        return request


@dataclass(frozen=True)
class _Adjusted:
    """A model whose predictions are given the confounders and the offset."""

    model: Any
    beside: dict[str, Any]

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.model, name)
        if not name.startswith(("predict", "decision_function")):
            return found

        @wraps(found)
        def respond(X: Any) -> Any:
            with config_context(enable_metadata_routing=True):
                return found(X, **self.beside)

        return respond


def scorer(scoring: Any) -> Any:
    """Return one of scikit-learn's scorers, such as "roc_auc", so that it takes `confounders`.

    With metadata routing enabled, searches and `cross_validate` pass it those of each fold, and its
    `offset`.
    """
    return _Scorer(get_scorer(scoring))


#: Scores a model by `r2_score`.
r2_scorer = scorer(make_scorer(r2_score))
#: Scores a model by minus `mean_squared_error`.
neg_mse_scorer = scorer(make_scorer(mean_squared_error, greater_is_better=False))
