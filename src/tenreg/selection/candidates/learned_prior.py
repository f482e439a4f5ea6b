"""Ridge with a covariance that is learned along each axis of X.

The prior is ``K1 x K2 x ...`` with ``K = D M D``. M mixes the identity, the constant matrix, X's
own covariance along that axis and Gaussian kernels of several widths; D is diagonal. A few steps on
the marginal likelihood find which axes are smooth and which of their indices matter.
"""

from dataclasses import dataclass
from math import prod

import numpy as np
from scipy.linalg import toeplitz
from scipy.optimize import minimize

from tenreg.inference.fit import LinearFit
from tenreg.interruption import checkpoint
from tenreg.numerics.arrays import divide
from tenreg.numerics.spectral import inverse_root
from tenreg.problem.dataset import Dataset
from tenreg.selection.candidates.convex import Setting
from tenreg.selection.candidates.gaussian import GaussianPrior, Root, along_axes, powered_scales

STEPS = 20
# The standard deviations of the logarithms of D, and of the weights in M.
RELEVANCE_SPREAD, MIXTURE_SPREAD = 0.3, 3.0
FIRST_WIDTH, WIDTH_RATIO = 1.5, 3.0
# The prior is learned from at most so many samples. A longer axis gets D alone.
MOST_ROWS, LONGEST_AXIS = 400, 600
# A sum that varies by less than this share of its terms is fixed, but for rounding.
FIXED_SUM = 1e-4


@dataclass(frozen=True)
class LearnedPrior(GaussianPrior):
    """The prior is learned anew in each fold, on raw or on standardized columns."""

    standardize: bool

    @property
    def name(self) -> str:
        return "learned prior, standardized" if self.standardize else "learned prior"

    def root(self, data: Dataset, fold: int, matrix: np.ndarray) -> Root:
        scales, loss = powered_scales(data, fold, float(self.standardize)), data.loss
        shares = loss.folds.shares[fold]
        rows = np.flatnonzero(shares)
        rows = rows[np.unique(np.linspace(0, len(rows) - 1, MOST_ROWS).round().astype(int))]
        roots, y = np.sqrt(shares[rows, None]), loss.surrogate[rows]
        if loss.observed is not None:
            seen = loss.observed[rows] * shares[rows, None]
            y = np.where(seen, y, divide(np.sum(seen * y, axis=0), seen.sum(axis=0)))
        # These contrasts are independent of the free terms, as in restricted maximum likelihood.
        contrasts = np.linalg.qr(roots * loss.free[0, rows], "complete")[0][
            :, loss.free.shape[2] :
        ].T
        X = contrasts @ (roots * matrix[rows] * scales)
        y = contrasts @ (roots * divide(y, np.sqrt(data.response_spreads)))
        if len(X) < 3 or not X.any() or not y.any():
            return Root(scales)
        columns = np.divide(X.T, np.linalg.norm(X), order="C")
        root = _Evidence(columns, y, data.covariates).maximize()
        # With unit variance in every fold, one ridge means the same in all of them.
        size = np.linalg.norm(root.rows(X)) / np.linalg.norm(roots)
        return Root(scales * root.scales / size, root.shape, root.factors)

    def fit(self, data: Dataset, setting: Setting) -> LinearFit:
        """Fit, and centre the coefficients along each axis on which X has a fixed sum.

        There their mean predicts nothing, but the prior can make it large enough to hide the rest.
        """
        coef, rows = super().fit(data, setting).coef, np.flatnonzero(data.loss.folds.weights)
        X = data.design.rows(rows).reshape(-1, *data.covariates)
        X = X - X.mean(axis=0) * data.centred
        for axis in range(X.ndim - 1):
            if np.linalg.norm(X.sum(axis=axis + 1)) < FIXED_SUM * np.linalg.norm(X):
                coef = coef - coef.mean(axis=axis, keepdims=True)
        return LinearFit.around(data, coef)


class _Axis:
    """The parts of M along one axis, each scaled to explain the same variance."""

    def __init__(self, X: np.ndarray, shape: tuple[int, ...], axis: int) -> None:
        self.length, self.parts = shape[axis], np.zeros((0, shape[axis] ** 2))
        if 1 < self.length <= LONGEST_AXIS:
            own, lags = _paired(X, X, shape, axis), np.arange(self.length)
            widths = FIRST_WIDTH * WIDTH_RATIO ** np.arange(10)
            kernels = [
                np.exp(-((lags / width) ** 2) / 2) for width in widths[widths < self.length / 2]
            ]
            parts = np.array(
                [own, *map(toeplitz, [np.eye(1, self.length)[0], np.ones(self.length), *kernels])]
            )
            explained = np.tensordot(parts, own, 2)
            # What X does not vary along, as a sum that is fixed, must not be blown up.
            explained = np.maximum(
                explained, 1e-3 * own.trace() * parts.trace(axis1=1, axis2=2) / self.length
            )
            self.parts = parts.reshape(len(parts), -1) / (len(parts) * explained[:, None])

    def mixture(self, logs: np.ndarray) -> np.ndarray | None:
        """Return M, or None for the identity."""
        return (np.exp(logs) @ self.parts).reshape(self.length, -1) if len(logs) else None


def _paired(left: np.ndarray, right: np.ndarray, shape: tuple[int, ...], axis: int) -> np.ndarray:
    """Contract two sets of samples, one a column, over everything but one axis."""
    split = prod(shape[:axis]), shape[axis], -1
    return np.sum(left.reshape(split) @ right.reshape(split).mT, axis=0)


class _Evidence:
    """Minus the log marginal likelihood, over the noise, the mixtures and the relevances.

    `X` has a column for each sample.
    """

    def __init__(self, X: np.ndarray, y: np.ndarray, shape: tuple[int, ...]) -> None:
        self.X, self.shape = X, shape
        self.axes = [_Axis(X, shape, axis) for axis in range(len(shape))]
        # Responses count through their principal components, the weaker ones for less.
        components, values, _ = np.linalg.svd(y, full_matrices=False)
        weights = (values / values[0]) ** 2
        self.y, self.weights = components[:, weights > 0.01], weights[weights > 0.01]
        sizes = [1, *(len(axis.parts) for axis in self.axes), *shape]
        spreads = [1.0, *[1.0] * len(shape), *[RELEVANCE_SPREAD] * len(shape)]
        precisions = [0.0, *[MIXTURE_SPREAD**-2] * len(shape), *[1.0] * len(shape)]
        self.ends = np.cumsum(sizes)[:-1]
        self.units, self.precisions = np.repeat(spreads, sizes), np.repeat(precisions, sizes)

    def _unpack(self, point: np.ndarray) -> tuple[float, list[np.ndarray], np.ndarray]:
        noise, *parts = np.split(point * self.units, self.ends)
        logs = sum(np.ix_(*parts[len(self.axes) :]), np.zeros(self.shape))
        return float(np.exp(noise[0])), parts[: len(self.axes)], np.exp(logs).ravel()

    def _kernel(self, point: np.ndarray) -> tuple[np.ndarray, list[np.ndarray | None], np.ndarray]:
        _, logs, relevance = self._unpack(point)
        mixtures = [axis.mixture(own) for axis, own in zip(self.axes, logs, strict=True)]
        X = self.X * relevance[:, None]
        return X, mixtures, along_axes(X, self.shape, mixtures)

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        checkpoint()
        (noise, logs, _), (X, mixtures, smoothed) = self._unpack(point), self._kernel(point)
        covariance, rows = X.T @ smoothed, len(self.y)
        covariance.flat[:: rows + 1] += noise + 1e-12 * covariance.trace()
        root = inverse_root(covariance)
        inverse, count = root.T @ root, self.weights.sum()
        solved = inverse @ self.y
        misfits = np.vecdot(self.y, solved, axis=0)
        value = rows * self.weights @ np.log(misfits) / 2 - count * np.log(root.diagonal()).sum()
        slope = (count * inverse - (solved * (rows * self.weights / misfits)) @ solved.T) / 2
        pushed, slopes = X @ slope, [noise * slope.trace()[None]]
        for at, axis in enumerate(self.axes):
            if len(axis.parts):
                others = along_axes(X, self.shape, [*mixtures[:at], None, *mixtures[at + 1 :]])
                slopes.append(
                    np.exp(logs[at])
                    * (axis.parts @ _paired(pushed, others, self.shape, at).ravel())
                )
        by_column = 2 * np.vecdot(pushed, smoothed).reshape(self.shape)
        slopes += [
            np.moveaxis(by_column, at, 0).reshape(size, -1).sum(axis=1)
            for at, size in enumerate(self.shape)
        ]
        held = self.precisions * point
        return value + held @ point / 2, np.concatenate(slopes) * self.units + held

    def maximize(self) -> Root:
        """Return the prior after a few steps from an even mixture."""
        point = np.zeros(len(self.units))
        X, _, smoothed = self._kernel(point)
        values, vectors = np.linalg.eigh(X.T @ smoothed)
        noises = values[-1] * np.geomspace(1e-9, 1, 28)
        totals = np.maximum(values, 0) + noises[:, None]
        misfits = np.log((1 / totals) @ (vectors.T @ self.y) ** 2) @ self.weights
        values = len(self.y) * misfits + self.weights.sum() * np.log(totals).sum(axis=1)
        point[0] = np.log(noises[values.argmin()])
        bounds = np.column_stack([point - 12, point + 12])
        options = {"maxiter": STEPS, "maxfun": STEPS + 5, "ftol": 1e-5}
        point = minimize(self, point, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
        factors = []
        for mixture in self._kernel(point)[1]:
            if mixture is not None:
                values, vectors = np.linalg.eigh(mixture)
                mixture = vectors * np.sqrt(np.maximum(values, 0))
            factors.append(mixture)
        return Root(self._unpack(point)[2], self.shape, tuple(factors))
