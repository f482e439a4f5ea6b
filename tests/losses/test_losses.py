"""The contract of a loss, and a loss that the library has never seen."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest
from cases import regression
from scipy.special import xlogy
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import log_loss

import tenreg as tr
from tenreg.losses import HuberLoss, LogisticLoss, Loss, PoissonLoss, SquaredLoss
from tenreg.losses.checks import check_loss

RNG = np.random.default_rng(0)
COUNTS = RNG.poisson(2, (20, 3))


@dataclass(frozen=True)
class Poisson(Loss):
    mean = staticmethod(np.exp)

    @staticmethod
    def value(f, y):
        return np.exp(f) - y * f + xlogy(y, y) - y

    @staticmethod
    def derivatives(f, y):
        return np.exp(f) - y, np.exp(f)

    @staticmethod
    def conjugate(u, y):
        return xlogy(u + y, u + y) - u - xlogy(y, y)


Counts = partial(tr.TensorRegression, loss=Poisson)


@pytest.mark.parametrize(
    ("kind", "targets"),
    [
        (SquaredLoss, RNG.standard_normal((20, 3))),
        (LogisticLoss, COUNTS[:, :1] > 1),
        (LogisticLoss, np.eye(4)[COUNTS[:, 0] % 4]),
        (LogisticLoss, RNG.dirichlet(np.ones(20), 20)),
        (PoissonLoss, COUNTS),
        (HuberLoss, RNG.standard_normal((20, 3))),
        (Poisson, COUNTS),
    ],
)
def test_losses_pass_their_checks(kind, targets):
    check_loss(kind, targets)


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("value", staticmethod(lambda f, y: np.exp(f) - y * f)),
        ("derivatives", staticmethod(lambda f, y: (np.exp(f) - y, np.ones_like(f)))),
        ("conjugate", staticmethod(lambda u, y: xlogy(u + y, u + y))),
        ("mean", staticmethod(lambda f: f)),
        ("curvature_bound", 1.0),
        ("curvature_rate", 0.1),
    ],
)
def test_the_checks_catch_each_mistake(name, wrong):
    with pytest.raises(AssertionError):
        check_loss(type("Wrong", (Poisson,), {name: wrong}), COUNTS)


def counts(n, response_axes=0):
    X, score = regression(n, response_axes, noise=0)
    return X, np.random.default_rng(1).poisson(np.exp(0.7 * (score - score.mean()) / score.std()))


def test_a_new_loss_equals_scikit_learn():
    X, y = counts(80)
    ours = Counts(None, ridge=0.1).fit(X, y)
    theirs = PoissonRegressor(alpha=0.1, tol=1e-12, max_iter=1000).fit(X.reshape(80, -1), y)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X.reshape(80, -1)), rtol=1e-4)


@pytest.mark.parametrize("penalty", [tr.L1(), tr.Group(per=0), tr.Nuclear(rows=0)], ids=repr)
@pytest.mark.parametrize("response_axes", [0, 1])
def test_a_new_loss_has_a_true_certificate(penalty, response_axes):
    X, y = counts(80, response_axes)

    def objective(model):
        fit = Poisson.value(np.log(model.predict(X)), y).sum() / len(y)
        return fit + 0.05 * penalty(model.coef_)

    rough, exact = (Counts(penalty, alpha=0.05, tol=tol).fit(X, y) for tol in (1e-2, 1e-10))
    assert -1e-9 <= 1 - objective(exact) / objective(rough) <= rough.dual_gap_ + 1e-9
    slope = np.tensordot(X, y - exact.predict(X), (0, 0)) / len(y)
    assert penalty.dual_norm(slope) == pytest.approx(0.05, rel=1e-4)


def test_a_new_loss_works_in_the_search_and_with_the_pivotal_alpha():
    X, y = counts(1200)
    assert tr.TensorRegressionCV(loss=Poisson).fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.15
    y = np.random.default_rng(0).poisson(np.exp(0.5 * X[:, 1, 2, 0]))
    assert Counts(debias=True).fit(X, y).coef_[1, 2, 0] == pytest.approx(0.5, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "model", [tr.TensorClassifierCV(), tr.TensorClassifier()], ids=["cv", "one"]
)
def test_a_small_site_of_one_class_gets_a_modest_effect(model, classes):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((1120, 6, 5))
    y = np.digitize(X[:, 1, :3].sum(axis=1) + rng.logistic(size=1120), [0, 2][: classes - 1])
    site = rng.choice([*"AB"], 1120)
    site[np.flatnonzero(y == 1)[:3]], site[120::4] = "C", "C"
    table = pd.DataFrame({"site": site})
    model.fit(X[:120], y[:120], confounders=table[:120])
    assert np.abs(model.confounder_coef_).max() < 5
    assert log_loss(y[120:], model.predict_proba(X[120:], table[120:])) < np.log(classes) + 0.1


def test_a_separating_confounder_gives_finite_odds():
    rng = np.random.default_rng(0)
    X, score = rng.standard_normal((60, 4, 3)), rng.standard_normal(60)
    model = tr.TensorClassifierCV().fit(X, score > 0, confounders=score)
    assert model.converged_ and model.score(X, score > 0, confounders=score) > 0.9
    assert np.abs(model.decision_function(X, score)).max() < 20


@pytest.mark.parametrize(
    "penalty", [tr.Group(per=0, weights=[0, 1, 1, 1]), tr.TotalVariation(axes=1)], ids=repr
)
@pytest.mark.parametrize("classes", [2, 3])
def test_an_unpenalized_block_that_separates_gives_finite_odds(penalty, classes):
    X = np.random.default_rng(0).standard_normal((60, 4, 5))
    y = np.digitize(X[:, 0].sum(axis=1), [-1, 1][: classes - 1])
    model = tr.TensorClassifier(penalty, alpha=0.05).fit(X, y)
    assert model.converged_ and model.score(X, y) > 0.85
    assert np.abs(model.decision_function(X)).max() < 20


def test_a_non_negative_mean_that_separates_gives_finite_odds():
    X = np.random.default_rng(0).standard_normal((60, 4, 5))
    y = X.sum(axis=(1, 2)) > 0
    model = tr.TensorClassifier(tr.NonNegative(tr.TotalVariation()), alpha=0.05).fit(X, y)
    assert model.converged_ and model.score(X, y) > 0.9
    assert np.abs(model.decision_function(X)).max() < 20


@pytest.mark.parametrize("loss", ["poisson", "cox"])
def test_a_marker_whose_carriers_have_no_events_keeps_its_convex_coefficient(loss):
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((100, 6)) < 0.3)
    y = np.c_[1 - X[:, 0], rng.exponential(1, 100)] if loss == "cox" else 3 - 3 * X[:, 0]
    model = tr.TensorRegression(alpha=0.1, loss=loss, debias=True).fit(X, y)
    assert model.coef_[0] == model.convex_coef_[0] and -5 < model.coef_[0] < 0


def test_a_huge_rate_ratio_that_the_counts_show_is_refitted():
    X = 1.0 * (np.random.default_rng(0).random((60, 6)) < 0.5)
    y = 2 * np.exp(12 * X[:, 0])
    model = tr.TensorRegression(alpha=0.9 * tr.alpha_max(X, y, tr.L1(), loss="poisson"))
    model.set_params(loss="poisson", debias=True).fit(X, y)
    assert model.coef_[0] == pytest.approx(12, abs=1e-3)


def test_an_unpenalized_block_of_one_class_that_separates_gives_finite_odds():
    X = np.random.default_rng(0).standard_normal((60, 5))
    y, weights = np.where(X[:, 0] > 0.5, 2, X[:, 1] > 0), np.ones((5, 3))
    weights[0, 2] = 0
    model = tr.TensorClassifier(tr.L1(weights=weights), alpha=0.02).fit(X, y)
    assert model.converged_ and model.score(X, y) > 0.85
    assert np.abs(model.decision_function(X)).max() < 20


def test_an_unpenalized_block_that_isolates_the_only_count_gives_finite_rates():
    X = np.random.default_rng(0).standard_normal((60, 4, 5))
    y = 3.0 * (np.arange(60) == X[:, 0].sum(axis=1).argmax())
    penalty = tr.Group(per=0, weights=[0, 1, 1, 1])
    model = tr.TensorRegression(penalty, alpha=0.05, loss="poisson").fit(X, y)
    assert model.converged_ and model.predict(X).min() > 1e-9


def test_a_strong_confounder_that_does_not_separate_is_left_alone():
    rng = np.random.default_rng(0)
    X, score = rng.standard_normal((200, 3)), np.r_[40.0, rng.standard_normal(199)]
    y = score + rng.logistic(size=200) > 0
    ours = tr.TensorClassifier(alpha=10.0).fit(X, y, confounders=score)
    theirs = LogisticRegression(alpha=0.0, tol=1e-12).fit(score[:, None], y)
    np.testing.assert_allclose(ours.confounder_coef_, theirs.coef_[0], rtol=1e-5)


@pytest.mark.parametrize("penalty", [tr.L1(), tr.Group(per=0), tr.Nuclear(rows=0)], ids=repr)
@pytest.mark.parametrize("seed", range(5))
def test_debiasing_does_not_make_probabilities_extreme(penalty, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((2050, 6, 5))
    y = 2 * X[:, 1, :3].sum(axis=1) + rng.logistic(size=2050) > 0
    alpha = 0.25 * tr.alpha_max(X[:50], y[:50], penalty, classify=True)
    model = tr.TensorClassifier(penalty, alpha=alpha, debias=True).fit(X[:50], y[:50])
    assert log_loss(y[50:], model.predict_proba(X[50:])) < np.log(2)
