"""Fits keep to the machine's limits on memory, threads and generated code."""

import threading

import numpy as np
import pytest
import threadpoolctl
from cases import regression
from llvmlite import binding

import tenreg as tr
from tenreg.models.inputs.covariates import memory_budget
from tenreg.numerics import block_descent, kernels, memory, products

X, y = regression()
SERIES = np.random.default_rng(0).standard_normal((30, 2))


@pytest.mark.parametrize(
    ("line", "home", "limit", "used"),
    [
        ("0::/job/step", "", "memory.max", "anon"),
        ("4:memory:/job/step", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_a_containers_limit_counts(line, home, limit, used, tmp_path, monkeypatch):
    (tmp_path / "groups").write_text(f"1:cpu:/\n{line}\n")
    for group, value in ("job/step", "max"), ("job", "500000000"):
        (folder := tmp_path / home / group).mkdir(parents=True, exist_ok=True)
        (folder / limit).write_text(value)
        (folder / "memory.stat").write_text(f"file 300000000\n{used} 100000000\n")
    monkeypatch.setattr(memory, "PROCESS_GROUPS", tmp_path / "groups")
    monkeypatch.setattr(memory, "GROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "_free_at_first", memory.free_memory)
    assert memory_budget(X, None) == 2e8
    with pytest.raises(ValueError, match=r"only 0\.40 GB is free"):
        memory.check_memory([10**8], 8)


@pytest.mark.parametrize(
    "call",
    [
        lambda: tr.TensorRegression().fit(np.eye(3, 10**6), np.eye(3, 10**6)),
        lambda: tr.TensorRegressionCV(alphas=10**12).fit(X, y),
        lambda: tr.regularization_path(np.eye(3, 3000), np.eye(3, 3000), tr.L1(), alphas=10**5),
        lambda: tr.SparseVAR().fit(np.random.default_rng(0).random((4, 10**5))),
        lambda: tr.SparseVAR(1, alpha=0.1).fit(SERIES).forecast(10**13),
        lambda: tr.SparseVAR(1, alpha=0.1).fit(SERIES).irf(10**13),
        lambda: tr.SparseVAR(1, alpha=0.1).fit(SERIES).simulate(2, paths=10**13),
        lambda: tr.stability_selection(X, y, n_subsamples=10**12),
        lambda: tr.datasets.make_regression(np.ones((3, 3)), 10**13),
    ],
)
def test_sizes_beyond_memory_are_refused(call):
    with pytest.raises(ValueError, match="GB of memory"):
        call()


def test_fits_run_where_generated_code_may_not(monkeypatch):
    def denied():
        raise OSError

    wide, target = regression(300, shape=(100, 10))
    settings = {"penalty": tr.Group(per=0), "alphas": 8, "eps": 0.1, "tol": 1e-9}
    wanted = tr.regularization_path(wide, target, **settings).coefs
    monkeypatch.setattr(binding, "check_jit_execution", denied)
    for module, name in (kernels, "stream"), (kernels, "stream_blocks"), (block_descent, "descend"):
        monkeypatch.delattr(module, name)
    products.can_compile.cache_clear()
    try:
        found = tr.regularization_path(wide, target, **settings).coefs
    finally:
        products.can_compile.cache_clear()
    np.testing.assert_allclose(found, wanted, atol=1e-3)


def test_other_threads_can_limit_blas_after_a_search():
    seen = []

    def limited(count):
        with threadpoolctl.threadpool_limits(count):
            pools = threadpoolctl.threadpool_info()
            seen.append(max(own["num_threads"] for own in pools if own["user_api"] == "blas"))

    tr.TensorRegressionCV([tr.L1(), tr.Group(per=0)], alphas=3, n_jobs=2).fit(X, y)
    for count in (2, 1):
        (thread := threading.Thread(target=limited, args=[count])).start()
        thread.join()
    assert seen == [2, 1]
