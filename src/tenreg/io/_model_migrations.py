"""Giving the estimators in older model files the results that today's have."""

from typing import Any

import numpy as np
import pandas as pd

from tenreg.io._model_classes import RECORDS, class_of

_SEARCH_RESULTS = (
    "alphas_",
    "mse_path_",
    "best_params_",
    "cv_results_",
    "best_index_",
    "empty_error_",
)


def migrate(model: Any, version: int) -> None:
    """Bring a model that was read from a file of some `version` up to date, in place."""
    for step in (_from_version_1, _from_version_2, _from_version_3, _from_version_4)[version - 1 :]:
        step(model)


def _from_version_1(model: Any) -> None:
    """Tensor models left no samples out and kept no inference, and a search was one fit."""
    if not hasattr(model, "loss_type"):
        return
    params = getattr(model, "best_params_", vars(model))
    model.outliers_ = np.zeros(0, dtype=int)
    model.pattern_ = model.spreads_ = model.p_value_ = model.evidence_ = model.uncertainty_ = None
    model.fitted_with_ = {
        "ridge": params["ridge"],
        "standardize": bool(params["standardize"]) or model.scale_per is not None,
        "scale_responses": False,
        "smooth": params.get("smooth"),
        "fit_intercept": bool(model.fit_intercept),
        "tol": model.tol,
    }
    if not hasattr(model, "best_params_"):
        return
    single = model.single_type(**model.best_params_)
    results = (name for name in vars(model) if name.endswith("_") and name not in _SEARCH_RESULTS)
    vars(single).update({name: vars(model)[name] for name in results})
    single.alpha_ = 0.0 if model.penalty_ is None else model.alpha_
    name = "ridge" if model.penalty_ is None else repr(model.penalty_)
    error = model.cv_results_["mean_error"][model.best_index_]
    model.members_ = pd.DataFrame({"candidate": [name], "weight": [1.0], "mean_error": [error]})
    model.best_estimator_, model.notes_ = single, []
    model.expected_error_ = model.ridge_error_ = model.held_out_ = None


def _from_version_2(model: Any) -> None:
    """`coef_` was the tensor whatever the shape of X, and X had no gaps to fill."""
    if hasattr(model, "main_effects_"):
        _to_shrinkable(model)
    if not hasattr(model, "loss_type"):
        return
    model.tensor_, model.means_, model.n_filled_ = vars(model).pop("coef_"), None, 0
    if hasattr(model, "best_estimator_"):
        _from_version_2(model.best_estimator_)


def _to_shrinkable(model: Any) -> None:
    """A pairwise model read every column as categories, shrank nothing and kept no errors."""
    model.shrink, model.numeric, model.symmetric_ = False, [], []
    model.limits_ = -np.inf, np.inf
    model.columns_ = dict.fromkeys(model.main_effects_, "category")
    for name in (
        "cell_effects",
        "centres",
        "counts",
        "level_slopes",
        "shrinkage",
        "slopes",
        "strengths",
    ):
        setattr(model, f"{name}_", {})
    model.members_ = model.held_out_ = model.held_out_spreads_ = None
    model.expected_error_ = model.main_error_ = model.empty_error_ = None


def _from_version_3(model: Any) -> None:
    """An autoregression took series as they came, and its coefficients for known."""
    if not hasattr(model, "series_"):
        return
    del model.recent_
    model.transform = model.seasonal = model.volatility = model.weighted_ = model.tuned_ = False
    count, periods = len(model.intercept_), len(model.series_.values)
    model.transform_ = class_of("transform", RECORDS).none(count)  # type: ignore[attr-defined]
    spent = np.count_nonzero(model.coef_, axis=(0, 1))
    errors = np.sqrt(spent / periods), np.full(count, periods**-0.5)
    model.spread_ = class_of("spread", RECORDS)(np.ones(count), *errors, np.inf)


def _from_version_4(model: Any) -> None:
    """A tensor regressor's loss was the squared error."""
    if hasattr(model, "huber_scale"):
        for own in (model, getattr(model, "best_estimator_", model)):
            own.loss_, own.has_offset_ = "squared", False
