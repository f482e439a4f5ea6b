"""Nested cross-validation, against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
)

import tenreg as tr
from tenreg.models.inputs.data import prepare
from tenreg.selection.candidates.pls import PartialLeastSquares

DRAW = np.random.default_rng(0).standard_normal
X, NOISE = DRAW((120, 6, 5)), DRAW(120)
Y, FLAT = X[:, 1, :3].sum(axis=1) + NOISE, X.reshape(120, -1)
CLASSES = np.array(["low", "mid", "top"])[np.digitize(Y, [-1, 1])]


def test_regression_scores_are_those_of_scikit_learn():
    model, cv = tr.TensorRegression(), KFold(4)
    result = tr.evaluate(model, X, Y, cv=cv)
    wanted, scores = cross_val_predict(model, X, Y, cv=cv), result.scores
    np.testing.assert_allclose(result.predictions, wanted)
    assert not hasattr(model, "coef_")
    assert scores.loc["model", "r2"] == pytest.approx(metrics.r2_score(Y, wanted))
    squares = (Y - wanted) ** 2
    assert scores.loc["model", "rmse"] == pytest.approx(np.sqrt(squares.mean()))
    by_formula = squares.std() / np.sqrt(120) / (2 * np.sqrt(squares.mean()))
    assert scores.loc["model", "rmse_se"] == pytest.approx(by_formula, rel=0.15)
    ridge = cross_val_predict(RidgeCV(np.geomspace(0.1, 1e3, 20)), FLAT, Y, cv=cv)
    assert scores.loc["ridge", "r2"] == pytest.approx(metrics.r2_score(Y, ridge), abs=0.03)
    assert "ahead of the empty model" in result.summary()


@pytest.mark.slow
@pytest.mark.parametrize("y", [CLASSES, Y > 0])
def test_class_scores_are_those_of_scikit_learn(y):
    result = tr.evaluate(tr.TensorClassifier(alpha=0.03), X, y)
    own, table = result.scores.loc["model"], result.probabilities
    assert own["log_loss"] == pytest.approx(metrics.log_loss(y, table))
    balanced = metrics.balanced_accuracy_score(y, result.predictions)
    area = metrics.roc_auc_score(y, table if table.shape[1] > 2 else table[:, 1], multi_class="ovr")
    assert (own["balanced_accuracy"], own["auc"]) == pytest.approx((balanced, area))
    assert (result.scores.loc[["ridge", "PLS"], "auc"] > 0.65).all()


def test_pls_is_that_of_scikit_learn():
    data = prepare(X, Y, owner="test").dataset
    found = PartialLeastSquares(True).fit(data, (3, 1.0)).predictions(data)
    np.testing.assert_allclose(found[:, 0], PLSRegression(3).fit(FLAT, Y).predict(FLAT), atol=1e-8)


def test_confounders_are_a_baseline_of_their_own():
    age, subject = pd.DataFrame({"age": DRAW(120)}), np.arange(120) // 4
    y, cv = 3 * age["age"].to_numpy() + NOISE, GroupKFold(3)
    result = tr.evaluate(tr.TensorRegression(), X, y, confounders=age, groups=subject, cv=cv)
    wanted = cross_val_predict(LinearRegression(), age, y, groups=subject, cv=cv)
    assert result.scores.loc["confounders alone", "r2"] == pytest.approx(
        metrics.r2_score(y, wanted)
    )
    assert "level with the confounders alone" in result.verdict()


def test_nothing_leaks_between_the_trials_of_a_subject():
    subject = np.arange(120) % 15
    trials, y = X[subject] + X / 10, NOISE[subject]
    assert tr.evaluate(tr.TensorRegressionCV(None), trials, y).scores["r2"].max() > 0.8
    scores = tr.evaluate(tr.TensorRegressionCV(None), trials, y, groups=subject).scores
    assert scores["r2"].max() < 0.3


def test_a_held_out_response_does_not_reach_any_prediction_of_it():
    changed = np.r_[5 - Y[:30], Y[30:]]
    first, second = (
        tr.evaluate(tr.TensorRegressionCV(), X, y, cv=[(np.arange(30, 120), np.arange(30))])
        for y in (Y, changed)
    )
    np.testing.assert_array_equal(first.predictions, second.predictions)


def test_samples_that_no_fold_holds_out_and_missing_responses():
    y = np.column_stack([Y, NOISE])
    y[::5, 1] = np.nan
    result = tr.evaluate(tr.TensorRegression(), X, y, cv=TimeSeriesSplit(2))
    assert np.isnan(result.predictions[:40]).all() and np.isfinite(result.predictions[40:]).all()
    assert np.isfinite(result.scores.to_numpy()).all()
    with pytest.raises(ValueError, match="more than once"):
        tr.evaluate(tr.TensorRegression(), X, Y, cv=ShuffleSplit(9, random_state=0))
