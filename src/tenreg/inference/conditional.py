"""What a block of covariates adds to the others.

Two things guard the test, so that either may be imperfect. The blocks that forward selection picks
are fitted as free terms. And each block is cleared of what similar blocks predict of it, if
those still show a trace of signal.
"""

from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

import numpy as np

from tenreg.designs.build import make_design
from tenreg.inference.blocks import block_statistics, exceeded
from tenreg.inference.flips import Flips, Units
from tenreg.inference.signal import LEVEL, resampling, tamed
from tenreg.losses import SquaredLoss
from tenreg.numerics.arrays import Axes, divide
from tenreg.penalties.axes import others
from tenreg.problem.dataset import Dataset

MOST_BLOCKS, MOST_NEIGHBOURS, MOST_SELECTED = 5000, 48, 40
# A block is selected up to this corrected p-value: to miss one does more harm than to add one.
SELECTION_LEVEL, SELECTION_DRAWS = 0.4, 199
# The free terms number at most this share of the units.
MOST_FREE = 0.5


class _Term(NamedTuple):
    """A selected block's free columns, and the degrees of freedom that picking it may have cost."""

    columns: np.ndarray
    luck: float


@dataclass(frozen=True)
class _Tester:
    dataset: Dataset
    units: Units
    seed: int

    def __call__(
        self, X: np.ndarray, terms: list[_Term], axes: Axes, draws: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the `block_statistics` of ``(rows, blocks, size)`` covariates, given `terms`."""
        data = self.dataset
        columns = [term.columns for term in terms]
        null = data.loss.with_free(np.hstack(columns)[None]) if terms else data.loss
        design = make_design(X.reshape(len(X), -1), memory=data.memory)
        flips = resampling(data, null, tamed(null), self.units, may_shuffle=False)
        scores = flips.scores(design, X.shape[1:] + data.responses, self.seed, draws)
        # A block that was picked by chance has taken more than its share of the noise.
        freedom = max(self.units.count(null) - null.free.shape[2], 1)
        inflation = np.sqrt(1 + sum(term.luck for term in terms) / freedom)
        return block_statistics(replace(scores, observed=scores.observed / inflation), axes)


def conditional_statistics(
    dataset: Dataset, axes: Axes, units: Units, seed: int, draws: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a statistic for each index of the ascending `axes`, and the largest in each draw."""
    loss, count, rows = dataset.loss, len(dataset.covariates), dataset.design.shape[0]
    own = tuple(axis for axis in axes if axis < count)
    shape = tuple(dataset.covariates[axis] for axis in own)
    if (blocks := prod(shape)) > MOST_BLOCKS or 16 * prod(dataset.design.shape) > dataset.memory:
        raise ValueError(
            f"The conditional test takes at most {MOST_BLOCKS} blocks, and two copies of X must "
            f"fit in max_memory; got {blocks} blocks. Use larger blocks, or kind='marginal'."
        )
    X = dataset.design.rows(np.arange(rows)).reshape(rows, *dataset.covariates)
    X = X.transpose(0, *(axis + 1 for axis in own + others(own, count))).reshape(rows, blocks, -1)
    # Many free terms would separate classes, so those are fitted by least squares too.
    loss = SquaredLoss(loss.surrogate, loss.folds, loss.free, loss.observed)
    test = _Tester(replace(dataset, loss=loss), units, seed)
    plain = Flips(loss.folds.weights, loss.free[0], loss.targets, units)
    left = plain.left_of(plain.filter @ X.reshape(rows, -1)).reshape(-1, *X.shape[1:])
    scales = divide(1.0, np.linalg.norm(left, axis=0))
    X, left = X * scales, left * scales
    terms, suspects = _selected(X, left, test)
    cleared = np.moveaxis(np.tensordot(_mixing(left, suspects), X, (1, 1)), 0, 1)

    responses = [axis - count for axis in axes if axis >= count]
    observed = np.zeros([blocks, *(dataset.responses[axis] for axis in responses)])
    tested, largest = (0, *(axis + 2 for axis in responses)), np.array(-np.inf)
    rest = [block for block in range(blocks) if block not in terms]
    for some in filter(None, [rest, *([block] for block in terms)]):
        kept = [term for block, term in terms.items() if block not in some]
        found, drawn = test(cleared[:, some], kept, tested, draws)
        # The suspects were picked with y in view, so clearing them must never help a block.
        observed[some] = np.minimum(found, test(X[:, some], kept, tested, draws)[0])
        largest = np.maximum(largest, drawn)
    return observed.reshape(*shape, *observed.shape[1:]), largest


def _selected(
    X: np.ndarray, left: np.ndarray, test: _Tester
) -> tuple[dict[int, _Term], np.ndarray]:
    """Return the selected blocks' free terms, and which blocks may hold signal that those leave.

    The terms are a block's principal components, as many as there is room for.
    """
    loss, terms = test.dataset.loss, dict[int, _Term]()
    room = int(MOST_FREE * test.units.count(loss)) - loss.free.shape[2]
    suspects = np.ones(X.shape[1], dtype=bool)
    while room > 0 and len(terms) < min(X.shape[1], MOST_SELECTED):
        rest = [block for block in range(X.shape[1]) if block not in terms]
        observed, drawn = test(X[:, rest], list(terms.values()), (0,), SELECTION_DRAWS)
        if (p_value := exceeded(observed.max(), drawn)) > SELECTION_LEVEL:
            # Either bar is passed by a third of the blocks without signal.
            suspects[rest] = observed > (1.0 if X.shape[2] * loss.targets.shape[1] == 1 else 0.45)
            break
        block, width = rest[observed.argmax()], min(X.shape[2], (room + 1) // 2)
        components = np.linalg.svd(left[:, block], full_matrices=False)[2][:width]
        # By so much, the largest of many chi-squared variables exceeds their mean.
        luck = 2 * np.sqrt(width * np.log(len(rest)) / loss.targets.shape[1])
        terms[block] = _Term(X[:, block] @ components.T, luck * (p_value > LEVEL))
        room -= width
    return terms, suspects


def _mixing(left: np.ndarray, suspects: np.ndarray) -> np.ndarray:
    """Return the mix of blocks that leaves each one's residual on the nearest `suspects`.

    All positions in a block share the coefficients, so a few samples suffice to estimate them.
    """
    rows, blocks, size = left.shape
    if not (count := min(blocks - 1, MOST_NEIGHBOURS, rows * size // 10)):
        return np.eye(blocks)
    table = np.moveaxis(left, 1, 0).reshape(blocks, -1)
    gram = table @ table.T
    some, every = (_regressions(gram, own, count) for own in (suspects, np.ones(blocks)))
    # A block that others mostly explain may have been selected in place of one, hiding its trace.
    unique = np.vecdot(every, gram)[:, None] / size
    return np.where(unique < 0.5, every, some) * (unique > 1e-12)


def _regressions(gram: np.ndarray, allowed: np.ndarray, count: int) -> np.ndarray:
    mixing = np.eye(len(gram))
    links = gram * allowed * (1 - mixing)
    near = np.argpartition(np.where(links, -np.abs(links), 1), count - 1)[:, :count]
    links = np.take_along_axis(links, near, 1)
    among = gram[near[..., None], near[:, None]] * (links[..., None] * links[:, None] != 0)
    weights = np.matvec(np.linalg.pinv(among, 1e-10, hermitian=True), links)
    np.subtract.at(mixing, (np.arange(len(gram))[:, None], near), weights)
    return mixing
