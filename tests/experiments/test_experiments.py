"""The study: its shortcuts change nothing, it resumes, and it gives the paper's numbers."""

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tenreg as tr
from tenreg import datasets
from tenreg.experiments import reproduce, update_page
from tenreg.experiments.cells import Cell, Trial, pairwise_as_slices, shared_normals
from tenreg.experiments.measure import fit_with_oracle, measure
from tenreg.experiments.schedule import Selection
from tenreg.experiments.slopes import fitted_slope
from tenreg.experiments.store import Store
from tenreg.experiments.targets import TARGETS


def test_marginal_sums_give_the_pairwise_fit():
    d, coef = 5, datasets.make_pairwise_coef((5, 5, 5), 2, random_state=0)
    data = datasets.make_regression(coef, 100, random_state=0)
    options = {"fit_intercept": False, "tol": 1e-10}
    full = tr.TensorRegression(tr.PairwiseNuclear(), alpha=1.0, **options).fit(data.X, data.y)
    short = tr.TensorRegression(tr.Nuclear(rows=0, cols=1), alpha=d**-0.5, **options)
    short.fit(pairwise_as_slices(data.X), data.y)
    assert full.coef_.any()
    assert_allclose(short.coef_, pairwise_as_slices(full.coef_), atol=1e-4)
    assert np.linalg.norm(pairwise_as_slices(coef)) == pytest.approx(np.linalg.norm(coef))


def test_marginal_sums_are_drawn_with_the_right_covariance():
    drawn = Cell("pairwise", 20_000, 3, r=1).simulate(0).X.reshape(20_000, -1)
    basis = pairwise_as_slices(np.eye(27).reshape(27, 3, 3, 3)).reshape(27, -1)
    assert_allclose(np.cov(drawn.T), basis.T @ basis, atol=0.02)


def test_a_run_does_not_depend_on_the_cells_beside_it():
    cell = Cell("slices", 30, 4, s=1)
    alone, shared = cell.simulate(3), cell.simulate(3, shared_normals(3, 10_000))
    assert_allclose(alone.y, shared.y)
    assert not np.allclose(alone.X, cell.simulate(4).X)


@pytest.mark.parametrize(
    "cell",
    [
        Cell("slices", 400, 5, s=1),
        Cell("slices", 400, 5, s=5),
        Cell("slices", 40, 5, s=3),
        Cell("slices", 40, 5, s=1, sigma=100),
    ],
    ids=["sparse", "dense", "few samples", "no signal"],
)
def test_short_oracle_grid_matches_a_fine_one(cell):
    sample, penalty = cell.simulate(0), tr.Group(per=2)
    path = tr.regularization_path(
        sample.X, sample.y, penalty, alphas=150, eps=1e-4, fit_intercept=False
    )
    best = np.sum((path.coefs - sample.coef) ** 2, axis=(1, 2, 3)).min()
    assert fit_with_oracle(sample, penalty).squared_error == pytest.approx(best, rel=0.02)


@pytest.mark.parametrize(("name", "index"), [("table1", 2), ("table3", 2)])
def test_rows_match_the_paper(name, index):
    row = TARGETS[name].rows[index]
    results = [measure([Trial(row.cell, row.penalty)], run)[0] for run in range(3)]
    assert all(result.bracketed for result in results)
    assert np.mean([r.relative_error for r in results]) == pytest.approx(row.printed_rmse, abs=0.04)
    assert np.mean([r.snr for r in results]) == pytest.approx(row.printed_snr, abs=0.15)


def test_slope_and_its_standard_error():
    # Run 0 falls as 1 / x and run 1 is flat; the third run of one point is left out.
    slope = fitted_slope([1, 4], [[4.0, 4.0, 99.0], [1.0, 4.0]])
    assert slope.value == pytest.approx(np.log(5 / 8) / np.log(4))
    assert slope.standard_error == pytest.approx(0.5)
    assert fitted_slope([1, 4], [[1.0], []]) is None


@pytest.mark.slow
def test_study_resumes_after_a_torn_write_with_the_same_results(tmp_path):
    whole, resumed = tmp_path / "whole", tmp_path / "resumed"
    with joblib.parallel_config(backend="threading"):
        report = reproduce(["figure3"], whole, runs=4, n_jobs=2)
    assert report == (whole / "report.md").read_text(encoding="utf-8")
    assert "Runs per cell: 4 with the oracle, 0 with defaults." in report
    assert (whole / "figures" / "paper-figure3.png").read_bytes().startswith(b"\x89PNG")
    rows = [line.split("|")[3:5] for line in report.splitlines() if line.startswith("| R3")]
    assert [float(predicted) for predicted, _ in rows] == [2, -1, 1]
    assert_allclose([float(slope.split()[0]) for _, slope in rows], [2, -1, 1], atol=0.15)

    kept = (whole / "results.jsonl").read_text()[:5000]
    resumed.mkdir()
    (resumed / "results.jsonl").write_text(kept)
    again = reproduce(["figure3"], resumed, runs=4, n_jobs=1)
    assert again.split("## Cost")[0] == report.split("## Cost")[0]
    lines = (resumed / "results.jsonl").read_text()
    assert lines.startswith(kept) and len(lines.splitlines()) == 4 * 13 + 1

    page = tmp_path / "page.md"
    page.write_text("Before\n<!-- figure3 -->\nstale\n<!-- /figure3 -->\nAfter\n")
    update_page(page, resumed)
    text = page.read_text(encoding="utf-8")
    assert text.startswith("Before\n") and text.endswith("\nAfter\n")
    assert "stale" not in text and "Runs per cell: 4" in text


def test_defaults_run_alone_and_beat_the_convex_oracle_on_sparse_slices(tmp_path):
    reproduce(["figure3-defaults"], tmp_path, quick=True, n_jobs=1)
    trial = TARGETS["figure3"].default_trials()[0]
    (error,) = Store(tmp_path).values(trial, "squared_error")
    assert error < fit_with_oracle(trial.cell.simulate(0), trial.penalty).squared_error
    assert len((tmp_path / "results.jsonl").read_text().splitlines()) == 1


def test_whole_study_has_50_runs_and_then_5_with_defaults():
    jobs = [(trials[0].tuning, run) for trials, run in Selection.of(None).jobs(None, quick=False)]
    expected = [("oracle", run) for run in range(50)] + [("defaults", run) for run in range(5)]
    assert list(dict.fromkeys(jobs)) == expected


def test_unknown_target_is_refused_before_any_work(tmp_path):
    with pytest.raises(ValueError, match=r"'figure9'.*table1"):
        reproduce(["figure9"], tmp_path / "out")
    assert not (tmp_path / "out").exists()
