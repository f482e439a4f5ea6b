"""Accuracy of PairwiseRegression on flight delays, and its cost on a million rows.

python benchmarks/long_tables.py [--only accuracy|scale] [--table FILE.csv ...]
"""

import argparse
import time
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from tenreg.datasets import load_flight_delays
from tenreg.models.pairwise.estimator import PairwiseRegression
from worker import peak_bytes

RIDGE_ALPHAS = [0.1, 0.3, 1, 3, 10, 30, 100]
LEVELS = (10_000, 5_000, 20)
ROWS, HELD_OUT, RANK, SIGNAL_TO_NOISE = 1_000_000, 100_000, 10, 2


def tuned_ridge():
    search = GridSearchCV(
        Ridge(),
        {"alpha": RIDGE_ALPHAS},
        cv=ShuffleSplit(1, test_size=0.2, random_state=0),
        scoring="neg_mean_squared_error",
    )
    return make_pipeline(OneHotEncoder(handle_unknown="ignore"), search)


def with_pair_columns(table):
    text = table.astype(str)
    return text.assign(**{f"{a}|{b}": text[a] + "|" + text[b] for a, b in combinations(table, 2)})


def rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


def report_accuracy(name, frame):
    table, y = frame.iloc[:, :3], frame["arr_delay"].to_numpy()
    folds = KFold(5, shuffle=True, random_state=0)
    print(f"{name}: {len(y)} rows, pooled 5-fold RMSE")
    for label, model, inputs in [
        ("ridge on main effects", tuned_ridge(), table),
        ("ridge on main effects and pairs", tuned_ridge(), with_pair_columns(table)),
        ("PairwiseRegression()", PairwiseRegression(), table),
    ]:
        start = time.perf_counter()
        error = rmse(cross_val_predict(model, inputs, y, cv=folds) - y)
        seconds = (time.perf_counter() - start) / folds.n_splits
        print(f"  {label:32} {error:7.3f}   {seconds:.2f} s a fit")


def simulate():
    """Draw uniform cells, and pair terms of equal variance; the ratio is of standard deviations."""
    rng = np.random.default_rng(0)
    codes = np.column_stack([rng.integers(size, size=ROWS + HELD_OUT) for size in LEVELS])
    signal = np.zeros(len(codes))
    for a, b in combinations(range(len(LEVELS)), 2):
        for _ in range(RANK):
            left, right = rng.standard_normal(LEVELS[a]), rng.standard_normal(LEVELS[b])
            signal += (left - left.mean())[codes[:, a]] * (right - right.mean())[codes[:, b]]
    signal /= signal.std()
    return codes, signal + rng.standard_normal(len(signal)) / SIGNAL_TO_NOISE


def report_scale():
    codes, y = simulate()
    print(f"{ROWS:,} rows of {LEVELS} levels; RMSE of the noise alone {1 / SIGNAL_TO_NOISE}")
    # Balanced weights are the harder case: they bring in the sparsely observed large pair.
    for pair_weights, divisor in [(None, 3), ("balanced", 3), ("balanced", 5)]:
        model = PairwiseRegression(pair_weights=pair_weights)
        start = time.perf_counter()
        model.set_params(alpha=model.alpha_max(codes[:ROWS], y[:ROWS]) / divisor)
        model.fit(codes[:ROWS], y[:ROWS])
        seconds = time.perf_counter() - start
        print(
            f"  pair_weights={pair_weights}, alpha_max / {divisor}: "
            f"ranks {list(model.ranks_.values())}, {model.n_iter_} steps, "
            f"gap {model.dual_gap_:.1e} ({'certified' if model.certified_ else 'estimated'}), "
            f"held-out RMSE {rmse(model.predict(codes[ROWS:]) - y[ROWS:]):.3f}, "
            f"{seconds:.1f} s, peak so far {peak_bytes() / 1e9:.2f} GB"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["accuracy", "scale"])
    parser.add_argument(
        "--table",
        type=Path,
        action="append",
        default=[],
        help="a further CSV file: three category columns first, and a column arr_delay",
    )
    arguments = parser.parse_args()
    if arguments.only != "scale":
        report_accuracy("flight delays", load_flight_delays())
        for path in arguments.table:
            report_accuracy(path.stem, pd.read_csv(path))
    if arguments.only != "accuracy":
        report_scale()


if __name__ == "__main__":
    main()
