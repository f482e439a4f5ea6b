"""Block coordinate descent on small working sets, where other methods wait for the interpreter."""

from math import prod

import numpy as np

from tenreg.interruption import checkpoint
from tenreg.numerics.arrays import merge_axes, split_axes
from tenreg.penalties.axes import in_batch, others
from tenreg.solvers.iterate import Iterates
from tenreg.solvers.problem import Problem
from tenreg.solvers.smooth import fold_spans
from tenreg.solvers.working_set import WorkingSet

# Sweeps that one alpha needs as a rule, and the processor cycles after which it gives up.
SWEEPS_PER_ALPHA, CYCLES_PER_TURN = 10, 3e7
# What descent needs for a batch of a dozen sides, and the interpreter's cycles in each step.
STEPS_PER_DOZEN, CYCLES_PER_STEP = 25, 5e5
# The last sweep's largest move, as a share of alpha, is as a rule so many times the gap or more.
MOVE_PER_GAP = 3


def _sweep_cycles(problem: Problem, width: int) -> float:
    """Return the cost of sweeping all folds and responses of one alpha."""
    return problem.n_folds * prod(problem.responses) * width * (width / 6 + 40)


def suits_sweeps(working: WorkingSet, width: int, alphas: int, prepared: bool) -> bool:
    """Say whether sweeps beat descent for a sum of Euclidean norms on so many columns.

    If `prepared`, the `BlockHessians` exist already.
    """
    problem, quadratic = working.problem, working.quadratic
    rows, folds = problem.design.shape[0], problem.n_folds
    plain = problem.loss.is_plain and quadratic.ridge.shape[1] == 1 and not quadratic.roughness
    on_host = isinstance(problem.design.reference, np.ndarray)
    if not (plain and on_host and 32 * folds * width**2 <= problem.memory / 2):
        return False
    named = working.penalty.block_axes(len(problem.shape))
    size = prod(length for axis, length in enumerate(problem.covariates) if axis not in named)
    rotation = (size > 1) * width * (width * (10 + size / 3) + 1000 + 300 * size + size**2)
    setup = 0 if prepared else folds * (10 * width**2 + rotation) + 5e5
    sweeps = setup + alphas * SWEEPS_PER_ALPHA * _sweep_cycles(problem, width)
    # Descent may multiply by the rows, or by Gram matrices, which sweeps cannot do without.
    sides = folds * prod(problem.responses)
    together = min(alphas, max(12 / sides, 1))
    steps, gram = STEPS_PER_DOZEN * alphas / together, (not prepared) * rows * width**2 / 20
    products = steps * (together * sides + 4) * width / 10
    rest = steps * (CYCLES_PER_STEP * (3 if size > 1 else 1) + 10 * together * sides * width)
    return gram + sweeps < rest + min(gram + products * width, products * 2 * rows)


def sweeps_in_turn(working: WorkingSet) -> int:
    """Return after how many sweeps a problem is left to methods that mind conditioning less."""
    return max(int(CYCLES_PER_TURN / _sweep_cycles(working.problem, working.width)), 100)


class BlockHessians:
    """Each fold's Hessian, with each block's columns side by side and rotated to be orthogonal.

    Responses that share no block are separate problems, the chains of `block_descent`.
    """

    def __init__(self, working: WorkingSet) -> None:
        # Importing tenreg should not wait for the code generator.
        from tenreg.numerics.block_descent import LANES

        self.working, self.key = working, (working.width, working.single)
        layout, problem, width = working.layout, working.problem, working.width
        ndim, covariates = len(layout.shape), len(problem.covariates)
        named = working.penalty.block_axes(ndim)
        chains, blocks, responses, within = (
            in_batch(tuple(axis for axis in axes if (axis < covariates) == is_covariate))
            for axes in (named, others(named, ndim))
            for is_covariate in (False, True)
        )
        self.groups = ((0,), chains, responses, blocks + within)
        by_block = ((0, *responses, *within), chains, blocks)
        ones = np.ones([1, *(size if at in named else 1 for at, size in enumerate(layout.shape))])
        self.weights = merge_axes(working.penalty.weigh(ones), by_block)
        order = merge_axes(layout.column_tensor(np.arange(width)), self.groups).ravel()
        hessians = working.grams().astype(float)
        if working.multiplier is not None:
            hessians *= working.multiplier * working.multiplier.mT
        hessians.reshape(len(hessians), -1)[:, :: width + 1] += working.quadratic.ridge[:, 0]
        if np.any(np.diff(order) < 0):
            hessians = hessians.take(order, axis=1).take(order, axis=2)
        count, self.vectors = self.weights.shape[2], None
        if count < width:
            split = hessians.reshape(len(hessians), count, -1, count, width // count)
            self.vectors = np.linalg.eigh(np.einsum("fgigj->fgij", split))[1]
            for _ in range(2):
                rotated = self.vectors.mT @ hessians.reshape(*split.shape[:3], width)
                hessians = rotated.reshape(hessians.shape).mT
        self.hessians = np.zeros((len(hessians), width, -(-width // LANES) * LANES))
        self.hessians[..., :width] = hessians
        # Where a block's columns are dependent, rounding must not set the step.
        diagonals = np.einsum("fii->fi", hessians).reshape(len(hessians), count, -1)
        floors = 100 * np.finfo(working.reference.dtype).eps * diagonals.max(axis=2, keepdims=True)
        self.diagonals = np.maximum(diagonals, np.maximum(floors, 1e-300)).reshape(-1, width)
        self.cross = self._arranged(working.reduce(problem.empty[1]))

    def _arranged(self, coef: np.ndarray) -> np.ndarray:
        """Return coefficients as ``(problems, chains, responses, columns)``."""
        return merge_axes(self.working.layout.tensor(coef), self.groups)

    def _rotated(self, rows: np.ndarray, fold: int, back: bool = False) -> np.ndarray:
        if self.vectors is None:
            return rows
        vectors = self.vectors[fold].mT if back else self.vectors[fold]
        blocks = rows.reshape(-1, *vectors.shape[:2]).swapaxes(0, 1)
        return (blocks @ vectors).swapaxes(0, 1).reshape(rows.shape)

    def descend(
        self, alphas: np.ndarray, folds: np.ndarray, batch: Iterates, tol: np.ndarray, most: int
    ) -> np.ndarray:
        """Return which problems settled to a gap near `tol` in under `most` sweeps.

        Those are updated in place. For the others, sweeps are not counted.
        """
        from tenreg.numerics.block_descent import descend

        coef, width = self._arranged(batch.coef), self.working.width
        iterates = np.zeros((*coef.shape[:2], 2, coef.shape[2], self.hessians.shape[2]))
        reached = np.zeros(len(coef), dtype=bool)
        for fold, span in fold_spans(folds):
            checkpoint()
            own, hessian = iterates[span], self.hessians[fold]
            # A new problem starts from those at the alphas before, once they are solved.
            ahead, falls = np.full(len(own), -1.0), np.diff(alphas[span])
            if len(falls) and not batch.n_iter[span].any():
                ahead[1] = 0
                ahead[2:] = np.clip(falls[1:] / np.minimum(falls[:-1], -1e-300), 0, 2)
            given = slice(np.count_nonzero(ahead < 0))
            start = self._rotated(coef[span][given], fold)
            own[given, :, 0, :, :width] = start
            own[given, :, 1] = (start.reshape(-1, width) @ -hessian).reshape(*start.shape[:3], -1)
            own[given, :, 1, :, :width] += self._rotated(self.cross[fold], fold)
            costs = alphas[span, None, None] * self.weights
            taken = descend(
                hessian, self.diagonals[fold], own, costs, ahead, MOVE_PER_GAP * tol[span], most
            )
            found = self._rotated(own[:, :, 0, :, :width], fold, back=True)
            settled = (taken > 0) & (taken < most) & np.isfinite(found).all(axis=(2, 3))
            np.copyto(coef[span], found, where=settled[..., None, None])
            reached[span] = settled.all(axis=1)
            batch.n_iter[span] += taken.max(axis=1) * reached[span]
        layout = self.working.layout
        batch.coef = layout.flat(split_axes(coef, self.groups, (len(coef), *layout.shape)))
        return reached
