"""Coefficients that are a sum of parts, each with a structure of its own."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tenreg.interruption import checkpoint
from tenreg.numerics.arrays import Array, Axes, divide, inner, namespace, per_problem, total
from tenreg.penalties.axes import Names
from tenreg.penalties.base import Penalty, Resolved
from tenreg.penalties.cone import Cone, barrier
from tenreg.penalties.confined import confined, is_mirror_image, without_traces
from tenreg.penalties.overlap import settle
from tenreg.penalties.stacked import Stacked
from tenreg.penalties.structure import Structure
from tenreg.penalties.sums import Summable
from tenreg.penalties.ties import Ties

MOST_STEPS, QUICK_STEPS = 5000, 8


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Latent(Penalty):
    """The least ``P(A) + Q(B) + ...`` with ``A + B + ... = T``: each part has one structure.

    ``Latent(0.3 * L1(), Nuclear(rows=0))`` is sparse plus low rank. One `Nuclear` for each
    unfolding gives the latent Tucker norm. `dual_norm` is exact; the norm and `prox` are iterative.

    Parameters
    ----------
    *parts : Penalty
        Two or more, of the kinds that can be part of a sum. Their multiples set their prices.
    """

    parts: tuple[Penalty, ...]

    def __init__(self, *parts: Penalty) -> None:
        if len(parts) < 2 or not all(isinstance(part, Penalty) for part in parts):
            raise ValueError(
                "Latent takes two or more penalties, as in Latent(0.3 * L1(), Nuclear(rows=0)); "
                f"got {list(parts)}."
            )
        for part in parts:
            if not isinstance(part, Summable):
                raise ValueError(
                    f"{part!r} cannot be a part of Latent. A constraint goes around the whole."
                )
        object.__setattr__(self, "parts", parts)

    def resolve(self, shape: Axes, names: Names = None) -> Lifted:
        parts = tuple(part.resolve(shape, names) for part in self.parts)
        if sum(part.null_space(shape) is not None for part in parts) > 1:
            raise ValueError(
                f"Only one part of {self!r} may leave something unpenalized. Add a small multiple "
                "of L1() to the others."
            )
        return Lifted(stack=Stacked(parts=parts, shape=shape), present=np.ones(shape, bool))

    values = duals = shrink = Penalty.unresolved

    def low_rank(self) -> Any:
        return next(filter(None, (part.low_rank() for part in self.parts)), None)

    def __repr__(self) -> str:
        return f"Latent({', '.join(map(repr, self.parts))})"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Lifted(Resolved):
    """A resolved `Latent`, on a `cone` if there is one. Solvers work on its `lifted` norm.

    Their states, and so a fit's `atoms`, are the parts. `inner` is the cone as it acts on those.
    """

    stack: Stacked
    present: np.ndarray
    cone: Cone | None = None
    inner: Cone | None = None

    def under(self, cone: Cone) -> Lifted:
        """Return the penalty on a cone."""
        parts, shape, images = self.stack.parts, self.stack.shape, []
        for which in range(len(cone.pairs)):
            alike = [[is_mirror_image(a, b, shape, cone, which) for b in parts] for a in parts]
            is_matched = np.all(np.sum(alike, axis=1) == 1)
            images.append(tuple(np.argmax(alike, axis=1).tolist()) if is_matched else ())
        # If each part has its mirror image among the others, the best parts mirror one another.
        inner = replace(cone, on_sum=True)
        if cone.is_signed and all(images):
            inner = replace(cone, images=tuple(images))
        return replace(self, cone=cone, inner=inner)

    @cached_property
    def _norm(self) -> Penalty:
        shape = len(self.stack.parts), *self.stack.shape
        return confined(self.stack, self.inner, shape) if self.inner else self.stack

    def lifted(self) -> Penalty:
        return self._norm

    def _repeated(self, G: Array) -> Array:
        return namespace(G).stack([G] * len(self.stack.parts), axis=1)

    def duals(self, G: Array) -> Array:
        return self._norm.duals(self._repeated(G))[:, 0, ...]

    def quick_duals(self, G: Array) -> Array:
        return self._norm.quick_duals(self._repeated(G))[:, 0, ...]

    def _parts(self, T: Array, step: Array, steps: int = MOST_STEPS) -> Array:
        """Return the parts of the proximal map, by ADMM with a copy of them for each term."""
        xp, count, terms = namespace(T), len(self.stack.parts), self._norm.terms(T.ndim)
        parts, small = self._repeated(T / count), 1e-18 * inner(T, T)
        length = divide(0.5 * len(terms) * inner(parts, parts), total(self.stack.values(parts)))
        length = per_problem(np.where(length > 0, length, 1.0), parts)
        pull, shares = count + len(terms) * step[:, None, ...] / length, [0 * parts for _ in terms]
        for _ in range(steps):
            checkpoint()
            copies = [own.shrink(parts + s, length) for own, s in zip(terms, shares, strict=True)]
            shares = [share + parts - copy for share, copy in zip(shares, copies, strict=True)]
            mean = sum(c - s for c, s in zip(copies, shares, strict=True)) / len(terms)
            parts = mean + (T[:, None, ...] - xp.sum(mean, axis=1, keepdims=True)) / pull
            if np.all(sum(inner(parts - copy, parts - copy) for copy in copies) <= small):
                break
        return settle(terms, parts + sum(shares), length, shares)

    def total(self, parts: Array) -> Array:
        """Return the sum of each problem's parts, exactly in the cone."""
        whole = namespace(parts).sum(parts, axis=1)
        return self.cone.project(whole) if self.cone else whole

    def _decomposed(self, T: Array) -> Array:
        return self._parts(T, per_problem(np.zeros(T.shape[0]), T))

    def values(self, T: Array) -> Array:
        value = self.stack.values(self._decomposed(self.total(T[:, None, ...])))[:, 0, ...]
        return value + barrier(T, self.cone.project(T)) if self.cone else value

    def shrink(self, T: Array, step: Array) -> Array:
        if not namespace(T).any(step > 0):
            return self.total(T[:, None, ...])
        return self.total(self._parts(T, step))

    def quick_shrink(self, T: Array, step: Array) -> Array:
        return self.total(self._parts(T, step, QUICK_STEPS))

    def constraint(self) -> Cone | None:
        return self.cone

    def null_space(self, shape: Axes) -> Ties | None:
        null = self._norm.null_space((len(self.stack.parts), *shape))
        return null and Ties(null.labels.max(axis=0))

    def ties(self, T: np.ndarray) -> Ties:
        return (self.cone and self.cone.ties(T)) or Ties.apart(T != 0)

    def masked(self, present: np.ndarray) -> Self:
        stack = self.stack.masked(self.total(1.0 * present[None, None])[0] > 0)
        return replace(self, stack=stack, present=present)

    def even_axes(self) -> Axes:
        return self.stack.even_axes()

    def selection_axes(self, ndim: int) -> Axes:
        return tuple(range(ndim))

    def low_rank(self) -> Any:
        return self.stack.low_rank()

    def blend(self, convex: Any, refitted: Any, fraction: float, shape: Axes) -> Any:
        return (1 - fraction) * convex + fraction * refitted

    def atoms(self, state: Any, scales: np.ndarray) -> np.ndarray:
        return state.reshape(-1, *scales.shape) * scales

    def moves(self, T: np.ndarray, atoms: np.ndarray | None, room: int) -> np.ndarray | None:
        assert atoms is not None
        each = [
            own.moves(part, None, room) for own, part in zip(self.stack.parts, atoms, strict=True)
        ]
        known = [moves for moves in each if moves is not None]
        if len(known) < len(each) or sum(map(len, known)) > room:
            return None
        return self.ties(T).project(np.concatenate(known))

    def structure(self, T: np.ndarray, atoms: np.ndarray | None = None) -> Structure:
        parts = self._decomposed(T[None])[0] if atoms is None else atoms
        cone, axes = self.cone or Cone(), tuple(range(T.ndim))
        pairs = list(zip(self.stack.parts, parts, strict=True))
        if self.inner and self.inner.on_sum:
            pairs = [(own, without_traces(own, part)) for own, part in pairs]
        each = [cone.described(own.structure(part), part) for own, part in pairs]
        whole = Structure("latent", axes, T != 0, parts=list(parts * self.present), structures=each)
        return cone.described(whole, T)

    def __repr__(self) -> str:
        return repr(self._norm)
