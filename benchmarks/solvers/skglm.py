"""skglm's proximal Newton method, for counts and survival, warm-started down the path."""

import warnings

import numpy as np
from skglm import datafits, penalties, solvers
from skglm.utils.data import grp_converter

from problem import Problem
from solvers import Prepared

# The referee judges convergence.
warnings.simplefilter("ignore")


def prepare(problem: Problem, tol: float, mode: str, threads: int) -> Prepared:
    X = np.asfortranarray(problem.group_major_design())
    # It takes the time before the event.
    y = np.ascontiguousarray(problem.y[:, ::-1] if problem.loss == "cox" else problem.y, float)
    count, options = problem.n_covariate_groups(), {"tol": tol, "fit_intercept": False}
    if problem.penalty == "l1":
        solver, penalty = solvers.ProxNewton(max_iter=200, **options), penalties.L1(1.0)
        datafit = datafits.Cox() if problem.loss == "cox" else datafits.Poisson()
    else:
        members, starts = grp_converter(X.shape[1] // count, X.shape[1])
        solver = solvers.GroupProxNewton(max_iter=200, **options)
        penalty = penalties.WeightedGroupL2(1.0, np.ones(count), starts, members)
        datafit = datafits.PoissonGroup(starts, members)

    def solve() -> np.ndarray:
        coefs = [np.zeros(X.shape[1])]
        for penalty.alpha in problem.alphas:
            start = coefs[-1].copy()
            coefs.append(solver.solve(X, y, datafit, penalty, start, X @ start)[0])
        return np.array(coefs[1:])

    return solve, lambda coefs: {"coefs": problem.from_group_major(coefs)}


def _compile() -> None:
    """Have Numba compile once, before the worker forks."""
    X, y = np.random.default_rng(0).random((20, 2, 2)), np.c_[np.ones(20), np.arange(1.0, 21)]
    for own, penalty, loss in (y, "l1", "cox"), *((y[:, 1], p, "poisson") for p in ("l1", "group")):
        per = (0, 1) if penalty == "l1" else (0,)
        prepare(Problem(X, own, np.array([0.01]), penalty, per, loss=loss), 1e-3, "", 1)[0]()


_compile()
