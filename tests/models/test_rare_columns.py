"""Columns that are constant but for a few rows, as pixels at the edge of an image are."""

import array_api_strict
import dask.array as da
import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.linear_model import Lasso
from sklearn.preprocessing import StandardScaler

import tenreg as tr


def faint_edge(n, seed=0):
    """One pixel has faint ink in one training sample, and full ink in some new ones."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n + 500, 4, 5)) * [1, 1, 1, 3, 10]
    X[:, 1, 0] = np.r_[np.zeros(n), rng.random(500) < 0.05]
    signal, noise = X[:, 1, 1:3].sum(axis=1), rng.standard_normal(n) / 2
    X[7, 1, 0], noise[7] = 1e-3, 1.2
    return X[:n], signal[:n] + noise, X[n:], signal[n:]


@pytest.mark.parametrize(
    "model",
    [
        tr.TensorRegressionCV(),
        tr.TensorRegressionCV(None, standardize=True),
        tr.TensorRegression(tr.Group(per=0)),
        tr.TensorRegression(tr.Group(per=0), standardize=False, alpha=0.2, debias=True),
        tr.TensorRegression(tr.Nuclear(rows=0), debias=True),
    ],
    ids=repr,
)
@pytest.mark.parametrize("n", [80, 3000])
def test_a_faint_value_is_not_magnified(model, n):
    X, y, X_new, signal = faint_edge(n)
    assert np.mean((model.fit(X, y).predict(X_new) - signal) ** 2) < 0.5


def test_filled_gaps_do_not_hide_that_a_column_is_rare():
    X, y, X_new, signal = faint_edge(80)
    X[10::6, 1, 0] = np.nan
    assert np.mean((tr.TensorRegressionCV().fit(X, y).predict(X_new) - signal) ** 2) < 0.5


@pytest.mark.parametrize("held", [array_api_strict.asarray, da.from_array, csr_array])
@pytest.mark.parametrize("background", [0, 5])
def test_in_every_storage(held, background):
    X, y = faint_edge(80)[:2]
    X, model = X.reshape(80, -1) + background, tr.TensorRegression(alpha=0, ridge=0.1)
    wanted = model.set_params(standardize=True).fit(X, y).coef_
    assert 1e-3 < abs(wanted[5]) < 3
    np.testing.assert_allclose(model.fit(held(X), y).coef_, wanted, atol=1e-3)


def test_rare_indicators_and_small_units_are_standardized_as_usual():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((80, 8)) * 1000
    X[:, 0], X[:, 1], X[:, 2] = np.arange(80) < 3, 1e-9 * X[:, 1], 1e-6 * (np.arange(80) % 8 == 0)
    scaler = StandardScaler().fit(X)
    y = scaler.transform(X)[:, :4].sum(axis=1) + rng.standard_normal(80)
    ours = tr.TensorRegression(alpha=0.1, standardize=True, tol=1e-10, drop_outliers=False)
    theirs = Lasso(0.1, tol=1e-12).fit(scaler.transform(X), y)
    np.testing.assert_allclose(ours.fit(X, y).coef_ * scaler.scale_, theirs.coef_, atol=1e-4)
