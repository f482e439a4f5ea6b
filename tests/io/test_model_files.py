"""Saved models come back whole, and files that cannot be trusted are refused."""

import json
import zipfile
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, RepeatedKFold

import tenreg as tr
from tenreg.io import load_with_metadata
from tenreg.io._model_classes import ESTIMATORS, RECORDS, class_of

RNG = np.random.default_rng(0)
X = RNG.standard_normal((40, 3, 4, 2))
y = 2 * X[:, 0, 1, 0] - X[:, 2, 1, 1] + 0.1 * RNG.standard_normal(40)
SERIES = RNG.standard_normal((60, 3)).cumsum(axis=0) * 0.1 + RNG.standard_normal((60, 3))
FIXTURES = Path(__file__).parent.parent / "fixtures"
QUICK = {"alphas": 4, "eps": 0.05, "ridge": 0.0, "debias": False, "standardize": False}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tenreg"


def assert_same(a, b):
    assert type(a) is type(b)
    if isinstance(a, dict):
        assert_same(list(a.items()), list(b.items()))
    elif isinstance(a, list | tuple):
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    elif is_dataclass(a):
        assert_same(*([getattr(one, field.name) for field in fields(a)] for one in (a, b)))
    elif isinstance(a, pd.DataFrame):
        pd.testing.assert_frame_equal(a, b, check_exact=True)
    elif isinstance(a, pd.Series):
        pd.testing.assert_series_equal(a, b, check_exact=True)
    elif isinstance(a, KFold):
        assert repr(a) == repr(b)
    else:
        np.testing.assert_array_equal(a, b, strict=True)


def reloaded(model, path):
    tr.save(model, path)
    back = tr.load(path)
    assert type(back) is type(model)
    assert_same(
        *({k: v for k, v in sorted(vars(m).items()) if k != "_restart"} for m in (model, back))
    )
    assert back.summary() == model.summary()
    return back


@pytest.mark.parametrize(
    "penalty",
    [
        None,
        tr.L1(weights=np.arange(24.0).reshape(3, 4, 2)),
        tr.Group(per=(0, 1), q=np.inf),
        tr.Nuclear(rows=0, cols=1),
        tr.OverlappedNuclear(),
        tr.TensorNuclear(),
        tr.PairwiseNuclear(weights="balanced"),
        tr.Hierarchical(along=1),
        0.5 * tr.L1() + tr.Group(per=1),
    ],
    ids=lambda penalty: type(penalty).__name__,
)
def test_every_penalty_comes_back(penalty, path):
    model = tr.TensorRegression(penalty, alpha=0.2, tol=1e-2).fit(X, y)
    np.testing.assert_array_equal(reloaded(model, path).predict(X), model.predict(X))


def test_a_search_comes_back_with_labels_and_confounders(path):
    days = pd.date_range("2024-03-30", periods=3, tz="Europe/Paris")
    columns = pd.MultiIndex.from_product([days, list("abcd"), [0.5, 2]], names=["day", "v", "w"])
    frame = pd.DataFrame(X.reshape(40, -1), columns=columns)
    extra = pd.DataFrame({"age": np.arange(40.0), "site": ["north", "south"] * 20})
    penalties = [tr.L1() + 2 * tr.Group(per="v"), tr.Group(per="day")]
    model = tr.TensorRegressionCV(penalties, cv=KFold(3), smooth={"day": 0.1}, **QUICK)
    back = reloaded(model.fit(frame, y, confounders=extra), path)
    assert_same(back.predict(frame.iloc[:, ::-1], extra), model.predict(frame, extra))
    assert_same(clone(back).fit(frame, y, confounders=extra).coef_, model.coef_)


@pytest.mark.parametrize(
    "model",
    [
        tr.TensorClassifier(alpha=0.05, class_weight={"low": 2}, mask=X[0] > -1),
        tr.TensorClassifierCV(tr.L1(), cv=2, **QUICK),
    ],
)
def test_classifiers_come_back(model, path):
    model.fit(X, np.array(["low", "mid", "high"], dtype=object)[np.digitize(y, [-1, 1])])
    back = reloaded(model, path)
    assert_same(back.predict_proba(X), model.predict_proba(X))
    assert_same(back.predict(X), model.predict(X))


def test_long_table_model_comes_back(path):
    cells = [list("abcde"), pd.date_range("2020", periods=4), [10, 20]]
    table = pd.MultiIndex.from_product(cells, names=["who", "when", 7]).to_frame(index=False)
    model = tr.PairwiseRegression(0.01, pair_weights={("who", 7): np.inf}).fit(table, y)
    assert_same(reloaded(model, path).predict(table), model.predict(table))


@pytest.mark.parametrize(
    "index",
    [
        None,
        pd.date_range("2000", periods=60, freq="QS", name="date"),
        pd.date_range("2000", periods=60, freq="h", tz="Asia/Tokyo"),
        pd.date_range("2000-01-15", periods=60, freq=pd.DateOffset(months=1)),
        pd.bdate_range("2000", periods=60, freq="C", holidays=["2000-01-05"]),
        pd.period_range("2000", periods=60, freq="M"),
    ],
)
def test_autoregression_comes_back(index, path):
    series = SERIES if index is None else pd.DataFrame(SERIES, index, list("abc"))
    model = tr.SparseVAR([1, 2], ["pairs", tr.L1()], alpha=0.05).fit(series)
    back = reloaded(model, path)
    assert_same(back.forecast(3), model.forecast(3))
    assert_same(back.forecast_interval(3), model.forecast_interval(3))


def test_settings_that_cannot_be_stored_are_replaced_with_a_warning(path):
    folds = RepeatedKFold(n_splits=2, n_repeats=1, random_state=0)
    model = tr.TensorRegressionCV(tr.L1(), cv=folds, **QUICK).fit(X, y)
    with pytest.warns(UserWarning, match="RepeatedKFold cannot be saved"):
        tr.save(model, path)
    assert tr.load(path).cv == 5
    assert_same(tr.load(path).predict(X), model.predict(X))


def test_a_refused_model_leaves_the_old_file(path):
    class Own(tr.L1):
        pass

    path.write_text("old")
    with pytest.raises(ValueError, match="cannot hold a Own"):
        tr.save(tr.TensorRegression(Own(), alpha=0.1).fit(X, y), path)
    with pytest.raises(NotFittedError):
        tr.save(tr.TensorRegression(), path)
    assert path.read_text() == "old"


@pytest.fixture
def saved(path):
    model = tr.TensorRegression(alpha=0.1).fit(X, y)
    tr.save(model, path)
    return model


def test_damage_is_refused_or_harmless(saved, path):
    whole, rng, refused = path.read_bytes(), np.random.default_rng(1), 0
    for trial in range(300):
        content, at = bytearray(whole), rng.integers(len(whole))
        content[at] ^= rng.integers(1, 256)
        path.write_bytes(content if trial % 5 else whole[:at])
        try:
            back = tr.load(path)
        except ValueError as error:
            assert str(error).startswith(str(path)) and "\n" not in str(error)
            refused += 1
        else:
            assert_same(back.predict(X), saved.predict(X))
    assert refused > 200


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 5', '"version": 6', "model format 6.*upgrade tenreg"),
        ('"version": 5', '"version": "5"', "damaged"),
        ('"tensor-regression"', '"os:system"', "unknown class 'os:system'"),
        ('"l1"', '"builtins:eval"', "unknown class"),
        ('"tuple"', '"pickle"', "unknown kind 'pickle'"),
        ('"n_iter_"', '"__class__"', "not a fitted result"),
        ('"tensor_"', '"other_"', "damaged"),
    ],
)
def test_edited_files_are_refused(saved, path, old, new, message):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["model.json"] = members["model.json"].decode().replace(old, new)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    with pytest.raises(ValueError, match=message):
        tr.load(path)


def places(node):
    """Yield every container in a JSON document with each of its keys."""
    for key in range(len(node)) if isinstance(node, list) else node:
        yield node, key
        if isinstance(node[key], list | dict):
            yield from places(node[key])


@pytest.mark.parametrize("tag", ESTIMATORS)
def test_random_edits_are_refused_in_one_line_or_load(tag, path):
    with zipfile.ZipFile(FIXTURES / "v1" / f"{tag}.tenreg") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    strays = [None, -1, 10**30, 0.5, "", [], {}, {"array": 99}, {"array": 0}, {"tuple": 3}]
    rng, refused = np.random.default_rng(0), 0
    for _ in range(60):
        document = json.loads(members["model.json"])
        found = list(places(document))
        node, key = found[rng.integers(len(found))]
        if rng.random() < 0.2:
            del node[key]
        else:
            node[key] = strays[rng.integers(len(strays))]
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in (members | {"model.json": json.dumps(document)}).items():
                archive.writestr(name, content)
        try:
            assert type(tr.load(path)).__module__.startswith("tenreg.models.")
        except ValueError as error:
            assert str(error).startswith(str(path)) and "\n" not in str(error)
            refused += 1
    assert refused > 15


def test_every_tag_names_a_class():
    for classes in (ESTIMATORS, RECORDS):
        assert all(isinstance(class_of(tag, classes), type) for tag in classes)
    exported = {name for name in tr.__all__ if hasattr(getattr(tr, name), "fit")}
    assert exported == {home.split(":")[1] for home in ESTIMATORS.values()}


@pytest.mark.parametrize("tag", ESTIMATORS)
@pytest.mark.parametrize("version", ["v1", "v2", "v3", "v4", "v5"])
def test_old_files_still_predict_what_they_did(version, tag):
    model, stored = load_with_metadata(FIXTURES / version / f"{tag}.tenreg")
    assert type(model) is class_of(tag, ESTIMATORS)
    found = getattr(model, stored["call"])(*stored["arguments"])
    np.testing.assert_allclose(found, stored["expected"], rtol=1e-10)


@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
def test_an_old_autoregression_gains_todays_results(version, path):
    old, new = (tr.load(FIXTURES / one / "sparse-var.tenreg") for one in (version, "v4"))
    assert set(vars(old)) == set(vars(new))
    tr.save(old, path)
    model = tr.load(path)
    ahead = [np.zeros((1, len(model.exog_.names)))] if len(model.exog_.names) else []
    reach = np.asarray(model.forecast_interval(1, 0.9, *ahead).upper - model.forecast(1, *ahead))
    np.testing.assert_allclose(reach[0], 1.6448536 * np.sqrt(np.diag(model.covariance_)))
    assert not model.transforms_.astype(bool).any(axis=None)
    lower, upper = model.irf_interval(1)
    assert np.all(lower <= model.irf(1)) and np.any(lower < upper)


def test_an_old_model_of_a_matrix_gains_scikit_learns_layout():
    model, stored = load_with_metadata(FIXTURES / "v2" / "matrix-regression.tenreg")
    (new,), tensor = stored["arguments"], stored["coef"]
    np.testing.assert_array_equal(model.tensor_, tensor)
    np.testing.assert_allclose(new @ model.coef_.T + model.intercept_, stored["expected"])
    with pytest.raises(ValueError, match="no means to fill"):
        model.predict(np.where(np.eye(*new.shape), np.nan, new))


@pytest.mark.parametrize("tag", ["tensor-regression-cv", "tensor-classifier-cv"])
def test_a_version_1_search_gains_todays_results(tag, path):
    (model, stored), new = (
        load_with_metadata(FIXTURES / "v1" / f"{tag}.tenreg"),
        tr.load(FIXTURES / "v3" / f"{tag}.tenreg"),
    )
    assert {name for name in vars(new) if name.endswith("_")} <= set(vars(model))
    assert model.members_["weight"].tolist() == [1.0]
    tr.save(model, path)
    found = getattr(tr.load(path).best_estimator_, stored["call"])(*stored["arguments"])
    np.testing.assert_allclose(found, stored["expected"], rtol=1e-10)
