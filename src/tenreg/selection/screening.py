"""Estimating what each penalty would gain over ridge, before any of them is fitted.

Applying a penalty's proximal map to the ridge fit approximates its own fit at the cost of one
step. That is too rough to pick a winner, but it tells which structures are worth fitting.
"""

from math import prod

import numpy as np

from tenreg.numerics.arrays import divide, inner, largest, per_problem
from tenreg.penalties import Penalty
from tenreg.problem.dataset import Choice
from tenreg.problem.problem import Settings
from tenreg.selection.validation import Score, Validation
from tenreg.solvers.path import follow_ridges

# Shares of the largest block. The later ones are tried only if the error still falls.
THRESHOLDS = (0.75, 0.5, 0.3, 0.15, 0.06), (2e-2, 6e-3, 2e-3, 5e-4, 1e-4)
# Screening uses as many folds as keep a product with the data within so many multiplications.
PRODUCT_BUDGET = 3e7


class Screen:
    """The ridge fit of some folds, and its `score` there."""

    def __init__(self, folds: Validation, ridge: Choice, settings: Settings) -> None:
        product = folds.dataset.design.product_cost() * prod(folds.dataset.responses)
        self.folds = folds = folds.first(max(int(PRODUCT_BUDGET / product), 1))
        self.problem = problem = folds.dataset.problem(ridge)[0]
        fit = next(follow_ridges(problem, np.zeros(1), settings))
        self.coef, (share,) = fit.coef, self._shares(fit.coef[None])
        self._rest = folds.out_of_fold(fit.predictions) - share
        self.score = self._score(share)

    def _shares(self, coefs: np.ndarray) -> list[np.ndarray]:
        """Return what each set of coefficients adds to the free terms' predictions, out of fold."""
        problem, loss = self.problem, self.problem.loss
        scaled = coefs if problem.multiplier is None else coefs * problem.multiplier
        partials = problem.on_host(problem.design.forward, np.concatenate(scaled))
        return [
            self.folds.out_of_fold(own - loss.explained(own))
            for own in np.split(partials, len(coefs))
        ]

    def _score(self, share: np.ndarray) -> Score:
        return self.folds.score((self._rest + share) * self.problem.response_scales)

    def __call__(self, penalty: Penalty) -> Score:
        """Return the least error of the thresholded ridge fit."""
        dataset, scores = self.folds.dataset, []
        terms = penalty.resolve(dataset.shape, dataset.names).terms(len(dataset.shape))
        tensors = self.coef.reshape(-1, *dataset.shape)
        units = [
            per_problem(largest(term.quick_duals(tensors)) / len(terms), tensors) for term in terms
        ]

        def thresholded(threshold: float) -> np.ndarray:
            # Shrinking by each of several terms in turn is near enough to their joint map.
            coef = tensors
            for term, unit in zip(terms, units, strict=True):
                coef = term.quick_shrink(coef, threshold * unit)
            return coef.reshape(self.coef.shape)

        # With many samples, what a structure can gain is small but sure.
        fall = 1.0 if dataset.is_tall else 0.95
        last = None
        for thresholds in THRESHOLDS:
            coefs = np.array([thresholded(threshold) for threshold in thresholds])
            for threshold, coef, share in zip(thresholds, coefs, self._shares(coefs), strict=True):
                # Ridge has shrunk the coefficients once already, so try them at its size again.
                growth = np.sqrt(divide(inner(tensors, tensors), inner(coef, coef)))
                tried = [g[self.folds.folds, None] * share for g in (np.sqrt(growth), growth)]
                if last:
                    # Going on to a threshold of zero leaves large blocks whole, as a refit does.
                    tried.append(share + (share - last[1]) * threshold / (last[0] - threshold))
                scores.append(min(map(self._score, tried), key=_mean))
                last = threshold, share
            if scores[-1].mean >= fall * scores[-2].mean:
                break
        return min(scores, key=_mean)


def _mean(score: Score) -> float:
    return score.mean
