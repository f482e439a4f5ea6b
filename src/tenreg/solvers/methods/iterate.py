"""The loop that runs an algorithm on a batch until each problem's gap is small enough."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenreg.interruption import checkpoint
from tenreg.numerics.arrays import Array, is_single, take, to_numpy
from tenreg.problem.smooth import Smooth
from tenreg.solvers.working.regularizer import Regularizer


@dataclass
class Iterates:
    """Where a batch of problems stands. Solvers update it in place.

    `curvature` is the inverse step length, carried from one solve to the next.
    """

    coef: np.ndarray
    curvature: np.ndarray
    n_iter: np.ndarray
    state: list[Any]

    def take(self, keep: np.ndarray) -> Iterates:
        """Return a copy of some of the problems."""
        states = [self.state[at] for at in keep]
        return Iterates(self.coef[keep], self.curvature[keep], self.n_iter[keep], states)

    def put(self, where: np.ndarray, other: Iterates) -> None:
        """Undo `take`."""
        self.coef[where], self.curvature[where] = other.coef, other.curvature
        self.n_iter[where] = other.n_iter
        for at, state in zip(where, other.state, strict=True):
            self.state[at] = state


class Iteration(ABC):
    """An algorithm part of the way through a batch.

    Attributes
    ----------
    point, lengths
        The arguments of the proximal step that gave the current coefficients.
    """

    #: The attributes, on the device and on the host, whose first axis runs over problems.
    per_problem: tuple[str, ...]
    smooth: Smooth
    regularizer: Regularizer
    coef: Array
    point: Array
    lengths: np.ndarray
    curvature: np.ndarray

    @abstractmethod
    def step(self) -> None:
        """Take one step on every problem."""

    def gaps(self, tol: np.ndarray) -> np.ndarray:
        """Return the gaps of the current coefficients, which it may improve if above `tol`."""
        image = self.smooth.image(self.coef)
        correlation = self.smooth.correlation(self.coef, image)
        return self.regularizer.gaps(self.smooth, self.coef, image, correlation)

    def steps_to_check(self) -> float:
        """Return after how many steps `gaps` can do more than measure."""
        return np.inf

    def keep(self, stay: np.ndarray) -> None:
        """Drop all other problems."""
        self.smooth, self.regularizer = self.smooth.take(stay), self.regularizer.take(stay)
        for name in self.per_problem:
            setattr(self, name, take(getattr(self, name), stay))


def iterate(method: Iteration, iterates: Iterates, tol: np.ndarray, steps: int) -> np.ndarray:
    """Take up to `steps` steps; return which problems reached `tol`.

    A problem leaves the batch when it does, or when its gap has stopped falling.
    """
    active, solved = np.arange(len(tol)), np.zeros(len(tol), dtype=bool)
    best, best_at = np.full(len(tol), np.inf), np.zeros(len(tol))
    rounding = 60 if is_single(method.smooth.design.reference) else np.inf
    patience, next_check = min(rounding, method.regularizer.patience), 1
    for count in range(1, steps + 1):
        checkpoint()
        method.step()
        if count < min(next_check, steps):
            continue
        excess = method.gaps(tol[active]) / tol[active]
        better = excess < 0.8 * best[active]
        best[active[better]], best_at[active[better]] = excess[better], count
        leaving = (excess <= 1) | (count > 2 * best_at[active] + patience) | (count == steps)
        out, stay = np.flatnonzero(leaving), np.flatnonzero(~leaving)
        if len(out):
            finished, where = method.regularizer.take(out), active[out]
            coef = to_numpy(finished.final_step(take(method.point, out), method.lengths[out]))
            states = finished.states() or [None] * len(out)
            n_iter = iterates.n_iter[where] + count
            iterates.put(where, Iterates(coef, method.curvature[out], n_iter, states))
            solved[where] = excess[out] <= 1
            if not len(stay):
                break
            method.keep(stay)
            active = active[stay]
        # Gaps seldom halve in one step, so nothing finishes sooner than this.
        soonest = 1.4 * np.log(excess[stay].min())
        longest = min(50, patience, method.steps_to_check() + 0.5)
        next_check = count + int(min(max(2, count / 8, soonest), longest))
    return solved
