"""Turning the axes and weights that users write into positions and arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tenreg.numerics.arrays import Axes

type Axis = int | str
type AxisSpec = Axis | Sequence[Axis]
# In a mapping, one name may stand for several axes.
type Names = Sequence[str] | Mapping[str, Axes] | None


def listed(spec: AxisSpec) -> tuple[Axis, ...]:
    """Return one axis or several as a tuple."""
    return tuple(spec) if isinstance(spec, Sequence) and not isinstance(spec, str) else (spec,)


def positions(spec: AxisSpec, ndim: int, names: Names = None) -> Axes:
    """Return the positions of the axes in `spec`, in the order given."""
    found = tuple(at for axis in listed(spec) for at in _named(axis, ndim, names))
    if len(set(found)) < len(found):
        raise ValueError(f"The axes {spec!r} name the same axis twice.")
    return found


def _named(axis: Axis, ndim: int, names: Names) -> Axes:
    if isinstance(axis, str):
        if not names:
            raise ValueError(f"The data has no axis names, so give axis {axis!r} by position.")
        if axis not in names:
            raise ValueError(f"There is no axis {axis!r}; the axes are {list(names)}.")
        return names[axis] if isinstance(names, Mapping) else (list(names).index(axis),)
    if isinstance(axis, bool) or not isinstance(axis, int | np.integer):
        raise ValueError(f"An axis is a position or a name, not {axis!r}.")
    if not -ndim <= axis < ndim:
        raise ValueError(
            f"Axis {axis} is out of range for coefficients with {ndim} axes "
            "(axis numbers leave out the sample axis)."
        )
    return (int(axis) % ndim,)


def others(axes: Axes, ndim: int) -> Axes:
    """Return the axes not in `axes`."""
    return tuple(axis for axis in range(ndim) if axis not in axes)


def in_batch(axes: Axes) -> Axes:
    """Return the same axes in an array that has a leading axis of problems."""
    return tuple(axis + 1 for axis in axes)


def frozen_weights(weights: Any) -> np.ndarray:
    """Return a read-only copy of penalty weights, checked."""
    array = np.array(weights, dtype=float)
    if not np.all(np.isfinite(array)) or np.any(array < 0):
        raise ValueError("Penalty weights must be finite and not negative.")
    array.flags.writeable = False
    return array


def block_weights(weights: np.ndarray | None, per: Axes, shape: Axes) -> np.ndarray | None:
    """Arrange one weight per index of the axes `per` to broadcast against `shape`."""
    if weights is None:
        return None
    wanted = tuple(shape[axis] for axis in per)
    kept = tuple(size if axis in per else 1 for axis, size in enumerate(shape))
    if weights.shape == kept and weights.shape != wanted:
        return weights
    if weights.ndim == 1 and weights.size == np.prod(wanted):
        weights = weights.reshape(wanted)
    try:
        spread = np.broadcast_to(weights, wanted)
    except ValueError:
        raise ValueError(
            f"The penalty needs weights of shape {wanted}, one per block, not {weights.shape}."
        ) from None
    return spread.transpose(np.argsort(per).tolist()).reshape(kept)
