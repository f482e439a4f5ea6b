"""The scores of nested cross-validation, with their standard errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tenreg.inference.held_out import HeldOut
from tenreg.selection.folds import Split

RESAMPLES = 300
# Other training samples would move a score by more than this, which no standard error here shows.
LEAST_LEAD = 0.01


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The result of `evaluate`.

    Attributes
    ----------
    predictions : ndarray shaped like y
        Each sample's prediction by a model that was chosen and fitted without it. Where no fold
        holds a sample out, this is NaN, or None for a class.
    probabilities : ndarray of shape (n, classes) or None
    classes : ndarray or None
    scores : DataFrame
        A row for the model and for each baseline. The columns are `rmse` and `r2`, after `mae`
        under Huber's loss; `deviance` and `d2` for counts; `concordance` for survival; or
        `log_loss`, `auc` and `balanced_accuracy`. `excess` is by how much the first of those is
        worse than the model's. Each is followed by its standard error, as in `rmse_se`.
    held_out : HeldOut
        The predictions beside the responses, as plots take them.
    notes : list of str
    """

    predictions: np.ndarray
    probabilities: np.ndarray | None
    classes: np.ndarray | None
    scores: pd.DataFrame
    held_out: HeldOut
    notes: list[str]

    def verdict(self) -> str:
        """Say which baselines the model is ahead of or behind, by two standard errors and 1%."""
        rivals, parts = self.scores.iloc[1:].rename(_NAMES), []
        margin = np.maximum(2 * rivals["excess_se"], LEAST_LEAD * rivals.iloc[:, 0])
        places = np.sign(rivals["excess"]) * (rivals["excess"].abs() > margin)
        for side, word in (1, "ahead of"), (0, "level with"), (-1, "behind"):
            if names := rivals.index[places == side].tolist():
                parts.append(f"{word} {' and '.join(names)}")
        return (
            f"In nested cross-validation the model is {'; '.join(parts)}. "
            f"A lead must reach two standard errors and {LEAST_LEAD:.0%}."
        )

    def table(self) -> pd.DataFrame:
        """Return the scores as text, each with its standard error in brackets."""
        columns = {
            title: [
                f"{value:.4g} ({error:.2g})"
                for value, error in self.scores[[name, f"{name}_se"]].values
            ]
            for name, title in _TITLES.items()
            if name in self.scores
        }
        return pd.DataFrame(columns, self.scores.index)

    def summary(self) -> str:
        """Return the verdict and the table."""
        lines = [self.verdict(), "Scores, with standard errors:", self.table().to_string()]
        return "\n".join(lines + self.notes)


_NAMES = {name: f"the {name}" for name in ("empty model", "confounders alone", "main effects")}
_TITLES = {
    "mae": "Mean absolute error",
    "deviance": "Deviance",
    "d2": "D²",
    "concordance": "Concordance",
    "rmse": "RMSE",
    "r2": "R²",
    "log_loss": "Log loss",
    "auc": "AUC",
    "balanced_accuracy": "Balanced accuracy",
}


def each_once(splits: Sequence[Split]) -> np.ndarray:
    """Return the samples that are held out, in order."""
    tested = np.sort(np.concatenate([test for _, test in splits]))
    if np.any(np.diff(tested) == 0):
        raise ValueError(
            "cv holds some samples out more than once; evaluate needs one prediction of each."
        )
    return tested


def score_table(
    scorer: Callable[..., dict[str, np.ndarray]],
    truth: np.ndarray,
    predictions: dict[str, np.ndarray],
    weights: np.ndarray,
    units: np.ndarray,
    seed: int,
) -> pd.DataFrame:
    """Score the "model" and its baselines. Standard errors come from reweighting the `units`."""
    drawn = np.random.default_rng(seed).exponential(size=(RESAMPLES, units.max() + 1))
    drawn = np.vstack([np.ones(drawn.shape[1]), drawn])
    # A long table has too many rows to hold all their weights at once.
    parts = np.array_split(drawn, min(1 + RESAMPLES * len(truth) // 10_000_000, RESAMPLES))
    results = {}
    for name, table in predictions.items():
        each = [scorer(truth, table, part[:, units] * weights) for part in parts]
        results[name] = {key: np.concatenate([own[key] for own in each]) for key in each[0]}
    # Reweighting G units gives a variance that is too small by a factor (G - 1) / (G + 1).
    count, rows = len(np.unique(units)), {}
    factor, error = np.sqrt((count + 1) / max(count - 1, 1)), next(iter(results["model"]))
    worse = -1 if error == "concordance" else 1
    for name, scores in results.items():
        rows[name] = {
            key: number
            for score, values in (
                scores | {"excess": worse * (scores[error] - results["model"][error])}
            ).items()
            for key, number in ((score, values[0]), (f"{score}_se", factor * values[1:].std()))
        }
    return pd.DataFrame(rows).T
