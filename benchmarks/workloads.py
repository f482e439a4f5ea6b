"""The rows of the table: their data, their fastest peer and the ratio we aim for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

import referee
from problem import Problem
from tenreg import datasets as ds

SEED = 0


def with_alphas(problem: Problem, count: int = 50, smallest: float = 0.02) -> Problem:
    """Give a problem a geometric path down to a fraction of its ``alpha_max``."""
    fractions = np.geomspace(smallest, 1, count)[::-1]
    return replace(problem, alphas=fractions * referee.alpha_max(problem))


@dataclass(frozen=True)
class Workload:
    coef: Callable[..., np.ndarray]
    n: int
    penalty: str
    per: tuple[int, ...]
    peer: str = ""
    target: float = 1
    modes: tuple[str, ...] = ("default",)
    """The peer's ways to solve this row, likeliest winner first."""
    rivals: tuple[str, ...] = ()
    """Other peers, where any of several may be the fastest."""
    loss: str = "squared"
    response_ndim: int = 0
    autoregressive: bool = False
    logistic: bool = False
    snr: float | None = 3
    sigma: float | None = None
    correlation: float = 0.5
    common_factor: bool = False
    n_alphas: int = 50
    smallest_alpha: float = 0.02
    folds: int = 0
    gap: float = 1e-4
    calls: int = 1
    """Fits that take about a millisecond are timed as the median of many calls."""
    seed: int = SEED

    @property
    def peers(self) -> dict[str, tuple[str, ...]]:
        return {self.peer: self.modes} | dict.fromkeys(self.rivals, ("default",))

    def generate(self) -> Problem:
        coef = self.coef(random_state=self.seed)
        if self.autoregressive:
            data = ds.make_var(coef, self.n, random_state=self.seed)
        else:
            data = ds.make_regression(
                coef,
                self.n,
                self.response_ndim,
                snr=self.snr,
                sigma=self.sigma,
                correlation=self.correlation,
                random_state=self.seed,
            )
        X, y = data.X, data.y
        if self.common_factor:
            # The factor has the variance of a column, so any two columns correlate by 0.5 or more.
            factor = np.random.default_rng(self.seed + 1).standard_normal(self.n)
            X += factor.reshape(-1, *[1] * (X.ndim - 1))
            y += np.multiply.outer(factor, coef.sum(axis=tuple(range(X.ndim - 1))))
        X -= X.mean(axis=0)
        y -= y.mean(axis=0)
        y = y > 0 if self.logistic else y
        if self.loss != "squared":
            y = _outcomes(self.loss, np.tensordot(X, coef, coef.ndim), self.seed)
        problem = Problem(X, y, np.empty(0), self.penalty, self.per, self.folds, self.loss)
        return with_alphas(problem, self.n_alphas, self.smallest_alpha)


def _outcomes(loss: str, signal: np.ndarray, seed: int) -> np.ndarray:
    """Counts, or events and times, whose log rate has a standard deviation of one."""
    rng, rates = np.random.default_rng(seed), np.exp(signal / signal.std())
    if loss == "poisson":
        return rng.poisson(rates).astype(float)
    times, ends = rng.exponential(1 / rates), rng.exponential(2, len(rates))
    return np.column_stack([times < ends, np.minimum(times, ends)])


def _sparse(
    shape: tuple[int, ...], active: int, per: tuple[int, ...], n: int, target: float
) -> Workload:
    coef = partial(ds.make_sparse_coef, shape, active, per=per)
    penalty = "l1" if len(per) == len(shape) else "group"
    return Workload(coef, n, penalty, per, "adelie", target, modes=("naive",))


def _from_paper(coef: Callable[..., np.ndarray], penalty: str) -> Workload:
    row = Workload(coef, 2000, penalty, (), "cvxpy", 50, snr=None, sigma=10, correlation=0)
    return replace(row, n_alphas=1, smallest_alpha=0.1)


_SLICE = _sparse((16, 16, 16), 2, (2,), n=2000, target=5)
_FIBER = _sparse((32, 32, 32), 8, (1, 2), n=1000, target=4)
_ENTRIES = _sparse((16, 16, 16), 20, (0, 1, 2), n=1000, target=2)
_SLICES = _sparse((16, 16, 16), 2, (2,), n=1000, target=2)

TABLE = {
    "slice": replace(_SLICE, modes=("naive", "covariance")),
    "fiber": _FIBER,
    "entry": _sparse((32, 32, 32), 50, (0, 1, 2), n=1000, target=2),
    "tall": replace(_sparse((10, 10, 10), 3, (2,), n=20_000, target=1.5), modes=("covariance",)),
    "response": replace(
        _sparse((2000, 20, 20), 20, (0,), n=500, target=10),
        peer="sklearn",
        modes=("float64", "float32"),
        response_ndim=2,
        snr=2,
    ),
    "var": Workload(
        partial(ds.make_var_coef, "fibers", 100, 8, 300),
        n=1000,
        penalty="group",
        per=(1, 2),
        peer="adelie",
        target=15,
        modes=("covariance", "naive"),
        response_ndim=1,
        autoregressive=True,
    ),
    "matrix": Workload(
        partial(ds.make_tucker_coef, (48, 48), 3),
        n=2000,
        penalty="nuclear",
        per=(),
        peer="spams",
        target=20,
        modes=("barzilai-borwein", "fista"),
    ),
    "slice-nuclear": Workload(
        partial(ds.make_low_rank_slices_coef, (16, 16, 16), 2, 2),
        2000,
        "nuclear",
        (2,),
        "fista",
        10,
    ),
    "classifier": replace(_SLICE, logistic=True, target=2),
    "poisson-entry": replace(_ENTRIES, loss="poisson", rivals=("glmnet", "skglm")),
    "poisson-slice": replace(_SLICES, loss="poisson", rivals=("skglm",)),
    "cox-entry": replace(_ENTRIES, loss="cox", rivals=("glmnet", "skglm")),
    "cox-slice": replace(_SLICES, loss="cox"),
    "cv-slice": replace(_SLICE, folds=5, target=8),
    "cv-fiber": replace(_FIBER, folds=5, target=8),
    "overlapped": _from_paper(partial(ds.make_tucker_coef, (7, 7, 7, 7), 5), "overlapped"),
    "pairwise": _from_paper(partial(ds.make_pairwise_coef, (40, 40, 40), 5), "pairwise"),
}

SMALL = replace(
    _sparse((5, 5), 5, (0, 1), n=100, target=1 / 3),
    peer="sklearn",
    modes=("float64",),
    n_alphas=1,
    smallest_alpha=0.1,
    calls=200,
)

HARD_CASES: dict[str, Callable[[Workload], Workload]] = {
    "correlated": lambda row: replace(row, correlation=0.95),
    "factor": lambda row: replace(row, common_factor=True),
    "deep": lambda row: replace(row, smallest_alpha=0.001),
    "tight": lambda row: replace(row, gap=1e-8),
}

# Rows of a second or less, to check the harness itself.
_TINY = {
    "tiny": replace(_sparse((4, 4, 6), 2, (2,), n=80, target=1), modes=("naive", "covariance")),
    "cv-tiny": replace(_sparse((4, 4, 6), 2, (2,), n=80, target=1), folds=5),
}

WORKLOADS = (
    TABLE
    | _TINY
    | {"small": SMALL}
    | {
        f"{name}+{case}": replace(harden(row), target=1)
        for name, row in (TABLE | _TINY).items()
        for case, harden in HARD_CASES.items()
        if not (row.autoregressive and case in ("correlated", "factor"))
    }
)
