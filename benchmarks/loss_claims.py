"""Levels, coverages and gains under the other losses: the tables of docs/losses.md.

python benchmarks/loss_claims.py {levels,coverage,gains} [--runs R]
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

import tenreg as tr
from claims import main

LOSSES = ("poisson", "huber", "cox")
KINDS = ("plain", "30 groups", "unequal variances", "outliers", "confounded")


def sample(loss: str, kind: str, coef: np.ndarray, n: int, seed: int) -> tuple[Any, ...]:
    """Return X, y, the other arguments of `fit`, and the true linear predictor."""
    rng, extras = np.random.default_rng([23, seed]), {}
    X, noise = rng.standard_normal((n, *coef.shape)), rng.standard_normal(n)
    # What a sample's own rate or error is multiplied by, beyond what the model knows.
    frailty, known = np.ones(n), np.zeros(n)
    if "groups" in kind:
        extras["groups"] = subject = np.arange(n) % 30
        X, noise = 0.7 * (X + X[-1 - subject]), 0.7 * (noise + noise[-1 - subject])
        frailty = rng.gamma(4, 1 / 4, 30)[subject]
    elif "unequal" in kind:
        gain = np.exp(0.4 * rng.standard_normal(n))
        X, noise, frailty = X * gain[:, None, None], noise * gain, rng.gamma(4 / gain, gain / 4)
    elif kind == "outliers":
        is_gross = rng.random(n) < 0.05
        noise, frailty = noise + 30 * is_gross, 1 + 5.0 * is_gross
    elif kind == "confounded":
        extras["confounders"] = causes = rng.standard_normal((n, 2))
        X = X + np.tensordot(causes, rng.standard_normal((2, *coef.shape)), 1) / 2
        known = causes @ [0.6, 0.3]
    f = np.tensordot(X, coef, 2) + known
    if loss == "poisson":
        extras["offset"] = rng.uniform(-1, 1.5, n)
        return X, rng.poisson(frailty * np.exp(f + extras["offset"])), extras, f
    if loss == "huber":
        return X, f + noise, extras, f
    times, ends = rng.exponential(np.exp(-f) / frailty), rng.exponential(3, n)
    return X, np.column_stack([times < ends, np.minimum(times, ends)]), extras, f


def entries(size: float, shape: tuple[int, int] = (6, 5)) -> np.ndarray:
    coef = np.zeros(shape)
    coef[1, :3] = size
    return coef


def levels(runs: int, folder: None) -> Iterator[list[str]]:
    yield ["Loss", "Data", "`p_value_`", "Any slice", "Any false slice, conditional", "Intervals"]
    for loss in LOSSES:
        for kind in KINDS:
            found, covered = [], []
            for seed in range(runs):
                X, y, extras, _ = sample(loss, kind, entries(0), 200, seed)
                whole = tr.TensorRegression(loss=loss).fit(X, y, **extras).p_value_
                slices = tr.significance(X, y, 0, loss=loss, **extras).p_values
                X, y, extras, _ = sample(loss, kind, coef := entries(0.6), 200, seed)
                added = tr.significance(X, y, 0, "conditional", loss=loss, **extras).p_values
                found.append([whole, slices.min(), np.delete(added, 1).min()])
                model = tr.TensorRegression(loss=loss, debias=True).fit(X, y, **extras)
                lower, upper = model.coef_interval()
                covered += [*((lower <= coef) & (coef <= upper))[coef != 0]]
            shares = *np.mean(np.array(found) <= 0.05, axis=0), np.mean(covered)
            yield [loss, kind, *(f"{share:.1%}" for share in shares)]


def coverage(runs: int, folder: None) -> Iterator[list[str]]:
    yield ["Loss", "Data", "90% prediction intervals cover"]
    for loss in LOSSES[:2]:
        for kind in KINDS[0], *KINDS[2:4]:
            covered = []
            for seed in range(runs):
                X, y, extras, _ = sample(loss, kind, entries(0.6), 2100, seed)
                old, new = ({k: v[at] for k, v in extras.items()} for at in np.s_[:100, 100:])
                model = tr.TensorRegressionCV(loss=loss).fit(X[:100], y[:100], **old)
                lower, upper = model.predict_interval(X[100:], **new)
                covered.append(np.mean((lower <= y[100:]) & (y[100:] <= upper)))
            yield [loss, kind, f"{np.mean(covered):.1%}"]


def gains(runs: int, folder: None) -> Iterator[list[str]]:
    yield ["Data", "Huber", "Squared"]
    for kind in KINDS[0], KINDS[3]:
        errors = []
        for seed in range(runs):
            X, y, *_ = sample("huber", kind, coef := entries(1.0, (10, 10)), 100, seed)
            fits = (tr.TensorRegressionCV(loss=loss).fit(X, y) for loss in ("huber", "squared"))
            errors.append([np.linalg.norm(fit.coef_ - coef) / np.linalg.norm(coef) for fit in fits])
        yield [kind, *(f"{error:.2f}" for error in np.mean(errors, axis=0))]


if __name__ == "__main__":
    main(__doc__, levels, coverage, gains)
