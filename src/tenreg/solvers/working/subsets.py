"""Working sets that leave columns out."""

from math import prod
from typing import Any

import numpy as np

from tenreg.designs.base import Design
from tenreg.losses.batch import pick_like
from tenreg.numerics.arrays import Array, like, merge_axes, split_axes, to_numpy
from tenreg.penalties.axes import others
from tenreg.penalties.base import Penalty
from tenreg.problem.problem import Problem
from tenreg.problem.smooth import RowSmooth
from tenreg.solvers.working.columns import Columns
from tenreg.solvers.working.layout import Layout
from tenreg.solvers.working.working_set import WorkingSet

# Below this many entries, choosing columns costs more than it saves.
SMALL_DESIGN = 60_000
SPARE = 1.3
# Appending holds the old columns and a new buffer, which has room to spare.
COPIES_WHILE_APPENDING = 2.4


class BlockSet(WorkingSet):
    """The columns of some of the penalty's blocks. It only grows, so each is gathered once."""

    is_complete = False

    def __init__(self, problem: Problem, penalty: Penalty, single: bool) -> None:
        super().__init__(problem, penalty, single)
        self.whole_penalty, self.axes = penalty, separable_covariates(problem, penalty)
        count = len(problem.covariates)
        numbers = np.arange(problem.design.shape[1]).reshape(problem.covariates)
        self.members = merge_axes(numbers, (self.axes, others(self.axes, count)))
        self.blocks, self.index = np.zeros(0, dtype=int), np.zeros(0, dtype=int)
        self.gathered: Columns | None = None
        # The same columns in float64, so that checks need not read the others for predictions.
        self.pieces: list[Design] = []

    def _columns(self) -> Columns:
        assert self.gathered is not None
        return self.gathered

    @property
    def width(self) -> int:
        return len(self.index)

    def is_dense(self) -> bool:
        return super().is_dense() or (self.gathered is not None and self.design.offers_blocks)

    def use_float64(self) -> None:
        self.single, self.pieces = False, []
        self.gathered = Columns(self.problem.design.columns(self.index, single=False))

    def _gather(self, index: np.ndarray) -> None:
        design = self.problem.design
        appending = COPIES_WHILE_APPENDING * design.copy_bytes(len(self.index), self.single)
        if self.gathered is not None and appending > self.problem.memory / 2:
            self.pieces = []
            self.gathered.replace(lambda: design.columns(self.index, self.single))
            return
        # Predicting from a copy pays while it is a small part of the design. Stored designs
        # keep such copies themselves.
        small = 8 * len(self.index) <= design.shape[1] and not design.is_stored
        fits = design.copy_bytes(len(self.index), single=False) <= self.problem.memory / 4
        if self.single and small and fits:
            self.pieces.append(design.columns(index, single=False))
            more = self.pieces[-1].columns(None, single=True)
        else:
            self.pieces, more = [], design.columns(index, self.single)
        if self.gathered is None:
            self.gathered = Columns(more)
        else:
            self.gathered.extend(more, design.shape[1])

    def predict(self, coef: np.ndarray, smooth: RowSmooth) -> Array:
        pieces = self.pieces if self.single else [self.design]
        if not pieces:
            return super().predict(coef, smooth)
        scaled, center = like(self.reduce(coef), smooth.reference), self.problem.design.center
        if self.multiplier is not None:
            scaled = scaled * pick_like(self.multiplier, smooth.folds, scaled)
        prediction, first = (
            0.0 if center is None else like(center[None, self.index], scaled) @ scaled,
            0,
        )
        for piece in pieces:
            prediction = prediction + piece.forward(scaled[:, first : first + piece.shape[1], :])
            first += piece.shape[1]
        return prediction

    def reduce(self, coef: np.ndarray) -> np.ndarray:
        return coef.take(self.index, axis=1)

    def expand(self, coef: np.ndarray) -> np.ndarray:
        whole = np.zeros((len(coef), self.members.size, coef.shape[2]))
        whole[:, self.index] = coef
        return whole

    def by_block(self, tensors: np.ndarray) -> np.ndarray:
        kept = (0, *(axis + 1 for axis in self.axes))
        return tensors.max(axis=others(kept, tensors.ndim)).reshape(len(tensors), -1)

    def admit(self, scores: np.ndarray, used: np.ndarray | None = None) -> WorkingSet:
        count, size = self.members.shape
        # Those just short of entering come too, since a miss costs another pass over the data.
        wanted = int(SPARE * np.count_nonzero(scores > 1 - 1e-3)) + 32 // size
        new = np.argpartition(-scores, min(wanted, count - 1))[:wanted]
        new = np.setdiff1d(new[scores[new] > 0.7], self.blocks)
        # Far from the solution most blocks look promising, so at most double the set.
        room = max(len(self.blocks), -(-192 // size), count // 24)
        # Outgrowing memory costs a pass per step, so the last of it goes only to blocks that ask.
        if self._is_crowded(len(self.blocks) + min(len(new), room)):
            new = new[scores[new] > 1]
        self.is_short = bool(np.count_nonzero(scores[new] > 1) > room)
        new = new[np.argsort(-scores[new])[:room]]
        if used is not None:
            used[self.blocks] = False
            new = np.union1d(new, np.flatnonzero(used))
        if not len(new) and not len(self.blocks):
            new = np.zeros(1, dtype=int)
        total = len(self.blocks) + len(new)
        in_order = self.axes == tuple(range(len(self.axes)))
        if self._is_crowded(total) or (total > 0.7 * count and in_order):
            return WorkingSet(self.problem, self.whole_penalty, self.single)
        if len(new):
            self._append(np.sort(new))
        return self

    def _is_crowded(self, blocks: int) -> bool:
        copy = self.problem.design.copy_bytes(blocks * self.members.shape[1], self.single)
        return copy > self.problem.memory / 2

    def newcomers(self, ratios: np.ndarray) -> int:
        entering = ratios.max(axis=0) > 1
        return int(entering.sum() - entering[self.blocks].sum()) * self.members.shape[1]

    def _append(self, new: np.ndarray) -> None:
        problem, first = self.problem, self.axes[0]
        self.blocks = np.concatenate([self.blocks, new])
        self.index = self.members[self.blocks].ravel()
        self._gather(self.members[new].ravel())
        # The chosen blocks line up along the first of their axes; the others shrink to length 1.
        groups = (self.axes, others(self.axes, len(problem.shape)))

        def lined_up(shape: tuple[int, ...]) -> tuple[int, ...]:
            kept = [1 if axis in self.axes else size for axis, size in enumerate(shape)]
            return (*kept[:first], len(self.blocks), *kept[first + 1 :])

        def chosen(weights: np.ndarray) -> np.ndarray:
            return split_axes(
                merge_axes(weights, groups)[self.blocks], groups, lined_up(weights.shape)
            )

        self.penalty = self.whole_penalty.map_weights(chosen)
        self.layout = Layout(lined_up(problem.shape), sum(groups, ()), len(problem.responses))
        self.quadratic = problem.quadratic.columns(self.index)
        if problem.multiplier is not None:
            self.multiplier = self.reduce(problem.multiplier)


class SubspaceSet(WorkingSet):
    """The coordinates of the subspace to which a penalty confines the coefficients."""

    def __init__(self, problem: Problem, norm: Any, single: bool) -> None:
        super().__init__(problem, norm, single)
        self.space, self.multiplier = norm.space, None
        width = self.reduce(problem.zeros()[:1]).shape[1]
        self.layout = Layout.natural((width,), ())
        if problem.multiplier is not None:
            self.multiplier = np.repeat(problem.multiplier[:, :1], width, axis=1)

    def _columns(self) -> Columns:
        key, cache = (self.space, self.single), self.problem.cache
        if key not in cache:
            reduced = self.problem.design.mapped(
                self.space.reduce, self.layout.shape[0], self.single
            )
            cache[key] = Columns(reduced)
        return cache[key]

    def reduce(self, coef: np.ndarray) -> np.ndarray:
        return to_numpy(self.space.reduce(coef))[..., None]

    def expand(self, coef: np.ndarray) -> np.ndarray:
        return self.space.expand(coef[..., 0]).reshape(len(coef), -1, 1)


def separable_covariates(problem: Problem, penalty: Penalty) -> tuple[int, ...]:
    """Return the covariate axes along which the penalty's blocks are independent."""
    return tuple(a for a in penalty.block_axes(len(problem.shape)) if a < len(problem.covariates))


def working_set(problem: Problem, penalty: Penalty | None, single: bool) -> WorkingSet:
    """Return the smallest kind of working set that suits the problem."""
    if penalty is None:
        return WorkingSet(problem, penalty, single)
    norm, multiplier = penalty.subspace(problem.shape), problem.multiplier
    uniform = multiplier is None or np.all(multiplier == multiplier[:, :1])
    if norm and uniform and prod(problem.responses) == 1 and problem.quadratic.is_scalar:
        reduced = SubspaceSet(problem, norm, single)
        size = problem.design.shape[0] * reduced.layout.shape[0] * (4 if single else 8)
        if size <= problem.memory / 2:
            return reduced
    large = prod(problem.design.shape) * prod(problem.responses) > SMALL_DESIGN
    if large and separable_covariates(problem, penalty) and not problem.quadratic.roughness:
        return BlockSet(problem, penalty, single)
    return WorkingSet(problem, penalty, single)
