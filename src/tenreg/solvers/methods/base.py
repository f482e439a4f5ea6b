"""What the dispatcher asks of an algorithm."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import prod
from typing import ClassVar

import numpy as np

from tenreg.problem.problem import Problem, Settings
from tenreg.problem.smooth import Smooth
from tenreg.solvers import costs
from tenreg.solvers.costs import Workload
from tenreg.solvers.methods.iterate import Iterates, Iteration, iterate
from tenreg.solvers.working.refined import Checkpoint, RefinedSmooth
from tenreg.solvers.working.regularizer import Regularizer
from tenreg.solvers.working.working_set import WorkingSet


@dataclass
class Job:
    """Some problems of a batch, with their coefficients on the working set.

    Attributes
    ----------
    steps_left : float
        How many more steps the path expects, which decides whether Gram matrices pay.
    known : Checkpoint or None
        Given if the tolerance is beyond what the working set's float32 can reach by itself.
    budget : float
        What the cheapest exact method would cost.
    gaps : array or None
        Set by a method whose result no other can check.
    """

    working: WorkingSet
    work: Workload
    alphas: np.ndarray
    folds: np.ndarray
    iterates: Iterates
    tol: np.ndarray
    settings: Settings
    needs_ridge: bool
    steps_left: float
    known: Checkpoint | None = None
    budget: float = np.inf
    gaps: np.ndarray | None = None
    steps_per_check: float = 0.0

    def terms(self) -> tuple[Smooth, Regularizer]:
        """Return the smooth and the non-smooth part."""
        working, states = self.working, self.iterates.state
        smooth = working.smooth(self.folds, self.steps_left)
        sides, design = prod(working.problem.responses), working.problem.design
        self.steps_per_check = costs.row_products(design, sides) / costs.products(smooth, sides)
        smooth = smooth if self.known is None else RefinedSmooth(smooth, self.known)
        return smooth, working.regularizer(
            self.alphas, self.folds, states, self.needs_ridge, smooth
        )

    def iterate(self, iteration: Iteration, steps: float) -> tuple[np.ndarray, np.ndarray]:
        """Take up to so many steps; return which problems reached `tol`, and which ran out."""
        before = self.iterates.n_iter.copy()
        allowed = int(min(steps, self.settings.max_iter - before.min()))
        reached = iterate(iteration, self.iterates, self.tol, allowed)
        return reached, ~reached & (self.iterates.n_iter - before == allowed)


class Method(ABC):
    """An algorithm. One instance serves a whole path, and may keep what its batches share."""

    #: If set, a method that needs more steps than this is in trouble, and is not tried again.
    most_steps: ClassVar[float | None] = None
    #: Whether each alpha starts from the one before, so that long batches cost no more steps.
    chains_alphas: ClassVar[bool] = False
    #: Whether rounding can make its own gap too small. If that happens, it is not tried again.
    is_fragile: ClassVar[bool] = False
    #: Whether its work hardly depends on the conditioning of X.
    is_exact: ClassVar[bool] = False
    #: Whether it makes use of `Job.known`.
    refines: ClassVar[bool] = False
    most_alphas: ClassVar[float] = np.inf

    @abstractmethod
    def applies(self, working: WorkingSet, work: Workload) -> bool:
        """Say whether the method can solve this at all, within the memory allowed."""

    @abstractmethod
    def cost(self, working: WorkingSet, work: Workload) -> float:
        """Estimate the work, in the unit of `costs`."""

    @abstractmethod
    def run(self, job: Job, steps: float) -> tuple[np.ndarray, np.ndarray]:
        """Solve in place, as `Job.iterate` does."""

    def allows_float32(self, problem: Problem, tol: float) -> bool:
        """Say whether the method can reach `tol` in float32, if descent can."""
        return True
