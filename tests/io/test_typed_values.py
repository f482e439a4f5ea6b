"""Each format's numbers, dates and missing values arrive as the format means them."""

import datetime
import os
import stat
from decimal import Decimal
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io

import tenreg as tr
from tenreg import io

netCDF4, openpyxl, rdata, xr, zarr = map(
    pytest.importorskip, ("netCDF4", "openpyxl", "rdata", "xarray", "zarr")
)
R_FILES = Path(__file__).resolve().parent.parent / "fixtures" / "r"
RNG = np.random.default_rng(0)
MATRIX, CUBE = RNG.random((6, 3)), RNG.random((6, 3, 4))
MONTHS = pd.date_range("2020-01-01", periods=24, freq="MS", name="date")
equal = np.testing.assert_array_equal


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_excel_numbers_are_not_parsed_as_their_neighbours_are():
    frame = pd.DataFrame({"x": [1.234, 2.345, 0.125], "dose": ["1,5", 2.125, None]})
    frame.to_excel("t.xlsx", index=False)
    equal(io.read_array("t.xlsx").values, [[1.234, 1.5], [2.345, 2.125], [0.125, np.nan]])


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_a_formula_without_a_result_is_refused_only_if_it_is_used(engine):
    frame = pd.DataFrame({"a": [1.5, 2.5], "y": ["=A2*2", "=A3*2"]})
    frame.to_excel("t.xlsx", index=False, engine=engine)
    with pytest.raises(ValueError, match="line 2, column 'y' is a formula that was never computed"):
        io.read_array("t.xlsx")
    equal(io.read_array("t.xlsx", columns=["a"]).values, [1.5, 2.5])


def test_stored_results_of_formulas_are_read():
    with pytest.importorskip("xlsxwriter").Workbook("t.xlsx") as book:
        page = book.add_worksheet()
        page.write_column(0, 0, ["a", 0, 2.5])
        page.write(0, 1, "y")
        for row, result in enumerate([0, 5], 1):
            page.write_formula(row, 1, f"=A{row + 1}*2", value=result)
    equal(io.read_array("t.xlsx").values, [[0, 0], [2.5, 5]])


@pytest.mark.parametrize("year", [1900, 1904])
def test_day_numbers_count_from_the_workbooks_epoch(year):
    book = openpyxl.Workbook()
    book.epoch = datetime.datetime(1904, 1, 1) if year == 1904 else book.epoch
    book.active.append(["date", "a"])
    for at, day in enumerate(MONTHS):
        book.active.append([day if at % 2 else (day - book.epoch).days, at + 0.5])
    book.save("t.xlsx")
    assert io.read_series("t.xlsx").frame.index.tolist() == MONTHS.tolist()


@pytest.mark.parametrize(
    ("index", "wanted"),
    [
        (MONTHS.tz_localize("Europe/Berlin"),) * 2,
        (MONTHS.date, MONTHS),
        (
            pd.period_range("2020-01", periods=24, freq="Q-MAR"),
            pd.date_range("2020", None, 24, "QS"),
        ),
    ],
    ids=["zone", "dates", "fiscal quarters"],
)
def test_parquet_dates_keep_their_zone_and_calendar(index, wanted):
    pd.DataFrame(RNG.random((24, 2)), index, ["a", "b"]).to_parquet("t.parquet")
    frame = io.read_series("t.parquet").frame
    assert frame.index.tolist() == wanted.tolist() and frame.index.tz == wanted.tz
    tr.save(tr.SparseVAR(1, alpha=0.1).fit(frame), "m.tenreg")
    assert tr.load("m.tenreg").forecast().index[0].day == 1


@pytest.mark.parametrize(
    ("zone", "step"), [("Asia/Tokyo", "MS"), ("Europe/Berlin", "MS"), ("Europe/Berlin", "h")]
)
def test_dates_with_offsets_stay_evenly_spaced(zone, step):
    index = pd.date_range("2020-03-29", periods=12, freq=step, tz=zone)
    pd.Series(RNG.random(12), index, name="a").to_csv("t.csv")
    frame = io.read_series("t.csv").frame
    tr.save(tr.SparseVAR(1, alpha=0.1).fit(frame), "m.tenreg")
    assert frame.index.freqstr == step
    assert (frame.index == index).all() if step == "h" else (frame.index.date == index.date).all()


def test_parquet_types_and_nulls():
    columns = {
        "whole": pd.array([1, None], "Int64"),
        "flag": pd.array([True, None], "boolean"),
        "money": [Decimal("1.234"), None],
        "text": ["1,5", "2,5"],
    }
    pd.DataFrame(columns).to_parquet("t.parquet", index=False)
    equal(io.read_array("t.parquet").values, [[1, 1, 1.234, 1.5], [np.nan, np.nan, np.nan, 2.5]])


def test_netcdf_marks_of_missing_values():
    with netCDF4.Dataset("f.nc", "w") as file:
        file.createDimension("sample", 3)
        for name, kind, marks, last in [
            ("packed", "i2", {"scale_factor": 0.5, "add_offset": 20.0}, None),
            ("whole", "i4", {}, None),
            ("ranged", "f4", {"valid_range": np.float32([0, 100])}, -999),
            ("capped", "f8", {"valid_max": 100.0}, 1e6),
            ("marked", "i2", {"missing_value": np.int16(-1)}, -1),
            ("pixels", "u1", {}, 255),
        ]:
            array = file.createVariable(name, kind, ("sample",))
            array.setncatts(marks)
            array[: 2 if last is None else 3] = [21, 22, last][: 2 if last is None else 3]
    for name in ("packed", "whole", "ranged", "capped", "marked"):
        equal(io.read_array("f.nc", variable=name).values, [21, 22, np.nan])
    equal(io.read_array("f.nc", variable="pixels").values, [21, 22, 255])


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_netcdf_labels(form):
    coords = {"sample": list("pqrstu"), "time": MONTHS[:3].values, "age": ("sample", MATRIX[:, 0])}
    data = xr.Dataset({"signal": (("time", "sample"), MATRIX.T)}, coords)
    data.to_netcdf("f.nc", format=form, group="obs" if form == "NETCDF4" else None)
    found = io.read_array("f.nc")
    equal(found.values, MATRIX)
    equal(found.coords["time"], MONTHS[:3])
    assert found.sample_ids.tolist() == list("pqrstu")


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("path", ["z.zarr", "z.zarr/X"])
@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    "coding",
    [
        {"dtype": "i2", "scale_factor": 0.5, "add_offset": 20.0, "_FillValue": -9},
        {"_FillValue": -1.0},
        {},
    ],
    ids=["packed", "marked", "plain"],
)
def test_zarr_is_decoded_as_xarray_coded_it(version, path, lazy, coding):
    values = [[20.5, np.nan], [0, 22]]
    data = xr.Dataset({"X": (("sample", "k"), values)})
    data.to_zarr("z.zarr", encoding={"X": coding}, zarr_format=version, consolidated=False)
    equal(np.asarray(io.read_array(path, lazy=lazy).values), values)


def test_zarr_zeros_are_values_and_stores_may_be_zipped():
    with zarr.storage.ZipStore("z.zarr.zip", mode="w") as store:
        names = {"_ARRAY_DIMENSIONS": ["sample"], "valid_range": [0, 5]}
        zarr.create_array(
            store, name="Y", data=np.array([0.0, 1, 9]), zarr_format=2, attributes=names
        )
    equal(io.read_array("z.zarr.zip").values, [0, 1, np.nan])


def test_an_unreadable_matlab_variable_is_named_and_not_replaced():
    records = np.array([(v,) for v in MATRIX[:, 0]], dtype=[("score", "O")])
    for name in ("Y", "outcome"):
        scipy.io.savemat("f.mat", {"X": MATRIX, name: records})
        with pytest.raises(ValueError, match=f"'{name}' is a MATLAB struct array"):
            io.read_pair("f.mat", "f.mat", x={"sample_axis": 0})


def test_matlab_objects_neither_hide_arrays_nor_pass_for_them():
    examples, extra = Path(scipy.io.__file__).parent / "matlab/tests/data", BytesIO()
    scipy.io.savemat(extra, {"data": MATRIX})
    strings = (examples / "testmatlabstring_7_WIN64.mat").read_bytes()
    Path("f.mat").write_bytes(strings + extra.getvalue()[128:])
    equal(io.read_array("f.mat", sample_axis=0).values, MATRIX)
    with pytest.raises(ValueError, match=r"matstring1 \(a MATLAB string\)"):
        io.read_array("f.mat", role="Y")
    with pytest.raises(ValueError, match="'parabola' is a MATLAB function"):
        io.read_array(examples / "parabola.mat")


def test_r_arrays_lists_and_missing_integers():
    counts = np.ma.array(np.arange(6, dtype="i4"), mask=[0, 1, 0, 0, 0, 0])
    rdata.write_rda("f.rda", {"study": {"X": CUBE, "Y": counts}})
    x, y = io.read_pair("f.rda", "f.rda")
    equal(x.values, CUBE)
    equal(y.values, [0, np.nan, 2, 3, 4, 5])


def test_r_frames_are_tables():
    path = R_FILES / "visits.rds"
    x, y = io.read_pair(path, path, x={"columns": ["a", "count"]}, y={"columns": ["kind"]})
    equal(x.values, [[1.5, 1], [2.5, np.nan], [4, 3]])
    assert (x.sample_ids.tolist(), y.values.tolist()) == (list("pqr"), list("uvu"))
    assert io.read_long(path, value="a", categories=["kind"]).categories["kind"].tolist() == list(
        "uvu"
    )
    assert io.read_companion(path, x, names=["kind"])[0]["kind"].tolist() == list("uvu")
    days, hours = (
        io.read_series(path, date=name, columns=["a"]).frame for name in ("date", "time")
    )
    assert days.index[0] == pd.Timestamp("2020-01-01")
    assert str(hours.index[0]) == "2020-01-01 09:00:00+01:00"


@pytest.mark.parametrize("labels", ["grade", "level"])
def test_r_names_label_axes_and_pair_samples(labels):
    path = R_FILES / "objects.rda"
    x, y = io.read_pair(path, path, x={"variable": "cube"}, y={"variable": labels})
    equal(x.values[0], [[np.nan, 3], [2, 4]])
    assert x.coords["band"].tolist() == ["lo", "hi"]
    assert y.values.tolist() == ["high", "mid", "low"]
    x, y = io.read_pair(path, R_FILES / "visits.rds", x={"variable": "spectra"}, y={"value": "a"})
    equal(y.values, [4, 1.5, 2.5])


@pytest.mark.parametrize(
    ("name", "start", "step"), [("quarters", "2000-07", "QS"), ("months", "1999-11", "MS")]
)
def test_r_time_series_have_dates(name, start, step):
    frame = io.read_series(R_FILES / "objects.rda", variable=name).frame
    equal(frame.iloc[:, 0], [0.5, 1, 1.5, 2])
    equal(frame.index, pd.date_range(start, periods=4, freq=step))


def test_epochs_leave_out_triggers_and_bad_channels():
    mne = pytest.importorskip("mne")
    info = mne.create_info(["Cz", "Pz", "Oz", "STI"], 250.0, ["eeg", "eeg", "eeg", "stim"])
    info["bads"], signals, codes = ["Pz"], RNG.standard_normal((30, 4, 5)), np.arange(30) % 2
    signals[:, 2, 3] += 5 * codes
    events = np.column_stack([10 * np.arange(30), 0 * codes, codes + 1])
    options = {"metadata": pd.DataFrame({"rt": signals[:, 0, 0]}), "verbose": "error"}
    epochs = mne.EpochsArray(signals, info, events, -0.004, {"a": 1, "b": 2}, **options)
    epochs.save("s-epo.fif", fmt="double", verbose="error")
    x, y = io.read_pair("s-epo.fif", "s-epo.fif")
    equal(x.values, signals[:, [0, 2]])
    equal(y.values, np.array(["a", "b"])[codes])
    np.testing.assert_allclose(io.read_array("s-epo.fif", variable="rt").values, signals[:, 0, 0])
    model = tr.TensorClassifier(alpha=0.3).fit(epochs, y.values)
    assert model.labels_.coords == (["Cz", "Oz"], x.coords["time"].tolist())
    assert abs(model.labelled_coef().sel(channel="Oz", time=0.008)) == abs(model.coef_).max()
    assert (tr.evaluate(model, epochs, y.values).predictions == y.values).mean() > 0.9


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_usual_encodings_need_no_option(encoding):
    rows = "".join(f"p{at};{at}.5\n" for at in range(30_000))
    Path("t.csv").write_text(f"id;mass\n{rows}Größe €;2\n", encoding=encoding)
    assert io.read_array("t.csv").sample_ids[-1] == "Größe €"


@pytest.mark.parametrize(
    "text",
    [
        "# a b\n1.5 2.5\n3.5 4.5\n",
        "# a,b\n1.5,2.5\n3.5,4.5\n",
        '"a" "b"\n"1" 1.5 2.5\n"2" 3.5 4.5\n',
        "a\tb\np\t1.5\t2.5\nq\t3.5\t4.5\n",
        "id::a::b\np::1.5::2.5\nq::3.5::4.5\n",
    ],
)
def test_tables_as_programs_write_them(text):
    Path("t.txt").write_text(text)
    data = io.read_array("t.txt")
    equal(data.values, [[1.5, 2.5], [3.5, 4.5]])
    equal(data.coords["column"], ["a", "b"])


def test_parquet_folders_and_fifth_axes():
    os.mkdir("t.parquet")
    for at, part in enumerate(np.split(MATRIX, 2)):
        pd.DataFrame(part, columns=list("abc")).to_parquet(f"t.parquet/part.{at}.parquet")
    equal(io.read_array("t.parquet").values, MATRIX)
    pytest.importorskip("nibabel").Nifti1Image(CUBE[:, :, None, None], np.eye(4)).to_filename(
        "x.nii"
    )
    equal(io.read_array("x.nii").values[:, :, :, 0], CUBE.transpose(2, 0, 1))


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_outputs_have_ordinary_permissions():
    ordinary, new, old = Path("ordinary"), Path("new.csv"), Path("old.csv")
    ordinary.touch()
    old.touch(0o640)
    for path in (new, old):
        io.write_coefficients(path, MATRIX)
    assert new.stat().st_mode == ordinary.stat().st_mode
    assert stat.S_IMODE(old.stat().st_mode) == 0o640
