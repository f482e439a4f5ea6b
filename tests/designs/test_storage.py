"""Every storage gives the fit that memory gives, and is read no more than it must be."""

import os
import signal
import tracemalloc

import numpy as np
import pytest
from cases import ALL, KINDS, regression
from scipy import sparse
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit
from threadpoolctl import threadpool_limits

import tenreg as tr
from tenreg.designs.sparse import SparseDesign
from tenreg.models.inputs.data import prepare
from tenreg.problem.dataset import Choice
from tenreg.problem.problem import Settings
from tenreg.selection.candidates.base import Curve
from tenreg.selection.candidates.empty import Empty
from tenreg.selection.validation import Validation
from tenreg.solvers.path import solve

da = pytest.importorskip("dask.array")
zarr = pytest.importorskip("zarr")
xarray = pytest.importorskip("xarray")

PLAIN = {"ridge": 0, "debias": False, "standardize": False}
STORAGES = ["memmap", "fortran", "zarr", "dask", "xarray"]
# Less than twice the size of `tall` and `wide`, so that they are not simply loaded.
TIGHT = {"max_memory": 1.5e6}
WIDE_SHAPE = (6, 200)


def tall(response_axes=0):
    shape = (3, 4, 2, 2)[: 3 + response_axes]
    return regression(6000, response_axes, shape=shape, noise=5)


def wide():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, *WIDE_SHAPE)) * rng.uniform(0.5, 2, WIDE_SHAPE) + 1
    return X, X[:, :, [3, 150]].sum(axis=(1, 2)) + rng.standard_normal(100)


def stored(kind, X, folder):
    chunks = (len(X) // 3 + 1, *(size // 2 + 1 for size in X.shape[1:]))
    if kind in ("memmap", "fortran"):
        np.save(folder / "X.npy", np.asfortranarray(X) if kind == "fortran" else X)
        return np.load(folder / "X.npy", mmap_mode="r")
    if kind == "zarr":
        return zarr.create_array(folder / "X.zarr", data=X, chunks=chunks, compressors=None)
    lazy = da.from_array(X, chunks=chunks)
    return lazy if kind == "dask" else xarray.DataArray(lazy)


class Counted:
    """Storage that counts the entries read from it, in passes."""

    def __init__(self, values, chunks=None):
        self.values, self.shape, self.dtype = values, values.shape, values.dtype
        self.chunks, self.passes = chunks, 0.0

    def __getitem__(self, index):
        part = self.values[index]
        self.passes += part.size / self.values.size
        return part


def assert_same_fit(found, wanted, atol=1e-4):
    assert found.converged_
    assert found.alpha_ == pytest.approx(wanted.alpha_, rel=atol)
    np.testing.assert_allclose(found.tensor_, wanted.tensor_, atol=atol)
    np.testing.assert_allclose(found.intercept_, wanted.intercept_, atol=10 * atol)


@pytest.mark.parametrize("kind", STORAGES)
@pytest.mark.parametrize("data", [tall, wide])
def test_search_path_and_predictions(kind, data, tmp_path):
    X, y = data()
    source, penalty = stored(kind, X, tmp_path), tr.Group(per=1)
    weights = np.random.default_rng(1).integers(0, 4, len(y))
    mask = np.arange(X[0].size).reshape(X.shape[1:]) % 7 != 2
    settings = {"alphas": [1.0, 0.6], "cv": 3, "tol": 1e-9, "mask": mask}
    settings |= PLAIN | {"standardize": True}
    wanted = tr.TensorRegressionCV(penalty, **settings).fit(X, y, weights)
    found = tr.TensorRegressionCV(penalty, **settings, **TIGHT).fit(source, y, weights)
    assert_same_fit(found, wanted)
    np.testing.assert_allclose(found.mse_path_, wanted.mse_path_, rtol=1e-4)
    np.testing.assert_allclose(found.predict(source), found.predict(X), atol=1e-10)
    grid = {"alphas": 3, "eps": 0.4, "tol": 1e-9}
    path = tr.regularization_path(source, y, penalty, **grid, **TIGHT)
    reference = tr.regularization_path(X, y, penalty, **grid)
    np.testing.assert_allclose(path.coefs, reference.coefs, atol=1e-4)


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("route", ["condensed", "streamed", "sparse"])
def test_every_kind_of_penalty(name, route):
    X, y = tall() if route == "condensed" else regression(50)
    X = X * (X > 1)
    settings = {"alpha": 0.2, "standardize": True, "tol": 1e-8, "sample_shape": X.shape[1:]}
    settings |= {"tol": 1e-5} if name == "cp" else {}
    source = sparse.csr_array(X.reshape(len(X), -1)) if route == "sparse" else Counted(X)
    memory = 15_000 if route == "streamed" else 1.5e6
    found = tr.TensorRegression(ALL[name], **settings, max_memory=memory).fit(source, y)
    assert_same_fit(found, tr.TensorRegression(ALL[name], **settings).fit(X, y), atol=1e-3)


@pytest.mark.parametrize("kind", ["memmap", "dask"])
@pytest.mark.parametrize("task", ["classes", "missing responses"])
def test_losses_that_need_the_rows(kind, task, tmp_path):
    X, y = tall(task != "classes")
    model = tr.TensorClassifier if task == "classes" else tr.TensorRegression
    if task == "classes":
        y = np.digitize(y, np.quantile(y, [0.3, 0.7]))
    else:
        y[::3, 0] = np.nan
    found = model(alpha=0.05, tol=1e-6, max_memory=2.2e6).fit(stored(kind, X, tmp_path), y)
    assert_same_fit(found, model(alpha=0.05, tol=1e-6).fit(X, y), atol=1e-3)


@pytest.mark.parametrize("cv", [KFold(4), TimeSeriesSplit(3), ShuffleSplit(2, random_state=0)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_many_samples_are_read_once(cv, fit_intercept):
    X, y = tall(1)
    source, site = Counted(X), np.array(list("abc"))[np.arange(len(y)) % 3]
    settings = {"alphas": 6, "cv": cv, "tol": 1e-9, "fit_intercept": fit_intercept, "ridge": 0}
    settings |= {"debias": [0, 1], "standardize": [True, False]}
    found = tr.TensorRegressionCV(tr.L1(), **settings, **TIGHT).fit(source, y, confounders=site)
    wanted = tr.TensorRegressionCV(tr.L1(), **settings).fit(X, y, confounders=site)
    assert 1 <= source.passes < 1.01
    assert_same_fit(found, wanted)
    np.testing.assert_allclose(found.confounder_coef_, wanted.confounder_coef_, atol=1e-3)
    assert found.empty_error_ == pytest.approx(wanted.empty_error_, rel=1e-12)


def test_condensing_keeps_counts_spreads_and_standard_errors():
    X, y = tall()
    X[:, 0, 0, 0] = 0.1
    weights, splits = np.random.default_rng(0).uniform(0.5, 2, len(y)), list(KFold(3).split(X))
    found, wanted = (
        Validation(prepare(source, y, weights, owner="test", **TIGHT).dataset, splits)
        for source in (Counted(X), X)
    )
    assert found.dataset.design.shape[0] < len(y) / 2
    np.testing.assert_allclose(found.dataset.loss.counts, wanted.dataset.loss.counts, rtol=1e-12)
    np.testing.assert_allclose(found.dataset.spreads, wanted.dataset.spreads, rtol=1e-12)

    def standard_error(validation):
        fit = solve(*validation.dataset.problem(Choice(tr.L1())), 0.1, Settings())
        score = validation.score(validation.out_of_fold(fit.predictions))
        return score.standard_error(Curve.of(validation, Empty()).score)

    assert standard_error(found) == pytest.approx(standard_error(wanted), rel=0.1)


def test_condensing_survives_large_means_and_equal_columns():
    X, y = tall()
    X[:, 1] = X[:, 0]
    model = tr.TensorRegression(alpha=0, **TIGHT)
    wanted, predictions = model.fit(X, y).tensor_, model.predict(X)
    np.testing.assert_allclose(model.fit(Counted(X + 1e8), y + 1e8).tensor_, wanted, atol=1e-6)
    np.testing.assert_allclose(model.predict(X + 1e8) - 1e8, predictions, atol=1e-5)


@pytest.mark.parametrize("response_axes", [0, 1])
def test_pivotal_alpha_comes_from_the_real_rows(response_axes):
    X, y = tall(response_axes)
    model = tr.TensorRegression(tol=1e-9, **TIGHT)
    wanted = model.fit(X, y).alpha_, model.sigma_
    assert (model.fit(Counted(X), y).alpha_, model.sigma_) == pytest.approx(wanted, rel=1e-4)


@pytest.mark.slow
def test_many_covariates_take_a_pass_per_batch():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 1000, 5))
    y = X[:, [3, 700]].sum(axis=(1, 2)) + rng.standard_normal(600)
    source, memory = Counted(X, (600, 10, 5)), 4e7
    settings = PLAIN | {"alphas": np.geomspace(2, 0.2, 20), "debias": [0, 1]}
    tracemalloc.start()
    found = tr.TensorRegressionCV(tr.Group(per=0), **settings, max_memory=memory).fit(source, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # There are 100 convex fits and as many refits, and then the final fit.
    assert source.passes < 20 and peak < X.nbytes, (source.passes, peak)
    assert_same_fit(found, tr.TensorRegressionCV(tr.Group(per=0), **settings).fit(X, y), 1e-2)


def test_a_grid_on_stored_data_ends_soon_after_its_best():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 400, 5))
    y = X[:, [3, 300]].sum(axis=(1, 2)) + 3 * rng.standard_normal(600)
    model = tr.TensorRegressionCV(tr.Group(per=0), ridge=0, debias=False, standardize=False)
    alpha, count = model.fit(X, y).alpha_, len(model.alphas_)
    model.set_params(max_memory=1.5e7).fit(Counted(X, (600, 10, 5)), y)
    assert model.alpha_ == pytest.approx(alpha) and len(model.alphas_) < count


def test_tiles_on_threads_give_the_same_bits(monkeypatch):
    X, y = tall()
    model = tr.TensorRegression(alpha=0.1, **TIGHT)
    with threadpool_limits(2):
        wanted = model.fit(Counted(X), y).predict(Counted(X))
        monkeypatch.setattr("tenreg.designs.streamed.SMALLEST_THREADED_TILE", 1)
        np.testing.assert_array_equal(model.fit(Counted(X), y).predict(Counted(X)), wanted)


def test_gathering_more_columns_than_can_be_kept():
    X, y = wide()
    design = prepare(Counted(X, (30, 4, 70)), y, owner="test", **TIGHT).dataset.design
    order, flat = np.random.default_rng(0).permutation(1200), X.reshape(100, -1)
    # The second call drops part of what the first kept; the third keeps nothing.
    for index in (order[:400], order[300:700], order[:900]):
        found = design.columns(index, single=False).matrix
        np.testing.assert_array_equal(found, (flat - design.center)[:, index])


def test_gathering_reads_only_the_tiles_it_needs_and_only_once():
    X, y = wide()
    source = Counted(X, (100, 6, 10))
    design = prepare(source, y, owner="test", fit_intercept=False, **TIGHT).dataset.design
    design.adjoint(y[None, :, None])
    assert source.passes == pytest.approx(1)
    index, coef = np.array([205, 3]), np.zeros((1, X[0].size, 1))
    coef[0, index, 0] = 1, 2
    columns = X.reshape(100, -1)[:, index]
    for _ in range(2):
        np.testing.assert_array_equal(design.columns(index, single=False).matrix, columns)
        np.testing.assert_allclose(design.forward(coef)[0, :, 0], columns @ [1, 2])
        assert source.passes == pytest.approx(1.05)


@pytest.mark.parametrize("kind", ["memmap", "zarr", "dask", "sparse"])
@pytest.mark.parametrize("data", [tall, wide])
def test_a_value_that_cannot_be_filled_is_located(kind, data, tmp_path):
    X, y = data()
    model = tr.TensorRegression(alpha=1.0, sample_shape=X.shape[1:], **TIGHT)
    X = X.reshape(len(X), -1) if kind == "sparse" else X
    model.fit(X, y)
    value, word = (np.inf, "infinity") if kind == "sparse" else (np.nan, "NaN")
    X.reshape(len(X), -1)[77, -1] = value
    source = sparse.coo_array(X) if kind == "sparse" else stored(kind, X, tmp_path)
    position = ", ".join(str(size - 1) for size in model.tensor_.shape)
    for call in (model.predict, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match=rf"{word} at position \(77, {position}\)"):
            call(source)


@pytest.mark.parametrize("kind", ["memmap", "zarr", "dask", "sparse"])
def test_unpenalized_columns(kind, tmp_path):
    X, y = tall()
    X = X.reshape(len(X), -1)
    source = sparse.csr_matrix(X) if kind == "sparse" else stored(kind, X, tmp_path)
    settings = {"alpha": 0.2, "tol": 1e-9, "unpenalized": [0, 5]}
    found = tr.TensorRegression(**settings, **TIGHT).fit(source, y)
    assert_same_fit(found, tr.TensorRegression(**settings).fit(X, y))


@pytest.mark.parametrize("model", [tr.TensorRegressionCV, tr.TensorClassifierCV])
def test_sparse_search(model):
    rng = np.random.default_rng(0)
    X = sparse.random_array((400, 300), density=0.1, rng=rng).toarray()
    X[:, 9] = 0.3
    y = X[:, :5].sum(axis=1) + 0.1 * rng.standard_normal(400)
    y, weights = y > 0.2 if model is tr.TensorClassifierCV else y, rng.integers(0, 3, 400)
    settings = PLAIN | {"standardize": True, "alphas": [0.1, 0.05], "tol": 1e-9}
    settings |= {"sample_shape": (60, 5), "mask": np.arange(300).reshape(60, 5) != 1}
    found = model(tr.Group(per=0), **settings).fit(sparse.csr_array(X), y, weights)
    wanted = model(tr.Group(per=0), **settings).fit(X, y, weights)
    assert_same_fit(found, wanted, atol=1e-3)
    np.testing.assert_allclose(found.mse_path_, wanted.mse_path_, rtol=1e-4)


def test_sparse_input_is_not_densified(monkeypatch):
    rng = np.random.default_rng(0)
    X = sparse.random_array((20_000, 20_000), density=5e-4, rng=rng, format="csr")
    y = X[:, :10].sum(axis=1) + 0.01 * rng.standard_normal(20_000)
    monkeypatch.setattr(SparseDesign, "row_blocks", None)
    tracemalloc.start()
    model = tr.TensorRegression(tr.Group(per=0), alpha=5e-5, sample_shape=(2000, 10)).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.flatnonzero(model.tensor_.any(axis=1)).tolist() == [0]
    assert peak < 0.03 * 8 * np.prod(X.shape)


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options = {"threads_per_worker": 1, "worker_dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, **loopback, **options) as cluster:
        yield cluster


def tasks_done(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


@pytest.mark.slow
def test_searches_spread_over_a_cluster(cluster):
    X, y = regression(100)
    search = tr.TensorRegressionCV([tr.L1(), tr.Group(per=0), tr.Group(per=1)], alphas=5, **PLAIN)
    halves = {"alpha": 0.5, "n_subsamples": 8, "tol": 1e-9}
    errors = search.fit(X, y).cv_results_["mean_error"]
    frequencies = tr.stability_selection(X, y, **halves).frequencies
    with cluster.get_client() as client:
        before = sum(tasks_done(client).values())
        np.testing.assert_allclose(search.fit(X, y).cv_results_["mean_error"], errors, rtol=1e-6)
        np.testing.assert_array_equal(
            tr.stability_selection(X, y, **halves).frequencies, frequencies
        )
        assert sum(tasks_done(client).values()) == before + 3 + 2


def test_zarr_is_read_by_the_workers(cluster, tmp_path):
    X, y = tall()
    model = tr.TensorRegression(alpha=0.1, tol=1e-9, **TIGHT)
    wanted = model.fit(X, y).tensor_
    with cluster.get_client() as client:
        before = sum(tasks_done(client).values())
        model.fit(stored("zarr", X, tmp_path), y)
        assert sum(tasks_done(client).values()) > before + 12
    np.testing.assert_allclose(model.tensor_, wanted, atol=1e-4)


@pytest.mark.parametrize("opened", ["reader", "zarr", "dask"])
def test_workers_in_another_folder_never_read_zeros(opened, cluster, tmp_path, monkeypatch):
    zarr, dask_array = pytest.importorskip("zarr"), pytest.importorskip("dask.array")
    (X, y), model = regression(100), tr.TensorRegression(alpha=0.1, tol=1e-9)
    wanted = model.fit(X, y).tensor_
    monkeypatch.chdir(tmp_path)
    array = zarr.create_array("x.zarr", data=X)
    with cluster.get_client():
        if opened == "dask":
            with pytest.raises(ValueError, match="does not read the same X"):
                model.fit(dask_array.from_zarr(array), y)
            return
        model.fit(array if opened == "zarr" else tr.io.read_array("x.zarr", lazy=True).values, y)
    np.testing.assert_allclose(model.tensor_, wanted, atol=1e-4)


def test_a_fit_survives_the_loss_of_a_worker(cluster, tmp_path):
    X, y = wide()
    reads, killed = tmp_path / "reads", tmp_path / "killed"

    def read(chunk):
        with reads.open("a") as file:
            file.write(".")
        # Well into the fit, the worker that runs this dies with all that it holds.
        if reads.stat().st_size > 14 and not killed.exists():
            killed.write_text(str(os.getpid()))
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return chunk

    source = da.from_array(X, chunks=(50, 6, 100)).map_blocks(read, meta=X[:0])
    settings = {"alpha": 2.0, "tol": 1e-9}
    with cluster.get_client() as client:
        workers = client.run(os.getpid).values()
        found = tr.TensorRegression(tr.Group(per=1), **settings, **TIGHT).fit(source, y)
    assert int(killed.read_text()) in workers
    assert_same_fit(found, tr.TensorRegression(tr.Group(per=1), **settings).fit(X, y))
