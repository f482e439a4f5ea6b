"""SparseVAR on the tables that users bring: dates, gaps, odd series and mistakes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import tenreg as tr
from tenreg.datasets import make_var, make_var_coef

MONTHS = pd.date_range("2010-01-01", periods=90, freq="MS", name="month")
VALUES = make_var(make_var_coef("lags", 3, 2, 2, random_state=0), 78, random_state=0).series
PANEL = pd.DataFrame(VALUES * [1, 10, 100], MONTHS[:80], ["a", "b", "c"])
EXOG = pd.DataFrame(np.random.default_rng(1).standard_normal((90, 2)), MONTHS, ["u", "v"])


def fixed(**settings):
    return tr.SparseVAR(**{"lags": 2, "penalty": "entries", "alpha": 0.02} | settings)


def by_hand(model, history, steps, inputs=None):
    rows = list(np.asarray(history))
    for step in range(steps):
        past = sum(matrix @ rows[-1 - lag] for lag, matrix in enumerate(model.lag_matrices_))
        rows.append(model.intercept_ + past + (0 if inputs is None else inputs[step]))
    return np.array(rows[-steps:])


def test_frames_keep_their_names_and_dates():
    model = tr.SparseVAR().fit(PANEL)
    for table in (model.forecast(3), *model.forecast_interval(3), model.simulate(3)):
        assert list(table.columns) == ["a", "b", "c"]
        pd.testing.assert_index_equal(table.index, MONTHS[80:83])
    assert model.irf(2).loc[(1, "b"), "a"] == model.coef_[0, 0, 1]
    assert model.fevd(2).loc[(1, "a"), "a"] == 1
    assert model.simulate(3, paths=2).loc[1].index.equals(MONTHS[80:83])
    link = model.granger_network().iloc[0]
    assert f"{link.source} -> {link.target}" in model.summary()
    assert model.backtest(origins=2).origins.equals(MONTHS[78:80])


@pytest.mark.parametrize(
    "dates",
    [
        MONTHS,
        MONTHS + pd.Timedelta(days=14),
        pd.date_range("2000-01-31", periods=90, freq="ME"),
        pd.date_range("2000-01-01", periods=90, freq="QS"),
        pd.date_range("2024-01-01", periods=90, freq="B"),
        pd.date_range("2024-01-07", periods=90, freq="W"),
        pd.date_range("2024-03-29", periods=90, freq="h", tz="Europe/Paris"),
        pd.period_range("2000Q1", periods=90, freq="Q"),
        pd.Index(range(1900, 1990)),
    ],
)
def test_dates_are_sorted_continued_and_checked(dates):
    table = PANEL.set_axis(pd.Index(list(dates[:80])))
    forecast = fixed().fit(table.iloc[::-1]).forecast(3)
    assert list(forecast.index) == list(dates[80:83])
    assert_allclose(forecast, fixed().fit(PANEL.to_numpy()).forecast(3))
    named = str(dates[31])[:10]
    with pytest.raises(ValueError, match=f"no row for {named}"):
        # One absent business day would be a holiday.
        fixed().fit(table.drop(dates[31 : 38 if getattr(dates, "freqstr", "") == "B" else 32]))
    with pytest.raises(ValueError, match=f"two rows for {named}"):
        fixed().fit(pd.concat([table, table.iloc[[31]]]))


def test_dates_in_text_are_dates():
    table = PANEL.set_axis(PANEL.index.strftime("%Y-%m-%d"))
    assert list(fixed().fit(table.iloc[::-1]).forecast(1).index) == [MONTHS[80]]


def test_forecasts_equal_the_recursion():
    model = fixed().fit(VALUES)
    assert_allclose(model.forecast(6), by_hand(model, VALUES, 6))
    single = tr.SparseVAR(2).fit(VALUES[:, 0])
    assert_allclose(single.forecast(6), by_hand(single, VALUES[:, :1], 6)[:, 0])
    assert single.granger_network().empty
    assert fixed().fit(PANEL["b"]).forecast(6).name == "b"


def test_exogenous_rows_are_found_by_date_and_name():
    model = fixed(exog_lags=3).fit(PANEL, EXOG)
    inputs = sum(EXOG.shift(lag).to_numpy() @ model.exog_coef_[lag] for lag in range(4))
    assert_allclose(model.forecast(10, EXOG[["v", "u"]]), by_hand(model, PANEL, 10, inputs[80:]))
    for exog, message in [
        (None, "needs exog for 2016-09-01 to 2017-06-01"),
        (EXOG[80:89], "no row for 2017-06-01"),
        (EXOG[80:].shift(1, freq="MS"), "no row for 2016-09-01"),
        (EXOG[80:].to_numpy()[:4], "4 rows, but needs 10"),
        (EXOG[["u"]], "lacks the column 'v'"),
        (EXOG.drop(MONTHS[83]).reindex(MONTHS), "'u' is NaN at 2016-12-01"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.forecast(10, exog)
    with pytest.raises(ValueError, match="without exog"):
        fixed().fit(PANEL).forecast(10, EXOG)


@pytest.mark.parametrize("seed", range(3))
def test_random_walks_do_not_explode(seed):
    walks = np.random.default_rng(seed).standard_normal((45, 10)).cumsum(axis=0)
    model = tr.SparseVAR(4).fit(walks)
    assert model.spectral_radius_ < 1
    assert np.abs(model.forecast(24) - walks[-1]).max() < 4 * np.sqrt(24)


def test_an_explosive_fit_is_damped_or_announced():
    growth = 1.05 ** np.arange(60) + np.random.default_rng(0).normal(0, 0.01, 60)
    with pytest.warns(UserWarning, match="explosive"):
        assert_allclose(fixed(lags=1, alpha=0).fit(growth).spectral_radius_, 1.05, rtol=1e-3)
    assert_allclose(tr.SparseVAR(1).fit(growth).forecast(5), 1.05 ** np.arange(60, 65), rtol=0.01)
    model = tr.SparseVAR(1, transform=False, volatility=False).fit(growth)
    assert_allclose([model.spectral_radius_, model.coef_.item()], 0.999)
    assert_allclose(model.intercept_, np.mean(growth[1:] - 0.999 * growth[:-1]))


def test_rows_that_touch_a_rare_gap_are_left_out():
    series = VALUES.copy()
    series[40, 1] = np.nan
    rows = np.setdiff1d(np.arange(2, 80), [40, 41, 42])
    X = np.column_stack([VALUES[rows - 1], VALUES[rows - 2], np.ones(len(rows))])
    expected = np.linalg.lstsq(X, VALUES[rows])[0][:6]
    assert_allclose(fixed(alpha=0).fit(series).coef_.reshape(6, 3), expected)


def test_an_early_end_is_forecast_first():
    series = VALUES.copy()
    series[-1, 0] = np.nan
    model = fixed().fit(series)
    series[-1, 0] = by_hand(model, VALUES[:-1], 1)[0, 0]
    assert_allclose(model.forecast(2), by_hand(model, series, 2))


@pytest.mark.parametrize("start", [300, 450])
def test_a_late_start_costs_the_other_series_no_rows(start):
    coef = np.array([[[0.6, 0.4, 0], [0, 0.3, 0], [0, 0, 0.7]]])
    series = make_var(coef, 600, random_state=0).series
    series[:start, 2] = np.nan
    model = tr.SparseVAR(1).fit(series)
    assert_allclose(model.coef_, coef, atol=0.15)
    assert_allclose(np.diag(model.covariance_), 1, atol=0.2)
    late = tr.SparseVAR(1, alpha=0).fit(series[start:])
    errors = [abs(one.coef_ - coef)[0, :2, :2].sum() for one in (model, late)]
    assert errors[0] < errors[1]


def test_constant_and_repeated_series():
    model = tr.SparseVAR(2).fit(PANEL.assign(flat=0.1, again=PANEL["a"]))
    assert not model.coef_[:, 3].any() and not model.coef_[..., 3].any()
    for table in (model.forecast(3), *model.forecast_interval(3)):
        assert_allclose(table["flat"], 0.1)
    assert np.isfinite(model.irf(3, "orthogonal").to_numpy()).all()
    assert "flat" not in model.summary()
    assert_allclose(tr.SparseVAR().fit(np.full((30, 2), 7)).forecast(2), 7)


def test_one_warning_when_iterations_run_out():
    with pytest.warns(ConvergenceWarning) as caught:
        assert not tr.SparseVAR(2, "entries", max_iter=1).fit(PANEL).converged_
    assert len(caught) == 1


def test_clone_and_pickle():
    model = fixed(penalty=tr.Group(per="source"))
    with pytest.raises(NotFittedError):
        model.forecast(1)
    restored = pickle.loads(pickle.dumps(clone(model).fit(PANEL)))
    pd.testing.assert_frame_equal(restored.forecast(2), model.fit(PANEL).forecast(2))


@pytest.mark.parametrize(
    ("settings", "series", "message"),
    [
        ({"lags": 0}, PANEL, "lags must be an integer"),
        ({"lags": 79}, PANEL, "80 rows leave 1"),
        ({"alpha": "cv"}, PANEL[:7], "Tuning needs 6 rows"),
        ({"alpha": -1}, PANEL, "alpha must be"),
        ({"penalty": "lasso"}, PANEL, "one of .'entries'"),
        ({"ridge": -1}, PANEL, "ridge must be"),
        ({"penalty": tr.OverlappedNuclear(), "own_weight": 0.5}, PANEL, "do not apply"),
        ({"random_walk": ["z"]}, PANEL, "names 'z'"),
        ({}, PANEL.assign(month=PANEL.index), "'month' .* dates go in the index"),
        ({}, PANEL.assign(d=np.nan), "'d' has no values"),
        ({}, PANEL.assign(d=np.inf), "'d' .* infinite at 2010-01-01"),
        ({}, np.zeros((9, 0)), "must have shape"),
    ],
)
def test_mistakes_are_named(settings, series, message):
    with pytest.raises(ValueError, match=message):
        fixed(**settings).fit(series)


def test_business_days_may_skip_holidays_but_not_weeks():
    days, model = pd.bdate_range("2021-01-04", periods=120), tr.SparseVAR(2, alpha=0.05)
    values = np.random.default_rng(0).standard_normal((110, 2)).cumsum(axis=0)
    wanted = model.fit(values).forecast(2)
    found = model.fit(
        pd.DataFrame(values, days.delete([*range(20, 25), 40, 41, 60, 77, 99]))
    ).forecast(2)
    np.testing.assert_allclose(found, wanted)
    assert found.index[0] == pd.Timestamp("2021-06-21") and "holidays: 10" in model.summary()
    with pytest.raises(ValueError, match="no row for 2021-02-01"):
        model.fit(pd.DataFrame(values, days.delete(range(20, 30))))
