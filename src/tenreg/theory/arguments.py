"""Checking what users pass to the theory's functions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tenreg.numerics.arrays import Axes
from tenreg.penalties import Penalty
from tenreg.penalties.axes import Names
from tenreg.penalties.sums import Sum


def checked_shape(shape: int | Sequence[int]) -> Axes:
    """Return the shape of the coefficients as a tuple."""
    sizes = np.atleast_1d(shape).tolist()
    if not sizes or not all(isinstance(size, int) and size > 0 for size in sizes):
        raise ValueError(f"shape must hold positive integers; got {shape!r}.")
    return tuple(sizes)


def checked_tensor(name: str, values: Any) -> np.ndarray:
    """Return `values` as a finite array of floats."""
    array = np.asarray(values, dtype=float)
    if not array.ndim or not array.size or not np.isfinite(array).all():
        raise ValueError(f"{name} must be an array that is not empty and has no NaN or infinity.")
    return array


def require_positive(**values: float) -> None:
    """Raise an error that names the first value which is not finite and above zero."""
    for name, value in values.items():
        if not 0 < value < np.inf:
            raise ValueError(f"{name} must be positive and finite; got {value}.")


def resolved_norm(penalty: Penalty, shape: Axes, names: Names = None) -> Penalty:
    """Resolve `penalty`, which must be a norm."""
    if not isinstance(penalty, Penalty):
        raise TypeError(f"penalty must be a Penalty, such as L1(); got {penalty!r}.")
    resolved = penalty.resolve(shape, names)
    if resolved.null_space(shape) is not None:
        raise ValueError(f"{penalty!r} leaves entries unpenalized, and the theory needs a norm.")
    return resolved


def resolved_terms(penalty: Penalty, shape: Axes, names: Names = None) -> list[Penalty]:
    """Return the terms that add up to the norm `penalty`, each resolved."""
    norm = resolved_norm(penalty, shape, names)
    # Resolving fuses a nested sum into one term for the solvers, so a sum is taken apart first.
    parts = Sum(parts=norm.parts) if isinstance(norm, Sum) else norm
    return [term.resolve(shape) for term in parts.terms(len(shape))]
