"""SparseVAR's defaults on panels as they come: levels, seasons, shocks, scenarios and matrices."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from statsmodels.tsa.api import VAR, ExponentialSmoothing

import tenreg as tr
from tenreg.models.var.reading import read_series
from tenreg.models.var.seasons import calendar_cycles, harmonics

MATRIX = np.array([[0.5, 0.0, 0.0], [0.4, 0.3, 0.0], [0.0, -0.4, 0.4]])


def noise(rows, count, seed=0):
    return np.random.default_rng(seed).standard_normal((rows, count))


def process(shocks, matrix=MATRIX):
    series = shocks.copy()
    for row in range(1, len(series)):
        series[row] += matrix @ series[row - 1]
    return series


def dated(values, freq="MS"):
    dates = pd.date_range("2000-01-03", periods=len(values), freq=freq, normalize=True)
    return pd.DataFrame(values, dates, list("abcdefgh")[: values.shape[1]])


def quick(**settings):
    return tr.SparseVAR(**{"lags": 2, "penalty": "entries", "cv": 2} | settings)


def inside(bounds, values):
    return (np.asarray(bounds[0]) <= np.asarray(values)) & (np.asarray(values) <= bounds[1])


def test_each_series_gets_its_own_transform():
    e, times = noise(300, 6), np.arange(300)
    series = {
        "noise": 50 + lfilter([1], [1, -0.6], e[:, 0]),
        "growth": np.exp(np.cumsum(0.01 + 0.01 * e[:, 1])),
        "drift": np.cumsum(0.5 + e[:, 2]) - 20,
        "line": 0.05 * times + e[:, 3] - 5,
        "exact": 3.0 * times - 7,
        "flat": np.full(300, 2.0),
    }
    model = quick().fit(pd.DataFrame(series))
    table = model.transforms_
    assert list(table.index[table["log"]]) == ["growth"]
    assert list(table.index[table["difference"]]) == ["growth", "drift"]
    assert list(table.index[table["trend"]]) == ["line", "exact"]
    last = model.forecast(20).iloc[-1]
    assert_allclose(last[["exact", "flat"]], [950, 2])
    assert_allclose(last[["noise", "line"]], [50, 10.95], atol=0.5)
    assert_allclose(last["growth"] / series["growth"][-1], np.exp(0.2), rtol=0.04)
    assert "In logarithms: growth." in model.summary()


def test_growth_is_not_damped_and_its_intervals_cover():
    growth, hits = [], []
    for seed in range(25):
        levels = 100 * np.exp(np.cumsum(0.01 + 0.003 * noise(212, 4, seed), axis=0))
        model = quick().fit(levels[:200])
        growth.append(model.forecast(12)[-1] / levels[199])
        hits.append(inside(model.forecast_interval(12), levels[200:]))
    assert_allclose(np.mean(growth), np.exp(0.12), rtol=2e-3)
    assert 0.85 < np.mean(hits) < 0.95


def test_named_transforms_equal_statsmodels_on_growth_rates():
    rates = 0.01 + 0.01 * process(noise(150, 3))
    levels, peer = np.exp(rates.cumsum(axis=0)), VAR(rates[1:]).fit(2)
    model = tr.SparseVAR(2, alpha=0, transform="log-difference").fit(levels)
    assert_allclose(model.lag_matrices_, peer.coefs, atol=1e-7)
    assert_allclose(model.residuals_[1:], peer.resid, atol=1e-9)
    centre = levels[-1] * np.exp(peer.forecast(rates[-2:], 5).cumsum(axis=0))
    assert_allclose(model.forecast(5), centre)
    summed = peer.irf(4).orth_cum_effects
    reach = 1.6448536 * np.sqrt(np.sum(summed**2, axis=2).cumsum(axis=0))
    assert_allclose(model.forecast_interval(5), centre * np.exp([-reach, reach]), rtol=1e-6)
    assert_allclose(model.irf(4, "orthogonal"), summed * levels[-1][:, None], atol=1e-8)
    assert_allclose(model.irf(4)[0], np.eye(3))


def test_a_numeric_alpha_turns_the_adjustments_off():
    series = dated(np.exp(0.01 * noise(90, 3).cumsum(axis=0)) + np.arange(90)[:, None] % 12)
    model, peer = tr.SparseVAR(1, alpha=0).fit(series), VAR(series).fit(1)
    pd.testing.assert_frame_equal(model.residuals_, peer.resid, check_freq=False)
    plain, wider = (model.forecast_interval(3, coef_error=one).upper for one in ("auto", True))
    assert (wider > plain).all(axis=None)


def test_cointegrated_series_stay_in_levels():
    e = noise(400, 3)
    series = np.cumsum(0.3 + e[:, :1], axis=0) + e * [0.1, 2, 2]
    model = tr.SparseVAR(2).fit(series)
    assert not model.transforms_["difference"].any()
    assert_allclose(model.forecast(30)[-1] - series[-1, 0], 9, atol=4)
    apart = tr.SparseVAR(2).fit(np.cumsum(0.3 + e, axis=0))
    assert apart.transforms_["difference"].all()


@pytest.mark.parametrize(
    ("freq", "rows", "season", "name"),
    [
        ("MS", 96, "month", "year"),
        ("QE", 60, "month", "year"),
        ("D", 140, "day_of_week", "week"),
        ("B", 200, "day_of_week", "working week"),
        ("h", 300, "hour", "day"),
    ],
)
def test_seasons_come_from_the_dates(freq, rows, season, name):
    series = dated(0.3 * noise(rows + 12, 2), freq)
    pattern = noise(24, 1, 5)[getattr(series.index, season), 0] * 3
    series["a"] += pattern
    holidays = series.index[[17, 50, 51, 140]] if freq == "B" else []
    model = quick().fit(series[:rows].drop(holidays))
    assert list(model.transforms_["seasons"]) == [name, ""]
    assert_allclose(model.forecast(12)["a"], pattern[rows:], atol=0.45)


def test_a_yearly_wave_in_weekly_data_and_a_period_in_rows():
    series = dated(0.2 * noise(260, 1), "W")
    wave = 3 * np.sin(2 * np.pi * np.arange(260) / 52.1775)
    assert_allclose(
        quick().fit(series[:210].add(wave[:210], axis=0)).forecast(50)["a"], wave[210:], atol=0.2
    )
    values = np.arange(105) % 5 + 0.1 * noise(105, 1)[:, 0]
    assert_allclose(quick(seasonal=5).fit(values[:100]).forecast(5), range(5), atol=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(("freq", "rows"), [("MS", 120), ("D", 800), ("W", 200)])
def test_noise_is_rarely_taken_for_seasons(freq, rows):
    e = noise(rows, 100)
    heavy = e / np.sqrt(np.random.default_rng(1).chisquare(3, e.shape))
    series = pd.DataFrame(
        np.hstack([e, heavy[::-1], e.cumsum(axis=0)]), dated(e[:, :1], freq).index
    )
    model = tr.SparseVAR(1, alpha=10, seasonal=True).fit(series)
    assert (model.transforms_["seasons"] != "").mean() < 0.02


def test_harmonics_update_one_season_at_a_time():
    dates = pd.date_range("2020-03-01", periods=24, freq="MS")
    waves = harmonics(calendar_cycles(dates), dates)
    same = np.eye(24) + np.eye(24, k=12) + np.eye(24, k=-12)
    assert_allclose(waves.basis * waves.rates @ waves.basis.T, same - 1 / 12, atol=1e-12)


def test_a_drifting_pattern_is_followed_as_well_as_by_holt_winters():
    steps = noise(22 * 12, 6, 1).reshape(22, 12, 6)
    steps = (steps - steps.mean(axis=1, keepdims=True)) * np.r_[5, np.full(21, 0.5)][:, None, None]
    series = dated(steps.cumsum(axis=0).reshape(-1, 6) + noise(264, 6))
    past, future, model = series[:252], series[252:], quick().fit(series[:252])
    peer = past.apply(lambda one: ExponentialSmoothing(one, seasonal="add").fit().forecast(12))
    assert (model.transforms_["gain"] >= 0.2).all()
    assert np.mean((model.forecast(12) - future) ** 2) < 1.1 * np.mean((peer - future) ** 2)
    futures, bounds = model.simulate(30, paths=2000, random_state=0), model.forecast_interval(30)
    hits = inside(np.array(bounds), futures.to_numpy().reshape(2000, 30, 6))
    assert_allclose(hits.mean(axis=(0, 2)), 0.9, atol=0.02)


def test_exog_keeps_its_effect_beside_seasons_and_differences():
    e, months = noise(150, 3), np.arange(150) % 12
    driver = dated(4 * np.cos(months / 2)[:, None] + e[:, :1].cumsum(axis=0))
    own = np.column_stack([0.1 * e[:, 1], np.cumsum(1 + 0.1 * e[:, 2]) + (months == 3)])
    series = dated(2 * driver.to_numpy() + own)
    assert_allclose(quick().fit(series[:140], driver).forecast(10, driver), series[140:], atol=0.7)


@pytest.mark.parametrize("columns", [slice(None), 1])
def test_a_shock_neither_empties_the_model_nor_widens_later_bands(columns):
    series = process(noise(260, 3))
    shocked = series.copy()
    shocked[200:202, columns] += [[-60], [50]] if columns != 1 else [-60, 50]
    calm, model = (tr.SparseVAR(2).fit(one) for one in (series, shocked))
    assert model.weighted_ and not calm.weighted_
    assert_allclose(model.lag_matrices_[0], calm.lag_matrices_[0], atol=0.15)
    widths = [np.diff(one.forecast_interval(4), axis=0) for one in (calm, model)]
    assert_allclose(*widths, rtol=0.3)


def test_bands_follow_the_present_volatility():
    shocks = noise(300, 3)
    shocks[-15:] *= 3
    widths = np.diff(quick().fit(shocks).forecast_interval(40), axis=0)[0]
    assert (widths[0] > 2 * 1.645 * 0.7 * shocks[-15:].std(axis=0)).all() and (
        widths[-1] < 0.85 * widths[0]
    ).all()


def test_weights_do_not_erase_rare_jumps_from_the_drift():
    jumps = (np.random.default_rng(0).random((400, 4)) < 0.1) + 0.02 * noise(400, 4)
    model = quick().fit(jumps.cumsum(axis=0))
    assert_allclose((model.forecast(50)[-1] - jumps.sum(axis=0)).mean(), 5, rtol=0.25)


@pytest.mark.parametrize("exclude", ["2005", ("2005-01", "2005-12"), [slice("2005", "2005")]])
def test_excluded_dates_are_left_out_of_least_squares(exclude):
    series = dated(process(noise(120, 3)))
    rows = np.setdiff1d(np.arange(1, 120), np.arange(59, 72))
    X = np.column_stack([series.iloc[rows - 1], np.ones(len(rows))])
    model = tr.SparseVAR(1, alpha=0, exclude=exclude).fit(series)
    assert_allclose(model.coef_[0], np.linalg.lstsq(X, series.iloc[rows])[0][:3])


def test_excluded_values_change_no_estimate_but_start_the_forecast():
    series = dated(np.exp(0.01 * noise(120, 2).cumsum(axis=0) + 0.01 * np.arange(120)[:, None]))
    changed = series.copy()
    changed[-2:] *= 2
    one, other = (quick(exclude=("2009-12", None)).fit(own) for own in (series, changed))
    assert_allclose(one.coef_, other.coef_)
    assert_allclose(other.forecast(1) / one.forecast(1), 2, rtol=0.2)


def test_a_gap_in_a_growing_series_costs_neither_level_nor_growth():
    levels = np.exp(np.cumsum(0.02 + 0.002 * noise(160, 3), axis=0))
    gappy = levels[:150].copy()
    gappy[60:80, 0] = gappy[-3:, 1] = gappy[np.arange(150) % 3 < 2, 2] = np.nan
    assert_allclose(quick().fit(gappy).forecast(10), levels[150:], rtol=0.04)


def test_given_values_equal_the_conditional_normal_distribution():
    series = process(noise(200, 3) @ [[1, 0.6, 0], [0, 1, 0.4], [0, 0, 1]])
    model, peer = tr.SparseVAR(2, alpha=0).fit(series), VAR(series).fit(2)
    moves = peer.orth_ma_rep(3)
    root = np.block([[moves[h - s] * (h >= s) for s in range(4)] for h in range(4)])
    covariance, mean = root @ root.T, peer.forecast(series[-2:], 4).ravel()
    fixed, values = [0, 5, 6], np.array([2.0, -1.0, 3.0])
    gain = np.linalg.solve(covariance[np.ix_(fixed, fixed)], covariance[fixed]).T
    centre = (mean + gain @ (values - mean[fixed])).reshape(4, 3)
    spread = np.sqrt(np.abs(np.diag(covariance - gain @ covariance[fixed]))).reshape(4, 3)
    given = {0: [2.0, np.nan, 3.0], 2: [np.nan, -1.0]}
    assert_allclose(model.forecast(4, given=given), centre, atol=1e-7)
    upper = model.forecast_interval(4, given=given).upper
    assert_allclose(upper, centre + 1.6448536 * spread, atol=1e-6)
    futures = model.simulate(4, given=given, paths=5000, random_state=0)
    assert_allclose([futures.mean(axis=0), futures.std(axis=0)], [centre, spread], atol=0.06)


def test_a_ragged_end_is_a_nowcast():
    shocks = 0.01 * (noise(150, 1) + 0.1 * noise(150, 2, 1))
    levels = dated(np.exp(np.cumsum(0.01 + shocks, axis=0)))
    whole = quick().fit(levels[:-2])
    found = whole.forecast(3, given=levels[["a"]][-2:])
    assert_allclose(found[:2], levels[-2:], rtol=5e-3)
    assert_allclose(found["a"][:2], levels["a"][-2:])
    ragged = levels.copy()
    ragged.iloc[-2:, 1] = np.nan
    assert_allclose(quick().fit(ragged).forecast(1), found[2:], rtol=2e-3)


@pytest.mark.slow
def test_bands_of_impulse_responses_cover():
    hits, true = [], np.array([np.linalg.matrix_power(MATRIX, step) for step in (1, 2, 3)])
    for seed in range(30):
        model = quick(lags=1).fit(process(noise(150, 3, seed)))
        lower, upper = model.irf_interval(3)
        assert inside((lower, upper), model.irf(3)).all()
        hits.append(inside((lower[1:], upper[1:]), true))
    assert 0.85 < np.mean(hits) < 0.95


@pytest.mark.parametrize("kind", ["plain", "orthogonal"])
def test_bands_equal_statsmodels_standard_errors(kind):
    series = process(noise(2000, 3) @ [[1, 0.6, 0], [0, 1, 0.4], [0, 0, 1]])
    lower, upper = tr.SparseVAR(1, alpha=0).fit(series).irf_interval(2, 0.8, kind)
    errors = VAR(series).fit(1).irf(2).stderr(orth=kind == "orthogonal")
    assert_allclose((upper - lower) / 2 / 1.28155, errors, rtol=0.2, atol=1e-9)


def matrices(rows=150):
    rng = np.random.default_rng(0)
    matrix = 0.8 * np.kron(*(np.linalg.qr(rng.standard_normal((n, n)))[0] for n in (4, 3)))
    return matrix, process(noise(rows, 12), matrix).reshape(rows, 4, 3)


def test_matrices_are_fitted_better_than_their_columns():
    matrix, series = matrices()
    model, flat = (tr.SparseVAR(1).fit(one) for one in (series, series.reshape(-1, 12)))
    errors = [np.linalg.norm(one.lag_matrices_[0] - matrix) for one in (model, flat)]
    assert model.penalty_ == "kronecker" and errors[0] < 0.7 * errors[1]
    assert model.coef_.shape == (1, 4, 3, 4, 3) and model.irf(2).shape == (3, 4, 3, 4, 3)
    step = model.intercept_ + np.tensordot(series[-1], model.coef_[0], 2)
    assert_allclose(model.forecast(2)[0], step)
    assert model.simulate(2, paths=5).shape == (5, 2, 4, 3)


def test_a_penalty_over_a_matrixs_axes_equals_cvxpy():
    xarray, series = pytest.importorskip("xarray"), matrices(60)[1]
    coords = {"time": dated(noise(60, 1)).index, "country": list("wxyz"), "indicator": list("abc")}
    labelled = xarray.DataArray(series, coords, list(coords))
    penalty = tr.Group(per=("source_country", "target_country"))
    model = tr.SparseVAR(1, penalty, alpha=0.3, standardize=False, tol=1e-10)
    flat, coef, intercept = series.reshape(60, 12), cp.Variable((12, 12)), cp.Variable((1, 12))
    spans = [slice(at, at + 3) for at in range(0, 12, 3)]
    norm = sum(cp.norm(coef[one, other], "fro") for one in spans for other in spans)
    loss = cp.sum_squares(flat[1:] - flat[:-1] @ coef - np.ones((59, 1)) @ intercept) / 118
    cp.Problem(cp.Minimize(loss + 0.3 * norm)).solve(cp.CLARABEL)
    frame = labelled.stack(series=("country", "indicator")).to_pandas()
    for form in (frame, labelled.transpose("country", "time", "indicator")):
        assert_allclose(model.fit(form).tensor_.reshape(12, 12), coef.value, atol=1e-4)
    found = model.forecast(2, given={("x", "b"): [7.0]})
    assert found.dims == tuple(coords) and found.sel(country="x", indicator="b")[0] == 7
    assert model.irf(1).sel(step=0, target_country="x", shock_country="x").sum() == 3


def test_the_backtest_has_a_seasonal_naive_and_an_ar_of_its_own_order():
    series = dated(lfilter([1], [1, 0, 0, -0.8], noise(200, 2), axis=0))
    result = tr.SparseVAR(1, alpha=0.1).backtest(series, origins=30, steps=2)
    assert_allclose(result.forecasts["seasonal_naive"][-1], series[-14:-12])
    scores = result.scores["msfe"]
    assert scores[1, "ar"] < 0.6 * scores[1, "var"]
    assert result.table().loc[(series.index[-2], 2, "b"), "actual"] == series["b"].iloc[-1]


def test_no_origin_of_a_backtest_sees_its_future():
    wave = np.cos(np.arange(130) * np.pi / 6)[:, None]
    series = dated(np.exp(0.1 * wave + np.cumsum(0.01 + 0.02 * noise(130, 2), axis=0)))
    changed = series.copy()
    changed[-4:] *= -9
    one, other = (quick(volatility=True).backtest(own, origins=8) for own in (series, changed))
    for method, made in one.forecasts.items():
        assert_allclose(other.forecasts[method][:5], made[:5])
        assert np.isfinite(other.forecasts[method]).all()


@pytest.mark.parametrize("rows", [8, 12, 20, 25])
@pytest.mark.parametrize("seed", range(3))
def test_short_panels_give_sane_forecasts(rows, seed):
    e = noise(rows, 3, seed)
    series = dated(np.column_stack([e[:, 0], 100 + e[:, 1].cumsum(), e[:, 2] > 0.8]), "QS")
    model = tr.SparseVAR().fit(series)
    assert np.abs(model.forecast(8) - series.mean()).max(axis=None) < 15
    assert inside(np.array(model.forecast_interval(8)), model.forecast(8)).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"transform": "sqrt"}, "transform must be"),
        ({"transform": {"z": "log"}}, "transform names 'z'"),
        ({"transform": {"a": "log"}}, "'a' is modelled in logarithms, but is -"),
        ({"seasonal": 50}, "from 2 to 30 rows"),
        ({"seasonal": "monthly"}, "seasonal must be"),
        ({"volatility": "garch"}, "volatility must be"),
        ({"exclude": "1990"}, "exclude must hold dates.* got '1990'"),
        ({"exclude": ["covid"]}, "got 'covid'"),
        ({"penalty": "kronecker"}, "two axes"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit(dated(noise(60, 2)))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"z": [1]}, "given names 'z'"),
        ({"a": [1, 2, 3]}, "given has 3 rows, but the 2 steps"),
        (dated(noise(1, 1)), "a row for 2000-02-01"),
        (np.ones((2, 1)), "given has 1 series and the model 2"),
        ({"a": pd.Series({"next spring": 1.0})}, "given must have dates"),
        ({"a": [1.0], "b": dated(noise(62, 2))["b"][-1:]}, "given must have dates"),
        ({"a": ["high"]}, "real numbers"),
    ],
)
def test_bad_scenarios_are_named(given, message):
    with pytest.raises(ValueError, match=message):
        quick(alpha=0.1).fit(dated(noise(60, 2))).forecast(2, given=given)


def test_columns_in_another_order_than_a_grids_stay_a_table():
    names = pd.MultiIndex.from_product([list("ab"), list("xy")], names=["one", "other"])
    frame = pd.DataFrame(noise(9, 4), columns=names)
    assert list(read_series(frame).axes) == ["one", "other"]
    assert not read_series(frame.iloc[:, [0, 3, 1, 2]]).axes


def test_frequent_spikes_in_other_series_cost_a_link_no_rows():
    spikes = (np.random.default_rng(1).random((300, 8)) < 0.07) + 1e-3 * noise(300, 8, 2)
    series = np.hstack([process(noise(300, 3)), spikes])
    series[1:, 0] += 4 * spikes[:-1, 0]
    weighted, plain = (
        tr.SparseVAR(1, volatility=one).fit(series).coef_[0] for one in (True, False)
    )
    assert_allclose(weighted[:3, :3], plain[:3, :3], atol=0.15)
    assert 2 < weighted[3, 0] < 5
