"""The usual scores of predictions, each under many weightings of the samples at once."""

import numpy as np
from scipy.special import kl_div, xlogy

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


def robust_scores(
    y: np.ndarray, predicted: np.ndarray, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the mean absolute error, and then the `regression_scores`, which outliers swamp."""
    misses = weights @ np.nansum(np.abs(y - predicted), axis=1)
    counts = weights @ np.sum(~np.isnan(y), axis=1)
    return {"mae": misses / counts} | regression_scores(y, predicted, weights)


def count_scores(
    y: np.ndarray, predicted: np.ndarray, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the mean Poisson deviance, and the mean of the responses' shares of it explained."""
    seen, y = ~np.isnan(y), np.nan_to_num(y)
    counts, sums = weights @ seen, weights @ y
    errors = weights @ (seen * kl_div(y, predicted))
    totals = weights @ xlogy(y, y) - xlogy(sums, divide(sums, counts))
    varies = y.max(axis=0) > np.where(seen, y, np.inf).min(axis=0)
    explained = 1 - divide(errors, totals)[:, varies]
    return {
        "deviance": 2 * errors.sum(axis=1) / counts.sum(axis=1),
        "d2": explained.sum(axis=1) / (varies.sum() or np.nan),
    }


def survival_scores(
    y: np.ndarray, predicted: np.ndarray, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Return Harrell's concordance, for y's columns of events and times.

    That is how often an event had a higher risk than a sample that outlived it; a tie counts half.
    """
    # A sample that is censored at the time of an event has outlived it.
    order = 2 * np.unique(y[:, 1], return_inverse=True)[1] + (y[:, 0] == 0)
    ranks, span = np.unique(predicted[:, 0], return_inverse=True)[1], order.max() + 1

    def outliving(groups: np.ndarray, asked: np.ndarray) -> np.ndarray:
        """Return the weight that outlives each sample, in the group that it asks for."""
        sorter = np.argsort(keys := groups * span + order)
        sums = np.cumulative_sum(weights[:, sorter], axis=1, include_initial=True)
        first, last = (
            np.searchsorted(keys[sorter], asked * span + at, "right") for at in (order, span - 1)
        )
        return sums[:, last] - sums[:, first]

    # Two ranks that differ have one highest bit in which they do.
    lead = np.zeros_like(weights)
    for bit in range(int(ranks.max()).bit_length()):
        groups = ranks >> bit
        lead += outliving(groups, groups ^ 1) * (2 * (groups & 1) - 1)
    events, same = weights * y[:, 0], np.zeros_like(ranks)
    pairs = np.vecdot(events, outliving(same, same))
    return {"concordance": 0.5 + divide(np.vecdot(events, lead), pairs) / 2}
