"""Fits on a GPU agree with those on the CPU. The tests of that skip where there is none."""

import numpy as np
import pytest
from cases import COMPOSITE, KINDS, SQUARE, outcomes, regression
from scipy import sparse

import tenreg as tr
from tenreg.models.inputs.covariates import memory_budget
from tenreg.models.inputs.data import prepare
from tenreg.solvers.batch import BatchSolver

torch = pytest.importorskip("torch")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@needs_gpu
@pytest.mark.parametrize("name", KINDS)
def test_numpy_input_moves_to_the_gpu(name):
    X, y = regression(3000)
    wanted = tr.TensorRegression(KINDS[name], alpha=0.2).fit(X, y).predict(X)
    model = tr.TensorRegression(KINDS[name], alpha=0.2, device="cuda").fit(X, y)
    assert model.converged_
    np.testing.assert_allclose(model.predict(X), wanted, atol=0.02 * wanted.std())


def assert_agree(model, X, y, within=0.02, **more):
    """The fit and the predictions on a GPU are those on the CPU."""
    told = {name: more[name] for name in more.keys() & {"confounders", "offset"}}
    predict = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    wanted = getattr(model.fit(X, y, **more), predict)(X, **told)
    placed = torch.asarray(X, device="cuda")
    found = getattr(model.fit(placed, y, **more), predict)(placed, **told)
    assert model.converged_ and (predict == "predict_proba" or found.is_cuda)
    np.testing.assert_allclose(torch.as_tensor(found).cpu(), wanted, atol=within * wanted.std())


@needs_gpu
@pytest.mark.parametrize("name", COMPOSITE)
def test_composite_penalties(name):
    model = tr.TensorRegression(COMPOSITE[name], alpha=0.2, debias=0.5)
    assert_agree(model, *regression(200, shape=SQUARE))


@needs_gpu
@pytest.mark.parametrize("loss", ["poisson", "huber", "cox"])
@pytest.mark.parametrize("name", ["l1", "low-rank slices"])
def test_losses_with_weights_and_confounders(loss, name):
    (X, signal), rng = regression(300), np.random.default_rng(0)
    more = {"sample_weight": rng.uniform(1, 2, 300), "confounders": rng.normal(size=(300, 2))}
    model = tr.TensorRegression(KINDS[name], loss=loss, debias=True, standardize=True, alpha=0.05)
    assert_agree(model, X, outcomes(loss, signal), **more)


@needs_gpu
@pytest.mark.parametrize("kind", [tr.TensorRegression, tr.TensorRegressionCV])
@pytest.mark.parametrize("data", ["plain", "responses", "gaps", "far from zero", "rare"])
def test_defaults(kind, data):
    X, y = regression(150, int(data == "responses"))
    X[3, 0, 0] = np.nan if data == "gaps" else X[3, 0, 0]
    X[5:, 1, 1] *= data != "rare"
    X += 1e6 * (data == "far from zero")
    assert_agree(kind(), X, y, within=0.1)


@needs_gpu
@pytest.mark.parametrize("classes", [2, 3])
def test_default_classifiers(classes):
    X, score = regression(200, noise=3)
    y = np.digitize(score, np.quantile(score, np.arange(1, classes) / classes))
    assert_agree(tr.TensorClassifier(), X, y)
    # A device takes other methods, whose rough fits can tip a search among near ties.
    wanted, found = (tr.TensorClassifierCV(device=at).fit(X, y) for at in ("cpu", "cuda"))
    assert found.expected_error_ == pytest.approx(wanted.expected_error_, rel=0.1)


@needs_gpu
def test_tensors_stay_on_their_device():
    X, y = regression(400, shape=(8, 30), noise=3)
    placed = torch.asarray(X, device="cuda")
    assert prepare(placed, y, owner="test").dataset.design.reference.is_cuda
    model = tr.TensorRegressionCV(
        tr.Group(per=1), alphas=[0.5, 0.1], ridge=0, debias=False, standardize=False
    )
    wanted = model.fit(X, y).mse_path_
    np.testing.assert_allclose(model.fit(placed, y).mse_path_, wanted, rtol=1e-2)
    assert model.predict(placed).device == placed.device


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_missing_gpu_is_named():
    with pytest.raises(ValueError, match="finds no GPU"):
        tr.TensorRegression(device="cuda").fit(*regression())


def test_sparse_input_is_not_moved():
    X, y = regression(shape=(5,))
    with pytest.raises(ValueError, match="sparse X stays on the CPU"):
        tr.TensorRegression(device="cuda").fit(sparse.csr_array(X), y)


def test_the_budget_follows_the_free_memory_of_a_gpu(monkeypatch):
    class OnGpu(torch.Tensor):
        is_cuda = True

    X = torch.zeros(5, 3).as_subclass(OnGpu)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (3e6, 8e9))
    assert memory_budget(X, None) == 1.5e6
    assert memory_budget(X, 1e7) == 1e7


def test_batches_on_a_device_grow_with_the_budget(monkeypatch):
    X, y = regression(60, shape=(4, 5, 40), response_axes=1)
    sizes, solve = [], BatchSolver.solve

    def recorded(self, alphas, *others):
        sizes.append(len(alphas))
        return solve(self, alphas, *others)

    monkeypatch.setattr(BatchSolver, "solve", recorded)
    longest = []
    for budget in (3e6, 3e7):
        sizes.clear()
        placed = torch.asarray(X)
        tr.regularization_path(placed, y, tr.L1(), alphas=40, eps=0.3, max_memory=budget)
        longest.append(max(sizes))
    assert longest[0] < 5 and longest[1] > 30
