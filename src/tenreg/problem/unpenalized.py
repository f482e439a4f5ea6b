"""Coefficients with penalty weight zero, which join the loss's free terms."""

from dataclasses import replace

import numpy as np

from tenreg.numerics.arrays import largest
from tenreg.penalties.base import Penalty
from tenreg.problem.problem import Problem, Solution


class Unpenalized:
    """Turns the entries that a penalty ignores into free terms, and back.

    Attributes
    ----------
    problem : Problem
        The problem to solve in place of the one given.
    """

    def __init__(self, problem: Problem, penalty: Penalty) -> None:
        self.problem, self.terms = problem, problem.loss.free.shape[2]
        self.columns: list[np.ndarray] = []
        ignored = penalty.unpenalized(problem.shape)
        # A ridge on every entry holds them in place, and yields a certificate of its own.
        if ignored is None or problem.quadratic.floor > 0:
            return
        ignored = ignored.reshape(problem.design.shape[1], -1)
        if problem.quadratic.roughness or np.any(ignored & (problem.quadratic.ridge > 0)):
            raise ValueError(
                "Entries with penalty weight 0 can be smoothed or ridged only if the ridge is "
                "positive everywhere. Add a small ridge, or give them a small positive weight."
            )
        shared = np.all(ignored == ignored[:, :1])
        self.columns = [
            np.flatnonzero(column) for column in (ignored[:, :1] if shared else ignored).T
        ]
        used = np.flatnonzero(ignored.any(axis=1))
        rows = problem.design.columns(used, single=False).rows(np.arange(problem.design.shape[0]))
        free = np.zeros((len(self.columns), len(rows), max(map(len, self.columns))))
        for response, columns in enumerate(self.columns):
            free[response, :, : len(columns)] = rows[:, np.searchsorted(used, columns)]
        self.problem = replace(problem, loss=problem.loss.with_free(free), cache={})

    def restore(self, solution: Solution) -> Solution:
        """Move the fitted free terms back among the coefficients."""
        if not self.columns:
            return solution
        extra, free = np.zeros_like(solution.coef), solution.free[:, : self.terms].copy()
        for response, columns in enumerate(self.columns):
            which = slice(None) if len(self.columns) == 1 else response
            extra[:, columns, which] = solution.free[
                :, self.terms : self.terms + len(columns), which
            ]
        if self.problem.design.center is not None:
            free[:, 0] -= self.problem.design.center @ extra
        if self.problem.multiplier is not None:
            extra /= self.problem.multiplier
        return replace(solution, coef=solution.coef + extra, free=free)


def empty_duals(problem: Problem, penalty: Penalty, *, exact: bool = True) -> np.ndarray:
    """Return each fold's dual norm of the gradient at zero; roughly unless `exact`."""
    correlation = Unpenalized(problem, penalty).problem.empty[1].reshape(-1, *problem.shape)
    return largest(penalty.duals(correlation) if exact else penalty.quick_duals(correlation))
