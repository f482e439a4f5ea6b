"""The compiled products against plain NumPy, at every kind of ragged edge."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from sklearn.linear_model import MultiTaskLasso
from threadpoolctl import threadpool_limits

import tenreg as tr
from tenreg.numerics import block_descent, cores, jit, kernels, products
from tenreg.numerics.products import multiply, multiply_blocks, multiply_normal


@pytest.fixture(autouse=True)
def kernels_for_small_matrices(monkeypatch):
    monkeypatch.setattr(products, "MANY_ENTRIES", 0)
    monkeypatch.setattr(cores, "LEAST_SHARE", 100)


@pytest.fixture(autouse=True, scope="module", params=[(16, 32), (32, 16), (64, 32)], ids=str)
def registers(request):
    """Generate code as for Arm, AVX2 and AVX-512; the compiler splits what is too wide here."""
    size, count = request.param
    with pytest.MonkeyPatch.context() as patch:
        for module in (jit, kernels):
            patch.setattr(module, "REGISTER_BYTES", size)
        patch.setattr(kernels, "TILE_ROWS", count // 8)
        patch.setattr(kernels, "LINE_BYTES", max(64, 2 * size))
        patch.setattr(block_descent, "LANES", size // 8)
        for module, name in (
            (kernels, "_kernel"),
            (kernels, "_block_kernel"),
            (block_descent, "_kernel"),
        ):
            patch.setattr(module, name, cache(getattr(module, name).__wrapped__))
        yield


def embedded(rng, height, width, dtype):
    """A view surrounded by NaN, which any read past an edge would spread."""
    store = np.full((height + 2, width + int(rng.integers(0, 9))), np.nan, dtype)
    matrix = store[1:-1, store.shape[1] - width :]
    matrix[:] = rng.standard_normal(matrix.shape)
    return matrix[::-1] if rng.random() < 0.2 else matrix


def assert_close(found, expected, dtype):
    assert found.dtype == dtype
    limit = 100 * np.finfo(dtype).eps * np.abs(expected).max()
    np.testing.assert_allclose(found, expected, rtol=0, atol=limit)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("threads", [1, 3])
def test_products_equal_numpys(dtype, threads, monkeypatch):
    monkeypatch.setattr(cores, "core_count", lambda: threads)
    rng = np.random.default_rng(threads)
    for _ in range(60):
        height, width = int(rng.integers(1, 200)), int(rng.integers(64, 400))
        problems, responses = int(rng.integers(1, 14)), int(rng.integers(1, 4))
        matrix = embedded(rng, height, width, dtype)
        exact = matrix.astype(float)
        coef = rng.standard_normal((problems, width, responses)).astype(dtype)
        rows = rng.standard_normal((problems, height, responses)).astype(dtype)
        weights = rng.random((rng.choice([1, problems]), height, 1)).astype(dtype)
        assert_close(multiply(matrix, coef), exact @ coef, dtype)
        assert_close(multiply(matrix.T, rows), exact.T @ rows, dtype)
        expected = exact.T @ (weights * (exact @ coef))
        assert_close(multiply_normal(matrix, weights, coef), expected, dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [2, 3, 8, 13, 32, 100])
def test_block_products_equal_numpys(dtype, size):
    rng = np.random.default_rng(size)
    for height in (1, 7, 16, 45):
        count = int(rng.integers(64, 200)) // size + 1
        matrix = embedded(rng, height, count * size, dtype)
        blocks = rng.standard_normal((3, count, size)).astype(dtype)
        expected = np.einsum("ibk,pbk->pbi", matrix.reshape(height, count, size), 1.0 * blocks)
        assert_close(multiply_blocks(matrix, blocks), expected, dtype)


def test_sweeps_equal_scikit_learn():
    rng = np.random.default_rng(0)
    X, Y = rng.standard_normal((30, 13)), rng.standard_normal((30, 3))
    found = tr.TensorRegression(tr.Group(per=0), alpha=0.2, tol=1e-12).fit(X, Y).coef_
    np.testing.assert_allclose(found, MultiTaskLasso(0.2, tol=1e-13).fit(X, Y).coef_, atol=1e-7)


def test_work_goes_on_once_the_pool_has_closed(monkeypatch):
    closed = ThreadPoolExecutor()
    closed.shutdown()
    monkeypatch.setattr(cores, "_pool", lambda process: closed)
    monkeypatch.setattr(cores, "core_count", lambda: 2)
    assert _spans() == [0, 50]


def test_one_limit_governs_blas_and_the_kernels():
    with threadpool_limits(1):
        assert cores.on_cores(lambda span: span, 100, 1e12) == [slice(0, 100)]


def _spans():
    return cores.on_cores(lambda span: span.start, 100, 1e12)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_gets_threads_of_its_own(monkeypatch):
    monkeypatch.setattr(cores, "core_count", lambda: 2)
    assert _spans() == [0, 50]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(_spans).get(timeout=30) == [0, 50]
