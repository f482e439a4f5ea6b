"""One module per solver, each with ``prepare(problem, tol, mode, threads)``.

``prepare`` lays the data out as the solver likes it and returns two functions. Only the first,
which solves, is timed. The second turns its answer into the arrays that the referee reads.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from problem import Arrays

Prepared = tuple[Callable[[], Any], Callable[[Any], Arrays]]


@dataclass(frozen=True)
class Solver:
    label: str
    requirements: tuple[str, ...]
    """Installed into an environment of its own; with none, it runs in the present one."""
    digits: tuple[int, int]
    """Its ladder of tolerances runs from ``10 ** -digits[0]`` to ``10 ** -digits[1]``."""
    first_try: float = 1e-3
    """The rung that a search starts on: a loose one, which is quick."""
    rate: float = 1
    """Its gap falls about as this power of its tolerance. This only guides the search."""
    time_limit: float = 600
    python: str | None = None
    """The older Python that its environment needs, if it does not run on ours."""

    def ladder(self) -> list[float]:
        first, last = self.digits
        rungs = [f"{m}e-{digits}" for digits in range(first + 1, last + 1) for m in (3, 1)]
        return [10.0**-first, *map(float, rungs)]


SOLVERS = {
    "tenreg": Solver("tenreg", (), (2, 9)),
    "adelie": Solver(
        "adelie", ("adelie==1.1.52",), (3, 22), first_try=1e-7, rate=0.5, python="3.11"
    ),
    "sklearn": Solver("scikit-learn", ("scikit-learn==1.10.0",), (2, 13)),
    "spams": Solver("SPAMS", ("spams-bin==2.6.14", "numpy", "scipy"), (2, 9), python="3.11"),
    "skglm": Solver("skglm", ("skglm==0.5",), (2, 10), python="3.11"),
    "glmnet": Solver("glmnet", (), (3, 22), first_try=1e-7, rate=0.5),
    "fista": Solver("plain FISTA", (), (2, 9)),
    "cvxpy": Solver("CVXPY with SCS", ("cvxpy==1.10.0", "scs==3.4.0"), (2, 9), time_limit=120),
}
