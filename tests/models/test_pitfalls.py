"""Faults that users of similar libraries have reported, each with its right result."""

import os
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest
from cases import KINDS, regression
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_sample_weight_equivalence_on_dense_data,
    parametrize_with_checks,
)
from threadpoolctl import threadpool_info

import tenreg as tr

every_kind = pytest.mark.parametrize("penalty", KINDS.values(), ids=KINDS)
PLAIN = {"ridge": 0, "debias": False, "standardize": False}


def fit(penalty, X, y, share=0.2, weights=None, **settings):
    alpha = share * tr.alpha_max(X, y, penalty, sample_weight=weights)
    tol = 1e-9 if penalty.certified else 1e-6
    return tr.TensorRegression(penalty, alpha=alpha, tol=tol, **settings).fit(X, y, weights)


def assert_close(found, wanted, tol=1e-4):
    np.testing.assert_allclose(found, wanted, rtol=0, atol=tol * np.abs(wanted).max())


@parametrize_with_checks(
    [
        tr.TensorRegression(alpha=0.01),
        tr.TensorClassifier(alpha=0.01),
        tr.TensorRegressionCV(),
        tr.TensorClassifierCV(tr.L1(), alphas=[0.1, 0.03], **PLAIN),
    ]
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_weights_equal_repeats_in_the_default_search_for_a_classifier():
    check_sample_weight_equivalence_on_dense_data("search", tr.TensorClassifierCV())


def test_equals_scikit_learn():
    X, y = regression(shape=(12,))
    ours = tr.TensorRegression(alpha=0.06, ridge=0.04, tol=1e-12).fit(X, y)
    assert_close(ours.coef_, ElasticNet(0.1, l1_ratio=0.6, tol=1e-12).fit(X, y).coef_, 1e-6)
    assert_close(
        tr.TensorRegression(None, ridge=0.5).fit(X, y).coef_, Ridge(0.5 * 40).fit(X, y).coef_, 1e-10
    )


def test_tiny_alpha_from_a_cold_start():
    rng = np.random.default_rng(0)
    X, coef = rng.standard_normal((64, 128)), np.zeros((128, 2))
    coef[:6] = rng.standard_normal((6, 2))
    model = tr.TensorRegression(tr.Group(per=0), alpha=1e-5).fit(X, X @ coef)
    assert np.flatnonzero(model.structure_.support).tolist() == list(range(6))
    assert model.converged_ and model.certified_


@every_kind
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_units(penalty, unit):
    X, y = regression()
    assert_close(fit(penalty, X, unit * y).coef_ / unit, fit(penalty, X, y).coef_)
    assert_close(fit(penalty, unit * X, y).coef_ * unit, fit(penalty, X, y).coef_)


@every_kind
def test_shifts_change_only_the_intercept(penalty):
    X, y = regression()
    plain, shifted = fit(penalty, X, y), fit(penalty, X + 1e6, y + 100)
    assert_close(shifted.coef_, plain.coef_)
    assert_close(shifted.predict(X + 1e6), plain.predict(X) + 100, 1e-5)
    assert shifted.n_iter_ <= 1.5 * plain.n_iter_ + 5


@pytest.mark.parametrize("name", [name for name in KINDS if KINDS[name].certified])
def test_common_factor(name):
    penalty, (X, y) = KINDS[name], regression(20, shape=(10, 4, 5))
    X += 30 * np.random.default_rng(1).standard_normal((20, 1, 1, 1))
    model = tr.TensorRegression(penalty, alpha=0.3).fit(X, y)
    assert model.converged_ and np.isfinite(model.coef_).all()


def test_common_factor_slows_the_tensor_nuclear_norm_which_says_so():
    X, y = regression(20)
    X += 30 * np.random.default_rng(1).standard_normal((20, 1, 1, 1))
    with pytest.warns(ConvergenceWarning):
        model = tr.TensorRegression(tr.TensorNuclear(), alpha=0.3, max_iter=300).fit(X, y)
    assert not model.converged_ and model.score(X, y) > 0.5


@pytest.mark.parametrize(
    "model",
    [
        tr.TensorRegression(alpha=0.01, max_iter=1),
        tr.TensorRegression(max_iter=1),
        tr.TensorRegressionCV([tr.L1(), tr.Group(per=0)], max_iter=1, n_jobs=2),
    ],
)
def test_one_warning_reaches_the_caller(model):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(*regression(100))
    assert [warning.category for warning in caught] == [ConvergenceWarning]
    assert not model.converged_


@every_kind
def test_integer_weights_equal_repeated_rows(penalty):
    X, y = regression()
    weights = np.random.default_rng(0).integers(4, size=40)
    repeated = X.repeat(weights, axis=0), y.repeat(weights)
    assert tr.alpha_max(X, y, penalty, sample_weight=weights) == pytest.approx(
        tr.alpha_max(*repeated, penalty), 1e-5
    )
    assert_close(
        fit(penalty, X, y, weights=weights, standardize=True).coef_,
        fit(penalty, *repeated, standardize=True).coef_,
    )


@pytest.mark.parametrize("name", [name for name in KINDS if KINDS[name].certified])
def test_classifiers_ignore_units_shifts_storage_and_how_rows_are_weighted(name):
    X, score = regression(noise=3)
    y, weights = score > np.median(score), np.random.default_rng(0).integers(4, size=40)
    X = np.round(3 * X)

    def coef(X, y, weights=None, unit=1.0):
        model = tr.TensorClassifier(KINDS[name], alpha=0.1 * unit, tol=1e-9)
        return unit * model.fit(X, y, weights).coef_

    wanted = coef(X.repeat(weights, axis=0), y.repeat(weights))
    assert wanted.any()
    assert_close(coef(np.asfortranarray(X, dtype=int) + 1000, y, weights), wanted)
    assert_close(coef(1e-6 * X, y, weights, unit=1e-6), wanted)


def test_grid_does_not_depend_on_how_rows_are_weighted():
    X, y = regression(20)
    weights = np.random.default_rng(0).integers(6, size=20)
    weighted = tr.regularization_path(X, y, tr.L1(), alphas=5, sample_weight=weights)
    repeated = tr.regularization_path(
        X.repeat(weights, axis=0), y.repeat(weights), tr.L1(), alphas=5
    )
    np.testing.assert_allclose(weighted.alphas, repeated.alphas)


def least_squares(X, y):
    flat = X.reshape(len(X), -1)
    return np.linalg.lstsq(flat - flat.mean(axis=0), y - y.mean(axis=0))[0].reshape(X.shape[1:])


def test_unpenalized_groups_are_least_squares():
    X, y = regression()
    model = fit(tr.Group(per=1, weights=[1, 0, 1, 1]), X, y, share=1)
    assert_close(model.coef_[:, 1], least_squares(X[:, :, 1], y), 1e-10)
    assert not model.coef_[:, [0, 2, 3]].any()
    assert_close(
        tr.TensorRegression(tr.L1(weights=0), alpha=1).fit(X, y).coef_, least_squares(X, y), 1e-10
    )


@every_kind
@pytest.mark.parametrize("n", [10, 40])
def test_alpha_zero_is_minimum_norm_least_squares(penalty, n):
    X, y = regression(n)
    model = tr.TensorRegression(penalty, alpha=0).fit(X, y)
    assert model.converged_
    if penalty.subspace(X.shape[1:]) is None:
        assert_close(model.coef_, least_squares(X, y), 1e-9)
    else:
        assert_close(model.coef_, least_squares(np.array([penalty.prox(x, 0) for x in X]), y), 1e-9)


@pytest.mark.parametrize("name", [name for name in KINDS if name != "pairwise"])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("value", [0.0, 0.1])
def test_constant_slices_get_exactly_zero(name, standardize, value):
    X, y = regression()
    X[:, :, 3] = value
    assert not fit(KINDS[name], X, y, standardize=standardize).coef_[:, 3].any()


def test_slice_that_is_zero_in_one_training_fold():
    X, y = regression()
    X[8:, :, 3] = 0
    model = tr.TensorRegressionCV(tr.Group(per=1), cv=KFold(5), standardize=True).fit(X, y)
    assert model.mse_path_.max() < 3 * y.var()


@every_kind
def test_constant_y(penalty):
    X, _ = regression()
    for model in tr.TensorRegression(penalty), tr.TensorRegressionCV(penalty, alphas=5):
        model.fit(X, np.full(40, 0.1))
        assert not model.coef_.any() and model.intercept_ == pytest.approx(0.1)
    assert np.all(np.isfinite(model.alphas_) & (model.alphas_ > 0))


def test_one_constant_response():
    X, y = regression(response_axes=1)
    y[:, 1] = 7.3
    for penalty in tr.Group(per=0), tr.Nuclear(rows=0):
        model = fit(penalty, X, y)
        assert not model.coef_[..., 1].any() and model.intercept_[1] == pytest.approx(7.3)


@pytest.mark.parametrize("kind", ["int", "bool", "float32", "memmap", "strided", "fortran", "list"])
@pytest.mark.parametrize("max_memory", [None, 2000])
def test_storage_of_the_input(kind, max_memory, tmp_path):
    X, y = regression()
    np.save(tmp_path / "X.npy", X)
    given = {
        "int": (3 * X).astype(int),
        "bool": X > 0.5,
        "float32": X.astype(np.float32),
        "memmap": np.load(tmp_path / "X.npy", mmap_mode="r"),
        "strided": np.repeat(X, 2, axis=2)[:, :, ::2],
        "fortran": np.asfortranarray(X),
        "list": X.tolist(),
    }[kind]
    copy = np.array(given, float, order="C")
    copy.flags.writeable = y.flags.writeable = False
    model = fit(tr.Group(per=1), given, y, standardize=True, max_memory=max_memory)
    assert_close(model.coef_, fit(tr.Group(per=1), copy, y, standardize=True).coef_, 1e-6)
    assert_close(model.predict(given), model.predict(copy), 1e-12)
    np.testing.assert_array_equal(given, copy)


def test_scaling_happens_inside_each_fold():
    X, y = regression(60, shape=(12,))
    X[0, 0] = 1e4
    alphas, splits = [0.5, 0.1, 0.02], list(KFold(4).split(X))
    model = tr.TensorRegressionCV(
        tr.L1(), alphas=alphas, cv=splits, tol=1e-12, **PLAIN | {"standardize": True}
    )
    wanted = np.zeros((3, 4))
    for fold, (train, test) in enumerate(splits):
        scaled = StandardScaler().fit(X[train]).transform(X)
        for at, alpha in enumerate(alphas):
            lasso = ElasticNet(alpha, l1_ratio=1, tol=1e-14, max_iter=10**6).fit(
                scaled[train], y[train]
            )
            wanted[at, fold] = np.mean((lasso.predict(scaled[test]) - y[test]) ** 2)
    np.testing.assert_allclose(model.fit(X, y).mse_path_, wanted, rtol=1e-5)


@pytest.mark.parametrize("settings", [PLAIN | {"penalty": tr.L1()}, {}])
def test_grid_extends_itself(settings):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, 12))
    model = tr.TensorRegressionCV(**settings).fit(
        X, 100 * X[:, 0] + 0.1 * X[:, 1] + 0.01 * rng.standard_normal(60)
    )
    assert model.alphas_[-1] < 1e-4 * model.alphas_[0]
    np.testing.assert_allclose(model.coef_[:2], [100, 0.1], atol=0.01)


@pytest.mark.parametrize(
    "model",
    [tr.TensorRegression(), tr.TensorRegressionCV(tr.L1()), tr.TensorRegressionCV(average=False)],
)
def test_pure_noise_gives_an_empty_model(model):
    empty = 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X, y = rng.standard_normal((60, 4, 3)), rng.standard_normal(60)
        if model.fit(X, y).structure_.is_empty:
            empty += 1
            assert "empty" in model.summary()
            np.testing.assert_allclose(model.predict(X), y.mean())
    # The test for signal raises a false alarm about one time in twenty.
    assert empty >= 7


@every_kind
def test_warm_start(penalty):
    X, y = regression()
    model = fit(penalty, X, y, warm_start=True)
    cold = model.n_iter_
    assert model.fit(X, y).n_iter_ <= cold / 2
    other = regression(shape=(2, 4, 3))
    assert_close(model.fit(*other).coef_, clone(model).fit(*other).coef_, 1e-12)


def test_scikit_learn_tools_with_tensor_responses():
    X, y = regression(response_axes=2, shape=(5, 4, 3))
    penalties = [tr.L1(), tr.Group(per=0), tr.Nuclear(rows=0)]
    search = GridSearchCV(tr.TensorRegression(alpha=0.05), {"penalty": penalties}, cv=3).fit(X, y)
    assert np.all(search.cv_results_["mean_test_score"] > 0.5)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))
    assert np.all(
        cross_val_score(search.best_estimator_, X, y, scoring=tr.metrics.neg_mse_scorer) > -1
    )


@pytest.mark.parametrize("shape", [(), (1,), (4, 5)])
def test_predictions_have_the_shape_of_y(shape):
    X, _ = regression()
    model = tr.TensorRegression(alpha=0.1).fit(
        X, np.random.default_rng(0).normal(size=(40, *shape))
    )
    assert model.predict(X).shape == (40, *shape) and np.shape(model.intercept_) == shape
    assert model.coef_.shape == X.shape[1:] + shape


def test_wrong_shape_names_both():
    X, y = regression(shape=(4, 3))
    with pytest.raises(ValueError, match=r"\(4, 3\), not \(3, 4\)"):
        fit(tr.L1(), X, y).predict(X.transpose(0, 2, 1))


@pytest.mark.parametrize("value", [np.inf, -np.inf])
def test_position_of_an_infinity(value):
    X, y = regression()
    X[8, 1, 2, 0], X[3, 0, 0, 0] = value, np.nan
    with pytest.raises(ValueError, match=r"infinity at position \(8, 1, 2, 0\)"):
        tr.TensorRegression(tr.Nuclear(rows=0)).fit(X, y)


@pytest.mark.slow
@pytest.mark.parametrize("penalty", [*KINDS.values(), "auto"], ids=[*KINDS, "auto"])
def test_best_params_reproduce_the_fit(penalty):
    X, y = regression(80)
    search = tr.TensorRegressionCV(penalty, alphas=12).fit(X, y)
    np.testing.assert_array_equal(
        tr.TensorRegression(**search.best_params_).fit(X, y).coef_, search.best_estimator_.coef_
    )
    assert penalty == "auto" or np.array_equal(search.coef_, search.best_estimator_.coef_)
    assert search.mse_path_.shape == (len(search.alphas_), 5) and search.alpha_ in search.alphas_


def test_nothing_needs_to_be_written(tmp_path):
    code = "import tenreg; print(tenreg.TensorRegression().fit([[0], [0]], [1, 3]).intercept_)"
    (tmp_path / "file").touch()
    nowhere = str(tmp_path / "file" / "home")
    env = os.environ | {"HOME": nowhere, "XDG_CACHE_HOME": nowhere, "PYTHONDONTWRITEBYTECODE": "1"}
    assert float(subprocess.check_output([sys.executable, "-c", code], env=env)) == pytest.approx(2)


def test_the_other_svd_driver_takes_over(monkeypatch):
    X, y = regression()
    wanted = fit(tr.Nuclear(rows=0, cols=1), X, y, share=1e-4)

    def fail(*args, **kwargs):
        raise np.linalg.LinAlgError("SVD did not converge")

    monkeypatch.setattr(np.linalg, "svd", fail)
    monkeypatch.setattr(np.linalg, "svdvals", fail)
    assert_close(fit(tr.Nuclear(rows=0, cols=1), X, y, share=1e-4).coef_, wanted.coef_)


def test_global_state_is_left_alone():
    X, y = regression()
    tr.TensorRegressionCV(tr.L1()).fit(X, y)
    before = np.random.get_state(), threadpool_info()  # noqa: NPY002
    tr.TensorRegressionCV([tr.L1(), tr.Group(per=0)], n_jobs=2, random_state=None).fit(X, y)
    tr.TensorClassifier(random_state=None).fit(X, y > y.mean())
    tr.PairwiseRegression(alphas=3, random_state=None).fit(X[:, 0, 0].round(), y)
    tr.SparseVAR(1, "entries").fit(X[:, 0, 0]).forecast_interval(2)
    tr.stability_selection(X, y, n_subsamples=4, random_state=None)
    np.testing.assert_equal(np.random.get_state(), before[0])  # noqa: NPY002
    assert threadpool_info() == before[1]
