"""The test that X says nothing about y, beyond the confounders."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from sklearn.utils.extmath import randomized_svd

from tenreg.inference.blocks import block_statistics, exceeded, standardized
from tenreg.inference.flips import (
    FEWEST_POOLED,
    MOST_UNITS,
    Flips,
    Scores,
    Shuffles,
    Units,
)
from tenreg.losses import Loss
from tenreg.numerics.arrays import divide
from tenreg.penalties.axes import others
from tenreg.problem.dataset import Dataset

LEVEL, DRAWS = 0.05, 499
# With fewer units, there are too few patterns of signs for a p-value to reach the level.
FEWEST_UNITS = 6
# Ridge is tried on at most so many rows, at these multiples of the mean eigenvalue.
KERNEL_ROWS, STRENGTHS = 300, (1e-4, 1e-2, 0.1, 1.0, 100.0)
# Beyond the first number of coefficients, fibers and low ranks are not tried. Beyond the second,
# the responses' leading principal components stand in for them.
FEW_COEFFICIENTS, MANY_COEFFICIENTS = 5_000, 30_000


@dataclass(frozen=True, eq=False)
class Evidence:
    """Whether there is signal, and where it shows.

    Attributes
    ----------
    p_value : float
    n_units : int
        The independent samples, groups or stretches of time that it rests on.
    entries : array or None
        A p-value for each coefficient's own association, corrected for all of them. None if the
        coefficients are too many.
    slices : list of array
        The same for the slices along each axis; along those of X only, if `entries` is None.
    """

    p_value: float
    n_units: int
    entries: np.ndarray | None
    slices: list[np.ndarray]

    @property
    def finds_signal(self) -> bool:
        """Whether the test rejects at the 5% level."""
        return self.p_value <= LEVEL


def tamed(loss: Loss) -> np.ndarray:
    """Return the null residual with responses of like size, and no value far beyond the rest."""
    residual = loss.empty_residual()
    seen = np.broadcast_to(loss.weights[0] > 0, residual.shape)
    residual *= np.linalg.norm(residual, axis=0) > 1e-12 * np.linalg.norm(loss.surrogate, axis=0)
    counts = seen.sum(axis=0)
    for _ in range(8 * loss.is_quadratic):
        sizes = np.sort(np.where(seen, np.abs(residual), np.inf), axis=0)
        usual, top = (
            sizes[(0.9 * (counts - 1)).astype(int), np.arange(len(counts))],
            np.abs(residual).max(axis=0),
        )
        # That is four standard deviations of a Gaussian.
        limit = np.where(usual > 1e-6 * top, 2.5 * usual, np.inf)
        residual = residual.clip(-limit, limit)
        # A far value has dragged the free terms along, and with them the limit.
        residual -= loss.explained(residual[None])[0] * seen
        if np.all(top < 2 * limit):
            break
    return divide(residual, np.sqrt(loss.folds.shares @ residual**2))


def resampling(
    dataset: Dataset,
    loss: Loss,
    residual: np.ndarray,
    units: Units,
    most_rows: int | None = None,
    may_shuffle: bool = True,
) -> Flips:
    """Return the way to draw from the null, with units pooled until their scores fit in memory."""
    if may_shuffle and Shuffles.suit(dataset, loss, units):
        return Shuffles(loss)
    room = dataset.memory / (dataset.design.shape[1] * (48 * residual.shape[1] + 64))
    units = units.pooled(loss, int(np.clip(room, FEWEST_POOLED, MOST_UNITS)))
    free = (loss if len(loss.free) == 1 else dataset.loss).free[0]
    return Flips(loss.folds.weights, free, residual, units, most_rows)


def find_signal(dataset: Dataset, units: Units, seed: int, loss: Loss | None = None) -> Evidence:
    """Rank the data among its flips by many statistics, and then by the best of those ranks.

    Each statistic suits one kind of signal: entries, slices, fibers, low ranks, or a diffuse one.
    The null model is that of `loss`, if it has other free terms than the dataset's.
    """
    loss, columns, shape = loss or dataset.loss, dataset.design.shape[1], dataset.shape
    residual, count = tamed(loss), units.count(loss)
    if count < 2:
        return Evidence(1.0, count, None, [])
    leading, kept = residual, max(MANY_COEFFICIENTS // columns, 4)
    if kept < residual.shape[1]:
        leading = residual @ randomized_svd(residual, kept, n_iter=2, random_state=seed)[2].T
        shape = (*dataset.covariates, leading.shape[1])
    scores = resampling(dataset, loss, leading, units).scores(dataset.design, shape, seed, DRAWS)

    axes = tuple(range(len(shape)))
    partitions = [axes, *((axis,) for axis in axes)]
    if is_small := prod(shape) <= FEW_COEFFICIENTS:
        partitions += [others((axis,), len(axes)) for axis in axes]
    tests = {own: block_statistics(scores, own) for own in dict.fromkeys(partitions)}
    statistics = [np.r_[observed.max(), drawn] for observed, drawn in tests.values()]
    statistics += _low_rank(scores) if is_small and len(axes) > 1 else []
    if (rows := min(KERNEL_ROWS, int(dataset.memory / (64 * columns)))) > 4 * loss.free.shape[2]:
        some = resampling(dataset, loss, leading, units, rows)
        statistics += _diffuse(some, some.rows_of(dataset.design), scores)

    is_whole = leading is residual
    slices = [exceeded(*tests[axis,]) for axis in (axes if is_whole else axes[:-1])]
    entries = exceeded(*tests[axes]) if is_whole else None
    return Evidence(_combined(standardized(np.array(statistics))), count, entries, slices)


def find_signal_early(
    dataset: Dataset, units: Units, seed: int, probes: tuple[Dataset, np.ndarray] | None
) -> Evidence:
    """Test the `probes`, some of the samples, first. That spares a pass if they settle it."""
    if probes is None:
        return find_signal(dataset, units, seed)
    first, least = find_signal(probes[0], Units(units.labels[probes[1]]), seed), 1 / (DRAWS + 1)
    if first.p_value <= least:
        return first
    # The first look has used up that much of the level.
    second = find_signal(dataset, units, seed)
    return replace(second, p_value=min(second.p_value + least, 1.0))


def _combined(statistics: np.ndarray) -> float:
    """Return the p-value of the best rank, with the largest statistic to break ties."""
    best = np.min([exceeded(own, own) for own in statistics], axis=0)
    order = statistics.max(axis=0) - 1e3 * len(best) * best
    return float(exceeded(order[0], order[1:]))


def _low_rank(scores: Scores) -> Iterator[np.ndarray]:
    """Yield the sum of the fourth powers of each unfolding's singular values."""
    drawn = np.tensordot(scores.signs.astype(np.float32), scores.parts, (1, -1))
    tensors = np.concatenate([scores.observed[None], drawn], dtype=np.float32)
    for axis in range(1, tensors.ndim if tensors.ndim > 3 else 2):
        matrices = np.moveaxis(tensors, axis, 1).reshape(len(tensors), tensors.shape[axis], -1)
        matrices = matrices if matrices.shape[1] <= matrices.shape[2] else matrices.mT
        yield np.square(matrices @ matrices.mT).sum(axis=(1, 2)) ** 0.25


def _diffuse(flips: Flips, matrix: np.ndarray, scores: Scores) -> Iterator[np.ndarray]:
    """Yield how well ridge on standardized columns explains each unit's residual by the others'."""
    matrix = divide(matrix, np.linalg.norm(matrix, axis=0))
    is_wide = len(matrix) < matrix.shape[1]
    values, vectors = np.linalg.eigh(matrix @ matrix.T if is_wide else matrix.T @ matrix)
    if not (kept := values > 1e-12 * values[-1]).any():
        return
    values = values[kept]
    vectors = vectors[:, kept] if is_wide else matrix @ vectors[:, kept] / np.sqrt(values)
    for strength in STRENGTHS:
        hat = (vectors * (values / (values + strength * values.mean()))) @ vectors.T
        yield flips.forms(_hollow(hat, flips), scores)


def _hollow(kernel: np.ndarray, flips: Flips) -> np.ndarray:
    """Clear a kernel within each unit, and keep it orthogonal to the free columns.

    Fitting those makes residuals correlate. With many covariates, that would look like signal.
    """
    within, basis = flips.labels[:, None] == flips.labels, flips.basis
    least = 1e-24 * np.vdot(kernel, kernel)
    for _ in range(30):
        inside = kernel * within
        kernel -= inside
        if np.vdot(inside, inside) <= 1e-5 * np.vdot(kernel, kernel) + least:
            break
        across = inside @ basis
        across -= basis @ (basis.T @ across) / 2
        kernel += np.hstack([basis, across]) @ np.hstack([across, basis]).T
    return kernel * (np.vdot(kernel, kernel) > 1e4 * least)
