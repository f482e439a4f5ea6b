"""Counts."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from reference import Reference, assert_optimal
from sklearn.metrics import d2_tweedie_score

import tenreg as tr


def counts(n, size=0.5, shape=(5, 4), seed=0):
    rng, coef = np.random.default_rng(seed), np.zeros(shape)
    X, offset, coef[1, :3] = rng.standard_normal((n, *shape)), rng.uniform(-1, 2, n), size
    return X, rng.poisson(np.exp(np.tensordot(X, coef, 2) + offset)), offset, coef


def test_an_offset_and_the_intervals_equal_statsmodels():
    X, y, offset, _ = counts(2000)
    model = tr.TensorRegression(alpha=0.5, loss="poisson", debias=True).fit(X, y, offset=offset)
    columns = sm.add_constant(X[:, 1, :3])
    theirs = sm.GLM(y, columns, sm.families.Poisson(), offset=offset).fit(cov_type="HC0")
    np.testing.assert_allclose(model.predict(X, offset=offset), theirs.mu, rtol=1e-5)
    np.testing.assert_allclose(model.predict(X), theirs.mu / np.exp(offset), rtol=1e-5)
    lower, upper = model.coef_interval()
    np.testing.assert_allclose((upper - lower)[1, :3], 2 * 1.96 * theirs.bse[1:], rtol=0.25)
    assert model.score(X, y, offset=offset) == pytest.approx(
        d2_tweedie_score(y, theirs.mu, power=1)
    )
    with pytest.raises(ValueError, match="needs one too"):
        model.score(X, y)


def test_tensor_responses_with_gaps_and_their_own_offsets():
    rng = np.random.default_rng(0)
    X, offset = rng.standard_normal((30, 4)), rng.uniform(0, 2, (30, 3, 2))
    y = rng.poisson(np.exp(offset + X[:, :3, None] / 2)) * 1.0
    y[::5, 1, 0] = np.nan
    model = tr.TensorRegression(tr.Group(per=0), alpha=0.5, loss="poisson", tol=1e-9)
    model.fit(X, y, offset=offset)
    assert_optimal(model, Reference(X, y, tr.Group(per=0), 0.5, loss="poisson", offset=offset))
    np.testing.assert_allclose(model.predict(X, offset=offset), model.predict(X) * np.exp(offset))


def test_an_offset_is_matched_to_the_responses_by_label():
    X, y, offset, _ = counts(40)
    y, offset = pd.DataFrame({"a": y, "b": y[::-1]}), pd.DataFrame({"a": offset, "b": 0.0})
    model = tr.TensorRegression(alpha=0.1, loss="poisson")
    first, second = (model.fit(X, y, offset=offset[list(order)]).coef_ for order in ("ab", "ba"))
    np.testing.assert_allclose(first, second, atol=1e-9)


@pytest.mark.slow
def test_a_few_huge_counts_do_not_hide_the_best_candidate():
    X, y, offset, coef = counts(120, 1.3, (12, 12), seed=3)
    model = tr.TensorRegressionCV(loss="poisson").fit(X, y, offset=offset)
    assert y.max() > 100 * np.median(y) and np.linalg.norm(model.coef_ - coef) < 0.3


def test_the_unit_of_rates_changes_little():
    X, y, _, _ = counts(100)
    first, second = (tr.TensorRegressionCV(loss="poisson").fit(X, y * u).coef_ for u in (1, 1e-8))
    np.testing.assert_allclose(first, second, atol=0.1)


def test_prediction_intervals_cover_small_and_large_means():
    X, y, offset, _ = counts(2200)
    model = tr.TensorRegressionCV(tr.L1(), loss="poisson")
    model.fit(X[:200], y[:200], offset=offset[:200])
    lower, upper = model.predict_interval(X, offset=offset)
    covered = (lower <= y) & (y <= upper)
    assert lower.min() >= 0 and 0.86 < covered[200:].mean() < 0.95
    assert covered[upper > np.quantile(upper, 0.9)].mean() > 0.85


def test_a_search_refuses_a_single_count():
    X = counts(50)[0]
    with pytest.raises(ValueError, match="5 counts above zero to hold out; got 1"):
        tr.TensorRegressionCV(loss="poisson").fit(X, 3.0 * (np.arange(50) == 7))


def test_a_site_without_counts_gets_a_small_rate_and_not_none():
    X, y, _, _ = counts(100)
    site = pd.DataFrame({"site": np.where(np.arange(100) < 3, "small", "large")})
    y[:3] = 0
    rates = tr.TensorRegression(loss="poisson").fit(X, y, confounders=site).predict(X, site)
    assert 0.05 < rates[:3].min() < rates[:3].max() < y.mean()


@pytest.mark.parametrize(
    ("y", "offset", "loss", "message"),
    [
        ([1, -2, 0], None, "poisson", r"y is -2 at position \(1,\)"),
        ([0, 0, 0], None, "poisson", "a count above zero"),
        ([1, 2, 0], [0, -np.inf, 0], "poisson", "offset is -inf at position"),
        ([1, 2, 0], [0, 5000, 0], "poisson", "logarithm of an exposure"),
        ([1, 2, 0], [0, 1], "poisson", "one value for each sample"),
        ([1, 2, 0], [0, 1, 2], "squared", "needs loss='poisson'"),
    ],
)
def test_bad_input(y, offset, loss, message):
    with pytest.raises(ValueError, match=message):
        tr.TensorRegression(loss=loss).fit(np.eye(3), y, offset=offset)
