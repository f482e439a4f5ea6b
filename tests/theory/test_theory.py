"""The theory's constants against hand values, and its inequalities against simulation."""

import pickle
from dataclasses import dataclass
from math import log, pi, sqrt

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import solve_discrete_lyapunov

import tenreg as tr
from tenreg import datasets, theory
from tenreg.penalties.block import BlockPenalty

SHAPE, FOURTH = (4, 5, 3), (3, 2, 3, 2)
ENTRIES = datasets.make_sparse_coef(SHAPE, 4, random_state=0)
FIBERS = datasets.make_sparse_coef(SHAPE, 2, per=(1, 2), random_state=0)
SLICES = datasets.make_low_rank_slices_coef(SHAPE, 2, 1, random_state=0)
TUCKER = datasets.make_tucker_coef(SHAPE, (2, 2, 1), random_state=0)
PAIRS = datasets.make_pairwise_coef(SHAPE, 1, random_state=0)
CASES = {
    "entries": (tr.L1(), ENTRIES),
    "weighted entries": (tr.L1(weights=[0.5, 1, 2]), ENTRIES),
    "fibers": (tr.Group(per=(1, 2)), FIBERS),
    "fibers q=1.5": (tr.Group(per=(1, 2), q=1.5), FIBERS),
    "fibers q=inf": (tr.Group(per=(1, 2), q=np.inf), FIBERS),
    "slices": (tr.Group(per=2), SLICES),
    "low-rank slices": (tr.Nuclear(rows=0, cols=1, weights=[1, 2, 3]), SLICES),
    "square": (tr.Nuclear(rows=(0, 1)), datasets.make_cp_coef(FOURTH, 2, random_state=0)),
    "overlapped": (tr.OverlappedNuclear(), TUCKER),
    "tensor nuclear": (tr.TensorNuclear(), datasets.make_cp_coef((3, 2, 2), 1, random_state=0)),
    "tensor nuclear, order 4": (
        tr.TensorNuclear(),
        datasets.make_cp_coef((2, 2, 2, 2), 1, random_state=0),
    ),
    "pairwise": (tr.PairwiseNuclear(), PAIRS),
    "balanced pairwise, order 4": (
        tr.PairwiseNuclear(weights="balanced"),
        datasets.make_pairwise_coef((3, 4, 3, 3), 1, random_state=0),
    ),
    "sum": (tr.L1() + 2 * tr.Group(per=(1, 2)), ENTRIES),
}
each_case = pytest.mark.parametrize(("penalty", "coef"), CASES.values(), ids=CASES)


def unit(*index):
    T = np.zeros((2,) * len(index))
    T[index] = 1
    return T


@each_case
def test_projections_are_orthogonal_and_hold_the_truth(penalty, coef):
    D, other = np.random.default_rng(0).standard_normal((2, *coef.shape))
    for part in theory.subspaces(penalty, coef):
        assert_allclose(part.model(coef), coef, atol=1e-12)
        assert_allclose(part.tangent(part.model(D)), part.model(D), atol=1e-12)
        assert_allclose(part.tangent(part.complement(D)), 0, atol=1e-12)
        for project in (part.model, part.tangent, part.complement):
            assert_allclose(project(project(D)), project(D), atol=1e-12)
            assert np.vdot(project(D), other) == pytest.approx(np.vdot(D, project(other)))


@each_case
def test_norm_decomposes_over_its_subspaces(penalty, coef):
    c, rng = theory.decomposability(penalty, coef.shape), np.random.default_rng(1)
    for part in theory.subspaces(penalty, coef):
        model, rest = (p(rng.standard_normal(coef.shape)) for p in (part.model, part.complement))
        inside, outside = part.norm(model), part.norm(rest)
        assert inside > 0.01 and outside > 0.01
        for size in (0.3, 3):
            together = part.norm(model + size * rest)
            assert together >= (inside + c * size * outside) * (1 - 1e-9)


@each_case
def test_compatibility_bounds_the_norm_on_the_tangent_space(penalty, coef):
    rng, parts = np.random.default_rng(2), theory.subspaces(penalty, coef)
    for D in rng.standard_normal((2, *coef.shape)):
        D = parts[0].tangent(D)
        norm = sum(part.norm(part.tangent(D)) for part in parts)
        assert norm**2 <= theory.compatibility(penalty, coef) * np.sum(D**2)


@each_case
def test_monte_carlo_width_is_under_its_bound_and_near_it(penalty, coef):
    width = theory.gaussian_width(penalty, coef.shape, n_draws=40)
    bound = theory.width_bound(penalty, coef.shape)
    assert 0.4 * bound < width < bound


@each_case
def test_error_of_a_non_zero_estimate_is_under_the_risk_bound(penalty, coef):
    data = datasets.make_regression(coef, 1000, sigma=0.1, random_state=3)
    noise = data.y - np.tensordot(data.X, coef, coef.ndim)
    alpha, kappa = theory.sufficient_alpha(penalty, data.X, noise), theory.design_curvature(data.X)
    assert alpha < theory.theory_alpha(penalty, coef.shape, 1000, sigma=0.1)
    fit = tr.TensorRegression(penalty, alpha=alpha, fit_intercept=False).fit(data.X, data.y)
    error = fit.coef_ - coef
    assert np.sum(error**2) < 0.1 * np.sum(coef**2)
    assert np.sum(error**2) <= theory.risk_bound(penalty, coef, alpha, kappa=kappa)
    fitted = np.mean(np.tensordot(data.X, error, coef.ndim) ** 2)
    assert fitted <= theory.risk_bound(penalty, coef, alpha, kappa=kappa, prediction=True)


def test_risk_bound_scales_with_the_design_as_the_error_does():
    data = datasets.make_regression(SLICES, 400, 1, sigma=0.1, random_state=0)
    noise, penalty, ratios = data.y - np.tensordot(data.X, SLICES, 2), tr.Group(per=2), []
    for a in (1, 0.1):
        X, coef = a * data.X, SLICES / a
        alpha = theory.sufficient_alpha(penalty, X, noise)
        fit = tr.TensorRegression(penalty, alpha=alpha, fit_intercept=False, tol=1e-10)
        bound = theory.risk_bound(penalty, coef, alpha, kappa=theory.design_curvature(X))
        ratios.append(np.sum((fit.fit(X, data.y).coef_ - coef) ** 2) / bound)
    assert 0.1 < ratios[0] < 1
    assert ratios[1] == pytest.approx(ratios[0], rel=1e-3)


def test_widths_have_their_known_values():
    width = theory.gaussian_width(tr.L1(), (1,), n_draws=10_000)
    assert width.standard_error == pytest.approx(sqrt(1 - 2 / pi) / 100, rel=0.05)
    assert width == pytest.approx(sqrt(2 / pi), abs=3 * width.standard_error)
    assert pickle.loads(pickle.dumps(width)).standard_error == width.standard_error
    cube = (10, 10, 10)
    for penalty, bound in (
        (tr.L1(), sqrt(2 * log(2000))),
        (tr.Group(per=(1, 2)), sqrt(10) + sqrt(2 * log(100))),
        (tr.Nuclear(rows=0, cols=1), 2 * sqrt(10) + sqrt(2 * log(10))),
        (tr.TensorNuclear(), 3 * sqrt(10)),
        (tr.OverlappedNuclear(), sqrt(10) + 10),
        (tr.PairwiseNuclear(), sqrt(10) * (6 + sqrt(2 * log(3)))),
    ):
        assert theory.width_bound(penalty, cube) == pytest.approx(bound)


def test_constants_have_their_known_values():
    tucker = datasets.make_tucker_coef((6, 6, 6), 2, random_state=0)
    assert theory.compatibility(tr.L1(), ENTRIES) == 4
    assert theory.compatibility(tr.Group(per=(1, 2)), FIBERS) == 2
    assert theory.compatibility(tr.Nuclear(rows=0, cols=1), SLICES) == 4
    assert theory.compatibility(tr.TensorNuclear(), tucker) == 12
    assert theory.compatibility(tr.OverlappedNuclear(), tucker) == pytest.approx(4)
    assert theory.compatibility(tr.PairwiseNuclear(), PAIRS) == pytest.approx(2 * 47 / 60)
    assert theory.compatibility(tr.TensorNuclear(), np.zeros(SHAPE)) == 0
    assert theory.theory_alpha(tr.L1(), SHAPE, 100, sigma=2, width=3) == pytest.approx(4.8)
    assert theory.theory_alpha(tr.TensorNuclear(), (4, 4, 4), 36) == pytest.approx(14)
    assert theory.risk_bound(tr.L1(), ENTRIES, 0.5, kappa=0.5) == pytest.approx(9)
    assert theory.risk_bound(tr.L1(), ENTRIES, 0.5, kappa=0) == np.inf


def test_counterexamples_to_the_printed_formulas():
    nuclear, corner = tr.TensorNuclear(), unit(0, 0, 0)
    (part,) = theory.subspaces(nuclear, corner)
    near = unit(0, 0, 1) + unit(0, 1, 0) + unit(1, 0, 0)
    far = near[::-1, ::-1, ::-1]
    assert_allclose([part.tangent(near), part.complement(far)], [near, far], atol=1e-12)
    assert nuclear(near) ** 2 / 3 == pytest.approx(theory.compatibility(nuclear, corner), 1e-3)
    assert nuclear(far + corner / 4) == pytest.approx(2.75, abs=1e-3)
    overlapped = tr.OverlappedNuclear()
    assert overlapped(corner + unit(1, 1, 0)) == pytest.approx((4 + sqrt(2)) / 3)
    assert overlapped.dual_norm(corner) == pytest.approx(1, abs=1e-5)


def test_minimax_rates():
    assert theory.minimax_rate("sparse_slices", (50, 4, 4), 100, 3, sigma=2) == pytest.approx(1.92)
    assert theory.minimax_rate("sparse_slices", (200, 1, 1), 1, 2) == pytest.approx(2 * log(100))
    assert theory.minimax_rate("low_rank_slices", (9, 4, 4), 10, 3, c_upper=2) == pytest.approx(0.3)
    assert theory.minimax_rate("var", (4, 9, 9), 100, 5, sigma=7, mu_min=0.5) == pytest.approx(0.1)
    assert theory.minimax_rate("pairwise", (5, 20, 6), 100, 2) == pytest.approx(0.4)


def test_spectral_bounds_find_a_narrow_dip():
    assert_allclose(theory.spectral_bounds([np.diag([0.5, -0.2])]), (0.25, 2.25))
    radius, angle = 0.9999, 1.0
    coef = np.reshape([2 * radius * np.cos(angle), -(radius**2)], (2, 1, 1))
    exact = ((1 - radius**2) * np.sin(angle)) ** 2
    assert theory.spectral_bounds(coef).mu_min == pytest.approx(exact, rel=1e-6, abs=0)


def test_spectral_bounds_enclose_the_covariance_of_the_lags():
    coef = datasets.make_var_coef("lags", 3, 2, 2, random_state=0)
    companion = np.vstack([np.hstack(list(coef.mT)), np.eye(3, 6)])
    spectrum = np.linalg.eigvalsh(solve_discrete_lyapunov(companion, np.diag([9.0] * 3 + [0] * 3)))
    mu_min, mu_max = theory.spectral_bounds(coef)
    assert 9 / mu_max <= spectrum[0] < spectrum[-1] <= 9 / mu_min


def test_a_penalty_without_facts_still_has_a_monte_carlo_width():
    @dataclass(frozen=True, kw_only=True, eq=False, repr=False)
    class Plain(BlockPenalty):
        resolve, block_axes, threshold = tr.L1.resolve, tr.L1.block_axes, tr.L1.threshold
        norms = dual_norms = tr.L1.norms

    assert theory.gaussian_width(Plain(), SHAPE) == theory.gaussian_width(tr.L1(), SHAPE)
    with pytest.raises(NotImplementedError, match="Gaussian width of Plain"):
        theory.width_bound(Plain(), SHAPE)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.gaussian_width(tr.L1(), (3, 0)), "positive integers"),
        (lambda: theory.width_bound(tr.L1(weights=[0, 1]), (2,)), "needs a norm"),
        (lambda: theory.compatibility(tr.PairwiseNuclear(), TUCKER), "outside the subspace"),
        (lambda: theory.compatibility(tr.L1(), [np.nan]), "NaN"),
        (lambda: theory.theory_alpha(tr.L1(), SHAPE, 0), "n must be positive"),
        (lambda: theory.minimax_rate("sparse_slices", SHAPE, 10, 5), "at most 4"),
        (lambda: theory.minimax_rate("lasso", SHAPE, 10, 1), "must be one of"),
        (lambda: theory.spectral_bounds(np.full((5, 1, 1), 2.0)), "spectral radius 2.99"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
