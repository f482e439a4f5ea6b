"""Standard errors of a refit: those of least squares on its support, or its tangent space.

They are sandwich estimates over independent units, corrected for leverage
(Bell and McCaffrey 2002).
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import stdtrit

from tenreg.inference.debias import CROWDED
from tenreg.inference.fit import ConvexFit
from tenreg.inference.flips import Units, members, orthonormal
from tenreg.losses import CoxLoss, Loss
from tenreg.numerics.arrays import divide
from tenreg.problem.dataset import Dataset

# The most observations times squared parameters that a fit spends on its standard errors.
BUDGET = 4e9
# So many copies of the selected columns are alive at once.
COPIES = 6


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The estimates that intervals centre on, their standard errors, and degrees of freedom."""

    center: np.ndarray
    errors: np.ndarray
    freedom: int

    def interval(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and upper limits."""
        radius = stdtrit(self.freedom, (1 + level) / 2) * self.errors
        return self.center - radius, self.center + radius


def uncertainty_of(dataset: Dataset, fit: ConvexFit, units: Units) -> Uncertainty | None:
    """Return None if the parameters are too many for the samples, or for the budget."""
    loss, design, units = dataset.loss, dataset.design, units.pooled(dataset.loss)
    coef, (rows, responses) = fit.coef.reshape(design.shape[1], -1), loss.targets.shape
    center, errors, freedom = coef.copy(), np.zeros_like(coef), units.count(loss) - 1
    columns = np.flatnonzero(coef.any(axis=1))
    if freedom < 1 or COPIES * design.copy_bytes(len(columns), False) > dataset.memory / 2:
        return None
    if not len(columns):
        return Uncertainty(fit.coef, np.zeros(dataset.shape), freedom)
    support, matrix = coef[columns] != 0, design.columns(columns, False).rows(np.arange(rows))
    # The refit again, so that its free terms suit these columns however they were centred.
    predictions = dataset.complete((matrix @ coef[columns])[None])[1]
    (slopes,), (curvatures,) = loss.slopes(predictions)
    roots = loss.roots[0] * np.sqrt(np.maximum(curvatures, 1e-12))
    residual = divide(-slopes * loss.weights[0], roots)
    sandwich = partial(_sandwich, is_skewed=loss.is_skewed)
    if _is_structured(fit) or loss.couples_responses or loss.takes_times:
        if (basis := _joint_basis(dataset, fit, columns)) is None:
            return None
        features = _joint_features(loss, matrix, basis, curvatures)
        if loss.couples_responses:
            # Only differences between the classes can be known.
            basis -= basis.mean(axis=1, keepdims=True) * support.all(axis=1)[:, None, None]
        labels, flat = np.repeat(units.labels, responses), basis.reshape(support.size, -1)
        if isinstance(loss, CoxLoss):
            shift, spread, left = _cox_sandwich(loss, predictions, features[:, 0], labels, flat)
        else:
            features = (features * roots[..., None]).reshape(rows * responses, -1)
            shift, spread, left = sandwich(features, residual.reshape(-1, 1), labels, flat)
        center[columns] += shift.reshape(support.shape)
        errors[columns], freedom = spread.reshape(support.shape), min(freedom, left)
    else:
        counts = support.sum(axis=0)
        # Responses with the same support and weights share the work.
        keys = support if loss.is_plain else np.arange(responses)[None]
        alike = members(np.unique(keys, axis=1, return_inverse=True)[1])
        cost = rows * sum(float(counts[own[0]]) ** 2 for own in alike)
        if cost > BUDGET or counts.max() > CROWDED * loss.counts[0] / responses:
            return None
        for own in filter(lambda own: counts[own[0]], alike):
            used = support[:, own[0]]
            features = np.hstack([matrix.compress(used, axis=1), loss.free[0]])
            features *= roots[:, own[:1]]
            found = sandwich(features, residual[:, own], units.labels, np.eye(used.sum()))
            where = np.ix_(columns[used], own)
            center[where] += found[0]
            errors[where], freedom = found[1], min(freedom, found[2])
    return Uncertainty(center.reshape(dataset.shape), errors.reshape(dataset.shape), freedom)


def _is_structured(fit: ConvexFit) -> bool:
    """Say whether the refit kept more than its zeros."""
    return bool(fit.penalty and (fit.penalty.low_rank() or fit.penalty.ties(fit.coef)))


def _joint_basis(dataset: Dataset, fit: ConvexFit, columns: np.ndarray) -> np.ndarray | None:
    """Return the ``(columns, responses, parameters)`` directions in which the refit could move."""
    loss = dataset.loss
    height = max(loss.targets.size, fit.coef.size)
    affordable = min(np.sqrt(BUDGET / height), dataset.memory / (64 * height))
    room = int(
        min(CROWDED * loss.counts[0], affordable - loss.free.shape[2] * loss.targets.shape[1])
    )
    support = fit.coef.ravel() != 0
    if not _is_structured(fit):
        if support.sum() > room:
            return None
        basis = 1.0 * (np.arange(len(support))[:, None] == np.flatnonzero(support))
    else:
        assert fit.penalty is not None
        atoms = None if fit.atoms is None else fit.penalty.atoms(fit.atoms, 1 / fit.scales)
        if (moves := fit.penalty.moves(fit.coef / fit.scales, atoms, room)) is None:
            return None
        basis = orthonormal(moves.reshape(len(moves), -1).T * support[:, None])
        basis *= (fit.scales.ravel() * support)[:, None]
    return basis.reshape(dataset.design.shape[1], -1, basis.shape[1])[columns]


def _joint_features(
    loss: Loss, matrix: np.ndarray, basis: np.ndarray, curvatures: np.ndarray
) -> np.ndarray:
    """Return how each row's predictions move with the parameters, and then with the free terms."""
    free = np.einsum("rt,ab->ratb", loss.free[0], np.eye(basis.shape[1]))
    parts = np.tensordot(matrix, basis, 1), free.reshape(*free.shape[:2], -1)
    features = np.concatenate(parts, axis=2)
    return features - curvatures[:, None] @ features if loss.couples_responses else features


def _sandwich(
    features: np.ndarray,
    residual: np.ndarray,
    labels: np.ndarray,
    basis: np.ndarray,
    is_skewed: bool,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Regress the residual on the features, of which `basis` maps the first to coefficients.

    Returns those coefficients, their standard errors, and the residual degrees of freedom.
    """
    root, moves, is_unknown = _inverse_root(features.T @ features, basis)
    left, variances, fourths = features @ root, 0.0, 0.0
    step = left.T @ residual
    residual, units = residual - left @ step, members(labels)
    for size in {len(own) for own in units} - {0}:
        rows = np.array([own for own in units if len(own) == size])
        scores = _unit_scores(left[rows], residual[rows])
        squares = np.tensordot(moves, scores, (1, 1)) ** 2
        variances += squares.sum(axis=1)
        fourths += np.vecdot(squares, squares, axis=1) if is_skewed else 0.0
    errors = np.where(is_unknown[:, None], np.inf, np.sqrt(variances))
    freedom = features.any(axis=1).sum() - root.shape[1]
    if np.any(fourths):
        # A few large counts make up most of a variance, which is then as unsure as one of so few.
        freedom = min(freedom, np.median(divide(variances**2, fourths)[fourths > 0]))
    return moves @ step, errors, max(int(freedom), 1)


def _cox_sandwich(
    loss: CoxLoss, f: np.ndarray, features: np.ndarray, labels: np.ndarray, basis: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """`_sandwich` for rows that the risk sets tie together. A unit's leverage is taken as usual."""
    # The intercept comes first among the free terms, and moves no risk.
    parts, hessian = loss.influences(f, np.delete(features, basis.shape[1], axis=1))
    root, moves, is_unknown = _inverse_root(hessian, basis)
    scores = np.array([parts[own].sum(axis=0) for own in members(labels)]) @ root
    events, units = np.count_nonzero(loss.weights * loss.events), len(scores)
    left = max(events - root.shape[1], 1)
    spread = np.linalg.norm(moves @ scores.T, axis=1) * np.sqrt(units / (units - 1)) * events / left
    return moves @ scores.sum(axis=0), np.where(is_unknown, np.inf, spread), left


def _inverse_root(gram: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a root of the inverse, the same in the coefficients, and which are unknown."""
    scales = divide(1.0, np.sqrt(gram.diagonal().clip(0)))
    values, vectors = np.linalg.eigh(gram * scales * scales[:, None])
    kept, vectors = values > 1e-13 * values[-1], vectors * scales[:, None]
    moves, roots = basis @ vectors[: basis.shape[1]], np.sqrt(values[kept])
    is_unknown = np.linalg.norm(moves[:, ~kept], axis=1) > 1e-4 * np.linalg.norm(moves, axis=1)
    return vectors[:, kept] / roots, moves[:, kept] / roots, is_unknown


def _unit_scores(basis: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Return each unit's product of the two, enlarged by what its leverage took from it."""
    is_tall = basis.shape[1] > basis.shape[2]
    leverage, vectors = np.linalg.eigh(basis.mT @ basis if is_tall else basis @ basis.mT)
    gains = vectors / np.sqrt(np.maximum(1 - leverage, 1e-8))[:, None] @ vectors.mT
    return gains @ (basis.mT @ residual) if is_tall else basis.mT @ (gains @ residual)
