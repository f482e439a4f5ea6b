"""SparseVAR's accuracy on FRED, the coverage of its intervals, and its cost on large panels.

python benchmarks/forecasting.py DATA [--only quarterly|monthly|coverage|long|wide ...]

DATA holds fred_qd/fred_qd20.npz and fred_md/fred_md.npz, each with the transformed series as `Y`.
Peak memory is the process's, so measure `long` and `wide` in runs of their own.
"""

import argparse
import resource
import sys
import time
from pathlib import Path

import numpy as np
from sklearn.linear_model import Ridge, RidgeCV

from tenreg import SparseVAR
from tenreg.datasets import make_var, make_var_coef

LAGS = 4
QUARTERLY, MONTHLY = "fred_qd/fred_qd20.npz", "fred_md/fred_md.npz"
SIMULATIONS, FUTURES = 20, 200


def ridge_losses(series, origins):
    """Return the error at each origin of a ridge VAR whose strength is chosen before the first."""
    past = series[:-origins]
    scaled = (series - past.mean(axis=0)) / past.std(axis=0)
    X = np.hstack([scaled[LAGS - lag : -lag] for lag in range(1, LAGS + 1)])
    Y = scaled[LAGS:]
    ridge = Ridge(RidgeCV(np.logspace(-2, 6, 17)).fit(X[:-origins], Y[:-origins]).alpha_)
    rows = range(len(Y) - origins, len(Y))
    return np.array([np.mean((ridge.fit(X[:t], Y[:t]).predict(X[[t]]) - Y[t]) ** 2) for t in rows])


def accuracy(path, origins):
    series = np.load(path)["Y"]
    default = SparseVAR(LAGS).backtest(series, origins=origins)
    lasso = SparseVAR(LAGS, "entries").backtest(series, origins=origins)
    ours = default.squared_errors().mean(axis=(1, 2))
    others = {
        "AR": default.squared_errors("ar").mean(axis=(1, 2)),
        "lasso VAR": lasso.squared_errors().mean(axis=(1, 2)),
        "ridge VAR": ridge_losses(series, origins),
        "mean": default.squared_errors("mean").mean(axis=(1, 2)),
    }
    print(f"\n{path.name}: {series.shape[1]} series, {origins} origins\n")
    print("| Method | MSFE | SparseVAR minus method | Paired standard error |\n|---|---|---|---|")
    print(f"| SparseVAR | {ours.mean():.3f} | | |")
    for name, losses in others.items():
        excess = ours - losses
        error = excess.std(ddof=1) / np.sqrt(origins)
        print(f"| {name} | {losses.mean():.3f} | {excess.mean():+.3f} | {error:.3f} |")
    each = default.by_series()
    print(f"\nBetter than AR on {np.sum(each['var'] < each['ar'])} of {len(each)} series.")


def coverage():
    print("\n| Series | Rows | Step 1 | Step 4 | Link precision | Link recall |")
    print("|---|---|---|---|---|---|")
    for count, rows in [(10, 200), (10, 1000), (30, 300)]:
        results = np.mean([simulated(count, rows, seed) for seed in range(SIMULATIONS)], axis=0)
        print(f"| {count} | {rows} | " + " | ".join(f"{one:.1%}" for one in results) + " |")


def simulated(count, rows, seed):
    """Return the coverage at steps 1 and 4, and the precision and recall of significant links."""
    coef = make_var_coef("fibers", count, 2, 2 * count, random_state=seed)
    series = make_var(coef, rows, random_state=seed).series
    model = SparseVAR(2).fit(series)
    futures = np.random.default_rng(seed).standard_normal((FUTURES, 6, count))
    futures[:, :2] = series[-2:]
    for step in range(2, 6):
        futures[:, step] += futures[:, step - 1] @ coef[0] + futures[:, step - 2] @ coef[1]
    lower, upper = model.forecast_interval(4)
    inside = np.mean((lower <= futures[:, 2:]) & (futures[:, 2:] <= upper), axis=(0, 2))
    true = coef.any(axis=0) & ~np.eye(count, dtype=bool)
    found = model.granger_network().query("significant")
    hits = true[found["source"], found["target"]].sum()
    return inside[0], inside[3], hits / max(len(found), 1), hits / true.sum()


def wide_panel(count=1000, rows=2000):
    """Simulate series that each follow their own past and one other series."""
    rng = np.random.default_rng(0)
    series, leaders = rng.standard_normal((rows, count)), rng.permutation(count)
    for row in range(2, rows):
        series[row] += 0.4 * series[row - 1] + 0.3 * series[row - 2, leaders]
    return series


def cost(series, lags):
    start = time.perf_counter()
    model = SparseVAR(lags).fit(series)
    model.forecast(12)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    print(
        f"\n{series.shape[1]} series, {len(series)} rows, {lags} lags: tuned and forecast in "
        f"{seconds:.0f} s, peak memory {peak / 1e9:.2f} GB, duality gap {model.dual_gap_:.1e}"
    )


def main():
    cases = {
        "quarterly": lambda data: accuracy(data / QUARTERLY, 60),
        "monthly": lambda data: accuracy(data / MONTHLY, 120),
        "coverage": lambda _: coverage(),
        "long": lambda data: cost(np.load(data / MONTHLY)["Y"], 12),
        "wide": lambda _: cost(wide_panel(), LAGS),
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=cases, default=list(cases))
    arguments = parser.parse_args()
    for name in arguments.only:
        cases[name](arguments.data)


if __name__ == "__main__":
    main()
