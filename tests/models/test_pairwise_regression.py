"""PairwiseRegression against CVXPY, and on the tables that people really have."""

import pickle
import tracemalloc
from itertools import combinations

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_predict
from sklearn.utils.estimator_checks import check_estimator

from tenreg.datasets import load_flight_delays
from tenreg.models.pairwise.estimator import PairwiseRegression
from tenreg.solvers.pairs import effects, solver, spectrum, terms

pytestmark = pytest.mark.filterwarnings("ignore:Rows with an unseen level")
NAMES = ["user", "item", "day", "shop"]


def make_table(sizes=(9, 7, 4), n=200, noise=0.5, seed=0):
    """Unevenly sampled levels, main effects and rank-2 pair terms."""
    rng = np.random.default_rng(seed)
    codes = [(size * rng.random(n) ** 1.5).astype(int) for size in sizes]
    y = 3 + noise * rng.standard_normal(n)
    for size, column in zip(sizes, codes, strict=True):
        y += rng.standard_normal(size)[column]
    for a, b in combinations(range(len(sizes)), 2):
        left, right = rng.standard_normal((sizes[a], 2)), rng.standard_normal((sizes[b], 2))
        y += (left[codes[a]] * right[codes[b]]).sum(axis=1)
    table = pd.DataFrame(dict(zip(NAMES, codes, strict=False)))
    return table.assign(user="u" + table["user"].astype(str)), y


def fit_at(fraction, table, y, sample_weight=None, **settings):
    model = PairwiseRegression(**{"tol": 1e-9, **settings})
    model.set_params(alpha=fraction * model.alpha_max(table, y, sample_weight))
    return model.fit(table, y, sample_weight)


def objective(model, table, y, w=None):
    norms = sum(
        (model.pair_weights or {}).get(pair, 1) * np.linalg.norm(left @ right.T, "nuc")
        for pair, (left, right) in model.factors_.items()
    )
    return np.average((y - model.predict(table)) ** 2, weights=w) / 2 + model.alpha_ * norms


def reference_objective(table, y, w, alpha, pair_weights):
    codes = {name: pd.factorize(table[name])[0] for name in table}
    centre = {name: np.eye(c.max() + 1) - 1 / (c.max() + 1) for name, c in codes.items()}
    fitted = sum(cp.Variable(len(centre[name]))[codes[name]] for name in table)
    norms = 0
    for a, b in combinations(table, 2):
        free = cp.Variable((len(centre[a]) - 1, len(centre[b]) - 1))
        bases = [np.linalg.eigh(centre[name])[1][:, 1:] for name in (a, b)]
        fitted += (bases[0] @ free @ bases[1].T)[codes[a], codes[b]]
        norms += pair_weights.get((a, b), 1) * cp.normNuc(free)
    loss = cp.sum_squares(cp.multiply(np.sqrt(w / w.sum()), y - fitted)) / 2
    problem = cp.Problem(cp.Minimize(loss + alpha * norms))
    problem.solve(solver=cp.SCS, eps=1e-11, max_iters=100_000)
    # Evaluated at a feasible point, so it is never below the true minimum.
    return problem.objective.value


@pytest.fixture(params=["dense", "factored"])
def storage(request, monkeypatch):
    """Also send small tables down the routes that large ones take."""
    if request.param == "factored":
        monkeypatch.setattr(solver, "pair_term", terms.FactoredPairTerm)
        monkeypatch.setattr(terms, "SPARE_DIRECTIONS", 2)
        monkeypatch.setattr(spectrum, "MAX_EXACT_SIDE", 0)
        monkeypatch.setattr(effects, "MAX_LEVELS_TO_INVERT", 0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("sizes", "fraction", "pair_weights"),
    [
        ((12, 9), 0.2, {}),
        ((9, 7, 4), 0.02, {}),
        ((9, 7, 4), 0.3, {("user", "item"): 0.4, ("item", "day"): 2.5}),
        ((6, 5, 4, 2), 0.1, {}),
    ],
)
def test_matches_cvxpy_and_the_gap_bounds_the_error(storage, sizes, fraction, pair_weights):
    table, y = make_table(sizes)
    w = np.random.default_rng(1).uniform(0.2, 3, len(y))
    model = fit_at(fraction, table, y, w, pair_weights=pair_weights)
    best = reference_objective(table, y, w, model.alpha_, pair_weights)
    assert model.converged_ and model.certified_ and model.dual_gap_ <= 1e-9
    assert objective(model, table, y, w) == pytest.approx(best, rel=1e-7)
    for settings in ({"max_iter": 1}, {"max_iter": 4}, {"tol": 1e-2}, {"tol": 1e-5}):
        rough = clone(model).set_params(**settings).fit(table, y, w)
        assert rough.dual_gap_ >= 1 - best / objective(rough, table, y, w) - 1e-14


def test_attributes_are_centred_and_rebuild_the_predictions(storage):
    table, y = make_table()
    model = fit_at(0.2, table, y)
    total = np.full(len(y), model.intercept_)
    for name, effect in model.main_effects_.items():
        assert effect.sum() == pytest.approx(0, abs=1e-10)
        total += effect.loc[table[name]].to_numpy()
    for (a, b), (left, right) in model.factors_.items():
        matrix = (left @ right.T).to_numpy()
        assert max(abs(matrix.sum(axis=0)).max(), abs(matrix.sum(axis=1)).max()) < 1e-8
        assert model.ranks_[a, b] == np.linalg.matrix_rank(matrix) == 2
        np.testing.assert_allclose(model.singular_values_[a, b], np.linalg.svdvals(matrix)[:2])
        total += (left.loc[table[a]].to_numpy() * right.loc[table[b]].to_numpy()).sum(axis=1)
    np.testing.assert_allclose(model.predict(table), total, atol=1e-10)
    assert "user x item" in model.summary() and "certified" in model.summary()


def test_alpha_max_is_where_the_first_component_enters(storage):
    table, y = make_table()
    empty = fit_at(1, table, y, tol=1e-4)
    one_hot = pd.get_dummies(table.astype(str)).to_numpy(float)
    np.testing.assert_allclose(empty.predict(table), one_hot @ np.linalg.lstsq(one_hot, y)[0])
    assert empty.alpha_max_ == empty.alpha_ and sum(empty.ranks_.values()) == 0
    assert sum(fit_at(0.999, table, y, tol=1e-4).ranks_.values()) == 1


@pytest.mark.parametrize(("n", "unit"), [(60, 1), (400, 1), (400, 1e-9)])
def test_alpha_zero_is_minimum_norm_least_squares(storage, n, unit):
    table, y = make_table(n=n)
    w = np.random.default_rng(1).uniform(0.2, 3, n)
    model = PairwiseRegression(0).fit(table, unit * y, w)
    hot = {name: pd.get_dummies(table[name]).to_numpy(float) for name in table}
    products = [(hot[a][:, :, None] * hot[b][:, None]).reshape(n, -1) for a, b in model.factors_]
    main, pairs = (np.sqrt(w)[:, None] * np.hstack(part) for part in ([*hot.values()], products))
    beside = np.eye(n) - main @ np.linalg.pinv(main, rtol=1e-10)
    wanted = np.linalg.lstsq(beside @ pairs, beside @ (np.sqrt(w) * y), rcond=1e-10)[0]
    found = [(left @ right.T).to_numpy().ravel() for left, right in model.factors_.values()]
    np.testing.assert_allclose(np.concatenate(found) / unit, wanted, atol=1e-7)
    assert model.converged_ and not model.certified_
    with pytest.warns(ConvergenceWarning):
        model.set_params(max_iter=2).fit(table, y, w)


def test_alpha_zero_in_a_search_and_on_a_large_pair(monkeypatch):
    table, y = make_table(n=3000, noise=0)
    assert PairwiseRegression(alphas=[0, 0.01]).fit(table, y).alpha_ == 0
    monkeypatch.setattr(terms, "MOST_FORMED_ENTRIES", 60)
    with pytest.raises(ValueError, match="9 x 7 levels"):
        PairwiseRegression(0).fit(table, y)


def test_a_count_of_folds_shuffles_as_in_the_tensor_models():
    table, y = make_table()
    by_count, by_splitter = (
        PairwiseRegression(alphas=3, cv=cv, random_state=7).fit(table, y).mse_path_
        for cv in (3, KFold(3, shuffle=True, random_state=7))
    )
    np.testing.assert_array_equal(by_count, by_splitter)


def test_integer_weights_equal_repeated_rows():
    table, y = make_table()
    counts = np.random.default_rng(2).integers(0, 4, len(y)) * (table["user"] != "u3").to_numpy()
    rows = np.repeat(np.arange(len(y)), counts)
    weighted, repeated = fit_at(0.1, table, y, counts), fit_at(0.1, table.iloc[rows], y[rows])
    assert weighted.alpha_max_ == pytest.approx(repeated.alpha_max_, rel=1e-12)
    assert "u3" not in weighted.main_effects_["user"]
    np.testing.assert_allclose(weighted.predict(table), repeated.predict(table), atol=1e-7)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e6)])
def test_units_and_offset_do_not_matter(storage, scale, shift):
    table, y = make_table()
    plain, moved = fit_at(0.1, table, y), fit_at(0.1, table, scale * y + shift)
    restored = (moved.predict(table) - shift) / scale
    np.testing.assert_allclose(restored, plain.predict(table), atol=1e-6)


def test_unseen_level_gets_the_mean_over_known_levels():
    table, y = make_table()
    model = fit_at(0.1, table, y)
    everyone = pd.DataFrame({"user": table["user"].unique(), "item": 2, "day": 1})
    new = pd.DataFrame({"user": ["new", "new"], "item": [2, 99], "day": [1, 99]})
    np.testing.assert_allclose(
        model.predict(new), [model.predict(everyone).mean(), model.intercept_]
    )


def test_labels_that_differ_only_in_type_are_the_same_level():
    table, y = make_table()
    as_text = table.astype({"item": str})
    wanted = fit_at(0.1, table, y).predict(table)
    np.testing.assert_allclose(fit_at(0.1, table, y).predict(as_text), wanted)
    np.testing.assert_allclose(fit_at(0.1, as_text, y).predict(table), wanted, atol=1e-4)


def test_containers_and_column_order_give_the_same_predictions():
    table, y = make_table()
    model = fit_at(0.1, table, y)
    expected = model.predict(table)
    np.testing.assert_array_equal(model.predict(table.assign(y=y).iloc[:, ::-1]), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(table), expected)
    categorical = table.astype("category")
    categorical["item"] = categorical["item"].cat.add_categories([99])
    for other in (table.to_numpy(), table.to_numpy().tolist(), categorical, table.to_dict("list")):
        np.testing.assert_allclose(model.predict(other), expected)
        np.testing.assert_allclose(clone(model).fit(other, y).predict(table), expected)


def test_top_k_sorts_the_predictions():
    table, y = make_table()
    model = fit_at(0.1, table, y)
    scores = model.predict(pd.DataFrame({"user": "u2", "item": range(7), "day": 1}))
    order, given = np.argsort(-scores), {"user": "u2", "day": 1}
    top = model.top_k("item", given, k=3)
    assert top.index.tolist() == order[:3].tolist()
    np.testing.assert_allclose(top, scores[order[:3]])
    assert model.top_k("item", given, exclude=[order[0]]).index.tolist() == order[1:].tolist()
    assert model.top_k("item", given, k=1, largest=False).index[0] == order[-1]
    assert model.top_k("user").index[0] == model.main_effects_["user"].idxmax()
    with pytest.raises(ValueError, match="no columns"):
        model.top_k("item", {"person": "u2"})


def test_pair_weights_can_drop_or_balance_pairs():
    table, y = make_table((16, 9, 4), n=500)
    dropped = fit_at(0.1, table, y, pair_weights={("day", "user"): np.inf})
    assert dropped.ranks_["user", "day"] == 0 < dropped.ranks_["user", "item"]
    by_hand = {("user", "item"): 0.7, ("user", "day"): 0.9}
    np.testing.assert_allclose(
        fit_at(0.1, table, y, pair_weights="balanced").predict(table),
        fit_at(0.1, table, y, pair_weights=by_hand).predict(table),
        atol=1e-6,
    )
    alone = PairwiseRegression(pair_weights={("user", "item"): np.inf}).fit(table[NAMES[:2]], y)
    assert alone.ranks_ == {("user", "item"): 0} and alone.converged_


@pytest.mark.slow
def test_search_equals_a_loop_of_fits():
    table, y = make_table()
    table.loc[0, "user"] = "once"
    w = np.arange(1, len(y) + 1) % 3
    groups, alphas = np.arange(len(y)) % 7, [0.1, 0.01, 0.003]
    model = PairwiseRegression(alphas=alphas, cv=GroupKFold(3), tol=1e-9).fit(
        table, y, w, groups=groups
    )
    for fold, (train, test) in enumerate(GroupKFold(3).split(table, groups=groups)):
        for row, alpha in enumerate(alphas):
            single = PairwiseRegression(alpha, tol=1e-9).fit(table.iloc[train], y[train], w[train])
            error = np.average((single.predict(table.iloc[test]) - y[test]) ** 2, weights=w[test])
            assert model.mse_path_[row, fold] == pytest.approx(error, rel=1e-5)
    assert model.alpha_ == alphas[model.mse_path_.mean(axis=1).argmin()]
    expected = model.predict(table)
    model.set_params(alpha=model.alpha_).fit(table, y, w)
    np.testing.assert_array_equal(model.predict(table), expected)
    assert not hasattr(model, "mse_path_")


@pytest.mark.slow
def test_search_waits_for_a_pair_that_enters_late():
    table, y = make_table((20, 15, 10), n=1500)
    settings = {"pair_weights": {("user", "item"): 100}, "cv": 3, "shrink": False}
    model = PairwiseRegression(**settings).fit(table, y)
    errors = model.mse_path_.mean(axis=1)
    assert np.count_nonzero(np.diff(errors[: errors.argmin()]) > 0) >= 3
    assert model.ranks_["user", "item"] >= 2


def test_grid_extends_itself():
    table, y = make_table(n=600, noise=0.01)
    model = PairwiseRegression(alphas=4, eps=0.1).fit(table, y)
    assert model.alpha_ == pytest.approx(0.01 * model.alpha_max_)


@pytest.mark.parametrize("slope", [0.0, 0.3])
def test_additive_values_give_an_empty_model(storage, slope):
    table, _ = make_table()
    y = 0.1 + slope * table["item"]
    np.testing.assert_allclose(PairwiseRegression().fit(table, y).predict(table), y, atol=1e-5)
    model = PairwiseRegression(shrink=False).fit(table, y)
    assert model.alpha_max_ == 0 == model.dual_gap_ and np.isfinite(model.alphas_).all()
    np.testing.assert_allclose(model.predict(table), y)
    assert "Every pair term is zero" in model.summary()


def test_constant_and_nested_columns_add_nothing_to_main_effects():
    table, y = make_table((9, 7))
    wider = table.assign(year=2013)
    np.testing.assert_allclose(
        fit_at(0.1, wider, y).predict(wider), fit_at(0.1, table, y).predict(table), atol=1e-6
    )
    nested = table.assign(genre=table["item"] // 3)
    assert fit_at(0.1, nested, y).ranks_["item", "genre"] == 0


@pytest.mark.parametrize("alpha", [1e-3, "cv"])
def test_one_warning_when_tol_is_missed(alpha):
    with pytest.warns(ConvergenceWarning) as caught:
        model = PairwiseRegression(alpha, max_iter=1).fit(*make_table())
    assert len(caught) == 1 and not model.converged_ and model.dual_gap_ > 1e-4


def test_bad_input_is_named():
    table, y = make_table()
    holed = table.assign(item=table["item"].mask(table.index == 5))
    for arguments, message in [
        ((holed, y), "'item'.*row 5"),
        ((table, np.where(table.index == 7, np.nan, y)), "y has NaN.*row 7"),
        ((table, y[1:]), "200 rows"),
        ((table[["user"]], y), "2 or more"),
        ((table, y, -np.ones(len(y))), "non-negative"),
        ((table[["user", "user"]], y), "distinct"),
    ]:
        with pytest.raises(ValueError, match=message):
            PairwiseRegression().fit(*arguments)
    for name, value in [
        ("alpha", -1),
        ("alpha", "auto"),
        ("alphas", [1, -1]),
        ("tol", np.nan),
        ("pair_weights", {("user", "town"): 1}),
        ("pair_weights", {("user", "item"): 0}),
    ]:
        with pytest.raises(ValueError, match=name):
            PairwiseRegression(**{name: value}).fit(table, y)
    with pytest.raises(NotFittedError):
        PairwiseRegression().predict(table)
    model = fit_at(0.5, table, y)
    for other, message in [(holed, "row 5"), (table[["user", "item"]], "lacks.*day")]:
        with pytest.raises(ValueError, match=message):
            model.predict(other)


@pytest.mark.slow
def test_passes_the_scikit_learn_checks():
    results = check_estimator(PairwiseRegression(0.01), on_fail=None, on_skip=None)
    assert [r["check_name"] for r in results if r["status"] == "failed"] == []


def test_grid_search_prefers_a_model_with_pair_terms():
    search = GridSearchCV(PairwiseRegression(), {"alpha": [10.0, 0.01]}, cv=3).fit(*make_table())
    assert search.best_params_ == {"alpha": 0.01} and search.best_score_ > 0.8


@pytest.mark.parametrize("piece", [7, 100, 1000])
@pytest.mark.parametrize("density", [0.002, 0.05])
def test_a_wrong_guess_of_the_spectral_norm_is_corrected(monkeypatch, piece, density):
    monkeypatch.setattr(spectrum, "ROWS_PER_PIECE", piece)
    monkeypatch.setattr(spectrum, "MAX_EXACT_SIDE", 0)
    matrix = sparse.random_array((400, 300), density=density, format="csr", rng=0)
    norm = np.linalg.norm(matrix.toarray(), 2)
    assert spectrum.prove_norm(matrix, 1.000001 * norm) == 1.000001 * norm
    assert spectrum.prove_norm(matrix, 0.999999 * norm) == pytest.approx(norm, rel=1e-12)


@pytest.mark.slow
def test_large_pairs_stay_factored():
    table, y = make_table((20_000, 12_000), n=100_000)
    tracemalloc.start()
    model = fit_at(0.9, table, y, tol=1e-4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6, "the pair's matrix alone would take 1.9 GB"
    assert model.converged_ and not model.certified_ and model.ranks_["user", "item"] >= 1


@pytest.mark.slow
def test_defaults_beat_pairwise_ridge_on_flight_delays():
    flights = load_flight_delays()
    table, y = flights[["dest", "month", "hour"]], flights["arr_delay"]
    folds = KFold(5, shuffle=True, random_state=0)
    errors = cross_val_predict(PairwiseRegression(), table, y, cv=folds) - y
    assert np.sqrt(np.mean(errors**2)) < 10.05  # Tuned ridge on one-hot pairs reaches 10.11.
