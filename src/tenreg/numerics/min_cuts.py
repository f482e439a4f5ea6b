"""Machine code for the proximal map of total variation on a graph, exactly, by minimum cuts.

The nodes that end above a level are one side of a minimum cut. So a set of nodes is cut at its
mean, and then each side by itself, until none splits (Hochbaum 2001; Chambolle and Darbon 2009).
Each cut is found by pushing and relabelling, from the flow that the last one left.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from scipy.sparse import coo_array

from tenreg.interruption import checkpoint
from tenreg.numerics.jit import Code, Memory, Symbol, compiled
from tenreg.numerics.products import can_compile

# A node's distance in a search, if it has not been reached or is in another set.
UNSEEN, ELSEWHERE = -1, 1 << 60
# Surplus and deficit first move in turns, which gathers both. Only moving one is sure to end.
TURNS = 2
# So many flows are kept, or as many as a batch has, up to so many arcs in all.
REMEMBERED, REMEMBERED_ARCS = 12, 10_000_000


def _integers(memory: Memory) -> Memory:
    kind = ir.IntType(64).as_pointer()
    return Memory(memory.builder, memory.builder.bitcast(memory.value, kind))


@dataclass(frozen=True)
class _Cuts:
    """Arcs by their tails. Each has a twin the other way, with the opposite flow."""

    code: Code
    starts: Memory
    heads: Memory
    twins: Memory
    capacities: Memory
    flows: Memory
    surplus: Memory
    order: Memory
    queue: Memory
    distances: Memory
    dust: Symbol

    def whole(self, number: int) -> Symbol:
        """Return an integer as a symbol."""
        return Symbol(self.code.builder, ir.IntType(64)(number))

    def _arcs(self, node: Symbol, carried: Any = ()) -> Any:
        return self.code.range(self.starts[node], self.starts[node + 1], 1, carried)

    def _search(self, first: Symbol, last: Symbol, sign: Symbol) -> tuple[Symbol, Symbol]:
        """Queue the nodes that a surplus of this sign can reach, nearest first.

        Returns their number, and how far down the queue the last one with a deficit is.
        """
        code, counts = self.code, [self.whole(0)] * 2
        for at in code.range(first, last, 1, counts):
            node = self.order[at]
            own = sign * self.surplus[node]
            self.queue[counts[0]] = node
            self.distances[node] = self.whole(UNSEEN).unless(own > self.dust, 0)
            counts[0] = counts[0].unless(own > self.dust, counts[0] + 1)
            counts[1] = counts[1].unless(own + self.dust < 0, counts[1] + 1)
        # The queue's length, the deficits still to find, and the place of the last one found.
        state = [*counts, self.whole(0)]
        for at in code.range(0, ELSEWHERE, 1, state):
            code.leave_if(at + 1 > state[0])
            node, length = self.queue[at], [state[0]]
            for arc in self._arcs(node, length):
                head = self.heads[arc]
                place, room = self.distances[head], self.capacities[arc] - sign * self.flows[arc]
                # Branches would be mispredicted half of the time.
                new = place.unless(room > 0, self.distances[node] + 1).unless(place > UNSEEN, place)
                self.queue[length[0]], self.distances[head] = head, new
                length[0] = length[0].unless(new > place, length[0] + 1)
            lacks = self._lacks(node, sign)
            left = state[1].unless(lacks, state[1] - 1)
            farthest = state[2].unless(lacks, at + 1)
            state[:] = length[0].unless(left.unless(farthest < 1, 1) < 1, 0), left, farthest
        return state[0], state[2]

    def _lacks(self, node: Symbol, sign: Symbol) -> Symbol:
        return sign * self.surplus[node] + self.dust < 0

    def _enqueue(self, node: Symbol, room: Symbol) -> None:
        length = self.queue + -1
        self.queue[length[0]], length[0] = node, (length[0] + 1).at_most(room)

    def _take(self, node: Symbol, sign: Symbol, room: Symbol | None = None) -> None:
        """Let a node take what it lacks from nearer neighbours.

        Given `room` in the queue, those that then lack join it, and the node's distance is updated.
        """
        code, own, nearest = self.code, self.distances[node], [self.whole(ELSEWHERE)]
        for arc in self._arcs(node, nearest):
            head, old = self.heads[arc], sign * self.flows[arc] * -1
            spare, distance = self.capacities[arc] - old, self.distances[head]
            distance = distance.unless(distance < 0, ELSEWHERE)
            distance = self.whole(ELSEWHERE).unless(spare > 0, distance)
            nearest[0] = nearest[0].at_most(distance.unless(distance < own, ELSEWHERE))
            with code.when(distance < own):
                lack, had = sign * self.surplus[node] * -1, sign * self.surplus[head] + self.dust
                new = (old + lack).unless(lack > spare, self.capacities[arc])
                self.flows[self.twins[arc]], self.flows[arc] = sign * new, sign * new * -1
                self.surplus[node] += sign * lack.at_most(spare)
                self.surplus[head] -= sign * lack.at_most(spare)
                if room is not None:
                    with code.when(had > 0), code.when(self._lacks(head, sign)):
                        self._enqueue(head, room)
            code.leave_if(sign * self.surplus[node] + self.dust > 0)
        if room is not None:
            with code.when(self._lacks(node, sign)), code.when(nearest[0] < ELSEWHERE):
                self.distances[node] = nearest[0] + 1
                self._enqueue(node, room)

    def _draw(self, count: Symbol, sign: Symbol, room: Symbol) -> None:
        """Pass deficits down the queue in one wave. Then let those that are stuck go round."""
        code, length = self.code, self.queue + -1
        for back in code.range(0, count, 1):
            node = self.queue[count - back - 1]
            with code.when(self._lacks(node, sign)):
                self._take(node, sign)
        length[0] = self.whole(0)
        for at in code.range(0, count, 1):
            with code.when(self._lacks(self.queue[at], sign)):
                self._enqueue(self.queue[at], room)
        for at in code.range(0, room, 1):
            code.leave_if(at + 1 > length[0])
            self._take(self.queue[at], sign, room)

    def cut(self, first: Symbol, last: Symbol, side: float, turns: int) -> Symbol:
        """Bring forward the nodes that a surplus of sign `side` cannot leave; return their end."""
        code, signs = self.code, [self.code.zero - side]
        # Each array of integers has a spare place before it, for a count.
        found = self.queue + -1
        for turn in code.range(0, ELSEWHERE, 1, signs):
            sign = signs[0]
            found[0], farthest = self._search(first, last, sign)
            code.leave_if(farthest.unless(sign * side < 0, 1) < 1)
            self._draw(farthest, sign, last - first)
            onward = (sign * -1).unless(turn + 1 > turns, -side)
            signs[0] = onward.unless(farthest < 1, side)
        end = [found[0]]
        for at in code.range(first, last, 1, end):
            node = self.order[at]
            self.queue[end[0]] = node
            end[0] = end[0].unless(self.distances[node] < 0, end[0] + 1)
        for at in code.range(first, last, 1):
            self.order[at] = node = self.queue[at - first]
            self.distances[node] = self.whole(ELSEWHERE)
        return first + found[0]


def _flatten(
    code: Code,
    starts: Memory,
    heads: Memory,
    twins: Memory,
    capacities: Memory,
    anchors: Memory,
    masses: Memory,
    flows: Memory,
    surplus: Memory,
    levels: Memory,
    dust: Memory,
    scratch: Memory,
    size: Symbol,
    is_anchored: Symbol,
) -> None:
    order, distances, ends, queue = (_integers(scratch) + (size + 2) * at + 1 for at in range(4))
    arcs = _integers(starts), _integers(heads), _integers(twins)
    net = _Cuts(code, *arcs, capacities, flows, surplus, order, queue, distances, dust[0])
    for node in code.range(0, size, 1):
        order[node], distances[node] = node, net.whole(ELSEWHERE)
        for arc in net._arcs(node):
            surplus[node] -= flows[arc]
    # The sets to cut lie side by side in `order`; `ends` is indexed by where each begins.
    limit = ends + -1
    ends[0] = limit[0] = size
    # With anchors, two first cuts set aside the nodes above zero, and those below it.
    with code.when(is_anchored > 0):
        first = net.whole(0)
        for side, shift in (1.0, -1.0), (-1.0, 2.0):
            for at in code.range(first, size, 1):
                surplus[order[at]] += shift * anchors[order[at]]
            ends[first] = limit[0] = last = net.cut(first, size, side, 0)
            first = last
    cursor = [net.whole(0)]
    for _ in code.range(0, ELSEWHERE, 1, cursor):
        first = cursor[0]
        code.leave_if(first + 1 > limit[0])
        last, sums = ends[first], [code.zero] * 2
        for at in code.range(first, last, 1, sums):
            sums[:] = sums[0] + surplus[order[at]], sums[1] + masses[order[at]]
        mean = sums[0] / sums[1]
        for at in code.range(first, last, 1):
            surplus[order[at]] -= mean * masses[order[at]]
            levels[order[at]] += mean
        middle = net.cut(first, last, 1.0, TURNS)
        is_split = (middle - first) * (last - middle) > 0
        with code.when(is_split):
            ends[first], ends[middle] = middle, last
        cursor[0] = last.unless(is_split, first)


@cache
def _kernel() -> Callable[..., None]:
    if not can_compile():
        raise RuntimeError("Total variation needs a system that lets Python run generated code.")
    return compiled(_flatten, np.dtype(float))


class Network:
    """The function ``sum(weights * |differences along edges|) + sum(anchors * |levels|)``.

    A node may stand for several entries, its mass. Arguments are levels times the `roots` of those.
    The flows of recent proximal maps are kept. They change only how soon the next is found.
    """

    def __init__(
        self, edges: np.ndarray, weights: np.ndarray, anchors: np.ndarray, masses: Any = 1.0
    ) -> None:
        self.edges, self.weights = edges, weights
        self.anchors = np.ascontiguousarray(anchors, float)
        self.masses = np.full(len(anchors), masses, float)
        self.roots = np.sqrt(self.masses)
        tails, count = edges.T.ravel(), len(edges)
        order = np.argsort(tails, kind="stable")
        starts = np.searchsorted(tails[order], np.arange(len(anchors) + 1))
        heads, twins = edges.T[::-1].ravel()[order], np.argsort(order)[order - count]
        self._arcs = [np.ascontiguousarray(own, np.int64) for own in (starts, heads, twins)]
        self._capacities = np.tile(weights, 2)[order].astype(float)
        lightest = np.concatenate([weights, anchors[anchors > 0]]).min(initial=np.inf)
        #: A flow that carries arguments of total size s needs a step of at most s over this.
        self.weakest = lightest / self.roots.max()
        self._recent: list[tuple[np.ndarray, np.ndarray]] = []

    def contracted(self, groups: np.ndarray) -> Network:
        """Return the network with one node for each group. Group -1 is held at zero."""
        count, ends = groups.max() + 1, groups[self.edges] + 1
        is_cut = ends[:, 0] != ends[:, 1]
        links = coo_array((self.weights[is_cut], tuple(np.sort(ends[is_cut]).T)), (count + 1,) * 2)
        links.sum_duplicates()
        edges, weights = np.column_stack(links.coords).astype(int) - 1, links.data
        anchors, masses = (np.bincount(groups + 1, own)[1:] for own in (self.anchors, self.masses))
        is_inner = edges[:, 0] >= 0
        anchors[edges[~is_inner, 1]] += weights[~is_inner]
        return Network(edges[is_inner], weights[is_inner], anchors, masses)

    def values(self, rows: np.ndarray) -> np.ndarray:
        """Return the function of each row."""
        rows = rows / self.roots
        differences = rows.take(self.edges[:, 0], axis=1) - rows.take(self.edges[:, 1], axis=1)
        return np.abs(differences) @ self.weights + np.abs(rows) @ self.anchors

    def steepest(self, row: np.ndarray, guide: np.ndarray) -> float:
        """Return the best ratio of `row`'s sum to the function on upper level sets of `guide`."""
        order = np.argsort(-guide / self.roots)
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        one, other = ranks[self.edges.T]
        opened, closed = (
            np.bincount(end(one, other), self.weights, len(row)) for end in (np.minimum, np.maximum)
        )
        cuts = np.cumsum(opened - closed + self.anchors[order])
        sums = np.cumsum((row * self.roots)[order])
        is_cut = cuts > self.weakest / 2
        return float(np.max(sums[is_cut] / cuts[is_cut], initial=0.0))

    def shrink(self, rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Return the proximal map of each row, at its own step."""
        shrunk, recent, fresh = rows.copy(), self._recent, []
        moving = np.flatnonzero(steps > 0)
        targets = rows[moving] / steps[moving, None]
        # The best start is the subgradient nearest to the target, with the flow that gave it.
        starts = [(np.zeros(rows.shape[1]), np.zeros_like(self._capacities)), *recent]
        known = np.array([subgradient for subgradient, _ in starts])
        nearest = np.argmax(targets @ known.T - np.vecdot(known, known) / 2, axis=1)
        for at, target, start in zip(moving, targets, nearest, strict=True):
            checkpoint()
            flows = starts[start][1].copy()
            levels = self.roots * self._flatten(self.roots * target, flows)
            shrunk[at] = steps[at] * levels
            fresh.append((target - levels, flows))
        unused = [own for at, own in enumerate(recent) if at + 1 not in nearest]
        room = REMEMBERED_ARCS // max(len(self._capacities), rows.shape[1])
        self._recent = [*fresh, *unused][: min(max(len(fresh), len(recent), REMEMBERED), room + 1)]
        return shrunk

    def _flatten(self, values: np.ndarray, flows: np.ndarray) -> np.ndarray:
        size, is_anchored = len(self.anchors), int(self.anchors.any())
        assert values.shape == (size,)
        dust = np.array([4e-16 * (np.abs(values).max() + np.abs(flows).max(initial=0))])
        if not np.isfinite(dust[0]):
            return np.full(size, np.nan)
        levels, scratch = np.zeros(size), np.empty(4 * size + 9, np.int64)
        graph = *self._arcs, self._capacities, self.anchors, self.masses
        _kernel()(*graph, flows, values.astype(float), levels, dust, scratch, size, is_anchored)
        return levels * (np.abs(levels) * self.roots > 100 * dust)
