"""Total variation: the sum of absolute differences between neighbours."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tenreg.numerics.arrays import Array, Axes, like, per_problem, to_numpy
from tenreg.numerics.min_cuts import Network
from tenreg.penalties.axes import Names, positions
from tenreg.penalties.base import Penalty, Resolved
from tenreg.penalties.graph import Graph
from tenreg.penalties.l1 import L1
from tenreg.penalties.structure import Structure
from tenreg.penalties.sums import Parts, Summable
from tenreg.penalties.ties import Ties

# Neighbours that differ by less than this share of the largest entry are on one plateau.
LEVEL = 1e-11


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TotalVariation(Summable):
    """The sum of absolute differences between neighbours: the coefficients form plateaus.

    The mean of each connected set of entries is not penalized. In ``TotalVariation() + L1()`` it
    is, and most plateaus are zero. Entries outside an estimator's `mask` have no neighbours.

    Parameters
    ----------
    axes : axis or tuple of axes, optional
        The axes along which successive entries are neighbours; all by default. With a `graph`,
        the axes whose indices are its nodes.
    graph : array, sparse matrix or Graph, optional
        An adjacency matrix, whose entries are weights, or an ``(edges, 2)`` array of node numbers.
    weights : array, optional
        One factor per axis, such as the inverse of a voxel's side. Not with a `graph`.
    """

    axes: Any = None
    graph: Any = None
    weights: Any = None

    def __post_init__(self) -> None:
        if self.graph is not None and self.weights is not None:
            raise ValueError("A graph holds its own weights, so TotalVariation takes no others.")
        if not isinstance(self.graph, Graph | None):
            object.__setattr__(self, "graph", Graph(self.graph))
        super().__post_init__()

    def _graphs(self, shape: Axes, names: Names) -> list[Graph]:
        if self.graph is not None:
            return [self.graph if self.axes is None else replace(self.graph, axes=self.axes)]
        axes = positions(range(len(shape)) if self.axes is None else self.axes, len(shape), names)
        weights = np.ones(len(axes)) if self.weights is None else self.weights
        if not axes or weights.shape != (len(axes),):
            raise ValueError(f"{self!r} needs at least one axis, and one weight per axis.")
        pairs = zip(axes, weights, strict=True)
        return [Graph.chain(shape[axis], axis, w) for axis, w in pairs if w and shape[axis] > 1]

    def resolve(self, shape: Axes, names: Names = None) -> Fused:
        graphs = self._graphs(shape, names)
        links = [(np.zeros((0, 2), int), np.zeros(0)), *(g.links(shape, names) for g in graphs)]
        edges, weights = map(np.concatenate, zip(*links, strict=True))
        axes = {axis for graph in graphs for axis in graph.node_axes(shape, names)}
        network = Network(edges, weights, np.zeros(np.prod(shape)))
        return Fused(network=network, present=np.ones(shape, bool), axes=tuple(sorted(axes)))

    values = duals = shrink = Penalty.unresolved


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fused(Resolved, Summable):
    """Total variation together with any `L1`, whose weights are the network's anchors.

    Entries that are not `present` are held at zero. So are negative ones, unless it `is_signed`.
    """

    network: Network
    present: np.ndarray
    axes: Axes
    factor: float = 1.0
    is_signed: bool = True

    has_shrink_root = has_plateaus = True

    def scaled(self, factor: float) -> Self:
        """Return `factor` times this penalty."""
        if not factor:
            raise ValueError("Total variation needs a positive factor; for none, set alpha=0.")
        return replace(self, factor=factor * self.factor)

    def absorb(self, parts: Parts) -> Parts:
        fused = [part.scaled(factor) for factor, part in parts if isinstance(part, Fused)]
        lassos = [part.scaled(factor) for factor, part in parts if type(part) is L1]
        if len(fused) + len(lassos) == 1:
            return parts
        anchors = np.sum([own.factor * own.network.anchors for own in fused], axis=0)
        for own in lassos:
            anchors += np.broadcast_to(own.weights, self.present.shape).ravel()
        edges = np.concatenate([own.network.edges for own in fused])
        weights = np.concatenate([own.factor * own.network.weights for own in fused])
        axes = tuple(sorted({axis for own in fused for axis in own.axes}))
        whole = replace(self, network=Network(edges, weights, anchors), axes=axes, factor=1.0)
        return ((1.0, whole), *(pair for pair in parts if type(pair[1]) not in (Fused, L1)))

    def masked(self, present: np.ndarray) -> Self:
        old, exists = self.network, present.ravel()
        kept = exists[old.edges].all(axis=1)
        network = Network(old.edges[kept], old.weights[kept], old.anchors * exists)
        return replace(self, network=network, present=present)

    def on_pieces(self, pieces: Ties) -> Self:
        network = self.network.contracted(pieces.labels.ravel())
        return replace(self, network=network, present=np.ones(pieces.count, bool), axes=(0,))

    def even_axes(self) -> Axes:
        return self.axes

    def selection_axes(self, ndim: int) -> Axes:
        return tuple(range(ndim))

    @cached_property
    def _constants(self) -> Ties:
        is_free = self.present & (self.network.anchors == 0).reshape(self.present.shape)
        return Ties.joined(self.network.edges, is_free)

    def null_space(self, shape: Axes) -> Ties | None:
        return self._constants if self._constants.count else None

    def _rows(self, T: Array) -> np.ndarray:
        return (to_numpy(T) * self.present).reshape(T.shape[0], -1).astype(float, copy=False)

    def _shrunk(self, rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
        shrunk = self.network.shrink(rows, steps)
        return shrunk if self.is_signed else np.maximum(shrunk, 0)

    def values(self, T: Array) -> Array:
        return per_problem(self.factor * self.network.values(self._rows(T)), T)

    def shrink(self, T: Array, step: Array) -> Array:
        steps = self.factor * np.broadcast_to(to_numpy(step).ravel().astype(float), T.shape[0])
        return like(self._shrunk(self._rows(T), steps).reshape(T.shape), T)

    def shrink_root(self, T: np.ndarray, step: float, directions: np.ndarray) -> np.ndarray:
        # The derivative averages over each plateau.
        shrunk, null = self.shrink(T, np.array(step))[0], self._constants.support & self.is_signed
        plateaus, roots = self._plateaus(shrunk, null | (shrunk != 0)), self.network.roots
        basis = plateaus.basis * roots
        return (basis @ directions.reshape(len(directions), -1).T).T / np.sqrt(basis @ roots)

    def duals(self, G: Array) -> Array:
        return self._dual_bounds(G, np.zeros(G.shape[0]), 0.0)

    def quick_duals(self, G: Array) -> Array:
        return self._dual_bounds(G, np.zeros(G.shape[0]), 0.03)

    def duals_beyond(self, G: Array, alpha: Array) -> Array:
        return self._dual_bounds(G, np.broadcast_to(to_numpy(alpha).ravel(), G.shape[0]), 0.3)

    def _dual_bounds(self, G: Array, floors: np.ndarray, leeway: float) -> Array:
        rows = self._rows(G)
        means = self._constants.project(rows)
        rows -= means if self.is_signed else np.maximum(means, 0)
        pairs = zip(rows, self.factor * floors.astype(float), strict=True)
        return per_problem(
            np.array([self._dual_bound(*own, leeway) for own in pairs]) / self.factor, G
        )

    def _dual_bound(self, row: np.ndarray, floor: float, leeway: float) -> float:
        """Return a step at which the proximal map is zero, if need be above `floor`.

        Any set of entries bounds the dual norm from below, and the proximal map at a smaller step
        shows better sets (Dinkelbach 1967). The next step to try has some `leeway` beyond them.
        """
        network, signs = self.network, (1, -1)[: 1 + self.is_signed]
        step, rest = floor, self._shrunk(row[None], np.array([floor]))
        while rest.any():
            least = max(network.steepest(sign * row, sign * rest[0]) for sign in signs)
            if not least > (1 + 1e-14) * step:
                # What rounding leaves could go along the weakest edge.
                return step + np.abs(rest - self._constants.project(rest)).sum() / network.weakest
            step = least + leeway * (least - floor)
            rest = self._shrunk(row[None], np.array([step]))
        return step

    def _plateaus(self, T: np.ndarray, free: np.ndarray) -> Ties:
        levels = T.ravel() / self.network.roots
        ends = levels[self.network.edges]
        is_level = np.abs(ends[:, 0] - ends[:, 1]) <= LEVEL * np.abs(levels).max()
        return Ties.joined(self.network.edges[is_level], free)

    def ties(self, T: np.ndarray) -> Ties:
        return self._plateaus(T, T != 0)

    def structure(self, T: np.ndarray, atoms: np.ndarray | None = None) -> Structure:
        return Structure.of_plateaus(T, self.ties(T))

    def __repr__(self) -> str:
        return f"TotalVariation(axes={self.axes})" + " + L1()" * bool(self.network.anchors.any())
