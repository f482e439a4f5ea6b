"""Every method, by itself, on every kind of problem that it applies to, against CVXPY."""

import numpy as np
import pytest
from cases import CONVEX, outcomes, regression
from reference import Reference, assert_optimal

import tenreg as tr
from tenreg.models.inputs.data import loss_type_for, prepare
from tenreg.problem.dataset import Choice
from tenreg.problem.problem import Settings
from tenreg.solvers import dispatch
from tenreg.solvers.methods import dual_newton
from tenreg.solvers.working.working_set import WorkingSet

NAMES = "l1", "slices", "fibers", "low-rank slices", "hierarchical", "crossed groups", "pairwise"
PENALTIES = {name: CONVEX[name] for name in NAMES} | {"rows": tr.Group(per=0)}
DATA = "one response", "responses", "ridge", "ridges", "missing", "two classes", "three classes"
LOSSES = {"poisson": {}, "huber": {"huber_scale": 2.0}, "cox": {}}


def case(data):
    """Return X, y and the settings that the estimator shares with the reference."""
    X, y = regression(40, int(data in ("responses", "ridges", "missing")), noise=3)
    if data in LOSSES:
        return X, outcomes(data, y), {"loss": data, **LOSSES[data]}
    if data == "missing":
        y[::7, 0] = np.nan
    if "classes" in data:
        y = np.digitize(y, np.quantile(y, [0.5] if data == "two classes" else [0.3, 0.7]))
    if data == "ridges":
        shape = X.shape[1:] + y.shape[1:]
        return X, y, {"ridge": np.random.default_rng(0).uniform(0, 2, shape)}
    return X, y, {"ridge": 0.1} if data == "ridge" else {}


def applies(method, data, penalty):
    X, y, settings = case(data)
    loss_type = loss_type_for(y, "classes" in data, settings.get("loss", "squared"))
    dataset = prepare(X, y, owner="test", loss_type=loss_type).dataset
    working = WorkingSet(*dataset.problem(Choice(penalty, settings.get("ridge", 0))), single=False)
    return method().applies(working, dispatch.Dispatcher(Settings(), False)._workload(working, 1))


CASES = [
    pytest.param(method, data, penalty, id=f"{method.__name__}-{data}-{name}")
    for method in dispatch.METHODS
    for data in (*DATA, *LOSSES)
    for name, penalty in PENALTIES.items()
    if applies(method, data, penalty)
]
# The other methods need nothing of total variation that this one's small problems do not use.
CASES += [
    pytest.param(dispatch.Plateaus, data, tr.TotalVariation(axes=(0, 1)), id=f"Plateaus-{data}")
    for data in ("one response", "ridge", "two classes")
]


@pytest.mark.parametrize(("method", "data", "penalty"), CASES)
def test_each_method_reaches_the_optimum(method, data, penalty, monkeypatch):
    monkeypatch.setattr(dispatch, "METHODS", [method])
    X, y, settings = case(data)
    classify = "classes" in data
    alpha = 0.3 * tr.alpha_max(X, y, penalty, classify=classify, **settings)
    estimator = tr.TensorClassifier if classify else tr.TensorRegression
    model = estimator(penalty, alpha=alpha, tol=1e-9, **settings).fit(X, y)
    assert_optimal(model, Reference(X, y, penalty, alpha, classify=classify, **settings))


def test_dual_newton_does_not_chase_rounding_from_an_optimal_start(monkeypatch):
    solves, correction = [], dual_newton._Descent._correction
    monkeypatch.setattr(dispatch, "METHODS", [dispatch.DualNewton])
    monkeypatch.setattr(
        dual_newton._Descent, "_correction", lambda *own: solves.append(1) or correction(*own)
    )
    # Without noise the path is straight, so that each start is exact.
    X = np.random.default_rng(1).standard_normal((50, 12))
    y, alphas = X[:, :3].sum(axis=1), np.geomspace(1e-4, 1e-9, 30)
    path = tr.regularization_path(X, y, tr.L1(), alphas=alphas, loss="huber", huber_scale=1e-3)
    assert path.dual_gaps.max() <= 1e-4 and len(solves) < 25 * len(alphas)


def test_no_method_goes_untested():
    # CVXPY has no tensor nuclear norm, so `test_atoms...` stands in.
    untested = set(dispatch.METHODS) - {own.values[0] for own in CASES}
    assert untested == {dispatch.Atoms}
    assert [m for m in dispatch.METHODS if applies(m, DATA[0], tr.TensorNuclear())] == [*untested]


def test_atoms_reach_the_nuclear_norm_of_a_repeated_matrix():
    """If X repeats along an axis of length two, the norm is that of a matrix over the root of 2."""
    X, y = regression(60, shape=(4, 3))
    model = tr.TensorRegression(tr.TensorNuclear(), alpha=0.3, tol=1e-6)
    found = model.fit(np.stack([X, X], axis=3), y).predict(np.stack([X, X], axis=3))
    wanted = tr.TensorRegression(tr.Nuclear(rows=0), alpha=0.3 / np.sqrt(2), tol=1e-10).fit(X, y)
    assert_optimal(wanted, Reference(X, y, tr.Nuclear(rows=0), 0.3 / np.sqrt(2)))
    np.testing.assert_allclose(found, wanted.predict(X), atol=1e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(3))
def test_admm_stays_finite_on_nearly_dependent_columns(seed, monkeypatch):
    """Its step grew without end while the multipliers stood still, until rounding took over."""
    monkeypatch.setattr(dispatch, "METHODS", [dispatch.Admm])
    rng = np.random.default_rng(seed)
    X = np.repeat(rng.standard_normal((24, 2)), 4, axis=1) + 1e-6 * rng.standard_normal((24, 8))
    y = X[:, ::4] + rng.standard_normal((24, 2))
    y[:19, 0] = np.nan
    penalty = tr.L1(weights=rng.uniform(0.03, 4, (8, 2)))
    model = tr.TensorRegression(penalty, alpha=1e-9, max_iter=1000).fit(X, y)
    assert np.nanmean((model.predict(X) - y) ** 2) < np.nanvar(y)
