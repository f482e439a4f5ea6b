"""Fits on a GPU agree with those on the CPU. The tests of that skip where there is none."""

import numpy as np
import pytest
from cases import KINDS, regression
from scipy import sparse

import tenreg as tr
from tenreg.models.data import prepare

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
    assert prepare(placed, y, owner="test").study.design.reference.is_cuda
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
