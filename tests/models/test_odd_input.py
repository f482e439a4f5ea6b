"""What a newcomer may pass by mistake, and the answer that sets it right."""

import numpy as np
import pandas as pd
import pytest
from cases import regression
from sklearn.exceptions import NotFittedError

import tenreg as tr

X, y = regression(30, shape=(3, 4))
FRAME = pd.DataFrame(X[:, 0], columns=list("abcd"))
TABLE = pd.DataFrame({"u": np.arange(30) % 3, "v": np.arange(30) % 5})
DAYS = pd.date_range("2020", periods=30)
QUICK = {"alphas": 4, "eps": 0.1, "ridge": 0, "debias": False, "standardize": False}


@pytest.mark.parametrize(
    ("model", "covariates"),
    [
        (tr.TensorRegressionCV(cv=5), X),
        (tr.TensorClassifierCV(cv=5), X),
        (tr.PairwiseRegression(cv=5), TABLE),
    ],
    ids=["regression", "classes", "long"],
)
@pytest.mark.parametrize(
    ("rows", "groups", "message"),
    [
        (3, None, "3 samples are too few for cv=5. Use cv=3"),
        (30, np.arange(30) % 4, "4 groups are too few for cv=5. Use cv=4"),
        (30, np.zeros(30), "more than 1 group"),
        (30, np.arange(29), r"groups must have shape \(30,\), not \(29,\)"),
        (30, [*"abcdefg" * 4, None, "a"], "groups has no label at position 28"),
    ],
)
def test_folds_that_cannot_be_made(model, covariates, rows, groups, message):
    with pytest.raises(ValueError, match=message):
        model.fit(covariates[:rows], np.arange(rows) % 2, groups=groups)


def test_a_class_of_one_sample_is_not_scored_where_it_was_not_seen():
    classes = np.r_[2, y[1:] > np.median(y)]
    with pytest.warns(UserWarning, match="least populated class"):
        model = tr.TensorClassifierCV(tr.L1(), **QUICK).fit(X, classes)
    assert model.mse_path_[0].max() < np.log(3)


@pytest.mark.parametrize("column", ["text", DAYS, pd.Categorical([*"xy"] * 15)])
def test_a_column_without_numbers_is_named(column):
    with pytest.raises(ValueError, match="Column 'e' of X does not hold numbers"):
        tr.TensorRegression().fit(FRAME.assign(e=column), y)


@pytest.mark.parametrize("dtype", [bool, object, "boolean", "Int64", "category"])
def test_numbers_of_any_column_type_are_used(dtype):
    column, model = pd.Series(y > np.median(y)).astype(int), tr.TensorRegression(alpha=0.01)
    wanted = model.fit(np.column_stack([FRAME, column]), y).coef_
    np.testing.assert_allclose(model.fit(FRAME.assign(e=column.astype(dtype)), y).coef_, wanted)


@pytest.mark.parametrize("column", [DAYS, [f"s{at}" for at in range(30)]], ids=["dates", "ids"])
def test_a_confounder_that_would_explain_everything_is_refused(column):
    with pytest.raises(ValueError, match="'when' has a different category in every row"):
        tr.TensorRegression().fit(X, y, confounders=pd.DataFrame({"when": column}))


def test_a_long_table_is_not_paired_with_reordered_values():
    with pytest.raises(ValueError, match="different orders"):
        tr.PairwiseRegression(0.1).fit(TABLE, pd.Series(y)[::-1])


def test_a_sample_without_its_axis():
    with pytest.raises(ValueError, match=r"one sample, pass X\[None\]"):
        tr.TensorRegression().fit(X, y).predict(X[0])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (tr.TensorRegression(mask=np.full((3, 4), 2)), "only True and False"),
        (tr.TensorRegression(mask=np.ones((4, 3))), r"\(3, 4\), not \(4, 3\)"),
        (tr.TensorRegression(random_state=-1), "random_state must be"),
        (tr.TensorRegression(random_state="a"), "random_state must be"),
        (tr.TensorRegressionCV(cv=1), "cv must be at least 2"),
        (tr.TensorRegressionCV(tr.L1(), eps="small"), "eps must be"),
    ],
)
def test_bad_settings_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_arrays_list_the_values_to_try():
    tried = tr.SparseVAR(np.array([1, 2]), "entries", cv=1).fit(FRAME).cv_results_["lags"]
    assert set(tried) == {1, 2}
    search = tr.TensorRegressionCV(tr.L1(), **QUICK | {"debias": np.array([0.25, 0.5])})
    assert search.fit(X, y).debias_ in (0.25, 0.5)


def test_plotting_before_fitting():
    with pytest.raises(NotFittedError):
        tr.plot.coefficients(tr.TensorRegression())


@pytest.mark.parametrize(
    ("covariates", "responses", "message"),
    [
        (X, 1e-200 * y, "y holds values too small"),
        (1e-100 * X, y, "X holds values too small"),
        (1e100 * X, y, "X holds values too large"),
        (X, np.where(y > 0, "yes", "no"), "y must hold numbers.*TensorClassifierCV"),
    ],
    ids=["tiny y", "tiny X", "huge X", "text y"],
)
def test_values_that_cannot_be_fitted_are_named(covariates, responses, message):
    with pytest.raises(ValueError, match=message):
        tr.TensorRegression().fit(covariates, responses)


@pytest.mark.parametrize("scale_x", [1e-68, 1e68])
@pytest.mark.parametrize("scale_y", [1e-68, 1e68])
@pytest.mark.parametrize("penalty", [tr.L1(), tr.Group(per=0), tr.Nuclear(rows=0)], ids=repr)
def test_values_just_within_range_give_the_same_fit(scale_x, scale_y, penalty):
    found = tr.TensorRegression(penalty).fit(scale_x * X, scale_y * y).coef_ * scale_x / scale_y
    np.testing.assert_allclose(found, tr.TensorRegression(penalty).fit(X, y).coef_, atol=1e-3)
