"""Sums of norms whose blocks overlap, so that neither prox nor dual norm has a formula.

Both are found by splitting a tensor into one share per term. Any split bounds the dual norm from
above by the largest dual norm of a share.
"""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from tenreg.interruption import checkpoint
from tenreg.numerics.arrays import (
    Array,
    Axes,
    divide,
    inner,
    largest,
    like,
    namespace,
    per_problem,
    to_numpy,
    total,
)
from tenreg.penalties.base import Penalty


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


def split_bound(terms: Sequence[Penalty], G: Array, shares: Sequence[Array]) -> np.ndarray:
    """Bound the dual norm of `G` from above, given shares that nearly add up to it."""
    shape = tuple(G.shape[1:])
    # A term that ignores an entry cannot take any of it.
    covers = [1.0 if (free := term.unpenalized(shape)) is None else 1.0 * ~free for term in terms]
    shares = [share * like(cover, G) for share, cover in zip(shares, covers, strict=True)]
    rest = divide(G - sum(shares[1:], shares[0]), like(sum(covers), G))
    duals = [largest(term.duals(share + rest)) for term, share in zip(terms, shares, strict=True)]
    return np.max(duals, axis=0)


def settle(terms: Sequence[Penalty], T: Array, step: Array, shares: list[Array]) -> Array:
    """Finish the proximal map with the zeros and ranks of every term, not just the last."""
    rest = dykstra_cycle(terms, T, step, shares)
    found = [
        (term.low_rank(), term.shrink(rest + share, step))
        for term, share in zip(terms, shares, strict=True)
    ]
    for family, own in found:
        if family is not None:
            ranks = np.array([family.ladder(one)[-1] for one in to_numpy(own)])
            rest = family.truncate(rest, ranks)
    for _, own in found:
        rest = rest * abs(namespace(own).sign(own))
    return rest


class Overlapping(Penalty):
    """A sum of overlapping `terms`. Its `prox` is iterative and `dual_norm` an upper bound."""

    @abstractmethod
    def terms(self, ndim: int) -> tuple[Penalty, ...]: ...

    def unpenalized(self, shape: Axes) -> np.ndarray | None:
        ignored = [term.unpenalized(shape) for term in self.terms(len(shape))]
        if any(free is None for free in ignored):
            return None
        everywhere = np.all(np.array(ignored), axis=0)
        return everywhere if everywhere.any() else None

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
        terms, size = self.terms(G.ndim - 1), np.sqrt(inner(G, G))
        unit = divide(G, per_problem(size, G))
        step = divide(like(0.3 * len(terms), G), self.values(unit))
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
                if np.all(best * total(self.values(T)) <= 1 + accuracy):
                    break
            T = sum(c - m for c, m in zip(copies, multipliers, strict=True)) / len(terms)
            T = T + per_problem(1 - inner(T, unit), G) * unit
        return per_problem(best * size, G)

    def quick_duals(self, G: Array) -> Array:
        return self._dual_bound(G, accuracy=0.02, steps=20)
