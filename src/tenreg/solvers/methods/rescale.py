"""A Newton step on the lengths of the blocks, with their directions held fixed.

The penalty has no curvature along a block's own direction, so descent is slowest there, and the
duality gap is of first order in just those errors. One small linear system removes them.
"""

import numpy as np
from scipy.linalg import cho_solve

from tenreg.problem.smooth import Smooth

ROUNDS = 4


def block_factors(
    smooth: Smooth, coef: np.ndarray, correlation: np.ndarray, costs: np.ndarray
) -> np.ndarray:
    """Return the best factor for each block of each problem, none of them negative.

    There is one response, and blocks are runs of columns. `costs` holds each block's share of
    the penalty term, as ``(problems, blocks)``.
    """
    blocks = coef.reshape(*costs.shape, -1)
    slopes = np.vecdot(blocks, correlation.reshape(blocks.shape)) - costs
    factors = np.ones(costs.shape, coef.dtype)
    for at, (active, hessian) in enumerate(smooth.block_hessians(blocks)):
        if len(active):
            factors[at, active] += _newton_step(hessian, slopes[at, active])
    return factors


def _newton_step(hessian: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Lower ``d' H d / 2 - slopes' d`` over ``d >= -1``; blocks that would flip are set to zero."""
    if hessian.diagonal().min() <= 0:
        # A loss is flat along a block that all but separates the samples.
        return np.zeros(len(slopes))
    unit = 1 / np.sqrt(np.maximum(hessian.diagonal(), np.finfo(hessian.dtype).tiny))
    hessian, slopes = hessian * unit * unit[:, None], (slopes * unit).astype(hessian.dtype)
    # With more blocks than samples the Hessian is singular, and rounding must not set the step.
    hessian.flat[:: len(unit) + 1] += max(100 * np.finfo(hessian.dtype).eps, 1e-8)
    try:
        # SciPy's factorization would start a second pool of BLAS threads to fight NumPy's.
        factor = np.linalg.cholesky(hessian).T, False
    except np.linalg.LinAlgError:
        return np.zeros(len(unit))
    free, floor = cho_solve(factor, slopes, check_finite=False), -1 / unit
    step, held = free, np.zeros(len(unit), dtype=bool)
    inverse = {}
    for _ in range(ROUNDS):
        if not np.any(step[~held] < floor[~held]):
            break
        # Holding blocks at zero reuses the factor, through the matching columns of the inverse.
        held |= step < floor
        for at in np.flatnonzero(held):
            if at not in inverse:
                pick = (np.arange(len(unit)) == at).astype(hessian.dtype)
                inverse[at] = cho_solve(factor, pick, check_finite=False)
        columns = np.column_stack([inverse[at] for at in np.flatnonzero(held)])
        step = free + columns @ np.linalg.solve(columns[held], (floor - free)[held])
    step = np.maximum(step, floor)
    gain, bend = slopes @ step, step @ hessian @ step
    if gain >= 0.6 * bend:
        return np.where(held | (step == floor), -1.0, step * unit)
    return max(gain, 0.0) / bend * step * unit
