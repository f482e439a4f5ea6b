"""Operations that run on NumPy and on any other Array API library."""

import sys
from collections.abc import Sequence
from math import prod
from string import ascii_letters
from typing import Any

import numpy as np

type Array = Any
type Axes = tuple[int, ...]


def namespace(array: Array) -> Any:
    """Return the Array API namespace of `array`."""
    if isinstance(array, np.ndarray | np.generic):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def is_from(library: str, name: str, value: Any) -> bool:
    """Say whether `value` is of a library's class of that name, without importing the library."""
    return library in sys.modules and isinstance(value, getattr(sys.modules[library], name))


def is_device_array(array: Any) -> bool:
    """Say whether `array` belongs to an in-memory array library other than NumPy."""
    return not isinstance(array, np.ndarray | np.generic) and hasattr(array, "__dlpack_device__")


def like(values: Any, reference: Array) -> Array:
    """Return `values` with the library, device and precision of `reference`."""
    if isinstance(reference, np.ndarray):
        return np.asarray(
            to_numpy(values) if is_device_array(values) else values, dtype=reference.dtype
        )
    if isinstance(values, np.ndarray):
        values = np.require(values, float, ["C", "W"])
    return namespace(reference).asarray(values, dtype=reference.dtype, device=reference.device)


def to_numpy(array: Any) -> np.ndarray:
    """Return `array` in host memory."""
    if type(array) is np.ndarray or not is_device_array(array):
        return np.asarray(array)
    return np.from_dlpack(array.detach().cpu() if hasattr(array, "cpu") else array)


def unmasked(array: Any) -> np.ndarray:
    """Return an array in host memory, with NaN for what it masks. A lazy one is computed."""
    if is_device_array(array):
        return to_numpy(array)
    array = array.compute() if hasattr(array, "compute") else np.asanyarray(array)
    if not np.ma.is_masked(array):
        return np.asarray(array)
    kind = np.promote_types(array.dtype, np.float32) if array.dtype.kind in "biuf" else object
    return array.astype(kind).filled(np.nan)


def is_single(array: Array) -> bool:
    """Say whether `array` holds 32-bit floats."""
    return bool(array.dtype == namespace(array).float32)


def to_double(array: Array) -> Array:
    """Return `array` in float64, copying only if needed."""
    xp = namespace(array)
    return xp.astype(array, xp.float64, copy=False)


def has_double(array: Array) -> bool:
    """Say whether the device of `array` computes in float64."""
    try:
        return not is_single(to_double(array[(slice(1),) * array.ndim]))
    except TypeError:
        return False


def take(array: Array, index: np.ndarray, axis: int = 0) -> Array:
    """Select positions along an axis with an index held on the host."""
    if isinstance(array, np.ndarray):
        # ndarray.take would first copy all of an array that is not contiguous.
        whole = array.flags.c_contiguous
        return array.take(index, axis) if whole else array[(slice(None),) * axis + (index,)]
    xp = namespace(array)
    return xp.take(array, xp.asarray(index, device=array.device), axis=axis)


def per_problem(values: np.ndarray, batch: Array) -> Array:
    """Shape one host number per problem so that it broadcasts against `batch`."""
    return like(values.reshape((-1,) + (1,) * (batch.ndim - 1)), batch)


def inner(left: Array, right: Array) -> np.ndarray:
    """Return each problem's inner product, on the host in float64."""
    xp, flat = namespace(left), (left.shape[0], -1)
    if xp is np:
        return np.vecdot(left.reshape(flat), right.reshape(flat)).astype(float)
    return to_numpy(xp.vecdot(xp.reshape(left, flat), xp.reshape(right, flat))).astype(float)


def total(batch: Array) -> np.ndarray:
    """Return each problem's sum, on the host in float64."""
    return to_numpy(batch).reshape(batch.shape[0], -1).sum(axis=1, dtype=float)


def largest(batch: Array) -> np.ndarray:
    """Return each problem's largest entry, on the host in float64."""
    return to_numpy(batch).reshape(batch.shape[0], -1).max(axis=1).astype(float)


def sum_squares(array: Array, axes: Axes) -> Array:
    """Sum the squares over `axes`, which stay with length one."""
    if not isinstance(array, np.ndarray):
        return namespace(array).sum(array * array, axis=axes, keepdims=True) if axes else array**2
    # einsum needs no temporary and is several times faster than sum on short axes.
    letters = ascii_letters[: array.ndim]
    kept = "".join(letter for axis, letter in enumerate(letters) if axis not in axes)
    shape = [1 if axis in axes else size for axis, size in enumerate(array.shape)]
    return np.einsum(f"{letters},{letters}->{kept}", array, array).reshape(shape)


def at_least(array: Array, floor: float) -> Array:
    """Return the entrywise maximum of `array` and a number."""
    return namespace(array).maximum(array, like(floor, array))


def divide(top: Array, bottom: Array) -> Array:
    """Divide by a non-negative array, giving zero where it is zero."""
    xp = namespace(bottom)
    return top / xp.where(bottom > 0, bottom, like(np.inf, bottom))


def merge_axes(array: Array, groups: Sequence[Axes]) -> Array:
    """Make one axis of each group of axes. The groups list every axis once."""
    xp = namespace(array)
    moved = xp.permute_dims(array, sum(groups, ()))
    sizes = tuple(prod(array.shape[axis] for axis in group) for group in groups)
    return xp.reshape(moved, sizes)


def split_axes(merged: Array, groups: Sequence[Axes], shape: Sequence[int]) -> Array:
    """Undo `merge_axes` for an array that had `shape`."""
    xp, order = namespace(merged), sum(groups, ())
    moved = xp.reshape(merged, tuple(shape[axis] for axis in order))
    return xp.permute_dims(moved, tuple(order.index(axis) for axis in range(len(order))))
