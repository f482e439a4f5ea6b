"""The sweep's problems: drawn at random from an id such as ``7-12``, or real and named."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from pathlib import Path

import numpy as np

from problem import Problem
from runner import Peers
from tenreg import datasets as ds
from workloads import Workload, with_alphas

LARGEST_X = 50_000_000
LONGEST_AXIS = 4000
LARGEST_GRAM_SIDE = 8000


@dataclass(frozen=True)
class Task:
    """How often a task is drawn, and the bounds that keep a case to seconds."""

    share: float
    coefficients: float
    y_entries: float
    work: float
    """Samples times coefficients."""


TASKS = {
    "fit": Task(0.3, 1e6, 5e6, 5e8),
    "path": Task(0.35, 1e6, 5e5, 1e8),
    "cv": Task(0.15, 1e5, 1e5, 1.5e7),
    "classifier": Task(0.1, 1e5, 5e4, 1e7),
    "var": Task(0.1, 1e5, 5e5, 1e8),
}


@dataclass(frozen=True)
class Case:
    description: str
    generate: Callable[[], Problem]


def case(name: str) -> Case:
    if name in REAL:
        return REAL[name]
    seed, _, index = name.partition("-")
    if not (seed.isdigit() and index.isdigit()):
        raise ValueError(f"a case is SEED-INDEX or one of {', '.join(REAL)}; got {name!r}")
    rng = np.random.default_rng([int(seed), int(index)])
    task = str(rng.choice(list(TASKS), p=[task.share for task in TASKS.values()]))
    workload, description = _draw_var(rng) if task == "var" else _draw_regression(rng, task)
    workload = replace(workload, seed=int(rng.integers(2**31)))
    penalty = f"group per {workload.per}" if workload.penalty == "group" else workload.penalty
    reach = f"{'at' if task == 'fit' else 'to'} {workload.smallest_alpha:g}"
    return Case(f"{task} {reach}, {penalty}, n {workload.n}, {description}", workload.generate)


def peers(problem: Problem) -> Peers:
    """Every peer and mode that applies, likeliest winner first."""
    n, p = len(problem.X), prod(problem.X.shape[1:])
    if problem.penalty == "nuclear":
        suffixes = ["+gram", ""] if n > p else [""]
        return {"spams": [way + s for way in ("barzilai-borwein", "fista") for s in suffixes]}
    blocks, tied = problem.n_blocks(), prod(problem.y.shape[1:]) > problem.n_blocks()
    # A Gram matrix can pay where it is not far larger than X, or where many responses share it.
    gram = not (tied or problem.is_logistic) and p <= min(LARGEST_GRAM_SIDE, 4 * n * blocks)

    def ordered(plain: list[str], on_gram: list[str]) -> list[str]:
        return plain if not gram else on_gram + plain if n > p else plain + on_gram

    naive = ["naive", "naive+path"] if len(problem.alphas) == 1 else ["naive"]
    found = {"adelie": ordered(naive, ["covariance"])}
    if problem.n_covariate_groups() == p and not problem.is_logistic:
        sklearn = {"sklearn": ordered(["float64", "float32"], ["float64+gram", "float32+gram"])}
        return sklearn | found if tied or n > p else found | sklearn
    return found


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(min(low, high)), np.log(high))))


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def _split(rng: np.random.Generator, size: float, ndim: int) -> tuple[int, ...]:
    """Axes of 2 or more whose lengths multiply to about `size`, and no more if it allows."""
    if not ndim:
        return ()
    spare = max(1.0, size / 2**ndim)
    return tuple(min(LONGEST_AXIS, int(2 * spare**share)) for share in rng.dirichlet([4] * ndim))


def _times(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape)) or "1"


def _draw_regression(rng: np.random.Generator, task: str) -> tuple[Workload, str]:
    bounds, n = TASKS[task], round(_log_uniform(rng, 50, 50_000))
    penalty = str(rng.choice(["l1", "group", "nuclear"], p=[0.25, 0.6, 0.15]))
    if task == "classifier" and penalty == "nuclear":
        penalty = "group"
    order = 2 if penalty == "nuclear" else int(rng.integers(2, 6))
    many = task != "classifier" and rng.random() < 0.45
    response_ndim = int(rng.integers(1, min(order, 3))) if many else 0
    responses = _split(rng, _log_uniform(rng, 2, min(1000, bounds.y_entries / n)), response_ndim)
    coefficients = min(bounds.coefficients, bounds.work / n, 2e4 if penalty == "nuclear" else 1e6)
    most = min(LARGEST_X / n, coefficients / prod(responses))
    # The larger of two draws, or most cases would take a few milliseconds.
    size = max(_log_uniform(rng, 16, most) for _ in range(2))
    covariates = _split(rng, size, order - response_ndim)
    shape = covariates + responses

    if penalty == "nuclear":
        per, rank = (), round(_log_uniform(rng, 1, max(1, min(shape) / 3)))
        coef, truth = partial(ds.make_tucker_coef, shape, rank), f"rank {rank}"
    else:
        per = tuple(range(order)) if penalty == "l1" else _draw_group_axes(rng, order)
        groups = prod(shape[axis] for axis in per)
        # From a truth that n samples recover with ease to one that they cannot.
        affordable = groups * min(0.5, n / prod(covariates))
        active = max(1, round(affordable * _log_uniform(rng, 0.01, 1)))
        coef = partial(ds.make_sparse_coef, shape, active, per=per)
        truth = f"{active} of {groups} active"
    workload = Workload(
        coef,
        n,
        penalty,
        per,
        response_ndim=response_ndim,
        logistic=task == "classifier",
        snr=_rounded(_log_uniform(rng, 0.5, 10)),
        correlation=float(rng.choice([0, 0.3, 0.5, 0.7, 0.9])),
        n_alphas=1 if task == "fit" else 50,
        smallest_alpha=_rounded(_log_uniform(rng, 0.02, 0.5)) if task == "fit" else 0.02,
        folds=5 if task == "cv" else 0,
    )
    return workload, (
        f"X {_times(covariates)}, Y {_times(responses)}, {truth}, "
        f"correlation {workload.correlation:g}, snr {workload.snr:g}"
    )


def _draw_group_axes(rng: np.random.Generator, order: int) -> tuple[int, ...]:
    """Leading, trailing or scattered axes. The response's axes are the last."""
    count, axes = int(rng.integers(1, order)), np.arange(order)
    choices = [axes[:count], axes[-count:], np.sort(rng.permutation(order)[:count])]
    return tuple(choices[rng.integers(3)].tolist())


def _draw_var(rng: np.random.Generator) -> tuple[Workload, str]:
    bounds, lags = TASKS["var"], int(rng.integers(2, 9))
    series = round(_log_uniform(rng, 4, 100))
    most = min(50_000, bounds.y_entries / series, bounds.work / (lags * series**2))
    n = round(_log_uniform(rng, 50, most))
    active = max(1, round(series**2 * _log_uniform(rng, 0.01, 0.2)))
    per = [(0, 1, 2), (1, 2), (0, 1), (1,)][rng.integers(4)]
    coef = partial(ds.make_var_coef, "fibers", series, lags, active)
    penalty = "l1" if len(per) == 3 else "group"
    workload = Workload(coef, n, penalty, per, response_ndim=1, autoregressive=True)
    return workload, f"{series} series, {lags} lags, {active} links"


def _weather(response: str = "y") -> tuple[np.ndarray, np.ndarray]:
    data = ds.load_weather_delay()
    return data.X, data[response]


def _serology(classes: bool = False) -> tuple[np.ndarray, np.ndarray]:
    data = ds.load_covid_serology()
    rows = np.random.default_rng(0).permutation(len(data.y))
    return data.X[rows], (data.y > data.y.mean() if classes else data.y)[rows]


def _macro(lags: int = 4) -> tuple[np.ndarray, np.ndarray]:
    series = ds.load_us_macro().to_numpy()
    series = series / series.std(axis=0)
    return np.stack([series[lags - k : -k] for k in range(1, lags + 1)], axis=1), series[lags:]


def _real(
    task: str, load: Callable[[], tuple[np.ndarray, np.ndarray]], penalty: str, per: tuple[int, ...]
) -> Case:
    def generate() -> Problem:
        X, y = load()
        X = (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
        y = y if y.dtype == bool else y - y.mean(axis=0)
        return with_alphas(Problem(X, y, np.empty(0), penalty, per, 5 if task == "cv" else 0))

    label = f"group per {per}" if penalty == "group" else penalty
    return Case(f"{task} to 0.02, {label}, real data", generate)


def _stored(file: Path) -> tuple[np.ndarray, np.ndarray]:
    """The first training set of a file that `real_sets.py` reads; one class against the rest."""
    data = np.load(file)
    rows = data["train"][0] if "train" in data else slice(None)
    X, y = data["X"][rows].astype(float), data["Y"][rows]
    return X, y == y[0] if data.get("classify", False) else y.astype(float)


def stored_cases(folder: Path) -> dict[str, Case]:
    """A group-lasso path on the first axis of each data set in a folder."""
    return {
        f"set-{file.stem}": _real("path", partial(_stored, file), "group", (0,))
        for file in sorted(folder.glob("*.npz"))
    }


REAL = {
    "weather": _real("path", _weather, "group", (0, 1)),
    "weather-scalar": _real("path", partial(_weather, "y_scalar"), "group", (1,)),
    "weather-nuclear": _real("path", partial(_weather, "y_scalar"), "nuclear", ()),
    "serology": _real("cv", _serology, "l1", (0, 1)),
    "serology-classes": _real("classifier", partial(_serology, classes=True), "group", (1,)),
    "macro": _real("var", _macro, "group", (1, 2)),
}
