"""The shrunken pairwise model: its optimum, its variances, its columns and its claims."""

from itertools import combinations

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_predict

import tenreg as tr
from tenreg.models.pairwise.recipes import Training
from tenreg.models.pairwise.table import read_training_table
from tenreg.problem.problem import Settings
from tenreg.solvers.pairs import effects, solver, terms

pytestmark = pytest.mark.filterwarnings("ignore:Rows with an unseen level")


def ratings(users, items, n, pair=0.0, noise=1.0, seed=0):
    """A long-tailed catalogue, with main effects of variance 1/4 and a pair term of rank 2."""
    rng, shares = np.random.default_rng(seed), 1 / np.arange(1, items + 1)
    user, item = rng.integers(users, size=n), rng.choice(items, n, p=shares / shares.sum())
    a, b = rng.standard_normal((users, 3))[user], rng.standard_normal((items, 3))[item]
    y = 3 + (a[:, 0] + b[:, 0]) / 2 + pair * np.vecdot(a[:, 1:], b[:, 1:])
    return pd.DataFrame({"user": user, "item": item}), y + noise * rng.standard_normal(n)


def drugs(n=500, seed=0):
    rng = np.random.default_rng(seed)
    (a, b), line, dose = rng.integers(7, size=(2, n)), rng.integers(4, size=n), rng.random(n)
    drug, pair = rng.standard_normal((7, 4)), rng.standard_normal((7, 7))
    y = drug[a, line] + drug[b, line] + pair[a, b] + pair[b, a] + 2 * dose * (line - 1)
    table = pd.DataFrame({"a": a, "line": line, "b": b, "dose": dose})
    return table, y + 0.3 * rng.standard_normal(n)


def rmse(model, table, y):
    return np.sqrt(np.mean((model.predict(table) - y) ** 2))


@pytest.mark.parametrize("factored", [False, True])
@pytest.mark.parametrize("symmetric", [None, ["a", "b"]])
def test_a_shrunken_fit_matches_cvxpy_and_its_gap_bounds_the_error(
    symmetric, factored, monkeypatch
):
    if factored:
        monkeypatch.setattr(solver, "pair_term", terms.FactoredPairTerm)
        monkeypatch.setattr(effects, "MAX_LEVELS_TO_INVERT", 0)
    (table, y), w = drugs(200), np.random.default_rng(1).uniform(0.5, 2, 200)
    data = Training(read_training_table(table, y, w, "auto", symmetric), True, 0)
    *_, recipe = data.recipes(None)
    alpha, shrinkage = 0.3 * recipe.alpha_max, recipe.shrinkage
    assert {effect.kind for effect in shrinkage.ridges} == {
        "intercept",
        "number",
        "main",
        "slope",
        "cell",
    }

    # The same objective, written by column and not by family.
    columns, x = (
        list(zip(data.table.families, data.table.codes, strict=True)),
        table["dose"].to_numpy(),
    )
    x, sizes = (x - data.centres[0]) / data.units[0], data.cells.sizes
    matrices = {pair: cp.Variable((sizes[pair[0]], sizes[pair[1]])) for pair in recipe.pair_weights}
    common = cp.Variable(2)
    penalty = shrinkage.ridges[effects.Effect("number", (0,))] * common[1] ** 2 / 2
    fitted, singles = common[0] + common[1] * x, {}
    for effect, ridge in (
        item for item in shrinkage.ridges.items() if item[0].kind not in ("intercept", "number")
    ):
        own = cp.Variable(
            matrices[effect.of].shape if effect.kind == "cell" else sizes[effect.of[0]]
        )
        penalty += ridge * cp.sum_squares(own) / 2
        if effect.kind == "cell":
            singles[effect.of] = own
        for family, codes in columns if effect.kind != "cell" else ():
            if family == effect.of[0]:
                fitted += cp.multiply(own[codes], x if effect.kind == "slope" else 1)
    for pair, matrix in matrices.items():
        scales = np.outer(*(shrinkage.scales[family] for family in pair))
        penalty += alpha * recipe.pair_weights[pair] * cp.normNuc(cp.multiply(matrix, 1 / scales))
        for both in combinations(columns, 2):
            for (f, rows), (g, cols) in both, both[::-1]:
                fitted += (matrix + singles.get(pair, 0))[rows, cols] if (f, g) == pair else 0
    loss = cp.sum_squares(cp.multiply(np.sqrt(data.weights), data.y - fitted)) / 2
    problem = cp.Problem(cp.Minimize(loss + penalty))
    problem.solve(solver=cp.SCS, eps=1e-10, max_iters=100_000)

    for tol in (1e-2, 1e-9):
        own = data.solver(recipe)
        end = own.solve(alpha, Settings(tol, 10_000, 0))
        value = own._loss() + alpha * own._penalty()
        assert end.certified and 1 - problem.objective.value / value - 1e-12 <= end.gap <= tol
    model = tr.PairwiseRegression(alpha, shrink=True, symmetric=symmetric, tol=1e-9).fit(
        table, y, w
    )
    np.testing.assert_allclose(model.predict(table), fitted.value + data.mean, atol=1e-3)


def test_shrinkage_is_that_of_a_mixed_model():
    mixed = pytest.importorskip("statsmodels.formula.api").mixedlm
    table, y = ratings(40, 25, 500)
    parts = {name: f"0 + C({name})" for name in table}
    fit = mixed("y ~ 1", table.assign(y=y), groups=np.ones(500), vc_formula=parts).fit()
    model = tr.PairwiseRegression(1e9, shrink=True).fit(table, y)
    wanted = dict(zip(fit.model.exog_vc.names, fit.scale / fit.vcomp, strict=True))
    assert model.shrinkage_ == pytest.approx(wanted, rel=0.15)


def test_sparse_ratings_beat_ridge_and_rare_items_do_not_lead():
    table, y = ratings(300, 1000, 9000)
    model, hot = (
        tr.PairwiseRegression().fit(table[:3000], y[:3000]),
        pd.get_dummies(table.astype(str)),
    )
    ridge = RidgeCV([1, 3, 10]).fit(hot[:3000], y[:3000])
    assert rmse(model, table[3000:], y[3000:]) < 1.005 * rmse(ridge, hot[3000:], y[3000:])
    top = model.top_k("item", {"user": 0})
    assert model.counts_["item"][top.index].median() >= 3 and top.max() < 5.5


def test_predictions_of_stars_stay_on_their_scale():
    table, y = ratings(30, 20, 1500, pair=1, noise=0.3)
    model = tr.PairwiseRegression().fit(table, y.round().clip(1, 5))
    found = np.array([model.predict(table), *model.predict_interval(table)])
    assert (found.min(), found.max()) == (1, 5) and model.fit(table, y).predict(table).max() > 6


def test_each_pair_gets_its_own_strength():
    table, y = ratings(60, 40, 3000, pair=0.7, noise=0.3)
    table["day"] = np.random.default_rng(1).integers(30, size=3000)
    model = tr.PairwiseRegression().fit(table, y)
    assert model.strengths_["user", "day"] > 2 * model.strengths_["user", "item"]
    assert model.ranks_["user", "item"] >= 2 and model.certified_ and model.dual_gap_ <= 1e-4


@pytest.mark.parametrize("tails", ["normal", "heavy", "unequal"])
@pytest.mark.slow
def test_intervals_and_the_expected_error_hold(tails):
    table, y = ratings(150, 400, 24_000, pair=0.4, noise=0)
    rng = np.random.default_rng(1)
    noise = rng.standard_t(5 if tails == "heavy" else 1000, len(y))
    y += 0.5 * noise * (0.3 + table["user"].to_numpy() % 3 if tails == "unequal" else 1)
    model = tr.PairwiseRegression().fit(table[:4000], y[:4000])
    new, y = table[4000:], y[4000:]
    (lower, upper), is_unseen = model.predict_interval(new), model.unseen(new)["item"].to_numpy()
    assert 0.88 < np.mean((lower <= y) & (y <= upper)) < 0.93
    assert (upper - lower)[is_unseen].min() > np.median(upper - lower)
    assert 0.95 < model.expected_error_**0.5 / rmse(model, new, y) < 1.1


def test_an_unseen_level_adds_nothing_and_is_flagged():
    table, y = ratings(20, 15, 400, pair=1)
    model, new = tr.PairwiseRegression().fit(table, y), pd.DataFrame({"user": [99, 1], "item": 2})
    with pytest.warns(UserWarning, match=r"unseen level.*'user': 1"):
        assert model.predict(new)[0] == pytest.approx(
            model.intercept_ + model.main_effects_["item"][2]
        )
    assert model.predict(new)[0] == pytest.approx(
        model.predict({"user": range(20), "item": 2}).mean()
    )
    assert model.unseen(new).values.tolist() == [[True, False], [False, False]]


@pytest.mark.parametrize("large", [False, True])
def test_swapping_symmetric_columns_changes_nothing(large, monkeypatch, tmp_path):
    if large:
        monkeypatch.setattr("tenreg.models.pairwise.fitted.MOST_FACTORING", 0)
    table, y = drugs(1500)
    swapped = table.assign(a=table["b"], b=table["a"])
    mixed = pd.concat([table[:200], swapped[200:500]])
    one, other = (
        tr.PairwiseRegression(symmetric=["a", "b"]).fit(t, y[:500]) for t in (table[:500], mixed)
    )
    tr.save(other, tmp_path / "model")
    np.testing.assert_array_equal(one.predict(table), tr.load(tmp_path / "model").predict(swapped))
    assert rmse(one, table[500:], y[500:]) < 0.35
    assert one.level_slopes_["dose", "line"].diff().mean() == pytest.approx(2, abs=0.15)


def test_cell_effects_beside_the_factors_predict_as_they_do_inside(monkeypatch):
    (table, y), model = drugs(), tr.PairwiseRegression(0.5, shrink=True)
    wanted = model.fit(table, y).predict(table)
    monkeypatch.setattr("tenreg.models.pairwise.fitted.MOST_FACTORING", 0)
    np.testing.assert_allclose(model.fit(table, y).predict(table), wanted)
    assert ("a", "b") in model.cell_effects_


def test_columns_are_read_for_what_they_hold():
    (table, y), rng, n = ratings(200, 300, 2000), np.random.default_rng(2), 2000
    days = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(700, size=n), "D")
    columns = {
        "month": (rng.integers(1, 13, n), "category"),
        "dose": (rng.choice([0.1, 0.25, 10], n), "category"),
        "code": (rng.choice(rng.integers(10**6, size=100), n), "category"),
        "mass": (rng.random(n), "number"),
        "delay": (rng.integers(-20, 200, n), "number"),
        "age": (rng.normal(45, 12, n).round().clip(5).astype(int), "number"),
        "floor": (floor := rng.integers(80, size=n), "number"),
        "timestamp": (10**9 + 977 * np.arange(n), "time"),
        "4": (rng.choice(rng.integers(88 * 10**7, 89 * 10**7, 900), n), "time"),
        "day": (days, "time"),
        "spelled": (days.astype(str), "time"),
        "ticket": ([f"t{at}" for at in range(n)], "unused"),
        "row": (np.arange(n), "unused"),
    }
    table = table.assign(**{name: values for name, (values, _) in columns.items()})
    model = tr.PairwiseRegression(1e9, shrink=True).fit(table, y + floor / 40)
    kinds = {"user": "category", "item": "category"} | {k: kind for k, (_, kind) in columns.items()}
    assert (
        model.columns_ == kinds and "unique ids, which are left out: ticket, row" in model.summary()
    )
    assert model.slopes_["floor"] == pytest.approx(1 / 40, rel=0.15)
    np.testing.assert_array_equal(model.predict(table.drop(columns="row")), model.predict(table))
    named = model.set_params(numeric=["month"]).fit(table[["month", "floor"]], y)
    assert named.columns_ == {"month": "number", "floor": "category"}


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 1e12)])
def test_units_do_not_matter(scale, shift):
    table, y = drugs()
    moved = table.assign(dose=scale * table["dose"] + shift)
    wanted = tr.PairwiseRegression().fit(table, y).predict(table)
    found = tr.PairwiseRegression(numeric=["dose"]).fit(moved, scale * y + shift).predict(moved)
    np.testing.assert_allclose((found - shift) / scale, wanted, atol=1e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"numeric": ["mass"]}, "numeric names 'mass'"),
        ({"numeric": ["line"]}, "'line' must hold numbers"),
        ({"symmetric": ["a"]}, "two or more"),
        ({"symmetric": ["a", "b"], "numeric": ["a"]}, "columns of categories"),
        ({"shrink": True, "alpha": 0}, "shrink=False"),
        ({"shrink": True, "alphas": [1, 0]}, "shrink=False"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    table, y = drugs(50)
    with pytest.raises(ValueError, match=message):
        tr.PairwiseRegression(**settings).fit(table.assign(line="x"), y)


@pytest.mark.slow
def test_shrinking_does_not_cost_where_noise_is_low():
    table, y = ratings(30, 30, 2000, pair=1, noise=0.1)
    shrunk, plain = (
        tr.PairwiseRegression(shrink=s).fit(table[:900], y[:900]) for s in (True, False)
    )
    assert rmse(shrunk, table[900:], y[900:]) < 1.02 * rmse(plain, table[900:], y[900:])


def test_given_alphas_are_fitted_under_shrinkage():
    table, y = ratings(20, 15, 900, pair=1, noise=0.3)
    model = tr.PairwiseRegression(alphas=[0.2], shrink=True).fit(table, y)
    assert model.alpha_ == 0.2 and model.expected_error_ < model.main_error_ / 4


def test_a_table_without_noise_converges():
    table, y = ratings(8, 6, 1500, pair=1, noise=0)
    model = tr.PairwiseRegression().fit(table := table.assign(year=2020), y)
    assert model.converged_ and rmse(model, table, y) < 2e-3 and not model.ranks_["user", "year"]


@pytest.mark.slow
def test_evaluation_equals_a_loop_of_fits():
    (table, y), folds = ratings(30, 20, 600, pair=1, noise=0.3), KFold(3)
    result = tr.evaluate(tr.PairwiseRegression(), table, y, cv=folds)
    np.testing.assert_allclose(
        result.predictions, cross_val_predict(tr.PairwiseRegression(), table, y, cv=folds)
    )
    assert (
        result.scores["rmse"].is_unique
        and "ahead of the empty model and the main" in result.verdict()
    )
