"""Fitting an atomic norm: descend on rank-one atoms, and add more while the gradient asks."""

import numpy as np

from tenreg.numerics.arrays import like, to_numpy
from tenreg.numerics.atomic_descent import AtomicProblem
from tenreg.numerics.rank_one import compose, normalized, stack_atoms
from tenreg.problem.problem import Problem
from tenreg.problem.smooth import Smooth
from tenreg.solvers.costs import Workload
from tenreg.solvers.methods.base import Job, Method
from tenreg.solvers.methods.iterate import Iterates
from tenreg.solvers.working.regularizer import NormTerm
from tenreg.solvers.working.working_set import WorkingSet

STEPS_PER_ROUND = 150


def grow_atoms(
    smooth: Smooth,
    norm: NormTerm,
    iterates: Iterates,
    tol: float,
    steps: int,
    curvature: float,
    seed: int,
) -> np.ndarray:
    """Solve a batch in place, keeping each problem's atoms as its state; return the gaps."""
    shape, generator = norm.layout.shape, np.random.default_rng(seed)
    none = np.zeros((0, sum(shape)))
    atoms = stack_atoms([none if state is None else state for state in iterates.state])
    active, gaps, used = np.arange(len(atoms)), np.ones(len(atoms)), 0
    size, care = norm.empty, np.full(len(atoms), 0.01)
    while True:
        problem = AtomicProblem(smooth.evaluate, shape, norm.alphas, curvature)
        # The gap is of first order in the error, the objective of second.
        accuracy = size * np.maximum(0.03 * np.minimum(gaps[active], 0.1), tol) ** 2 * care[active]
        atoms, count = problem.descend(atoms, accuracy, min(STEPS_PER_ROUND, steps - used))
        atoms, used = problem.pruned(atoms), used + max(count, 1)
        flat = compose(atoms, shape).reshape(len(atoms), smooth.width, -1)
        coef = like(flat, smooth.reference)
        image = smooth.image(coef)
        correlation = smooth.correlation(coef, image)
        dual, grown = problem.grown(atoms, to_numpy(correlation).reshape(-1, *shape), generator)
        weight = normalized(atoms, shape)[0].sum(axis=1)
        before = gaps[active]
        gaps[active] = norm.certify(smooth, coef, image, correlation, weight, dual)
        care[active[(gaps[active] > 0.7 * before) & (count < 10)]] *= 0.01
        size = smooth.value(coef, image) + norm.alphas * weight
        leaving = (gaps[active] <= tol) | (used >= steps) | (care[active] < 1e-20)
        out, stay = np.flatnonzero(leaving), np.flatnonzero(~leaving)
        states = [rows[rows.any(axis=1)] for rows in atoms[out]]
        counts = np.full(len(out), used)
        iterates.put(
            active[out], Iterates(flat[out], iterates.curvature[active[out]], counts, states)
        )
        if not len(stay):
            return gaps
        smooth, norm = smooth.take(stay), norm.take(stay)
        active, atoms, size = active[stay], grown[stay], size[stay]


class Atoms(Method):
    """For a norm that has no cheap proximal map."""

    most_alphas = 2

    def applies(self, working: WorkingSet, work: Workload) -> bool:
        return not working.has_prox()

    def cost(self, working: WorkingSet, work: Workload) -> float:
        return work.descent

    def allows_float32(self, problem: Problem, tol: float) -> bool:
        # The line search needs the digits of float64, except for the rough fits of folds.
        return tol >= 1e-2 and problem.n_folds > 1

    def run(self, job: Job, steps: float) -> tuple[np.ndarray, np.ndarray]:
        job.steps_left *= 5
        (smooth, norm), settings = job.terms(), job.settings
        assert isinstance(norm, NormTerm)
        tol, curvature = float(job.tol.min()), job.working.curvatures().mean()
        job.gaps = grow_atoms(
            smooth, norm, job.iterates, tol, settings.max_iter, curvature, settings.seed
        )
        return job.gaps <= tol, np.zeros(len(job.gaps), dtype=bool)
