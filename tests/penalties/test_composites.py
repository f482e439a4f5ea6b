"""Total variation, latent sums and constraints, from the norms to the estimators."""

import numpy as np
import pytest
from cases import (
    COLUMNS,
    COMPOSITE,
    EXACT,
    HUBS,
    ITERATIVE,
    LOW_RANK,
    RING,
    ROWS,
    SQUARE,
    TV,
    regression,
)
from reference import Reference, assert_optimal
from scipy.sparse import csr_array, triu

import tenreg as tr
from tenreg.cli._penalty_text import parse_penalty
from tenreg.penalties.checks import check_penalty
from tenreg.solvers import costs


@pytest.mark.parametrize("name", [*EXACT, "subnetwork", "hubs"])
def test_shared_checks(name):
    check_penalty(COMPOSITE[name], SQUARE, tol=1e-9 if name in EXACT else 1e-5)


@pytest.mark.parametrize("penalty", [TV(), TV() + tr.L1(), EXACT["both constraints"]], ids=repr)
def test_a_masked_entry_links_no_neighbours(penalty, monkeypatch):
    monkeypatch.setattr(costs, "plateaus", lambda work: 0)
    (X, y), mask = regression(25, shape=SQUARE), np.ones(SQUARE, bool)
    mask[2] = mask[:, 2] = False
    model = tr.TensorRegression(penalty, alpha=0.2, mask=mask, tol=1e-9)
    model.fit(np.where(mask, X, np.nan), y)
    assert_optimal(model, Reference(X * mask, y, penalty, 0.2, present=mask))
    assert np.all(model.structure_.plateaus[~mask] == -1)


def test_every_form_of_a_graph_is_the_same():
    T, edges = (
        np.random.default_rng(0).normal(size=(3, 5)),
        [[0, 1], [2, 1], [3, 2], [3, 4], [1, 0]],
    )
    chain = np.eye(5, k=1) + np.eye(5) + np.eye(5, k=-1)
    wanted = np.abs(np.diff(T)).sum()
    for penalty in TV(graph=chain), TV(graph=triu(csr_array(chain))), TV(axes=1, graph=edges):
        assert penalty(T) == pytest.approx(wanted)
    assert TV(graph=tr.Graph([[0, 14]], weights=[2]))(T) == pytest.approx(
        2 * abs(T[0, 0] - T[2, 4])
    )
    assert TV().dual_norm(T) == np.inf
    X, y = regression(20, shape=T.shape)
    fits = [tr.TensorRegression(None, smooth={own: 1}).fit(X, y) for own in (1, tr.Graph(chain))]
    np.testing.assert_allclose(fits[0].coef_, fits[1].coef_, atol=1e-6)


def test_plateaus_are_exact_and_refitted_by_least_squares():
    rng, coef = np.random.default_rng(0), np.zeros((8, 8))
    coef[1:4, 2:6], coef[5:, :3] = 1, -1
    X = rng.normal(size=(120, 8, 8)) * rng.uniform(0.5, 2, (8, 8))
    y = np.tensordot(X, coef) + rng.normal(size=120)
    model = tr.TensorRegression(TV() + tr.L1(), alpha=0.3, debias=True, standardize=True).fit(X, y)
    found = model.structure_
    np.testing.assert_allclose(np.append(found.levels, 0)[found.plateaus], model.coef_, rtol=1e-14)
    sums = np.column_stack([X[:, found.plateaus == at].sum(1) for at in range(len(found.levels))])
    np.testing.assert_allclose(np.linalg.lstsq(sums - sums.mean(0), y)[0], found.levels, atol=1e-6)
    assert np.abs(model.coef_ - coef).max() < 0.3 and "plateaus" in model.summary()
    lower, upper = model.coef_interval()
    assert np.ptp((upper - lower)[found.plateaus == 0]) < 1e-12 < (upper - lower).max()


def test_columns_that_add_up_to_zero_leave_the_mean_alone():
    X, y = regression(40, shape=(12,))
    model = tr.TensorRegression(TV(), alpha=0.3).fit(X - X.mean(axis=1, keepdims=True), y)
    assert np.abs(model.coef_).max() < 10


def test_latent_parts_add_up_and_are_refitted():
    rng, spikes = np.random.default_rng(0), np.zeros((10, 10))
    spikes[[1, 4, 8], [7, 2, 2]] = 4
    coef, X = np.outer(*rng.normal(size=(2, 10))) + spikes, rng.normal(size=(200, 10, 10))
    penalty = tr.Latent(0.4 * tr.L1(), tr.Nuclear(rows=0))
    model = tr.TensorRegression(penalty, debias=True, standardize=True)
    found = model.fit(X, np.tensordot(X, coef) + rng.normal(size=200)).structure_
    np.testing.assert_allclose(sum(found.parts), model.coef_, atol=1e-12)
    assert found.structures[1].ranks == np.linalg.matrix_rank(found.parts[1]) == 1
    assert np.abs(found.parts[0] - spikes).max() < 0.3 and "Part 2" in model.summary()
    lower, upper = model.coef_interval()
    assert np.mean((lower < coef) & (coef < upper)) > 0.8


@pytest.mark.parametrize(
    ("inner", "response_axes"),
    [(tr.L1(), 0), (LOW_RANK, 0), (ROWS, 2), (TV(), 0), (HUBS.penalty, 2)],
    ids=repr,
)
def test_constraints_survive_scaling_and_debiasing(inner, response_axes):
    X, y = regression(60, response_axes, shape=SQUARE)
    X = X * np.random.default_rng(0).uniform(0.3, 3, X.shape[1:])
    settings = {"alpha": 0.1, "debias": 0.7, "standardize": True, "scale_responses": True}
    even = tr.TensorRegression(tr.Symmetric(inner), **settings).fit(X, y).tensor_
    np.testing.assert_array_equal(even, even.swapaxes(0, 1))
    positive = tr.TensorRegression(tr.NonNegative(inner), **settings).fit(X, y).tensor_
    assert even.any() and positive.any() and positive.min() >= 0


@pytest.mark.parametrize("constraint", [tr.Symmetric, tr.NonNegative])
@pytest.mark.parametrize("ridge", [0.0, 0.3])
def test_a_constraint_holds_without_its_norm(constraint, ridge):
    X, y = regression(60, shape=SQUARE)
    model = tr.TensorRegression(constraint(tr.L1()), alpha=0, ridge=ridge).fit(X, y)
    assert_optimal(model, Reference(X, y, constraint(tr.L1()), 0.0, ridge=ridge))


@pytest.mark.parametrize("side", ["X", "y"])
def test_the_search_notices_symmetry_and_finds_a_hub(side):
    rng, coef = np.random.default_rng(0), np.zeros((12, 12))
    coef[3] = rng.choice([-1, 1], 12)
    coef, noise, dose = coef + coef.T, rng.normal(size=(70, 12, 12)), rng.normal(size=(70, 1))
    X, y = noise + noise.mT, dose[..., None] * coef + noise + noise.mT
    X, y = (X, np.tensordot(X, coef) + dose[:, 0]) if side == "X" else (dose, y)
    model = tr.TensorRegressionCV(cv=2, ridge=0, debias=False, standardize=False).fit(X, y)
    np.testing.assert_array_equal(model.tensor_, model.tensor_.mT)
    assert (
        isinstance(model.penalty_.penalty, tr.Latent) and model.structure_.structures[0].support[3]
    )
    lasso = tr.Symmetric(tr.L1(), model.penalty_.axes)
    model = tr.TensorRegression(lasso, alpha=0.3, tol=1e-9).fit(X, y)
    assert_optimal(model, Reference(X, y, lasso, 0.3))
    assert f"Found {np.count_nonzero(np.triu(model.tensor_))} of 78 distinct" in model.summary()


@pytest.mark.parametrize("name", ["graph", "hubs", "both constraints"])
def test_searches_are_saved_and_loaded(name, tmp_path):
    X, y = regression(60, shape=SQUARE)
    smooth = {tr.Graph([[0, 1], [1, 3]], axes=0): 0.1}
    settings = {"alphas": [1, 0.5], "cv": 2, "ridge": 0, "debias": True, "standardize": False}
    model = tr.TensorRegressionCV(COMPOSITE[name], smooth=smooth, **settings).fit(X, y)
    tr.save(model, tmp_path / "model.tenreg")
    loaded = tr.load(tmp_path / "model.tenreg")
    assert (loaded.penalty, loaded.smooth) == (model.penalty, smooth)
    assert loaded.summary() == model.summary()


def test_penalty_text(tmp_path):
    np.savetxt(path := tmp_path / "total-variation.csv", RING, delimiter=",")
    assert parse_penalty(f"total-variation(axes=1, graph={str(path)!r})") == EXACT["graph"]
    assert parse_penalty("symmetric(latent(group(per=0), group(per=1)))") == HUBS
    assert parse_penalty(repr(EXACT["both constraints"])) == EXACT["both constraints"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: TV(graph=np.ones((3, 3))), "has 3 nodes"),
        (lambda: TV(axes=0, graph=[[0, 4]]), "has 5 nodes"),
        (lambda: TV(graph=np.ones((4, 3))), "square adjacency matrix"),
        (lambda: TV(graph=-RING), "not negative"),
        (lambda: TV(graph=[[0, 1], [1, 2], [2, -1]]), "whole numbers"),
        (lambda: TV(graph=np.eye(4)), "no edge"),
        (lambda: TV(graph=RING, weights=[1]), "its own weights"),
        (lambda: TV(weights=[1, 2]), "one weight per axis"),
        (lambda: tr.Latent(tr.L1()), "two or more"),
        (lambda: tr.Latent(tr.L1(), tr.TensorNuclear()), "cannot be a part"),
        (lambda: tr.Latent(TV(axes=0), TV(axes=1)), "Only one part"),
        (lambda: tr.Latent(ROWS, COLUMNS) + tr.L1(), "part of a sum"),
        (lambda: tr.Symmetric(tr.L1(), (1, 2)), "equal length"),
        (lambda: tr.Symmetric(tr.TensorNuclear()), "under a constraint"),
        (lambda: tr.NonNegative(None), "alpha=0"),
        (lambda: tr.L1() + tr.NonNegative(ROWS), r"NonNegative\(P \+ Q\)"),
        (lambda: tr.NonNegative(ITERATIVE["few flat slices"]), "nothing unpenalized"),
    ],
)
def test_bad_penalties(make, message):
    with pytest.raises(ValueError, match=message):
        make()(np.ones(SQUARE))
