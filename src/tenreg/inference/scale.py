"""Estimating the noise level at which Huber's loss turns linear."""

from dataclasses import replace

import numpy as np

from tenreg.inference.debias import refit
from tenreg.inference.flips import Units
from tenreg.inference.held_out import HeldOut
from tenreg.inference.pivotal import FIRST_SHARE, noise_level
from tenreg.losses.huber import HuberLoss, robust_scale
from tenreg.penalties import L1, Penalty
from tenreg.problem.dataset import Choice, Dataset
from tenreg.problem.problem import Settings
from tenreg.problem.unpenalized import Unpenalized
from tenreg.solvers.path import fold_alpha_max, solve

# Fits go on while they lower the scale to this share: rough ones, and whole searches.
PILOT_FALL, SEARCH_FALL = 0.95, 0.75


def with_pilot_scale(dataset: Dataset, penalty: Penalty | None, seed: int) -> Dataset:
    """Alternate between refits at the level of noise and their residuals, from the empty model.

    A fit at the user's own alpha would not do: a small one leaves no residuals.
    """
    loss, solution = dataset.loss, None
    if not isinstance(loss, HuberLoss) or not loss.is_estimated:
        return dataset
    choice = Choice(
        penalty or L1(), 0.0, dataset.scales_differ(), None, dataset.response_scales_differ()
    )
    predictions, units = loss.empty_predictions(), Units(np.arange(len(loss.targets)))
    settings = Settings(1e-2, 1000, seed)
    while True:
        problem, resolved = dataset.problem(choice)
        assert resolved is not None
        null, unit = Unpenalized(problem, resolved).problem, problem.response_scales
        residual = loss.residuals(predictions) / unit
        top = FIRST_SHARE * fold_alpha_max(problem, resolved, exact=False).item()
        if not (alpha := min(noise_level(null, resolved, residual, units, seed), top)) > 0:
            return dataset
        solution = solve(problem, resolved, alpha, settings, solution)
        (debiased,) = refit(problem, resolved, [solution])
        predictions, before = debiased.solution.predictions * unit, loss.scale
        left = max(1 - debiased.freedom[0] / loss.counts[0], 0.3)
        # A robust fit draws the nearest residuals to zero, which costs the median twice over.
        scale = robust_scale(loss.targets - predictions[0], loss.weights[0]) / left
        loss = loss.with_scale(np.minimum(scale, before))
        dataset = replace(dataset, loss=loss, cache={})
        if _fall(before, loss.scale) > PILOT_FALL:
            return dataset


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
    return float(np.exp(np.log(after / before).mean()))
