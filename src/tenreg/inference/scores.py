"""The usual scores of predictions, each under many weightings of the samples at once."""

import numpy as np

from tenreg.numerics.arrays import divide

# Probabilities are kept this far from zero, as in scikit-learn.
LEAST_PROBABILITY = 1e-15


def regression_scores(
    y: np.ndarray, predicted: np.ndarray, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Return RMSE over all responses, and the mean of their R², for each row of `weights`."""
    seen = ~np.isnan(y)
    centred, misses = np.nan_to_num(y - np.nanmean(y, axis=0)), np.nan_to_num(y - predicted)
    counts, errors = weights @ seen, weights @ misses**2
    totals = weights @ centred**2 - divide((weights @ centred) ** 2, counts)
    varies = np.nanmax(y, axis=0) > np.nanmin(y, axis=0)
    explained = 1 - divide(errors, totals)[:, varies]
    return {
        "rmse": np.sqrt(errors.sum(axis=1) / counts.sum(axis=1)),
        "r2": explained.sum(axis=1) / (varies.sum() or np.nan),
    }


def class_scores(
    codes: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Return log loss, and the means over classes of AUC against the rest and of recall."""
    own = probabilities[np.arange(len(codes)), codes].clip(LEAST_PROBABILITY)
    is_right, classes = probabilities.argmax(axis=1) == codes, np.unique(codes)
    members = codes[:, None] == classes
    recalls = weights @ (members & is_right[:, None]) / (weights @ members)
    areas = [_area(codes == at, probabilities[:, at], weights) for at in classes]
    return {
        "log_loss": weights @ -np.log(own) / weights.sum(axis=1),
        "auc": np.mean(areas, axis=0),
        "balanced_accuracy": recalls.mean(axis=1),
    }


def _area(is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the chance that a positive sample outscores a negative one; a tie counts half."""
    order = np.argsort(scores)
    starts = np.unique(scores[order], return_index=True)[1]
    positive, negative = (
        np.add.reduceat((weights * side)[:, order], starts, axis=1)
        for side in (is_positive, ~is_positive)
    )
    below = np.cumsum(negative, axis=1) - negative / 2
    return divide(np.vecdot(positive, below), positive.sum(axis=1) * negative.sum(axis=1))
