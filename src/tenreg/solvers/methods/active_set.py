"""Newton's method on the lasso's support, which ends exactly however collinear the columns are.

Each step solves least squares with the present signs, and stops where an entry reaches zero. At
the support's optimum, the column that gains most joins it (Osborne, Presnell and Turlach 2000).
"""

import numpy as np

from tenreg.interruption import checkpoint
from tenreg.solvers import costs
from tenreg.solvers.costs import Workload
from tenreg.solvers.methods.base import Job, Method
from tenreg.solvers.methods.coordinate import can_sweep
from tenreg.solvers.working.normal import fold_spans
from tenreg.solvers.working.working_set import WorkingSet

# This share of its diagonal makes a singular system's step run along the null space, to a zero.
DAMPING = 1e-13


def lasso(
    gram: np.ndarray,
    cross: np.ndarray,
    levels: np.ndarray,
    coef: np.ndarray,
    tol: float,
    most: int,
) -> int:
    """Minimise ``b' gram b / 2 - cross' b + levels' |b|`` in `coef`; return the steps.

    That is zero if `most` do not bring every correlation within `tol` of its level.
    """
    active = np.flatnonzero(coef)
    signs, is_optimal = np.sign(coef[active]), not len(active)
    for step in range(1, most + 1):
        rows = gram[active]
        correlation = cross - coef[active] @ rows
        if is_optimal:
            ratios = np.abs(correlation) / levels
            ratios[active] = 0
            if ratios[new := ratios.argmax()] <= 1 + tol:
                return step
            active, signs = np.append(active, new), np.append(signs, np.sign(correlation[new]))
            rows = gram[active]
        hessian = rows[:, active]
        hessian.flat[:: len(active) + 1] += DAMPING * hessian.diagonal() + 1e-300
        move = np.linalg.solve(hessian, correlation[active] - levels[active] * signs)
        own, crossing = coef[active], np.flatnonzero((coef[active] + move) * signs < 0)
        shares = -own[crossing] / move[crossing]
        coef[active] = own + shares.min(initial=1.0) * move
        if len(crossing):
            first = crossing[shares.argmin()]
            coef[active[first]] = 0
            active, signs = np.delete(active, first), np.delete(signs, first)
        is_optimal = not (len(crossing) and len(active))
    return 0


class ActiveSet(Method):
    """For least squares under a weighted `L1`. A ridge would let the support outgrow it."""

    most_steps = np.inf
    chains_alphas = is_fragile = is_exact = True

    def applies(self, working: WorkingSet, work: Workload) -> bool:
        problem, ndim = working.problem, len(working.problem.shape)
        is_plain = problem.loss.is_plain and not working.quadratic and can_sweep(working, work)
        return is_plain and len(working.penalty.block_axes(ndim)) == ndim

    def cost(self, working: WorkingSet, work: Workload) -> float:
        return costs.active_set(work)

    def run(self, job: Job, steps: float) -> tuple[np.ndarray, np.ndarray]:
        working, batch = job.working, job.iterates
        if working.single:
            working.use_float64()
        grams = working.grams()
        if working.multiplier is not None:
            grams = grams * (working.multiplier * working.multiplier.mT)
        crosses, layout = working.reduce(working.problem.empty[1]), working.layout
        weights = layout.flat(working.penalty.weigh(np.ones((1, *layout.shape))))[0]
        most = min(costs.most_pivots(job.work), job.settings.max_iter - batch.n_iter.max())
        taken = np.zeros((len(job.folds), batch.coef.shape[2]), dtype=int)
        for fold, span in fold_spans(job.folds):
            problems = range(len(job.folds))[span]
            # A start from descent may have far more entries than any solution.
            coef = batch.coef[problems[0]].T.copy()
            coef[np.count_nonzero(coef, axis=1) > job.work.rows] = 0
            for at in problems:
                checkpoint()
                for k, own in enumerate(coef):
                    terms = crosses[fold, :, k], job.alphas[at] * weights[:, k]
                    taken[at, k] = lasso(grams[fold], *terms, own, 0.3 * job.tol[at], most)
                batch.coef[at] = coef.T
        batch.n_iter += np.where(taken, taken, most).max(axis=1)
        return taken.all(axis=1), ~taken.all(axis=1)
