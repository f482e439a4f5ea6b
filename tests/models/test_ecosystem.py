"""Other libraries' wrappers, frames and tensors get the right results."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tenreg as tr
from tenreg.numerics import spectral

RNG = np.random.default_rng(0)
X = RNG.standard_normal((120, 6))
Y = X @ (RNG.standard_normal((6, 6)) * [[3], [3], [0], [0], [0], [0]]) + RNG.normal(size=(120, 6))
y, Z = Y[:, 0], RNG.standard_normal((120, 2))
close = np.testing.assert_allclose


@pytest.mark.parametrize("y", [y, Y[:, :1], Y], ids=["vector", "column", "square"])
@pytest.mark.parametrize("layout", [{}, {"sample_shape": (2, 3)}, {"unpenalized": [0, 4]}])
def test_coefficients_of_a_matrix_have_scikit_learns_layout(y, layout):
    model = tr.TensorRegression(alpha=1e-7, debias=True, **layout).fit(X, y)
    close(model.coef_, LinearRegression().fit(X, y).coef_, atol=1e-4, strict=True)
    sample = layout.get("sample_shape", (6 - len(layout.get("unpenalized", ())),))
    assert model.tensor_.shape == model.pattern_.shape == sample + y.shape[1:]
    close(np.nan_to_num(np.mean(model.coef_interval(), axis=0) - model.coef_), 0, atol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_classifiers_have_a_row_for_each_class(classes):
    labels = np.digitize(y, [0, 2][: classes - 1])
    model = tr.TensorClassifier(None, ridge=1 / len(X), tol=1e-12).fit(X, labels)
    close(model.coef_, LogisticRegression(tol=1e-10).fit(X, labels).coef_, atol=1e-4, strict=True)


def test_selectors_keep_the_right_columns():
    model = tr.TensorRegression(alpha=0.01)
    for selector in RFE(model, n_features_to_select=2), SelectFromModel(model, threshold="mean"):
        assert selector.fit(X, Y).get_support(True).tolist() == [0, 1]


def test_mne_wrappers_agree_with_least_squares():
    decoding = pytest.importorskip("mne.decoding")
    ours, theirs = tr.TensorRegression(alpha=0.0), LinearRegression()
    close(*(decoding.LinearModel(own).fit(X, Y).patterns_ for own in (ours, theirs)), atol=1e-4)
    fields = (decoding.ReceptiveField(0, 2, 1.0, estimator=own) for own in (ours, theirs))
    close(*(field.fit(X[:, :2], Y).coef_ for field in fields), atol=1e-4)


def test_a_penalty_can_be_searched_by_nested_names():
    shared = tr.Group(per=1)
    model = tr.TensorRegression(shared, alpha=0.5, sample_shape=(3, 2))
    search = GridSearchCV(make_pipeline(model), {"tensorregression__penalty__per": [1, 0]}).fit(
        X, y
    )
    assert search.best_estimator_[-1].penalty == tr.Group(per=0) and shared == tr.Group(per=1)
    assert tr.SparseVAR(penalty=shared).set_params(penalty__per=2).get_params()["penalty__per"] == 2
    with pytest.raises(ValueError, match="no setting 'penalty__rows'"):
        model.set_params(penalty__rows=0)


@pytest.mark.parametrize(
    "wrap", [lambda model: model, lambda model: make_pipeline(StandardScaler(), model)]
)
@pytest.mark.parametrize("scoring", [None, tr.metrics.r2_scorer, "r2", "roc_auc"])
def test_confounders_reach_scorers(wrap, scoring):
    is_class, folds, wanted = scoring == "roc_auc", KFold(3), []
    model = wrap((tr.TensorClassifier if is_class else tr.TensorRegression)(alpha=0.05))
    target = y + 3 * Z[:, 0] > 0 if is_class else y + 3 * Z[:, 0]
    scoring = tr.metrics.scorer(scoring) if isinstance(scoring, str) else scoring
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_val_score(
            model,
            X,
            target,
            cv=folds,
            scoring=scoring,
            params={"confounders": Z},
            error_score="raise",
        )
        for train, test in folds.split(X):
            model.fit(X[train], target[train], confounders=Z[train])
            respond = model.decision_function if is_class else model.predict
            metric = roc_auc_score if is_class else r2_score
            wanted.append(metric(target[test], respond(X[test], confounders=Z[test])))
    close(found, wanted)


def test_io_loads_on_first_use():
    code = "import sys, tenreg as tr; assert 'pandas' not in sys.modules; tr.io.read_array"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.fixture(params=["polars", "pyarrow", "arrow-backed pandas"])
def foreign(request):
    arrow = pytest.importorskip("pyarrow").Table.from_pandas
    if request.param == "polars":
        return pytest.importorskip("polars").from_pandas
    if request.param == "pyarrow":
        return arrow
    return lambda frame: arrow(frame).to_pandas(types_mapper=pd.ArrowDtype)


def test_any_frame_keeps_its_names(foreign):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    frame.loc[3, "a"] = np.nan
    side = pd.DataFrame({"site": pd.Categorical(list("pq") * 60), "age": Z[:, 0]})
    responses = pd.DataFrame(Y[:, :2], columns=["u", "v"])
    wanted = tr.TensorRegression(alpha=0.1).fit(frame, responses, confounders=side)
    model = tr.TensorRegression(alpha=0.1).fit(
        foreign(frame), foreign(responses), confounders=foreign(side)
    )
    assert model.labels_ == wanted.labels_ and model.confounder_names_ == ["site=q", "age"]
    backwards = [foreign(own.iloc[:, ::-1]) for own in (frame, side)]
    close(model.predict(*backwards), wanted.predict(frame, side))
    close(
        *(
            tr.evaluate(model, *own).scores
            for own in ((foreign(frame), foreign(responses)), (frame, responses))
        )
    )
    with pytest.raises(ValueError, match="'day' of X does not hold numbers"):
        model.fit(foreign(frame.assign(day=pd.date_range("2020", periods=120))), y)


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_any_frame_keeps_its_dates(foreign, zone):
    dates = pd.date_range("2020", periods=120, freq="MS", tz=zone, name="date")
    frame = pd.DataFrame(X[:, :2], dates, ["a", "b"])
    wanted = tr.SparseVAR(1, alpha=0.01).fit(frame).forecast(2)
    table = frame.reset_index().assign(date=dates if zone else dates.date)
    found = tr.SparseVAR(1, alpha=0.01).fit(foreign(table[::-1].reset_index(drop=True))).forecast(2)
    assert found.index.tolist() == wanted.index.tolist() and list(found) == ["a", "b"]
    close(found, wanted)


def test_xarray_and_pandas_in_different_orders_are_refused():
    labelled = pytest.importorskip("xarray").DataArray(X, {"subject": range(120)}, ("subject", "k"))
    with pytest.raises(ValueError, match="different orders"):
        tr.TensorRegression().fit(labelled, pd.Series(y)[::-1])


def test_any_frame_is_a_long_table(foreign):
    table = pd.DataFrame({"who": list("abc") * 40, "what": np.arange(120) % 4})
    wanted = tr.PairwiseRegression(0.01).fit(table, y).predict(table)
    model = tr.PairwiseRegression(0.01).fit(foreign(table), y)
    close(model.predict(foreign(table[["what", "who"]])), wanted)


@pytest.mark.parametrize("name", ["sample_weight", "groups", "confounders", "y"])
def test_masked_side_inputs_are_not_read_through_the_mask(name):
    given = {"y": y > 0, name: np.ma.array(np.arange(120) % 2, mask=np.arange(120) == 5)}
    with pytest.raises(ValueError, match=r"position 5|row 5|finite"):
        tr.TensorClassifier().fit(X, **given)


@pytest.fixture
def device():
    """Return a maker of tensors that, like those on a GPU, refuse NumPy; and float64, if asked."""
    torch = pytest.importorskip("torch")

    class OnDevice(torch.Tensor):
        has_double = True

        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            name, wanted = getattr(function, "__name__", ""), [*args, *(kwargs or {}).values()]
            is_double = any(one is torch.float64 for one in wanted)
            if name in ("numpy", "__array__") or (is_double and not cls.has_double):
                raise TypeError(f"The device refuses {name}.")
            if name == "cpu":
                with torch._C.DisableTorchFunctionSubclass():
                    return args[0].as_subclass(torch.Tensor)
            return super().__torch_function__(function, types, args, kwargs)

    def place(array, has_double=True):
        OnDevice.has_double = has_double
        return torch.asarray(np.array(array)).as_subclass(OnDevice)

    return place


def test_side_inputs_may_be_on_a_device(device, tmp_path):
    def results(place):
        sides = {"groups": place(np.arange(120) // 4), "confounders": place(Z)}
        model = tr.TensorClassifier(alpha=0.05, debias=True, mask=place(np.arange(6) < 5), tol=1e-9)
        labels, weights = place(1 * (y > 0)), place(1.0 + (y > 1))
        model.fit(place(X), labels, weights, **sides)
        score = model.score(place(X), labels, weights, sides["confounders"])
        tested = tr.significance(place(X), labels, 0, **sides).p_values
        tr.save(model, tmp_path / "model.tenreg")
        scores = tr.evaluate(
            tr.load(tmp_path / "model.tenreg"), place(X), labels, **sides, cv=2
        ).scores
        return [*model.coef_.flat, score, *tested, *scores.iloc[0]]

    close(results(device), results(np.asarray), atol=1e-3)
    with pytest.raises(ValueError, match="Complex"):
        tr.TensorRegression().fit(device(1j * X), y)


def test_a_device_without_float64_gets_a_certified_fit(device):
    placed = device(X.astype("f4"), has_double=False)
    model = tr.TensorRegression(alpha=0.1, tol=1e-10).fit(placed, y)
    found = model.predict(placed)
    assert model.converged_ and found.dtype == placed.dtype
    close(found.cpu(), model.fit(X, y).predict(X), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "values"), [("svd", lambda parts: parts[1]), ("eigh", lambda parts: parts[0].flip(-1))]
)
def test_pytorchs_failed_decompositions_are_repeated(name, values, monkeypatch):
    torch = pytest.importorskip("torch")
    gram = torch.asarray(X.T @ X)[None]

    def fail(*_, **__):
        raise torch.linalg.LinAlgError

    monkeypatch.setattr(spectral.namespace(gram).linalg, name, fail)
    close(values(getattr(spectral, name)(gram))[0], np.linalg.svdvals(X) ** 2)
