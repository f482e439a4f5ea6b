"""The default search: averaging, the learned prior, and data as it really comes."""

import numpy as np
import pytest
from cases import regression
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_info, threadpool_limits

import tenreg as tr
from tenreg import datasets as ds
from tenreg.selection import parallel
from tenreg.selection.candidates.learned_prior import _Evidence
from tenreg.selection.walk import walk


def three_entries(n=100, seed=0, new=1000):
    """Return X, the signal and y, with R² 0.75. The last `new` rows are for testing."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n + new, 6, 5))
    return X, X[:, 1, :3].sum(axis=1), X[:, 1, :3].sum(axis=1) + rng.standard_normal(n + new)


def smooth_truth(n, seed=0):
    rng, grid = np.random.default_rng(seed), np.linspace(0, 1, 40)
    coef = np.column_stack([np.sin(5 * grid), np.cos(7 * grid), 0 * grid])
    X = rng.standard_normal((n, 40, 3))
    signal = np.tensordot(X, coef, 2) / np.linalg.norm(coef)
    return X, signal, signal + 0.5 * rng.standard_normal(n)


def test_the_model_is_the_weighted_average_of_its_members(monkeypatch):
    from tenreg.models.tensor import searched

    seen, average = [], searched.average
    monkeypatch.setattr(searched, "average", lambda *given: seen.append(given) or average(*given))
    X, y = regression(40, noise=3)
    model = tr.TensorRegressionCV().fit(X, y)
    members, data = seen[0][:2]
    assert len(members) > 1 and model.members_["weight"].sum() == pytest.approx(1)
    fits = [(w, curve.candidate.fit(data, curve.best.setting)) for curve, w in members]
    wanted = sum(w * (np.tensordot(X, fit.coef, 3) + fit.free[0]) for w, fit in fits)
    np.testing.assert_allclose(model.predict(X), wanted, atol=0.01 * y.std())
    assert model.penalty_ == model.best_estimator_.penalty and "averages" in model.summary()
    single = tr.TensorRegressionCV(average=False).fit(X, y)
    np.testing.assert_array_equal(single.coef_, single.best_estimator_.coef_)


def test_a_clear_winner_stands_alone_with_its_zeros():
    coef = ds.make_sparse_coef((8, 8, 8), 5, random_state=0)
    data = ds.make_regression(coef, 200, snr=5, random_state=0)
    model = tr.TensorRegressionCV().fit(data.X, data.y)
    assert model.members_["candidate"].tolist() == ["L1()"]
    assert np.count_nonzero(model.coef_) <= 12
    np.testing.assert_array_equal(model.coef_, model.best_estimator_.coef_)


def test_on_noise_the_average_is_small_and_the_single_fit_empty():
    sizes, empty = [], 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X, y = rng.standard_normal((560, 4, 3)), rng.standard_normal(60)
        model = tr.TensorRegressionCV().fit(X[:60], y)
        sizes.append(model.predict(X[60:]).var())
        empty += not model.best_estimator_.coef_.any()
    assert np.mean(sizes) < 0.03 and empty >= 11


@pytest.mark.parametrize("classify", [False, True])
def test_ridge_folds_equal_scikit_learn(classify):
    X, y = regression(30, shape=(50,), noise=3)
    y, cv = np.digitize(y, np.quantile(y, [0.3, 0.7])) if classify else y, KFold(3)
    search = tr.TensorClassifierCV if classify else tr.TensorRegressionCV
    model = search(None, standardize=False, cv=cv).fit(X, y)
    for at in (3, 6):
        for fold, (train, test) in enumerate(cv.split(X)):
            alpha = model.alphas_[at] * len(train)
            if classify:
                peer = LogisticRegression(alpha=alpha, tol=1e-10).fit(X[train], y[train])
                wanted = log_loss(y[test], peer.predict_proba(X[test]), labels=range(3))
            else:
                wanted = np.mean(
                    (Ridge(alpha).fit(X[train], y[train]).predict(X[test]) - y[test]) ** 2
                )
            assert model.mse_path_[at, fold] == pytest.approx(
                wanted, rel=0.02 if classify else 1e-8
            )


def test_ridge_tries_the_alphas_it_is_given():
    X, y = regression(shape=(5,))
    model = tr.TensorRegressionCV(None, alphas=[3.0, 2.0, 1.0], standardize=False).fit(X, y)
    assert model.alphas_.tolist() == [3.0, 2.0, 1.0]
    np.testing.assert_allclose(model.coef_, Ridge(40 * model.alpha_).fit(X, y).coef_)


@pytest.mark.parametrize("shape", [(7,), (6, 5), (4, 1, 3)])
def test_the_gradient_of_the_evidence(shape):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((np.prod(shape), 15))
    evidence = _Evidence(X / np.linalg.norm(X), rng.standard_normal((15, 2)), shape)
    point = 0.3 * rng.standard_normal(len(evidence.units))
    wanted = approx_fprime(point, lambda at: evidence(at)[0], 1e-7)
    np.testing.assert_allclose(evidence(point)[1], wanted, atol=1e-4)


@pytest.mark.parametrize("extra", ["", "classes", "weights", "confounders", "mask", "missing"])
def test_the_learned_prior_finds_a_smooth_axis(extra):
    X, signal, y = smooth_truth(1080)
    rng, fit, new = np.random.default_rng(1), {}, {}
    model = tr.TensorClassifierCV() if extra == "classes" else tr.TensorRegressionCV()
    if extra == "classes":
        y = y > 0
    elif extra == "weights":
        y[:10], fit["sample_weight"] = -y[:10], np.r_[np.zeros(10), rng.uniform(1, 2, 70)]
    elif extra == "confounders":
        age = rng.standard_normal(1080)
        X, y = X + age[:, None, None], y + 5 * age
        fit["confounders"], new["confounders"], signal = age[:80], age[80:], signal + 5 * age
    elif extra == "mask":
        model.mask = np.arange(120).reshape(40, 3) % 3 < 2
        X[..., 2] = np.nan
    elif extra == "missing":
        y = np.column_stack([y, y + 0.5 * rng.standard_normal(1080)])
        y[:80:4, 1] = np.nan
    model.fit(X[:80], y[:80], **fit)
    assert model.members_["candidate"][0].startswith("learned prior")
    if extra == "classes":
        assert np.corrcoef(model.decision_function(X[80:]), signal[80:])[0, 1] > 0.8
    else:
        ridge = clone(model).set_params(penalty=None).fit(X[:80], y[:80], **fit)
        ours, plain = (
            np.mean((m.predict(X[80:], **new).T - signal[80:]) ** 2) for m in (model, ridge)
        )
        assert ours < 0.6 * plain


def test_sparse_and_dense_input_give_the_same_average():
    X, y = regression(60, shape=(30,), noise=3)
    X *= X > 0.5
    found, wanted = (tr.TensorRegressionCV().fit(own, y).coef_ for own in (sparse.csr_array(X), X))
    np.testing.assert_allclose(found, wanted, atol=0.02 * np.abs(wanted).max())


@pytest.mark.parametrize("settings", [{}, {"average": False}, {"penalty": tr.L1()}], ids=str)
def test_a_baseline_does_not_hide_a_band(settings):
    rng, grid = np.random.default_rng(5), np.linspace(0, 1, 60)
    amount = rng.standard_normal(1050)
    X = rng.standard_normal((1050, 1)) + 0.5 * rng.standard_normal((1050, 1)) * grid
    X += 0.1 * amount[:, None] * np.exp(-(((grid - 0.6) / 0.08) ** 2))
    X += 0.003 * rng.standard_normal(X.shape)
    y = amount + 0.5 * rng.standard_normal(1050)
    peer = RidgeCV(np.logspace(-8, 4, 40)).fit(X[:50], y[:50]).score(X[50:], y[50:])
    assert tr.TensorRegressionCV(**settings).fit(X[:50], y[:50]).score(X[50:], y[50:]) > peer - 0.1


def test_a_walk_ends_after_a_rise_but_not_on_a_plateau():
    errors = [5, 5, 5, 5, 2, 3, 4, 1]
    assert len(list(walk(errors, float, patience=2))) == 3
    assert len(list(walk(errors, float, patience=2, is_early=lambda error, _: error == 5))) == 7
    # The best so far is the minimum, although the error was still falling there.
    assert len(list(walk(errors, float, patience=2, is_early=lambda e, best: e == best))) == 7
    assert len(list(walk(errors, float, patience=2, required=8))) == 8


@pytest.mark.slow
@pytest.mark.parametrize("model", [tr.TensorRegressionCV(), tr.TensorRegression(debias=True)])
@pytest.mark.parametrize("has_signal", [True, False])
def test_the_unit_of_one_response_does_not_harm_another(model, has_signal):
    X, signal, y = three_entries()
    other = has_signal * X[:, 5, :3].sum(axis=1) + np.random.default_rng(1).standard_normal(1100)
    for unit in (10, 1e4):
        model.fit(X[:100], np.column_stack([y, unit * other])[:100])
        assert np.mean((model.predict(X[100:])[:, 0] - signal[100:]) ** 2) < 0.15 * signal.var()


@pytest.mark.parametrize("penalty", [tr.L1(), tr.Group(per=0)], ids=repr)
def test_the_unit_of_a_slice_does_not_harm_the_pivotal_alpha(penalty):
    X, _, y = three_entries()
    X[:, 5] *= 30
    assert tr.TensorRegression(penalty).fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.5
    found = tr.stability_selection(X[:100], y[:100], tr.Group(per=0), n_subsamples=20)
    assert found.selected() == [1]


@pytest.mark.parametrize("model", [tr.TensorRegressionCV(), tr.TensorRegression(debias=True)])
def test_gross_values_are_left_out_and_named(model):
    X, _, y = three_entries()
    y[3], X[17, 1, 0], X[40] = 100, 999, -9999
    assert model.fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.68
    assert model.outliers_.tolist() == [3, 17, 40] and "rows 3, 17, 40" in model.summary()
    if hasattr(model, "best_params_"):
        again = tr.TensorRegression(**model.best_params_).fit(X[:100], y[:100])
        np.testing.assert_allclose(again.predict(X), model.best_estimator_.predict(X), atol=0.05)


def test_a_gross_value_does_not_ruin_a_classifier():
    X, _, y = three_entries()
    X[17, 1, 0] = -999 * np.sign(y[17])
    model = tr.TensorClassifierCV().fit(X[:100], y[:100] > 0)
    assert model.outliers_.tolist() == [17] and model.score(X[100:], y[100:] > 0) > 0.78


def test_what_is_rare_but_right_is_not_left_out():
    X, _, y = three_entries(new=0)
    rng, site = np.random.default_rng(0), (np.arange(100) < 3).astype(float)
    for covariates, responses, extra in [
        (X, y + 500 * site, {"confounders": site}),
        (rng.random(X.shape) < 0.02, y, {}),
        (np.exp(X), y, {}),
        (X * np.geomspace(1e-4, 1e4, 5), y, {}),
    ]:
        assert not len(tr.TensorRegression().fit(covariates, responses, **extra).outliers_)
    X[:3, 0, 0] = 500
    assert not len(tr.TensorClassifier().fit(X, site).outliers_)
    assert not len(tr.TensorRegression(alpha=0.1).fit(X, y).outliers_)


def reported_r2(model):
    return 1 - model.members_["mean_error"].min() / model.empty_error_


def test_samples_in_time_order_get_contiguous_folds():
    found = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X, y = (lfilter([1], [1, -0.95], rng.standard_normal(s), axis=0) for s in ((200, 30), 200))
        model = tr.TensorRegressionCV().fit(X, y)
        assert "contiguous" in model.summary()
        found.append(reported_r2(model))
    assert np.mean(found) < 0.2


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("groups", [None, np.arange(90) // 2])
def test_repeated_samples_share_a_fold(noise, groups):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((30, 6, 5)), rng.standard_normal(30)
    y = np.tile(y, 3) + noise * rng.standard_normal(90)
    model = tr.TensorRegressionCV().fit(np.tile(X, (3, 1, 1)), y, groups=groups)
    assert reported_r2(model) < 0.3 and "60 samples repeat" in model.summary()


@pytest.mark.parametrize("kind", ["y", "classes", "curved", "one of two", "factorial"])
@pytest.mark.parametrize("seed", range(3))
def test_a_sorted_file_is_not_taken_for_a_time_series(kind, seed):
    rng = np.random.default_rng(seed)
    y = np.sort(rng.standard_normal(120))
    X = rng.standard_normal((120, 12)) + (y**2 if kind == "curved" else y)[:, None]
    if kind == "factorial":
        X = rng.choice([-1.0, 1.0], (120, 4))
    search = tr.TensorClassifierCV if kind == "classes" else tr.TensorRegressionCV
    y = {"classes": np.digitize(y, [-0.5, 0.5]), "one of two": np.c_[X[:, 0] / 2, y]}.get(kind, y)
    if kind == "classes":
        X = rng.standard_normal((120, 12)) + (y == 1)[:, None]
    assert not any("fold" in note for note in search(None).fit(X, y).notes_)


@pytest.mark.parametrize("search", [tr.TensorRegressionCV, tr.TensorClassifierCV])
@pytest.mark.parametrize("count", [2, 3])
def test_the_default_folds_adapt_to_few_groups(search, count):
    X, _, y = three_entries(new=0)
    model = search().fit(X, 1.0 * (y > 0), groups=np.arange(100) % count)
    assert model.mse_path_.shape[1] == count and model.coef_.any()


def test_a_constant_y_is_certified():
    model = tr.TensorRegressionCV().fit(regression()[0], np.ones(40))
    assert model.converged_ and not model.coef_.any() and model.intercept_ == pytest.approx(1)


def test_a_response_seen_once_is_predicted_by_that_value():
    X, y = regression(50, 1)
    y[1:, 0] = np.nan
    model = tr.TensorRegressionCV().fit(X, y)
    np.testing.assert_allclose(model.predict(X)[:, 0], y[0, 0], atol=0.02)
    assert np.corrcoef(model.predict(X)[:, 1], y[:, 1])[0, 1] > 0.9


@pytest.mark.parametrize("n", [2000, 20_000])
@pytest.mark.slow
def test_with_many_samples_the_structure_is_still_found(n):
    X, _, y = three_entries(n, new=0)
    model = tr.TensorRegressionCV().fit(X, y + 5 * X[:, 4, 4])
    found = model.best_estimator_.coef_
    assert found[1, :3].all() and np.count_nonzero(found) <= 10


@pytest.mark.parametrize("repeats", [1, 4])
def test_grades_in_blocks_are_never_held_out_whole(repeats):
    """Each patient gives `repeats` neighbouring samples, and the file is grouped by grade."""
    rng, y = np.random.default_rng(0), np.repeat([2.0, 0, 4, 1, 3], 40)
    patients = rng.standard_normal((200 // repeats, 10)).repeat(repeats, axis=0)
    X = y[:, None] + patients + 0.3 * rng.standard_normal((200, 10))
    model = tr.TensorRegressionCV().fit(X, y)
    assert model.empty_error_ < 1.05 * y.var() and bool(model.notes_) == (repeats > 1)


@pytest.mark.filterwarnings("error")
def test_a_rare_grade_is_not_called_a_class():
    rng, y = np.random.default_rng(0), np.repeat([2.0, 0, 4, 1], [60, 60, 1, 60])
    X = y[:, None] + rng.standard_normal((len(y), 10)).cumsum(axis=0)
    assert "contiguous" in tr.TensorRegressionCV().fit(X, y).notes_[0]


def test_a_small_search_holds_blas_to_one_thread_and_lets_go():
    def threads():
        return {own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"}

    class Watched(tr.TensorRegressionCV):
        def _store_best(self, *arguments):
            self.seen = threads()
            return super()._store_best(*arguments)

    X = np.random.default_rng(0).standard_normal((40, 5))
    with threadpool_limits(2):
        before = threads()
        assert Watched().fit(X, X[:, 0] + X[:, 1]).seen == {1} and threads() == before


def test_the_serology_data_which_is_grouped_by_grade_has_signal():
    data = ds.load_covid_serology()
    model = tr.TensorRegressionCV().fit(data.X, data.y)
    assert reported_r2(model) > 0.1 and model.best_estimator_.coef_.any()


@pytest.mark.slow
def test_idle_cores_are_used_and_change_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((120, 12, 14)).cumsum(axis=2)
    y = X[:, 2].sum(axis=1) + 20 * rng.standard_normal(120)
    pools, on_threads = [], parallel._on_threads
    monkeypatch.setattr(parallel, "_on_threads", lambda *a: pools.append(a[2]) or on_threads(*a))
    monkeypatch.setattr("tenreg.numerics.cores.core_count", lambda: 2)
    alone = tr.TensorRegressionCV(n_jobs=1).fit(X, y).coef_
    assert not pools
    first, second = (tr.TensorRegressionCV().fit(X, y).coef_ for _ in range(2))
    assert set(pools) == {2}
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(first, alone, atol=1e-3 * np.abs(alone).max())
