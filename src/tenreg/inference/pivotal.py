"""Choosing alpha from what noise alone would do on the actual design."""

from dataclasses import dataclass

import numpy as np

from tenreg.inference.debias import refit
from tenreg.losses.squared import SquaredLoss
from tenreg.numerics.arrays import divide, inner, largest, per_problem
from tenreg.penalties.base import Penalty
from tenreg.problem.dataset import Choice, Dataset
from tenreg.problem.problem import Problem, Settings, Solution
from tenreg.problem.unpenalized import Unpenalized
from tenreg.solvers.path import fold_alpha_max, solve

# With a signal too weak to clear the noise level, this share of alpha_max is near the best alpha.
WEAK_SIGNAL_SHARE = 0.5
SIMULATION_BUDGET = 2e10


@dataclass(frozen=True)
class Noise:
    """Simulated gradients of pure noise: their dual norms and Euclidean norms."""

    duals: np.ndarray
    lengths: np.ndarray


def quantile(draws: np.ndarray, tail: float) -> float:
    """Return the value that draws exceed with probability `tail`, by a Gumbel fit.

    Norms of noise are maxima, and a fit reaches tails that a few hundred draws do not.
    """
    return float(draws.mean() - draws.std() * (np.log(-np.log1p(-tail)) + 0.5772) / 1.2825)


def residuals(problem: Problem, predictions: np.ndarray) -> np.ndarray:
    """Return the residuals of the only fold, zero where a response is missing."""
    loss = problem.loss
    return -loss.derivatives(predictions[0], loss.targets)[0] * (loss.weights[0] > 0)


def simulate(problem: Problem, penalty: Penalty | None, residual: np.ndarray, seed: int) -> Noise:
    """Shuffle the rows of `residual` and flip their signs, and measure the gradients that gives.

    Unlike independent Gaussian noise, this keeps the correlation between responses.
    """
    loss, generator = problem.loss, np.random.default_rng(seed)
    plain = SquaredLoss(residual, loss.folds, loss.free, loss.observed)
    batch, rows = plain.batch(np.zeros(1, int), residual), np.flatnonzero(loss.folds.shares[0])
    size = np.sqrt(np.sum(plain.weights * residual**2))
    count = int(
        np.clip(SIMULATION_BUDGET / (problem.design.product_cost() * residual.shape[1]), 32, 200)
    )
    step = int(
        np.clip(problem.memory / (64 * sum(problem.design.shape) * residual.shape[1]), 1, count)
    )
    duals, lengths = [], []
    for first in range(0, count, step):
        draws = min(step, count - first)
        noise = np.zeros((draws, *residual.shape))
        signs = generator.choice([-1.0, 1.0], (draws, len(rows), 1))
        noise[:, rows] = signs * residual[generator.permuted(np.tile(rows, (draws, 1)), axis=1)]
        noise = batch.image(noise)
        noise *= per_problem(divide(size, np.sqrt(inner(noise, noise))), noise) * plain.roots
        gradient = problem.on_host(problem.design.adjoint, noise)
        gradient *= 1.0 if problem.multiplier is None else problem.multiplier
        lengths.append(np.sqrt(inner(gradient, gradient)))
        tensors = gradient.reshape(draws, *problem.shape)
        duals.append(lengths[-1] if penalty is None else largest(penalty.quick_duals(tensors)))
    return Noise(np.concatenate(duals), np.concatenate(lengths))


class NullTest:
    """Compares the gradient at the empty model with that of noise."""

    def __init__(self, problem: Problem, penalty: Penalty | None, seed: int) -> None:
        self.problem = problem if penalty is None else Unpenalized(problem, penalty).problem
        zeros = np.zeros((1, *problem.loss.targets.shape))
        self.residual = residuals(
            self.problem, self.problem.complete(problem.zeros(), np.zeros(1, int), zeros)[1]
        )
        self.noise = simulate(self.problem, penalty, self.residual, seed)
        self.length = float(np.linalg.norm(self.problem.empty[1]))
        self.alpha_max = (
            self.length
            if penalty is None
            else float(fold_alpha_max(problem, penalty, exact=False)[0])
        )

    def finds_signal(self, structured: float, diffuse: float | None) -> bool:
        """Test for signal with the penalty's structure or without, at these false-alarm rates."""
        if self.alpha_max > quantile(self.noise.duals, structured):
            return True
        return diffuse is not None and self.length > quantile(self.noise.lengths, diffuse)


def pivotal_alpha(
    dataset: Dataset, choice: Choice, settings: Settings
) -> tuple[float, float, Solution | None]:
    """Return alpha, the noise level, and a fit near that alpha to start from.

    Alpha is the level that the dual norm of noise exceeds one time in twenty. The noise is
    estimated by alternating fits and residuals, starting from the empty model.
    """
    problem, penalty = dataset.problem(choice)
    assert penalty is not None
    # The simulation shuffles real rows.
    samples = problem if dataset.source is None else dataset.source.problem(choice)[0]
    unit = float(np.sqrt(np.mean(np.square(problem.response_scales))))
    test = NullTest(samples, penalty, settings.seed)

    def spread(residual: np.ndarray, freedom: float = 0.0) -> float:
        loss = (samples if len(residual) == len(test.residual) else problem).loss
        mean_square = np.average(
            residual**2, weights=np.broadcast_to(loss.weights[0], residual.shape)
        )
        return float(np.sqrt(mean_square / max(1 - freedom / loss.counts[0], 0.3)))

    sigma, level = spread(test.residual), quantile(test.noise.duals, 0.05)
    if not test.finds_signal(0.025, 0.025):
        return (
            max(level, test.alpha_max * (1 if penalty.certified else 1.5)) or 1.0,
            unit * sigma,
            None,
        )
    rough, solution = Settings(max(settings.tol, 1e-3), settings.max_iter, settings.seed), None
    for count in range(12):
        solution = solve(problem, penalty, level, rough, solution)
        fit, freedom = solution, 0.0
        if problem.loss.is_quadratic and solution.coef.any():
            # The convex fit's residuals hold the signal that it shrank away; a refit's do not.
            (debiased,) = refit(problem, penalty, [solution])
            fit, freedom = debiased.solution, debiased.freedom[0]
        residual = residuals(problem, fit.predictions)
        before, sigma = sigma, spread(residual, freedom)
        if count == 0 and residual.shape[1] > 1 and sigma > 0:
            # Without the signal, the responses' noise may correlate differently.
            if samples is not problem:
                residual = residuals(samples, samples.complete(fit.coef, np.zeros(1, int))[1])
            noise = simulate(
                test.problem, penalty, residual * before / spread(residual), settings.seed
            )
            level = quantile(noise.duals, 0.05)
        level = max(level * sigma / before, 1e-6 * test.alpha_max)
        if sigma > 0.98 * before or level <= 1e-6 * test.alpha_max:
            break
    return min(level, WEAK_SIGNAL_SHARE * test.alpha_max), unit * sigma, solution
