"""Which method iterates on a working set.

The cheapest that applies goes first, until it has spent what the runner-up would cost. Its own
estimate then rises to twice that, so no method wastes more than a few times the best one's work.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from tenreg.problem.problem import Settings
from tenreg.solvers.costs import Workload
from tenreg.solvers.methods.active_set import ActiveSet
from tenreg.solvers.methods.admm import Admm
from tenreg.solvers.methods.atoms import Atoms
from tenreg.solvers.methods.base import Job, Method
from tenreg.solvers.methods.coordinate import CoordinateDescent
from tenreg.solvers.methods.dual_newton import DualNewton
from tenreg.solvers.methods.fista import Fista
from tenreg.solvers.methods.iterate import Iterates
from tenreg.solvers.methods.plateaus import Plateaus
from tenreg.solvers.methods.prox_newton import ProxNewton
from tenreg.solvers.methods.reweighting import Reweighting
from tenreg.solvers.working.refined import Checkpoint
from tenreg.solvers.working.working_set import WorkingSet

METHODS: list[type[Method]] = [
    CoordinateDescent,
    ActiveSet,
    ProxNewton,
    Reweighting,
    DualNewton,
    Fista,
    Admm,
    Atoms,
    Plateaus,
]


class Dispatcher:
    """Runs methods on batch after batch, and remembers which did badly.

    Attributes
    ----------
    needed : dict
        For each method, the steps of descent that it is known to cost at least.
    steps_per_check : float
        How many of the latest steps cost as much as one check on all the data.
    """

    def __init__(
        self, settings: Settings, needs_ridge: bool, methods: Sequence[type[Method]] = ()
    ) -> None:
        self.settings, self.needs_ridge = settings, needs_ridge
        self.needed: dict[Method, float] = {method(): 0.0 for method in methods or METHODS}
        self.steps_per_check, self._density = 50.0, 0.5
        self._last: Method | None = None
        self._prepared: tuple[int, bool] | None = None

    def _workload(self, working: WorkingSet, alphas: int, newcomers: int = 0) -> Workload:
        problem, width = working.problem, working.width + newcomers
        named = working.penalty.block_axes(len(problem.shape)) if working.is_euclidean() else None
        sizes = enumerate(problem.covariates)
        block = 1 if named is None else prod(size for axis, size in sizes if axis not in named)
        prepared = self._prepared == (width, working.single)
        return Workload(problem, alphas, max(width, 1), block, self._density, prepared)

    def _ranked(self, working: WorkingSet, work: Workload) -> list[tuple[float, Method]]:
        """Return the methods that apply, cheapest first, with their costs in steps of descent."""
        options = [
            (max(method.cost(working, work) / work.step, needed), method)
            for method, needed in self.needed.items()
            if needed < np.inf and method.applies(working, work)
        ]
        return sorted(options, key=lambda option: option[0])

    def first(self, working: WorkingSet, alphas: int = 1, newcomers: int = 0) -> Method:
        """Return the method that would go first, once so many more columns have joined."""
        return self._ranked(working, self._workload(working, alphas, newcomers))[0][1]

    def may_chain(self, working: WorkingSet) -> bool:
        """Say whether a method that `chains_alphas` is in the running."""
        ranked = self._ranked(working, self._workload(working, 1))
        return any(method.chains_alphas for _, method in ranked)

    def refute(self, working: WorkingSet) -> None:
        """Hear that the check on all the data refuted the last method's result."""
        if self._last is not None and self._last.is_fragile:
            self._give_up(self._last, working)

    def _give_up(self, method: Method, working: WorkingSet) -> None:
        """Drop a method that failed, unless float32 may be to blame."""
        if method.is_fragile and working.single:
            working.use_float64()
        else:
            self.needed[method] = np.inf

    def _favour_exact(self, steps: float) -> None:
        """Expect so many steps of every method that minds conditioning."""
        for method, needed in self.needed.items():
            self.needed[method] = needed if method.is_exact else max(needed, steps)

    def run(
        self,
        working: WorkingSet,
        alphas: np.ndarray,
        folds: np.ndarray,
        batch: Iterates,
        tol: np.ndarray,
        steps_left: float,
        known: Checkpoint | None,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Iterate in place; return which problems reached `tol`, and any final gaps."""
        work = self._workload(working, -(-len(alphas) // working.problem.n_folds))
        batch.coef = working.reduce(batch.coef)
        known = known and known.reduced(working.reduce)
        arguments = self.settings, self.needs_ridge, steps_left, known
        whole = job = Job(working, work, alphas, folds, batch, tol, *arguments)
        todo, reached = np.arange(len(alphas)), np.zeros(len(alphas), dtype=bool)
        while True:
            (_, method), *rivals = self._ranked(working, work)
            if job.known and not method.refines:
                working.use_float64()
                whole.known = job.known = None
            steps = method.most_steps or (np.ceil(rivals[0][0]) if rivals else np.inf)
            exact = (cost for cost, rival in rivals if rival.is_exact)
            job.budget = next(exact, np.inf) * work.step
            if not method.chains_alphas:
                job.iterates.curvature[job.iterates.curvature == 0] = (
                    2 * working.curvatures().mean()
                )
            reached[todo], ran_out = method.run(job, steps)
            if job is not whole:
                batch.put(todo, job.iterates)
            # A method that took over part of a batch is not to blame for the rest.
            self._last = method if job is whole else None
            self.steps_per_check = job.steps_per_check or self.steps_per_check
            self._prepared = (working.width, working.single) if method.chains_alphas else None
            todo = todo[ran_out & (job.iterates.n_iter < self.settings.max_iter)]
            if not len(todo):
                self.needed[method] = 0.0
                if ran_out.any():
                    self._favour_exact(2 * self.settings.max_iter)
                break
            if method.most_steps:
                self._give_up(method, working)
            else:
                self.needed[method] = 2 * steps
            job = replace(
                whole,
                alphas=alphas[todo],
                folds=folds[todo],
                iterates=batch.take(todo),
                tol=tol[todo],
                known=whole.known and whole.known.take(todo),
                steps_left=job.steps_left + (0 if method.most_steps else steps),
            )
        # The last problem has the smallest alpha, and the next ones will be denser still.
        last = batch.coef[-1]
        self._density = min(1.3 * np.count_nonzero(last) / last.size + 0.003, 1.0)
        batch.coef = working.expand(batch.coef)
        return reached, job.gaps
