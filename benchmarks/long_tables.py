"""PairwiseRegression beside a Bayesian factorization machine, and its cost on large tables.

python benchmarks/long_tables.py [--only accuracy|scale] [--table FILE.csv ...] [--splits 3]

The factorization machine is myFM: pip install myfm. Set OMP_NUM_THREADS=1 to use one core.
"""

import argparse
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from io import StringIO
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.preprocessing import OneHotEncoder

from tenreg import PairwiseRegression
from tenreg.datasets import load_flight_delays
from worker import peak_bytes

RANK, DRAWS, BURN_IN = 16, 200, 20
warnings.filterwarnings("ignore", "Rows with an unseen level")


def ratings(users, items, rows, rank, seed=0):
    """One to five stars, with a long tail of users and items, and no pair rated twice."""
    rng = np.random.default_rng(seed)
    shares = rng.lognormal(0, 1.1, users), 1 / (np.arange(items) + 10)
    user, item = (rng.choice(len(own), 2 * rows, p=own / own.sum()) for own in shares)
    user, item = np.divmod(rng.permutation(np.unique(user * items + item))[:rows], items)
    sizes = np.arange(1, rank + 1) ** -0.5
    left, right = rng.standard_normal((users, rank + 1)), rng.standard_normal((items, rank + 1))
    value = 3.5 + 0.4 * (left[user, 0] + right[item, 0]) + 0.75 * rng.standard_normal(len(user))
    for at, size in enumerate(0.55 * sizes / np.linalg.norm(sizes), 1):
        value += size * left[user, at] * right[item, at]
    return pd.DataFrame({"user": user, "item": item, "value": value.round().clip(1, 5)})


def crossed(sizes, rows, pairs, rank=2):
    """Uniform levels, main effects, and the first few pairs' terms."""
    rng = np.random.default_rng(0)
    codes, value = [rng.integers(size, size=rows) for size in sizes], rng.standard_normal(rows)
    for size, own in zip(sizes, codes, strict=True):
        value += 0.5 * rng.standard_normal(size)[own]
    for pair in list(combinations(range(len(sizes)), 2))[:pairs]:
        left, right = (rng.standard_normal((sizes[at], rank))[codes[at]] for at in pair)
        value += 0.7 * np.vecdot(left, right)
    return pd.DataFrame(dict(enumerate(codes))).add_prefix("column_").assign(value=value)


SIMULATED = {
    "simulated, 1,000 x 1,700": lambda: ratings(1000, 1700, 125_000, 20),
    "simulated, 8,000 x 4,000": lambda: ratings(8000, 4000, 60_000, 5),
}
LARGE = {
    "ratings, 1,000 x 1,700": (ratings, 1000, 1700, 125_000, 20),
    "ratings, 12,000 x 6,000": (ratings, 12_000, 6000, 125_000, 3),
    "ratings, 9,000 x 8,200": (ratings, 9000, 8200, 125_000, 3),
    "ratings, 60,000 x 10,000": (ratings, 60_000, 10_000, 1_250_000, 10),
    "ratings, 8,000 x 5,000": (ratings, 8000, 5000, 1_250_000, 20),
    "2,000 x 1,000 x 20, all pairs of rank 5": (crossed, [2000, 1000, 20], 125_000, 3, 5),
    "20 columns of 5 to 195 levels, 4 pairs": (crossed, list(range(5, 200, 10)), 125_000, 4),
    "20 columns of 12 levels, all 190 pairs": (crossed, [12] * 20, 25_000, 190),
}


def split(frame, seed):
    is_test = np.random.default_rng(seed).random(len(frame)) < 0.2
    table, y = frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy(float)
    return table[~is_test], y[~is_test], table[is_test], y[is_test]


def rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


def ours(table, y, new, wanted):
    start = time.perf_counter()
    model = PairwiseRegression().fit(table, y)
    seconds, (lower, upper) = time.perf_counter() - start, model.predict_interval(new)
    error, covered = rmse(model.predict(new) - wanted), (lower <= wanted) & (wanted <= upper)
    return error, seconds, covered.mean(), model.expected_error_**0.5 / error


def machine(table, y, new, wanted):
    from myfm import MyFMRegressor

    coder = OneHotEncoder(handle_unknown="ignore").fit(table)
    options = {"n_iter": DRAWS, "n_kept_samples": DRAWS - BURN_IN}
    options["group_shapes"] = list(map(len, coder.categories_))
    start = time.perf_counter()
    with redirect_stderr(StringIO()):
        model = MyFMRegressor(RANK, random_seed=0).fit(coder.transform(table), y, **options)
    seconds = time.perf_counter() - start
    return rmse(model.predict(coder.transform(new)) - wanted), seconds


def report_accuracy(tables, splits):
    print("| Table | Rows | RMSE | myFM | Ratio | Seconds | myFM | Covered | Expected / found |")
    print("|---" * 9 + "|")
    for name, load in tables.items():
        frame = load()
        parts = (split(frame, seed) for seed in range(splits))
        results = np.mean([(*ours(*part), *machine(*part)) for part in parts], axis=0)
        error, seconds, covered, expected, theirs, their_seconds = results
        print(
            f"| {name} | {len(frame):,} | {error:.4g} | {theirs:.4g} | {error / theirs:.3f} | "
            f"{seconds:.1f} | {their_seconds:.1f} | {covered:.1%} | {expected:.2f} |",
            flush=True,
        )


def cost(simulate, *arguments):
    parts = split(simulate(*arguments), 0)
    return len(parts[1]), ours(*parts)[1], peak_bytes()


def report_scale():
    print("| Table | Rows fitted | Seconds | Peak memory (GB) |\n|---|---|---|---|")
    for name, job in LARGE.items():
        # Peak memory only ever rises, so each table gets a process.
        with ProcessPoolExecutor(1) as pool:
            rows, seconds, peak = pool.submit(cost, *job).result()
        print(f"| {name} | {rows:,} | {seconds:.1f} | {peak / 1e9:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["accuracy", "scale"])
    parser.add_argument(
        "--table", type=Path, nargs="*", default=[], help="CSV files: categories, then the value"
    )
    parser.add_argument("--splits", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.only != "scale":
        flights = {"flights": lambda: load_flight_delays()[["dest", "month", "hour", "arr_delay"]]}
        given = {p.name.partition(".")[0]: lambda p=p: pd.read_csv(p) for p in arguments.table}
        report_accuracy(flights | given | SIMULATED, arguments.splits)
    if arguments.only != "accuracy":
        report_scale()


if __name__ == "__main__":
    main()
