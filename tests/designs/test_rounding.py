"""Columns that vary by rounding alone, as the diagonal of a correlation matrix does."""

import array_api_strict
import dask.array as da
import numpy as np
import pytest
from scipy.sparse import csr_array

import tenreg as tr

RNG = np.random.default_rng(0)
SERIES, NOISE = RNG.standard_normal((50, 6, 30)), RNG.standard_normal(50)
DOUBLE, SINGLE = (
    np.array([np.corrcoef(own.astype(kind), dtype=kind) for own in SERIES]) for kind in "df"
)
Y = 10 * DOUBLE[:, 0, 1] + NOISE / 2
MATRICES = {
    "correlations": DOUBLE,
    "float32": SINGLE,
    "converted": SINGLE.astype(float),
    "distances": 1 - DOUBLE,
    "float32 distances": 1 - SINGLE,
}


def exact(matrices):
    return np.where(np.eye(6), matrices.round(), matrices)


@pytest.mark.parametrize("name", MATRICES)
def test_the_default_search_treats_the_diagonal_as_constant(name):
    X = MATRICES[name]
    assert not np.array_equal(X, exact(X))
    found, wanted = (tr.TensorRegressionCV().fit(own, Y) for own in (X, exact(X)))
    np.testing.assert_allclose(found.tensor_, wanted.tensor_, atol=1e-4)
    np.testing.assert_allclose(found.predict(exact(X)), wanted.predict(exact(X)), atol=1e-3)


@pytest.mark.parametrize(
    "held",
    [
        array_api_strict.asarray,
        da.from_array,
        lambda X: csr_array(X.reshape(50, -1)),
        lambda X: np.where(np.arange(X.size).reshape(X.shape) == 40, np.nan, X),
    ],
    ids=["device", "dask", "sparse", "gaps"],
)
def test_in_every_storage(held):
    model = tr.TensorRegression(alpha=0.01, standardize=True, debias=True).fit(held(DOUBLE), Y)
    assert not model.tensor_.reshape(6, 6).diagonal().any()


@pytest.mark.parametrize("name", ["float32", "distances"])
def test_such_responses_are_not_taken_for_ones_in_another_unit(name):
    X, y = np.c_[Y, NOISE], MATRICES[name]
    found, wanted = (tr.TensorRegressionCV().fit(X, own) for own in (y, exact(y)))
    np.testing.assert_allclose(found.tensor_, wanted.tensor_, atol=1e-6)


@pytest.mark.parametrize(
    ("others", "column"),
    [
        (1, 1e-20 * NOISE),
        (1, 1e12 + NOISE),
        (1, 1.0 * (np.arange(50) != 1)),
        (1e16, 1.0 * (NOISE > 0)),
    ],
    ids=["tiny unit", "far from zero", "rare zero", "indicator beside huge values"],
)
def test_a_column_that_truly_varies_is_kept(others, column):
    X = np.c_[others * SERIES[:, 0, :4], column]
    y = (column - column.mean()) / column.std()
    model = tr.TensorRegression(alpha=0.1, standardize=True, debias=True, drop_outliers=False)
    assert model.fit(X, y).score(X, y) > 0.999
