"""What every penalty offers: to users, and to the solvers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from tenreg.numerics.arrays import (
    Array,
    Axes,
    is_device_array,
    largest,
    like,
    namespace,
    total,
)
from tenreg.penalties.axes import Names, frozen_weights, in_batch, others
from tenreg.penalties.structure import Structure
from tenreg.penalties.ties import Ties


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Penalty(ABC):
    """A norm on coefficient tensors, as an immutable value.

    Users call ``penalty(T)``, `prox` and `dual_norm`. Solvers first `resolve` the penalty against
    a shape, then call `values`, `duals` and `shrink` on batches: arrays whose first axis runs
    over problems. Results per block keep every axis, with length one inside a block.
    """

    #: Whether `duals` never understates the dual norm, so that a duality gap is a proof.
    certified: ClassVar[bool] = True
    #: Whether the norm is minimised over rank-one terms instead of by proximal steps.
    atomic: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name == "weights" and not isinstance(value, str | None):
                object.__setattr__(self, field.name, frozen_weights(value))
            elif isinstance(value, list | range | np.ndarray):
                object.__setattr__(self, field.name, tuple(value))

    def __call__(self, T: Any) -> float:
        """Return the norm of `T`."""
        batch, penalty = self._as_batch(T)
        return float(total(penalty.values(batch))[0])

    def prox(self, T: Any, step: float = 1.0) -> Array:
        """Return the minimiser of ``|A - T|^2 / 2 + step * R(A)``."""
        if not step >= 0:
            raise ValueError(f"step must not be negative, but is {step}.")
        batch, penalty = self._as_batch(T)
        return penalty.shrink(batch, like(np.full((1,) * batch.ndim, step), batch))[0, ...]

    def dual_norm(self, G: Any) -> float:
        """Return the largest ``<G, T>`` with ``R(T) <= 1``."""
        batch, penalty = self._as_batch(G)
        null, cone = penalty.null_space(tuple(batch.shape[1:])), penalty.constraint()
        if null is not None:
            along, size = null.means(batch), null.means(abs(batch))
            along = along if cone and not cone.is_signed else np.abs(along)
            if np.any(along > 1e-9 * size):
                return np.inf
        return float(largest(penalty.duals(batch))[0])

    def _as_batch(self, T: Any) -> tuple[Array, Penalty]:
        names = getattr(T, "dims", None)
        T = T if is_device_array(T) else np.asarray(T, dtype=float)
        xp = namespace(T)
        if not xp.all(xp.isfinite(T)):
            raise ValueError("A penalty needs a tensor without NaN or infinity.")
        return T[None, ...], self.resolve(tuple(T.shape), names)

    @abstractmethod
    def resolve(self, shape: Axes, names: Names = None) -> Penalty:
        """Return the penalty with its axes as positions, checked against `shape`."""

    @abstractmethod
    def values(self, T: Array) -> Array:
        """Return each block's share of the norm."""

    @abstractmethod
    def duals(self, G: Array) -> Array:
        """Return each block's dual norm, leaving out entries that are not penalized."""

    @abstractmethod
    def shrink(self, T: Array, step: Array) -> Array:
        """Apply the proximal map. `step` may differ between problems and between blocks."""

    def unresolved(self, *arguments: Any, **named: Any) -> Array:
        """Stand in for the three methods above, if `resolve` returns another kind of penalty."""
        raise TypeError(f"Resolve {self!r} against a shape first.")

    @property
    def has_shrink_root(self) -> bool:
        """Whether it has `shrink_root`, which lets Newton's method minimise it."""
        return False

    def shrink_root(self, T: np.ndarray, step: float, directions: np.ndarray) -> np.ndarray:
        """Return a Z with ``Z Z' = D J D'``, for the derivative J of `shrink` at a batch of one.

        D has a row for each of the `directions`.
        """
        raise NotImplementedError

    @property
    def has_plateaus(self) -> bool:
        """Whether it has `on_pieces`, and its proximal map gives few `ties`."""
        return False

    def on_pieces(self, pieces: Ties) -> Penalty:
        """Return the norm of the tensors in that space, in its orthonormal coordinates."""
        raise NotImplementedError

    def duals_beyond(self, G: Array, alpha: Array) -> Array:
        """Bound `duals` from above, tightly only where they come near `alpha`."""
        return self.duals(G)

    def quick_duals(self, G: Array) -> Array:
        """Estimate `duals` to a few percent, for grids and simulations."""
        return self.duals(G)

    def quick_shrink(self, T: Array, step: Array) -> Array:
        """Estimate `shrink`, for screening."""
        return self.shrink(T, step)

    @property
    def is_absolute(self) -> bool:
        """Whether the norm is known to depend on the absolute values of the entries alone."""
        return False

    @property
    def is_euclidean(self) -> bool:
        """Whether the proximal map only rescales each block."""
        return False

    def block_axes(self, ndim: int) -> Axes:
        """Return the axes whose indices name the blocks that the norm sums over."""
        return ()

    def selection_axes(self, ndim: int) -> Axes:
        """Return the axes whose indices name the smallest blocks that the norm sets to zero."""
        return self.block_axes(ndim)

    def within_block(self, T: Array) -> Axes:
        """Return the axes of the batch `T` that one block spans."""
        return in_batch(others(self.block_axes(T.ndim - 1), T.ndim - 1))

    def terms(self, ndim: int) -> tuple[Penalty, ...]:
        """Return norms with cheap proximal maps that add up to this one."""
        return (self,)

    def unpenalized(self, shape: Axes) -> np.ndarray | None:
        """Return which entries the norm ignores, or None if there are none."""
        return None

    def null_space(self, shape: Axes) -> Ties | None:
        """Return the tensors that can be added without changing the norm, or None."""
        ignored = self.unpenalized(shape)
        return None if ignored is None else Ties.apart(ignored)

    def ties(self, T: np.ndarray) -> Ties | None:
        """Return which entries of one tensor a refit keeps equal, or None if it ties none."""
        return None

    def constraint(self) -> Any:
        """Return the `Cone` outside which the norm is infinite, or None."""
        return None

    def unconstrained(self) -> Penalty | None:
        """Return the norm without its constraint, if that is a symmetry which the norm shares."""
        return None

    def lifted(self) -> Penalty | None:
        """Return the norm of parts that add up to T, along a new first axis, if it has parts."""
        return None

    def masked(self, present: np.ndarray) -> Penalty:
        """Return the penalty for coefficients of which only the `present` ones exist."""
        return self

    def even_axes(self) -> Axes:
        """Return the axes along which scales that vary would destroy the structure."""
        return ()

    def moves(self, T: np.ndarray, atoms: np.ndarray | None, room: int) -> np.ndarray | None:
        """Return tensors that span the ways a refit can move `T`; None if more than `room`."""
        family, ties = self.low_rank(), self.ties(T) or Ties.apart(T != 0)
        if family is None:
            return ties.spread(np.eye(ties.count)) if ties.count <= room else None
        tangent = family.tangent(T, atoms, room) if T.any() else np.zeros((1, *T.shape))
        return None if tangent is None else ties.project(tangent)

    def map_weights(self, change: Callable[[np.ndarray], np.ndarray]) -> Penalty:
        """Return the penalty with `change` applied to its arrays of block weights."""
        return self

    def low_rank(self) -> Any:
        """Return the `LowRank` family that the norm favours, or None if it favours zeros."""
        return None

    def subspace(self, shape: Axes) -> Any:
        """Return the `Subspace` outside which the norm is infinite, or None."""
        return None

    def structure(self, T: np.ndarray, atoms: np.ndarray | None = None) -> Structure:
        """Describe one tensor. `atoms` are its rank-one terms, if a solver kept them."""
        axes = self.selection_axes(T.ndim)
        return Structure("sparse", axes, np.asarray(np.any(T != 0, axis=others(axes, T.ndim))))

    def blend(self, convex: Any, refitted: Any, fraction: float, shape: Axes) -> Any:
        """Return the solver's state a `fraction` of the way from a fit to its refit."""
        return convex

    def atoms(self, state: Any, scales: np.ndarray) -> np.ndarray | None:
        """Return the rank-one terms that a solver's state holds, times the rank-one `scales`."""
        return None

    # The next four serve `tenreg.theory` alone, so a new penalty may leave them out. A sum of
    # `terms` needs none: its facts follow from theirs.

    def width_bound(self, shape: Axes) -> float:
        """Bound from above the mean dual norm of a standard Gaussian tensor."""
        raise NotImplementedError(f"No bound on the Gaussian width of {self!r} is known.")

    def compatibility(self, T: np.ndarray) -> float:
        """Bound ``R(D)^2 / |D|^2`` from above, for D orthogonal to the complement in `split`."""
        raise NotImplementedError(f"No compatibility constant of {self!r} is known.")

    def split(self, T: np.ndarray, D: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Project `D` on the model, the tensors structured as `T` is, and on its complement."""
        raise NotImplementedError(f"No subspaces over which {self!r} decomposes are known.")

    def decomposability(self, ndim: int) -> float:
        """Return a c with ``R(model + complement) >= R(model) + c R(complement)`` in `split`."""
        raise NotImplementedError(f"No decomposability constant of {self!r} is known.")

    def __add__(self, other: Penalty) -> Penalty:
        return self * 1.0 if isinstance(other, Penalty) else NotImplemented

    def __mul__(self, factor: float) -> Penalty:
        raise ValueError(f"{self!r} cannot be part of a sum; alpha sets its strength.")

    __rmul__ = __mul__
    # Makes NumPy scalars defer to __rmul__.
    __array_ufunc__: ClassVar[None] = None

    def _key(self) -> tuple[Any, ...]:
        values = (getattr(self, field.name) for field in fields(self))
        return type(self), *(
            (value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value
            for value in values
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Penalty) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __repr__(self) -> str:
        shown = []
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, np.ndarray):
                text = value.tolist() if value.size <= 8 else f"<array {value.shape}>"
                shown.append(f"{field.name}={text}")
            elif value != field.default:
                shown.append(f"{field.name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"


class Resolved(Penalty):
    """A penalty that only `resolve` makes, for one shape."""

    def __post_init__(self) -> None:
        """Keep the fields as they are: no user wrote them."""

    def resolve(self, shape: Axes, names: Names = None) -> Self:
        return self
