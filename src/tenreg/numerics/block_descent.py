"""Machine code for block coordinate descent on ``b' H b / 2 - c' b + sum(costs * |blocks of b|)``.

A block is a run of columns for all responses, and H is diagonal within it. So each visit minimises
over the block exactly.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from tenreg.numerics.jit import REGISTER_BYTES, Code, Memory, Symbol, compiled

#: Rows of the Hessian and of the iterates are padded to a multiple of this.
LANES = REGISTER_BYTES // 8
MOST_NEWTON_STEPS = 30


@dataclass(frozen=True)
class _Descent:
    """One problem. `coef` and `correlation`, which is ``c - H b``, have a row per response."""

    code: Code
    hessian: Memory
    diagonal: Memory
    ridge: Memory
    coef: Memory
    correlation: Memory
    scratch: Memory
    padded: Symbol
    responses: Symbol | int
    size: Symbol | int

    def _wanted(self, column: Symbol, response: Symbol) -> Symbol:
        """Return the correlation that an entry would feel if it were zero."""
        at = response * self.padded + column
        return self.correlation[at] + self.diagonal[column] * self.coef[at]

    def visit(self, first: Symbol, cost: Symbol, moves: Memory) -> None:
        """Minimise over a block. Its move is the change in its correlation, over `cost`.

        `moves` holds the largest squared move, and the sum of all.
        """
        code, sums = self.code, [self.code.zero] * 3
        for at in code.range(0, self.size, 1, sums):
            own = [code.zero, sums[1]]
            for response in code.range(0, self.responses, 1, own):
                wanted = self._wanted(first + at, response)
                old = self.coef[response * self.padded + first + at]
                own[:] = own[0] + wanted * wanted, own[1] + old * old
            self.scratch[at] = own[0]
            sums[:] = sums[0] + own[0], own[1], sums[2].at_least(self.diagonal[first + at])
        square, old_square, steepest = sums
        with code.when((square - cost * cost).at_least(old_square) > 0):
            length = (square.root() - cost).at_least(0) / steepest
            if not isinstance(self.size, int):
                length = self._length(first, cost, length, old_square.root())
            move = self._move(first, cost, length) / (cost * cost)
            moves[0], moves[1] = moves[0].at_least(move), moves[1] + move

    def _length(self, first: Symbol, cost: Symbol, least: Symbol, guess: Symbol) -> Symbol:
        """Solve ``|wanted / (diagonal * length + cost)| = 1``; its inverse is nearly linear."""
        code, found = self.code, self.scratch + self.size
        found[0] = least
        with code.when(least > 0):
            found[0] = guess.at_least(least)
            for _ in code.range(0, MOST_NEWTON_STEPS, 1):
                length, sums = found[0], [code.zero] * 2
                for at in code.range(0, self.size, 1, sums):
                    inverse = (code.zero + 1) / (self.diagonal[first + at] * length + cost)
                    term = self.scratch[at] * inverse * inverse
                    sums[:] = sums[0] + term, sums[1] + term * inverse * self.diagonal[first + at]
                miss = sums[0].root() - 1
                found[0] = (length + sums[0] * miss / sums[1]).at_least(least)
                code.leave_if(miss * miss < 1e-8)
        return found[0]

    def _move(self, first: Symbol, cost: Symbol, length: Symbol) -> Symbol:
        """Give a block this length, and return the square of the change in its own correlation."""
        code, lanes, total = self.code, self.code.lanes, [self.code.zero]
        for column in code.range(first, first + self.size, 1, total):
            curvature, row = self.diagonal[column], self.hessian + column * self.padded
            factor = length / (curvature * length + cost)
            for response in code.range(0, self.responses, 1, total):
                new, at = self._wanted(column, response) * factor, response * self.padded
                change = new - self.coef[at + column]
                self.coef[at + column], changes = new, change.spread(lanes)
                for other in code.range(0, self.padded, lanes):
                    correlation = (self.correlation + at + other).registers(lanes)
                    correlation[0] -= changes * (row + other).registers(lanes)[0]
                self.correlation[at + column] -= change * self.ridge[column]
                total[0] += (curvature * change) * (curvature * change)
        return total[0]


def _descend(
    code: Code,
    hessian: Memory,
    diagonals: Memory,
    ridges: Memory,
    iterates: Memory,
    costs: Memory,
    ahead: Memory,
    limits: Memory,
    sweeps: Memory,
    scratch: Memory,
    chains: Symbol,
    links: Symbol,
    blocks: Symbol,
    size: Symbol,
    responses: Symbol,
    padded: Symbol,
    stride: Symbol,
    most: Symbol,
    *,
    lone_columns: bool,
) -> None:
    """Do the work of `descend`. `scratch` holds a block, three numbers and an iterate."""
    whole, moves, earlier = 2 * responses * padded, scratch + size + 1, scratch + size + 3
    for chain in code.range(0, chains, 1):
        for link in code.range(0, links, 1):
            number = link * chains + chain
            own, last, before = (
                iterates + ((link - back).at_least(0) * chains + chain) * whole for back in range(3)
            )
            with code.when(ahead[link] > -1):
                _extrapolate(code, own, last, before, ahead[link], whole)
            first = chain * stride
            arrays = (
                hessian,
                diagonals + first,
                ridges + first,
                own,
                own + responses * padded,
                scratch,
            )
            descent = _Descent(code, *arrays, padded, responses, 1 if lone_columns else size)
            history = [code.zero, code.zero]
            for _ in code.range(0, most, 1, history):
                age, previous = history
                momentum = (age - 2).at_least(0) / (age + 1)
                _extrapolate(code, own, own, earlier, momentum, whole, keep=earlier)
                moves[0] = moves[1] = code.zero
                for block in code.range(0, blocks, 1):
                    descent.visit(block * size, costs[number * blocks + block], moves)
                sweeps[number] += 1
                code.leave_if(moves[0] < limits[link] * limits[link])
                # Momentum can make sweeps diverge, so it starts anew whenever moves grow.
                history[:] = (age + 1).unless(moves[1] > previous, 0), moves[1]
            code.leave_if(moves[0] > limits[link] * limits[link])


def _extrapolate(
    code: Code,
    target: Memory,
    last: Memory,
    before: Memory,
    factor: Symbol,
    length: Symbol,
    keep: Memory | None = None,
) -> None:
    """Set `target` beyond `last`, on the line from `before`, and copy `last` to `keep`."""
    lanes, factors = code.lanes, factor.spread(code.lanes)
    for at in code.range(0, length, lanes):
        new, old = ((source + at).registers(lanes)[0] for source in (last, before))
        (target + at).registers(lanes)[0] = new + factors * (new - old)
        if keep is not None:
            (keep + at).registers(lanes)[0] = new


@cache
def _kernel(lone_columns: bool) -> Callable[..., None]:
    return compiled(partial(_descend, lone_columns=lone_columns), np.dtype(float))


def descend(
    hessian: np.ndarray,
    diagonal: np.ndarray,
    ridges: np.ndarray,
    iterates: np.ndarray,
    costs: np.ndarray,
    ahead: np.ndarray,
    limits: np.ndarray,
    most: int,
) -> np.ndarray:
    """Solve chains of problems in place, and return the ``(links, chains)`` sweeps they took.

    Parameters
    ----------
    hessian, diagonal : (columns, padded) and (columns,) arrays
        The diagonal is positive, and may exceed the Hessian's.
    ridges : (1 or chains, columns) array
        What each chain adds to that diagonal.
    iterates : (links, chains, 2, responses, padded) array
        The coefficients and their correlation.
    costs : (links, chains, blocks) array
        All positive.
    ahead : (links,) array
        Where this is above -1, a link starts so far beyond the last along the line of the last two.
    limits : (links,) array
        Sweeps end when no block's correlation changes by this share of its cost, or after `most`.
        In that case the chain's later links are left as they were, after no sweep.
    """
    (links, chains, blocks), (responses, padded) = costs.shape, iterates.shape[3:]
    size, sweeps = len(diagonal) // blocks, np.zeros((links, chains))
    assert iterates.flags.c_contiguous and iterates.dtype == float and not padded % LANES
    assert iterates.shape[:3] == (links, chains, 2) and hessian.shape == (blocks * size, padded)
    inputs = hessian, diagonal + ridges, ridges, iterates, costs, ahead, limits, sweeps
    arrays = [np.ascontiguousarray(array, float) for array in inputs]
    scratch, stride = np.zeros(size + 3 + 2 * responses * padded), len(diagonal) * (len(ridges) > 1)
    sizes = chains, links, blocks, size, responses, padded, stride, int(most)
    _kernel(size == 1)(*arrays, scratch, *sizes)
    return sweeps.astype(int)
