"""Plots show the model's own numbers, and labels stay text."""

import re
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import tenreg as tr
from tenreg import plot

RNG = np.random.default_rng(0)
X = RNG.standard_normal((60, 3, 4, 5))
y = X[:, 1] @ np.arange(5.0) @ np.ones(4) + 0.1 * RNG.standard_normal(60)
NAMES = ["<script>alert(1)</script>", r"$\bad{$", "東京\x01"]


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def model():
    columns = pd.MultiIndex.from_product([NAMES, range(4), range(5)], names=["<b>", "row", "col"])
    search = tr.TensorRegressionCV([tr.Group(per="<b>"), tr.L1()], alphas=5, eps=0.05, cv=3)
    search.set_params(ridge=0.0, debias=False, standardize=False)
    return search.fit(pd.DataFrame(X.reshape(60, -1), columns=columns), y)


@pytest.fixture(scope="module")
def autoregression():
    series = np.random.default_rng(1).standard_normal((120, 3))
    series[1:, 1] += 2 * series[:-1, 0]
    frame = pd.DataFrame(series, pd.period_range("2000", periods=120, freq="M"), NAMES)
    return tr.SparseVAR(2, "entries", alpha=0.3).fit(frame)


def test_coefficients_show_the_selected_slice(model, ax):
    assert plot.coefficients(model, max_slices=1, axes=ax)[0] is ax
    weights = model.coef_[1] * X.std(axis=0)[1]
    np.testing.assert_allclose(ax.images[0].get_array(), weights)
    assert (ax.get_ylabel(), ax.get_xlabel()) == ("row", "col")
    turned = plot.coefficients(model, rows="col", cols="row", max_slices=1, axes=Figure())[0]
    np.testing.assert_allclose(turned.images[0].get_array(), weights.T)


def test_a_vector_is_drawn_as_bars(ax):
    plot.coefficients(np.array([1.0, -2.0]), axes=ax)
    assert [bar.get_height() for bar in ax.patches] == [1, -2]


def test_factors_of_a_rank_one_tensor():
    drawn = plot.factors(np.outer([3.0, 4.0], [1.0, 0.0, 0.0]), axes=Figure())
    np.testing.assert_allclose(drawn[0].lines[0].get_ydata(), [0.6, 0.8])
    with pytest.raises(ValueError, match="needs 2 axes"):
        plot.factors(np.eye(2), axes=drawn[:1])


def test_cv_curve_and_comparison(model, ax):
    curve, chosen = plot.cv_curve(model, ax=ax).lines
    np.testing.assert_array_equal(curve.get_ydata(), model.mse_path_.mean(axis=1))
    assert chosen.get_xdata()[0] == model.alpha_
    rows = plot.comparison(model, ax=Figure().add_subplot()).get_yticklabels()
    assert [row.get_text() for row in rows] == ["Group(per='<b>')", "L1()"]


@pytest.mark.parametrize(
    ("penalty", "largest"),
    [
        (tr.L1(), lambda coef: coef.max()),
        (tr.Group(per=0), lambda coef: np.linalg.norm(coef[1])),
        (tr.Nuclear(rows=(0, 1)), lambda coef: np.linalg.norm(coef.reshape(12, 5), 2)),
    ],
)
def test_path_follows_what_the_penalty_selects(penalty, largest, ax):
    result = tr.regularization_path(X, y, penalty, alphas=4, eps=0.1)
    curve = plot.path(result, ax=ax).lines[0].get_ydata()
    assert curve[0] == 0 and curve[-1] == pytest.approx(largest(result.coefs[-1]))


def test_stability(ax):
    result = tr.stability_selection(X, y, tr.Group(per=0), alpha=4.0, n_subsamples=4)
    widths = [bar.get_width() for bar in plot.stability(result, ax=ax).patches]
    assert widths == sorted(result.frequencies, reverse=True)
    assert ax.get_yticklabels()[0].get_text().endswith("1")


def test_pair_terms(ax, tmp_path):
    table = pd.MultiIndex.from_product([NAMES, range(20)], names=["a", "b"]).to_frame(index=False)
    model = tr.PairwiseRegression(0.05).fit(table, y)
    left, right = model.factors_["a", "b"]
    plot.interactions(model, axes=ax)
    np.testing.assert_allclose(ax.images[0].get_array(), left @ right.T)
    bars = plot.main_effects(model, axes=Figure())[0].patches
    assert [bar.get_height() for bar in bars] == model.main_effects_["a"].tolist()


def test_time_series_plots(autoregression, ax):
    fan = plot.forecast(autoregression, 3, series=NAMES[1], axes=Figure())[0]
    np.testing.assert_array_equal(fan.lines[1].get_ydata(), autoregression.forecast(3)[NAMES[1]])
    grid = plot.impulse_responses(autoregression, 2, axes=Figure())
    assert grid[1, 0].lines[1].get_ydata()[1] == autoregression.coef_[0, 0, 1] > 1
    arrows = [t for t in plot.network(autoregression, ax=ax).texts if not t.get_text()]
    source, target = (tuple(point.get_xydata()[0]) for point in ax.lines)
    assert [(arrow.xyann, arrow.xy) for arrow in arrows] == [(source, target)]


@pytest.mark.parametrize("name", ["model", "autoregression"])
def test_labels_stay_text_in_the_report(name, request, tmp_path):
    path = tmp_path / "report.html"
    plot.report(request.getfixturevalue(name), path, title=NAMES[0], notes=NAMES)
    page = path.read_text(encoding="utf-8")
    assert "<script" not in page and "<b>" not in page and "http" not in page.replace("http-", "")
    assert "<h1>&lt;script&gt;alert(1)&lt;/script&gt;</h1>" in page
    pictures = [ElementTree.fromstring(b64decode(c)) for c in re.findall(r'base64,(.*?)"', page)]
    assert len(pictures) == (6 if name == "model" else 3)
    assert any(NAMES[1] in "".join(picture.itertext()) for picture in pictures)
    assert not [node for svg in pictures for node in svg.iter() if node.tag.endswith("script")]


def test_an_axis_of_length_one_leaves_an_image():
    draw = np.random.default_rng(0).standard_normal
    images = draw((80, 1, 20, 20))
    model = tr.TensorRegression(tr.Group(per=(0, 1))).fit(images, images[:, 0, 3, :2].sum(axis=1))
    drawn = plot.pattern(model, axes=Figure())
    assert [ax.images[0].get_array().shape for ax in drawn] == [(20, 20)] * 2
    correlation = np.corrcoef(images[:, 0, 3, 0], model.predict(images))[0, 1]
    assert drawn[0].images[0].get_array()[3, 0] == pytest.approx(correlation, abs=1e-4)


def test_a_report_without_evidence_names_no_structure(tmp_path):
    noise = np.random.default_rng(1).standard_normal(len(X))
    plot.report(tr.TensorRegressionCV().fit(X, noise), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "no evidence of signal" in page and "Predicted against measured" in page
    assert "Where is it" not in page and "Pattern and weights" not in page


def test_report_of_an_empty_model(tmp_path):
    plot.report(tr.TensorRegression(alpha=1e6).fit(X, y), tmp_path / "report.html")
    assert "The model is empty" in (tmp_path / "report.html").read_text()
