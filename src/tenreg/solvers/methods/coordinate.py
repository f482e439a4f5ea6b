"""Block coordinate descent on small working sets, where other methods wait for the interpreter."""

import numpy as np

from tenreg.interruption import checkpoint
from tenreg.numerics.arrays import merge_axes, split_axes
from tenreg.numerics.products import can_compile
from tenreg.penalties.axes import in_batch, others
from tenreg.solvers import costs
from tenreg.solvers.costs import Workload
from tenreg.solvers.methods.base import Job, Method
from tenreg.solvers.working.normal import fold_spans, multiply_by_fold
from tenreg.solvers.working.working_set import WorkingSet

# The last sweep's largest move, as a share of alpha, is as a rule so many times the gap or more.
MOVE_PER_GAP = 3


def can_sweep(working: WorkingSet, work: Workload) -> bool:
    """Say whether the penalty and the memory allow coordinate descent on a quadratic model."""
    problem, quadratic = working.problem, working.quadratic
    if not working.is_euclidean() or quadratic.roughness:
        return False
    ndim = len(problem.shape)
    simple = quadratic.ridge.shape[1] == 1 or len(working.penalty.block_axes(ndim)) == ndim
    fits = 40 * problem.n_folds * work.order**2 <= problem.memory / 2
    on_host = isinstance(problem.design.reference, np.ndarray)
    return simple and fits and on_host and can_compile()


class BlockHessians:
    """Each fold's Hessian, with each block's columns side by side and rotated to be orthogonal.

    Responses that share no block are separate problems, the chains of `block_descent`. `grams` has
    a row for each column, or for each coefficient if the loss couples the responses.
    """

    def __init__(self, working: WorkingSet, grams: np.ndarray) -> None:
        # Importing tenreg should not wait for the code generator.
        from tenreg.numerics.block_descent import LANES

        self.working, self.key = working, (working.width, working.single)
        layout, problem, width = working.layout, working.problem, working.width
        # Where responses are coupled, their coefficients count as the columns of a single one.
        ndim, self.coupled = len(layout.shape), grams.shape[1] > width
        covariates, width = ndim if self.coupled else len(problem.covariates), grams.shape[1]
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
        numbers, repeats = np.arange(width), width // working.width
        numbers = (
            layout.tensor(numbers.reshape(1, -1, repeats))
            if self.coupled
            else layout.column_tensor(numbers)
        )
        order = merge_axes(numbers, self.groups).ravel()
        self._unrotated = hessians = grams.astype(float)
        if working.multiplier is not None:
            scales = np.repeat(working.multiplier, repeats, axis=1)
            hessians *= scales * scales.mT
        # A ridge that differs between responses stays out of the Hessian that they share.
        ridge, self.ridges = working.quadratic.ridge, np.zeros((1, width))
        if self.coupled:
            ridge = np.broadcast_to(ridge, (working.width, repeats)).reshape(-1, 1)
        self._own_ridge = ridge - (shared := ridge.min(axis=1, keepdims=True))
        hessians.reshape(len(hessians), -1)[:, :: width + 1] += shared[:, 0]
        if ridge.shape[1] > 1:
            spread = np.broadcast_to(self._own_ridge, (1, width, ridge.shape[1]))
            self.ridges = self._arranged(spread)[0, :, 0]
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
        own = coef.reshape(len(coef), self._unrotated.shape[1], -1)
        product = multiply_by_fold(self._unrotated, folds, own) + self._own_ridge * own
        return product.reshape(coef.shape)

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
        correlation: np.ndarray,
        alphas: np.ndarray,
        folds: np.ndarray,
        tol: np.ndarray,
        most: int,
        chained: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sweep from `coef`, where minus the gradient is `correlation`, to a gap near `tol`.

        Return the coefficients and the sweeps. A problem that `most` do not settle gets its start
        back, and no sweeps. If `chained`, each fold's problems differ only in their falling alphas,
        and each starts from the solutions before it.
        """
        from tenreg.numerics.block_descent import descend

        coef, correlation, width = (
            self._arranged(coef).copy(),
            self._arranged(correlation),
            self._unrotated.shape[1],
        )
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
            for at, start in enumerate((coef, correlation)):
                own[given, :, at, :, :width] = self._rotated(start[span][given], fold)
            model, levels = (self.hessians[fold], self.diagonals[fold]), alphas[span, None, None]
            taken = descend(
                *model, self.ridges, own, levels * self.weights, ahead, limits[span], most
            )
            found = self._rotated(own[:, :, 0, :, :width], fold, back=True)
            settled = np.all((taken > 0) & (taken < most), axis=1)
            settled &= np.isfinite(found).all(axis=(1, 2, 3))
            coef[span][settled], sweeps[span] = found[settled], taken.max(axis=1) * settled
        layout = self.working.layout
        return layout.flat(split_axes(coef, self.groups, (len(coef), *layout.shape))), sweeps


class CoordinateDescent(Method):
    """For plain least squares under sums of Euclidean norms."""

    most_steps, chains_alphas, refines = np.inf, True, True
    _hessians: BlockHessians | None = None

    def applies(self, working: WorkingSet, work: Workload) -> bool:
        return working.problem.loss.is_plain and can_sweep(working, work)

    def cost(self, working: WorkingSet, work: Workload) -> float:
        return costs.coordinate_descent(work)

    def run(self, job: Job, steps: float) -> tuple[np.ndarray, np.ndarray]:
        working, batch, folds = job.working, job.iterates, job.folds
        if self._hessians is None or self._hessians.key != (working.width, working.single):
            self._hessians = BlockHessians(working, working.grams())
        if job.known is None:
            way, correlation = batch.coef, working.reduce(working.problem.empty[1])[folds]
        else:
            way, correlation = batch.coef - job.known.coef, job.known.correlation
        correlation = correlation - self._hessians.times(way, folds)
        most = min(
            costs.most_sweeps(job.work, job.budget), job.settings.max_iter - batch.n_iter.max()
        )
        batch.coef, sweeps = self._hessians.minimize(
            batch.coef, correlation, job.alphas, folds, job.tol, most, not batch.n_iter.any()
        )
        batch.n_iter += sweeps
        return sweeps > 0, sweeps == 0
