"""Fits on a GPU agree with those on the CPU. The tests of that skip where there is none."""

import numpy as np
import pytest
from cases import KINDS, regression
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
