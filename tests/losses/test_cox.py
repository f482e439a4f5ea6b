"""Survival times."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from cases import outcomes
from statsmodels.duration.hazard_regression import PHReg

import tenreg as tr
from tenreg.designs.folds import Folds
from tenreg.losses import CoxLoss

RNG = np.random.default_rng(5)
X = RNG.standard_normal((300, 6)) + 4
Y = outcomes("cox", X[:, :2].sum(axis=1))


def test_a_refit_its_intervals_and_its_curves_equal_statsmodels():
    model = tr.TensorRegression(alpha=0.15, loss="cox", debias=True).fit(X, Y)
    theirs = PHReg(Y[:, 1], X[:, :2], Y[:, 0], ties="breslow").fit()
    np.testing.assert_allclose(model.coef_, np.r_[theirs.params, np.zeros(4)], atol=1e-6)
    assert model.predict(X).mean() == pytest.approx(0, abs=1e-9)
    lower, upper = model.coef_interval()
    np.testing.assert_allclose((upper - lower)[:2], 2 * 1.96 * theirs.bse, rtol=0.2)
    # Its hazard is that just before each time.
    times, hazard, _ = theirs.baseline_cumulative_hazard[0]
    wanted = np.exp(-np.outer(np.exp(X[:, :2] @ theirs.params), hazard))
    np.testing.assert_allclose(model.predict_survival(X, times - 1e-9), wanted, atol=1e-5)


def test_the_concordance_counts_pairs():
    risks, weights = X[:, 0].round(), RNG.uniform(0, 2, 300)
    events, times = Y.T[..., None]
    pairs = events * ((times < times.T) | ((times == times.T) & (events.T == 0)))
    wins = (1 + np.sign(risks[:, None] - risks)) / 2
    wanted = np.average(wins, weights=pairs * np.outer(weights, weights))
    assert tr.metrics.concordance(Y, risks, sample_weight=weights) == pytest.approx(wanted)


def test_risks_may_span_more_than_floats_do():
    y = np.column_stack([np.ones(500), np.arange(500)])
    loss = CoxLoss.of(y, Folds.whole(np.ones(500)), np.ones((1, 500, 1)))
    risks = -3.0 * np.arange(500)
    wanted = np.mean(np.logaddexp.accumulate(risks[::-1])[::-1] - risks)
    assert loss.values(risks[None, :, None]) == pytest.approx(wanted)


def test_curves_are_calibrated_where_the_fit_is_far_closer_than_new_samples():
    wide = np.random.default_rng(1).standard_normal((2080, 200))
    wide += wide[:, :1] / 2
    rates = np.exp(wide[:, 0])
    times = np.random.default_rng(2).exponential(1 / rates)
    model = tr.TensorRegressionCV(None, loss="cox").fit(wide[:80], np.c_[np.ones(80), times[:80]])
    asked = np.quantile(times, [0.15, 0.85])
    np.testing.assert_allclose(model.predict_survival(wide, asked).mean(0), [0.85, 0.15], atol=0.07)


@pytest.mark.parametrize(
    "y",
    [
        np.rec.fromarrays([Y[:, 0] > 0, Y[:, 1]], names="event,time"),
        pd.DataFrame({"days": Y[:, 1], "dead": Y[:, 0].astype(int)}),
        pd.DataFrame({"dead": Y[:, 0] > 0, "followed": pd.to_timedelta(Y[:, 1], "D")}),
        Y[:, ::-1].tolist(),
    ],
)
def test_every_form_of_y_gives_the_same_fit(y):
    first, second = (tr.TensorRegression(alpha=0.05, loss="cox").fit(X, own) for own in (Y, y))
    assert np.array_equal(first.coef_, second.coef_) and second.score(X, y) > 0.7


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (Y[:, 1], "two columns"),
        (Y + np.array([1, 0]), "event indicator"),
        (Y * [0, 1], "every sample is censored"),
        (Y * [1, -1], "negative time"),
        (Y * [1, np.nan], "is nan at position 0"),
        (Y[:, [0, 0]], "as booleans"),
        (np.c_[np.arange(300) < 3, Y[:, 1]], "needs 5 events"),
        (pd.DataFrame({"time": Y[:, 1], "Is_Censored": Y[:, 0] == 0}), "seems to mark censoring"),
        (pd.DataFrame({"time": Y[:, 1], "status": "dead"}), "'status' of y must hold a number"),
    ],
)
def test_bad_responses(y, message):
    with pytest.raises(ValueError, match=message):
        tr.TensorRegressionCV(loss="cox").fit(X, y)


def site_where(kind, n=80):
    """Return survival data, and the indicator of a site whose hazard ratio has no finite fit."""
    y = np.c_[Y[:n, 0], 1 + Y[:n, 1]]
    site = np.isin(np.arange(n), np.flatnonzero(y[:, 0] == (kind == "first to die"))[:5])
    y[site, 1] *= 1e-4 if kind == "first to die" else 1
    return X[:n], y, 1.0 * site[:, None]


@pytest.mark.parametrize("kind", ["no events", "first to die"])
@pytest.mark.parametrize("tol", [1e-3, 1e-9])
def test_a_site_without_a_finite_hazard_ratio_gets_one_more_usual_sample(kind, tol):
    X, y, site = site_where(kind)
    model = tr.TensorRegression(alpha=0.05, loss="cox", tol=tol).fit(X, y, confounders=site)
    coef, effect = cp.Variable(6), cp.Variable(1)
    risks = X @ coef + site @ effect
    prior = y[:, 0].mean() / np.where(site[:, 0], 5, 75)
    total = sum(cp.log_sum_exp(risks[y[:, 1] >= time]) for time in y[y[:, 0] > 0, 1])
    total += prior.sum() * cp.log_sum_exp(risks) - (y[:, 0] + prior) @ risks
    problem = cp.Problem(cp.Minimize(total / 80 + 0.05 * cp.norm1(coef)))
    least = problem.solve(cp.CLARABEL)
    np.testing.assert_allclose(model.confounder_coef_.ravel(), effect.value, atol=0.03)
    coef.value, effect.value = model.coef_, model.confounder_coef_.ravel()
    assert problem.objective.value - least <= (model.dual_gap_ + 1e-8) * least


def test_a_site_with_one_event_does_not_spoil_the_held_out_error():
    X, y, site = site_where("no events")
    site[np.argmax(y[:, 0])] = 1
    plain, adjusted = (
        tr.TensorRegressionCV(tr.L1(), loss="cox").fit(X, y, confounders=own)
        for own in (None, site)
    )
    assert adjusted.expected_error_ == pytest.approx(plain.expected_error_, abs=0.05)
    assert np.array_equal(adjusted.event_times_, plain.event_times_)


def test_a_strong_confounder_that_does_not_order_the_events_is_left_alone():
    score = np.where(np.arange(300) == Y[:, 1].argmax(), -100, X[:, 0])
    ours = tr.TensorRegression(alpha=10.0, loss="cox").fit(X, Y, confounders=score)
    theirs = PHReg(Y[:, 1], score[:, None], Y[:, 0], ties="breslow").fit()
    np.testing.assert_allclose(ours.confounder_coef_.ravel(), theirs.params, rtol=1e-5)


@pytest.mark.parametrize("weight", [0, 1])
def test_a_covariate_that_orders_all_events_has_a_finite_refit(weight):
    y, penalty = np.c_[np.ones(60), np.exp(-X[:60, 0])], tr.L1(weights=[weight, 1, 1, 1, 1, 1])
    model = tr.TensorRegression(penalty, alpha=0.1, loss="cox", debias=True).fit(X[:60], y)
    assert model.converged_ and 2 < model.coef_[0] < 10
