"""How many alphas to solve at once. Nearer ones start better, but many share each product."""

from collections.abc import Callable
from math import prod

import numpy as np

from tenreg.problem.problem import ARRAYS_PER_PROBLEM
from tenreg.solvers.batch import BatchSolver
from tenreg.solvers.working.subsets import SPARE

# Right-hand sides in a batch, by how many steps cost as much as a check. Kernels take five at once.
SIDES, STEPS_PER_CHECK = (5, 10, 25), (15, 60, 200)
# A design this small stays in cache, where a step's cost is mostly the interpreter's.
CACHED_DESIGN = 500_000
# A batch that is swept keeps each of its arrays to so many entries, which stay in cache.
SWEPT_ENTRIES = 1 << 18
# A batch reaches no further down than the first share of the last alpha solved. With no columns to
# guess and no fold to end the path early, sweeps go on to the second.
REACH, FAR_REACH = 0.2, 0.018
# The number of columns that may be expected to enter in one long batch.
SURGE = 1500


def batch_size(solver: BatchSolver, shares: np.ndarray, newcomers: Callable[[int], int]) -> int:
    """Return how many of the remaining alphas, given as `shares` of the last one solved, go next.

    `newcomers` guesses how many columns will join the working set for a batch of a given size.
    """
    problem, working, dispatcher = solver.problem, solver.working, solver.dispatcher
    room = max(int(problem.memory / 2 / problem.bytes_per_alpha), 1)
    most = min(room, int(np.sum(shares >= REACH)) or 1)
    most = int(min(most, dispatcher.first(working).most_alphas))
    sides, size = problem.n_folds * prod(problem.responses), most
    unit = max(SIDES[0] // sides, 1)
    # On a device, a batch is as long as memory allows.
    if isinstance(problem.design.reference, np.ndarray):
        wanted = SIDES[0] * round(
            np.interp(dispatcher.steps_per_check, STEPS_PER_CHECK, SIDES) / SIDES[0]
        )
        wanted = SIDES[1] if prod(problem.design.shape) < CACHED_DESIGN else wanted
        size = min(max(wanted // sides, 1), most)
    if dispatcher.may_chain(working):
        # Sweeps start each alpha from the one before, however long the batch is.
        if solver.working.is_complete and problem.n_folds == 1:
            most = min(room, int(np.sum(shares >= FAR_REACH)))
        cached = SWEPT_ENTRIES * 8 * ARRAYS_PER_PROBLEM // problem.bytes_per_alpha
        swept = min(most, cached - cached % unit)
        while swept > size:
            if dispatcher.first(working, swept, int(SPARE * newcomers(swept))).chains_alphas:
                return swept
            swept = int(0.6 * swept)
    # Where many blocks are about to enter, a long batch would gather more than it needs.
    while size > unit and newcomers(size) >= SURGE:
        size = max(size - unit, unit)
    return size
