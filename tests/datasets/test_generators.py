"""The generators of synthetic problems."""

from functools import partial

import numpy as np
import pytest
from numpy.linalg import matrix_rank, norm
from numpy.testing import assert_allclose, assert_array_equal

from tenreg import datasets as ds


def unfold(tensor, axis):
    return np.moveaxis(tensor, axis, 0).reshape(tensor.shape[axis], -1)


@pytest.mark.parametrize(
    "draw",
    [
        partial(ds.make_sparse_coef, (4, 5), 3),
        partial(ds.make_low_rank_slices_coef, (4, 5, 6), 2, 2),
        partial(ds.make_tucker_coef, (4, 5, 6), 2),
        partial(ds.make_cp_coef, (4, 5, 6), 2),
        partial(ds.make_pairwise_coef, (4, 5, 6), 2),
        partial(ds.make_var_coef, "fibers", 4, 3, 5),
        lambda **seed: ds.make_regression(np.ones(3), 5, **seed).y,
        lambda **seed: ds.make_var(np.full((1, 2, 2), 0.1), 5, **seed).y,
    ],
)
def test_the_seed_decides_the_draw(draw):
    assert_array_equal(draw(random_state=0), draw(random_state=0))
    assert not np.array_equal(draw(random_state=0), draw(random_state=1))


@pytest.mark.parametrize(
    ("per", "within", "size"), [(None, (), 1), ((1, 2), (0,), 4), (-1, (0, 1), 20), (0, (1, 2), 30)]
)
def test_sparse_groups_are_full_or_empty(per, within, size):
    coef = ds.make_sparse_coef((4, 5, 6), 3, per=per, random_state=0)
    counts = (coef != 0).sum(axis=within)
    assert list(counts[counts > 0]) == [size] * 3


@pytest.mark.parametrize("per", [0, 1, 2])
def test_low_rank_slices(per):
    coef = ds.make_low_rank_slices_coef((5, 5, 5), 2, 3, per=per, random_state=0)
    assert sorted(matrix_rank(np.moveaxis(coef, per, 0))) == [0, 0, 0, 3, 3]


def test_tucker_ranks():
    coef = ds.make_tucker_coef((5, 6, 7), (2, 3, 4), random_state=0)
    assert [matrix_rank(unfold(coef, axis)) for axis in range(3)] == [2, 3, 4]


def test_cp_terms_are_orthonormal():
    coef = ds.make_cp_coef((4, 5, 3, 6), 2, random_state=0)
    assert_allclose(np.linalg.svdvals(coef.reshape(20, 18))[:3], [1, 1, 0], atol=1e-12)


def test_pairwise_is_a_sum_of_centred_low_rank_matrices():
    coef = ds.make_pairwise_coef((5, 6, 7), 2, random_state=0)
    parts = [coef.mean(axis, keepdims=True) for axis in range(3)]
    assert_allclose(sum(parts), coef, atol=1e-12)
    for part in map(np.squeeze, parts):
        assert matrix_rank(part, tol=1e-10) == 2
        assert_allclose([*part.sum(0), *part.sum(1)], 0, atol=1e-12)


@pytest.mark.parametrize(
    ("make", "shape", "rank", "printed"),
    [
        (ds.make_tucker_coef, (7,) * 4, 5, 3.0),
        (ds.make_tucker_coef, (7,) * 4, 3, 1.5),
        (ds.make_tucker_coef, (10,) * 4, 3, 1.7),
        (ds.make_pairwise_coef, (40,) * 3, 5, 2.4),
        (ds.make_pairwise_coef, (20,) * 3, 10, 2.3),
    ],
)
def test_signal_to_noise_matches_the_papers_tables(make, shape, rank, printed):
    snr = np.mean([norm(make(shape, rank, random_state=seed)) / 10 for seed in range(10)])
    assert snr == pytest.approx(printed, abs=0.07)


@pytest.mark.parametrize(
    ("response_ndim", "contraction"), [(0, "nijk,ijk->n"), (1, "nij,ijk->nk"), (2, "ni,ijk->njk")]
)
def test_noise_has_the_requested_ratio(response_ndim, contraction):
    coef = np.arange(24.0).reshape(2, 3, 4)
    data = ds.make_regression(coef, 20_000, response_ndim, snr=3, correlation=0.5, random_state=0)
    signal = np.einsum(contraction, data.X, coef)
    assert (data.y - signal).std() == pytest.approx(data.sigma, rel=0.02)
    assert signal.std() == pytest.approx(3 * data.sigma, rel=0.02)


def test_correlation_decays_along_every_axis():
    X = ds.make_regression(np.ones((2, 3)), 40_000, correlation=0.5, random_state=0).X
    expected = np.kron([[1, 0.5], [0.5, 1]], [[1, 0.5, 0.25], [0.5, 1, 0.5], [0.25, 0.5, 1]])
    assert_allclose(np.cov(X.reshape(-1, 6).T), expected, atol=0.03)


def test_one_seed_gives_covariates_independent_of_the_coefficients():
    coef = ds.make_tucker_coef((20, 20), 20, random_state=0)
    X = ds.make_regression(coef, 2, random_state=0).X
    assert abs(np.corrcoef(X[0].ravel(), coef.ravel())[0, 1]) < 0.2


@pytest.mark.parametrize(
    ("structure", "ranks", "nonzero"),
    [("diagonal", [4, 4, 0], 8), ("low_rank", [2, 2, 0], 32), ("lags", [4, 4, 0], 32)],
)
def test_var_lag_structures(structure, ranks, nonzero):
    coef = ds.make_var_coef(structure, 4, 3, 2, rank=2, random_state=0)
    assert list(matrix_rank(coef)) == ranks
    assert np.count_nonzero(coef) == nonzero


def test_var_fibers_span_all_lags():
    counts = np.count_nonzero(ds.make_var_coef("fibers", 4, 3, 5, random_state=0), axis=0)
    assert list(counts[counts > 0]) == [3] * 5


@pytest.mark.parametrize("structure", ["diagonal", "low_rank", "lags", "fibers"])
def test_least_squares_recovers_the_var(structure):
    coef = ds.make_var_coef(structure, 3, 3, 2, random_state=1)
    data = ds.make_var(coef, 5000, sigma=2, random_state=1)
    assert_array_equal(data.y, data.series[3:])
    assert_array_equal(data.X[0], data.series[2::-1])
    estimate = np.linalg.lstsq(data.X.reshape(5000, 9), data.y)[0]
    assert_allclose(estimate.reshape(coef.shape), coef, atol=0.06)
    assert (data.y - np.tensordot(data.X, coef, 2)).std() == pytest.approx(2, rel=0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (partial(ds.make_sparse_coef, (3, 4), 5, per=1), "n_active .* 0 to 4"),
        (partial(ds.make_sparse_coef, (3, 4), 1, per=2), "per"),
        (partial(ds.make_low_rank_slices_coef, (3, 4), 1, 1), "three axes"),
        (partial(ds.make_tucker_coef, (5, 5, 5), (1, 2, 3)), "product of the others"),
        (partial(ds.make_tucker_coef, (5, 5, 5), (2, 2)), "each of 3 axes"),
        (partial(ds.make_cp_coef, (3, 4, 5), 4), "rank .* 0 to 3"),
        (partial(ds.make_pairwise_coef, (3, 4, 5), 3), "rank .* 0 to 2"),
        (partial(ds.make_regression, np.ones(3), 5, 1), "response_ndim"),
        (partial(ds.make_regression, np.ones(3), 5, sigma=1, snr=1), "not both"),
        (partial(ds.make_regression, np.ones(3), 5, correlation=1), "correlation"),
        (partial(ds.make_var_coef, "diagonal", 3, 10, 5, scale=2), "radius 2.99"),
        (partial(ds.make_var_coef, "diagonal", 3, 10, 5, scale=0.2), "not stable"),
        (partial(ds.make_var_coef, "banded", 3, 2, 1), "structure"),
        (partial(ds.make_var, np.ones((1, 2, 2)), 5), "not stable"),
        (partial(ds.make_var, np.ones((2, 2, 3)), 5), "shape"),
    ],
)
def test_impossible_requests_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
