"""The penalty of a batch of problems, acting on the solver's flat coefficients."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import Any, Self

import numpy as np

from tenreg.numerics.arrays import (
    Array,
    inner,
    largest,
    like,
    per_problem,
    take,
    to_double,
    to_numpy,
    total,
)
from tenreg.penalties.base import Penalty
from tenreg.penalties.overlap import dykstra_cycle, settle, split_bound
from tenreg.penalties.ties import Ties
from tenreg.problem.certificate import relative, relative_gap
from tenreg.problem.smooth import Smooth
from tenreg.solvers.working.layout import Layout

CYCLES_PER_STEP = 2


class Regularizer(ABC):
    """The non-smooth part of several problems.

    Attributes
    ----------
    metric : (1, columns, 1) array or None
        The relative curvature of each column. Steps are shorter where it is high.
    block_metric : array or None
        The same, as a tensor that is constant within blocks.
    """

    metric: Array = None
    block_metric: Array = None
    #: Momentum is ``age / (age + drag)``. The textbook's 3 is slow to gain speed from a warm start.
    drag = 0.7
    step_growth = 1.1
    #: Momentum tolerates steps this much longer than the inverse curvature; longer are retaken.
    overshoot = 2.0
    #: Where a gap may have a floor, the steps to wait for it to fall again.
    patience = np.inf
    #: If the term is a sum of norms of runs of so many columns, which `block_costs` gives.
    block_size = 0

    def block_costs(self, coef: np.ndarray) -> np.ndarray:
        """Return each block's share of the term, as ``(problems, blocks)``."""
        raise NotImplementedError

    def precondition(self, direction: Array) -> Array:
        """Apply the inverse of the metric."""
        return direction if self.metric is None else direction / like(self.metric, direction)

    def measure(self, change: Array) -> Array:
        """Apply the metric."""
        return change if self.metric is None else change * like(self.metric, change)

    @abstractmethod
    def step(self, point: Array, lengths: np.ndarray) -> Array:
        """Apply the proximal map, with one step length per problem."""

    def final_step(self, point: Array, lengths: np.ndarray) -> Array:
        """Repeat the last step in float64, which makes zeros and ranks exact."""
        return self.step(to_double(point), lengths)

    @abstractmethod
    def gaps(self, smooth: Smooth, coef: Array, image: Array, correlation: Array) -> np.ndarray:
        """Return how far each problem is from solved."""

    @abstractmethod
    def take(self, keep: np.ndarray) -> Self:
        """Return the regularizer of some of the problems."""

    def states(self) -> list[Any] | None:
        """Return, per problem, what a later solve should start from besides the coefficients."""
        return None


class Strengths(Regularizer):
    """A regularizer with one alpha, and one objective of the empty model, per problem."""

    def __init__(self, alphas: np.ndarray, empty: np.ndarray) -> None:
        self.alphas, self.empty = alphas, empty

    def take(self, keep: np.ndarray) -> Self:
        kept = copy(self)
        kept.alphas, kept.empty = self.alphas[keep], self.empty[keep]
        return kept


class RidgeOnly(Strengths):
    """``alpha / 2 * |T|^2`` in place of a norm, so that ridge values form a path too.

    Without any ridge there is no certificate, and `guess` stands in for the least curvature.
    """

    def __init__(
        self, alphas: np.ndarray, empty: np.ndarray, guess: float, confine: Callable[[Array], Array]
    ) -> None:
        super().__init__(alphas, empty)
        self.guess, self.confine = guess, confine

    def step(self, point: Array, lengths: np.ndarray) -> Array:
        metric = like(1.0 if self.metric is None else self.metric, point)
        return self.confine(point) / (1 + per_problem(lengths * self.alphas, point) / metric)

    def gaps(self, smooth: Smooth, coef: Array, image: Array, correlation: Array) -> np.ndarray:
        direction = correlation - per_problem(self.alphas, coef) * coef
        floor = self.alphas + smooth.floor
        value = smooth.value(coef, image) + self.alphas * inner(coef, coef) / 2
        # No move gains more than the best one would at the least curvature. In a cone, that move
        # is `pull` over the curvature.
        floor = np.where(floor > 0, floor, self.guess)
        held = per_problem(floor, coef) * coef
        pull = self.confine(held + direction) - held
        excess = (inner(pull, pull) / 2 + inner(pull - direction, held)) / floor
        return relative(np.minimum(excess, value), value, self.empty)


class NormTerm(Strengths):
    """``alpha * R(T)`` for a norm with a proximal map.

    If `needs_ridge`, the norm ignores entries that only the ridge holds. Nothing holds those in
    `loose`, so a gap is a proof only once the gradient has vanished along them.
    """

    def __init__(
        self,
        penalty: Penalty,
        layout: Layout,
        alphas: np.ndarray,
        empty: np.ndarray,
        needs_ridge: bool = False,
        loose: Ties | None = None,
    ) -> None:
        super().__init__(alphas, empty)
        self.penalty, self.layout, self.needs_ridge = penalty, layout, needs_ridge
        self.loose = loose

    def step(self, point: Array, lengths: np.ndarray) -> Array:
        tensor = self.layout.tensor(point)
        return self.layout.flat(self.penalty.shrink(tensor, self.levels(tensor, lengths)))

    def levels(self, tensor: Array, lengths: np.ndarray) -> Array:
        """Return the step of the penalty's proximal map, for each problem and block."""
        levels = per_problem(lengths * self.alphas, tensor)
        return levels if self.block_metric is None else levels / like(self.block_metric, levels)

    def block_costs(self, coef: np.ndarray) -> np.ndarray:
        values = self.penalty.values(self.layout.tensor(coef))
        return self.alphas[:, None] * values.reshape(len(coef), -1)

    def _dual_bound(self, correlation: Array) -> np.ndarray:
        alphas = per_problem(self.alphas, correlation)
        return largest(self.penalty.duals_beyond(correlation, alphas))

    def _beyond_ball(self, tensor: Array) -> Array:
        """Return what is left of `tensor` after taking away a point of the dual ball."""
        return self.penalty.shrink(tensor, per_problem(self.alphas, tensor))

    def gaps(self, smooth: Smooth, coef: Array, image: Array, correlation: Array) -> np.ndarray:
        dual = np.inf if self.needs_ridge else self._dual_bound(self.layout.tensor(correlation))
        return self.certify(smooth, coef, image, correlation, self.norms(coef), dual)

    def norms(self, coef: Array) -> np.ndarray:
        """Return each problem's R(T)."""
        return total(self.penalty.values(self.layout.tensor(coef)))

    def certify(
        self, smooth: Smooth, coef: Array, image: Array, correlation: Array, norm: Any, dual: Any
    ) -> np.ndarray:
        """Return the gaps, given the norm of `coef` and the dual norm of `correlation`."""
        alignment, ridge, unscaled = inner(correlation, coef), smooth.floor, np.inf
        if ridge > 0 and self.penalty.certified:
            # A ridge makes the conjugate of the penalty finite, so the residual needs no scaling.
            beyond = self._beyond_ball(self.layout.tensor(correlation + ridge * coef))
            excess = (inner(beyond, beyond) / ridge - ridge * inner(coef, coef)) / 2
            unscaled = self.alphas * norm - alignment + excess
        value = smooth.value(coef, image)
        if self.loose:
            # What is left of the gradient there counts as error. No loss is below zero.
            left = self.loose.project(self.layout.tensor(correlation))
            left = cone.project(left) if (cone := self.penalty.constraint()) else left
            alignment = alignment - 2 * np.sqrt(inner(left, left) * inner(coef, coef))
            unscaled = np.maximum(value, 0) + smooth.excess(image) + self.alphas * norm
        return relative_gap(
            smooth=value,
            slack=lambda scale: smooth.slack(coef, image, value, scale),
            penalty=norm,
            alignment=alignment,
            dual_norm=dual,
            alpha=self.alphas,
            empty=self.empty,
            other_gap=unscaled,
            excess=smooth.excess(image),
        )


class OverlapTerm(NormTerm):
    """A sum of overlapping norms.

    Each step improves the terms' subgradients a little, starting from the last step's, so the
    proximal map becomes exact as the fit converges. They also split the gradient for the proof.
    """

    def start_from(self, states: list[Any], reference: Array) -> Self:
        """Set the subgradients from earlier `states`, which may be None."""
        self.terms = self.penalty.terms(len(self.layout.shape))
        fresh = np.zeros((len(self.terms), *self.layout.shape))
        stacked = np.stack([fresh if state is None else state for state in states], axis=1)
        self.subgradients = [like(part, reference) for part in stacked]
        return self

    def _shares(self, levels: Array) -> list[Array]:
        return [like(subgradient, levels) * levels for subgradient in self.subgradients]

    def step(self, point: Array, lengths: np.ndarray) -> Array:
        tensor = self.layout.tensor(point)
        levels = per_problem(lengths * self.alphas, tensor)
        shares = self._shares(levels)
        for _ in range(CYCLES_PER_STEP):
            result = dykstra_cycle(self.terms, tensor, levels, shares)
        self.subgradients = [share / levels for share in shares]
        return self.layout.flat(result)

    def final_step(self, point: Array, lengths: np.ndarray) -> Array:
        tensor = self.layout.tensor(to_double(point))
        levels = per_problem(lengths * self.alphas, tensor)
        return self.layout.flat(settle(self.terms, tensor, levels, self._shares(levels)))

    def _dual_bound(self, correlation: Array) -> np.ndarray:
        levels = per_problem(self.alphas, correlation)
        return split_bound(self.terms, correlation, self._shares(levels), levels)

    def _beyond_ball(self, tensor: Array) -> Array:
        levels = per_problem(self.alphas, tensor)
        return dykstra_cycle(self.terms, tensor, levels, self._shares(levels))

    def take(self, keep: np.ndarray) -> Self:
        kept = super().take(keep)
        kept.subgradients = [take(subgradient, keep) for subgradient in self.subgradients]
        return kept

    def states(self) -> list[Any]:
        return list(np.stack([to_numpy(part) for part in self.subgradients], axis=1))
