"""Sums of norms whose blocks overlap, so that neither prox nor dual norm has a formula.

Both are found by splitting a tensor into one share per term. Any split bounds the dual norm from
above by the largest dual norm of a share.
"""

from abc import abstractmethod
from collections.abc import Sequence
from operator import add

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from tenreg.interruption import checkpoint
from tenreg.numerics.arrays import (
    Array,
    Axes,
    divide,
    inner,
    largest,
    like,
    per_problem,
    to_numpy,
    total,
)
from tenreg.penalties.base import Penalty
from tenreg.penalties.face import Face, ties_of
from tenreg.penalties.ties import Ties


def dykstra_cycle(terms: Sequence[Penalty], T: Array, step: Array, shares: list[Array]) -> Array:
    """Move towards the proximal map of the sum by improving each term's share of `T` in turn.

    `shares` is updated in place. Afterwards each lies in its term's dual ball of radius `step`.
    """
    rest = T - sum(shares[1:], shares[0])
    for at, term in enumerate(terms):
        target = rest + shares[at]
        rest = term.shrink(target, step)
        shares[at] = target - rest
    return rest


def split_bound(
    terms: Sequence[Penalty], G: Array, shares: Sequence[Array], alpha: Array = None
) -> np.ndarray:
    """Bound the dual norm of `G` from above, given shares that nearly add up to it.

    Given `alpha`, the bound need only be tight near that.
    """
    shape, cone = tuple(G.shape[1:]), terms[-1].constraint()
    terms = terms[:-1] if cone else terms
    nulls = [term.null_space(shape) for term in terms]
    # A term cannot take any part of what it ignores.
    shares = [_without(null, share) for null, share in zip(nulls, shares, strict=False)]
    rest = G - sum(shares[1:], shares[0])
    if cone:
        # A constraint takes for nothing whatever points out of its cone.
        rest = cone.project(rest)
        nulls += [cone.lines(shape)] * all(nulls)
    pieces = zip(terms, map(add, shares, _dealt(rest, nulls), strict=False), strict=True)
    duals = [own.duals(g) if alpha is None else own.duals_beyond(g, alpha) for own, g in pieces]
    return np.max([*map(largest, duals)], axis=0)


def _without(null: Ties | None, T: Array) -> Array:
    return T if null is None else T - null.project(T)


def _dealt(rest: Array, nulls: list[Ties | None]) -> list[Array]:
    """Split `rest` into one piece outside each null space, dropping what lies in all of them."""
    shape = tuple(rest.shape[1:])
    # As a rule it can go entry by entry, to the terms that penalize that entry by itself.
    covers = [np.ones(shape) if null is None else 1.0 * ~null.support for null in nulls]
    common = Ties.common(nulls) if all(nulls) else None
    if common is None or np.all(sum(covers) + (common.spread(1.0 * common.sizes[None])[0] == 1)):
        rest = divide(rest, like(sum(covers), rest))
        return [rest * like(cover, rest) for cover in covers]

    def total_of_pieces(flat: np.ndarray) -> np.ndarray:
        return np.sum([_without(null, flat) for null in nulls], axis=0)

    flat = _without(common, _without(common, to_numpy(rest).astype(float).ravel()))
    operator = LinearOperator((flat.size, flat.size), total_of_pieces, dtype=float)
    seed = like(cg(operator, flat, rtol=1e-12)[0].reshape(rest.shape), rest)
    return [_without(null, seed) for null in nulls]


def settle(terms: Sequence[Penalty], T: Array, step: Array, shares: list[Array]) -> Array:
    """Finish the proximal map with the zeros, ranks and ties of every term, not just the last."""
    rest = dykstra_cycle(terms, T, step, shares)
    found = [
        (own, own.shrink(rest + share, step)) for own, share in zip(terms, shares, strict=True)
    ]
    ranks = [
        (family, np.array([family.ladder(one)[-1] for one in to_numpy(own)]))
        for term, own in found
        if (family := term.low_rank())
    ]
    support = np.all([to_numpy(own) != 0 for _, own in found], axis=0)
    ties = Ties.common(ties_of(term, to_numpy(own)) for term, own in found)
    ties, cone = ties and ties & Ties.apart(support), terms[-1].constraint()
    return Face(like(support, rest), ties, ranks, cone).land(rest)


class Overlapping(Penalty):
    """A sum of overlapping `terms`. Its `prox` is iterative and `dual_norm` an upper bound.

    The last term may be a constraint.
    """

    @abstractmethod
    def terms(self, ndim: int) -> tuple[Penalty, ...]: ...

    def unpenalized(self, shape: Axes) -> np.ndarray | None:
        ignored = [term.unpenalized(shape) for term in self.terms(len(shape))]
        if any(free is None for free in ignored):
            return None
        everywhere = np.all(np.array(ignored), axis=0)
        return everywhere if everywhere.any() else None

    def null_space(self, shape: Axes) -> Ties | None:
        nulls = [term.null_space(shape) for term in self.terms(len(shape))]
        common = Ties.common(nulls) if all(nulls) else None
        return common if common and common.count else None

    def values(self, T: Array) -> Array:
        return per_problem(sum(total(term.values(T)) for term in self.terms(T.ndim - 1)), T)  # type: ignore[arg-type]

    def shrink(self, T: Array, step: Array) -> Array:
        terms = self.terms(T.ndim - 1)
        shares = previous = [0 * T for _ in terms]
        rest, age, small = T, 0, 1e-24 * inner(T, T)
        for _ in range(5000):
            ahead = [
                now + age / (age + 3) * (now - then)
                for now, then in zip(shares, previous, strict=True)
            ]
            previous, shares, before = shares, list(ahead), rest
            rest = dykstra_cycle(terms, T, step, shares)
            moves = [now - then for now, then in zip(shares, ahead, strict=True)]
            if np.all(sum(inner(move, move) for move in moves) <= small):
                break
            age = 0 if inner(rest, rest).sum() > inner(before, before).sum() else age + 1
        return settle(terms, T, step, shares)

    def duals(self, G: Array) -> Array:
        return self._dual_bound(G, accuracy=1e-6, steps=1000)

    def _dual_bound(self, G: Array, accuracy: float, steps: int) -> Array:
        # ADMM on "minimise R(T) where <G, T> = 1": T bounds the dual norm from below, and the
        # multipliers split G, which bounds it from above.
        cone, G = self.constraint(), _without(self.null_space(tuple(G.shape[1:])), G)
        terms, size = self.terms(G.ndim - 1), np.sqrt(inner(G, G))
        unit = divide(G, per_problem(size, G))
        step = divide(like(0.3 * len(terms), G), Overlapping.values(self, unit))
        T, multipliers = unit, [0 * G for _ in terms]
        best = split_bound(terms, unit, multipliers)
        for count in range(steps):
            checkpoint()
            copies = [term.shrink(T + m, step) for term, m in zip(terms, multipliers, strict=True)]
            multipliers = [m + T - copy for m, copy in zip(multipliers, copies, strict=True)]
            if count % 5 == 4:
                along = per_problem(inner(sum(multipliers), unit), G)
                shares = [divide(multiplier, along) for multiplier in multipliers]
                best = np.minimum(best, split_bound(terms, unit, shares))
                allowed = cone.project(T) if cone else T
                reach = (1 + accuracy) * np.maximum(inner(allowed, unit), 0)
                if np.all(best * total(Overlapping.values(self, allowed)) <= reach):
                    break
            T = sum(c - m for c, m in zip(copies, multipliers, strict=True)) / len(terms)
            T = T + per_problem(1 - inner(T, unit), G) * unit
        return per_problem(best * size, G)

    def quick_duals(self, G: Array) -> Array:
        return self._dual_bound(G, accuracy=0.02, steps=20)
