"""The checks that every loss must pass, built in or not."""

import numpy as np

from tenreg.designs.folds import Folds
from tenreg.losses.base import Loss


def check_loss(kind: type[Loss], targets: np.ndarray, *, tol: float = 1e-6, seed: int = 0) -> None:
    """Raise AssertionError unless a loss's value, derivatives, conjugate and mean agree.

    The checks run at random predictions of the ``(rows, responses)`` targets.
    """
    y = np.asarray(targets, dtype=float)
    loss = kind(y, Folds.whole(np.ones(len(y))), np.ones((1, len(y), 1)))
    f, move = np.random.default_rng(seed).standard_normal((2, 1, *y.shape))
    (slope, bend), step = loss.derivatives(f, y), 1e-5

    def require(holds: bool | np.bool_, claim: str) -> None:
        if not holds:
            raise AssertionError(f"{kind.__name__}: {claim}.")

    def agree(left: np.ndarray, right: np.ndarray) -> bool:
        return np.allclose(left, right, rtol=tol, atol=tol)

    def value(at: np.ndarray) -> np.ndarray:
        return loss.value(at, y).sum(axis=2)

    require(np.all(value(f) >= -tol), "the value is not negative")
    rise = (value(f + step * move) - value(f - step * move)) / (2 * step)
    require(agree(rise, np.vecdot(slope, move)), "the derivative is that of the value")
    ahead, behind = (loss.derivatives(f + side * move, y)[0] for side in (step, -step))
    felt = move - loss.couples_responses * np.vecdot(bend, move, keepdims=True)
    require(agree((ahead - behind) / (2 * step), bend * felt), "so is the curvature")
    along = np.vecdot(bend * felt, move) / np.vecdot(move, move)
    require(np.all(along <= loss.curvature_bound + tol), "the curvature keeps to its bound")
    reach = (1 + loss.couples_responses) * np.abs(move).max(axis=2, keepdims=True)
    growth = np.exp(loss.curvature_rate * reach)
    limit = bend * growth + tol if loss.curvature_rate < np.inf else np.inf
    require(np.all(loss.derivatives(f + move, y)[1] <= limit), "it changes at its stated rate")
    tight = np.vecdot(slope, f) - value(f)
    require(agree(loss.conjugate(slope, y).sum(axis=2), tight), "the conjugate fits the value")
    if loss.is_below_pearson:
        dual = 0.7 * slope
        slack = value(f) + loss.conjugate(dual, y).sum(axis=2) - np.vecdot(dual, f)
        pearson = 0.3**2 / 1.4 * np.vecdot(slope, slope / bend)
        require(np.all(slack <= pearson + tol), "its divergence is below Pearson's")
    require(np.isfinite(loss.conjugate(0 * slope, y)).all(), "the conjugate is finite at zero")
    require(agree(loss.derivatives(f, loss.mean(f))[0], 0 * f), "the mean is what a fit aims at")
