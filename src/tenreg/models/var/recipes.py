"""Penalties for autoregressions: the presets, their weights, and what ``"auto"`` tries."""

from contextlib import suppress
from dataclasses import dataclass, fields, replace
from itertools import product
from math import isqrt, prod
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from tenreg.numerics.arrays import Axes
from tenreg.penalties import L1, Group, Hierarchical, Nuclear, Penalty
from tenreg.penalties.block import BlockPenalty
from tenreg.problem.dataset import Choice
from tenreg.selection.options import is_auto, listed

AXES = ("lag", "source", "target")
PRESETS: dict[str, Penalty] = {
    "entries": L1(),
    "lags": Group(per="lag"),
    "pairs": Group(per=("source", "target")),
    "low_rank": Nuclear(rows="source", cols="target"),
    "hierarchical": Hierarchical(along="lag"),
}
# Presets for series that are arranged along axes, and the weight for each index that a link's
# two ends have in common.
GRID_PRESETS, SHARED_WEIGHT = ("shared_axes", "kronecker"), 0.35
NAMES = [*PRESETS, *GRID_PRESETS]
# The share of a series' variance that the others' last values are expected to explain. As a
# Gaussian prior, it amounts to a ridge of series / (rows * share).
CROSS_SHARE = 0.3


class Grid(NamedTuple):
    """The axes that series are arranged along. If `is_flat`, they came as a table's columns."""

    dims: tuple[str, ...]
    sizes: Axes
    is_flat: bool

    def names(self) -> dict[str, Axes]:
        """Return the axes of the coefficients by name."""
        count = len(self.dims)
        sides = {"source": range(1, 1 + count), "target": range(1 + count, 1 + 2 * count)}
        names: dict[str, Axes] = {"lag": (0,)}
        for side, axes in sides.items():
            names[side] = tuple(axes)
            names |= {f"{side}_{dim}": (at,) for dim, at in zip(self.dims, axes, strict=True)}
        return names

    def preset(self, name: str) -> Penalty:
        """Return one of the `GRID_PRESETS`."""
        count = len(self.dims)
        if name == "kronecker":
            return Nuclear(rows=(0, 1, 1 + count))
        indices = np.indices(2 * self.sizes, sparse=True)
        shared = sum(indices[at] == indices[count + at] for at in range(count))
        return L1(weights=SHARED_WEIGHT**shared)


@dataclass(frozen=True)
class Recipe:
    """A penalty with its weights and ridge. `SparseVAR` documents the fields."""

    penalty: str | Penalty
    own_weight: float = 1.0
    lag_decay: float = 0.0
    ridge: float = 0.0

    def __str__(self) -> str:
        changed = (f for f in fields(self)[1:] if getattr(self, f.name) != f.default)
        settings = (f"{field.name} {getattr(self, field.name):.3g}" for field in changed)
        return ", ".join([str(self.penalty), *settings])

    def norm(self, shape: Axes, grid: Grid | None) -> tuple[Axes, Penalty]:
        """Return the shape in which the penalty sees the coefficients, and it without weights."""
        penalty = self.penalty
        if isinstance(penalty, str):
            if penalty in PRESETS:
                return shape, PRESETS[penalty].resolve(shape, AXES)
            if grid is None:
                raise ValueError(
                    f"penalty={penalty!r} needs series that are arranged along two axes or more."
                )
            penalty, grid = grid.preset(penalty), grid._replace(is_flat=False)
        if grid is None:
            return shape, penalty.resolve(shape, AXES)
        if grid.is_flat:
            with suppress(ValueError):
                return shape, penalty.resolve(shape, AXES)
        shape = shape[0], *grid.sizes, *grid.sizes
        return shape, penalty.resolve(shape, grid.names())

    def choice(
        self, shape: Axes, norm: Penalty, standardize: bool, loadings: np.ndarray | None
    ) -> Choice:
        """Return the solver's settings, given the results of `norm`. `loadings` act on a lasso."""
        factors = loadings.reshape(shape) if loadings is not None and isinstance(norm, L1) else 1.0
        if self.own_weight == 1 and self.lag_decay == 0 and np.ndim(factors) == 0:
            return Choice(norm, self.ridge, standardize)
        if not isinstance(norm, BlockPenalty):
            raise ValueError(
                f"own_weight and lag_decay do not apply to {self.penalty!r}; "
                "give its terms their own weights."
            )
        by_lag = np.arange(1.0, shape[0] + 1).reshape(-1, *[1] * len(shape[1:])) ** self.lag_decay
        is_own = np.eye(isqrt(prod(shape[1:])), dtype=bool).reshape(1, *shape[1:])
        by_pair, blocks = np.where(is_own, self.own_weight, 1.0), set(norm.block_axes(len(shape)))
        by_links = blocks >= set(range(1, len(shape)))
        weights = (by_lag if 0 in blocks else 1.0) * (by_pair if by_links else 1.0) * factors
        spread = np.ones([size if axis in blocks else 1 for axis, size in enumerate(shape)])
        ridge = self.ridge and self.ridge * (by_lag * by_pair * factors) ** 2
        own = spread if norm.weights is None else norm.weights
        return Choice(replace(norm, weights=own * weights), ridge, standardize)


def candidates(
    penalty: Any, overrides: dict[str, Any], ridge_unit: float, limit: int, grid: Grid | None
) -> list[Recipe]:
    """Return the recipes that the settings ask for; at most `limit` of the automatic ones."""
    if is_auto(penalty):
        recipes = _automatic(ridge_unit / CROSS_SHARE, grid)[: limit + 2 * bool(grid and limit > 1)]
    else:
        recipes = [Recipe(_checked_penalty(one)) for one in listed(penalty, "penalty")]
    given = {
        name: [_checked_strength(name, one) for one in listed(value, name)]
        for name, value in overrides.items()
        if not is_auto(value)
    }
    changes: list[dict[str, Any]] = [
        dict(zip(given, values, strict=True)) for values in product(*given.values())
    ]
    return list(dict.fromkeys(replace(one, **change) for one in recipes for change in changes))


def _automatic(ridge: float, grid: Grid | None) -> list[Recipe]:
    """List recipes by how often they serve, since large panels try only the first few."""
    along_axes = [Recipe("shared_axes", lag_decay=1.0), Recipe("kronecker")]
    return [
        # The first settles the lags, so it must let late ones in.
        Recipe("entries", own_weight=0.1, lag_decay=0.75),
        *(along_axes if grid else []),
        Recipe("entries", own_weight=0.03, lag_decay=2.0, ridge=ridge),
        Recipe("entries", own_weight=0.03, lag_decay=2.0),
        Recipe("pairs", own_weight=0.2),
        Recipe("hierarchical", own_weight=0.2),
        Recipe("entries"),
        Recipe("low_rank"),
        Recipe("lags"),
    ]


def _checked_penalty(penalty: Any) -> str | Penalty:
    if isinstance(penalty, Penalty) or (isinstance(penalty, str) and penalty in NAMES):
        return penalty
    raise ValueError(
        f"penalty must be 'auto', one of {NAMES}, or a penalty such as L1(); got {penalty!r}."
    )


def _checked_strength(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise ValueError(f"{name} must be 'auto', a number >= 0 or a list of them; got {value!r}.")
    return float(value)
