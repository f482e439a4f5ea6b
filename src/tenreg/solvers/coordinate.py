"""Block coordinate descent on small working sets, where other methods wait for the interpreter."""

from math import prod

import numpy as np

from tenreg.interruption import checkpoint
from tenreg.numerics.arrays import merge_axes, split_axes
from tenreg.penalties.axes import in_batch, others
from tenreg.solvers.problem import Problem
from tenreg.solvers.smooth import fold_spans, multiply_by_fold
from tenreg.solvers.working_set import WorkingSet

# Sweeps that one alpha needs as a rule, and the processor cycles after which it gives up.
SWEEPS_PER_ALPHA, CYCLES_PER_TURN = 10, 3e7
# Steps that descent needs for a batch, besides one per alpha, and the interpreter's cycles in each.
STEPS_PER_BATCH, CYCLES_PER_STEP = 15, 5e5
# The last sweep's largest move, as a share of alpha, is as a rule so many times the gap or more.
MOVE_PER_GAP = 3
# Wider Hessians outgrow the second cache.
CACHED_WIDTH = 300


def _sweep_cycles(problem: Problem, width: int, density: float) -> float:
    """Return the cost of sweeping all folds and responses of one alpha. Zeros cost little."""
    row = 40 + width / (4 if width < CACHED_WIDTH else 2)
    return problem.n_folds * prod(problem.responses) * width * (15 + density * row)


def suits_sweeps(
    working: WorkingSet, width: int, density: float, alphas: int, prepared: bool
) -> bool:
    """Say whether sweeps beat descent for a sum of Euclidean norms on so many columns.

    `density` is their share of non-zero coefficients. If `prepared`, `BlockHessians` exist already.
    """
    problem, quadratic, plain = working.problem, working.quadratic, working.problem.loss.is_plain
    rows, folds, responses = problem.design.shape[0], problem.n_folds, prod(problem.responses)
    simple = quadratic.ridge.shape[1] == 1 and not quadratic.roughness
    has_model = plain or (responses == 1 and problem.design.offers_blocks)
    on_host = isinstance(problem.design.reference, np.ndarray)
    if not (simple and has_model and on_host and 40 * folds * width**2 <= problem.memory / 2):
        return False
    named = working.penalty.block_axes(len(problem.shape))
    size = prod(length for axis, length in enumerate(problem.covariates) if axis not in named)
    rotation = (size > 1) * width * (width * (10 + size / 3) + 1000 + 300 * size + size**2)
    setup = 0 if prepared else folds * (10 * width**2 + rotation) + 5e5
    sweeps = setup + alphas * SWEEPS_PER_ALPHA * _sweep_cycles(problem, width, density)
    together = min(alphas, max(10 / (folds * responses), 1))
    sides, steps = together * folds * responses, alphas * (STEPS_PER_BATCH / together + 1)
    # With more columns than rows, descent is the slower to converge.
    steps *= 2 if width > rows else 1
    gram, products = (not prepared) * rows * width**2 / 20, steps * (sides + 4) * width / 10
    rest = steps * (CYCLES_PER_STEP + 12 * sides * width) * (2.5 if size > 1 else 1)
    if not plain:
        # Two models or so are needed, but descent takes twice its usual steps too.
        return folds * (gram + 10 * rows * width) + sweeps < rest + products * 2 * rows
    # Descent may multiply by the rows, or by Gram matrices, which sweeps cannot do without.
    return gram + sweeps < rest + min(gram + products * width, products * 2 * rows)


def sweeps_in_turn(working: WorkingSet) -> int:
    """Return after how many sweeps a problem is left to methods that mind conditioning less."""
    return max(int(CYCLES_PER_TURN / _sweep_cycles(working.problem, working.width, 0.5)), 300)


class BlockHessians:
    """Each fold's Hessian, with each block's columns side by side and rotated to be orthogonal.

    Responses that share no block are separate problems, the chains of `block_descent`.
    """

    def __init__(self, working: WorkingSet, grams: np.ndarray) -> None:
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
        self._unrotated = hessians = grams.astype(float)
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

    def times(self, coef: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """Multiply each problem's coefficients by its Hessian."""
        return multiply_by_fold(self._unrotated, folds, coef)

    def _arranged(self, coef: np.ndarray) -> np.ndarray:
        """Return coefficients as ``(problems, chains, responses, columns)``."""
        return merge_axes(self.working.layout.tensor(coef), self.groups)

    def _rotated(self, rows: np.ndarray, fold: int, back: bool = False) -> np.ndarray:
        if self.vectors is None:
            return rows
        vectors = self.vectors[fold].mT if back else self.vectors[fold]
        blocks = rows.reshape(-1, *vectors.shape[:2]).swapaxes(0, 1)
        return (blocks @ vectors).swapaxes(0, 1).reshape(rows.shape)

    def minimize(
        self,
        coef: np.ndarray,
        pull: np.ndarray,
        alphas: np.ndarray,
        folds: np.ndarray,
        tol: np.ndarray,
        most: int,
        chained: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sweep from `coef`, where minus the gradient is `pull`, to a gap near `tol`.

        Return the coefficients and the sweeps. A problem that `most` do not settle gets its start
        back, and no sweeps. If `chained`, each fold's problems differ only in their falling alphas,
        and each starts from the solutions before it.
        """
        from tenreg.numerics.block_descent import descend

        coef, pull, width = self._arranged(coef).copy(), self._arranged(pull), self.working.width
        iterates = np.zeros((*coef.shape[:2], 2, coef.shape[2], self.hessians.shape[2]))
        sweeps, limits = np.zeros(len(coef), dtype=int), MOVE_PER_GAP * tol
        for fold, span in fold_spans(folds):
            checkpoint()
            own, falls = iterates[span], np.diff(alphas[span])
            ahead = np.full(len(own), -1.0)
            if chained and len(falls):
                ahead[1] = 0
                ahead[2:] = np.clip(falls[1:] / np.minimum(falls[:-1], -1e-300), 0, 2)
            given = slice(1 if chained else None)
            for at, start in enumerate((coef, pull)):
                own[given, :, at, :, :width] = self._rotated(start[span][given], fold)
            model, costs = (self.hessians[fold], self.diagonals[fold]), alphas[span, None, None]
            taken = descend(*model, own, costs * self.weights, ahead, limits[span], most)
            found = self._rotated(own[:, :, 0, :, :width], fold, back=True)
            settled = np.all((taken > 0) & (taken < most), axis=1)
            settled &= np.isfinite(found).all(axis=(1, 2, 3))
            coef[span][settled], sweeps[span] = found[settled], taken.max(axis=1) * settled
        layout = self.working.layout
        return layout.flat(split_axes(coef, self.groups, (len(coef), *layout.shape))), sweeps
