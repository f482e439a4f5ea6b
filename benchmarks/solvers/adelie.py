"""adelie's group lasso: one path for each block of responses that the groups tie together.

The modes are naive and covariance. For a single alpha, +path approaches it by a short path.
"""

from functools import partial
from typing import Any

import adelie as ad
import numpy as np

from problem import Arrays, Problem
from solvers import Prepared
from solvers.folds import cross_validated

_APPROACH = np.geomspace(30, 1, 10)


@cross_validated
def prepare(problem: Problem, tol: float, mode: str, threads: int) -> Prepared:
    X = np.asfortranarray(problem.group_major_design())
    blocks = problem.y[None, :, :1] if problem.loss == "cox" else problem.response_blocks()
    (n, p), width = X.shape, blocks.shape[2]
    responses = np.ascontiguousarray(blocks if width > 1 else blocks[..., 0], dtype=float)
    n_groups, approach = problem.n_covariate_groups(), mode.endswith("+path")
    options = {
        "groups": np.arange(0, p, p // n_groups),
        "penalty": np.ones(n_groups),
        "tol": tol,
        "max_iters": 10**8,
        "early_exit": False,
        "n_threads": threads,
        "progress_bar": False,
    }
    family = ad.glm.multigaussian if width > 1 else ad.glm.gaussian
    if problem.is_logistic:
        family, options["irls_tol"] = ad.glm.binomial, tol
    elif problem.loss == "poisson":
        family, options["irls_tol"] = ad.glm.poisson, tol
    elif problem.loss == "cox":
        times = np.zeros(n), problem.y[:, 1].copy()
        family, options["irls_tol"] = partial(ad.glm.cox, *times, tie_method="breslow"), tol

    def solve(alphas: np.ndarray = problem.alphas) -> list[Any]:
        # adelie averages its loss over the responses of a block.
        given = options | {"lmda_path": (alphas * _APPROACH if approach else alphas) / width}
        if mode.startswith("covariance"):
            gram = ad.matrix.dense((X.T @ X / n).T, method="cov", n_threads=threads)
            return [ad.gaussian_cov(gram, v, **given).betas for v in responses @ X / n]
        design = ad.matrix.dense(X, n_threads=threads)
        return [ad.grpnet(design, family(y), intercept=False, **given).betas for y in responses]

    def collect(paths: list[Any]) -> Arrays:
        coefs = np.stack([betas.toarray().reshape(-1, p, width) for betas in paths], axis=2)
        return {"coefs": problem.from_group_major(coefs[-1:] if approach else coefs)}

    return solve, collect
