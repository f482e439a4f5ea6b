"""SparseVAR against statsmodels, CVXPY and known processes."""

import cvxpy as cp
import numpy as np
import pytest
from reference import norm
from scipy import stats
from statsmodels.tsa.api import VAR, AutoReg

import tenreg as tr
from tenreg.datasets import load_us_macro, make_var, make_var_coef
from tenreg.models.var.dynamics import damped
from tenreg.models.var.recipes import Recipe
from tenreg.models.var.regression import LaggedRegression, LagSettings
from tenreg.numerics.companion import spectral_radius
from tenreg.problem.problem import Settings
from tenreg.solvers.path import solve

MACRO = load_us_macro().to_numpy()[:, [0, 2, 6, 8]]
OUTSIDE = load_us_macro().to_numpy()[:, [3, 5]]
OWN = np.where(np.eye(4), 0.3, 1.0)
BY_LAG = np.sqrt([1.0, 2.0, 3.0])


def lags_of(series, lags):
    return np.stack([series[lags - lag : -lag] for lag in range(1, lags + 1)], axis=1)


def close(actual, expected, tolerance=1e-6):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("penalty", "alpha"), [("auto", 0), ("pairs", 0), ("entries", 1e-9)])
def test_a_vanishing_penalty_equals_statsmodels(penalty, alpha):
    model, peer = tr.SparseVAR(3, penalty, alpha=alpha).fit(MACRO), VAR(MACRO).fit(3)
    close(model.lag_matrices_, peer.coefs)
    close(model.coef_, peer.coefs.transpose(0, 2, 1))
    close(model.intercept_, peer.intercept)
    close(model.covariance_, peer.sigma_u)
    close(model.spectral_radius_, 1 / np.abs(peer.roots).min())
    point, *bounds = peer.forecast_interval(MACRO[-3:], 6, alpha=0.2)
    close(model.forecast(6), point)
    close(model.forecast_interval(6, level=0.8), bounds)
    close(model.irf(8), peer.irf(8).irfs)
    close(model.irf(8, "orthogonal"), peer.irf(8).orth_irfs)
    close(model.fevd(8), peer.fevd(8).decomp.transpose(1, 0, 2))


def test_generalized_responses_put_each_shock_first():
    model = tr.SparseVAR(2, alpha=0).fit(MACRO)
    for shock in range(4):
        rotated = VAR(np.roll(MACRO, -shock, axis=1)).fit(2).irf(5).orth_irfs[..., 0]
        close(model.irf(5, "generalized")[..., shock], np.roll(rotated, shock, axis=1))
    close(model.fevd(5, "generalized").sum(axis=2), 1)


def test_granger_tests_equal_statsmodels():
    peer = VAR(MACRO).fit(2)
    network = tr.SparseVAR(2, alpha=0).fit(MACRO).granger_network()
    assert len(network) == 12
    for link in network.itertuples():
        statistic = peer.test_causality(link.target, link.source).test_statistic
        close(link.p_value, stats.f.sf(statistic, 2, peer.df_resid))


@pytest.mark.parametrize(
    ("settings", "penalty", "ridge"),
    [
        ({"penalty": "entries"}, tr.L1(), 0),
        ({"penalty": "lags"}, tr.Group(per=0), 0),
        ({"penalty": "pairs", "own_weight": 0.3}, tr.Group(per=(1, 2), weights=OWN), 0),
        ({"penalty": "low_rank", "lag_decay": 0.5}, tr.Nuclear(rows=1, cols=2, weights=BY_LAG), 0),
        ({"penalty": "hierarchical"}, tr.Hierarchical(along=0), 0),
        ({"penalty": tr.L1() + tr.Group(per="source")}, tr.L1() + tr.Group(per=1), 0),
        ({"penalty": "entries", "random_walk": [1, 3]}, tr.L1(), 0),
        (
            {"penalty": "entries", "own_weight": 0.3, "lag_decay": 0.5, "ridge": 0.4},
            tr.L1(weights=BY_LAG[:, None, None] * OWN),
            0.4 * (BY_LAG[:, None, None] * OWN) ** 2,
        ),
    ],
)
def test_penalized_fits_equal_cvxpy(settings, penalty, ridge):
    series = MACRO / MACRO.std(axis=0)
    model = tr.SparseVAR(3, alpha=0.07, standardize=False, tol=1e-10, **settings).fit(series)
    prior = np.zeros((3, 4, 4))
    prior[0] = np.diag(np.isin(range(4), settings.get("random_walk", [])))
    t, intercept = cp.Variable(48), cp.Variable((1, 4))
    X, Y = lags_of(series, 3).reshape(-1, 12), series[3:]
    errors = Y - X @ cp.reshape(t + prior.ravel(), (12, 4), order="C") - intercept
    objective = cp.sum_squares(errors) / (2 * len(Y)) + 0.07 * norm(penalty, t, prior.shape)[0]
    objective += np.broadcast_to(ridge, prior.shape).ravel() @ cp.square(t) / 2
    cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL, canon_backend="SCIPY")
    close(model.coef_, prior + t.value.reshape(prior.shape), 1e-4)
    close(model.intercept_, intercept.value[0], 1e-4)


def test_standardizing_penalizes_unit_variances():
    model = tr.SparseVAR(2, "entries", alpha=0.05, tol=1e-12).fit(MACRO)
    X, Y = lags_of(MACRO, 2), MACRO[2:]
    scaled = tr.TensorRegression(alpha=0.05, tol=1e-12).fit(X / X.std(axis=0), Y / Y.std(axis=0))
    close(model.coef_, scaled.coef_ / X.std(axis=0)[..., None] * Y.std(axis=0), 1e-5)


def test_defaults_do_not_depend_on_units():
    units = np.array([1e-6, 1.0, 1e3, 1e6])
    plain = tr.SparseVAR(2).fit(MACRO).forecast(3)
    close(tr.SparseVAR(2).fit((MACRO + 1000) * units).forecast(3) / units - 1000, plain, 1e-2)


def test_exogenous_lags_equal_statsmodels():
    model = tr.SparseVAR(2, alpha=0, exog_lags=1).fit(MACRO[:-10], OUTSIDE[:-10])
    both = np.hstack([OUTSIDE, np.roll(OUTSIDE, 1, axis=0)])
    peer = VAR(MACRO[:-10], exog=both[:-10]).fit(2)
    close(model.exog_coef_.reshape(4, 4), peer.params[1:5])
    close(model.covariance_, peer.sigma_u)
    close(model.forecast(10, OUTSIDE[-10:]), peer.forecast(MACRO[-12:-10], 10, both[-10:]))


def test_no_tuning_window_sees_its_future():
    def first_two_windows(series):
        ends = np.array([100, 130, 160])
        regression = LaggedRegression(series, series[:, :0], LagSettings(2, 0, True, None), ends)
        problem, penalty = regression.problem(Recipe("entries"))
        processes = regression.processes(problem, solve(problem, penalty, 0.05, Settings(1e-12)))
        return [np.append(process.coef, process.intercept) for process in processes[:2]]

    series = MACRO.copy()
    series[:60, 1] = np.nan
    changed = series.copy()
    changed[130:] = 50 * changed[130:].cumsum(axis=0)
    close(first_two_windows(changed), first_two_windows(series), 1e-4)


@pytest.mark.parametrize("horizon", [1, 3])
def test_tuning_scores_forecasts_of_the_last_third(horizon):
    model = tr.SparseVAR([1, 2], alpha=0, cv=1, horizon=horizon).fit(MACRO)
    origins = np.arange(2, len(MACRO) - horizon + 1)
    origins = origins[-(len(origins) // 3) :]
    peer = VAR(MACRO[: origins[0]]).fit(2)
    errors = [peer.forecast(MACRO[t - 2 : t], horizon) - MACRO[t : t + horizon] for t in origins]
    expected = np.exp(np.log(np.mean(np.square(errors), axis=(0, 1))).mean())
    close(model.cv_results_.query("lags == 2")["error"], expected, 1e-5)


def test_automatic_lags_find_a_late_effect():
    coef = np.zeros((4, 3, 3))
    coef[3] = 0.7 * np.roll(np.eye(3), 1, axis=1)
    model = tr.SparseVAR().fit(make_var(coef, 400, random_state=0).series)
    assert model.lags_ == 4
    close(model.coef_, coef, 0.1)


def test_the_result_is_the_mean_of_its_members():
    model = tr.SparseVAR(2, transform=False, volatility=False).fit(MACRO)
    assert len(model.members_) == model.cv_results_["chosen"].sum() > 1
    alone = [
        tr.SparseVAR(2, alpha=member.alpha, **vars(member.recipe)).fit(MACRO).forecast(1)
        for member in model.members_
    ]
    close(model.forecast(1), np.mean(alone, axis=0))


@pytest.mark.slow
def test_intervals_cover_and_the_network_is_recovered():
    inside, found, true = [], [], []
    for seed in range(6):
        coef = make_var_coef("fibers", 8, 2, 12, random_state=seed)
        series = make_var(coef, 600, random_state=seed).series
        model = tr.SparseVAR(2).fit(series)
        futures = np.random.default_rng(seed).standard_normal((500, 6, 8))
        futures[:, :2] = series[-2:]
        for step in range(2, 6):
            futures[:, step] += futures[:, step - 1] @ coef[0] + futures[:, step - 2] @ coef[1]
        lower, upper = model.forecast_interval(4)
        inside.append((lower <= futures[:, 2:]) & (futures[:, 2:] <= upper))
        links = model.granger_network().query("significant")
        found += [(seed, link.source, link.target) for link in links.itertuples()]
        true += [(seed, *pair) for pair in np.argwhere(coef.any(axis=0)) if pair[0] != pair[1]]
    assert np.abs(np.mean(inside, axis=(0, 1, 3)) - 0.9).max() < 0.03
    hits = len(set(found) & set(true))
    assert hits >= 0.95 * len(found)
    assert hits >= 0.85 * len(true)


def test_simulations_follow_the_forecast_distribution():
    model = tr.SparseVAR(2, "pairs", alpha=0.05).fit(MACRO)
    futures = model.simulate(4, paths=4000, random_state=0)
    lower, upper = model.forecast_interval(4)
    close(np.mean((lower < futures) & (futures < upper), axis=0), 0.9, 0.01)
    scale = np.sqrt(np.diag(model.covariance_))
    close(np.corrcoef(futures[:, 0].T), model.covariance_ / scale / scale[:, None], 0.04)
    close(model.simulate(4, random_state=0), futures[0])


def test_backtest_equals_refits_by_hand():
    model = tr.SparseVAR(2, "pairs", alpha=0.05, tol=1e-12)
    result = model.backtest(MACRO, OUTSIDE, origins=4, steps=2, ar_lags=2)
    assert list(result.origins) == [196, 197, 198, 199]
    for at, origin in enumerate(result.origins):
        past, made = MACRO[:origin], {name: one[at] for name, one in result.forecasts.items()}
        refit = model.fit(past, OUTSIDE[:origin]).forecast(2, OUTSIDE[origin : origin + 2])
        close(made["var"], refit, 1e-4)
        close(made["ar"].T, [AutoReg(one, 2).fit().forecast(2) for one in past.T])
        close(made["mean"][1], past.mean(axis=0))
        close(made["random_walk"][1], past[-1])
    errors = ((MACRO[195:199] - MACRO[197:]) / MACRO[:196].std(axis=0)) ** 2
    close(result.scores.loc[(2, "random_walk"), "msfe"], errors.mean())
    close(result.by_series(2)["random_walk"], errors.mean(axis=0))
    excess = (result.squared_errors() - result.squared_errors("ar"))[:, 0].mean(axis=1)
    close(result.scores.loc[(1, "var"), "standard_error"], excess.std(ddof=1) / 2)


def test_backtest_tunes_before_its_first_origin():
    model = tr.SparseVAR(2)
    first = model.backtest(MACRO, origins=3).forecasts["var"][0]
    close(first, model.fit(MACRO[:-3]).forecast(1))


def test_large_spectral_radii_equal_the_dense_eigenvalue():
    coef = np.random.default_rng(0).standard_normal((4, 70, 70)) / 20
    companion = np.vstack([coef.reshape(-1, 70).T, np.eye(210, 280)])
    radius = np.abs(np.linalg.eigvals(companion)).max()
    close(spectral_radius(coef), radius)
    close(spectral_radius(damped(coef, 0.5)), radius / 2)
