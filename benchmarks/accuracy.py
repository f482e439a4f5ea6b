"""How accurate the defaults are, beside oracles and peers. See docs/choosing.md.

python benchmarks/accuracy.py {table1,truths,tensorly,classes,smooth,seconds} [--runs N]
"""

import argparse
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tenreg as tr
from tenreg import datasets as ds

CUBE = (8, 8, 8)
TRUTHS = {
    "10 entries": (partial(ds.make_sparse_coef, CUBE, 10), tr.L1()),
    "4 fibers": (partial(ds.make_sparse_coef, CUBE, 4, per=(1, 2)), tr.Group(per=(1, 2))),
    "1 slice": (partial(ds.make_sparse_coef, CUBE, 1, per=2), tr.Group(per=2)),
    "2 slices of rank 1": (
        partial(ds.make_low_rank_slices_coef, CUBE, 2, 1),
        tr.Nuclear(rows=0, cols=1),
    ),
    "Tucker rank 2": (partial(ds.make_tucker_coef, CUBE, 2), tr.OverlappedNuclear()),
}


def relative_error(coef, data):
    return np.linalg.norm(coef - data.coef) / np.linalg.norm(data.coef)


def draw(make_coef, seed, n, **options):
    return ds.make_regression(make_coef(random_state=seed), n, random_state=1000 + seed, **options)


def row(*cells):
    print(
        "|",
        " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def table1(options):
    row("n, d, r", "Mean error", "Each run")
    for n, d, r in (2000, 7, 5), (2000, 7, 3), (4000, 10, 3):
        errors = []
        for seed in range(options.runs):
            data = draw(partial(ds.make_tucker_coef, (d,) * 4, r), seed, n, sigma=10)
            errors.append(relative_error(tr.TensorRegressionCV().fit(data.X, data.y).coef_, data))
        row(f"{n}, {d}, {r}", np.mean(errors), np.round(errors, 3))


def truths(options):
    row("Correlation", "Signal to noise", *TRUTHS, "Geometric mean")
    for correlation, snr in (0, 3), (0, 1), (0, 0.5), (0.5, 3), (0.5, 1):
        ratios = np.zeros((len(TRUTHS), options.runs))
        for (at, seed), _ in np.ndenumerate(ratios):
            make_coef, penalty = list(TRUTHS.values())[at]
            data = draw(make_coef, seed, 400, snr=snr, correlation=correlation)
            path = tr.regularization_path(data.X, data.y, penalty, alphas=30, eps=0.01, tol=1e-3)
            oracle = min(relative_error(coef, data) for coef in path.coefs)
            ours = relative_error(tr.TensorRegressionCV().fit(data.X, data.y).coef_, data)
            ratios[at, seed] = (ours / oracle) ** 2
        row(
            str(correlation),
            str(snr),
            *np.exp(np.log(ratios).mean(axis=1)),
            np.exp(np.log(ratios).mean()),
        )


def tensorly(options):
    from tensorly.regression import CPRegressor, TuckerRegressor

    row("Truth", "tenreg", "TensorLy: true rank", "rank - 2", "rank + 2")
    for name, shape in (
        ("CP", (10, 10, 10)),
        ("CP", (6, 9, 14)),
        ("Tucker", (10, 10, 10)),
        ("Tucker", (6, 9, 14)),
    ):
        errors = []
        for seed in range(options.runs):
            make_coef = ds.make_cp_coef if name == "CP" else ds.make_tucker_coef
            data = draw(partial(make_coef, shape, 3), seed, 600, snr=3)
            coefs = [tr.TensorRegressionCV().fit(data.X, data.y).coef_]
            for rank in 3, 1, 5:
                settings = {"random_state": seed, "verbose": 0}
                peer = (
                    CPRegressor(rank, **settings)
                    if name == "CP"
                    else TuckerRegressor([rank] * 3, **settings)
                )
                coefs.append(peer.fit(data.X, data.y).weight_tensor_)
            errors.append([relative_error(coef, data) for coef in coefs])
        row(f"{name} rank 3, {shape}", *np.mean(errors, axis=0))


def real_sets(options):
    weather, serology = ds.load_weather_delay(), ds.load_covid_serology()
    sets = {"weather": (weather.X, weather.y), "serology": (serology.X, serology.y)}
    if options.eeg:
        eeg = np.load(options.eeg)
        sets["EEG"] = eeg["X"].astype(float), eeg["Y"].astype(float)
    return {name: pair for name, pair in sets.items() if options.only in (None, name)}


def tuned_ridge(X, y, new):
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 6, 17)))
    ridge.fit(X.reshape(len(X), -1), y.reshape(len(y), -1))
    return ridge.predict(new.reshape(len(new), -1)).reshape(-1, *y.shape[1:])


def rmse(truth, predicted):
    return np.sqrt(np.mean((truth - predicted) ** 2))


def paired(name, X, y, ours, theirs, measure, stratify=False):
    """Print both scores over ten random splits that hold out a fifth."""
    scores = []
    for seed in range(10):
        X_fit, X_new, y_fit, y_new = train_test_split(
            X, y, test_size=0.2, random_state=seed, stratify=y if stratify else None
        )
        scores.append([measure(y_new, method(X_fit, y_fit, X_new)) for method in (ours, theirs)])
    difference = np.subtract(*np.transpose(scores))
    row(
        name,
        *np.mean(scores, axis=0),
        f"{difference.mean():+.4f} ± {difference.std(ddof=1) / 10**0.5:.4f}",
    )


def default_prediction(X, y, new, **settings):
    return tr.TensorRegressionCV(**settings).fit(X, y).predict(new)


def classes(options):
    def ours(X, y, new):
        return tr.TensorClassifierCV().fit(X, y).decision_function(new)

    row("AUC", "tenreg", "Tuned ridge", "Difference")
    paired("EEG", *real_sets(options)["EEG"], ours, tuned_ridge, roc_auc_score, stratify=True)


def smooth(options):
    row("RMSE of ridge", "Smoothing searched", "No smoothing", "Difference")
    plain = partial(default_prediction, penalty=None, standardize=True)
    for name, (X, y) in real_sets(options).items():
        if name != "serology":
            time_axis = 0 if name == "weather" else 1
            paired(name, X, y, partial(plain, smooth={time_axis: "auto"}), plain, rmse)


def seconds(options):
    def timed(name, model, X, y):
        start = perf_counter()
        model.fit(X, y)
        row(name, f"{perf_counter() - start:.1f}")

    row("Fit", "Seconds")
    for name, (X, y) in real_sets(options).items():
        timed(f"Automatic search, {name}", tr.TensorRegressionCV(), X, y)
    data = draw(partial(ds.make_sparse_coef, (16,) * 3, 2, per=2), 0, 2000, snr=3, correlation=0.5)
    timed("Automatic search, n 2000, 16 x 16 x 16", tr.TensorRegressionCV(), data.X, data.y)
    data = draw(partial(ds.make_tucker_coef, (10,) * 4, 3), 0, 4000, sigma=10)
    timed(
        "CV of OverlappedNuclear, n 4000, 10^4",
        tr.TensorRegressionCV(tr.OverlappedNuclear()),
        data.X,
        data.y,
    )
    data = draw(partial(ds.make_cp_coef, (16,) * 3, 3), 0, 1000, snr=3)
    model = tr.TensorRegression(tr.TensorNuclear(), debias=True)
    timed("TensorNuclear, n 1000, 16 x 16 x 16", model, data.X, data.y)
    row(
        "its rank and error",
        f"{model.structure_.ranks[0]}, {relative_error(model.coef_, data):.3f}",
    )


if __name__ == "__main__":
    studies = {f.__name__: f for f in (table1, truths, tensorly, classes, smooth, seconds)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--eeg", type=Path, help="an .npz file with the EEG data as X and Y")
    parser.add_argument("--only", help="one real data set")
    arguments = parser.parse_args()
    studies[arguments.study](arguments)
