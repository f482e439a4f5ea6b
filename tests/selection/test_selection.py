"""Debiasing, the pivotal alpha, the structure search and stability selection."""

import numpy as np
import pytest
from cases import ALL, regression

import tenreg as tr
from tenreg import datasets as ds
from tenreg.experiments.cells import Cell


def error(model, data):
    return np.linalg.norm(model.coef_ - data.coef) / np.linalg.norm(data.coef)


def sample(coef, n, **options):
    return ds.make_regression(coef, n, random_state=1, **{"snr": 3} | options)


@pytest.mark.parametrize(
    "name", ["l1", "fibers", "q=3", "hierarchical", "sparse group", "crossed groups"]
)
def test_debias_is_least_squares_on_the_support(name):
    X, y = regression(100)
    alpha = 0.3 * tr.alpha_max(X, y, ALL[name])
    full, half = (
        tr.TensorRegression(ALL[name], alpha=alpha, debias=d).fit(X, y) for d in (True, 0.5)
    )
    support = full.convex_coef_ != 0
    wanted = np.linalg.lstsq(np.column_stack([X[:, support], np.ones(100)]), y)[0]
    np.testing.assert_allclose([*full.coef_[support], full.intercept_], wanted, atol=1e-6)
    assert not full.coef_[~support].any()
    np.testing.assert_allclose(half.coef_, (full.coef_ + full.convex_coef_) / 2)


@pytest.mark.parametrize("seed", range(40))
def test_debias_with_a_rank_is_reduced_rank_regression(seed):
    X, y = regression(100, 1, shape=(8, 6), seed=seed)
    X, y = X - X.mean(axis=0), y - y.mean(axis=0)
    full = np.linalg.lstsq(X, y)[0]
    directions = np.linalg.svd(X @ full)[2][:2]
    model = tr.TensorRegression(tr.Nuclear(rows=0), alpha=0.2, debias=True, rank=2).fit(X, y)
    np.testing.assert_allclose(model.tensor_, full @ directions.T @ directions, atol=1e-5)


LOW_RANK = {
    "matrix": (ds.make_tucker_coef((12, 10), 2, random_state=0), tr.Nuclear(rows=0), 2),
    "slices": (
        ds.make_low_rank_slices_coef((8, 8, 4), 2, 1, random_state=0),
        tr.Nuclear(rows=0, cols=1),
        2,
    ),
    "tucker": (ds.make_tucker_coef((7, 6, 8), 2, random_state=0), tr.OverlappedNuclear(), 6),
    "cp": (ds.make_cp_coef((7, 6, 8), 3, random_state=0), tr.TensorNuclear(), 3),
    "pairwise": (ds.make_pairwise_coef((7, 8, 9), 1, random_state=0), tr.PairwiseNuclear(), 3),
}


@pytest.mark.parametrize("name", LOW_RANK)
def test_debias_finds_the_ranks(name):
    coef, penalty, total_rank = LOW_RANK[name]
    data = sample(coef, 500)
    alpha = 0.08 * tr.alpha_max(data.X, data.y, penalty)
    model = tr.TensorRegression(penalty, alpha=alpha, debias=True).fit(data.X, data.y)
    assert model.structure_.ranks.sum() == total_rank
    assert np.linalg.norm(model.coef_ - coef) < 0.8 * np.linalg.norm(model.convex_coef_ - coef)


@pytest.mark.parametrize("spread", [0, 1e-7, 1e-4])
def test_debias_is_stable_on_collinear_and_crowded_supports(spread):
    X, y = regression(40, shape=(12, 2))
    X[..., 1] = X[..., 0] + spread * np.random.default_rng(1).standard_normal((40, 12))
    for rows in (40, 20):
        model = tr.TensorRegression(tr.Group(per=0), alpha=0.05, debias=True).fit(
            X[:rows], y[:rows]
        )
        assert np.linalg.norm(model.coef_) < 1.5 * np.linalg.norm(model.convex_coef_)


@pytest.mark.parametrize("correlation", [0, 0.7])
def test_pivotal_estimates_the_noise_and_finds_the_slices(correlation):
    data = sample(
        ds.make_sparse_coef((6, 6, 10), 2, per=2, random_state=0), 500, correlation=correlation
    )
    model = tr.TensorRegression(tr.Group(per=2)).fit(data.X, data.y)
    assert model.sigma_ == pytest.approx(data.sigma, rel=0.1)
    assert np.all(model.structure_.support >= data.coef.any(axis=(0, 1)))
    assert model.structure_.support.sum() <= 4
    scaled = tr.TensorRegression(tr.Group(per=2)).fit(data.X, 1e3 * data.y, np.full(500, 7.0))
    assert scaled.alpha_ == pytest.approx(1e3 * model.alpha_, rel=1e-3)


@pytest.mark.parametrize("penalty", [tr.L1(), tr.Group(per=1), tr.Nuclear(rows=0)], ids=repr)
def test_pivotal_finds_weak_and_real_signals(penalty):
    weak = sample(np.random.default_rng(0).normal(size=(8, 8)), 400, snr=0.5)
    for data in weak, ds.load_weather_delay(), ds.load_covid_serology():
        assert (
            tr.TensorRegression(penalty, standardize=True).fit(data.X, data.y).score(data.X, data.y)
            > 0.05
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("coef", "kinds"),
    [
        (ds.make_sparse_coef((6, 5, 7), 5, random_state=0), [tr.L1()]),
        (ds.make_sparse_coef((6, 5, 7), 3, per=(0, 2), random_state=0), [tr.Group(per=(0, 2))]),
        (
            ds.make_cp_coef((6, 5, 7), 2, random_state=0),
            [tr.TensorNuclear(), tr.OverlappedNuclear()],
        ),
    ],
)
def test_the_search_finds_the_structure(coef, kinds):
    data = sample(coef, 300)
    model = tr.TensorRegressionCV().fit(data.X, data.y)
    assert model.penalty_ in kinds and error(model, data) < 0.17
    assert repr(model.penalty_) in model.summary() and "plain ridge: +" in model.summary()


@pytest.mark.slow
def test_a_near_tie_with_the_empty_model_is_not_worse_than_it():
    # In this draw, only the test for signal of no particular structure finds any.
    data = Cell("var_low_rank", 2000, 20, 10, 5, sigma=0.05, scale=1 / 500).simulate(2)
    model = tr.TensorRegressionCV(tr.Nuclear(rows=1, cols=2)).fit(data.X, data.y)
    assert error(model, data) <= 1


def test_a_list_of_penalties_is_compared_in_full():
    X, y = regression(80)
    settings = {"alphas": 10, "ridge": 0, "debias": False, "standardize": False}
    penalties = [tr.L1(), tr.Group(per=0), tr.Nuclear(rows=0)]
    alone = [
        tr.TensorRegressionCV(p, **settings).fit(X, y).mse_path_.mean(axis=1).min()
        for p in penalties
    ]
    together = tr.TensorRegressionCV(penalties, n_jobs=2, **settings).fit(X, y)
    np.testing.assert_allclose(together.cv_results_["mean_error"], alone)
    assert together.penalty_ == penalties[np.argmin(alone)]


def test_progress_goes_to_standard_error(capsys):
    tr.TensorRegressionCV(tr.L1(), verbose=True).fit(*regression())
    shown = capsys.readouterr()
    assert "Tuning" in shown.err and not shown.out
    tr.TensorRegressionCV(tr.L1()).fit(*regression())
    assert not capsys.readouterr().err


@pytest.mark.parametrize("classify", [False, True])
def test_stability_selection(classify):
    data = sample(ds.make_sparse_coef((4, 12), 2, per=1, random_state=0), 300)
    y = np.where(data.y > 0, "up", "down") if classify else data.y
    found = tr.stability_selection(data.X, y, tr.Group(per=1), n_subsamples=40)
    assert sorted(found.selected()) == np.flatnonzero(data.coef.any(axis=0)).tolist()
    assert np.median(found.frequencies) < 0.3
    small = tr.stability_selection(
        data.X, y, tr.Group(per=1), n_subsamples=40, alpha=found.alpha, max_memory=5e5
    )
    np.testing.assert_allclose(small.frequencies, found.frequencies, atol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("active", [1, 2])
def test_a_debiased_search_keeps_the_blocks_that_its_folds_found(active):
    """Noise lengthens a fold's gradient, so blocks enter there at a larger alpha."""
    for seed in range(16):
        coef = ds.make_sparse_coef((100, 6), active, per=1, random_state=seed)
        data = ds.make_regression(coef, 300 * active, snr=10, random_state=seed)
        model = tr.TensorRegressionCV(
            tr.Group(per=1), alphas=8, eps=0.05, ridge=0, debias=True, standardize=False
        )
        assert np.linalg.norm(model.fit(data.X, data.y).coef_ - coef) < 0.3 * np.linalg.norm(coef)
