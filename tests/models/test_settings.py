"""Settings reach every way to fit, and the results say what was fitted."""

import pickle

import numpy as np
import pytest
from cases import regression

import tenreg as tr
from tenreg import datasets as ds


@pytest.mark.parametrize(
    "options",
    [{"standardize": True}, {"scale_per": 1}, {"smooth": {0: 0.3}}, {"scale_responses": True}],
    ids=str,
)
def test_a_path_takes_the_settings_of_a_single_fit(options):
    X, y = regression(60, 1)
    X, age = X * [1, 10, 100, 0.1], np.random.default_rng(0).normal(50, 10, 60)
    y = (y + 2 * age[:, None]) * [1, 20]
    path = tr.regularization_path(X, y, tr.L1(), alphas=5, confounders=age, tol=1e-10, **options)
    assert path.alphas[0] == tr.alpha_max(X, y, tr.L1(), confounders=age, **options)
    model = tr.TensorRegression(alpha=path.alphas[2], tol=1e-10, **options)
    wanted = model.fit(X, y, confounders=age).predict(X, age)
    found = np.tensordot(X, path.coefs[2], 2) + path.intercepts[2]
    found += age[:, None] @ path.confounder_coefs[2]
    np.testing.assert_allclose(found, wanted, rtol=1e-5)
    assert path.confounder_names == model.confounder_names_


@pytest.mark.parametrize("classify", [False, True])
def test_with_a_ridge_and_a_zero_weight_the_path_starts_where_blocks_enter(classify):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 3))
    # The second column helps only once the first is in.
    y, X[:, 0] = X[:, 0] > 0 if classify else X[:, 0].copy(), X[:, 0] + X[:, 1]
    penalty, options = tr.L1(weights=[0, 1, 1]), {"ridge": 0.01, "classify": classify, "tol": 1e-10}
    path = tr.regularization_path(X, y, penalty, alphas=2, eps=0.99, **options)
    assert not path.coefs[0, 1:].any() and path.coefs[1, 1] != 0


@pytest.mark.parametrize(
    "model", [tr.TensorRegression(), tr.TensorClassifierCV(), tr.PairwiseRegression()], ids=repr
)
def test_groups_and_confounders_must_be_named(model):
    X, y = regression()
    with pytest.raises(TypeError, match="positional"):
        model.fit(X, y, None, np.arange(40) % 5)


@pytest.mark.parametrize("average", ["auto", False])
@pytest.mark.parametrize("seed", range(6))
def test_the_results_of_a_search_on_noise_agree(seed, average):
    rng = np.random.default_rng(seed)
    X, y = rng.standard_normal((50, 4, 3)), rng.standard_normal(50)
    model = tr.TensorRegressionCV(average=average).fit(X, y)
    assert model.cv_results_["params"][model.best_index_] == model.best_params_
    at = model.alphas_.tolist().index(model.alpha_)
    error = model.cv_results_["mean_error"][model.best_index_]
    assert model.mse_path_[at].mean() == pytest.approx(error)
    again = tr.TensorRegression(**model.best_params_).fit(X, y)
    np.testing.assert_array_equal(again.coef_, model.best_estimator_.coef_)


def test_pickling_adds_nothing_to_best_params():
    model = tr.TensorRegressionCV(tr.L1(), alphas=5)
    copy = pickle.loads(pickle.dumps(model))
    assert copy.fit(*regression()).best_params_ == model.fit(*regression()).best_params_


@pytest.mark.parametrize("model", [tr.TensorRegression(alpha=0.1), tr.TensorRegressionCV(tr.L1())])
def test_the_summary_describes_the_fit_and_not_later_settings(model):
    before = model.fit(*regression()).summary()
    model.set_params(ridge=5.0, standardize=True, smooth={0: 1.0}, tol=1e-20, scale_per=0)
    assert model.summary() == before


def test_a_warm_start_minds_how_the_shape_is_split():
    model = tr.TensorRegression(alpha=0.1, warm_start=True).fit(*regression())
    wanted = tr.TensorRegression(alpha=0.1).fit(*regression(response_axes=1))
    np.testing.assert_array_equal(model.fit(*regression(response_axes=1)).coef_, wanted.coef_)


@pytest.mark.parametrize("penalty", ["auto", tr.OverlappedNuclear()], ids=repr)
def test_a_search_keeps_to_a_given_rank(penalty):
    coef = ds.make_tucker_coef((5, 6, 4), 2, random_state=0)
    data = ds.make_regression(coef, 150, snr=3, random_state=0)
    model = tr.TensorRegressionCV(penalty, rank=(2, 2, 2), alphas=10).fit(data.X, data.y)
    assert model.structure_.ranks.tolist() == [2, 2, 2] and model.best_params_["rank"] == (2, 2, 2)


@pytest.mark.parametrize(
    "model",
    [
        tr.TensorRegression(tr.Nuclear(rows=0), rank=2),
        tr.TensorRegression(tr.L1(), rank=2, debias=True),
        tr.TensorRegression(tr.OverlappedNuclear(), rank=(2, 2), debias=True),
        tr.TensorRegressionCV(rank=2, debias=False),
        tr.TensorRegressionCV(tr.L1(), rank=2),
    ],
)
def test_a_rank_that_cannot_be_used_is_refused(model):
    with pytest.raises(ValueError, match=r"rank=.* needs debias"):
        model.fit(*regression())
