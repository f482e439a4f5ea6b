"""The default search on a folder of data sets, beside ridge, PLS and the elastic net.

python benchmarks/real_sets.py FOLDER [NAME ...] [--folds K] [--methods tenreg ridge ...]

Each set is an .npz file with `X` and `Y`, samples first. It may also hold `classify`, `groups`, and
`train` and `test`: one boolean mask of the samples for each outer fold. See docs/choosing.md.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

import tenreg as tr
from environments import restart_with_threads

type Predict = Callable[[np.ndarray], np.ndarray]
type Fits = Callable[[np.ndarray, np.ndarray, bool], Iterator[Predict]]


def ridge_path(X: np.ndarray, Y: np.ndarray, classify: bool) -> Iterator[Predict]:
    classifier = LogisticRegression(max_iter=100, warm_start=True)
    for alpha in X.size * np.geomspace(1e2, 1e-7, 19):
        if classify:
            yield _probabilities(classifier.set_params(alpha=alpha).fit(X, Y.argmax(axis=1)), Y)
        else:
            yield Ridge(alpha).fit(X, Y).predict


def _probabilities(model: Any, Y: np.ndarray) -> Predict:
    return lambda new: model.predict_proba(new) @ np.eye(Y.shape[1])[model.classes_]


def pls_path(X: np.ndarray, Y: np.ndarray, classify: bool) -> Iterator[Predict]:
    counts = 1, 2, 3, 4, 6, 8, 12, 16, 24
    model = PLSRegression(min(counts[-1], len(X) - 2, X.shape[1]), scale=False).fit(X, Y)
    for count in counts:
        coef = model.x_rotations_[:, :count] @ model.y_loadings_[:, :count].T
        yield lambda new, coef=coef: (new - X.mean(axis=0)) @ coef + Y.mean(axis=0)


def elastic_net_path(X: np.ndarray, Y: np.ndarray, classify: bool) -> Iterator[Predict]:
    # In units of y's spread, the two parts of the penalty are of like size.
    unit = np.sqrt(Y.var(axis=0).mean())
    top = 2 * np.abs(X.T @ (Y - Y.mean(axis=0))).max() / len(X) / unit
    model = ElasticNet(l1_ratio=0.5, tol=1e-3, max_iter=100, warm_start=True)
    for alpha in top * np.geomspace(1, 1e-3, 12):
        model.set_params(alpha=alpha).fit(X, Y / unit)
        yield lambda new: unit * model.predict(new)


def tuned(path: Fits) -> Callable[..., np.ndarray]:
    """Choose a peer's strength, and raw or standardized columns, by the Brier or squared error."""

    def predictions(X: np.ndarray, Y: np.ndarray, new: np.ndarray, classify: bool, scaled: bool):
        mean, spread = X.mean(axis=0), X.std(axis=0)
        spread = np.where(spread > 0, spread, 1.0) if scaled else np.sqrt(np.mean(spread**2))
        for predict in path((X - mean) / spread, Y, classify):
            found = predict((new - mean) / spread).reshape(len(new), -1)
            yield np.clip(found, 0, 1) if classify else found

    def method(X: np.ndarray, Y: np.ndarray, new: np.ndarray, classify: bool, groups: Any):
        X, Y, new = (table.reshape(len(table), -1) for table in (X, Y, new))
        # Regression folds are not shuffled, so that a peer is safe on samples in time order.
        splits, errors = list(splitter(5, classify, groups).split(X, Y.argmax(axis=1), groups)), {}
        for scaled in (False, True):
            for train, test in splits:
                for at, found in enumerate(
                    predictions(X[train], Y[train], X[test], classify, scaled)
                ):
                    errors[scaled, at] = errors.get((scaled, at), 0) + np.sum(
                        (found - Y[test]) ** 2
                    )
        scaled, best = min(errors, key=errors.get)
        return next(
            p for at, p in enumerate(predictions(X, Y, new, classify, scaled)) if at == best
        )

    return method


def ours(X: np.ndarray, Y: np.ndarray, new: np.ndarray, classify: bool, groups: Any) -> np.ndarray:
    if not classify:
        return tr.TensorRegressionCV().fit(X, Y, groups=groups).predict(new)
    return _probabilities(tr.TensorClassifierCV().fit(X, Y.argmax(axis=1), groups=groups), Y)(new)


METHODS = {
    "ridge": tuned(ridge_path),
    "tenreg": ours,
    "pls": tuned(pls_path),
    "elastic-net": tuned(elastic_net_path),
}


def splitter(count: int, classify: bool, groups: Any) -> Any:
    if groups is not None:
        return GroupKFold(min(count, len(np.unique(groups))))
    return StratifiedKFold(count, shuffle=True, random_state=0) if classify else KFold(count)


def measure(file: Path, methods: list[str], folds: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each method's held-out error over that of ridge, and its seconds for one fit."""
    data = dict(np.load(file))
    X, Y, groups = data["X"].astype(float), data["Y"], data.get("groups")
    classify = bool(data.get("classify", False))
    made = splitter(4, classify, groups).split(X, Y if classify else None, groups)
    splits = list(zip(data["train"], data["test"], strict=True) if "train" in data else made)[
        :folds
    ]
    Y = (Y[:, None] == np.unique(Y) if classify else Y).astype(float)
    errors, seconds = np.zeros((2, len(methods)))
    for train, test in splits:
        # A hundredth of the empty model's error keeps near-perfect fits from dominating.
        errors += np.sum((Y[test] - Y[train].mean(axis=0)) ** 2) / 100
        for at, name in enumerate(methods):
            start, own = process_time(), None if groups is None else groups[train]
            found = METHODS[name](X[train], Y[train], X[test], classify, own)
            seconds[at] += (process_time() - start) / len(splits)
            errors[at] += np.sum((found.ravel() - Y[test].ravel()) ** 2)
    return np.sqrt(errors / errors[0]), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="only these sets")
    parser.add_argument("--folds", type=int, default=4, help="how many outer folds to use")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    options = parser.parse_args()
    files = sorted(options.folder.glob("*.npz"))
    if not (files := [file for file in files if file.stem in (options.names or [file.stem])]):
        parser.error(f"{options.folder} has no such .npz files")
    restart_with_threads(1)
    warnings.filterwarnings("ignore", module="sklearn")
    methods, rows = list(dict.fromkeys(["ridge", *options.methods])), []

    def show(name: str, ratios: np.ndarray, seconds: np.ndarray) -> None:
        cells = (f"{ratio:.3f} ({own:.1f} s)" for ratio, own in zip(ratios, seconds, strict=True))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

    print(f"| Set | {' | '.join(methods)} |\n|{'---|' * (len(methods) + 1)}")
    for file in files:
        rows.append(measure(file, methods, options.folds))
        show(file.stem, *rows[-1])
    show("Geometric mean", *np.exp(np.log(rows).mean(axis=0)))
    show("Worst", *np.max(rows, axis=0))


if __name__ == "__main__":
    main()
