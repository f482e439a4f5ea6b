"""Penalties under a constraint: symmetry, or no negative entry."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

from tenreg.numerics.arrays import Axes
from tenreg.penalties.axes import Names, positions
from tenreg.penalties.base import Penalty
from tenreg.penalties.cone import Cone
from tenreg.penalties.confined import confined
from tenreg.penalties.latent import Latent, Lifted
from tenreg.penalties.sums import Summable


@dataclass(frozen=True, eq=False, repr=False)
class Constrained(Penalty):
    """A `penalty` on the tensors that meet a constraint, and infinite on all others."""

    penalty: Penalty

    def __post_init__(self) -> None:
        super().__post_init__()
        name = type(self).__name__
        if not isinstance(self.penalty, Penalty):
            raise ValueError(
                f"{name} takes a penalty, as in {name}(L1()); got {self.penalty!r}. For the "
                "constraint alone, or with a ridge, fit that with alpha=0."
            )
        if not isinstance(self.penalty, Summable | Latent | Constrained):
            raise ValueError(f"{self.penalty!r} cannot be put under a constraint.")

    @abstractmethod
    def narrowed(self, cone: Cone, shape: Axes, names: Names) -> Cone:
        """Return the part of a cone that meets this constraint."""

    def resolve(self, shape: Axes, names: Names = None) -> Penalty:
        cone, inner = self.narrowed(Cone(), shape, names), self.penalty
        while isinstance(inner, Constrained):
            cone, inner = inner.narrowed(cone, shape, names), inner.penalty
        norm = inner.resolve(shape, names)
        return norm.under(cone) if isinstance(norm, Lifted) else confined(norm, cone, shape)

    values = duals = shrink = Penalty.unresolved

    def low_rank(self) -> Any:
        return self.penalty.low_rank()

    def __mul__(self, factor: float) -> Penalty:
        name = type(self).__name__
        raise ValueError(f"{self!r} cannot be part of a sum; write {name}(P + Q) instead.")

    __rmul__ = __mul__


@dataclass(frozen=True, eq=False, repr=False)
class Symmetric(Constrained):
    """A penalty on the tensors that do not change when two axes are swapped, as in a connectome.

    Parameters
    ----------
    penalty : Penalty
        Any but `TensorNuclear` and `PairwiseNuclear`. It counts both copies of an edge.
    axes : pair of axes, default (0, 1)
    """

    axes: Any = (0, 1)

    def narrowed(self, cone: Cone, shape: Axes, names: Names) -> Cone:
        axes = positions(self.axes, len(shape), names)
        if len(axes) != 2 or shape[axes[0]] != shape[axes[1]]:
            raise ValueError(
                f"Symmetric needs two axes of equal length, but axes={self.axes!r} have the "
                f"lengths {[shape[axis] for axis in axes]}."
            )
        if any(axis in pair for pair in cone.pairs for axis in axes):
            raise ValueError("An axis can be symmetric with only one other.")
        return replace(cone, pairs=(*cone.pairs, (min(axes), max(axes))))

    def __repr__(self) -> str:
        axes = "" if self.axes == (0, 1) else f", axes={self.axes!r}"
        return f"Symmetric({self.penalty!r}{axes})"


@dataclass(frozen=True, eq=False, repr=False)
class NonNegative(Constrained):
    """A penalty on the tensors that have no negative entry.

    Parameters
    ----------
    penalty : Penalty
        Any but `TensorNuclear` and `PairwiseNuclear`.
    """

    def narrowed(self, cone: Cone, shape: Axes, names: Names) -> Cone:
        return replace(cone, is_signed=False)

    def __repr__(self) -> str:
        return f"NonNegative({self.penalty!r})"
