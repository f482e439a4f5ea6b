"""Every penalty that CVXPY can express reaches CVXPY's minimum, with an honest gap."""

from itertools import cycle

import numpy as np
import pytest
from cases import COMPOSITE, CONVEX, KINDS, RING, SHAPE, SQUARE, regression
from reference import Reference, assert_optimal

import tenreg as tr

EXPRESSIBLE = [name for name in KINDS if name in CONVEX]
# Every pair of options occurs together in some row.
OPTIONS = [
    (False, True, 0.0),
    (True, False, 0.0),
    (True, True, 0.3),
    (False, False, 0.3),
]


@pytest.mark.parametrize("name", CONVEX)
@pytest.mark.parametrize("response_axes", [0, 1, 2])
@pytest.mark.parametrize("wide", [True, False])
def test_objective_and_gap(name, response_axes, wide):
    shape = (*SHAPE, 2) if response_axes == 2 else SHAPE
    columns = np.prod(shape[: len(shape) - response_axes])
    X, y = regression(2 * columns // 3 if wide else 40, response_axes, shape=shape)
    penalty = CONVEX[name]
    for weighted, intercept, ridge in OPTIONS:
        weights = np.random.default_rng(1).uniform(0.2, 3, len(X)) if weighted else None
        alpha = 0.15 * tr.alpha_max(X, y, penalty, fit_intercept=intercept, sample_weight=weights)
        reference = Reference(
            X, y, penalty, alpha, weights=weights, ridge=ridge, intercept=intercept
        )
        model = tr.TensorRegression(
            penalty, alpha=alpha, ridge=ridge, fit_intercept=intercept, tol=1e-9
        )
        assert_optimal(model.fit(X, y, weights), reference)
        assert model.certified_
        assert_optimal(model.set_params(tol=1e-2).fit(X, y, weights), reference, within=1.1e-2)


@pytest.mark.parametrize(
    ("name", "kind"), list(zip(COMPOSITE, cycle(["responses", "classes", "plain"])))
)
def test_composite_penalties(name, kind):
    X, y = regression(30, int(kind == "responses"), shape=SQUARE, noise=3)
    penalty, classify = COMPOSITE[name], kind == "classes"
    y = y > np.median(y) if classify else y
    options = {"classes": {"ridge": 0.05}, "responses": {"smooth": {tr.Graph(RING, axes=0): 0.3}}}
    options = options.get(kind, {})
    alpha = 0.2 * tr.alpha_max(X, y, penalty, classify=classify, **options)
    estimator = tr.TensorClassifier if classify else tr.TensorRegression
    model = estimator(penalty, alpha=alpha, tol=2e-8, **options).fit(X, y)
    assert_optimal(model, Reference(X, y, penalty, alpha, classify=classify, **options))


@pytest.mark.parametrize("name", EXPRESSIBLE)
@pytest.mark.parametrize("feature", ["confounders", "missing", "smooth", "ridge array", "all"])
def test_features(name, feature):
    X, y = regression(30, 1)
    rng, penalty = np.random.default_rng(2), CONVEX[name]
    confounders = rng.normal(50, 10, (30, 2)) if feature in ("confounders", "all") else None
    smooth = {1: 0.7, 2: 0.2} if feature in ("smooth", "all") else None
    ridge = np.array([0.0, 0.1, 0.5, 2.0])[:, None] if feature in ("ridge array", "all") else 0.0
    if feature in ("missing", "all"):
        y[np.arange(0, 30, 3), rng.integers(2, size=10)] = np.nan
    model = tr.TensorRegression(penalty, alpha=0.2, ridge=ridge, smooth=smooth, tol=1e-9)
    reference = Reference(X, y, penalty, 0.2, ridge=ridge, smooth=smooth, confounders=confounders)
    assert_optimal(model.fit(X, y, confounders=confounders), reference)


@pytest.mark.parametrize("name", EXPRESSIBLE)
def test_mask_equals_columns_of_zeros(name):
    X, y = regression()
    mask = np.random.default_rng(3).random(SHAPE) > 0.25
    model = tr.TensorRegression(CONVEX[name], alpha=0.2, mask=mask, tol=1e-9)
    model.fit(np.where(mask, X, np.nan), y)
    np.testing.assert_allclose(model.predict(X), model.predict(np.where(mask, X, np.nan)))
    np.testing.assert_array_equal(model.coef_, model.convex_coef_ * mask)
    model.tensor_ = model.convex_coef_
    assert_optimal(model, Reference(X * mask, y, CONVEX[name], 0.2))


@pytest.mark.parametrize("name", [*EXPRESSIBLE, None])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("extras", [False, True])
def test_classifier(name, classes, extras):
    X, score = regression(60, noise=2)
    y = np.digitize(score, np.quantile(score, np.arange(1, classes) / classes))
    rng, penalty = np.random.default_rng(4), CONVEX.get(name)
    weights, confounders = (
        (rng.uniform(0.2, 3, 60), rng.normal(50, 10, (60, 1))) if extras else (None, None)
    )
    ridge = 0.05 if extras or penalty is None else 0.0
    model = tr.TensorClassifier(penalty, alpha=0.02, ridge=ridge, tol=1e-9)
    reference = Reference(
        X, y, penalty, 0.02, weights=weights, ridge=ridge, confounders=confounders, classify=True
    )
    assert_optimal(model.fit(X, y, weights, confounders=confounders), reference)
    assert_optimal(
        model.set_params(tol=1e-2).fit(X, y, weights, confounders=confounders),
        reference,
        within=1.1e-2,
    )


SOME_ZERO = np.random.default_rng(5).uniform(-0.3, 2, SHAPE).clip(0)
FREE = [
    tr.L1(weights=SOME_ZERO),
    tr.Group(per=1, weights=[1, 0, 2, 1]),
    tr.Nuclear(rows=0, cols=1, weights=[0, 1]),
    tr.L1(weights=SOME_ZERO) + tr.Group(per=1, weights=[1, 0, 2, 1]),
    tr.Group(per=0, weights=[0, 1, 1]) + tr.Group(per=1, weights=[1, 0, 2, 1]),
]


@pytest.mark.parametrize("penalty", FREE, ids=repr)
@pytest.mark.parametrize("response_axes", [0, 1])
@pytest.mark.parametrize("ridge", [0.0, 0.2])
def test_zero_weights(penalty, response_axes, ridge):
    X, y = regression(40, response_axes)
    model = tr.TensorRegression(penalty, alpha=0.3, ridge=ridge, tol=1e-9).fit(X, y)
    assert_optimal(model, Reference(X, y, penalty, 0.3, ridge=ridge))


@pytest.mark.parametrize("name", CONVEX)
def test_alpha_max_is_where_the_first_coefficient_enters(name):
    X, y = regression()
    top = tr.alpha_max(X, y, CONVEX[name])
    assert not tr.TensorRegression(CONVEX[name], alpha=top).fit(X, y).coef_.any()
    assert tr.TensorRegression(CONVEX[name], alpha=0.99 * top, tol=2e-5).fit(X, y).coef_.any()
