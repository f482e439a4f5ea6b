"""The test of signal and `significance`: their levels by simulation, and their power."""

import numpy as np
import pytest
import xarray as xr
from scipy import sparse, stats
from scipy.signal import lfilter

import tenreg as tr
from tenreg.inference.signal import find_signal
from tenreg.models.inputs.data import loss_type_for, prepare
from tenreg.selection.dependence import Dependence


def null(kind, seed):
    draw, extras = np.random.default_rng(seed).standard_normal, {}
    X, y = draw((80, 4, 3)), draw(80)
    if kind == "grouped":
        extras["groups"] = subject = np.arange(80) // 5
        X, y = X[subject] + X / 2, y[subject]
    elif kind == "gains":
        gain = np.exp(0.7 * draw(80))
        X, y = X * gain[:, None, None], y * gain
    elif kind == "rare class":
        X, y = 1.0 * (X > 1.2), y > np.quantile(y, 0.9)
    elif kind == "confounded":
        extras["confounders"] = age = draw((80, 1))
        X, y = X + age[..., None], y + 2 * age[:, 0]
    elif kind == "serial":
        X, y = (lfilter([1], [1, -0.9], own, axis=0) for own in (X, y))
    return X, y, extras


def p_value(X, y, extras):
    loss_type = loss_type_for(y, None)
    data = prepare(X, y, None, extras.get("confounders"), owner="", loss_type=loss_type).dataset
    units = Dependence.find(data, extras.get("groups")).units(data.loss)
    return find_signal(data, units, 0).p_value


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", ["plain", "grouped", "gains", "rare class", "confounded", "serial"]
)
def test_levels_hold(kind):
    runs = [null(kind, seed) for seed in range(120)]
    overall = np.array([p_value(*run) for run in runs])
    blocks = np.array([tr.significance(X, y, 0, **more).p_values.min() for X, y, more in runs])
    for p_values in (overall, blocks):
        assert np.sum(p_values <= 0.05) <= stats.binom.ppf(0.99, 120, 0.05)
        assert 0.35 < np.median(p_values) < 0.7


@pytest.mark.parametrize("model", [tr.TensorRegressionCV(), tr.TensorRegression()])
def test_groups_reach_the_test_and_no_structure_is_named(model):
    X, y, extras = null("grouped", 0)
    assert model.fit(X, y, **extras).p_value_ > 0.05
    assert model.structure_.is_empty
    assert "no evidence of signal" in model.summary() and "largest first" not in model.summary()
    order = np.random.default_rng(0).permutation(80)
    assert model.fit(X[order], y[order]).p_value_ < 0.05


def test_too_few_groups_are_named():
    X, y, _ = null("plain", 0)
    y, groups = y + 3 * X[:, 0, 0], np.arange(80) % 4
    model = tr.TensorRegressionCV().fit(X, y, groups=groups)
    assert "can come from 4 independent" in model.summary() and model.score(X, y) > 0.8
    with pytest.raises(ValueError, match="there are 4"):
        tr.significance(X, y, 0, groups=groups)


def test_signal_under_a_baseline_or_beside_a_gross_value_is_found():
    draw = np.random.default_rng(0).standard_normal
    X = draw((60, 30))
    y = X[:, 3] - X[:, 4] + 0.2 * draw(60)
    assert p_value(X + 100 * draw((60, 1)), y, {}) < 0.01
    y[0] = 1e4
    assert p_value(X, y, {}) < 0.01


def test_one_column_agrees_with_the_t_test():
    draw = np.random.default_rng(1).standard_normal
    X = draw((120, 1))
    y = 0.15 * X[:, 0] + draw(120)
    found = tr.significance(X, y, n_draws=20_000).p_values.item()
    assert found == pytest.approx(stats.pearsonr(X[:, 0], y).pvalue, abs=0.02)


def test_conditional_leaves_out_a_mere_neighbour():
    draw = np.random.default_rng(0).standard_normal
    X = draw((150, 5, 6))
    X[:, 1] = X[:, 0] + 0.7 * X[:, 1]
    y = X[:, 0].sum(axis=1) + draw(150)
    X = xr.DataArray(X, {"channel": list("abcde")}, ("trial", "channel", "time"))
    assert tr.significance(X, y, "channel").selected() == ["a", "b"]
    found = tr.significance(X, y, "channel", "conditional")
    assert found.selected() == ["a"] and found.labelled().sel(channel="b") > 0.05
    turned = tr.significance(X, y, ("time", "channel"), "conditional")
    assert set(turned.selected()) == {(time, "a") for time in range(6)}


@pytest.mark.slow
def test_conditional_level_and_power():
    false, found = 0, 0
    for seed in range(40):
        coef = np.zeros((8, 6))
        coef[[2, 5]] = np.random.default_rng(seed).choice([-1, 1], (2, 6))
        data = tr.datasets.make_regression(coef, 120, snr=1.5, correlation=0.5, random_state=seed)
        chosen = set(tr.significance(data.X, data.y, 0, "conditional", n_draws=199).selected())
        false, found = false + bool(chosen - {2, 5}), found + len(chosen & {2, 5})
    assert false <= 5 and found >= 74


@pytest.mark.parametrize("kind", ["marginal", "conditional"])
def test_an_image_as_the_response(kind):
    draw = np.random.default_rng(0).standard_normal
    X, y = draw((60, 2)), draw((60, 8, 9))
    y[:, 2:4, 5:7] += 2 * X[:, :1, None]
    spot = {(row, column) for row in (2, 3) for column in (5, 6)}
    assert set(tr.significance(X, y, (1, 2), kind).selected()) == spot
    assert set(tr.significance(X, y, kind=kind).selected()) == {(0, *at) for at in spot}


def test_p_values_ignore_units_and_storage():
    X, y, _ = null("plain", 3)
    X, y = X.reshape(80, -1), y + 0.5 * X[:, 0, 0]
    wanted = tr.significance(X, y).p_values
    for same in (X * np.geomspace(1e-6, 1e6, 12) + 5, sparse.csr_array(X)):
        np.testing.assert_allclose(tr.significance(same, 1e3 * y - 7).p_values, wanted, atol=0.003)


@pytest.mark.parametrize("kind", ["marginal", "conditional"])
def test_constant_and_masked_blocks_are_never_significant(kind):
    X, y, _ = null("plain", 0)
    X[:, 1], mask = 3.0, np.ones((4, 3), dtype=bool)
    y, mask[2] = y + X[:, 0, 0] + X[:, 2, 0], False
    assert tr.significance(X, y, 0, kind, mask=mask).selected() == [0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "partial"}, "kind must be"),
        ({"per": ()}, "at least one axis"),
        ({"n_draws": 0}, "n_draws"),
        ({"max_memory": 1e3}, "max_memory"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        tr.significance(*null("plain", 0)[:2], **options)


def test_stable_directions_and_the_bound():
    draw = np.random.default_rng(0).standard_normal
    X, left = draw((300, 8, 7)), np.linalg.qr(draw((8, 2)))[0]
    y = np.tensordot(X, 2 * left @ np.linalg.qr(draw((7, 2)))[0].T, 2) + draw(300)
    result = tr.stability_selection(X, y, tr.Nuclear(rows=0), n_subsamples=30)
    assert np.sum(result.frequencies >= 0.8, axis=1).tolist() == [2, 2]
    assert np.linalg.svdvals(left.T @ result.directions[0][:, :2]).min() > 0.95
    entries = tr.stability_selection(X, X[:, 0, 0] + draw(300), n_subsamples=30)
    assert entries.selected() == [(0, 0)]
    assert entries.false_selections(0.75) == pytest.approx(entries.frequencies.sum() ** 2 / 28)
    with pytest.raises(ValueError, match=r"above 0\.5"):
        entries.false_selections(0.5)


@pytest.mark.slow
def test_rows_that_the_free_terms_all_but_fit_keep_their_noise():
    found = []
    for seed in range(60):
        draw = np.random.default_rng(seed).standard_normal
        gain = np.exp(0.6 * draw((120, 1)))
        X, y, others = draw((120, 8, 15)) * gain[..., None], draw(120) * gain[:, 0], draw((120, 20))
        marginal = tr.significance(X, y, 0, confounders=others * gain)
        conditional = tr.significance(X, y + X[:, :2].sum(axis=(1, 2)), 0, "conditional")
        found.append([marginal.p_values.min(), conditional.p_values[2:].min()])
    assert np.all(np.sum(np.array(found) <= 0.05, axis=0) <= stats.binom.ppf(0.99, 60, 0.05))


@pytest.mark.parametrize("seed", range(3))
def test_ten_groups_can_reach_the_smallest_p_values(seed):
    draw, subject = np.random.default_rng(seed).standard_normal, np.arange(60) % 10
    y = np.where(subject % 2, 1.0, -1.0)
    X = draw((60, 3)) / 10 + y[:, None]
    assert tr.significance(X, y, groups=subject, n_draws=499).p_values.max() == 1 / 500


def test_one_strong_entry_shows_in_twenty_samples():
    runs = [np.random.default_rng(seed).standard_normal((20, 31)) for seed in range(20)]
    found = [p_value(own[:, 1:].reshape(20, 6, 5), own[:, 1] + own[:, 0] / 5, {}) for own in runs]
    assert np.mean(np.array(found) <= 0.05) >= 0.8


def test_a_copy_of_a_block_adds_nothing_to_it():
    draw = np.random.default_rng(0).standard_normal
    X = draw((150, 5, 4))
    X[:, 1] = X[:, 0]
    result = tr.significance(X, X[:, [0, 3]].sum(axis=(1, 2)) + draw(150), 0, "conditional")
    assert np.flatnonzero(result.p_values <= 0.05).tolist() == [3]
