"""Choosing alpha from what noise alone would do on the actual design."""

from typing import NamedTuple

import numpy as np

from tenreg.inference.debias import refit
from tenreg.inference.flips import Units
from tenreg.inference.signal import LEVEL, Evidence, find_signal
from tenreg.losses.squared import SquaredLoss
from tenreg.numerics.arrays import divide, inner, largest, per_problem
from tenreg.penalties.base import Penalty
from tenreg.problem.dataset import Choice, Dataset
from tenreg.problem.problem import Problem, Settings, Solution
from tenreg.problem.unpenalized import Unpenalized
from tenreg.solvers.path import fold_alpha_max, solve

# With a signal too weak to clear the noise level, this share of alpha_max is near the best alpha.
WEAK_SIGNAL_SHARE = 0.5
# The noise is estimated from fits at no more than this share of it.
FIRST_SHARE = 0.9
SIMULATION_BUDGET = 2e10


class Pivotal(NamedTuple):
    """Alpha, the noise level, the test of signal, and a fit near that alpha to start from."""

    alpha: float
    sigma: float
    evidence: Evidence
    start: Solution | None


def quantile(draws: np.ndarray, tail: float) -> float:
    """Return the value that draws exceed with probability `tail`, by a Gumbel fit.

    Norms of noise are maxima, and a fit reaches tails that a few hundred draws do not.
    """
    return float(draws.mean() - draws.std() * (np.log(-np.log1p(-tail)) + 0.5772) / 1.2825)


def noise_level(
    problem: Problem, penalty: Penalty, residual: np.ndarray, units: Units, seed: int
) -> float:
    """Return the dual norm that the gradient exceeds one time in twenty, as units flip signs."""
    loss, generator = problem.loss, np.random.default_rng(seed)
    plain = SquaredLoss(residual, loss.folds, loss.free, loss.observed)
    batch, labels = plain.batch(np.zeros(1, int), residual), units.labels
    size = np.sqrt(np.sum(plain.weights * residual**2))
    count = int(
        np.clip(SIMULATION_BUDGET / (problem.design.product_cost() * residual.shape[1]), 32, 200)
    )
    step = int(
        np.clip(problem.memory / (64 * sum(problem.design.shape) * residual.shape[1]), 1, count)
    )
    duals = []
    for first in range(0, count, step):
        draws = min(step, count - first)
        signs = generator.choice([-1.0, 1.0], (draws, labels.max() + 1, 1))
        noise = batch.image(signs[:, labels] * residual)
        noise *= per_problem(divide(size, np.sqrt(inner(noise, noise))), noise) * plain.roots
        gradient = problem.on_host(problem.design.adjoint, noise)
        gradient *= 1.0 if problem.multiplier is None else problem.multiplier
        duals.append(largest(penalty.quick_duals(gradient.reshape(draws, *problem.shape))))
    return quantile(np.concatenate(duals), LEVEL)


def pivotal_alpha(dataset: Dataset, choice: Choice, settings: Settings, units: Units) -> Pivotal:
    """Set alpha to the level of noise, or so that the fit is empty if there is no sign of signal.

    The noise is estimated by alternating fits and residuals, starting from the empty model.
    """
    problem, penalty = dataset.problem(choice)
    assert penalty is not None
    # Signs are flipped on real rows.
    source, seed = dataset.source or dataset, settings.seed
    samples = problem if dataset.source is None else source.problem(choice)[0]
    null = Unpenalized(samples, penalty).problem
    unit = float(np.sqrt(np.mean(np.square(problem.response_scales))))

    def spread(own: Problem, residual: np.ndarray, freedom: float = 0.0) -> float:
        weights = np.broadcast_to(own.loss.weights[0], residual.shape)
        left = max(1 - freedom / own.loss.counts[0], 0.3)
        return float(np.sqrt(np.average(residual**2, weights=weights) / left))

    evidence = penalized = find_signal(source, units, seed)
    if null is not samples:
        penalized = find_signal(source, units, seed, null.loss)
    residual, top = null.loss.empty_residual(), fold_alpha_max(problem, penalty, exact=False).item()
    sigma, level = spread(samples, residual), noise_level(null, penalty, residual, units, seed)
    if not penalized.finds_signal:
        alpha = max(level, top * (1 if penalty.certified else 1.5))
        return Pivotal(alpha or 1.0, unit * sigma, evidence, None)
    rough, solution = Settings(max(settings.tol, 1e-3), settings.max_iter, seed), None
    for _ in range(12):
        # The signal inflates its own flips, so a level from those may lie above it.
        fit = solution = solve(problem, penalty, min(level, FIRST_SHARE * top), rough, solution)
        freedom = 0.0
        if not problem.loss.takes_classes and solution.coef.any():
            # The convex fit's residuals hold the signal that it shrank away; a refit's do not.
            (debiased,) = refit(problem, penalty, [solution])
            fit, freedom = debiased.solution, debiased.freedom[0]
        residual = problem.loss.residuals(fit.predictions)
        before, sigma = sigma, spread(problem, residual, freedom)
        level = max(level * sigma / before, 1e-6 * top)
        if sigma > 0.98 * before or level <= 1e-6 * top:
            break
    if level > 1e-6 * top:
        # Without the signal, the noise may be spread differently over samples and responses.
        if samples is not problem:
            residual = samples.loss.residuals(samples.complete(fit.coef, np.zeros(1, int))[1])
        residual *= sigma / spread(samples, residual)
        level = noise_level(null, penalty, residual, units, seed)
    return Pivotal(min(level, WEAK_SIGNAL_SHARE * top), unit * sigma, evidence, solution)
