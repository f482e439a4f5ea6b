"""Nested cross-validation of a long table's model, beside the mean and the main effects."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone

from tenreg.inference.held_out import HeldOut
from tenreg.losses.scores import regression_scores
from tenreg.models.evaluation import Evaluation, each_once, score_table
from tenreg.models.inputs.labels import same_samples
from tenreg.models.pairwise.table import as_frame, read_training_table
from tenreg.progress import Progress
from tenreg.selection.folds import checked_groups, make_folds
from tenreg.selection.validation import MOST_UNITS


def evaluate_long(
    model: Any, X: Any, y: Any, groups: Any, sample_weight: Any, cv: Any, verbose: Any, seed: int
) -> Evaluation:
    """Do the work of `evaluate` for a `PairwiseRegression`."""
    table = read_training_table(X, y, sample_weight, model.numeric, model.symmetric)
    frame, kept = as_frame(X), table.kept
    groups = checked_groups(same_samples(X, groups, "groups"), len(frame))
    y, weights = np.zeros((2, len(frame)))
    y[kept], weights[kept] = table.y, table.weights
    splits = make_folds(cv, y, kept, groups, seed)
    tested = each_once(splits)
    names = "model", "empty model", "main effects"
    tables = {name: np.full((len(y), 1), np.nan) for name in names}
    with Progress(verbose) as progress, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Rows with an unseen level")
        progress.stage("Evaluating", len(splits))
        for train, test in splits:
            given = frame.iloc[train], y[train], weights[train]
            fitted = clone(model).set_params(verbose=False)
            fitted.fit(*given, groups=None if groups is None else groups[train])
            tables["model"][test, 0] = fitted.predict(frame.iloc[test])
            tables["empty model"][test] = np.average(y[train], weights=weights[train])
            pairs = dict.fromkeys(fitted.factors_, np.inf)
            fitted.set_params(alpha=1.0, shrink=True, pair_weights=pairs).fit(*given)
            tables["main effects"][test, 0] = fitted.predict(frame.iloc[test])
            progress.advance()
    units = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
    measured, found = y[tested, None], {name: own[tested] for name, own in tables.items()}
    shares, units = weights[tested] / weights[tested].sum(), units[tested] % MOST_UNITS
    scores = score_table(regression_scores, measured, found, shares, units, seed)
    held_out = HeldOut(tested, measured, found["model"], shares)
    return Evaluation(tables["model"][:, 0], None, None, scores, held_out, [])
