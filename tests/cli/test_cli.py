"""The commands, from files that the tests write to the files that they read back."""

import json
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat

import tenreg as tr
from tenreg.cli import main
from tenreg.cli._penalty_text import parse_penalty

RNG = np.random.default_rng(0)
X = RNG.standard_normal((30, 3, 4))
y = 2 * X[:, 0, 1] - X[:, 2, 3] + 0.1 * RNG.standard_normal(30)
IDS = pd.Index([f"s{at}" for at in range(30)], name="id")
FIT = "--alpha 0.05 --tol 1e-10 --out m"


def expected(X=X, y=y, penalty=tr.L1(), **settings):  # noqa: B008
    return tr.TensorRegression(penalty, alpha=0.05, tol=1e-10, **settings).fit(X, y)


@pytest.fixture(autouse=True)
def in_folder_with_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    np.save("y.npy", y)


@pytest.fixture
def run(capsys):
    def succeed(line):
        code, printed = main([*shlex.split(line), "--json"]), capsys.readouterr()
        assert code == 0, printed.err
        return json.loads(printed.out)

    return succeed


@pytest.fixture
def refusal(capsys):
    def fail(line):
        code, printed = main(shlex.split(line)), capsys.readouterr()
        assert code != 0 and not printed.out and "Traceback" not in printed.err
        assert printed.err.splitlines()[-1].startswith("tenreg: error: ")
        return printed.err.splitlines()[-1]

    return fail


def test_help_does_not_load_the_numerical_libraries():
    code = (
        "import sys, tenreg.cli as c; assert c.main(['--help']) == c.main(['fit', '--help']) == 0;"
        "assert not {'sklearn', 'numpy', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "forecast" in done.stdout and "--x.sample-axis" in done.stdout


def test_defaults_need_no_other_flag(run):
    np.save("x.npy", X[:, 0])
    result = run("fit x.npy y.npy --out m")
    assert result["estimator"] == "TensorRegressionCV" and result["converged"]
    assert result["cv_error"] < result["empty_error"] / 2
    assert run("report m")["files"] == {"report": "m.html"}
    assert "Structures compared" in Path("m.html").read_text()


def test_matlab_samples_stay_last_even_when_shapes_could_mislead(run, refusal):
    savemat("d.mat", {"X": X.transpose(1, 2, 0), "Y": y})
    run(f"fit d.mat d.mat {FIT}")
    for name, new, rows in (("cube", X[:3].transpose(1, 2, 0), 3), ("one", X[0], 1)):
        savemat(f"{name}.mat", {"new": new})
        run(f"predict m {name}.mat --out p.npy")
        np.testing.assert_allclose(np.load("p.npy"), expected().predict(X[:rows]), atol=1e-5)
    savemat("odd.mat", {"new": X[:, :2]})
    assert "does not hold samples of shape (3, 4)" in refusal("predict m odd.mat --out p.npy")
    savemat("square.mat", {"X": np.ones((30, 2, 30))})
    assert "--x.sample-axis as" in refusal("fit square.mat y.npy --out m")


def test_a_response_in_the_same_table_is_no_covariate(run, refusal):
    pd.DataFrame(X[:, 0], IDS, list("abcd")).assign(score=y).to_csv("all.csv")
    run(f"fit all.csv ./all.csv --y.columns score {FIT}")
    np.testing.assert_allclose(tr.load("m").coef_, expected(X[:, 0]).coef_, atol=1e-5)
    assert run("predict m all.csv --out p.csv")["shape"] == [30]
    assert "no columns beside" in refusal(f"fit all.csv all.csv --y.columns a,b,c,d,score {FIT}")


@pytest.mark.filterwarnings("always::sklearn.exceptions.ConvergenceWarning")
def test_a_warning_names_flags(capsys):
    assert main(shlex.split(f"fit x.npy y.npy {FIT} --max-iter 1")) == 0
    assert "Raise --max-iter or --alpha" in capsys.readouterr().err


def test_tables_are_matched_by_id_and_by_column_name(run):
    table = pd.DataFrame(X[:, 0], IDS, ["a", "b", "<script>", "=1+1"])
    table.to_csv("x.csv", sep=";", decimal=",")
    pd.Series(y, IDS, name="score")[::-1].to_csv("y.csv")
    run(f"fit x.csv y.csv {FIT} --coefficients c.csv")
    assert pd.read_csv("c.csv")["column"].tolist() == ["a", "b", "<script>", "'=1+1"]
    table.iloc[:5, ::-1].assign(unused=1.5).to_csv("new.csv")
    run("predict m new.csv --out p.csv")
    found = pd.read_csv("p.csv", index_col=0)["prediction"]
    assert found.index.tolist() == IDS[:5].tolist()
    np.testing.assert_allclose(found, expected(X[:, 0]).predict(X[:5, 0]), atol=1e-5)


@pytest.mark.parametrize("has_xarray", [True, False])
def test_long_covariates_give_named_axes(run, monkeypatch, has_xarray):
    if not has_xarray:
        monkeypatch.setattr("tenreg.cli._samples.find_spec", lambda name: None)
    cells = pd.MultiIndex.from_product([IDS, list("pqr"), range(4)], names=["id", "site", "hour"])
    pd.Series(X.ravel(), cells, name="level").to_csv("x.csv")
    result = run(f"fit x.csv y.npy {FIT} --x.axes site,hour --penalty group(per=hour)")
    assert result["axes"] == ["site", "hour"] and result["structure"]["axes"] == [1]
    run("predict m x.csv --out p.npy")
    want = expected(penalty=tr.Group(per=1)).predict(X)
    np.testing.assert_allclose(np.load("p.npy"), want, atol=1e-5)


def test_named_axes_may_come_in_another_order(run):
    xarray = pytest.importorskip("xarray")
    data = xarray.DataArray(X, {"site": list("pqr")}, ("time", "site", "band"), "v")
    data.transpose("site", "time", "band").to_netcdf("x.nc")
    data[:4, ::-1].transpose("band", "site", "time").to_netcdf("new.nc")
    np.save("y.npy", Y := np.stack([X[:, 0], X[:, 1]], axis=1))
    run(f"fit x.nc y.npy {FIT}")
    run("predict m new.nc --out p.npy")
    np.testing.assert_allclose(np.load("p.npy"), expected(y=Y).predict(X[:4]), atol=1e-5)


def test_text_labels_give_a_classifier(run):
    labels = np.where(y > 0, "ill", "well")
    pd.DataFrame({"status": labels}).to_csv("y.csv", index=False)
    assert run("fit x.npy y.csv --alpha 0.01 --out m")["classes"] == ["ill", "well"]
    run("predict m x.npy --out p.csv")
    assert pd.read_csv("p.csv")["prediction"].tolist() == labels.tolist()
    run("predict m x.npy --out p.csv --probabilities")
    assert ((pd.read_csv("p.csv")["ill"] > 0.5) == (y > 0)).all()


def test_confounders_groups_weights_and_mask_come_from_files(run, refusal):
    pd.Series(y, IDS, name="score").to_csv("y.csv")
    np.savez("x.npz", X=X, id=IDS.to_numpy(str))
    np.save("mask.npy", mask := np.arange(12).reshape(3, 4) != 5)
    about = {"age": np.arange(30.0), "sex": ["f", "m"] * 15, "home": np.arange(30) // 3}
    about = pd.DataFrame(about | {"trust": np.linspace(0.5, 2, 30)}, IDS)
    about[::-1].to_csv("about.csv")
    run(
        "fit x.npz y.csv --out m --penalty l1 --alphas 4 --cv 3 --ridge 0 --no-debias "
        "--no-standardize --mask mask.npy --confounders about.csv:age,sex "
        "--groups about.csv:home --weights about.csv:trust"
    )
    want = tr.TensorRegressionCV(tr.L1(), alphas=4, cv=3, ridge=0, mask=mask)
    want.set_params(debias=False, standardize=False)
    want.fit(X, y, about["trust"], groups=about["home"], confounders=about[["age", "sex"]])
    np.testing.assert_allclose(tr.load("m").mse_path_, want.mse_path_, rtol=1e-6)
    run("predict m x.npz --out p.npy --confounders about.csv")
    np.testing.assert_allclose(np.load("p.npy"), want.predict(X, about[["age", "sex"]]), atol=1e-6)
    assert "give --confounders" in refusal("predict m x.npz --out p.npy")
    assert "FILE:NAME" in refusal("fit x.npz y.csv --out m --groups about.csv")


def test_images_give_a_coefficient_image_in_the_same_space(run, refusal):
    nibabel = pytest.importorskip("nibabel")
    affine, volumes = np.diag([2.0, 3, 4, 1]), X.reshape(30, 3, 2, 2)
    mask = np.arange(12).reshape(3, 2, 2) < 11
    for name, values in (("x", np.where(mask, volumes, np.nan).transpose(1, 2, 3, 0)), ("k", mask)):
        nibabel.Nifti1Image(values * 1.0, affine).to_filename(f"{name}.nii.gz")
    run(f"fit x.nii.gz y.npy {FIT} --mask k.nii.gz --coefficients c.nii.gz")
    image, want = nibabel.load("c.nii.gz"), expected(volumes, mask=mask)
    np.testing.assert_array_equal(image.affine, affine)
    np.testing.assert_allclose(image.get_fdata(), want.coef_, atol=1e-5)
    run("predict m x.nii.gz --out p.npy")
    np.testing.assert_allclose(np.load("p.npy"), want.predict(volumes), atol=1e-5)
    nibabel.Nifti1Image(volumes[0], np.eye(4)).to_filename("moved.nii")
    assert "another space" in refusal("predict m moved.nii --out p.npy")


def test_a_large_store_is_streamed_and_a_search_spread_by_a_cluster(run, monkeypatch):
    distributed = pytest.importorskip("distributed")
    pytest.importorskip("zarr").create_array("x.zarr", data=X, chunks=(10, 3, 4))
    monkeypatch.setattr("tenreg.cli._samples._SMALL", 0)
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, **local) as cluster:
        search = "fit x.npy y.npy --out m --penalty l1 --penalty ridge --alphas 3 --no-debias"
        remote = run(f"{search} --scheduler {cluster.scheduler_address}")
        done = cluster.workers[0].state.executed_count
        run(f"fit x.zarr y.npy {FIT} --scheduler {cluster.scheduler_address}")
        assert cluster.workers[0].state.executed_count > done
    run("predict m x.zarr --out p.npy")
    np.testing.assert_allclose(np.load("p.npy"), expected().predict(X), atol=1e-5)
    assert remote["cv_error"] == pytest.approx(run(search)["cv_error"], rel=1e-3)


def test_long_tables(run, refusal):
    cells = [["1", "2", "x"], range(5), ["u", "v"]]
    table = pd.MultiIndex.from_product(cells, names=list("abc")).to_frame(index=False)
    table.assign(score=y).to_csv("t.csv", index=False)
    assert "choose a column with --value: a, b, score" in refusal("fit-long t.csv --out m")
    run("fit-long t.csv --value score --alpha 0.01 --out m")
    table[["c", "b", "a"]].head(20).to_csv("new.csv", index=False)
    run("predict m new.csv --out p.csv")
    want = tr.PairwiseRegression(0.01).fit(table, y).predict(table.head(20))
    np.testing.assert_allclose(pd.read_csv("p.csv")["prediction"], want)


@pytest.mark.slow
def test_a_long_table_from_file_to_top_list(run, refusal):
    rng = np.random.default_rng(0)
    user, item, price = rng.integers(20, size=600), rng.integers(12, size=600), rng.random(600)
    rating = np.sin(user) * np.cos(item) + item / 4 - price + 0.2 * rng.standard_normal(600)
    table = pd.DataFrame({"user": user, "item": item, "price": price.round(4)})
    table["timestamp"], table["rating"] = 10**9 + 977 * np.arange(600), rating.round(4)
    table.to_csv("t.csv", index=False)
    said = run("fit-long t.csv --value rating --out m --report r.html")["summary"]
    assert "Read as numbers: price." in said and "times, which enter as numbers: timestamp" in said
    assert (
        "main effects alone" in said and "Predicted against measured" in Path("r.html").read_text()
    )
    model, new = tr.load("m"), table.head(2).assign(user=[3, 99])
    new.to_csv("new.csv", index=False)
    run("predict m new.csv --out p.csv --interval 0.8")
    found = pd.read_csv("p.csv").fillna("")
    with pytest.warns(UserWarning, match="unseen"):
        np.testing.assert_allclose(found[["lower", "upper"]].T, model.predict_interval(new, 0.8))
    assert found["unseen"].tolist() == ["", "user"]
    run("top m Item --given user=3 --given price=0.5 -k 3 --exclude 11 --out top.csv")
    wanted = model.top_k("item", {"user": 3, "price": 0.5}, 3, exclude=[11])
    np.testing.assert_allclose(pd.read_csv("top.csv")[["item", "prediction"]], wanted.reset_index())
    assert "COLUMN=LABEL" in refusal("top m item --given 3")
    said = run("evaluate t.csv --value rating --folds 2 --out e.csv --report e.html")["verdict"]
    assert "ahead of the empty model and the main effects" in said
    assert pd.read_csv("e.csv")["prediction"].corr(table["rating"]) > 0.9
    assert "--penalty needs a file for Y" in refusal("evaluate t.csv --value rating --penalty l1")
    run(
        "fit-long t.csv --value rating --categories user,item --numeric PRICE --groups user --out m"
    )
    wanted = tr.PairwiseRegression(numeric=["price"]).fit(
        table.iloc[:, :3], table["rating"], groups=user.astype(str)
    )
    assert tr.load("m").expected_error_ == pytest.approx(wanted.expected_error_)


def test_forecasts_continue_the_dates_and_repeat_from_the_saved_model(run, refusal):
    frame = pd.DataFrame(X[:, 0], pd.date_range("2020", periods=30, freq="MS"), list("abcd"))
    frame.to_csv("t.csv", index_label="date", date_format="%d.%m.%Y")
    run("forecast t.csv --steps 2 --lags 2 --penalty l1 --alpha 0.1 --out f.csv --save m")
    found = pd.read_csv("f.csv", index_col="date")
    want = tr.SparseVAR(2, tr.L1(), alpha=0.1).fit(frame)
    assert found.index.tolist() == ["2022-07-01", "2022-08-01"]
    np.testing.assert_allclose(found, want.forecast(2))
    run("forecast m --steps 2 --out again.csv --intervals i.csv --level 0.5")
    assert Path("again.csv").read_text() == Path("f.csv").read_text()
    upper = want.forecast_interval(2, 0.5).upper.to_numpy().ravel()
    np.testing.assert_allclose(pd.read_csv("i.csv")["upper"], upper)
    assert "GB of memory" in refusal("forecast m --steps 1000000000000 --out f.csv")
    assert "use tenreg forecast" in refusal("predict m x.npy --out p.npy")


def test_exogenous_columns_run_past_the_series(run, refusal):
    frame = pd.DataFrame({"sales": 3 * X[:, 0, 0], "price": X[:, 0, 0]})
    frame.assign(sales=frame["sales"][:28]).to_csv("t.csv", index=False)
    line = "forecast t.csv --exog price --lags 1 --penalty entries --alpha 0.1 --out f.csv"
    np.testing.assert_allclose(run(f"{line} --steps 2")["forecast"]["sales"], frame["sales"][28:])
    assert "but there are 2" in refusal(f"{line} --steps 3")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit x.npy y.npy", "--out"),
        ("fit x.npy y.npy --out m --alpha big", "--alpha"),
        ("fit x.npy y.npy --out m --alpha -1", "--alpha must be"),
        ("fit x.npy none.npy --out m", "none.npy: No such file"),
        ("fit x.npy y.npy --out ./x.npy", "overwrite the input"),
        ("fit x.npy y.npy --out m --report m", "for the model and the report"),
        ("fit x.npy y.npy --out m --coefficients c.nii", "'.nii' is not one of"),
        ("fit x.npy y.npy --out m --y.variable v", "--y.variable does not apply"),
        ("fit x.npy y.npy --out m --penalty lasso", "there is no penalty 'lasso'"),
        ("fit x.npy y.npy --out m --alpha 1 --penalty group(per=5)", "Axis 5 is out of range"),
        ("fit x.npy y.npy --out m --alphas 1000000000000", "GB of memory"),
        ("fit x.npy y.npy --out m --cv 31", "30 samples are too few for --cv 31"),
        ("predict x.npy x.npy --out m", "cannot be read as a tenreg model"),
        ("forecast x.npy --steps 0 --out f.csv", "--steps"),
    ],
)
def test_errors_are_one_line_and_leave_the_old_output(refusal, line, message):
    Path("m").write_text("old")
    assert message in refusal(line)
    assert Path("m").read_text() == "old"


def test_an_interrupted_write_leaves_the_old_model(monkeypatch, tmp_path):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    Path("m").write_text("old")
    monkeypatch.setattr(np, "save", interrupt)
    assert main(f"fit x.npy y.npy {FIT}".split()) == 130
    assert Path("m").read_text() == "old" and len(list(tmp_path.iterdir())) == 3


@pytest.mark.slow
def test_reproduce_spreads_over_a_cluster(run):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, **local) as cluster:
        run(f"reproduce figure3 --runs 2 --out remote --scheduler {cluster.scheduler_address}")
        assert cluster.workers[0].state.executed_count > 0
    run("reproduce figure3 --runs 2 --out local --jobs 1")
    remote, here = (
        pd.read_json(f"{folder}/results.jsonl", lines=True).sort_values(["trial", "run"])
        for folder in ("remote", "local")
    )
    np.testing.assert_allclose(remote["squared_error"], here["squared_error"], rtol=1e-6)


def test_reproduce_passes_its_flags_on(run, monkeypatch):
    monkeypatch.setattr("tenreg.experiments.reproduce", lambda *a, **k: repr((a, k)))
    call = ((["table1", "rates"], Path("r")), {"quick": True, "runs": 2, "n_jobs": -1})
    assert run("reproduce table1 rates --quick --runs 2 --out r")["summary"] == repr(call)


def test_evaluate_writes_out_of_fold_predictions(run):
    pd.DataFrame({"subject": np.arange(30) // 2}).to_csv("side.csv", index=False)
    result = run(
        "evaluate x.npy y.npy --alpha pivotal --groups side.csv --out p.npy --report r.html"
    )
    wanted = tr.evaluate(tr.TensorRegression(), X, y, groups=np.arange(30) // 2)
    np.testing.assert_allclose(np.load("p.npy"), wanted.predictions)
    assert result["scores"]["PLS"]["rmse"] == pytest.approx(wanted.scores.loc["PLS", "rmse"])
    assert result["verdict"] in Path("r.html").read_text()
    np.save("y.npy", y > 0)
    run("evaluate x.npy y.npy --classify --alpha 0.05 --folds 3 --out p.csv")
    np.testing.assert_allclose(pd.read_csv("p.csv").sum(axis=1), np.ones(30))


@pytest.mark.parametrize("responses", [y, np.column_stack([y, -y])])
def test_predict_writes_intervals(responses, run, refusal):
    np.save("y.npy", responses)
    result = run("fit x.npy y.npy --out m")
    model = tr.load("m")
    assert (result["expected_error"], result["p_value"]) == (model.expected_error_, model.p_value_)
    run("predict m x.npy --interval 0.8 --out p.csv")
    table = pd.read_csv("p.csv")
    lower = table.filter(like="lower").to_numpy().reshape(responses.shape)
    np.testing.assert_allclose(lower, model.predict_interval(X, 0.8)[0])
    assert "between 0 and 1" in refusal("predict m x.npy --interval 90 --out p.csv")
    run(f"fit x.npy y.npy {FIT}")
    assert "--alpha cv" in refusal("predict m x.npy --interval 0.9 --out p.csv")


def test_fit_writes_p_values(run, refusal):
    run(f"fit x.npy y.npy {FIT} --p-values p.csv --per 0")
    np.testing.assert_allclose(pd.read_csv("p.csv")["p_value"], tr.significance(X, y, 0).p_values)
    assert "--p-values" in refusal(f"fit x.npy y.npy {FIT} --per 0")
    nibabel = pytest.importorskip("nibabel")
    volumes, affine = np.moveaxis(X, 0, -1).reshape(3, 2, 2, 30), np.diag([2.0, 2, 2, 1])
    nibabel.Nifti1Image(volumes, affine).to_filename("x.nii")
    run(f"fit x.nii y.npy {FIT} --p-values p.nii.gz")
    image, wanted = nibabel.load("p.nii.gz"), tr.significance(X, y).p_values.reshape(3, 2, 2)
    np.testing.assert_allclose(image.get_fdata(), wanted, atol=1e-6)
    np.testing.assert_array_equal(image.affine, affine)


@pytest.mark.slow
def test_demo(run):
    result = run("demo")
    errors = result["errors"]
    assert errors["tenreg"] < 0.85 * errors["the mean"] and errors["tenreg"] < errors["PLS"]
    assert errors["tenreg"] == pytest.approx(result["scores"]["model"]["rmse"] ** 2)
    assert len(result["members"]) > 1 and result["p_value"] < 0.01
    assert result["verdict"] in Path("tenreg-demo.html").read_text()


@pytest.mark.parametrize(
    ("text", "penalty"),
    [
        ("ridge", None),
        (" L1 ", tr.L1()),
        ("tensor-nuclear", tr.TensorNuclear()),
        ("group(per=[hour, 'wind speed'], q=inf)", tr.Group(per=("hour", "wind speed"), q=np.inf)),
        ("nuclear(rows=0, cols=-1)", tr.Nuclear(rows=0, cols=-1)),
        ("2*(l1*.25 + group(per=1))", 0.5 * tr.L1() + 2 * tr.Group(per=1)),
        ("pairwise_nuclear(weights=balanced)", tr.PairwiseNuclear(weights="balanced")),
    ],
)
def test_penalties_are_parsed_and_their_printed_form_too(text, penalty):
    assert parse_penalty(text) == penalty == parse_penalty(repr(penalty))


@pytest.mark.parametrize(
    "text",
    ["open('made', 'w')", "l1(weights=open('made', 'w'))", "l1.__class__", "(" * 999, "group"],
)
def test_penalty_text_is_never_run(text):
    with pytest.raises(ValueError, match="--penalty"):
        parse_penalty(text)
    assert not Path("made").exists()


WORDS = [*"()[],=+*-' \0", "l1", "group(per=", "nuclear(rows=", "q=", "weights=", "0", "1e999", "a"]


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(WORDS), max_size=10).map("".join))
def test_penalty_text_raises_only_value_errors(text):
    with suppress(ValueError):
        assert isinstance(parse_penalty(text), tr.Penalty)


def growing(rows=80, count=3):
    steps = 0.01 + 0.002 * np.random.default_rng(0).standard_normal((rows, count))
    dates = pd.date_range("2010-01-01", periods=rows, freq="MS", name="date")
    return pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), dates, list("abcdefgh")[:count])


def test_levels_undo_the_transformations_of_a_fred_download(run, refusal):
    frame = growing()
    body = frame.to_csv(header=False, date_format="%m/%d/%Y")
    Path("fred.csv").write_text(f"sasdate,a,b,c\nTransform:,5,6,2\n{body}")
    line = "forecast fred.csv --steps 3 --lags 1 --out f.csv"
    np.testing.assert_allclose(run(line)["forecast"]["a"], 0.01, atol=0.002)
    found = pd.DataFrame(run(f"{line} --levels")["forecast"])
    np.testing.assert_allclose(found.iloc[-1] / frame.iloc[-1], np.exp(0.03), rtol=0.01)
    assert "give one of them" in refusal(f"{line} --levels --transform")


def test_a_scenario_and_excluded_dates_reach_the_model(run, refusal):
    frame = growing()
    frame.to_csv("t.csv")
    Path("g.csv").write_text("date,B\n2016-10-01,300\n")
    line = "forecast t.csv --lags 1 --out f.csv --given g.csv --exclude 2011,2013-02..2013-05"
    found = run(f"{line} --steps 2 --save m --report r.html --plot c --seasonal none")
    model = tr.SparseVAR(1, horizon=2, exclude=["2011", ("2013-02", "2013-05")]).fit(frame)
    wanted = model.forecast(2, given={"b": [np.nan, 300]})
    np.testing.assert_allclose(pd.DataFrame(found["forecast"]), wanted)
    assert "Periods excluded: 16." in found["summary"]
    run("report m --out again.html")
    assert Path("again.html").read_text() == Path("r.html").read_text()
    assert "given has a row for 2016-10-01" in refusal(line)
    assert "--exclude must hold dates" in refusal(f"{line},1990 --steps 2")
    assert "--plot names 'z'" in refusal(f"{line} --plot z")


def test_a_long_file_with_two_labels_is_a_matrix(run):
    names = pd.MultiIndex.from_product(
        [["Korea, Rep.", "Peru"], list("xy")], names=["land", "what"]
    )
    frame = growing(count=4).set_axis(names, axis=1)
    frame.unstack().rename("value").reset_index().to_csv("long.csv", index=False)
    found = run("forecast long.csv --lags 1 --penalty kronecker --out f.csv --intervals i.csv")
    wanted = tr.SparseVAR(1, "kronecker").fit(frame).forecast(1)
    np.testing.assert_allclose(found["forecast"]["Korea, Rep., y"], wanted["Korea, Rep.", "y"])
    assert "Axes: land (2) x what (2)." in found["summary"]


def test_backtest_equals_the_librarys(run, refusal):
    frame = growing()
    frame.to_csv("t.csv")
    found = run("backtest t.csv --lags 1 --steps 2 --origins 5 --ar-lags 4 --out b.csv")
    wanted = tr.SparseVAR(1).backtest(frame, origins=5, steps=2, ar_lags=4)
    scores = pd.DataFrame(found["scores"]).set_index(["step", "method"])
    pd.testing.assert_frame_equal(scores, wanted.scores, check_index_type=False)
    np.testing.assert_allclose(pd.read_csv("b.csv")["var"], wanted.forecasts["var"].ravel())
    assert "too few for --origins 79" in refusal("backtest t.csv --origins 79")
