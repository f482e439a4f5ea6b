"""Levels, coverages and error estimates by simulation: the tables of docs/inference.md.

python benchmarks/claims.py {levels,conditional,coefficients,errors,stability,scores} [--runs R]
python benchmarks/claims.py {real,cost} --folder FOLDER

A folder holds data sets as `real_sets.py` describes them.
"""

import argparse
import cProfile
import pstats
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.signal import lfilter
from sklearn.metrics import log_loss

import tenreg as tr
from environments import restart_with_threads
from tenreg.datasets import make_regression

NULLS = (
    "plain",
    "20 groups",
    "20 groups, classes",
    "10 groups, classes",
    "unequal variances",
    "outliers",
    "skewed X and y",
    "one class in ten",
    "one class in ten, sparse X",
    "confounded",
    "confounded, classes",
    "25 confounders, unequal variances",
    "autocorrelation 0.5",
    "autocorrelation 0.9",
    "autocorrelation 0.9, classes",
    "random walks",
)
type Case = tuple[np.ndarray, np.ndarray, dict[str, Any]]


def null(kind: str, seed: int) -> Case:
    """Return 200 samples of 6 x 5 covariates that say nothing about y."""
    draw, extras = np.random.default_rng([18, seed]).standard_normal, {}
    X, y = draw((200, 6, 5)), draw(200)
    if "groups" in kind:
        extras["groups"] = subject = np.arange(200) % int(kind[:2])
        X, y = X[-1 - subject] + X / 2, y[subject]
    elif "unequal variances" in kind:
        gain = np.exp(0.7 * draw(200))
        X, y = X * gain[:, None, None], y * gain
        if "confounders" in kind:
            extras["confounders"] = draw((200, 25)) * gain[:, None]
    elif kind == "outliers":
        X[:2], y[1:4] = 30 * X[:2], 30 * y[1:4]
    elif "skewed" in kind:
        X, y = np.exp(X), np.exp(y)
    elif "in ten" in kind:
        X, y = 1.0 * (X > 1.3) if "sparse" in kind else X, y > np.quantile(y, 0.9)
    elif "confounded" in kind:
        extras["confounders"] = causes = draw((200, 2))
        X, y = X + np.tensordot(causes, draw((2, 6, 5)), 1), y + causes @ [1, 0.5]
    elif "auto" in kind or "walks" in kind:
        memory = 1 if "walks" in kind else float(kind[16:19])
        X, y = (lfilter([1], [1, -memory], own, axis=0) for own in (X, y))
    return X, y > np.median(y) if "classes" in kind else y, extras


def rejections(cases: Iterable[Case]) -> list[str]:
    found = []
    for X, y, extras in cases:
        model = (tr.TensorClassifier if y.dtype == bool else tr.TensorRegression)()
        blocks = (
            tr.significance(X, y, *own, **extras) for own in ([None], [0], [0, "conditional"])
        )
        found.append([model.fit(X, y, **extras).p_value_, *(b.p_values.min() for b in blocks)])
    return [f"{share:.1%}" for share in np.mean(np.array(found) <= 0.05, axis=0)]


def levels(runs: int, folder: Path | None) -> Iterator[list]:
    yield ["Null", "`p_value_`", "Any entry", "Any slice", "Any slice, conditional"]
    for kind in NULLS:
        yield [kind, *rejections(null(kind, seed) for seed in range(runs))]
    if folder:
        data = np.load(folder / "dti_pasat.npz")
        X, y, groups = data["X"], data["Y"], data["groups"]
        _, first, subject = np.unique(groups, return_index=True, return_inverse=True)
        orders = (np.random.default_rng(seed).permutation(first) for seed in range(runs))
        cases = ((X, y[order][subject], {"groups": groups}) for order in orders)
        yield ["`dti_pasat`, permuted between subjects", *rejections(cases)]


def conditional(runs: int, folder: Path | None) -> Iterator[list]:
    yield ["Truth", "Any false slice", "True slices found"]
    for name, count, correlation in (
        ("2 slices", 2, 0.5),
        ("2 slices, correlation 0.8", 2, 0.8),
        ("2 slices, classes", 2, 0.5),
        ("2 slices, unequal variances", 2, 0.5),
        ("8 slices", 8, 0.5),
    ):
        found = []
        for seed in range(runs):
            rng, coef = np.random.default_rng([18, seed]), np.zeros((16, 20))
            coef[rng.choice(16, count, replace=False)] = rng.standard_normal((count, 20))
            data = make_regression(coef, 150, snr=1.5, correlation=correlation, random_state=seed)
            gain = np.exp(0.5 * rng.standard_normal(150) * ("unequal" in name))
            X, y = data.X * gain[:, None, None], data.y > 0 if "classes" in name else data.y * gain
            chosen, active = tr.significance(X, y, 0, "conditional").p_values <= 0.05, coef.any(1)
            found.append((chosen[~active].any(), chosen[active].mean()))
        yield [name, *(f"{share:.1%}" for share in np.mean(found, axis=0))]


def refit_case(name: str, seed: int) -> tuple[Any, np.ndarray]:
    draw, coef = np.random.default_rng([18, seed]).standard_normal, np.zeros((8, 10))
    coef[:2, :3], penalty, extras = 1, tr.L1(), {}
    if "slices" in name:
        coef[:2], penalty = draw((2, 10)), tr.Group(per=0)
    elif "matrix" in name:
        coef, penalty = draw((8, 2)) @ draw((2, 10)), tr.Nuclear(rows=0)
    elif "rank 2" in name:
        coef = np.einsum("ar,br,cr->abc", *(2 * np.linalg.qr(draw((5, 2)))[0] for _ in range(3)))
        penalty = tr.OverlappedNuclear() if "Tucker" in name else tr.TensorNuclear()
    axes, n = coef.ndim - ("responses" in name), 500 if "classes" in name else 200
    X, noise = draw((n, *coef.shape[:axes])), draw((n, *coef.shape[axes:]))
    if "groups" in name:
        extras["groups"] = subject = np.arange(n) % 40
        X, noise = 0.7 * (X + draw(X.shape)[subject]), 0.7 * (noise + draw(n)[subject])
    elif "unequal" in name:
        noise *= 0.2 + np.abs(X[:, 0, 0])
    elif "heavy" in name:
        noise = np.random.default_rng(seed).standard_t(3, n)
    y, model = np.tensordot(X, coef, axes) + noise, tr.TensorRegression
    if "classes" in name:
        y, model = y - noise + np.random.default_rng(seed).logistic(size=n) > 0, tr.TensorClassifier
    # Where X is a matrix, `coef_` has a row for each response.
    return model(penalty, debias=True).fit(X, y, **extras), coef.T if X.ndim == 2 else coef


def coefficients(runs: int, folder: Path | None) -> Iterator[list]:
    yield ["Truth", "True non-zero coefficients", "Selected coefficients"]
    variants = "40 groups", "unequal variances", "heavy tails", "classes"
    low = "matrix of rank 2", "matrix of rank 2, 10 responses", "Tucker rank 2", "CP rank 2"
    for name in ("6 entries", *(f"6 entries, {own}" for own in variants), "2 slices", *low):
        true, selected = [], []
        for seed in range(runs):
            model, coef = refit_case(name, seed)
            lower, upper = model.coef_interval()
            covered = (lower <= coef) & (coef <= upper)
            true, selected = [*true, *covered[coef != 0]], [*selected, *covered[model.coef_ != 0]]
        yield [name, f"{np.mean(true):.1%}", f"{np.mean(selected):.1%}"]


def errors(runs: int, folder: Path | None) -> Iterator[list]:
    yield ["Truth", "y", "Held-out error in the search", "`expected_error_`", "90% intervals cover"]
    truths = "none", "3 entries", "dense", "3 entries, 25 groups", "3 entries, unequal variances"
    for name, classify in [(own, False) for own in truths] + [(own, True) for own in truths[:3]]:
        found = []
        for seed in range(runs):
            rng, coef = np.random.default_rng([18, seed]), np.zeros((6, 5))
            X, noise, extras = rng.standard_normal((3050, 6, 5)), rng.logistic(size=3050), {}
            coef[1, :3] = 1.2 * (name != "none")
            coef = rng.normal(0, 0.6, (6, 5)) if name == "dense" else coef
            if "groups" in name:
                subject = np.arange(3050) // 2 * 2
                X, noise, extras = X[subject] + X / 2, noise[subject], {"groups": subject[:50]}
            y = np.tensordot(X, coef, 2) + noise * (np.abs(X[:, 1, 0]) if "unequal" in name else 1)
            if classify:
                model = tr.TensorClassifierCV().fit(X[:50], y[:50] > 0)
                error, covered = log_loss(y[50:] > 0, model.predict_proba(X[50:])), np.nan
            else:
                model = tr.TensorRegressionCV().fit(X[:50], y[:50], **extras)
                lower, upper = model.predict_interval(X[50:])
                error = np.mean((model.predict(X[50:]) - y[50:]) ** 2)
                covered = np.mean((lower <= y[50:]) & (y[50:] <= upper))
            found.append(
                (model.members_["mean_error"].min(), model.expected_error_, error, covered)
            )
        seen, expected, error, covered = np.mean(found, axis=0)
        ratios = f"{seen / error:.2f}", f"{expected / error:.2f}"
        yield [
            name,
            "classes" if classify else "numbers",
            *ratios,
            f"{covered:.1%}" * (not classify),
        ]


def stability(runs: int, folder: Path | None) -> Iterator[list]:
    yield ["Truth", "Mean false selections at 0.6", "Mean bound"]
    for name, penalty in ("6 entries", tr.L1()), ("rank 2", tr.Nuclear(rows=0)):
        found = []
        for seed in range(runs):
            draw, coef = np.random.default_rng([18, seed]).standard_normal, np.zeros((12, 12))
            coef[:2, :3] = draw((2, 3)) + np.eye(2, 3) * 3
            data = make_regression(coef, 200, snr=2, correlation=0.3, random_state=seed)
            result = tr.stability_selection(data.X, data.y, penalty, n_subsamples=40)
            chosen = result.frequencies >= 0.6
            if result.directions is None:
                false = np.sum(chosen & (coef == 0))
            else:
                # What lies outside the true spans counts as false.
                left, _, right = np.linalg.svd(coef)
                sides = zip((left, right.T), result.directions, chosen.sum(axis=1), strict=True)
                false = sum(np.sum((true[:, 2:].T @ own[:, :k]) ** 2) for true, own, k in sides)
            found.append((false, result.false_selections(0.6)))
        yield [name, *(f"{value:.2f}" for value in np.mean(found, axis=0))]


def scores(runs: int, folder: Path | None) -> Iterator[list]:
    yield ["Data", "Score", "Mean standard error", "Spread over data sets"]
    for name in "plain", "20 groups", "unequal variances", "outliers", "classes":
        found, score = [], "auc" if name == "classes" else "rmse"
        for seed in range(runs):
            X, noise, extras = null("plain" if name == "classes" else name, seed)
            y, model = noise + X[:, 1, :3].sum(axis=1), tr.TensorRegression()
            y, model = (y > 0, tr.TensorClassifier()) if name == "classes" else (y, model)
            found.append(
                tr.evaluate(model, X, y, **extras).scores.loc["model", [score, f"{score}_se"]]
            )
        values, standard_errors = np.transpose(found)
        yield [name, score, f"{standard_errors.mean():.3f}", f"{values.std():.3f}"]


def fits(folder: Path, count: int) -> Iterator[tuple[str, Any, Case, Case]]:
    for path in sorted(folder.glob("*.npz")):
        data = np.load(path)
        X, Y = data["X"], data["Y"]
        for train, test in zip(data["train"][:count], data["test"][:count], strict=True):
            extras = {"groups": data["groups"][train]} if "groups" in data else {}
            model = (tr.TensorClassifierCV if data["classify"] else tr.TensorRegressionCV)()
            yield path.stem, model, (X[train], Y[train], extras), (X[test], Y[test], {})


def real(runs: int, folder: Path) -> Iterator[list]:
    found: dict[str, list[float]] = {}
    for name, model, (X, y, extras), (new, outcome, _) in fits(folder, 4):
        if hasattr(model, "predict_interval"):
            lower, upper = model.fit(X, y, **extras).predict_interval(new)
            found.setdefault(name, []).append(np.mean((lower <= outcome) & (outcome <= upper)))
    yield ["Set", "90% intervals cover"]
    yield from ([name, f"{np.mean(shares):.1%}"] for name, shares in found.items())
    yield ["mean", f"{np.mean(list(found.values())):.1%}"]


def cost(runs: int, folder: Path) -> Iterator[list]:
    yield ["Set", "Seconds", "Added by the test and the intervals"]
    parts, added = {"find_signal_early", "_store_expectation", "_store_inference"}, []
    for name, model, (X, y, extras), _ in fits(folder, 1):
        with cProfile.Profile() as profile:
            model.fit(X, y, **extras)
        table = pstats.Stats(profile).get_stats_profile()
        spent = sum(table.func_profiles[part].cumtime for part in parts)
        added.append(spent / (table.total_tt - spent))
        yield [name, f"{table.total_tt:.2f}", f"{added[-1]:.1%}"]
    yield ["median", "", f"{np.median(added):.1%}"]


def main(about: str | None, *tables: Callable[[int, Any], Iterator[list]]) -> None:
    """Print the table that the command line names."""
    named = {table.__name__: table for table in tables}
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("table", choices=named)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    restart_with_threads(1)
    for at, row in enumerate(named[arguments.table](arguments.runs, arguments.folder)):
        print(f"| {' | '.join(row)} |" + f"\n{'|---' * len(row)}|" * (at == 0), flush=True)


if __name__ == "__main__":
    main(__doc__, levels, conditional, coefficients, errors, stability, scores, real, cost)
