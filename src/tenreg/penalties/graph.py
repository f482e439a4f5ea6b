"""Which entries of the coefficients are neighbours."""

from dataclasses import KW_ONLY, dataclass
from math import prod
from typing import Any, Self

import numpy as np
from scipy.sparse import coo_array, csr_array, issparse

from tenreg.numerics.arrays import Axes, merge_axes
from tenreg.penalties.axes import Names, frozen_weights, listed, others, positions


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Neighbours among the indices of some axes, for `TotalVariation` and `smooth`.

    Parameters
    ----------
    edges : array or sparse matrix
        An adjacency matrix, whose entries are weights, or an ``(edges, 2)`` array of node numbers.
        Directions and loops are ignored; an edge that is given twice keeps its larger weight.
    axes : axis or tuple of axes, optional
        The nodes are their indices, flattened in C order. By default the first axes that are
        large enough, or else the one axis as long as the adjacency matrix.
    weights : array, optional
        One weight per row of an array of edges.
    size : int, optional
        The number of nodes, which an adjacency matrix implies.
    """

    edges: Any
    _: KW_ONLY
    axes: Any = None
    weights: Any = None
    size: int | None = None

    def __post_init__(self) -> None:
        edges, weights, size = _as_edges(self.edges, self.weights)
        order = np.argsort(-weights, kind="stable")
        order = order[(weights[order] > 0) & (edges[order, 0] != edges[order, 1])]
        edges, first = np.unique(np.sort(edges[order], axis=1), axis=0, return_index=True)
        if not len(edges):
            raise ValueError("The graph has no edge between two different nodes.")
        edges.flags.writeable = False
        axes = tuple(self.axes) if isinstance(self.axes, list | range | np.ndarray) else self.axes
        weights = frozen_weights(weights[order][first])
        vars(self).update(edges=edges, weights=weights, axes=axes, size=size or self.size)

    @staticmethod
    def chain(length: int, axis: int, weight: float) -> Graph:
        """Return the graph that links each index of an axis to the next."""
        edges = np.arange(length - 1)[:, None] + (0, 1)
        return Graph(edges, axes=axis, weights=np.full(length - 1, weight))

    def node_axes(self, shape: Axes, names: Names = None) -> Axes:
        """Return the positions of the axes whose indices are the nodes."""
        nodes = self.size or int(self.edges.max()) + 1
        if self.axes is not None:
            options = [positions(self.axes, len(shape), names)]
        else:
            options = [tuple(range(count + 1)) for count in range(len(shape))]
            options += [(shape.index(nodes),)] if shape.count(nodes) == 1 else []
        for axes in options:
            room = prod(shape[axis] for axis in axes)
            if room == nodes or (self.size is None and room > nodes):
                return axes
        where = "any axes" if self.axes is None else f"the axes {list(listed(self.axes))}"
        raise ValueError(
            f"The graph has {nodes} nodes, counting from 0, which does not fit {where} of "
            f"coefficients of shape {shape}. `axes` says which axes it runs over."
        )

    def links(self, shape: Axes, names: Names = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the pairs of flat positions that are neighbours, and their weights."""
        axes = self.node_axes(shape, names)
        index = merge_axes(np.arange(prod(shape)).reshape(shape), (axes, others(axes, len(shape))))
        return index[self.edges].mT.reshape(-1, 2), np.repeat(self.weights, index.shape[1])

    def differences(self, shape: Axes, names: Names = None) -> csr_array:
        """Return the matrix of neighbours' differences, times the roots of their weights."""
        pairs, weights = self.links(shape, names)
        entries, starts = np.outer(np.sqrt(weights), (1, -1)).ravel(), 2 * np.arange(len(pairs) + 1)
        return csr_array((entries, pairs.ravel(), starts), (len(pairs), prod(shape)))

    def _key(self) -> tuple[Any, ...]:
        return self.edges.tobytes(), self.weights.tobytes(), self.axes, self.size

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __repr__(self) -> str:
        axes = "" if self.axes is None else f", axes={self.axes!r}"
        return f"Graph(<{len(self.edges)} edges>{axes})"


def _as_edges(given: Any, weights: Any) -> tuple[np.ndarray, np.ndarray, int | None]:
    """Return edges, their weights and, from an adjacency matrix, the number of nodes."""
    hint = "a square adjacency matrix, or an array of shape (edges, 2) of node numbers"
    try:
        table = given if issparse(given) else np.asarray(given, dtype=float)
    except TypeError, ValueError:
        raise ValueError(f"A graph is {hint}; got a {type(given).__name__}.") from None
    is_square = table.ndim == 2 and table.shape[0] == table.shape[1]
    is_list = table.shape[1:] == (2,) and not issparse(table)
    # A 2 x 2 table is a matrix if it holds fractions, or if its rows would be the same edge.
    if is_square and is_list and weights is None:
        is_list = not (np.any(table != table.round()) or np.array_equal(table[0], table[1, ::-1]))
    if is_list:
        if not np.all(np.isfinite(table) & (table >= 0) & (table == np.round(table))):
            raise ValueError("The nodes in an array of edges are whole numbers, counting from 0.")
        weights = frozen_weights(np.ones(len(table)) if weights is None else weights)
        if weights.shape != (len(table),):
            raise ValueError(f"{len(table)} edges need as many weights, not {weights.shape}.")
        return table.astype(np.int64), weights, None
    if not is_square:
        raise ValueError(f"A graph is {hint}; got shape {table.shape}.")
    if weights is not None:
        raise ValueError("An adjacency matrix holds its own weights; pass no others.")
    matrix = coo_array(table, dtype=float)
    if not np.all(np.isfinite(matrix.data) & (matrix.data >= 0)):
        raise ValueError("An adjacency matrix must be finite and not negative.")
    return np.column_stack(matrix.coords).astype(np.int64), matrix.data, matrix.shape[0]
