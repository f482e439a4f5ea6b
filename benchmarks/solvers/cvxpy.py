"""CVXPY with SCS, for the penalties that have no dedicated library."""

from math import prod
from typing import Any

import cvxpy as cp
import numpy as np

from problem import Problem
from solvers import Prepared


def prepare(problem: Problem, tol: float, mode: str, threads: int) -> Prepared:
    solve = {"overlapped": _overlapped, "pairwise": _pairwise}[problem.penalty]
    return lambda: solve(problem, tol), lambda coef: {"coefs": coef[None]}


def _minimise(problem: Problem, fitted: Any, norm: Any, tol: float) -> None:
    loss = cp.sum_squares(problem.y - fitted) / (2 * len(problem.y))
    cp.Problem(cp.Minimize(loss + problem.alphas[0] * norm)).solve(
        solver="SCS", eps_abs=tol, eps_rel=tol
    )


def _overlapped(problem: Problem, tol: float) -> np.ndarray:
    shape = problem.shape
    coef, position = cp.Variable(prod(shape)), np.arange(prod(shape)).reshape(shape)
    norm = sum(
        cp.normNuc(coef[np.moveaxis(position, axis, 0).reshape(size, -1)])
        for axis, size in enumerate(shape)
    )
    _minimise(problem, problem.X.reshape(len(problem.X), -1) @ coef, norm / len(shape), tol)
    return np.asarray(coef.value).reshape(shape)


def _pairwise(problem: Problem, tol: float) -> np.ndarray:
    # On centred marginal sums the solution comes out centred, so no constraints are needed.
    sums = [_centre(problem.X.sum(axis + 1)) for axis in range(3)]
    parts = [cp.Variable(marginal.shape[1:]) for marginal in sums]
    fitted = sum(
        marginal.reshape(len(marginal), -1) @ cp.vec(part, order="C")
        for marginal, part in zip(sums, parts, strict=True)
    )
    _minimise(problem, fitted, sum(cp.normNuc(part) for part in parts), tol)
    matrices = [_centre(np.asarray(part.value)) for part in parts]
    return matrices[0][None] + matrices[1][:, None] + matrices[2][:, :, None]


def _centre(matrices: np.ndarray) -> np.ndarray:
    matrices = matrices - matrices.mean(axis=-1, keepdims=True)
    return matrices - matrices.mean(axis=-2, keepdims=True)
