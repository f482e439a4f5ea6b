"""How much longer a path takes with each accelerator switched off. See docs/architecture.md.

python benchmarks/accelerators.py
"""

from time import process_time
from unittest.mock import patch

import numpy as np

import tenreg as tr
from environments import restart_with_threads
from tenreg import datasets as ds
from tenreg.solvers import dispatch


def path(shape, per, n, penalty=None, *, responses=0, correlation=0.5, classify=False, eps=0.02):
    coef = ds.make_sparse_coef(shape, 4, per=per, random_state=0)
    data = ds.make_regression(coef, n, responses, snr=3, correlation=correlation, random_state=0)
    y, penalty = data.y > 0 if classify else data.y, penalty or tr.Group(per=per)
    return lambda: tr.regularization_path(data.X, y, penalty, eps=eps, classify=classify)


def without(method):
    others = [own for own in dispatch.METHODS if own.__name__ != method]
    return patch.object(dispatch, "METHODS", others)


def returning(target, value):
    return patch(f"tenreg.{target}", lambda *_: value)


def seconds(solve):
    solve()
    start = process_time()
    solve()
    return process_time() - start


def main():
    restart_with_threads(1)
    slices, fibers = path((16, 16, 16), 2, 2000), path((16, 16, 32), (0, 1), 600)
    nuclear = tr.Nuclear(rows=0)
    collinear = path((8, 10), 1, 400, nuclear, correlation=0.99, eps=1e-4)
    cases = {
        "rescale": (returning("solvers.costs.steps_per_rescaling", np.inf), fibers),
        "whitening": (returning("solvers.methods.whitening.Whitening.estimate", None), slices),
        "float32": (returning("solvers.batch.suits_float32", False), slices),
        "working sets": (patch("tenreg.solvers.working.subsets.SMALL_DESIGN", np.inf), fibers),
        "Gram matrices": (
            returning("solvers.costs.grams_pay", False),
            path((24, 24), 0, 2500, nuclear),
        ),
        "condensing": (
            returning("problem.condensing.is_worth_condensing", False),
            path((5, 20), 1, 100_000, tr.L1()),
        ),
    }
    for method, solve in {
        "CoordinateDescent": path((10, 20), 1, 150, tr.L1()),
        "ActiveSet": path((10, 20), 1, 50, tr.L1(), correlation=0.999, eps=1e-4),
        "ProxNewton": path((10, 20), 1, 150, tr.L1(), classify=True),
        "Reweighting": path((60, 4, 5), 0, 60, responses=1, correlation=0.99, eps=1e-3),
        "DualNewton": path((30, 30), 0, 60, nuclear, correlation=0.9, classify=True, eps=1e-3),
        "Admm": collinear,
    }.items():
        cases[method] = without(method), solve
    for name, (switch, solve) in cases.items():
        usual = seconds(solve)
        with switch:
            print(f"| {name} | {seconds(solve) / usual:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
