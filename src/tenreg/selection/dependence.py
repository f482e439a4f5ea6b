"""Noticing samples that are not independent, which shuffled folds would leak into one another."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tenreg.inference.flips import Units
from tenreg.losses import Loss
from tenreg.numerics.arrays import divide, like, to_numpy
from tenreg.problem.dataset import Dataset

# Stored data is searched for repeats only if it has so few samples, where they leak the most.
MOST_STORED_ROWS = 5000
# The order is judged on a run of at most so many samples, and on so many entries of X.
FEWEST_ROWS, RUN_ROWS, RUN_ENTRIES = 20, 2000, 2_000_000
# A y with at most so many values may be sorted as classes are.
MOST_LEVELS = 10
FEWEST_STRETCHES, MOST_STRETCHES = 10, 50


@dataclass(frozen=True)
class Dependence:
    """How the samples hang together.

    Attributes
    ----------
    copies : (rows,) array of int or None
        Equal for samples with the same X, and ordered by what they hold.
    groups : (rows,) array or None
        Equal for samples that must share a fold.
    n_repeats : int
        The samples that repeat an earlier one's X, if that is no coincidence.
    reach : int
        Over how many samples the resemblance of neighbours lasts; zero if there is none.
    memory : float
        The autocorrelation at lag one whose removal would leave either X or y without any.
    """

    copies: np.ndarray | None
    groups: np.ndarray | None
    n_repeats: int
    reach: int
    memory: float

    @classmethod
    def find(cls, dataset: Dataset, groups: np.ndarray | None) -> Dependence:
        """Look at the samples. The user's `groups` stand in for any order."""
        copies, repeats = _copies(dataset), 0
        used = np.flatnonzero(dataset.loss.folds.weights)
        if copies is not None:
            firsts = np.sort(used[np.unique(copies[used], return_index=True)[1]])
            if len(firsts) < len(used) and not _could_coincide(dataset, firsts, len(used)):
                repeats, used = len(used) - len(firsts), firsts
        reach, memory = _reach(dataset, used) if groups is None else (0, 0.0)
        if repeats and copies is not None:
            joined = copies if groups is None else _joined(groups, copies)
            # Shared covariates must not chain all of the user's groups into one.
            groups, repeats = (joined, repeats) if joined.any() else (groups, 0)
        return cls(copies, groups, repeats, reach, memory)

    def units(self, loss: Loss) -> Units:
        """Return the groups, the stretches of time or else the samples."""
        rows = len(loss.targets)
        labels = np.arange(rows) if self.groups is None else self.groups
        _, first, unit = np.unique(labels, return_index=True, return_inverse=True)
        if not self.reach:
            return Units(unit, self.memory)
        count = np.clip(len(first) // (2 * self.reach), FEWEST_STRETCHES, MOST_STRETCHES)
        # Like a fold, a unit takes one stretch of each level.
        levels, stretch = levels_of(loss), np.zeros(len(first), dtype=int)
        levels = np.zeros(len(first)) if levels is None else levels[first]
        for level in np.unique(levels):
            own = np.flatnonzero(levels == level)
            stretch[own[np.argsort(first[own])]] = np.arange(len(own)) * count // len(own)
        return Units(stretch[unit], self.memory)

    def notes(self) -> list[str]:
        """Say how the folds allow for what was found."""
        repeats = f"{self.n_repeats} samples repeat the X of another, and share its fold."
        serial = "Samples resemble their neighbours, so each fold is a contiguous stretch."
        return [repeats] * bool(self.n_repeats) + [serial] * bool(self.reach)


def _copies(dataset: Dataset) -> np.ndarray | None:
    """Label equal rows of X alike, by two random projections."""
    design, (rows, columns) = dataset.design, dataset.design.shape
    if design.is_stored and rows > MOST_STORED_ROWS:
        return None
    weights = dataset.loss.folds.weights
    spreads = dataset.spreads[0] if dataset.is_dense else design.rough_spreads(weights, True)
    # A column that only varies outside the sampled or weighted rows must still count.
    scales = np.sqrt(np.where(spreads > 0, spreads, spreads.max() or 1.0))
    directions = np.random.default_rng(0).standard_normal((1, columns, 2)) / scales[:, None]
    marks = to_numpy(design.forward(like(directions, design.reference)))[0]
    order = np.argsort(marks[:, 0], kind="stable")
    rounding = 1e-10 * np.median(np.abs(marks))
    is_new = np.abs(np.diff(marks[order], axis=0)).max(axis=1) > rounding
    labels = np.zeros(rows, dtype=int)
    labels[order[1:]] = np.cumsum(is_new)
    return labels


def _could_coincide(dataset: Dataset, firsts: np.ndarray, rows: int) -> bool:
    """Say whether X takes so few values, as in a designed experiment, that rows match by chance."""
    sample = np.sort(dataset.design.rows(firsts[:: -(-len(firsts) // 64)]), axis=0)
    levels = 1 + np.count_nonzero(np.diff(sample, axis=0), axis=0)
    commonest = np.mean(sample == sample[len(sample) // 2], axis=0)
    matches = np.maximum(1 / levels, commonest**2)
    return len(firsts) < 10 or bool(np.log(matches).sum() > -np.log(100 * rows**2))


def _joined(groups: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Label samples alike that are linked by either of two labels."""
    codes = np.unique(groups, return_inverse=True)[1]
    ends, size = (codes, codes.max() + 1 + copies), codes.max() + copies.max() + 2
    return connected_components(coo_array((np.ones(len(codes)), ends), (size, size)))[1][codes]


def levels_of(loss: Loss) -> np.ndarray | None:
    """Number each sample's class, or its value of a y that has only a few, as grades do."""
    if loss.strata is not None or len(np.unique(loss.targets[:RUN_ROWS, 0])) > MOST_LEVELS:
        return loss.strata
    levels = np.unique(loss.targets, axis=0, return_inverse=True)[1]
    return levels if levels.max() < min(MOST_LEVELS, len(levels) / 5) else None


def _reach(dataset: Dataset, used: np.ndarray) -> tuple[int, float]:
    """Return the lag at which X's autocorrelation times y's is a tenth, and the `memory`.

    In a file sorted by y, X does so only through y. So y's part is taken out of it first.
    """
    loss = dataset.loss
    run = used[: min(RUN_ROWS, max(RUN_ENTRIES // dataset.design.shape[1], 2 * FEWEST_ROWS))]
    if len(run) < FEWEST_ROWS:
        return 0, 0.0
    free, y = loss.free[0, run], loss.surrogate[run]
    if loss.observed is not None:
        seen = loss.observed[run]
        y = np.where(seen, y, divide(y.sum(axis=0), seen.sum(axis=0).astype(float)))
    left = _without(y, free)
    if not (of_y := _autocorrelation(left, 0.5)):
        return 0, 0.0
    if (levels := levels_of(loss)) is not None:
        y = np.eye(levels.max() + 1)[levels[run]]
    else:
        rises = np.sign(np.diff(y, axis=0))
        is_sorted = np.abs(rises.sum(axis=0)) > 0.8 * np.abs(rises).sum(axis=0)
        # X may depend on a sorted response in any smooth way.
        trend = np.vander(np.linspace(-1, 1, len(run)), 6 if is_sorted.any() else 1)
        y = np.hstack([trend, y[:, np.argsort(~is_sorted)[:1]]])
    X = _without(dataset.design.rows(run), np.hstack([free, y]))
    if not (of_x := _autocorrelation(X, 3)):
        return 0, 0.0
    slowest = np.quantile(np.vecdot(X[1:], X[:-1], axis=0)[X.any(axis=0)], 0.9)
    # A test is misled by less than it takes to mislead folds.
    reach = np.ceil(np.log(0.1) / np.log(of_x * of_y)) if _autocorrelation(left, 2.5) else 0
    # Estimates fall short of a slow decay, and to filter out too much is the safe side.
    memory = float(np.clip(slowest, 0, of_y))
    memory += (1 + 4 * memory) / len(run) + np.sqrt((1 - memory**2) / len(run))
    return int(reach), min(memory, 0.999)


def _without(table: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the residuals, each column scaled to length one."""
    columns = np.column_stack([np.ones(len(table)), columns])
    left = table - columns @ np.linalg.lstsq(columns, table)[0]
    lengths = np.linalg.norm(left, axis=0)
    return divide(left, lengths * (lengths > 1e-10 * np.linalg.norm(table, axis=0)))


def _autocorrelation(table: np.ndarray, doubt: float) -> float:
    """Return that of the rows at lag one; zero if it is weak, or within `doubt` standard errors."""
    products = np.vecdot(table[1:], table[:-1])
    if products.sum() <= 0.1 * np.vdot(table, table):
        return 0.0
    found = float(products.sum() / np.vdot(table, table))
    if table.shape[1] > 1:
        # Scaling each row to length one keeps a few large ones from hiding the rest.
        units = divide(table, np.linalg.norm(table, axis=1, keepdims=True))
        products = np.vecdot(units[1:], units[:-1])
    return found if products.sum() > doubt * np.linalg.norm(products) else 0.0
