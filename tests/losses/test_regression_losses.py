"""What the Poisson, Huber and Cox losses all have to do."""

import numpy as np
import pytest
from cases import KINDS, outcomes, regression
from reference import Reference, assert_optimal

import tenreg as tr

pytestmark = pytest.mark.parametrize("loss", ["poisson", "huber", "cox"])


def one_slice(loss, n, seed=0):
    X = np.random.default_rng(seed + 100).standard_normal((n, 5, 4))
    return X, outcomes(loss, 2 * X[:, 1, :3].sum(axis=1), seed)


PENALTIES = {name: KINDS[name] for name in ("l1", "slices", "low-rank slices", "pairwise")} | {
    "plateaus": tr.TotalVariation(),
    "non-negative": tr.NonNegative(tr.TotalVariation(axes=1) + tr.L1()),
    "crossed": tr.Group(per=0) + tr.Hierarchical(along=1),
}


@pytest.mark.parametrize("name", PENALTIES)
def test_each_penalty_agrees_with_cvxpy(loss, name):
    (X, signal), rng = regression(30), np.random.default_rng(1)
    y, weights, causes = outcomes(loss, signal), rng.uniform(0.5, 2, 30), rng.normal(size=(30, 2))
    alpha = 0.3 * tr.alpha_max(X, y, PENALTIES[name], loss=loss)
    model = tr.TensorRegression(PENALTIES[name], alpha=alpha, loss=loss, tol=1e-9)
    model.fit(X, y, weights, confounders=causes)
    own = {"loss": loss, "huber_scale": getattr(model, "scale_", None)}
    reference = Reference(X, y, PENALTIES[name], alpha, weights=weights, confounders=causes, **own)
    assert_optimal(model, reference)


def test_a_deep_path_on_few_collinear_samples_converges_and_equals_single_fits(loss):
    X = np.random.default_rng(0).standard_normal((25, 40)).cumsum(axis=1).cumsum(axis=1)
    y = outcomes(loss, X[:, 3] - X[:, 5])
    path = tr.regularization_path(X, y, tr.L1(), alphas=6, loss=loss, tol=1e-6)
    assert path.dual_gaps.max() <= 1e-6 and not path.coefs[0].any() and path.coefs[1].any()
    single = tr.TensorRegression(alpha=path.alphas[2], loss=loss, tol=1e-8).fit(X, y)
    apart = X @ (path.coefs[2] - single.coef_) + path.intercepts[2] - single.intercept_
    assert np.abs(apart).max() < 0.01


@pytest.mark.slow
def test_the_search_finds_the_slice_and_can_be_repeated_saved_and_reported(loss, tmp_path):
    X, y = one_slice(loss, 120)
    model = tr.TensorRegressionCV(loss=loss).fit(X, y, groups=np.arange(120) // 2)
    assert model.p_value_ <= 0.01 and model.expected_error_ < model.empty_error_
    assert np.sum(model.coef_[1] ** 2) > 0.9 * np.sum(model.coef_**2)
    again = tr.TensorRegression(**model.best_params_).fit(X, y)
    np.testing.assert_allclose(again.coef_, model.best_estimator_.coef_, atol=1e-8)
    tr.save(model.set_params(loss="squared"), tmp_path / "model.tenreg")
    loaded = tr.load(tmp_path / "model.tenreg")
    assert loaded.score(X, y) == model.score(X, y) and f"Loss: {loss.title()}" in loaded.summary()
    tr.plot.report(loaded, tmp_path / "report.html")
    assert "Errors by sample" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_tests_hold_their_level_and_find_the_slice(loss):
    X, y = one_slice(loss, 150)
    for kind in ("marginal", "conditional"):
        assert tr.significance(X, y, 0, kind, loss=loss).selected() == [1]
    noise = (np.random.default_rng(seed).standard_normal(X.shape) for seed in range(100))
    found = [tr.significance(own, y, 0, loss=loss, n_draws=99).p_values.min() for own in noise]
    assert 0.1 <= np.mean(np.array(found) <= 0.2) <= 0.3
    stable = tr.stability_selection(X, y, tr.Group(per=0), loss=loss, n_subsamples=10)
    assert stable.frequencies[1] == 1


@pytest.mark.slow
def test_evaluation_puts_the_model_ahead_of_the_empty_one(loss):
    X, y = one_slice(loss, 100)
    result = tr.evaluate(tr.TensorRegression(loss=loss, debias=True), X, y, cv=3)
    empty = result.scores.loc["empty model"]
    assert empty["excess"] > 2 * empty["excess_se"] and "ahead of the empty" in result.verdict()


def test_a_deep_low_rank_path_on_skewed_covariates_converges(loss):
    X = np.random.default_rng(12).standard_normal((40, 6, 8)).cumsum(axis=1).cumsum(axis=2)
    X, y = np.exp(X / X.std()), outcomes(loss, X[:, 1, 0])
    for penalty in tr.Nuclear(rows=0), tr.Group(per=0):
        path = tr.regularization_path(X, y, penalty, alphas=6, loss=loss, max_iter=2000)
        assert path.dual_gaps.max() <= 1e-4


def test_repeats_equal_weights(loss):
    (X, y), counts = one_slice(loss, 40), np.arange(40) % 3
    model = tr.TensorRegression(alpha=0.05, loss=loss, tol=1e-10)
    model.set_params(huber_scale=1.0 if loss == "huber" else "auto")
    weighted = model.fit(X, y, counts).coef_
    repeated = model.fit(np.repeat(X, counts, axis=0), np.repeat(y, counts, axis=0)).coef_
    np.testing.assert_allclose(weighted, repeated, atol=1e-6)


def test_classes_refuse_it(loss):
    X, y = one_slice(loss, 20)
    with pytest.raises(ValueError, match="is for regression"):
        tr.regularization_path(X, y, tr.L1(), loss=loss, classify=True)
    with pytest.raises(ValueError, match="loss must be one of"):
        tr.TensorRegression(loss=loss.upper()).fit(X, y)
