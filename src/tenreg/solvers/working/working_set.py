"""The columns that a solve works on, multiplied the cheaper way."""

from math import prod
from typing import Any

import numpy as np

from tenreg.designs.base import Design
from tenreg.numerics.arrays import Array, like, to_numpy
from tenreg.penalties.axes import others
from tenreg.problem.problem import Problem
from tenreg.problem.smooth import RowSmooth, Smooth, Terms
from tenreg.problem.unpenalized import held_null_space
from tenreg.solvers.working.columns import Columns
from tenreg.solvers.working.layout import Layout
from tenreg.solvers.working.normal import GramSmooth, PassSmooth
from tenreg.solvers.working.regularizer import NormTerm, OverlapTerm, Regularizer, RidgeOnly


class WorkingSet:
    """All the columns. Subclasses work on fewer.

    Attributes
    ----------
    penalty, layout
        The penalty as it acts on the coefficients of the working columns.
    held : Ties or None
        The directions that the whole penalty ignores, if they are not among the free terms.
    """

    #: Whether no block can join.
    is_complete = True
    #: Whether more blocks asked to join than were let in.
    is_short = False

    def __init__(self, problem: Problem, penalty: Any, single: bool) -> None:
        self.problem, self.penalty, self.single = problem, penalty, single
        self.layout = Layout.natural(problem.covariates, problem.responses)
        self.multiplier, self.quadratic = problem.multiplier, problem.quadratic
        self._covers_all = penalty is None or penalty.unpenalized(problem.shape) is None
        self.held = penalty and held_null_space(problem, penalty)
        self._curvatures = np.zeros(0)
        self._metric: tuple[int, Any] = 0, None

    def _columns(self) -> Columns:
        design, cache = self.problem.design, self.problem.cache
        if self.single not in cache:
            fits = design.copy_bytes(design.shape[1], self.single) <= self.problem.memory / 2
            cache[self.single] = Columns(
                design.columns(None, True) if self.single and fits else design
            )
        return cache[self.single]

    @property
    def design(self) -> Design:
        """The working columns."""
        return self._columns().design

    @property
    def width(self) -> int:
        """The number of working columns."""
        return prod(self.layout.shape) // prod(self.problem.responses)

    @property
    def reference(self) -> Array:
        """An array with the library, device and precision of the iterations."""
        return self.design.reference

    def has_runs(self) -> bool:
        """Say whether the penalty has several blocks, each on a run of consecutive columns."""
        layout, ndim = self.layout, len(self.layout.shape)
        if self.penalty is None or len(self.penalty.terms(ndim)) > 1:
            return False
        covariates = layout.order[: ndim - layout.n_responses]
        stored = [axis in self.penalty.block_axes(ndim) for axis in covariates]
        return bool(stored) and stored[0] and stored == sorted(stored, reverse=True)

    def run_length(self) -> int:
        """Return how many columns a block spans, given `has_runs`."""
        shape, covariates = self.layout.shape, len(self.layout.shape) - self.layout.n_responses
        axes = self.penalty.block_axes(len(shape))
        return self.width // prod(shape[axis] for axis in axes if axis < covariates)

    def has_prox(self) -> bool:
        """Say whether the penalty is minimised by proximal steps, as against by rank-one atoms."""
        return self.penalty is None or not self.penalty.atomic

    def is_dense(self) -> bool:
        """Say whether the working columns are a matrix in the host's memory."""
        return self.problem.design.offers_blocks

    def is_euclidean(self) -> bool:
        """Say whether the penalty is a sum of Euclidean norms that covers every entry."""
        return bool(self.penalty and self.penalty.is_euclidean) and self._covers_all

    def use_float64(self) -> None:
        """Iterate in float64 from now on."""
        self.single = False

    def predict(self, coef: np.ndarray, smooth: RowSmooth) -> Array:
        """Return ``smooth.predict`` of coefficients that are zero outside the working set."""
        return smooth.predict(like(coef, smooth.reference))

    def predictions(self, coef: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """`predict` for problems in `folds`, on the host."""
        return to_numpy(self.predict(coef, self.problem.smooth(folds)))

    def reduce(self, coef: np.ndarray) -> np.ndarray:
        """Return the part of ``(problems, columns, responses)`` arrays in the working set."""
        return coef

    def expand(self, coef: np.ndarray) -> np.ndarray:
        """Undo `reduce`, with zeros elsewhere."""
        return coef

    def by_block(self, tensors: np.ndarray) -> np.ndarray:
        """Return each tensor's largest entry in each of the blocks that `admit` chooses among."""
        return np.zeros((len(tensors), 0))

    def admit(self, scores: np.ndarray, used: np.ndarray | None = None) -> WorkingSet:
        """Return the working set grown by the blocks in `used` and the best by `scores`."""
        return self

    def newcomers(self, ratios: np.ndarray) -> int:
        """Count the columns outside the set whose blocks' dual norms exceed alpha."""
        return 0

    def smooth(self, folds: np.ndarray, steps: float) -> Smooth:
        """Return the smooth part of problems in `folds`, for about `steps` steps from now on."""
        problem, columns = self.problem, self._columns()
        terms = Terms(columns.design, problem.loss, self.multiplier, self.quadratic)
        if not problem.loss.is_plain:
            return RowSmooth(terms, folds)
        empty, cross = problem.empty[0], self.reduce(problem.empty[1])
        if columns.wants_grams(problem, len(folds) * prod(problem.responses), steps):
            return GramSmooth(terms, folds, cross, empty, self.grams())
        return PassSmooth(terms, folds, cross, empty, columns.along_free(problem.loss))

    def grams(self) -> Array:
        """Return each fold's Gram matrix of the unscaled columns, less the free terms' part."""
        return self._columns().updated_grams(self.problem.loss)

    def regularizer(
        self,
        alphas: np.ndarray,
        folds: np.ndarray,
        states: list[Any],
        needs_ridge: bool,
        smooth: Smooth,
    ) -> Regularizer:
        """Return the penalty term of problems given by their alpha, fold and state."""
        empty = self.problem.empty[0][folds]
        if self.penalty is None:
            return RidgeOnly(alphas, empty, 1e-6 * self.curvatures().min(), self.problem.confine)
        is_loose = self.held and not needs_ridge
        loose = self.penalty.null_space(self.layout.shape) if is_loose else None
        arguments = self.penalty, self.layout, alphas, empty, needs_ridge, loose
        if len(self.penalty.terms(len(self.layout.shape))) > 1:
            return OverlapTerm(*arguments).start_from(states, smooth.reference)
        return NormTerm(*arguments)

    def curvatures(self) -> np.ndarray:
        """Return roughly the diagonal of the Hessian, one entry per column, all positive."""
        if len(self._curvatures) != self.width:
            self._curvatures = self._estimate_curvatures()
        return self._curvatures

    def _estimate_curvatures(self) -> np.ndarray:
        loss = self.problem.loss
        diagonal = loss.typical_curvature * self._columns().spreads(loss)
        if self.multiplier is not None:
            diagonal = diagonal * np.mean(self.multiplier[..., 0] ** 2, axis=0)
        if not diagonal.all():
            typical = np.median(diagonal[diagonal > 0]) if diagonal.any() else 1.0
            diagonal = np.where(diagonal > 0, diagonal, typical)
        return diagonal + self.quadratic.ridge.mean(axis=1) + self.quadratic.stiffness

    def metric(self) -> tuple[Any, Any]:
        """Return relative curvatures, flat and as a tensor that is constant within blocks.

        Columns in different units would otherwise all move at the pace of the largest.
        """
        if self._metric[0] != self.width:
            ndim = len(self.layout.shape)
            if self.penalty is None:
                axes = () if self.problem.subspace else tuple(range(ndim))
            else:
                axes = self.penalty.block_axes(ndim) if len(self.penalty.terms(ndim)) == 1 else ()
            self._metric = self.width, self.metric_along(axes)
        return self._metric[1]

    def metric_along(self, axes: tuple[int, ...]) -> tuple[Any, Any]:
        """Return a `metric` that varies along `axes` only."""
        layout, shape = self.layout, self.layout.shape
        diagonal = layout.column_tensor(self.curvatures())
        inside = tuple(axis + 1 for axis in others(axes, len(shape)))
        blocks = diagonal.mean(axis=inside, keepdims=True)
        if blocks.max() < 6 * blocks.min():
            return None, None
        blocks = blocks / blocks.mean()
        return layout.flat(np.broadcast_to(blocks, diagonal.shape)), blocks
