"""Named axes, confounders, missing responses, scaling and class labels."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cases import KINDS, SHAPE, regression
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tenreg as tr
from tenreg.selection.folds import make_folds

PLAIN = {"ridge": 0, "debias": False, "standardize": False}


@pytest.fixture
def labelled():
    X, y = regression(60, 1, shape=(3, 4, 2))
    samples = [f"s{i}" for i in range(60)]
    X = xr.DataArray(X, {"subject": samples, "channel": list("abc"), "time": [0, 10, 20, 30]})
    return X, xr.DataArray(y, {"subject": samples, "time": [1, 2]})


def test_penalties_take_names(labelled):
    X, y = labelled
    named = tr.TensorRegression(tr.Group(per=("channel", "time_out")), alpha=0.3).fit(X, y)
    plain = tr.TensorRegression(tr.Group(per=(0, 2)), alpha=0.3).fit(X.values, y.values)
    np.testing.assert_array_equal(named.coef_, plain.coef_)
    assert named.labelled_coef().sel(channel="b", time=20, time_out=2) == plain.coef_[1, 2, 1]
    assert "channel x time_out" in named.summary() and "(a, 1)" in named.summary()
    with pytest.raises(ValueError, match="no axis 'sensor'"):
        tr.TensorRegression(tr.Group(per="sensor")).fit(X, y)


def test_axes_and_labels_align_by_name(labelled):
    X, y = labelled
    model = tr.TensorRegression(alpha=0.1).fit(X, y)
    shuffled = X.transpose("time", "subject", "channel").isel(channel=[2, 0, 1])
    xr.testing.assert_allclose(model.predict(shuffled), model.predict(X))
    assert model.predict(X).dims == y.dims and model.predict(X).subject.equals(y.subject)
    assert model.score(shuffled, y[::-1, ::-1].T) == pytest.approx(model.score(X.values, y.values))
    again = tr.TensorRegression(alpha=0.1).fit(X.transpose(..., "subject"), y[::-1])
    np.testing.assert_allclose(again.coef_, model.coef_)
    with pytest.raises(ValueError, match=r"missing \['c'\], unexpected \['z'\]"):
        model.predict(X.assign_coords(channel=list("abz")))


def test_data_frames(labelled):
    X, y = labelled
    frame, target = X.stack(column=("channel", "time")).to_pandas(), y.to_pandas()
    model = tr.TensorRegression(tr.Group(per="channel"), alpha=0.3).fit(frame, target)
    predicted = model.predict(frame.iloc[:, ::-1])
    wanted = tr.TensorRegression(tr.Group(per="channel"), alpha=0.3).fit(X, y).predict(X)
    pd.testing.assert_frame_equal(predicted, wanted.to_pandas())
    with pytest.raises(ValueError, match="different orders"):
        model.fit(frame, target[::-1])


def test_plain_columns_align_by_name():
    X, y = regression(shape=(4,))
    frame = pd.DataFrame(X, columns=list("wxyz"))
    model = tr.TensorRegression(alpha=0.1).fit(frame, y)
    np.testing.assert_allclose(model.predict(frame[list("zxwy")]), model.predict(X))
    assert model.feature_names_in_.tolist() == list("wxyz")


def test_confounders_with_categories():
    X, y = regression(90)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(50, 9, 90), "site": rng.choice(list("pqr"), 90)})
    before = tr.TensorRegression(alpha=0.1, tol=1e-10).fit(X, y, confounders=table)
    y = y + 0.5 * table.age + 3 * (table.site == "r")
    after = tr.TensorRegression(alpha=0.1, tol=1e-10).fit(X, y, confounders=table)
    assert after.confounder_names_ == ["age", "site=q", "site=r"]
    np.testing.assert_allclose(after.coef_, before.coef_, atol=1e-7)
    np.testing.assert_allclose(
        after.confounder_coef_ - before.confounder_coef_, [0.5, 0, 3], atol=1e-7
    )
    assert after.score(X, y, confounders=table[["site", "age"]]) > 0.95
    with pytest.raises(ValueError, match="fitted with confounders"):
        after.predict(X)
    with pytest.raises(ValueError, match="not seen in fitting: 'new'"):
        after.predict(X, table.assign(site="new"))


def test_flat_columns_from_a_pipeline():
    X, y = regression()
    age = np.random.default_rng(0).normal(50, 9, (40, 1))
    flat = np.hstack([X.reshape(40, -1), age])
    model = tr.TensorRegression(
        tr.Group(per=1), alpha=0.2, sample_shape=X.shape[1:], unpenalized=[0]
    )
    columns = ColumnTransformer([("age", StandardScaler(), [24])], remainder="passthrough")
    direct = tr.TensorRegression(tr.Group(per=1), alpha=0.2).fit(X, y, confounders=age)
    np.testing.assert_allclose(
        make_pipeline(columns, model).fit(flat, y).predict(flat), direct.predict(X, age)
    )


def test_missing_responses_leave_the_scores():
    X, y = regression(60, 1)
    y[::4, 0] = y[1::5, 1] = np.nan
    search = tr.TensorRegressionCV(tr.L1(), alphas=[0.1], cv=KFold(3), tol=1e-10, **PLAIN).fit(X, y)
    train, test = next(KFold(3).split(X))
    model = tr.TensorRegression(alpha=0.1, tol=1e-10).fit(X[train], y[train])
    predicted = model.predict(X[test])
    assert search.mse_path_[0, 0] == pytest.approx(np.nanmean((predicted - y[test]) ** 2))
    seen = ~np.isnan(y[test])
    each = [r2_score(y[test][seen[:, k], k], predicted[seen[:, k], k]) for k in (0, 1)]
    assert model.score(X[test], y[test]) == pytest.approx(np.mean(each))


def test_scale_per_variable():
    X, y = regression()
    X *= np.array([1, 10, 100, 1000])[:, None]
    scales = np.sqrt(X.var(axis=0).mean(axis=(0, 2)))[:, None]
    model = tr.TensorRegression(alpha=0.1, scale_per=1, tol=1e-12).fit(X, y)
    by_hand = tr.TensorRegression(alpha=0.1, tol=1e-12).fit(X / scales, y)
    np.testing.assert_allclose(model.coef_ * scales, by_hand.coef_, atol=1e-8)


def test_standardizing_keeps_the_rank():
    X, y = regression(200, shape=(6, 5))
    X *= np.random.default_rng(0).uniform(0.5, 5, (6, 5))
    model = tr.TensorRegression(tr.Nuclear(rows=0), alpha=1.5, standardize=True).fit(X, y)
    assert 0 < np.linalg.matrix_rank(model.coef_) == model.structure_.ranks < 5


@pytest.mark.parametrize("smooth", [{0: "auto"}, [None, {0: 30.0}]])
def test_search_finds_smoothness(smooth):
    rng = np.random.default_rng(0)
    X, coef = rng.standard_normal((50, 80)), np.sin(np.linspace(0, 5, 80))
    model = tr.TensorRegressionCV(None, smooth=smooth).fit(X, X @ coef + rng.standard_normal(50))
    assert model.best_params_["smooth"][0] > 0 and np.corrcoef(model.coef_, coef)[0, 1] > 0.95


@pytest.mark.parametrize("penalty", KINDS.values(), ids=KINDS)
def test_masked_covariates_have_no_coefficients(penalty):
    (X, y), mask = regression(), np.ones(SHAPE, dtype=bool)
    mask[0, 1, 0] = mask[:, 3] = False
    settings = {"alpha": 0.05, "smooth": {1: 0.1}}
    model = tr.TensorRegression(penalty, mask=mask, **settings).fit(np.where(mask, X, np.nan), y)
    zeroed = tr.TensorRegression(penalty, **settings).fit(X * mask, y)
    assert zeroed.coef_[~mask].any() and not model.coef_[~mask].any()
    np.testing.assert_allclose(model.convex_coef_, zeroed.coef_, atol=0.01)
    np.testing.assert_allclose(np.tensordot(X, model.coef_, 3) + model.intercept_, model.predict(X))


@pytest.mark.parametrize("classify", [False, True])
def test_all_features_at_once_with_the_automatic_search(classify):
    X, y = regression(120, 0 if classify else 1, shape=(4, 3) if classify else (4, 3, 2))
    mask, age = np.arange(12).reshape(4, 3) != 5, np.random.default_rng(0).normal(size=120)
    X[:, ~mask] = np.nan
    if classify:
        y = np.where(y > np.median(y), "high", "low")
    else:
        y[::7, 0] = np.nan
    model = (tr.TensorClassifierCV if classify else tr.TensorRegressionCV)(
        mask=mask, smooth={0: 0.01}, scale_per=1
    )
    model.fit(X[:90], y[:90], groups=np.arange(90) // 3, confounders=age[:90])
    assert model.score(X[90:], y[90:], confounders=age[90:]) > 0.65


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3}])
def test_classifier_equals_scikit_learn(classes, class_weight):
    X, score = regression(100, shape=(6,), noise=2)
    y = np.digitize(score, np.quantile(score, [0.3, 0.5, 0.9][: classes - 1]))
    ours = tr.TensorClassifier(None, ridge=0.1, class_weight=class_weight).fit(X, y)
    total = 100 + 2 * np.sum(y == 0) * isinstance(class_weight, dict)
    theirs = LogisticRegression(alpha=0.1 * total, class_weight=class_weight, tol=1e-10).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("penalty", KINDS.values(), ids=KINDS)
def test_separable_classes_stay_finite(penalty):
    X, _ = regression(30)
    y = X[:, 0, 0, 0] > np.median(X[:, 0, 0, 0])
    X[:, 0, 0, 0] += 6 * y
    for model in (
        tr.TensorClassifier(penalty, debias=True),
        tr.TensorClassifierCV(penalty, alphas=10),
    ):
        assert np.abs(model.fit(X, y).coef_).max() < 1e3 and model.score(X, y) > 0.9


@pytest.mark.parametrize("classes", [2, 3])
def test_debiasing_leaves_a_separating_fit_alone(classes):
    X, _ = regression(30)
    y = np.arange(30) % classes
    X[:, 0, 0, 0] += 12 * y
    plain, debiased = (tr.TensorClassifier(alpha=0.1, debias=on).fit(X, y) for on in (False, True))
    assert plain.score(X, y) == 1
    np.testing.assert_allclose(debiased.predict_proba(X), plain.predict_proba(X), atol=1e-6)


def test_folds_respect_classes_and_groups():
    groups, classes = np.arange(60) // 3, (np.arange(60) >= 45).astype(int)
    for train, test in make_folds("auto", classes, np.ones(60), groups, 0, stratify=True):
        assert not set(groups[train]) & set(groups[test]) and np.sum(test >= 45) == 3
