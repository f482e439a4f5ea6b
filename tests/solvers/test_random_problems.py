"""Random awkward problems: none may crash, return NaN, or claim a gap below its true error.

Set TENREG_RANDOM_PROBLEMS to run more than the default sample.
"""

import os
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from cases import outcomes
from reference import Reference
from sklearn.exceptions import ConvergenceWarning

import tenreg as tr


def random_penalty(rng, shape):
    axes = rng.permutation(len(shape)).tolist()
    per = tuple(axes[: rng.integers(1, len(shape) + 1)])
    weights = (
        rng.choice([0.0, 0.5, 1, 1, 3], [shape[axis] for axis in per])
        if rng.random() < 0.3
        else None
    )
    options = [
        tr.L1(),
        tr.Group(per=per, weights=weights),
        tr.Group(per=per, q=rng.choice([1.5, 4, np.inf])),
        tr.Hierarchical(along=axes[0]),
        tr.Nuclear(rows=axes[0]),
        0.5 * tr.L1() + tr.Group(per=per, weights=weights),
    ]
    if len(shape) > 1:
        options += [
            tr.Nuclear(rows=axes[0], cols=axes[1]),
            tr.OverlappedNuclear(),
            tr.Group(per=axes[0]) + tr.Nuclear(rows=axes[1]),
        ]
    if len(shape) > 1 and min(shape) > 1:
        options.append(tr.PairwiseNuclear())
    return options[rng.integers(len(options))]


def random_composite(rng, shape):
    """Return total variation or a latent penalty, or any penalty under constraints."""
    axes = rng.permutation(len(shape)).tolist()
    links = rng.random((shape[axes[0]],) * 2) * (rng.random((shape[axes[0]],) * 2) < 0.5)
    smooth = tr.TotalVariation(axes=axes[: rng.integers(1, len(shape) + 1)])
    if np.triu(links, 1).any():
        smooth = [smooth, tr.TotalVariation(axes=axes[0], graph=links + links.T)][rng.integers(2)]
    while isinstance(other := random_penalty(rng, shape), tr.PairwiseNuclear):
        pass
    options = [
        smooth,
        smooth + rng.choice([0.1, 2]) * tr.L1(),
        smooth + other,
        other,
        tr.Latent(0.5 * tr.L1(), other),
        tr.Latent(smooth, tr.Nuclear(rows=axes[0])),
        tr.Latent(*(tr.Group(per=axis) for axis in (*axes, axes[0])[:2])),
    ]
    kind = rng.integers(len(options))
    penalty, is_norm = options[kind], options[kind].resolve(shape).null_space(shape) is None
    pairs = [(a, b) for a in axes for b in axes if a < b and shape[a] == shape[b]]
    if pairs and rng.random() < 0.7 and (is_norm or kind < 4):
        penalty = tr.Symmetric(penalty, pairs[0])
    if rng.random() < (0.7 if kind == 3 else 0.3) and (is_norm or penalty == smooth):
        penalty = tr.NonNegative(penalty)
    return penalty


def random_covariates(rng, n, shape):
    X = rng.standard_normal((n, int(np.prod(shape))))
    fault = rng.integers(6)
    if fault == 0:
        X[:, -1] = X[:, 0]
    elif fault == 1:
        X += 10 * rng.standard_normal((n, 1))
    elif fault == 2:
        X *= 10 ** rng.uniform(-1.5, 1.5, X.shape[1])
    elif fault == 3:
        X[:, 0] = rng.choice([0, 2.5])
    return X.reshape(n, *shape)


COUNT = int(os.environ.get("TENREG_RANDOM_PROBLEMS", "120"))
DRAWS = [(random_penalty, seed) for seed in range(COUNT)]
DRAWS += [(random_composite, seed) for seed in range(1, COUNT // 6)]


@pytest.mark.parametrize(("draw", "seed"), DRAWS)
def test_random_problem(draw, seed):
    rng = np.random.default_rng(seed)
    n, classify = rng.choice([1, 2, 5, 12, 30]), rng.random() < 0.15
    covariates = tuple(rng.integers(1, 4, rng.integers(1, 4)).tolist())
    responses = (
        () if classify else tuple(rng.integers(1, 3, rng.integers(0, 5 - len(covariates))).tolist())
    )
    X = random_covariates(rng, n := n + 4 * classify, covariates)
    y = np.tensordot(X, rng.standard_normal(covariates + responses), len(covariates))
    y += rng.choice([0, 0.1, 3]) * rng.standard_normal(y.shape)
    y = np.argsort(np.argsort(y)) >= n // 2 if classify else y
    weights = rng.uniform(0.1, 5, n) if rng.random() < 0.4 else None
    penalty, intercept, ridge = (
        draw(rng, covariates + responses),
        rng.random() < 0.7,
        rng.choice([0, 0, 0.1]),
    )
    if classify and ridge == 0 and penalty.resolve(covariates).null_space(covariates):
        ridge = 0.1  # Otherwise separable classes have no minimum.
    top = tr.alpha_max(
        X, y, penalty, fit_intercept=intercept, sample_weight=weights, classify=classify
    )
    alpha = max(top, 1e-3) * 10 ** rng.uniform(-2.5, 0.1)

    # tenreg sees the problem in extreme units; CVXPY could not solve it in those.
    x_unit, y_unit = 10 ** rng.uniform(-8, 8, 2)
    y_unit = 1.0 if classify else y_unit
    kind = tr.TensorClassifier if classify else tr.TensorRegression
    model = kind(
        penalty, alpha=alpha * x_unit * y_unit, ridge=ridge * x_unit**2, fit_intercept=intercept
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(X * x_unit, y if classify else y * y_unit, weights)
    assert np.isfinite(model.coef_).all() and model.summary()
    fitted = SimpleNamespace(
        tensor_=model.tensor_ * x_unit / y_unit,
        intercept_=model.intercept_ / y_unit,
        confounder_coef_=model.confounder_coef_,
        structure_=SimpleNamespace(parts=np.array(model.structure_.parts or []) * x_unit / y_unit),
    )
    reference = Reference(
        X, y, penalty, alpha, weights=weights, ridge=ridge, intercept=intercept, classify=classify
    )
    ours, best = reference.objective(fitted), reference.minimum
    assert ours - best <= model.dual_gap_ * ours + 1e-11 * (1 + np.mean(np.square(y * 1.0)))
    assert model.converged_


@pytest.mark.parametrize("seed", range(int(os.environ.get("TENREG_RANDOM_PROBLEMS", "120")) // 3))
def test_random_problem_under_another_loss(seed):
    rng, loss = np.random.default_rng([1, seed]), ("poisson", "huber", "cox")[seed % 3]
    n, covariates = rng.choice([6, 12, 30]), tuple(rng.integers(1, 4, rng.integers(1, 4)).tolist())
    responses = () if loss == "cox" else tuple(rng.integers(1, 3, rng.integers(2)).tolist())
    X, shape = random_covariates(rng, n, covariates), covariates + responses
    y = outcomes(loss, np.tensordot(X, rng.standard_normal(shape), len(covariates)), seed)
    y[0] = 1
    weights = rng.uniform(0.1, 5, n) if rng.random() < 0.4 else None
    penalty, ridge, own = random_penalty(rng, shape), rng.choice([0, 0, 0.1]), {"loss": loss}
    if loss != "huber" and penalty.resolve(shape).unpenalized(shape) is not None:
        ridge = 0.1  # Otherwise there may be no minimum.
    offset = {"offset": rng.uniform(-2, 2, y.shape)} if loss == "poisson" else {}
    own |= {"huber_scale": 10 ** rng.uniform(-1, 1)} if loss == "huber" else {}
    top = tr.alpha_max(X, y, penalty, sample_weight=weights, **own, **offset)
    alpha, unit = max(top, 1e-3) * 10 ** rng.uniform(-2.5, 0.1), 10 ** rng.uniform(-8, 8)
    model = tr.TensorRegression(penalty, alpha=alpha * unit, ridge=ridge * unit**2, **own)
    assert model.fit(X * unit, y, weights, **offset).converged_ and model.summary()
    model.tensor_ *= unit
    reference = Reference(X, y, penalty, alpha, weights=weights, ridge=ridge, **own, **offset)
    ours, best = reference.objective(model), reference.minimum
    assert ours - best <= model.dual_gap_ * ours + 1e-10
