"""The penalties worth trying on a coefficient tensor of a given shape."""

from functools import partial
from itertools import combinations
from math import prod
from typing import Any

from tenreg.numerics.arrays import Axes
from tenreg.penalties import (
    L1,
    Group,
    Latent,
    Nuclear,
    OverlappedNuclear,
    PairwiseNuclear,
    Penalty,
    Symmetric,
    TensorNuclear,
)
from tenreg.penalties.axes import Names
from tenreg.penalties.cone import Pairs

# Beyond this order, only the most natural of the many subsets of axes are tried.
FULLY_SEARCHED_ORDER = 4


def _named(group: Axes, names: Names) -> Any:
    spec = tuple(list(names)[axis] if names else axis for axis in group)
    return spec[0] if len(spec) == 1 else spec


def symmetric(penalty: Penalty, mirrors: Pairs, names: Names) -> Penalty:
    """Return a penalty under symmetry in each of some pairs of axes."""
    for pair in mirrors:
        penalty = Symmetric(penalty, _named(pair, names))
    return penalty


def candidate_families(
    covariates: Axes, responses: Axes, names: Names, mirrors: Pairs = ()
) -> list[list[Penalty]]:
    """Return one list per kind of structure, of that structure along different axes.

    If the data is symmetric in the pairs of axes `mirrors`, so is every structure.
    """
    shape = covariates + responses
    axes = tuple(axis for axis, size in enumerate(shape) if size > 1)
    inputs = tuple(axis for axis in axes if axis < len(covariates))

    named = partial(_named, names=names)

    def rest(group: Axes) -> Axes:
        return tuple(axis for axis in axes if axis not in group)

    def is_whole(group: Axes) -> bool:
        return all((first in group) == (second in group) for first, second in mirrors)

    def proper(groups: list[Axes]) -> list[Axes]:
        return [
            group for group in dict.fromkeys(groups) if group and rest(group) and is_whole(group)
        ]

    singles: list[Axes] = [(axis,) for axis in axes]
    pairs = list(combinations(axes if len(axes) <= FULLY_SEARCHED_ORDER else inputs[:3], 2))
    slices = proper(singles)
    fibers = [group for group in proper([*map(rest, singles), inputs]) if group not in slices]
    sides = proper([*singles, inputs, *pairs])
    unfoldings = [rows for at, rows in enumerate(sides) if rest(rows) not in sides[:at]]
    families: list[list[Penalty]] = [[L1()], [Nuclear(rows=named(rows)) for rows in unfoldings]]
    groups = [slices, fibers] if len(axes) > 2 else [[group] for group in slices]
    families += [[Group(per=named(per)) for per in family] for family in groups]
    if len(axes) > 2:
        # The singular values of hundreds of tiny slices cost much and say little.
        size = prod(shape)
        wide = [(a, b) for a, b in pairs if (shape[a] * shape[b]) ** 2 >= min(size, 10**4)]
        tucker = OverlappedNuclear(axes=None if len(axes) == len(shape) else named(axes))
        wide = list(filter(is_whole, wide))
        families.append([Nuclear(rows=named((rows,)), cols=named((cols,))) for rows, cols in wide])
        others = [PairwiseNuclear(weights="balanced"), tucker, TensorNuclear()]
        families += [[own] for own in others if own is tucker or not mirrors]
    for pair in mirrors:
        # Hubs: a few whole nodes, each a row and a column.
        families.append([Latent(*(Group(per=named((axis,))) for axis in pair))])
        families += [[Nuclear(rows=named(pair[:1]))]] * (pair == axes)
    return [[symmetric(own, mirrors, names) for own in family] for family in families]
