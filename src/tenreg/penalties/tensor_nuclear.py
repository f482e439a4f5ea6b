"""The tensor nuclear norm."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tenreg.numerics.arrays import Array, Axes, inner, like, per_problem, to_numpy
from tenreg.numerics.atomic_descent import AtomicProblem
from tenreg.numerics.rank_one import (
    best_directions,
    compose,
    factors_of,
    normalized,
    stack_atoms,
    weighted,
)
from tenreg.penalties.axes import Names, others
from tenreg.penalties.base import Penalty
from tenreg.penalties.low_rank import LeastSquares, LowRank
from tenreg.penalties.nuclear import Nuclear
from tenreg.penalties.structure import Structure
from tenreg.penalties.tucker import OverlappedNuclear


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TensorNuclear(Penalty, LowRank):
    """The least total weight of unit rank-one tensors that add up to T: low CP rank.

    The norm is NP-hard, so all results come from local search with many starts. ``penalty(T)``
    is the weight of the best decomposition found, an estimate from above. `dual_norm` is a lower
    bound. A fit's duality gap is therefore an estimate, and its ``certified_`` is False, except
    on matrices, where this is the usual nuclear norm.
    """

    certified: ClassVar[bool] = False
    atomic: ClassVar[bool] = True

    def resolve(self, shape: Axes, names: Names = None) -> Penalty:
        if sum(size > 1 for size in shape) > 2:
            return self
        rows = (int(np.argmax(shape)),)
        return MatrixAtoms(rows=rows, cols=others(rows, len(shape)))

    def duals(self, G: Array) -> Array:
        return per_problem(best_directions(_host(G), np.random.default_rng(0), 96)[0][:, 0], G)

    def quick_duals(self, G: Array) -> Array:
        return per_problem(best_directions(_host(G), np.random.default_rng(0), 9, 1e-3)[0][:, 0], G)

    def shrink(self, T: Array, step: Array) -> Array:
        steps = np.broadcast_to(to_numpy(step).ravel(), T.shape[0])
        return like(compose(_proximal_atoms(_host(T), steps), T.shape[1:]), T) if steps.any() else T

    def values(self, T: Array) -> Array:
        return per_problem(self._decompose(_host(T))[1], T)

    def _decompose(self, T: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return atoms that add up to each tensor, and the norms, by the method of multipliers."""
        shape, steps = T.shape[1:], 0.2 * self.duals(T).ravel()
        atoms, lift = np.zeros((len(T), 0, sum(shape))), np.zeros_like(T)
        for _ in range(30):
            atoms = _proximal_atoms(T + lift, steps, atoms)
            missed = T - compose(atoms, shape)
            lift += missed
            # lift / steps is a subgradient, so this corrects for what the atoms miss.
            norms = normalized(atoms, shape)[0].sum(axis=1)
            norms += inner(lift, missed) / np.where(steps, steps, 1)
            if np.all(inner(missed, missed) <= 1e-10 * inner(T, T)):
                break
            steps, lift = 0.6 * steps, 0.6 * lift
        return atoms, norms

    def structure(self, T: np.ndarray, atoms: np.ndarray | None = None) -> Structure:
        atoms = self._decompose(T[None])[0][0] if atoms is None else atoms
        weights, units = normalized(atoms, T.shape)
        order = np.argsort(-weights)[: np.count_nonzero(weights)]
        return _cp(weights[order], [factor.T for factor in factors_of(units[order], T.shape)])

    def low_rank(self) -> LowRank:
        return self

    def ladder(self, T: np.ndarray) -> np.ndarray:
        return np.arange(1, len(self._decompose(T[None])[0][0]) + 1)[:, None]

    def truncate(self, T: Array, ranks: np.ndarray) -> Array:
        atoms = self._decompose(_host(T))[0]
        return like(compose(atoms * (np.arange(atoms.shape[1]) < ranks)[..., None], T.shape[1:]), T)

    def rank_count(self, shape: Axes) -> int:
        return 1

    def rungs(self, T: np.ndarray, state: Any, rank: Any) -> np.ndarray:
        return np.reshape(np.arange(1, len(state) + 1) if rank is None else rank, (-1, 1))

    def refit(
        self, problems: LeastSquares, ranks: np.ndarray, states: list[Any]
    ) -> tuple[np.ndarray, list[Any]]:
        shape, counts = problems.shape, ranks[:, 0].tolist()
        start = stack_atoms([_leading(*pair, shape) for pair in zip(states, counts, strict=True)])
        # A trace of the penalty stops pairs of atoms from growing as they cancel each other.
        alphas = np.full(len(ranks), 1e-3 * problems.alpha)
        descent = AtomicProblem(problems.evaluate, shape, alphas, problems.curvature)
        moved = descent.descend(start, 0.1 * problems.accuracy, 2 * problems.steps)[0]
        return compose(moved, shape), [rows[:n] for rows, n in zip(moved, counts, strict=True)]

    def tangent(self, T: np.ndarray, atoms: np.ndarray | None, room: int) -> np.ndarray | None:
        if atoms is None or atoms.size > room:
            return None
        # An atom is linear in each entry of its factors, so a whole step gives the derivative.
        still = np.repeat(atoms, atoms.shape[1], axis=0)[:, None]
        steps = np.tile(np.eye(atoms.shape[1]), (len(atoms), 1))[:, None]
        return compose(still + steps, T.shape) - compose(still, T.shape)

    def blend(self, convex: Any, refitted: Any, fraction: float, shape: Axes) -> Any:
        parts = zip((1 - fraction, fraction), (convex, refitted), strict=True)
        kept = [weighted(np.array(s), atoms, shape) for s, atoms in parts if atoms is not None]
        return np.concatenate(kept) if kept else None

    def atoms(self, state: Any, scales: np.ndarray) -> np.ndarray:
        atoms = np.zeros((0, sum(scales.shape))) if state is None else state.copy()
        factors, corner = factors_of(atoms, scales.shape), scales.flat[0]
        factors[0] *= corner
        for axis, factor in enumerate(factors):
            factor *= np.moveaxis(scales, axis, 0).reshape(scales.shape[axis], -1)[:, 0] / corner
        return atoms

    def freedom(self, shape: Axes, ranks: np.ndarray) -> np.ndarray:
        return ranks[:, 0] * (sum(shape) - len(shape) + 1)

    def width_bound(self, shape: Axes) -> float:
        return float(np.sqrt(shape).sum())

    def compatibility(self, T: np.ndarray) -> float:
        # One orthogonal piece per axis, free along it: a sum of that many orthogonal fibers.
        ranks = [basis.shape[1] for basis in _tucker_bases(T)]
        return float(sum(np.prod(np.delete(ranks, axis)) for axis in range(T.ndim)))

    def split(self, T: np.ndarray, D: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # The complement leaves T's span on two axes or more.
        model, outside_once = D, np.zeros_like(D)
        for axis, basis in enumerate(_tucker_bases(T)):
            inside, once = (
                np.moveaxis(np.tensordot(basis @ basis.T, part, (1, axis)), 0, axis)
                for part in (model, outside_once)
            )
            model, outside_once = inside, once + model - inside
        return model, D - model - outside_once

    def decomposability(self, ndim: int) -> float:
        # Beyond Lemma 1's order, pinch on each pair of axes as for matrices, and take the mean.
        return 0.5 if ndim == 3 else 2 / (ndim * (ndim - 1))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MatrixAtoms(Nuclear):
    """`TensorNuclear` on a tensor that is a matrix, but for axes of length one."""

    def structure(self, T: np.ndarray, atoms: np.ndarray | None = None) -> Structure:
        nothing = np.zeros((T.shape[self.rows[0]], 0)), np.zeros(0), np.zeros((0, 0))
        left, weights, right = super().structure(T).factors.get((), nothing)
        factors = [np.ones((size, len(weights))) for size in T.shape]
        factors[self.rows[0]] = left
        if len(weights) and self.cols:
            factors[max(self.cols, key=lambda axis: T.shape[axis])] = right
        elif len(weights):
            factors[0] = left * right
        return _cp(weights, factors)


def _leading(atoms: np.ndarray, count: int, shape: Axes) -> np.ndarray:
    """Return the first atoms. A user may ask for more than there are; the others start small."""
    atoms = atoms[:count]
    drawn = np.random.default_rng(0).standard_normal((count - len(atoms), atoms.shape[1]))
    size = np.array(0.1 * normalized(atoms, shape)[0].min())
    return np.concatenate([atoms, weighted(size, normalized(drawn, shape)[1], shape)])


def _cp(weights: np.ndarray, factors: list[np.ndarray]) -> Structure:
    rank = np.array([len(weights)])
    return Structure("cp", (), np.array(len(weights) > 0), rank, factors, weights=weights)


def _tucker_bases(T: np.ndarray) -> list[np.ndarray]:
    return OverlappedNuclear().resolve(T.shape).structure(T).factors


def _host(T: Array) -> np.ndarray:
    return to_numpy(T).astype(float)


def _proximal_atoms(
    T: np.ndarray, steps: np.ndarray, atoms: np.ndarray | None = None
) -> np.ndarray:
    def distance(A: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return inner(T - A, T - A) / 2, T - A

    shape, generator = T.shape[1:], np.random.default_rng(0)
    problem = AtomicProblem(distance, shape, steps, curvature=1.0)
    atoms = np.zeros((len(T), 0, sum(shape))) if atoms is None else atoms
    for _ in range(60):
        atoms = problem.pruned(problem.descend(atoms, 1e-14 * steps**2, 300)[0])
        dual, grown = problem.grown(atoms, T - compose(atoms, shape), generator)
        if np.all(dual <= (1 + 1e-5) * steps):
            break
        atoms = grown
    return atoms
