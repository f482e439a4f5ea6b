"""Total variation: the sum of absolute differences between neighbours."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tenreg.numerics.arrays import Array, Axes, divide, inner, like, per_problem, to_numpy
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

    has_shrink_root = True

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
        anchors = sum(own.factor * own.network.anchors for own in fused)
        anchors += sum(np.broadcast_to(own.weights, self.present.shape).ravel() for own in lassos)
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
        plateaus = self._plateaus(shrunk, null | (shrunk != 0))
        return plateaus.means(directions) * np.sqrt(plateaus.sizes)

    def duals(self, G: Array) -> Array:
        return self._dual_bound(G, 0.0, lambda step, least: step)

    def quick_duals(self, G: Array) -> Array:
        return self._dual_bound(G, 0.0, lambda step, least: 1.03 * step)

    def duals_beyond(self, G: Array, alpha: Array) -> Array:
        least = self.factor * to_numpy(alpha).ravel().astype(float)
        return self._dual_bound(G, least, lambda step, least: 2 * step - least)

    def _dual_bound(self, G: Array, least: Any, beyond: Any) -> Array:
        """Return a step of at least `least` at which the proximal map is zero.

        Any tensor bounds the dual norm from below, and its proximal map gives a better one. The
        step to try is `beyond` that bound.
        """
        rows, network = self._rows(G), self.network
        means = self._constants.project(rows)
        rows -= means if self.is_signed else np.maximum(means, 0)
        least = np.broadcast_to(least, len(rows))
        alone = divide(np.abs(rows) if self.is_signed else rows, network.degrees).max(axis=1)
        steps, todo = beyond(np.maximum(alone, least), least), np.arange(len(rows))
        while len(todo):
            rest = self._shrunk(rows[todo], steps[todo])
            rise = divide(inner(rest, rest), network.values(rest))
            # What rounding leaves could go along the weakest edge.
            is_open = rise > 1e-14 * steps[todo]
            left = np.abs(rest - self._constants.project(rest)).sum(axis=1) / network.weakest
            steps[todo] = np.where(
                is_open, beyond(steps[todo] + rise, least[todo]), steps[todo] + left
            )
            todo = todo[is_open]
        return per_problem(steps / self.factor, G)

    def _plateaus(self, T: np.ndarray, free: np.ndarray) -> Ties:
        ends = T.ravel()[self.network.edges]
        is_level = np.abs(ends[:, 0] - ends[:, 1]) <= LEVEL * np.abs(T).max()
        return Ties.joined(self.network.edges[is_level], free)

    def ties(self, T: np.ndarray) -> Ties:
        return self._plateaus(T, T != 0)

    def structure(self, T: np.ndarray, atoms: np.ndarray | None = None) -> Structure:
        return Structure.of_plateaus(T, self.ties(T))

    def __repr__(self) -> str:
        return f"TotalVariation(axes={self.axes})" + " + L1()" * bool(self.network.anchors.any())
