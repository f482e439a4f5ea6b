"""Penalties for autoregressions: the presets, their weights, and what ``"auto"`` tries."""

from dataclasses import dataclass, fields, replace
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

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
# The share of a series' variance that the others' last values are expected to explain. As a
# Gaussian prior, it amounts to a ridge of series / (rows * share).
CROSS_SHARE = 0.1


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

    def norm(self, shape: tuple[int, ...]) -> Penalty:
        """Return the penalty without the recipe's weights."""
        penalty = PRESETS[self.penalty] if isinstance(self.penalty, str) else self.penalty
        return penalty.resolve(shape, AXES)

    def choice(self, shape: tuple[int, ...], standardize: bool) -> Choice:
        """Return the solver's settings for coefficients of some shape."""
        norm = self.norm(shape)
        if self.own_weight == 1 and self.lag_decay == 0:
            return Choice(norm, self.ridge, standardize)
        if not isinstance(norm, BlockPenalty):
            raise ValueError(
                f"own_weight and lag_decay do not apply to {self.penalty!r}; "
                "give its terms their own weights."
            )
        by_lag = np.arange(1.0, shape[0] + 1)[:, None, None] ** self.lag_decay
        by_pair = np.where(np.eye(shape[1], dtype=bool), self.own_weight, 1.0)[None]
        blocks = set(norm.block_axes(3))
        weights = (by_lag if 0 in blocks else 1.0) * (by_pair if {1, 2} <= blocks else 1.0)
        spread = np.ones([size if axis in blocks else 1 for axis, size in enumerate(shape)])
        ridge = self.ridge and self.ridge * (by_lag * by_pair) ** 2
        own = spread if norm.weights is None else norm.weights
        return Choice(replace(norm, weights=own * weights), ridge, standardize)


def candidates(
    penalty: Any, overrides: dict[str, Any], ridge_unit: float, limit: int
) -> list[Recipe]:
    """Return the recipes that the settings ask for; at most `limit` of the automatic ones."""
    if is_auto(penalty):
        recipes = _automatic(ridge_unit / CROSS_SHARE)[:limit]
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


def _automatic(ridge: float) -> list[Recipe]:
    """List recipes by how often they serve, since large panels try only the first few."""
    return [
        Recipe("entries", own_weight=0.1, lag_decay=0.5),
        Recipe("entries", own_weight=0.1, lag_decay=0.5, ridge=ridge),
        Recipe("pairs", own_weight=0.2),
        Recipe("hierarchical", own_weight=0.2),
        Recipe("entries"),
        Recipe("pairs"),
        Recipe("low_rank"),
        Recipe("lags"),
    ]


def _checked_penalty(penalty: Any) -> str | Penalty:
    if isinstance(penalty, Penalty) or (isinstance(penalty, str) and penalty in PRESETS):
        return penalty
    raise ValueError(
        f"penalty must be 'auto', one of {list(PRESETS)}, or a penalty such as L1(); "
        f"got {penalty!r}."
    )


def _checked_strength(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise ValueError(f"{name} must be 'auto', a number >= 0 or a list of them; got {value!r}.")
    return float(value)
