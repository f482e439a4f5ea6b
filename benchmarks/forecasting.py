"""SparseVAR's accuracy on real panels, the coverage of its intervals and bands, and its cost.

python benchmarks/forecasting.py PANELS [--fred DATA] [--only CASE ...]

PANELS holds macro20.csv, fredqd20_transformed.csv, fredqd20_levels.csv, us_employment_nsa.csv,
nyc_daily_flights.csv and famafrench_10x10.csv. DATA holds the downloads fred_qd/FRED-QD.csv and
fred_md/current.csv. Peak memory is the process's, so measure `long` and `wide` alone.
"""

import argparse
import resource
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.tsa.api import SARIMAX, AutoReg

from tenreg import SparseVAR
from tenreg.io import read_series


def panel(folder, name):
    return read_series(folder / f"{name}.csv").frame


def fred(folder, which, **options):
    name = {"quarterly": "fred_qd/FRED-QD.csv", "monthly": "fred_md/current.csv"}[which]
    return read_series(folder / name, **options).frame


def some(frame, count, seed):
    return frame.sample(count, axis=1, random_state=seed)


def table(*names):
    print("\n| " + " | ".join(names) + " |\n" + "|---" * len(names) + "|")


def row(*cells):
    print("| " + " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells) + " |")
    sys.stdout.flush()


def ar4(past, steps):
    return np.column_stack([AutoReg(one, 4).fit().forecast(steps) for one in np.asarray(past).T])


def one_step(options):
    """Tune and fit anew at every origin. Errors are on the scale of the periods before 2020."""
    quarterly = panel(options.panels, "fredqd20_transformed")
    cases = [
        ("macro20", panel(options.panels, "macro20"), 60),
        ("FRED-QD, 20 series, to 2019", quarterly[:"2019"], 60),
        ("The same, 2022 to 2025", quarterly, 14),
    ]
    if options.fred:
        others = fred(options.fred, "quarterly").drop(
            columns=[*quarterly, "NONBORRES"], errors="ignore"
        )
        cases += [
            ("20 other series, to 2019", some(others, 20, 101)[:"2019"], 60),
            ("The same, 2022 to 2025", some(others, 20, 101), 14),
            ("FRED-MD, 20 series", some(fred(options.fred, "monthly"), 20, 101), 60),
        ]
    table("Panel", "Origins", "AR(4)", "SparseVAR", "Ratio", "Standard error")
    for name, series, count in cases:
        origins = range(len(series) - count, len(series))
        scale = series[:-count][:"2019"].std(ddof=0).to_numpy()
        made = [(ar4(series[:t], 1), SparseVAR().fit(series[:t]).forecast(1)) for t in origins]
        errors = (np.array(made)[:, :, 0] - series.to_numpy()[-count:, None]) / scale
        ar, ours = np.mean(errors**2, axis=2).T
        error = np.std(ours - ar, ddof=1) / np.sqrt(count) / ar.mean()
        row(name, count, ar.mean(), ours.mean(), ours.mean() / ar.mean(), error)


def percent_error(forecasts, outcomes):
    return float(np.sqrt(np.mean((100 * np.log(np.divide(forecasts, outcomes))) ** 2)))


def airline(past, period, steps):
    with warnings.catch_warnings(action="ignore"):
        fits = (
            SARIMAX(np.log(one), order=(0, 1, 1), seasonal_order=(0, 1, 1, period)).fit(disp=False)
            for one in past.to_numpy().T
        )
        return np.exp(np.column_stack([fit.forecast(steps) for fit in fits]))


def seasonal(options):
    employment = panel(options.panels, "us_employment_nsa")
    cases = [
        ("US employment, 2014 to 2019", employment, 12, 12, range(297, 346, 12)),
        ("US employment, 2000 to 2014", employment, 12, 12, range(120, 289, 12)),
        ("Flights a day", panel(options.panels, "nyc_daily_flights"), 7, 14, range(140, 351, 14)),
    ]
    table("Panel", "Steps", "Origins", "Airline model", "SparseVAR")
    for name, series, period, steps, origins in cases:
        outcomes = [series[t : t + steps] for t in origins]
        peer = [airline(series[:t], period, steps) for t in origins]
        ours = [SparseVAR().fit(series[:t]).forecast(steps) for t in origins]
        row(name, steps, len(origins), percent_error(peer, outcomes), percent_error(ours, outcomes))


def growth(options):
    """Score the eighth step, for the series that have at least doubled."""
    levels = panel(options.panels, "fredqd20_levels")
    cases = [
        ("FRED-QD, 20 series, to 2019", levels[:"2019"], range(180, 237, 4)),
        ("The same, to 2025", levels, range(238, 259, 2)),
    ]
    if options.fred:
        others = fred(options.fred, "quarterly", transform=False).drop(
            columns=levels, errors="ignore"
        )
        cases += [("20 other series, to 2019", some(others, 20, 101)[:"2019"], range(176, 233, 4))]
    table("Panel", "Growing series", "Origins", "AR(4) on growth rates", "SparseVAR")
    for name, series, origins in cases:
        grows = (series > 0).all() & (series.iloc[-1] > 2 * series.iloc[0])
        logs = np.log(series.loc[:, grows]).to_numpy()
        peer = [
            np.exp(logs[t - 1] + ar4(np.diff(logs[:t], axis=0), 8).sum(axis=0)) for t in origins
        ]
        ours = [SparseVAR().fit(series[:t]).forecast(8).loc[:, grows].iloc[-1] for t in origins]
        outcomes = np.exp(logs[np.array(origins) + 7])
        errors = percent_error(peer, outcomes), percent_error(ours, outcomes)
        row(name, grows.sum(), len(origins), *errors)


def inside(past, future, levels=(0.5, 0.9, 0.99)):
    """Return ``(levels, steps)`` shares of the series that lie in their intervals."""
    model, future = SparseVAR().fit(past), np.asarray(future)
    bounds = (map(np.asarray, model.forecast_interval(len(future), level)) for level in levels)
    return np.array([np.mean((low <= future) & (future <= high), axis=1) for low, high in bounds])


def coverage_row(name, shares):
    half, most, nearly_all = np.mean(shares, axis=0)
    cells = most[0], most[3], most[11], half[0], nearly_all[0], nearly_all[11]
    row(name, len(shares), *(f"{100 * one:.1f}" for one in cells))


def coverage(options):
    names = "macro20", "fredqd20_transformed", "fredqd20_levels", "us_employment_nsa"
    cases = {name: panel(options.panels, name) for name in (*names, "nyc_daily_flights")}
    cases["famafrench_10x10, 20 series"] = some(panel(options.panels, "famafrench_10x10"), 20, 0)
    if options.fred:
        levels = fred(options.fred, "monthly", transform=False)
        cases["FRED-MD levels, 20 series"] = some(levels, 20, 101)
    table("Panel", "Origins", "90%: step 1", "4", "12", "50%: step 1", "99%: step 1", "12")
    for name, series in cases.items():
        origins = np.unique(
            np.linspace(len(series) // 2, len(series) - 12, options.origins).astype(int)
        )
        coverage_row(name, [inside(series[:t], series[t : t + 12]) for t in origins])


def innovations(kind, rows, count, rng):
    shocks = rng.standard_normal((rows, count)) + 0.5 * rng.standard_normal((rows, 1))
    if kind == "changing variances":
        drift = pd.DataFrame(rng.standard_normal((rows + 50, count))).ewm(alpha=0.05).mean()
        return shocks * np.exp(3 * drift.to_numpy()[50:])
    if kind == "heavy tails":
        return shocks / np.sqrt(rng.chisquare(4, (rows, count)) / 2)
    if kind == "a common shock":
        shocks[rng.integers(rows // 2, rows - 30) + np.arange(2)] *= 15
    return shocks


def process(kind, rows, count, seed):
    """Return a sparse VAR(1)'s matrix and series. Own lags are 0.9 if `kind` is "persistent"."""
    rng = np.random.default_rng(seed)
    matrix = np.diag(np.full(count, 0.9) if kind == "persistent" else rng.uniform(0.2, 0.7, count))
    matrix += np.eye(count, k=-1) * rng.uniform(-0.4, 0.4, count) / (1 + 2 * (kind == "persistent"))
    series = innovations(kind, rows, count, rng)
    for at in range(1, rows):
        series[at] += matrix @ series[at - 1]
    if kind in ("growing", "growing and seasonal"):
        series = np.cumsum(0.01 + 0.005 * series, axis=0)
        seasons = 0.05 * rng.standard_normal((12, count)) * (kind != "growing")
        series = 100 * np.exp(series + seasons[np.arange(rows) % 12])
    return matrix, pd.DataFrame(series, pd.period_range("1990", periods=rows, freq="M"))


NOISES = "Gaussian", "persistent", "changing variances", "heavy tails", "a common shock"


def simulated_coverage(options):
    table("Process", "Runs", "90%: step 1", "4", "12", "50%: step 1", "99%: step 1", "12")
    for kind in (*NOISES, "growing", "growing and seasonal"):
        runs = (process(kind, 212, 8, seed)[1] for seed in range(options.runs or 100))
        coverage_row(kind, [inside(series[:200], series[200:]) for series in runs])


def bands(options):
    """Also count the runs in which any absent link is called significant."""
    table("Process", "Series", "Rows", "Step 1", "4", "12", "12, above 0.01", "False links")
    sizes = [(kind, 4, 200) for kind in NOISES] + [("Gaussian", 3, 80), ("Gaussian", 20, 200)]
    for kind, count, rows in sizes:
        hits, large, alarms = [], [], []
        for seed in range(options.runs or 200):
            matrix, series = process(kind, rows, count, seed)
            model = SparseVAR().fit(series.to_numpy())
            true = np.array([np.linalg.matrix_power(matrix, step) for step in range(13)])
            lower, upper = model.irf_interval(12)
            holds = (lower <= true) & (true <= upper)
            hits.append(holds[[1, 4, 12]].mean(axis=(1, 2)))
            large += list(holds[12][np.abs(true[12]) > 0.01])
            links = model.granger_network().query("significant")
            alarms.append(np.any(matrix[links["target"], links["source"]] == 0))
        shares = *np.mean(hits, axis=0), np.mean(large), np.mean(alarms)
        row(kind, count, rows, *(f"{100 * one:.1f}" for one in shares))


def matrices(_):
    """The coefficients' error, for 6 x 5 matrices with X[t] = A X[t - 1] B' + noise."""
    table("Rows", "As a table", "As matrices", "Ratio")
    for rows in (100, 300):
        errors = []
        for seed in range(10):
            rng = np.random.default_rng(seed)
            matrix = 0.75 * np.kron(*(np.linalg.qr(rng.standard_normal((n, n)))[0] for n in (6, 5)))
            series = rng.standard_normal((rows, 30))
            for at in range(1, rows):
                series[at] += matrix @ series[at - 1]
            fits = (SparseVAR().fit(one) for one in (series, series.reshape(rows, 6, 5)))
            true = [matrix] + [0 * matrix] * 12
            errors.append([np.sum((one.lag_matrices_ - true[: one.lags_]) ** 2) for one in fits])
        flat, shaped = np.mean(errors, axis=0) / np.sum(matrix**2)
        row(rows, flat, shaped, shaped / flat)


def wide_panel(count=1000, rows=2000):
    """Simulate series that each follow their own past and one other series."""
    rng = np.random.default_rng(0)
    series, leaders = rng.standard_normal((rows, count)), rng.permutation(count)
    for at in range(2, rows):
        series[at] += 0.4 * series[at - 1] + 0.3 * series[at - 2, leaders]
    return series


def cost(series, lags):
    start = time.perf_counter()
    model = SparseVAR(lags).fit(series)
    model.forecast(12)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    print(
        f"\n{series.shape[1]} series, {len(series)} rows, {model.lags_} lags: tuned and forecast "
        f"in {seconds:.1f} s, peak memory {peak / 1e9:.2f} GB, duality gap {model.dual_gap_:.1e}"
    )


def main():
    runs = one_step, seasonal, growth, coverage, simulated_coverage, bands, matrices
    cases = {run.__name__: run for run in runs} | {
        "usual": lambda options: cost(panel(options.panels, "fredqd20_levels"), "auto"),
        "long": lambda options: options.fred and cost(fred(options.fred, "monthly"), 12),
        "wide": lambda _: cost(wide_panel(), 4),
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("panels", type=Path)
    parser.add_argument("--fred", type=Path)
    parser.add_argument("--origins", type=int, default=130, help="for coverage on real panels")
    parser.add_argument("--runs", type=int, help="100 for simulated coverage, and 200 for bands")
    parser.add_argument("--only", nargs="+", choices=cases, default=list(cases))
    arguments = parser.parse_args()
    for name in arguments.only:
        cases[name](arguments)


if __name__ == "__main__":
    main()
