"""The routes that small or tall problems take for speed give the answers of other libraries."""

import numpy as np
import pytest
from cases import PLAIN, gap_by_hand
from reference import Reference, assert_optimal
from sklearn.linear_model import ElasticNet, Lasso, LassoCV, MultiTaskLasso
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_info, threadpool_limits

import tenreg as tr
from tenreg import datasets as ds
from tenreg.losses import LogisticLoss
from tenreg.models.inputs.data import prepare
from tenreg.problem import condensing
from tenreg.problem.dataset import Choice
from tenreg.solvers.methods import coordinate
from tenreg.solvers.methods.prox_newton import NewtonSteps
from tenreg.solvers.working.refined import Checkpoint
from tenreg.solvers.working.subsets import BlockSet
from tenreg.solvers.working.working_set import WorkingSet

EXACT = {"tol": 1e-13, "max_iter": 100_000}


def counted(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)

    def counting(*arguments, **options):
        calls.append(None)
        return function(*arguments, **options)

    monkeypatch.setattr(owner, name, counting)
    return calls


def sparse_data(n, shape, response_axes=0, snr=2.0, correlation=0.6, seed=0):
    coef = ds.make_sparse_coef(shape, 2, per=0, random_state=seed)
    data = ds.make_regression(
        coef, n, response_axes, snr=snr, correlation=correlation, random_state=seed
    )
    return data.X + 3, data.y


@pytest.mark.parametrize("seed", range(40))
def test_sweeps_solve_groups_on_any_axes(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(2, 5, rng.integers(2, 5)).tolist())
    per = tuple(rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)].tolist())
    weights = rng.uniform(0.3, 3, [shape[axis] for axis in per]) if seed % 2 else None
    X, y = sparse_data(int(rng.choice([12, 300])), shape, rng.integers(len(shape)), seed=seed)
    penalty = tr.Group(per=per, weights=weights)
    sweeps = counted(monkeypatch, coordinate.BlockHessians, "minimize")
    path = tr.regularization_path(X, y, penalty, alphas=15, eps=0.03, tol=1e-7)
    pairs = zip(path.alphas, path.coefs, strict=True)
    assert max(gap_by_hand(X, y, penalty, *pair) for pair in pairs) <= 1e-7 + 1e-11
    assert sweeps


def test_sweeps_equal_scikit_learn():
    X, Y = sparse_data(40, (30, 4), 1)
    pairs = [
        (tr.TensorRegression(tr.Group(per=0), alpha=0.1), MultiTaskLasso(0.1, **EXACT)),
        (tr.TensorRegression(alpha=0.1, ridge=0.3), ElasticNet(0.4, l1_ratio=0.25, **EXACT)),
    ]
    for ours, theirs in pairs:
        found = ours.set_params(tol=1e-12).fit(X, Y).coef_
        np.testing.assert_allclose(found, theirs.fit(X, Y).coef_, atol=1e-6)


def test_another_method_takes_over_where_sweeps_give_up(monkeypatch):
    X, y = sparse_data(30, (8, 6), correlation=0.99)
    monkeypatch.setattr("tenreg.solvers.costs.most_sweeps", lambda work, budget: 3)
    sweeps = counted(monkeypatch, coordinate.BlockHessians, "minimize")
    path = tr.regularization_path(X, y, tr.L1(), alphas=20, eps=0.001)
    pairs = zip(path.alphas, path.coefs, strict=True)
    assert max(gap_by_hand(X, y, tr.L1(), *pair) for pair in pairs) <= 1e-4
    assert len(sweeps) == 1


@pytest.mark.parametrize("seed", range(4))
def test_the_lasso_converges_on_smooth_spectra(seed):
    """Neighbouring wavelengths are nearly equal, and some are repeated."""
    rng = np.random.default_rng(seed)
    peaks = np.exp(-(((np.arange(150) - rng.uniform(0, 150, (12, 1))) / 15) ** 2))
    X = rng.lognormal(size=(40, 12)) @ peaks + 1e-4 * rng.standard_normal((40, 150))
    X[:, 1::10] = X[:, ::10]
    y = X[:, 70] - X[:, 74] + 0.01 * rng.standard_normal(40)
    path = tr.regularization_path(X, y, tr.L1(), alphas=15, eps=1e-5)
    pairs = zip(path.alphas, path.coefs, strict=True)
    assert max(gap_by_hand(X, y, tr.L1(), *pair) for pair in pairs) <= 1e-4


@pytest.mark.parametrize("penalty", [tr.Group(per=0), tr.Nuclear(rows=0)], ids=repr)
@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_few_collinear_samples_take_few_steps(penalty, classify, seed):
    X, y = sparse_data(30, (20, 12), correlation=0.999, seed=seed)
    y = y > np.median(y) if classify else y
    path = tr.regularization_path(X, y, penalty, alphas=12, eps=1e-4, tol=1e-8, classify=classify)
    assert path.dual_gaps.max() <= 1e-8 and path.n_iters[-1] < 30
    if not classify:
        assert gap_by_hand(X, y, penalty, path.alphas[-1], path.coefs[-1]) <= 1.1e-8


@pytest.mark.parametrize(
    "penalty",
    [tr.Nuclear(rows=0), tr.Nuclear(rows=(0, 1)), tr.Nuclear(rows=2, cols=1, weights=[1, 9, 0.5])],
    ids=repr,
)
def test_the_root_of_the_derivative_of_shrinkage(penalty):
    rng = np.random.default_rng(0)
    T, directions = rng.standard_normal((3, 4, 5)), rng.standard_normal((7, 3, 4, 5))
    step = 0.8 * np.median(np.linalg.svdvals(T.reshape(3, -1))) / (1 + (penalty.cols is not None))
    changes = [
        penalty.prox(T + 1e-6 * one, step) - penalty.prox(T - 1e-6 * one, step)
        for one in directions
    ]
    root = penalty.resolve(T.shape).shrink_root(T[None], step, directions)
    wanted = directions.reshape(7, -1) @ np.reshape(changes, (7, -1)).T / 2e-6
    assert wanted.any()
    np.testing.assert_allclose(root @ root.T, wanted, atol=1e-6)


def test_the_hessian_of_several_classes_gives_the_change_in_the_gradient():
    X, y = sparse_data(60, (4,))
    y = np.digitize(y, np.quantile(y, [0.3, 0.7]))
    dataset = prepare(X, y, owner="test", loss_type=LogisticLoss).dataset
    smooth = WorkingSet(*dataset.problem(Choice(tr.L1())), single=False).smooth(np.zeros(1, int), 1)
    coef, move = 0.3 * np.random.default_rng(0).standard_normal((2, 1, 4, 3))

    def gradient(at):
        for _ in range(20):  # Each call takes a Newton step in the intercepts.
            correlation = smooth.correlation(at, smooth.image(at))
        return -correlation.ravel()

    change = (gradient(coef + 1e-4 * move) - gradient(coef - 1e-4 * move)) / 2e-4
    hessian = smooth.loss.hessian(smooth.design.rows(np.arange(60)))
    np.testing.assert_allclose(hessian @ move.ravel(), change, atol=1e-4)


@pytest.mark.parametrize("alpha", [0.05, 0.002])
def test_newton_steps_reach_the_optimum(alpha, monkeypatch):
    X, y = sparse_data(200, (5, 3))
    y, steps = y > np.quantile(y, 0.7), counted(monkeypatch, NewtonSteps, "step")
    model = tr.TensorClassifier(alpha=alpha, tol=1e-9).fit(X, y)
    assert_optimal(model, Reference(X, y, tr.L1(), alpha, classify=True))
    assert 0 < len(steps) < 30


def test_tall_data_is_condensed_with_the_same_errors(monkeypatch):
    X, y = sparse_data(6000, (20,))
    alphas, passes = np.geomspace(0.5, 0.002, 12), counted(monkeypatch, condensing, "condense")
    ours = tr.TensorRegressionCV(tr.L1(), alphas=alphas, cv=KFold(4), tol=1e-6, **PLAIN).fit(X, y)
    theirs = LassoCV(alphas=alphas, cv=KFold(4), **EXACT).fit(X, y)
    np.testing.assert_allclose(ours.mse_path_, theirs.mse_path_, rtol=1e-5)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-3)
    assert len(passes) == 1


@pytest.mark.parametrize("alpha", [0.0, 1e-12])
def test_tiny_alphas_are_fitted_on_the_samples(alpha):
    """Moments cannot tell these columns apart."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60_000, 1)) + 1e-7 * rng.standard_normal((60_000, 3))
    y = X @ [3.0, -2.0, 1.0]
    dataset = prepare(X, y, owner="test").dataset
    small = condensing.condensed(dataset, 50, 1e-4)
    assert small.design.shape[0] < 10
    assert condensing.problem_at(small, Choice(tr.L1()), alpha)[0].design is dataset.design
    assert condensing.problem_at(small, Choice(tr.L1()), 0.1)[0].design is small.design
    path = tr.regularization_path(X, y, tr.L1(), alphas=[*np.geomspace(1, 0.01, 30), 0])
    np.testing.assert_allclose(path.coefs[-1], [3, -2, 1], atol=1e-5)


def test_the_thread_limits_of_blas_are_put_back():
    X, y = sparse_data(300, (60, 70))
    with threadpool_limits(2):
        before = threadpool_info()
        found = tr.TensorRegression(alpha=0.2, tol=1e-9).fit(X, y)
        assert threadpool_info() == before
    wanted = Lasso(0.2, **EXACT).fit(X.reshape(300, -1), y)
    np.testing.assert_allclose(found.coef_.ravel(), wanted.coef_, atol=1e-4)


@pytest.mark.parametrize("tol", [1e-6, 1e-11])
@pytest.mark.parametrize(
    "penalty", [tr.L1(), tr.Group(per=0), tr.Group(per=1, q=3), tr.Nuclear(rows=0)], ids=repr
)
def test_float32_products_reach_any_tolerance(penalty, tol, monkeypatch):
    X, y = sparse_data(400, (40, 30))
    steps = counted(monkeypatch, Checkpoint, "reduced")
    retreats = [counted(monkeypatch, own, "use_float64") for own in (WorkingSet, BlockSet)]
    path = tr.regularization_path(X, y, penalty, alphas=12, eps=0.1, tol=tol)
    pairs = zip(path.alphas, path.coefs, strict=True)
    assert max(gap_by_hand(X, y, penalty, *pair) for pair in pairs) <= tol + 1e-13
    assert steps and not any(retreats)


def test_refinement_with_folds_scales_and_a_ridge_equals_float64(monkeypatch):
    X, y = sparse_data(300, (90, 10, 2), 1)
    X *= np.geomspace(0.1, 10, 10)
    settings = {"alphas": [0.5, 0.2, 0.1], "ridge": 0.05, "standardize": True, "debias": False}
    model = tr.TensorRegressionCV(tr.Group(per=0), tol=1e-10, **settings)
    errors, coef = model.fit(X, y).mse_path_, model.coef_
    monkeypatch.setattr("tenreg.solvers.batch.suits_float32", lambda *_: False)
    np.testing.assert_allclose(errors, model.fit(X, y).mse_path_, rtol=1e-4)
    np.testing.assert_allclose(coef, model.coef_, atol=1e-4 * np.abs(coef).max())
