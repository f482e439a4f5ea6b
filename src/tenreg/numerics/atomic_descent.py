"""Minimising a smooth function plus the tensor nuclear norm, over rank-one atoms.

An atom with vectors ``u_k`` pays ``sum_k |u_k|**N / N``, which is smooth and equals the atom's
weight once the vectors have equal lengths. Descent moves the atoms; where the gradient still
has a rank-one direction worth more than alpha, that direction joins them (Haeffele and Vidal 2017).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tenreg.numerics import lbfgs
from tenreg.numerics.arrays import Axes
from tenreg.numerics.rank_one import (
    best_directions,
    climb,
    compose,
    contract,
    cosines,
    factors_of,
    lengths_of,
    normalized,
    stack_atoms,
    unfoldings,
    weighted,
)

SAME_ATOM = 0.9995
NEW_DIRECTION = 0.98


@dataclass(frozen=True)
class AtomicProblem:
    """A batch of problems ``f(T) + alpha * |T|_*``.

    `smooth` maps tensors to the values of f and minus its gradients; `curvature` is a typical
    second derivative of f along a unit tensor.
    """

    smooth: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    shape: Axes
    alphas: np.ndarray
    curvature: float

    def descend(
        self, atoms: np.ndarray, accuracy: np.ndarray, steps: int
    ) -> tuple[np.ndarray, int]:
        """Move the atoms to a local minimum; return them and the evaluations used."""
        if not atoms.shape[1]:
            return atoms, 0
        order, alphas = len(self.shape), self.alphas[:, None, None]

        def objective(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            trial = point.reshape(atoms.shape)
            value, correlation = self.smooth(compose(trial, self.shape))
            unfolded, factors = unfoldings(correlation), factors_of(trial, self.shape)
            correlation = np.concatenate(
                [contract(unfolded, factors, k) for k in range(order)], axis=-1
            )
            lengths = lengths_of(trial, self.shape)
            push = np.repeat(alphas * lengths ** (order - 2), self.shape, axis=-1) * trial
            cost = self.alphas * np.sum(lengths**order, axis=(1, 2)) / order
            return value + cost, (push - correlation).reshape(point.shape)

        lengths = lengths_of(atoms, self.shape)
        bend = self.curvature * lengths ** (2 * order - 2) + alphas * lengths ** (order - 2)
        scale = np.repeat(1 / np.where(bend > 0, bend, np.inf), self.shape, axis=-1)
        flat = (len(atoms), -1)
        point, used = lbfgs.minimize(
            objective, atoms.reshape(flat), scale.reshape(flat), accuracy, steps
        )
        return point.reshape(atoms.shape), used

    def pruned(self, atoms: np.ndarray) -> np.ndarray:
        """Merge atoms that coincide and drop those that are fading; sort by weight."""
        if not atoms.shape[1]:
            return atoms
        weights, units = normalized(atoms, self.shape)
        factors = factors_of(units, self.shape)
        correlation = self.smooth(compose(atoms, self.shape))[1]
        worth = np.vecdot(contract(unfoldings(correlation), factors, 0), factors[0])
        weights[self.curvature * weights + worth <= self.alphas[:, None]] = 0
        kept = []
        for weight, unit, cosine in zip(
            weights, units, cosines(units, units, self.shape), strict=True
        ):
            order = np.argsort(-weight)[: np.count_nonzero(weight)]
            leaders = (
                np.argmax(cosine[np.ix_(order, order)] > SAME_ATOM, axis=1) if len(order) else order
            )
            merged = np.bincount(leaders, weight[order], len(order))
            ranking = np.argsort(-merged)[: np.count_nonzero(merged)]
            kept.append(weighted(merged[ranking], unit[order[ranking]], self.shape))
        return stack_atoms(kept)

    def grown(
        self, atoms: np.ndarray, correlation: np.ndarray, generator: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the spectral norm of `correlation`, from below, and the atoms with new ones."""
        values, found = best_directions(correlation, generator, accuracy=1e-7)
        dual = values[:, 0]
        if atoms.shape[1]:
            dual = np.maximum(dual, climb(correlation, atoms, 5, 1e-9)[0].max(axis=1))
        units = normalized(atoms, self.shape)[1]
        old = np.any(cosines(found, units, self.shape) > SAME_ATOM, axis=2)
        repeated = np.tril(cosines(found, found, self.shape) > NEW_DIRECTION, -1).any(axis=2)
        excess = np.where(old | repeated, 0.0, np.maximum(values - self.alphas[:, None], 0.0))
        # Directions far below the best mostly lose their worth once the best has joined.
        excess[excess < 0.3 * excess.max(axis=1, keepdims=True)] = 0
        joined = np.concatenate(
            [atoms, weighted(excess / (2 * self.curvature), found, self.shape)], 1
        )
        return dual, stack_atoms([rows[rows.any(axis=1)] for rows in joined])
