"""Missing values in X are filled as a pipeline with scikit-learn's imputer would fill them."""

import numpy as np
import pytest
from cases import regression
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline

import tenreg as tr

PLAIN = {"ridge": 0, "debias": False, "standardize": False, "tol": 1e-10}
FOLDS = KFold(4, shuffle=True, random_state=0)


def with_gaps(share=0.1, n=60, shape=(12,)):
    X, y = regression(n, shape=shape)
    return np.where(np.random.default_rng(1).random(X.shape) < share, np.nan, X + 3), y


def peer(alpha):
    return make_pipeline(SimpleImputer(), Lasso(alpha, tol=1e-13, max_iter=100_000))


def as_tensor(X):
    return pytest.importorskip("torch").asarray(X)


@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, np.ma.masked_invalid, sparse.csr_array, as_tensor]
)
def test_a_fit_fills_with_the_training_means(form):
    X, y = with_gaps()
    model = tr.TensorRegression(alpha=0.1, tol=1e-12).fit(form(X[:40]), y[:40])
    wanted = peer(0.1).fit(X[:40], y[:40]).predict(X[40:])
    np.testing.assert_allclose(np.asarray(model.predict(form(X[40:]))), wanted, atol=1e-5)
    assert f"{np.isnan(X[:40]).sum()} missing values of X were filled" in model.summary()


@pytest.mark.parametrize("share", [0.01, 0.15])
def test_each_fold_fills_with_its_own_means(share):
    (X, y), alphas = with_gaps(share), [0.3, 0.05]
    kept = X.copy()
    search = tr.TensorRegressionCV(tr.L1(), alphas=alphas, cv=FOLDS, **PLAIN).fit(X, y)
    scoring = "neg_mean_squared_error"
    wanted = [-cross_val_score(peer(alpha), X, y, cv=FOLDS, scoring=scoring) for alpha in alphas]
    np.testing.assert_allclose(search.mse_path_, wanted, rtol=1e-4)
    np.testing.assert_array_equal(search.held_out_.samples, np.arange(len(y)))
    np.testing.assert_array_equal(X, kept)


@pytest.mark.parametrize("storage", ["netcdf", "dask"])
def test_masks_of_stored_arrays_are_gaps(storage, tmp_path):
    (X, y), model = with_gaps(), tr.TensorRegression(alpha=0.1, tol=1e-12)
    y[3] = np.nan
    wanted = model.fit(X, y).coef_
    masked = [np.ma.array(np.nan_to_num(own, nan=-999), mask=np.isnan(own)) for own in (X, y)]
    with pytest.importorskip("netCDF4").Dataset(tmp_path / "x.nc", "w") as file:
        axes = [file.createDimension(name, size) for name, size in zip("np", X.shape, strict=True)]
        for name, own in zip("Xy", masked, strict=True):
            file.createVariable(name, "f8", axes[: own.ndim])[:] = own
        lazy = map(pytest.importorskip("dask.array").from_array, masked)
        model.fit(*(lazy if storage == "dask" else (file["X"], file["y"])))
    np.testing.assert_allclose(model.coef_, wanted, atol=1e-6)


def test_evaluation_fills_inside_its_folds():
    X, y = with_gaps()
    result = tr.evaluate(tr.TensorRegression(alpha=0.1, tol=1e-12), X, y, cv=FOLDS)
    wanted = cross_val_predict(peer(0.1), X, y, cv=FOLDS)
    np.testing.assert_allclose(result.predictions, wanted, atol=1e-5)
    assert f"{np.isnan(X).sum()} missing values" in result.summary()


@pytest.mark.parametrize("classify", [False, True])
def test_the_default_search_loses_little_to_a_few_gaps(classify):
    (X, y), whole = with_gaps(0.02, 400, (4, 5)), with_gaps(0, 400, (4, 5))[0]
    model, y = (
        (tr.TensorClassifierCV(), y > np.median(y)) if classify else (tr.TensorRegressionCV(), y)
    )
    found, wanted = (model.fit(x[:100], y[:100]).score(whole[100:], y[100:]) for x in (X, whole))
    assert found > wanted - 0.04


def test_a_gross_value_does_not_spread_through_the_mean():
    X, y = with_gaps(0.03, 100)
    X[7, np.isnan(X).sum(axis=0).argmax()] = 1e7
    model = tr.TensorRegression().fit(X, y)
    assert model.outliers_.tolist() == [7]
    np.testing.assert_allclose(model.means_, np.nanmean(np.delete(X, 7, 0), axis=0))


def test_gaps_are_counted_where_no_summary_tells():
    (X, y), whole = with_gaps(), with_gaps(0)[0] + 1e4
    told = f"{np.isnan(X).sum()} missing values"
    model = tr.TensorRegression(alpha=0.1).fit(whole, y)
    np.testing.assert_allclose(model.means_, whole.mean(axis=0))
    for call in (
        lambda: model.predict(X),
        lambda: tr.significance(X, y, 0),
        lambda: tr.regularization_path(X, y, tr.L1(), alphas=2),
        lambda: tr.stability_selection(X, y, alpha=0.1, n_subsamples=2),
    ):
        with pytest.warns(UserWarning, match=told):
            call()


@pytest.mark.parametrize(
    ("where", "message"),
    [((5, slice(3)), "entries of sample 5"), ((slice(31), 2, 1), r"position \(2, 1\) in 31 of 60")],
)
def test_what_is_mostly_missing_is_refused(where, message):
    X, y = with_gaps(0, shape=(4, 5))
    X[where] = np.nan
    with pytest.raises(ValueError, match=message):
        tr.TensorRegression().fit(X, y)
