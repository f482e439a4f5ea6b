"""Outliers in y."""

import numpy as np
import pytest
import statsmodels.api as sm
from reference import Reference, assert_optimal
from sklearn.model_selection import KFold

import tenreg as tr


def contaminated(size, n=120):
    """One response in seven is off by `size`. The noise has a standard deviation of 0.2."""
    rng, coef = np.random.default_rng(0), np.zeros((5, 4))
    X, coef[1, :3] = rng.standard_normal((n, 5, 4)), 1
    y = np.tensordot(X, coef, 2) + 0.2 * rng.standard_normal(n)
    y[::7] += size
    return X, y, coef


def test_no_penalty_equals_statsmodels():
    X, y, _ = contaminated(20)
    theirs = sm.RLM(y, sm.add_constant(X.reshape(len(X), -1))).fit(conv="coefs", tol=1e-12)
    ours = tr.TensorRegression(alpha=0, loss="huber", huber_scale=theirs.scale).fit(X, y)
    np.testing.assert_allclose(ours.coef_.ravel(), theirs.params[1:], atol=1e-4)


@pytest.mark.parametrize("size", [20, 9999, 1e30])
@pytest.mark.parametrize("kind", [tr.TensorRegression, tr.TensorRegressionCV])
def test_the_size_of_the_outliers_does_not_matter(kind, size):
    X, y, coef = contaminated(size)
    model = kind(tr.L1(), loss="huber", debias=True).fit(X, y)
    assert np.abs(model.coef_ - coef).max() < 0.1 and 0.18 < model.scale_ < 0.32


def test_the_scale_is_that_of_the_noise_and_the_same_at_any_alpha():
    X, y, _ = contaminated(0, 1000)
    scales = {tr.TensorRegression(alpha=a, loss="huber").fit(X, y).scale_ for a in (1e-4, 1.0)}
    assert len(scales) == 1 and scales.pop() == pytest.approx(0.2, rel=0.1)


def test_a_dense_signal_is_not_taken_for_noise():
    rng = np.random.default_rng(1)
    X, coef = rng.standard_normal((100, 6, 5)), rng.standard_normal((6, 5))
    y = np.tensordot(X, coef, 2) + rng.standard_normal(100)
    y[::9] = 100
    assert tr.TensorRegression(alpha=0.01, loss="huber").fit(X, y).scale_ < 2


def test_a_search_lowers_the_scale_on_the_same_folds():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((120, 12, 12))
    y = X.sum(axis=(1, 2)) + rng.standard_normal(120)
    # The penalties are a list, so the first scale comes from the lasso, which finds little here.
    model = tr.TensorRegressionCV([tr.Nuclear(rows=0)], loss="huber", cv=KFold(5).split(X))
    model.set_params(ridge=0, alphas=5, eps=0.1, debias=True, standardize=False)
    assert model.fit(X, y).scale_ < 2 < tr.TensorRegression(loss="huber").fit(X, y).scale_


def test_a_rare_large_effect_is_not_taken_for_outliers():
    X, y, _ = contaminated(1e4)
    X[:, 0, 0] = np.arange(len(X)) % 7 == 0
    for tol in (1e-2, 1e-9):
        model = tr.TensorRegression(alpha=0.05, loss="huber", huber_scale=1.0, tol=tol).fit(X, y)
        reference = Reference(X, y, tr.L1(), 0.05, loss="huber", huber_scale=1.0)
        assert_optimal(model, reference, max(tol, 1e-7))


@pytest.mark.slow
def test_the_unit_of_one_response_does_not_harm_another():
    X, y, coef = contaminated(20)
    noise = np.random.default_rng(1).standard_normal(len(y))
    for model in tr.TensorRegression(debias=True), tr.TensorRegressionCV(tr.L1()):
        model.set_params(loss="huber")
        first, second = (model.fit(X, np.c_[y, unit * noise]).coef_[..., 0] for unit in (1e2, 1e6))
        np.testing.assert_allclose(first, second, atol=0.03)
        assert np.array_equal(first > 0.5, coef > 0.5)


def test_ridge_reaches_a_faint_noise_level():
    rng = np.random.default_rng(1)
    X, coef = rng.standard_normal((50, 12)), np.repeat([0.6, 0], [3, 9])
    y = X @ coef + 1e-5 * rng.standard_normal(50)
    model = tr.TensorRegressionCV(None, loss="huber").fit(X, y)
    np.testing.assert_allclose(model.coef_, coef, atol=1e-4)
    for ridge in (3e-4, 1e-4):
        single = tr.TensorRegression(alpha=0, ridge=ridge, loss="huber", huber_scale=1e-3)
        reference = Reference(X, y, tr.L1(), 0, ridge=ridge, loss="huber", huber_scale=1e-3)
        assert_optimal(single.fit(X, y), reference)


def test_a_constant_response():
    X, y, _ = contaminated(0)
    model = tr.TensorRegressionCV(loss="huber").fit(X, 0 * y + 3)
    assert model.p_value_ > 0.05 and model.predict(X) == pytest.approx(3)


@pytest.mark.parametrize("scale", [0, -1.0, np.inf, "mad", [1.0, 2.0]])
def test_a_bad_scale(scale):
    with pytest.raises(ValueError, match="huber_scale must be"):
        tr.TensorRegression(loss="huber", huber_scale=scale).fit(np.eye(3), [1.0, 2, 4])
