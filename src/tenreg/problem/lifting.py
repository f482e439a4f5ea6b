"""Fitting the parts of a latent penalty in place of their sum."""

from dataclasses import replace
from typing import Any

import numpy as np

from tenreg.designs.repeated import RepeatedDesign
from tenreg.losses.quadratic import QuadraticOfSum
from tenreg.numerics.copies import repeated
from tenreg.problem.problem import Problem, Solution


class Lifting:
    """Gives each part a copy of the columns, so that the penalty separates.

    Attributes
    ----------
    problem, penalty
        What to solve in place of those given. They are the same if the penalty has no parts.
    """

    def __init__(self, problem: Problem, penalty: Any) -> None:
        self.problem, self.penalty, self.latent = problem, penalty.lifted() or penalty, penalty
        self.copies = copies = len(penalty.stack.parts) if penalty.lifted() else 1
        if copies > 1:
            scales = problem.multiplier
            self.problem = replace(
                problem,
                design=RepeatedDesign(problem.design, copies),
                covariates=(copies, *problem.covariates),
                quadratic=QuadraticOfSum.of(problem.quadratic, copies),
                multiplier=None if scales is None else repeated(scales, copies),
                cache=problem.cache.setdefault((RepeatedDesign, copies), {}),
            )

    def lift(self, solution: Solution) -> Solution:
        """Return the solution whose coefficients are the parts."""
        if self.copies == 1:
            return solution
        parts = np.array(solution.state)
        if solution.state[0] is None:
            parts = repeated(solution.coef, self.copies) / self.copies
        return replace(solution, coef=parts, state=[None] * len(parts))

    def restore(self, solution: Solution) -> Solution:
        """Undo `lift`. Each fold's state is its parts."""
        if self.copies == 1:
            return solution
        parts = solution.coef
        whole = self.latent.total(parts.reshape(-1, *self.problem.shape))
        return replace(
            solution, coef=whole.reshape(len(parts), -1, parts.shape[2]), state=list(parts)
        )
