"""The penalties worth trying on a coefficient tensor of a given shape."""

from itertools import combinations
from math import prod
from typing import Any

from tenreg.numerics.arrays import Axes
from tenreg.penalties import (
    L1,
    Group,
    Nuclear,
    OverlappedNuclear,
    PairwiseNuclear,
    Penalty,
    TensorNuclear,
)
from tenreg.penalties.axes import Names

# Beyond this order, only the most natural of the many subsets of axes are tried.
FULLY_SEARCHED_ORDER = 4


def candidate_penalties(covariates: Axes, responses: Axes, names: Names) -> list[Penalty | None]:
    """Return plain ridge, then sparse penalties, then low-rank ones."""
    shape = covariates + responses
    axes = tuple(axis for axis, size in enumerate(shape) if size > 1)
    inputs = tuple(axis for axis in axes if axis < len(covariates))

    def named(group: Axes) -> Any:
        spec = tuple(names[axis] if names else axis for axis in group)
        return spec[0] if len(spec) == 1 else spec

    def rest(group: Axes) -> Axes:
        return tuple(axis for axis in axes if axis not in group)

    def proper(groups: list[Axes]) -> list[Axes]:
        return [group for group in dict.fromkeys(groups) if group and rest(group)]

    singles = [(axis,) for axis in axes]
    pairs = list(combinations(axes if len(axes) <= FULLY_SEARCHED_ORDER else inputs[:3], 2))
    groups = proper([*singles, *map(rest, singles), inputs])
    sides = proper([*singles, inputs, *pairs])
    unfoldings = [rows for at, rows in enumerate(sides) if rest(rows) not in sides[:at]]
    penalties: list[Penalty | None] = [None, L1(), *(Group(per=named(per)) for per in groups)]
    penalties += [Nuclear(rows=named(rows)) for rows in unfoldings]
    if len(axes) > 2:
        # The singular values of thousands of tiny slices cost much and say little.
        slices = [pair for pair in pairs if prod(shape[axis] for axis in rest(pair)) <= 1000]
        penalties += [Nuclear(rows=named((rows,)), cols=named((cols,))) for rows, cols in slices]
        overlapped = OverlappedNuclear(axes=None if len(axes) == len(shape) else named(axes))
        penalties += [PairwiseNuclear(weights="balanced"), overlapped, TensorNuclear()]
    return penalties
