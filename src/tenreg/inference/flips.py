"""What noise would do: the residuals again, with a random sign for each independent unit.

Unlike shuffling, this keeps each sample's variance and the dependence within a unit
(Hemerik, Goeman and Finos 2020).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from tenreg.designs.base import Design, Part
from tenreg.losses import Loss
from tenreg.numerics.arrays import Axes, divide
from tenreg.problem.dataset import Dataset

# More units than this are pooled, which costs little power and saves much time.
MOST_UNITS, FEWEST_POOLED = 128, 32
SAMPLED_RESPONSES, MOST_SHUFFLED = 16, 400
HARMLESS_LEVERAGE = 0.1
# Flips suit a score up to this skewness. Beyond it, its variance is suspect below this share of
# what shuffled residuals would give.
MOST_SKEWNESS, STARVED = 0.2, 0.4


@dataclass(frozen=True)
class Units:
    """Sets of samples that are independent of one another.

    Attributes
    ----------
    labels : (rows,) array of int
    memory : float
        The autocorrelation to filter out first, if the units are stretches of time.
    """

    labels: np.ndarray
    memory: float = 0.0

    def count(self, loss: Loss) -> int:
        """Return how many units have weight."""
        return len(np.unique(self.labels[loss.folds.weights > 0]))

    def pooled(self, loss: Loss, most: int = MOST_UNITS) -> Units:
        """Return at most so many units, numbered from zero."""
        used, labels = loss.folds.weights > 0, np.zeros(len(self.labels), dtype=int)
        ranks = np.unique(self.labels[used], return_inverse=True)[1]
        labels[used] = ranks * min(most, ranks.max() + 1) // (ranks.max() + 1)
        return replace(self, labels=labels)


def draw_signs(units: int, draws: int, seed: int) -> np.ndarray:
    """Return ``(draws, units)`` signs other than the data's own; all there are, if fewer."""
    generator = np.random.default_rng(seed)
    if units < 64:
        # Few units have few patterns, and a repeat of the data's own would tie with it.
        count = 2 ** (units - 1) - 1
        codes = 1 + generator.choice(count, min(draws, count), replace=False)
        bits = codes[:, None] >> np.arange(units) & 1
    else:
        bits = generator.integers(2, size=(draws, units))
    return 1.0 - 2 * bits


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """Return a basis of what the columns span, whatever their sizes."""
    left, values, _ = np.linalg.svd(divide(columns, np.linalg.norm(columns, axis=0)), False)
    return left[:, values > 1e-10]


def _levelling(free: np.ndarray) -> np.ndarray:
    """Return factors that bring rows of high leverage down to the usual one.

    The free columns all but fit such a row, so its residual would hide how noisy it is.
    """
    basis = orthonormal(free)
    leverage = np.vecdot(basis, basis).clip(max=0.99)
    usual = max(leverage.mean(), HARMLESS_LEVERAGE)
    leverage = leverage.clip(min=usual)
    return np.sqrt(usual * (1 - leverage) / (leverage * (1 - usual)))


def members(labels: np.ndarray) -> list[np.ndarray]:
    """Return the ascending rows of each label from zero."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


@dataclass(frozen=True)
class Scores:
    """Each coefficient's score over its standard error, and what its draws are made from.

    Attributes
    ----------
    observed : array shaped like the coefficients
    parts : float32 array with one more axis, of units, at the end
    signs : (draws, units) array
        Each draw is ``parts @ signs[draw]``.
    skewed : float
        The share of the scores that are too skewed for flips alone.
    """

    observed: np.ndarray
    parts: np.ndarray
    signs: np.ndarray
    skewed: float


class Flips:
    """The weighted, filtered residuals of some rows, ready to have their signs flipped.

    Attributes
    ----------
    filter : (kept, rows) sparse array
        Weighs the rows, takes out their autocorrelation, and levels their leverage.
    basis : (kept, terms) array
        Orthonormal, for the free columns.
    residual : (kept, responses) array
    labels : (kept,) array of int
    """

    def __init__(
        self,
        weights: np.ndarray,
        free: np.ndarray,
        residual: np.ndarray,
        units: Units,
        most_rows: int | None = None,
    ) -> None:
        used = np.flatnonzero(weights)
        roots = np.sqrt(weights[used]), (np.arange(len(used)), used)
        self.filter = sparse.csr_array(roots, (len(used), len(weights)))
        if memory := units.memory:
            diagonal = np.r_[np.sqrt(1 - memory**2), np.ones(len(used) - 1)]
            bands = [diagonal, np.full(len(used) - 1, -memory)]
            self.filter = sparse.diags_array(bands, offsets=[0, -1], format="csr") @ self.filter
        if most_rows is not None and most_rows < len(used):
            kept = np.linspace(0, len(used) - 1, most_rows).astype(int)
            self.filter, used = self.filter[kept], used[kept]
        levelling = sparse.diags_array(_levelling(self.filter @ free), format="csr")
        self.filter = levelling @ self.filter
        self.labels, self.basis = units.labels[used], orthonormal(self.filter @ free)
        self.residual = self.left_of(self.filter @ residual)

    def left_of(self, table: np.ndarray) -> np.ndarray:
        """Return what the free columns leave of a filtered table; zero for rounding error."""
        left = self.basis @ (-self.basis.T @ table)
        left += table
        left *= np.vecdot(left, left, axis=0) > 1e-22 * np.vecdot(table, table, axis=0)
        return left

    def rows_of(self, design: Design) -> np.ndarray:
        """Return the rows of X, treated as the residual was."""
        needed = np.unique(self.filter.indices)
        return self.left_of(self.filter[:, needed] @ design.rows(needed))

    def scores(self, design: Design, shape: Axes, seed: int, draws: int) -> Scores:
        """Return the products of X and the residual, from one pass."""
        units, (rows, responses) = members(self.labels), self.residual.shape
        # X's sums within units, plain and with random signs, show how its rows covary.
        probes = np.ones(rows), np.random.default_rng(seed).choice([-1.0, 1.0], rows)
        table = np.column_stack([self._unshrunk(), *probes])
        overall = self._part(slice(None), np.hstack([self.residual, self.basis]))
        both, *raw = design.adjoints([overall, *(self._part(own, table[own]) for own in units)])
        observed, explained = both[:, :responses], both[:, responses:]
        gross, net = np.zeros((2, len(both), table.shape[1]))
        cubes = np.zeros(len(both))
        for part, own in zip(raw, units, strict=True):
            gross += part**2
            part -= explained @ (self.basis[own].T @ table[own])
            net += part**2
            cubes += part[:, responses] ** 2 * part[:, responses]
        variances, (together, apart) = net[:, :responses], net[:, responses:].T
        # Of a column that the free terms explain, only rounding error is left.
        is_real = variances > 1e-20 * gross[:, :responses]
        # Signal inflates a score's own variance up to three times, which would hide it in few
        # samples. So the variance under shuffling stands in, unless the own one is larger still.
        shared = self._covariance(units)
        floor = np.outer(together, shared) + np.outer(apart, np.mean(self.residual**2, 0) - shared)
        errors = np.sqrt(np.maximum(variances / 3, floor) * is_real)
        # A column of mostly zeros may have met none of a rare class's large residuals. Its flips
        # then vary far too little, and are scaled up.
        skewness = np.outer(divide(cubes, together**1.5), self._skewness(units))
        is_skewed = np.abs(skewness) > MOST_SKEWNESS
        is_starved = is_skewed & (variances < STARVED * floor)
        scales = divide(1.0, np.where(is_starved, np.sqrt(variances * is_real), errors))
        parts = np.empty((len(units), *scales.shape), dtype=np.float32)
        for part in parts:
            np.multiply(raw.pop(0)[:, :responses], scales, out=part, casting="same_kind")
        share = np.mean(divide(together, together + apart)[is_real.any(axis=1)].tolist() or 0.5)
        signs = draw_signs(len(units), draws, seed)
        signs *= self._gains(signs, units, share / max(1 - share, 1e-9))[:, None]
        parts = np.moveaxis(parts.reshape(-1, *shape), 0, -1)
        return Scores(divide(observed, errors).reshape(shape), parts, signs, is_skewed.mean())

    def forms(self, kernel: np.ndarray, scores: Scores) -> np.ndarray:
        """Return ``r' K r`` for the residual r, and then for each draw of it."""
        signs, products = scores.signs, self.residual @ self.residual.T
        pool, terms = np.eye(signs.shape[1])[self.labels], kernel * products
        pairs = pool.T @ terms @ pool
        drawn = np.vecdot(signs @ pairs, signs)
        if scores.skewed > 0.25:
            share = divide(np.mean(terms**2), np.mean(kernel**2) * np.mean(products**2))
            drawn /= np.sqrt(share) if 0 < share < STARVED else 1.0
        return np.r_[pairs.sum(), drawn]

    def _unshrunk(self) -> np.ndarray:
        """Return the residual, larger in rows that the free columns fit more closely than most."""
        left = 1 - np.vecdot(self.basis, self.basis)
        squares = np.vecdot(self.residual, self.residual)
        usual = divide(left @ squares, squares.sum())
        return self.residual * np.sqrt(usual / np.maximum(left, 0.01))[:, None]

    def _skewness(self, units: list[np.ndarray]) -> np.ndarray:
        """Return that of each response's sums within units."""
        sums = np.array([self.residual[own].sum(axis=0) for own in units])
        return divide(np.mean(sums**3, axis=0), np.mean(sums**2, axis=0) ** 1.5)

    def _covariance(self, units: list[np.ndarray]) -> np.ndarray:
        """Return that of two residuals in one unit, between zero and their variance."""
        squares = np.sum(self.residual**2, axis=0)
        products = sum(self.residual[own].sum(axis=0) ** 2 for own in units) - squares
        pairs = sum(len(own) * (len(own) - 1) for own in units)
        return np.clip(products / max(pairs, 1), 0, squares / len(self.residual))

    def _gains(self, signs: np.ndarray, units: list[np.ndarray], clustering: float) -> np.ndarray:
        """Make up for what the free columns explain of a flipped residual, unlike the real one.

        Its size is measured as X sees it, whose sums in units vary `clustering` times as much as
        those of independent rows.
        """
        residual = self.residual[:, :: -(-self.residual.shape[1] // SAMPLED_RESPONSES)]
        pairs = sum(len(own) * (len(own) - 1) for own in units)
        correlation = np.clip((clustering - 1) * len(residual) / max(pairs, 1), 0, 1)
        signs = np.vstack([np.ones(len(units)), signs])
        fitted = np.tensordot(signs, [self.basis[own].T @ residual[own] for own in units], 1)
        sums = signs[..., None] * [residual[own].sum(axis=0) for own in units]
        sums -= np.array([self.basis[own].sum(axis=0) for own in units]) @ fitted
        sizes = correlation * np.sum(sums**2, axis=(1, 2))
        sizes += (1 - correlation) * (np.sum(residual**2) - np.sum(fitted**2, axis=(1, 2)))
        return np.sqrt(divide(sizes[0], sizes[1:] * (sizes[1:] > 1e-9 * sizes[0])))

    def _part(self, rows: np.ndarray | slice, values: np.ndarray) -> Part:
        """Return the samples that some filtered rows stand for, and their share of `values`."""
        if self.filter.nnz == len(self.labels):
            return self.filter.indices[rows], self.filter.data[rows, None] * values
        own = self.filter[rows]
        needed = np.unique(own.indices)
        return needed, own[:, needed].T @ values


class Shuffles(Flips):
    """Two classes of independent samples. Shuffling those is exact, however rare one is."""

    @staticmethod
    def suit(dataset: Dataset, loss: Loss, units: Units) -> bool:
        """Say whether the data are of that kind, and few enough to hold in memory."""
        used = np.flatnonzero(loss.folds.weights)
        if len(used) > min(MOST_SHUFFLED, dataset.memory / (64 * dataset.design.shape[1])):
            return False
        kinds = np.unique(np.column_stack([loss.surrogate, loss.folds.weights])[used], axis=0)
        is_plain = dataset.centred and loss.free.shape[2] == 1 and not units.memory
        is_binary = kinds.shape == (2, 2) and kinds[0, 0] != kinds[1, 0]
        return is_plain and is_binary and units.count(loss) == len(used)

    def __init__(self, loss: Loss) -> None:
        weights = 1.0 * (loss.folds.weights > 0)
        super().__init__(weights, loss.free[0], loss.surrogate, Units(np.arange(len(weights))))
        self.residual /= self.residual.std()

    def scores(self, design: Design, shape: Axes, seed: int, draws: int) -> Scores:
        rows = self.rows_of(design)
        parts = divide(rows, np.linalg.norm(rows, axis=0)).T.reshape(*shape, -1)
        drawn = np.random.default_rng(seed).permuted(np.tile(self.residual.T, (draws, 1)), axis=1)
        return Scores(parts @ self.residual[:, 0], parts.astype(np.float32), drawn, 0.0)

    def forms(self, kernel: np.ndarray, scores: Scores) -> np.ndarray:
        drawn = np.vstack([self.residual.T, scores.signs])
        return np.vecdot(drawn @ kernel, drawn)
