"""What a fit allows one to say: whether there is signal, how well it predicts, and where it is."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tenreg.inference.pattern import shares_of
from tenreg.inference.signal import FEWEST_UNITS, LEVEL
from tenreg.losses.scores import survival_scores
from tenreg.models.inputs.labels import Labels

LISTED, STRONGEST, LEAST_SHARE = 8, 3, 0.005


def listed(names: Sequence[Any]) -> str:
    """Join the first few names, and count the rest."""
    more = f", ... ({len(names)} in all)" if len(names) > LISTED else ""
    return ", ".join(map(str, names[:LISTED])) + more


def labels_of(model: Any) -> Labels:
    """Return the labels of a model's coefficients, or numbers for them."""
    ndim, classes = model.tensor_.ndim, getattr(model, "classes_", ())
    if model.labels_ is None and len(classes) > 2:
        return Labels.numbered("axis ", ndim - 1).joined(model.response_labels_)
    return model.labels_ or Labels.numbered("axis ", ndim)


def may_name_structure(model: Any) -> bool:
    """Say whether the test found signal, or the user set alpha and none was run."""
    return model.evidence_ is None or model.evidence_.finds_signal


def signal(model: Any) -> list[str]:
    """Say what the test of signal found."""
    if (evidence := model.evidence_) is None:
        return []
    if evidence.n_units < FEWEST_UNITS:
        return [
            f"No evidence of signal can come from {evidence.n_units} independent samples or "
            f"groups: a test at the 5% level needs {FEWEST_UNITS}. So no structure is named."
        ]
    beyond = " beyond the confounders" if model.confounder_names_ else ""
    test = f"(p = {evidence.p_value:.2g}; {evidence.n_units} independent units)"
    if evidence.finds_signal:
        return [f"There is evidence of signal{beyond} {test}."]
    return [f"There is no evidence of signal{beyond} {test}, so no structure is named."]


def accuracy(model: Any) -> list[str]:
    """Say what error to expect, beside the baselines."""
    if not hasattr(model, "empty_error_"):
        return []
    error, empty = model.expected_error_, model.empty_error_
    kind, caveat = "Expected held-out", "That is corrected for the search"
    if error is None:
        error = model.cv_results_["mean_error"][model.best_index_]
        kind, caveat = "Held-out", "That is flattered by the search"
    baseline = "the confounders alone" if model.confounder_names_ else "the empty model"
    ridge = "" if model.ridge_error_ is None else f" and {model.ridge_error_:.4g} for tuned ridge"
    gain = 1 - error / empty if empty else 0.0
    verdict = f"{gain:.0%} below" if gain >= 0.005 else "no better than"
    lines = [
        f"{kind} {model.loss_type.error_name}: {error:.4g}, against {empty:.4g} for "
        f"{baseline}{ridge}. {caveat}, and {verdict} {baseline}."
    ]
    if (held := model.held_out_) is not None and held.is_survival:
        (found,) = survival_scores(held.measured, held.predicted, held.weights[None])["concordance"]
        lines.append(
            f"Held-out concordance: {found:.2f}, which the search flatters; chance is 0.5."
        )
    return lines


def location(model: Any) -> list[str]:
    """Say along each axis what carries the prediction, and what is significant."""
    if not (may_name_structure(model) and model.tensor_.any()):
        return []
    labels, lines = labels_of(model), []
    measure = "squared coefficients" if model.pattern_ is None else "prediction"
    tests = model.evidence_.slices if model.evidence_ else []
    for axis in np.flatnonzero(np.array(model.tensor_.shape) > 1).tolist():
        own, dim = shares_of(model.tensor_, model.pattern_, (axis,)), labels.dims[axis]
        order = np.argsort(-own)[: np.clip(np.count_nonzero(own > LEAST_SHARE), 1, STRONGEST)]
        top = ", ".join(f"{labels.label(axis, at)} ({own[at]:.0%})" for at in order)
        lines.append(f"Shares of the {measure} by {dim}, largest first: {top}.")
        if axis < len(tests):
            # Of those that reach the smallest p-value there is, the larger share comes first.
            ranks = tests[axis] - 1e-9 * own
            names = labels.subset((axis,)).blocks(tests[axis] <= LEVEL, ranks)
            found = listed(names) or "none"
            lines[-1] += f" Significant on their own, corrected for all {len(own)}: {found}."
    return lines
