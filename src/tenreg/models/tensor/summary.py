"""A fitted model in plain words."""

from typing import Any

import numpy as np

from tenreg.models.tensor.findings import found
from tenreg.models.tensor.verdict import (
    accuracy,
    labels_of,
    listed,
    location,
    may_name_structure,
    signal,
)


def describe(model: Any) -> str:
    """Return the summary of a fitted tensor regressor or classifier."""
    title, *lines = details(model)
    return "\n".join([title, *signal(model), *accuracy(model), *location(model), *lines])


def details(model: Any) -> list[str]:
    """Return the lines that say what was fitted, and how."""
    labels, is_average = labels_of(model), is_averaged(model)
    axes = " x ".join(
        f"{size} {dim}" if model.labels_ else str(size)
        for size, dim in zip(model.tensor_.shape, labels.dims, strict=True)
    )
    lines = [f"{type(model).__name__} with coefficients of shape {axes}."]
    lines += _loss(model)
    if is_average:
        lines += [*_members(model), "The best single convex fit, `best_estimator_`, follows."]
    lines.append(_settings(model))
    if model.structure_.is_empty and is_average:
        lines.append("It is empty: no signal stood out, so the average may only be fitting noise.")
    elif model.structure_.is_empty:
        baseline = "the class frequencies" if hasattr(model, "classes_") else "the mean"
        baseline = "equal risks" if model.loss_type.takes_times else baseline
        baseline = baseline if model.fitted_with_["fit_intercept"] else "zero"
        baseline = "from the confounders alone" if model.confounder_names_ else baseline
        lines.append(f"The model is empty: no signal stood out, and it predicts {baseline}.")
    elif may_name_structure(model):
        single = getattr(model, "best_estimator_", model)
        lines += found(model.structure_, single.tensor_, single.pattern_, labels)
    if hasattr(model, "cv_results_"):
        lines += _comparison(model)
    lines.append(_proof(model))
    if model.confounder_names_:
        lines.append(f"Adjusted for {', '.join(model.confounder_names_)}.")
    if model.n_filled_:
        where = ", each fold with its own" * hasattr(model, "cv_results_")
        lines.append(f"{model.n_filled_} missing values of X were filled with column means{where}.")
    if rows := model.outliers_.tolist():
        lines.append(
            f"Left out for a gross value in X or y: row{'s' * (len(rows) > 1)} {listed(rows)}, "
            "counting from 0."
        )
    return [*lines, *getattr(model, "notes_", [])]


def _loss(model: Any) -> list[str]:
    match getattr(model, "loss_", None):
        case "huber":
            levels = " to ".join(dict.fromkeys(f"{f(model.scale_):.3g}" for f in (np.min, np.max)))
            return [f"Loss: Huber, at a noise level of {levels}."]
        case "poisson":
            offset = ", with an offset" * model.has_offset_
            return [f"Loss: Poisson{offset}. The coefficients are log rate ratios."]
        case "cox":
            return [
                "Loss: Cox, with Breslow's rule for ties. The coefficients are log hazard ratios."
            ]
    return []


def is_averaged(model: Any) -> bool:
    """Say whether a model's coefficients are other than those of its one convex fit."""
    single = getattr(model, "best_estimator_", model)
    return not np.array_equal(single.tensor_, model.tensor_)


def _members(model: Any) -> list[str]:
    members, measure = model.members_, model.loss_type.error_name
    title = "It averages these candidates" if len(members) > 1 else "It is this candidate alone"
    return [
        f"{title} (in brackets, each one's held-out {measure} in the search):",
        *(
            f"  {row.weight:4.0%} {row.candidate} ({row.mean_error:.4g})"
            for row in members.itertuples()
        ),
    ]


def penalty_name(penalty: Any, ridge: Any = 1.0) -> str:
    """Return how summaries and plots call a penalty."""
    if penalty is None:
        return "plain ridge" if np.any(ridge) else "none"
    return repr(penalty)


def _settings(model: Any) -> str:
    params = model.fitted_with_
    notes = [] if model.penalty_ is None else [f"alpha {model.alpha_:.3g}"]
    if hasattr(model, "sigma_"):
        notes.append(f"set from an estimated noise level of {model.sigma_:.3g}")
    if np.any(params["ridge"]):
        notes.append(f"ridge {np.mean(params['ridge']):.3g}")
    if params["standardize"]:
        notes.append("standardized")
    if params["scale_responses"]:
        notes.append("responses scaled")
    if params.get("smooth"):
        notes.append(f"smoothed along {', '.join(map(str, params['smooth']))}")
    if model.debias_:
        notes.append("debiased" if model.debias_ == 1 else f"{model.debias_:.0%} debiased")
    return f"Penalty: {', '.join([penalty_name(model.penalty_, params['ridge']), *notes])}."


def _comparison(model: Any) -> list[str]:
    results, best = model.cv_results_, model.best_index_
    errors, penalties = results["mean_error"], results["penalty"]
    if model.structure_.is_empty:
        return [f"None of {len(errors)} candidates clearly beat the empty model."]
    if not may_name_structure(model):
        return []
    lines: list[str] = []
    rivals: dict[Any, int] = {}
    for at in np.argsort(errors):
        if penalties[at] != penalties[best]:
            rivals.setdefault(penalties[at], at)
    shown = [
        at for place, (penalty, at) in enumerate(rivals.items()) if place < 3 or penalty is None
    ]
    if shown:
        lines.append(f"Other penalties tried: {len(rivals)}. Their error beside the winner's:")
    for at in shown:
        apart, noise = (
            value / (errors[best] or 1.0)
            for value in (errors[at] - errors[best], results["standard_error"][at])
        )
        name = penalty_name(penalties[at], results["ridge"][at])
        tie = ", a near tie" if abs(apart) <= noise else ""
        lines.append(f"  {name}: {apart:+.1%} (standard error {noise:.1%}{tie})")
    return lines


def _proof(model: Any) -> str:
    gap = f"the objective is within {model.dual_gap_:.1e} of its minimum, relative to itself"
    if not model.dual_gap_ <= model.fitted_with_["tol"]:
        return f"Not converged: {gap}. Raise max_iter."
    return f"Certified: {gap}." if model.certified_ else f"Estimated, not proved: {gap}."
