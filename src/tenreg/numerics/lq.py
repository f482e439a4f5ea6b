"""l_q norms and their proximal maps."""

import numpy as np

from tenreg.numerics.arrays import (
    Array,
    Axes,
    at_least,
    divide,
    like,
    namespace,
    sum_squares,
    to_double,
)


def conjugate_exponent(q: float) -> float:
    """Return the exponent of the dual norm."""
    return 1.0 if q == np.inf else q / (q - 1)


def lq_norms(array: Array, q: float, axes: Axes) -> Array:
    """Return l_q norms over `axes`, which stay with length one."""
    xp = namespace(array)
    if not axes:
        return abs(array)
    if q == 2:
        return xp.sqrt(sum_squares(array, axes))
    peak = xp.max(abs(array), axis=axes, keepdims=True)
    if q == np.inf:
        return peak
    return peak * xp.sum(divide(abs(array), peak) ** q, axis=axes, keepdims=True) ** (1 / q)


def shrink_lq(rows: Array, q: float, levels: Array) -> Array:
    """Apply the proximal map of ``level * l_q`` to each row; `levels` is a column."""
    xp, sizes, levels = namespace(rows), to_double(abs(rows)), to_double(levels)
    if q == np.inf:
        ordered = xp.flip(xp.sort(sizes, axis=1), axis=1)
        counts = like(np.arange(1, sizes.shape[1] + 1), sizes)
        caps = xp.max((xp.cumulative_sum(ordered, axis=1) - levels) / counts, axis=1, keepdims=True)
        shrunk = xp.minimum(sizes, at_least(caps, 0.0))
    else:
        moving = (lq_norms(sizes, conjugate_exponent(q), (1,)) > levels) & (levels > 0)
        # Rows with a trivial answer solve a harmless stand-in, so that no branch sees a zero.
        scaled = xp.where(moving, divide(sizes, levels), like(2.0, sizes))
        shrunk = xp.where(moving, levels * _shrink_by_one(scaled, q), sizes * (1 - xp.sign(levels)))
    return like(shrunk, rows) * xp.sign(rows)


def _shrink_by_one(sizes: Array, q: float) -> Array:
    """Find the norm ``r`` and unit direction ``z`` of the result: ``r z + z**(q-1) = sizes``."""
    xp = namespace(sizes)
    # For q < 2 the unknown is z**(q-1) instead, which keeps the equations convex.
    power = q - 1 if q > 2 else 1 / (q - 1)
    high = lq_norms(sizes, q, (1,))
    low, radius = xp.zeros_like(high), high * (1 - 1 / lq_norms(sizes, conjugate_exponent(q), (1,)))
    for _ in range(100):
        linear, curved = (radius, like(1.0, radius)) if q > 2 else (like(1.0, radius), radius)
        root = xp.minimum(sizes / linear, (sizes / curved) ** (1 / power))
        for _ in range(60):
            bent = curved * root ** (power - 1)
            slope = linear + power * bent
            change = ((linear + bent) * root - sizes) / slope
            root = at_least(root - change, 0.0)
            if xp.all(abs(change) <= 1e-9 * root + 1e-300):
                break
        direction = root if q > 2 else root**power
        length = lq_norms(root, power + 1, (1,))
        if xp.all((abs(length - 1) <= 1e-14) | (high - low <= 1e-14 * high)):
            break
        low, high = xp.where(length > 1, radius, low), xp.where(length > 1, high, radius)
        fall = xp.sum((root / length) ** power * direction / slope, axis=1, keepdims=True)
        newton = radius + divide(length * (length - 1), fall)
        radius = xp.where(
            (newton >= low) & (newton <= high) & (newton > 0), newton, (low + high) / 2
        )
    return radius * direction
