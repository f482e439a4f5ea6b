"""Averaging candidates, with weights from their out-of-fold errors."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tenreg.inference.fit import LinearFit
from tenreg.numerics.arrays import divide
from tenreg.problem.dataset import Dataset
from tenreg.selection.candidates.base import Curve
from tenreg.selection.parallel import default_jobs, side_by_side

# A lighter member is not worth fitting, and one with the larger share stands alone.
LEAST_WEIGHT, CLEAR_WIN = 0.05, 0.85
RESAMPLES = 200


class Member(NamedTuple):
    """A candidate at its best setting, and its share of the average."""

    curve: Curve
    weight: float


def weigh(curves: Sequence[Curve]) -> list[Member]:
    """Return the members, heaviest first.

    One that is z paired standard errors behind the best weighs ``exp(-z^2 / 4)`` times as much. The
    square of that applies if screening picked it on these same folds, which flatters its error.
    """
    best = min(curves, key=lambda curve: curve.score.mean).score
    behind = np.array([curve.score.mean - best.mean for curve in curves])
    noise = np.array([curve.score.standard_error(best) for curve in curves])
    weights = np.exp(-(np.minimum(divide(behind, noise + 1e-9 * behind), 10) ** 2) / 4)
    weights **= [1 + curve.candidate.is_screened for curve in curves]
    order = np.argsort(-weights, kind="stable")
    count = np.count_nonzero(weights[order] >= LEAST_WEIGHT * np.cumsum(weights[order]))
    kept = order[: 1 if 1 / weights[order[:count]].sum() >= CLEAR_WIN else count]
    return [Member(curves[at], float(weights[at] / weights[kept].sum())) for at in kept]


def optimism(curves: Sequence[Curve], seed: int) -> float:
    """Return how far picking among all trials flatters the winner's error.

    The units are reweighted, and each winner is scored under the opposite weights. That is the
    smooth form of scoring it on the units that a bootstrap left out (Tsamardinos et al. 2018).
    """
    errors = np.array([trial.score.by_unit for curve in curves for trial in curve.trials])
    errors = errors[np.isfinite(errors).all(axis=1)]
    weights = np.random.default_rng(seed).exponential(size=(RESAMPLES, errors.shape[1]))
    weights /= weights.mean(axis=1, keepdims=True)
    # What all trials have in common is no gain, and would only add noise.
    errors -= errors[errors.sum(axis=1).argmin()]
    winners = errors[np.argmin(weights @ errors.T, axis=1)]
    return max(float(np.vecdot(2 - weights, winners).mean()), 0.0)


def average(
    members: Sequence[Member],
    data: Dataset,
    known: Mapping[Curve, LinearFit],
    tick: Callable[[], None],
) -> LinearFit:
    """Fit the members that are not `known` yet to all the samples, and average them."""
    is_threaded = default_jobs(data) > 1

    def fitted(member: Member) -> LinearFit:
        curve, own = member.curve, data.apart() if is_threaded else data
        fit = known.get(curve) or curve.candidate.fit(own, curve.best.setting)
        tick()
        return LinearFit(member.weight * fit.coef, member.weight * fit.free)

    fits = side_by_side(fitted, members, data)
    return LinearFit(np.sum([one.coef for one in fits], 0), np.sum([one.free for one in fits], 0))
