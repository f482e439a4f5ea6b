"""Intervals, the expected error and the pattern, against statsmodels, closed forms and new data."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.linalg import sqrtm
from sklearn.metrics import log_loss

import tenreg as tr
from tenreg.inference.held_out import HeldOut


def sparse_truth(seed, n=150):
    draw = np.random.default_rng(seed).standard_normal
    X = draw((n, 5, 4))
    return X, 2 * X[:, 1, :3].sum(axis=1), draw(n)


def test_a_sparse_refit_has_the_robust_errors_of_least_squares():
    X, signal, noise = sparse_truth(0, 100)
    age, y = np.linspace(0, 1, 100)[:, None], signal + noise * np.abs(X[:, 1, 0])
    model = tr.TensorRegression(alpha=0.5, debias=True).fit(X, y, confounders=age)
    support = model.coef_ != 0
    table = np.column_stack([X[:, support], age, np.ones(100)])
    wanted = sm.OLS(y, table).fit(cov_type="HC2", use_t=True).conf_int(0.1)[: support.sum()]
    limits = np.stack(model.coef_interval(0.9), axis=-1)
    np.testing.assert_allclose(limits[support], wanted, rtol=1e-6)
    assert not limits[~support].any()


def test_a_logistic_refit_is_near_statsmodels():
    X, signal, noise = sparse_truth(0, 2000)
    y = signal / 4 + 1.7 * noise > 0
    model = tr.TensorClassifier(alpha=0.05, debias=True).fit(X, y)
    support = model.coef_ != 0
    wanted = sm.Logit(y, sm.add_constant(X[:, support])).fit(disp=False).conf_int()[1:]
    np.testing.assert_allclose(np.stack(model.coef_interval(), -1)[support], wanted, atol=0.02)


@pytest.mark.parametrize(
    ("penalty", "rank", "runs"),
    [(tr.Nuclear(rows=0), 1, 40), (tr.OverlappedNuclear(), 1, 15), (tr.TensorNuclear(), 1, 15)],
)
@pytest.mark.slow
def test_low_rank_intervals_cover(penalty, rank, runs):
    covered, scales = [], np.geomspace(0.01, 100, 4)[:, None, None]
    for seed in range(runs):
        draw = np.random.default_rng(seed).standard_normal
        X, coef = draw((150, 4, 4, 3)), np.einsum("a,b,c", *(1 + draw(k) / 3 for k in (4, 4, 3)))
        model = tr.TensorRegression(penalty, alpha=0.5, debias=True, rank=rank, standardize=True)
        lower, upper = model.fit(X * scales, np.tensordot(X, coef, 3) + draw(150)).coef_interval()
        covered.append((lower <= coef / scales) & (coef / scales <= upper))
    assert 0.9 < np.mean(covered) < 0.99


@pytest.mark.parametrize("size", [2, 15])
def test_grouped_errors_are_the_leverage_corrected_sandwich(size):
    X, signal, noise = sparse_truth(0)
    subject, y = np.arange(len(X)) // size, signal + noise
    model = tr.TensorRegression(alpha=0.5, debias=True).fit(X, y, groups=subject)
    table = np.column_stack([X[:, model.coef_ != 0], np.ones(len(X))])
    solver = np.linalg.pinv(table)
    left = np.eye(len(X)) - table @ solver
    moves = [
        solver[:, own] @ np.linalg.solve(sqrtm(left[np.ix_(own, own)]), left[own] @ y)
        for own in subject == np.unique(subject)[:, None]
    ]
    wanted = np.linalg.norm(moves, axis=0)[:-1]
    np.testing.assert_allclose(model.uncertainty_.errors[model.coef_ != 0], wanted, rtol=1e-6)


def test_intervals_widen_for_groups():
    covered, subject = [], np.arange(150) // 6
    for seed in range(60):
        X, _, noise = sparse_truth(seed)
        X, noise = X[subject] + X / 3, noise[subject]
        model = tr.TensorRegression(alpha=2.0, debias=True)
        lower, upper = model.fit(X, 8 * X[:, 1, 0] + noise, groups=subject).coef_interval()
        covered.append(lower[1, 0] <= 8 <= upper[1, 0])
    assert np.mean(covered) >= 0.88


def test_intervals_are_refused_where_they_would_not_hold():
    X, signal, noise = sparse_truth(0)
    with pytest.raises(ValueError, match="debias=True"):
        tr.TensorRegression().fit(X, signal + noise).coef_interval()
    with pytest.raises(ValueError, match="too many parameters"):
        tr.TensorRegression(alpha=1e-3, debias=True).fit(X[:20], noise[:20]).coef_interval()
    model = tr.TensorRegressionCV(tr.L1(), debias=True).fit(X, signal + noise)
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.coef_interval(95)
    np.testing.assert_array_equal(model.coef_interval(), model.best_estimator_.coef_interval())


def test_the_radius_is_the_conformal_rank():
    misses = np.arange(1.0, 20)[:, None]
    held_out = HeldOut(np.arange(19), misses, 0 * misses, np.full(19, 1 / 19))
    assert [held_out.radius(level).item() for level in (0.5, 0.9, 0.95)] == [10, 18, 19]
    assert held_out.radius(0.99).item() == pytest.approx(19 * 2.5758 / 1.96, rel=1e-3)


@pytest.mark.slow
def test_expected_error_and_prediction_intervals_hold_on_new_data():
    rows = []
    for seed in range(30):
        X, signal, noise = sparse_truth(seed, 1050)
        y = signal / 4 + noise
        model = tr.TensorRegressionCV().fit(X[:50], y[:50])
        lower, upper = model.predict_interval(X[50:])
        error = np.mean((model.predict(X[50:]) - y[50:]) ** 2)
        rows.append((model.expected_error_, error, np.mean((lower < y[50:]) & (y[50:] < upper))))
    expected, error, covered = np.mean(rows, axis=0)
    assert expected == pytest.approx(error, rel=0.1) and 0.87 < covered < 0.94
    assert f"{model.expected_error_:.4g}" in model.summary()


def test_expected_error_of_classes_is_above_the_search():
    X, signal, noise = sparse_truth(0, 60)
    y = signal / 3 + noise > 0
    model = tr.TensorClassifierCV().fit(X, y)
    held_out = model.held_out_
    np.testing.assert_array_equal(held_out.measured[:, 0], y[held_out.samples])
    assert model.expected_error_ > log_loss(y[held_out.samples], held_out.predicted[:, 0])


def test_intervals_follow_each_response_and_its_labels():
    X, signal, noise = sparse_truth(0)
    X = pd.DataFrame(X.reshape(150, -1))
    y = pd.DataFrame({"small": signal + noise, "large": 100 * (signal + noise[::-1])})
    y.iloc[::7, 0] = np.nan
    lower, upper = tr.TensorRegressionCV().fit(X, y).predict_interval(X, 0.8)
    assert (upper - lower).mean().to_dict() == pytest.approx({"small": 2.6, "large": 260}, rel=0.25)


@pytest.mark.parametrize("model", [tr.TensorRegression(alpha=0.05), tr.TensorRegressionCV()])
def test_the_pattern_is_the_covariance_with_the_prediction(model):
    X, signal, noise = sparse_truth(0)
    X = X * np.geomspace(0.1, 10, 4) + 3
    predicted = model.fit(X, np.column_stack([signal + noise, 50 * noise + signal])).predict(X)
    wanted = np.tensordot(X - X.mean(axis=0), predicted, (0, 0)) / len(X)
    np.testing.assert_allclose(model.pattern_, wanted, atol=1e-4 * np.abs(wanted).max())


def test_effects_are_ranked_whatever_their_units():
    draw = np.random.default_rng(0).standard_normal
    Z = draw((300, 4))
    X = pd.DataFrame(Z * [1, 1000, 1e-3, 1], columns=["a", "income", "tiny", "b"])
    summary = tr.TensorRegression().fit(X, Z @ [1, 5, 0.5, 0] + draw(300)).summary()
    assert "(feature), largest first: income, a, tiny" in summary


def test_weights_stay_small_where_the_sum_of_x_is_fixed():
    draw = np.random.default_rng(0).standard_normal
    X = draw((60, 40)).cumsum(axis=1)
    X -= X.mean(axis=1, keepdims=True)
    model = tr.TensorRegressionCV().fit(X, X @ np.sin(np.arange(40) / 6) + 10 * draw(60))
    assert model.members_["candidate"].str.startswith("learned prior").any()
    assert abs(model.coef_.mean()) < 0.1 * model.coef_.std()
