"""Ridge for any loss, on the principal components of each fold.

There are no more of those than samples, and the loss's Hessian is nearly diagonal on them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tenreg.losses import Loss
from tenreg.numerics.arrays import inner
from tenreg.numerics.lbfgs import minimize
from tenreg.numerics.spectral import eigh

# Eigenvalues below this share of the largest are rounding error.
ROUNDING = 1e-13


def split_free(matrix: np.ndarray, loss: Loss, fold: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a fold's well-conditioned free columns, and what they leave of the `matrix`."""
    loss = loss if loss.observed is None else replace(loss, observed=None)
    free = loss.conditioned_free[fold, 0]
    left = matrix - free @ ((loss.weights[fold] * free).T @ matrix)
    # A column that the free terms explain must not be fitted through its rounding error.
    shares = loss.folds.shares[fold]
    return free, left * (shares @ left**2 > 1e-26 * (shares @ matrix**2))


@dataclass(frozen=True)
class Eigenbasis:
    """Columns that are orthogonal under one fold's weights: the free terms, then the components.

    Attributes
    ----------
    features : (rows, terms + components) array
    variances : (components,) array
        Descending.
    to_coef : callable
        Maps the components' coefficients to those of the columns they were made from.
    """

    features: np.ndarray
    variances: np.ndarray
    to_coef: Callable[[np.ndarray], np.ndarray]

    @classmethod
    def of(cls, free: np.ndarray, matrix: np.ndarray, shares: np.ndarray) -> Eigenbasis:
        """Decompose what `split_free` returned, through its smaller Gram matrix."""
        rows = np.flatnonzero(shares)
        roots = np.sqrt(shares[rows, None])
        train = matrix[rows] * roots
        is_wide = len(rows) < matrix.shape[1]
        kernel = matrix @ train.T if is_wide else matrix
        values, vectors = eigh(kernel[rows] * roots if is_wide else train.T @ train)
        keep = np.flatnonzero(values > ROUNDING * values[-1])[::-1]
        values, vectors = values[keep], vectors[:, keep]
        if is_wide:
            vectors /= np.sqrt(values)

        def to_coef(own: np.ndarray) -> np.ndarray:
            coef = vectors @ own[free.shape[1] : free.shape[1] + len(values)]
            return train.T @ coef if is_wide else coef * train.any(axis=0)[:, None]

        return cls(np.hstack([free, kernel @ vectors]), values, to_coef)


class EigenRidge:
    """The ridge fits of all folds. Coefficients are ``(folds, terms + components, responses)``."""

    def __init__(self, bases: Sequence[Eigenbasis], loss: Loss) -> None:
        self.loss, terms = loss, loss.free.shape[2]
        width = max(basis.features.shape[1] for basis in bases)
        self.features = np.zeros((len(bases), len(loss.targets), width))
        self.variances = np.ones((len(bases), width, 1))
        for fold, basis in enumerate(bases):
            self.features[fold, :, : basis.features.shape[1]] = basis.features
            self.variances[fold, terms : basis.features.shape[1], 0] = basis.variances
        self.penalized = np.arange(width)[:, None] >= terms
        self.moments = self.features.mT @ (loss.weights * loss.targets)
        self.steps, self._at_zero = 1, loss.values(np.zeros_like(loss.targets)[None])

    def path(self, ridges: np.ndarray, tol: float, max_iter: int) -> Iterator[np.ndarray]:
        """Yield the coefficients at each of the descending ridges."""
        if self.loss.is_plain:
            yield from (self.moments / (self.variances + self.penalized * r) for r in ridges)
            return
        # The descents start from the empty model, so that no component stands in for the mean.
        loss, empty = self.loss, self.loss.empty_predictions()
        coef = ~self.penalized * (self.features.mT @ (loss.folds.shares[..., None] * empty))
        # Far below the largest variance, a descent needs a start from larger ridges.
        lead = loss.typical_curvature * self.variances[:, self.penalized[:, 0]].max(initial=0.0)
        while (lead := lead / 10) > 3 * ridges[0]:
            coef = self._descend(coef, self.penalized * lead, 1e-3, min(max_iter, 20))
        before = coef
        for at, ridge in enumerate(ridges):
            # On a geometric grid, the coefficients move about as far as they did last time.
            start = 2 * coef - before if at > 1 else coef
            before, coef = coef, self._descend(start, self.penalized * ridge, tol, max_iter)
            yield coef

    def losses(self, coef: np.ndarray) -> np.ndarray:
        """Return each fold's loss on its training rows."""
        if not self.loss.is_plain:
            return self.loss.values(self.features @ coef)
        return self._at_zero + inner(coef, self.variances * coef / 2 - self.moments)

    def _descend(self, start: np.ndarray, ridge: np.ndarray, tol: float, steps: int) -> np.ndarray:
        loss, flat = self.loss, (len(start), -1)

        def objective(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            coef = point.reshape(start.shape)
            f, held = self.features @ coef, ridge * coef
            values, slopes = loss.objective(f)
            gradient = self.features.mT @ (loss.weights * slopes) + held
            return values + np.vecdot(point, held.reshape(flat)) / 2, gradient.reshape(flat)

        f = self.features @ start
        bend = loss.weights * loss.usual_curvature(f)
        if loss.couples_responses:
            # Unequal scales would shift all classes at once, which only the ridge slowly undoes.
            bend = (bend - bend**2 / np.maximum(loss.weights, 1e-300)).mean(axis=2, keepdims=True)
        diagonal = (self.features**2).mT @ bend + ridge
        diagonal += 1e-12 * loss.typical_curvature * self.variances
        scale = np.broadcast_to(1 / diagonal, start.shape).reshape(flat)
        point = start.reshape(flat)
        value = loss.values(f) + inner(start, ridge * start) / 2
        if not np.any(self.penalized * start):
            # The search takes no step longer than its point, so it cannot start near zero.
            point = point - 0.5 * scale * objective(point)[1]
        point, self.steps = minimize(objective, point, scale, tol * value, steps, memory=8)
        return point.reshape(start.shape)
