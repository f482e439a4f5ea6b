"""Dropping unpromising penalties before any of them is fitted.

Applying a penalty's proximal map to the ridge fit approximates its own fit at the cost of one
step. That is too rough to pick a winner, but it tells which axes a kind of structure lies along.
"""

import numpy as np

from tenreg.numerics.arrays import divide, inner, largest, per_problem
from tenreg.penalties import Penalty
from tenreg.selection.study import Choice
from tenreg.selection.validation import Score, Validation
from tenreg.solvers.path import solve
from tenreg.solvers.problem import Settings

THRESHOLDS = (0.15, 0.35, 0.55, 0.75)
# A penalty confined to a subspace must keep this share of what ridge explains.
SUBSPACE_SHARE = 0.8


def survivors(
    validation: Validation,
    families: list[list[Penalty]],
    ridge: Choice,
    empty: Score,
    settings: Settings,
) -> list[Penalty]:
    """Return the best penalty of each family, and the runner-up of a large one."""
    study = validation.study
    problem, folds = study.pose(ridge)[0], np.arange(len(validation.shares))
    fit = solve(problem, None, 0.0, settings)
    tensors, predict = fit.coef.reshape(-1, *study.shape), problem.smooth(folds).predict

    def error(penalty: Penalty) -> float:
        penalty, errors = penalty.resolve(study.shape, study.names), []
        tops = largest(penalty.quick_duals(tensors))
        for share in THRESHOLDS:
            coef = penalty.shrink(tensors, per_problem(share * tops, tensors)).reshape(
                fit.coef.shape
            )
            partial = problem.on_host(predict, coef)
            # Ridge has shrunk the coefficients once already, so try them at its size again too.
            regrowth = np.sqrt(divide(inner(fit.coef, fit.coef), inner(coef, coef)))[:, None, None]
            for scale in (np.sqrt(regrowth), regrowth):
                errors.append(
                    validation.score(problem.complete(coef, folds, scale * partial)[1]).mean
                )
        return min(errors)

    needed = empty.mean - SUBSPACE_SHARE * (empty.mean - validation.score(fit.predictions).mean)
    kept = []
    for family in families:
        ranked = sorted(family, key=error) if len(family) > 1 else family
        for penalty in ranked[: 1 + (len(family) > 3)]:
            confined = penalty.resolve(study.shape, study.names).subspace(study.shape)
            if not confined or error(penalty) <= needed:
                kept.append(penalty)
    return kept
