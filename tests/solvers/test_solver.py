"""Every route through the solver ends at a certificate that holds when recomputed by hand."""

import tracemalloc

import array_api_strict
import numpy as np
import pytest
from cases import ALL, KINDS, PLAIN, gap_by_hand, regression
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit

import tenreg as tr
from tenreg import datasets as ds
from tenreg.solvers.methods.reweighting import VarianceSteps

SIZES = {
    "wide": (120, (8, 10, 12), 0),
    "tall": (1500, (5, 6, 8), 0),
    "responses": (100, (60, 6, 5), 1),
}


@pytest.mark.parametrize(
    "name", ["l1", "fibers", "low-rank slices", "hierarchical", "few low-rank slices", "pairwise"]
)
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("correlation", "tol"), [(0.3, 1e-4), (0.95, 1e-4), (0.3, 1e-8)])
def test_large_paths(name, size, correlation, tol):
    n, shape, response_axes = SIZES[size]
    data = ds.make_regression(
        ds.make_sparse_coef(shape, 3, per=(0, 1), random_state=0),
        n,
        response_axes,
        snr=3,
        correlation=correlation,
        random_state=0,
    )
    path = tr.regularization_path(data.X + 1, data.y, ALL[name], alphas=12, eps=0.03, tol=tol)
    gaps = [
        gap_by_hand(data.X, data.y, ALL[name], *pair)
        for pair in zip(path.alphas, path.coefs, strict=True)
    ]
    assert np.all(gaps <= path.dual_gaps + 1e-11) and path.dual_gaps.max() <= tol
    means = np.tensordot(data.X.mean(axis=0) + 1, path.coefs[-1], data.X.ndim - 1)
    np.testing.assert_allclose(path.intercepts[-1], data.y.mean(axis=0) - means, atol=1e-9)


@pytest.mark.parametrize(
    "cv", [KFold(3), ShuffleSplit(9, random_state=0), TimeSeriesSplit(3)], ids=repr
)
@pytest.mark.parametrize("n", [100, 900])
# A gap bounds the objective, so predictions agree to about its square root.
@pytest.mark.parametrize("tol", [1e-5, 1e-10])
def test_batched_folds_equal_separate_fits(cv, n, tol):
    data = ds.make_regression(
        ds.make_sparse_coef((8, 90), 3, per=1, random_state=0), n, snr=3, random_state=0
    )
    rng = np.random.default_rng(0)
    X, y, weights = data.X * rng.uniform(0.2, 5, (8, 90)) + 3, data.y, rng.uniform(0.5, 2, n)
    penalty, settings = (
        tr.Group(per=1, weights=rng.uniform(0.5, 2, 90)),
        PLAIN | {"standardize": True, "ridge": 0.01},
    )
    search = tr.TensorRegressionCV(penalty, alphas=[1.5, 0.7], cv=cv, tol=tol, **settings).fit(
        X, y, weights
    )
    for fold, (train, test) in enumerate(cv.split(X)):
        model = tr.TensorRegression(penalty, alpha=0.7, tol=1e-12, **settings).fit(
            X[train], y[train], weights[train]
        )
        wanted = np.average((model.predict(X[test]) - y[test]) ** 2, weights=weights[test])
        assert search.mse_path_[1, fold] == pytest.approx(wanted, rel=3 * tol**0.5)


def test_ranks_are_exact_after_float32_iterations():
    data = ds.make_regression(
        ds.make_tucker_coef((20, 20), 2, random_state=0), 500, snr=5, random_state=0
    )
    model = tr.TensorRegression(tr.Nuclear(rows=0)).fit(data.X, data.y)
    assert np.linalg.matrix_rank(model.coef_) == model.structure_.ranks <= 4


@pytest.mark.parametrize("response_axes", [0, 1])
def test_memory_stays_within_the_limit(response_axes):
    coef = ds.make_sparse_coef((40, 50, 8)[: 2 + response_axes], 3, per=1, random_state=0)
    data = ds.make_regression(coef, 800, response_axes, snr=3, random_state=0)
    model = tr.TensorRegressionCV(
        tr.Group(per=1), alphas=15, max_memory=2.5e7, debias=[0, 1], ridge=0, standardize=True
    )
    tracemalloc.start()
    model.fit(data.X, data.y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5e7


@pytest.fixture(params=["strict", "torch"])
def place(request):
    if request.param == "torch":
        return pytest.importorskip("torch").asarray
    return array_api_strict.asarray


@pytest.mark.parametrize("name", [*KINDS, "q=3", "q=inf", "sparse and low-rank"])
@pytest.mark.parametrize("n", [40, 3000])
def test_other_array_libraries(place, name, n):
    X, y = regression(n, int(name == "l1"))
    settings = {
        "alpha": 0.2,
        "standardize": True,
        "debias": 0.5,
        "smooth": {0: 0.1} if name == "l1" else None,
    }
    wanted = tr.TensorRegression(ALL[name], **settings).fit(X, y).predict(X)
    found = tr.TensorRegression(ALL[name], **settings).fit(place(X), place(y)).predict(place(X))
    assert type(found) is type(place(X))
    np.testing.assert_allclose(np.from_dlpack(found), wanted, atol=0.02 * wanted.std())


@pytest.mark.parametrize("classes", [2, 3])
def test_searches_in_other_array_libraries(place, classes):
    X, score = regression(400, shape=(8, 30), noise=3)
    y = np.digitize(score, np.quantile(score, np.arange(1, classes) / classes))
    model = tr.TensorClassifierCV(tr.Group(per=1), alphas=[0.1, 0.05], **PLAIN)
    np.testing.assert_allclose(
        model.fit(place(X), y).mse_path_, model.fit(X, y).mse_path_, rtol=1e-3
    )


@pytest.mark.parametrize("tol", [1e-4, 1e-9])
@pytest.mark.parametrize(
    ("penalty", "correlation", "eps"),
    [
        (tr.Group(per=(0, 1)), 0.5, 0.02),
        (tr.Group(per=(0, 1), weights=np.linspace(0.5, 2, 300).reshape(100, 3)), 0.95, 0.02),
        (tr.Group(per=0), 0.5, 1e-4),
    ],
)
def test_many_responses_are_solved_by_reweighting(penalty, correlation, eps, tol, monkeypatch):
    coef = ds.make_sparse_coef((100, 3, 300), 4, per=0, random_state=0)
    data = ds.make_regression(coef, 50, 1, snr=1, correlation=correlation, random_state=0)
    steps, step = [], VarianceSteps.step
    monkeypatch.setattr(VarianceSteps, "step", lambda self: steps.append(step(self)))
    path = tr.regularization_path(data.X, data.y, penalty, alphas=12, eps=eps, tol=tol)
    gaps = [
        gap_by_hand(data.X, data.y, penalty, *pair)
        for pair in zip(path.alphas, path.coefs, strict=True)
    ]
    assert steps and np.max(gaps) <= tol + 1e-11


def test_a_warm_start_from_far_larger_responses_ends():
    X, y = regression()
    model = tr.TensorRegression(alpha=1e3, warm_start=True).fit(X, 1e4 * y)
    wanted = tr.TensorRegression(alpha=0.1).fit(X, y).coef_
    np.testing.assert_allclose(model.set_params(alpha=0.1).fit(X, y).coef_, wanted, atol=0.02)
