"""Samples of two files pair rightly, and ids and row numbers are never fitted."""

import numpy as np
import pandas as pd
import pytest

from tenreg import io

RNG = np.random.default_rng(0)
N = 40
X = pd.DataFrame(RNG.standard_normal((N, 3)).round(3), columns=list("abc"))
SHUFFLE = RNG.permutation(N)
IDS = {
    "run": np.arange(1001, 1001 + N),
    "from one": np.arange(1, N + 1),
    "scattered": RNG.choice(10**6, N, replace=False),
    "text": np.array([f"s{at}" for at in range(N)]),
    "hours": pd.date_range("2020", periods=N, freq="6h"),
}
equal = np.testing.assert_array_equal


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(frame, name, index=False):
    writers = {"csv": frame.to_csv, "xlsx": frame.to_excel, "parquet": frame.to_parquet}
    if name.endswith("npz"):
        columns = {k: np.array(v.tolist()) if v.dtype == "str" else v for k, v in frame.items()}
        values = {"X": frame[list("abc")]} if "a" in frame else {}
        np.savez(name, **{k: v for k, v in columns.items() if k not in "abc"}, **values)
    else:
        writers[name.partition(".")[2]](name, index=index or (None if index is None else False))
    return name


def assert_paired(x_file, y_file, **options):
    x, y = io.read_pair(x_file, y_file, **options)
    equal(x.values, X)
    equal(y.values, X["a"])


@pytest.mark.parametrize("ids", IDS.values(), ids=IDS)
@pytest.mark.parametrize("formats", ["csv csv", "xlsx parquet", "npz csv", "parquet npz"])
def test_ids_are_known_by_what_they_hold(ids, formats):
    first, second = formats.split()
    y = pd.DataFrame({"y": X["a"], "Versuch": ids}).iloc[SHUFFLE]
    assert_paired(saved(X.assign(Proband=ids), f"x.{first}"), saved(y, f"y.{second}"))


@pytest.mark.parametrize("ids", [np.arange(N), IDS["scattered"]], ids=["default", "own"])
@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_an_index_pairs_rows_in_every_format(ids, suffix):
    x = X if ids[1] == 1 else X.set_axis(ids)
    y = x[["a"]].rename(columns={"a": "y"}).iloc[SHUFFLE]
    index = None if suffix == "parquet" else True
    assert_paired(saved(x, f"x.{suffix}", index), saved(y, f"y.{suffix}", index))


@pytest.mark.parametrize("counter", ["Nr", "Unnamed: 0"])
def test_row_numbers_in_both_files_do_not_outrank_ids(counter):
    y = pd.DataFrame({"y": X["a"], "Akte": IDS["scattered"]}).iloc[SHUFFLE]
    x, y = (own.assign(**{counter: np.arange(N)}) for own in (X.assign(Akte=IDS["scattered"]), y))
    assert_paired(saved(x, "x.csv"), saved(y, "y.csv"))
    layout = io.layout_of("x.csv", io.read_pair("x.csv", "y.csv")[0], {})
    equal(io.read_like(saved(x.head(2), "new.csv"), layout).sample_ids, x["Akte"][:2].astype(str))
    with pytest.raises(ValueError, match=r"'Akte' .* ids or data"):
        io.read_array("y.csv")


def test_row_numbers_give_way_to_ids():
    x, y = X.assign(SubjID=IDS["run"]), pd.DataFrame({"SubjID": IDS["run"], "y": X["a"]})
    shuffled = y.iloc[SHUFFLE].reset_index(drop=True)
    assert_paired(saved(x, "x.csv", True), saved(shuffled, "y.csv", True))
    assert_paired(saved(X, "x.parquet", None), saved(y, "y.csv"))
    with pytest.raises(ValueError, match="only numbers its rows"):
        io.read_pair("x.parquet", saved(shuffled.assign(SubjID=SHUFFLE + 1), "y.csv"))


@pytest.mark.parametrize(
    ("name", "ids"),
    [("SubjID", "scattered"), ("eid", "scattered"), ("Proband", "run"), ("Nr", "from one")],
)
def test_ids_are_not_covariates(name, ids):
    path = saved(X.assign(**{name: IDS[ids]}, y=X["a"]), "all.csv")
    assert_paired(path, path, y={"columns": ["y"]})


def test_doubtful_numbers_are_asked_about_and_counts_are_not():
    frame = X.copy()
    frame.insert(0, "Akte", IDS["scattered"])
    with pytest.raises(ValueError, match=r"'Akte' .* ids or data"):
        io.read_array(saved(frame, "x.csv"))
    equal(io.read_array("x.csv", id="Akte").values, X)
    equal(io.read_array("x.csv", id="none").values, frame)
    counts = pd.DataFrame(RNG.integers(10**5, 10**6, (N, 4)), columns=["lipid", "acid", "c", "d"])
    equal(io.read_array(saved(counts, "x.csv")).values, counts)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ([f"{at:03}" for at in range(5, 5 + N)], range(5, 5 + N)),
        (IDS["text"], np.strings.upper(IDS["text"])),
        (IDS["hours"].tz_localize("UTC").tz_convert("Asia/Tokyo"), IDS["hours"]),
        (IDS["hours"].tz_localize("Asia/Tokyo"), IDS["hours"]),
    ],
    ids=["zeros", "case", "UTC", "clock"],
)
def test_spellings_of_one_id_match(ours, theirs):
    y = pd.DataFrame({"id": theirs, "y": X["a"]}).iloc[SHUFFLE]
    assert_paired(saved(X.assign(id=ours), "x.parquet"), saved(y, "y.csv"))


def test_companions_find_their_ids_too():
    x = io.read_array(saved(X.assign(id=IDS["scattered"]), "x.csv"))
    side = pd.DataFrame({"site_id": np.arange(N) % 3, "Akte": IDS["scattered"]})
    frame = io.read_companion(saved(side.iloc[SHUFFLE], "z.csv"), x)[0]
    assert frame.to_dict("list") == {"site_id": side["site_id"].tolist()}


@pytest.mark.parametrize("name", ["x.csv", "x.npz"])
def test_x_is_not_taken_for_y(name):
    with pytest.raises(ValueError, match="X and Y would be the same data"):
        io.read_pair(saved(X, name), name)


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"sample_axis": "last"}, {"sample_axis": "last", "id": "nm"}]
)
def test_samples_in_columns(index, options):
    spectra, bands = RNG.random((N, 20)).round(3), np.linspace(500.5, 690.5, 20)
    frame = pd.DataFrame({"nm": bands} | dict(zip(IDS["text"], spectra, strict=True)))
    y = pd.DataFrame({"id": IDS["text"], "y": spectra[:, 0]}).iloc[SHUFFLE]
    x, y = io.read_pair(saved(frame, "x.csv", index), saved(y, "y.csv"), x=options)
    equal(x.values, spectra)
    equal(y.values, spectra[:, 0])
    equal(x.coords["nm"], bands)
    new = saved(frame.iloc[:, :3].rename(columns={"s0": "new"}), "new.csv", index)
    equal(io.read_like(new, io.layout_of("x.csv", x, options)).values, spectra[:2])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_row_numbers_are_no_series(suffix):
    path = saved(X.assign(obs=IDS["from one"], date=IDS["hours"]), f"x.{suffix}", True)
    frame = io.read_series(path).frame
    equal(frame, X)
    equal(frame.index, IDS["hours"])


def test_a_sheet_named_for_y_alone_does_not_leave_y_in_x(tmp_path):
    path, values = tmp_path / "both.xlsx", np.random.default_rng(0).random((8, 3))
    pd.DataFrame(values, columns=list("abc")).to_excel(path, sheet_name="Data", index=False)
    X, _ = io.read_pair(path, path, y={"sheet": "Data", "columns": ["c"]})
    np.testing.assert_allclose(X.values, values[:, :2])
