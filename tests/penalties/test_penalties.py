"""The norms themselves."""

import pickle
from itertools import permutations

import numpy as np
import pytest
from cases import ALL, CONVEX, SHAPE
from sklearn.base import clone

import tenreg as tr
from tenreg import datasets
from tenreg.penalties.checks import check_penalty

ITERATIVE = {"crossed groups", "sparse and low-rank", "tucker", "weighted tucker"}


@pytest.mark.parametrize("name", ALL)
def test_shared_checks(name):
    check_penalty(
        ALL[name], SHAPE, tol=1e-3 if name == "cp" else 1e-5 if name in ITERATIVE else 1e-9
    )


def test_shared_checks_catch_a_wrong_prox():
    class Wrong(tr.L1):
        def threshold(self, T, level):
            return super().threshold(T, 1.01 * level)

    with pytest.raises(AssertionError, match="prox"):
        check_penalty(Wrong(), SHAPE)


@pytest.mark.parametrize("q", [1.01, 1.2, 2.5, 7, 60])
def test_any_exponent(q):
    check_penalty(tr.Group(per=0, q=q), (5, 9), tol=1e-8)


@pytest.mark.parametrize("name", ALL)
def test_penalties_are_values(name):
    penalty = ALL[name]
    copy = pickle.loads(pickle.dumps(penalty))
    assert copy == penalty and hash(copy) == hash(penalty)
    assert sum(other == penalty for other in ALL.values()) == 1
    assert clone(tr.TensorRegression(penalty)).penalty == penalty
    with pytest.raises(AttributeError):
        penalty.weights = 2


def _tensor(shape, entries):
    T = np.zeros(shape)
    for index, value in entries:
        T[index] = value
    return T


W = [((0, 0, 1), 1), ((0, 1, 0), 1), ((1, 0, 0), 1)]
ORDERS = list(permutations(range(3)))
KNOWN = {
    "diagonal": (_tensor((2, 2, 2), [((0, 0, 0), 1), ((1, 1, 1), 1)]), 1, 2),
    "W": (_tensor((2, 2, 2), W), 2 / 3**0.5, 3),
    "W - e222": (_tensor((2, 2, 2), [*W, ((1, 1, 1), -1)]), 1, 4),
    "matrix product": (
        _tensor(
            (4, 4, 4), [((2 * i + j, 2 * j + k, 2 * k + i), 1) for i, j, k in np.ndindex(2, 2, 2)]
        ),
        1,
        8,
    ),
    "determinant": (
        _tensor((3, 3, 3), [(p, np.linalg.det(np.eye(3)[list(p)])) for p in ORDERS]),
        1,
        6,
    ),
    "permanent": (_tensor((3, 3, 3), [(p, 1) for p in ORDERS]), 2 / 3**0.5, 3 * 3**0.5),
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_tensor_norms(name):
    T, spectral, nuclear = KNOWN[name]
    assert tr.TensorNuclear().dual_norm(T) == pytest.approx(spectral, abs=1e-4)
    assert tr.TensorNuclear()(T) == pytest.approx(nuclear, abs=1e-3)


@pytest.mark.parametrize("shape", [(5, 4), (4, 1, 5), (6,)])
def test_tensor_nuclear_is_nuclear_on_matrices(shape):
    data = datasets.make_regression(
        np.random.default_rng(0).normal(size=shape), 60, snr=3, random_state=0
    )
    ours, theirs = (
        tr.TensorRegression(p, alpha=0.5, tol=1e-10).fit(data.X, data.y)
        for p in (tr.TensorNuclear(), tr.Nuclear(rows=0))
    )
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    np.testing.assert_allclose(_from_cp(ours.structure_), ours.coef_, atol=1e-10)


def _from_cp(structure):
    terms = (
        np.prod(np.broadcast_arrays(*np.ix_(*(f[:, k] for f in structure.factors))), axis=0)
        for k in range(len(structure.weights))
    )
    return sum(weight * term for weight, term in zip(structure.weights, terms, strict=True))


@pytest.mark.parametrize("debias", [False, 0.5, True])
@pytest.mark.parametrize("standardize", [False, True])
def test_tensor_nuclear_finds_the_components(debias, standardize):
    coef = datasets.make_cp_coef((6, 7, 5), 2, random_state=0)
    data = datasets.make_regression(coef, 400, snr=6, random_state=0)
    model = tr.TensorRegression(tr.TensorNuclear(), debias=debias, standardize=standardize).fit(
        data.X, data.y
    )
    assert not model.certified_ and "not proved" in model.summary()
    np.testing.assert_allclose(_from_cp(model.structure_), model.coef_, atol=1e-10)
    assert np.linalg.norm(model.coef_ - coef) < (0.1 if debias is True else 0.25) * np.linalg.norm(
        coef
    )
    if debias is True:
        assert model.structure_.ranks.tolist() == [2]
    np.testing.assert_array_equal(clone(model).fit(data.X, data.y).coef_, model.coef_)


def test_tucker_structure_is_exact():
    data = datasets.make_regression(
        datasets.make_tucker_coef((6, 7, 5), 2, random_state=0), 2000, snr=10, random_state=0
    )
    alpha = 0.5 * tr.alpha_max(data.X, data.y, tr.OverlappedNuclear())
    model = tr.TensorRegression(tr.OverlappedNuclear(), alpha=alpha).fit(data.X, data.y)
    found = model.structure_
    ranks = [
        np.linalg.matrix_rank(np.moveaxis(model.coef_, k, 0).reshape(size, -1))
        for k, size in enumerate((6, 7, 5))
    ]
    assert found.ranks.tolist() == ranks and max(ranks) <= 3
    np.testing.assert_allclose(
        np.einsum("abc,ia,jb,kc->ijk", found.core, *found.factors), model.coef_, atol=1e-12
    )


def test_pairwise_components_add_up():
    data = datasets.make_regression(
        datasets.make_pairwise_coef((8, 9, 7), 1, random_state=0), 600, snr=5, random_state=0
    )
    model = tr.TensorRegression(tr.PairwiseNuclear(weights="balanced"), debias=True).fit(
        data.X, data.y
    )
    parts = model.structure_.components
    np.testing.assert_allclose(
        parts[0, 1][:, :, None] + parts[0, 2][:, None] + parts[1, 2], model.coef_, atol=1e-12
    )
    assert model.structure_.ranks.tolist() == [1, 1, 1]
    assert max(np.abs(part.sum(axis=k)).max() for part in parts.values() for k in (0, 1)) < 1e-12
    assert tr.PairwiseNuclear()(np.ones((3, 3, 3))) == np.inf


def test_hierarchical_zeros_are_tails():
    alive = CONVEX["hierarchical"].prox(np.random.default_rng(0).normal(size=(30, 6, 2)), 0.8) != 0
    assert 0.2 < alive.mean() < 0.8 and np.all(alive[:, :-1] >= alive[:, 1:])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tr.Group(per=3), "leave out the sample axis"),
        (lambda: tr.Group(per=(1, 1)), "twice"),
        (lambda: tr.Group(per="time"), "no axis names"),
        (lambda: tr.Group(per=0, q=1), "L1"),
        (lambda: tr.Group(per=0, weights=[1, 2]), r"shape \(3,\)"),
        (lambda: tr.L1(weights=-1), "negative"),
        (lambda: tr.Nuclear(rows=0, cols=0), "both rows and columns"),
        (lambda: tr.L1() + tr.TensorNuclear(), "part of a sum"),
        (lambda: tr.PairwiseNuclear() + tr.L1(), "part of a sum"),
        (lambda: -1 * tr.L1(), "negative"),
        (lambda: tr.PairwiseNuclear(weights="even"), "balanced"),
    ],
)
def test_bad_penalties(make, message):
    with pytest.raises(ValueError, match=message):
        make()(np.ones(SHAPE))
