"""A fitted pairwise model in words."""

from typing import Any

import numpy as np
import pandas as pd

_READINGS = {
    "category": "categories",
    "number": "numbers",
    "time": "times, which enter as numbers",
    "unused": "unique ids, which are left out",
}


def describe(model: Any) -> str:
    """Say how the columns were read, what error to expect, and how large each term is."""
    is_searched = hasattr(model, "alphas_")
    origin = ", chosen by cross-validation" if is_searched else ""
    proof = "certified" if model.certified_ else "estimated"
    lines = [
        f"PairwiseRegression: alpha {model.alpha_:.4g}{origin}; alpha_max {model.alpha_max_:.4g}",
        *(
            f"Read as {words}: {', '.join(names)}."
            for kind, words in _READINGS.items()
            if (names := [str(name) for name, own in model.columns_.items() if own == kind])
        ),
    ]
    if model.symmetric_:
        lines.append(f"The columns {' and '.join(map(str, model.symmetric_))} may be swapped.")
    if model.expected_error_ is not None:
        errors = np.sqrt([model.expected_error_, model.main_error_, model.empty_error_])
        lines.append(
            "Held-out RMSE {:.4g}; main effects alone {:.4g}; the mean {:.4g}.".format(*errors)
        )
    if model.members_ is not None and (weights := model.members_["weight"].tolist()) != [1.0]:
        shown = ", ".join(f"{weight:.2f}" for weight in weights)
        lines.append(
            f"Weights of its convex fits: {shown}. Ranks are of the first's low-rank parts."
        )
    lines += [
        f"{'Converged' if model.converged_ else 'Not converged'} after {model.n_iter_} steps; "
        f"relative gap {model.dual_gap_:.2g} ({proof})",
        f"Intercept {model.intercept_:.4g}",
        *(f"Slope of {name} {slope:.4g}" for name, slope in model.slopes_.items()),
    ]
    sizes = {name: len(effect) for name, effect in model.main_effects_.items()}
    terms = {
        str(name): (str(sizes[name]), "", np.sqrt(np.mean(effect**2)))
        for name, effect in model.main_effects_.items()
    }
    for (number, name), slopes in model.level_slopes_.items():
        terms[f"slope of {number} by {name}"] = str(sizes[name]), "", np.sqrt(np.mean(slopes**2))
    pairs = {}
    for (a, b), values in model.singular_values_.items():
        cells = np.asarray(model.cell_effects_.get((a, b), [0.0]))
        size = np.sqrt(values @ values / (sizes[a] * sizes[b]) + np.mean(cells**2))
        if size:
            pairs[f"{a} x {b}"] = f"{sizes[a]} x {sizes[b]}", str(model.ranks_[a, b]), size
    if terms:
        rows = pd.DataFrame.from_dict(terms | pairs, "index", columns=["levels", "rank", "rms"])
        lines.append(rows.to_string(float_format="{:.4g}".format))
    if not pairs:
        lines.append("Every pair term is zero: the model is its main effects alone.")
    elif len(pairs) < len(model.singular_values_):
        lines.append("The other pair terms are zero.")
    return "\n".join(lines)
