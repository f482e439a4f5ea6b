"""One convex problem on a long table, and the values of its terms."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tenreg.designs.cells import Cells, Pair
from tenreg.numerics.arrays import divide
from tenreg.solvers.pairs.effects import Blocks, Effect

type Factors = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Sample:
    """Weighted values in the cells of a table. A fold gives some rows no weight.

    Attributes
    ----------
    weights, means : (cells,) arrays
    within : float
        The weighted squares inside the cells, which no model can remove.
    """

    cells: Cells
    weights: np.ndarray
    means: np.ndarray
    within: float

    @classmethod
    def of(cls, cells: Cells, y: np.ndarray, weights: np.ndarray) -> Sample:
        """Summarize the rows."""
        totals = cells.totals(weights)
        means = divide(cells.totals(weights * y), totals)
        return cls(cells, totals, means, float(weights @ (y - means[cells.of_row]) ** 2))


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """What a model has, and how it is penalized, apart from the strength of each pair's norm.

    Attributes
    ----------
    ridges : dict
        By effect; zero leaves one unpenalized.
    scales : dict of arrays
        By family. A pair's matrix is penalized with its rows and columns divided by these.
    """

    cells: Cells
    ridges: dict[Effect, float]
    scales: dict[int, np.ndarray] = field(default_factory=dict)

    @cached_property
    def blocks(self) -> Blocks:
        """The effects as a matrix."""
        return Blocks(self.cells, list(self.ridges))

    def entry_scales(self, pair: Pair) -> np.ndarray | float:
        """Return what each entry of a pair's penalized matrix is multiplied by in the model."""
        if not self.scales:
            return 1.0
        own = self.cells.pairs[pair]
        return self.scales[pair[0]][own.rows] * self.scales[pair[1]][own.cols]


@dataclass(frozen=True, eq=False)
class Terms:
    """Fitted values. The low-rank part of each pair's matrix is ``left @ right.T``."""

    effects: dict[Effect, np.ndarray]
    factors: dict[Pair, Factors]

    @classmethod
    def combined(cls, parts: Iterable[tuple[Terms, float]]) -> Terms:
        """Return a weighted sum."""
        effects: dict[Effect, np.ndarray] = {}
        factors: dict[Pair, Factors] = {}
        for terms, weight in parts:
            for effect, values in terms.effects.items() if weight else ():
                effects[effect] = effects.get(effect, 0.0) + weight * values
            for pair, (left, right) in terms.factors.items() if weight else ():
                before = factors.get(pair, (left[:, :0], right[:, :0]))
                factors[pair] = np.hstack([before[0], weight * left]), np.hstack([before[1], right])
        return cls(effects, factors)
