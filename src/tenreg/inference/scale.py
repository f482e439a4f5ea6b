"""Estimating the noise level at which Huber's loss turns linear."""

from dataclasses import replace

import numpy as np

from tenreg.inference.debias import CROWDED, refit
from tenreg.inference.flips import Units
from tenreg.inference.held_out import HeldOut
from tenreg.inference.pivotal import FIRST_SHARE, noise_level
from tenreg.losses.huber import HuberLoss, robust_scale
from tenreg.penalties import L1, Penalty
from tenreg.problem.dataset import Choice, Dataset
from tenreg.problem.problem import Problem, Settings
from tenreg.problem.unpenalized import Unpenalized
from tenreg.solvers.path import fold_alpha_max, follow_path

# Fits go on while they lower the scale to this share: rough ones, and whole searches.
PILOT_FALL, SEARCH_FALL = 0.9, 0.75
# A denser refit has to lower it to this share, since the median of a few errors is noisy.
CLEAR_FALL = 0.8
# Pilots fit at this share of the scale. At all of it, outliers could keep up a scale too large.
STRICTNESS = 0.4
# Of the pivotal alpha. A dense signal stands out only below it.
SHARES = np.array([1, 0.4, 0.15, 0.05])


def with_pilot_scale(dataset: Dataset, penalty: Penalty | None, seed: int) -> Dataset:
    """Alternate between refits at the level of noise and their residuals, from the empty model.

    A fit at the user's own alpha would not do: a small one leaves no residuals.
    """
    loss = dataset.loss
    if not isinstance(loss, HuberLoss) or not loss.is_estimated:
        return dataset
    choice = Choice(penalty or L1(), 0.0, dataset.scales_differ(), None, True)
    predictions, units = loss.empty_predictions(), Units(np.arange(len(loss.targets)))
    settings = Settings(1e-2, 1000, seed)
    while True:
        strict = replace(loss, scale=STRICTNESS * loss.scale)
        problem, resolved = replace(dataset, loss=strict, cache={}).problem(choice)
        assert resolved is not None
        null, unit = Unpenalized(problem, resolved).problem, problem.response_scales
        level = noise_level(null, resolved, strict.residuals(predictions) / unit, units, seed)
        top = FIRST_SHARE * fold_alpha_max(problem, resolved, exact=False).item()
        if not min(level, top) > 0:
            break
        scale, predictions = _least_scale(problem, resolved, min(level, top) * SHARES, settings)
        before, loss, predictions = loss.scale, loss.with_scale(scale * unit), predictions * unit
        if _fall(before, loss.scale) > PILOT_FALL:
            break
    return replace(dataset, loss=loss, cache={})


def _least_scale(
    problem: Problem, penalty: Penalty, alphas: np.ndarray, settings: Settings
) -> tuple[np.ndarray, np.ndarray]:
    """Return the least scale that a refit along a path leaves, and that refit's predictions."""
    loss, found = problem.loss, list[tuple[np.ndarray, np.ndarray]]()
    for solution in follow_path(problem, penalty, alphas, settings):
        (debiased,) = refit(problem, penalty, [solution])
        count, predictions = max(debiased.freedom[0], 1), debiased.solution.predictions
        # Below the pivotal alpha, parameters were picked for fitting the noise, and cost more.
        luck = 2 * np.log(max(solution.coef.size / count, 1)) if found else 0.0
        spent = count * (1 + luck) / loss.counts[0]
        if found and spent > CROWDED:
            break
        # A robust fit draws the nearest residuals to zero, which costs the median twice over.
        scale = robust_scale(loss.targets - predictions[0], loss.weights[0])
        scale /= 1 - min(spent, CROWDED)
        if not found or _fall(found[-1][0], scale) < CLEAR_FALL:
            found.append((scale, predictions))
    return found[-1]


def with_held_out_scale(dataset: Dataset, held_out: HeldOut) -> Dataset | None:
    """Return the dataset at the scale of a search's errors, if that is clearly lower."""
    loss = dataset.loss
    if not isinstance(loss, HuberLoss) or not loss.is_estimated:
        return None
    errors = np.nan_to_num(held_out.measured - held_out.predicted)
    lower = loss.with_scale(np.minimum(robust_scale(errors, held_out.weights[:, None]), loss.scale))
    is_lower = _fall(loss.scale, lower.scale) < SEARCH_FALL
    return replace(dataset, loss=lower, cache={}) if is_lower else None


def _fall(before: np.ndarray, after: np.ndarray) -> float:
    return float(np.exp(np.log((after + 1e-300) / (before + 1e-300)).mean()))
