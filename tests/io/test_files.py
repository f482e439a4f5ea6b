"""Readers and writers, on files that the tests make."""

import sys
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenreg import io

CUBE = np.arange(24.0).reshape(2, 3, 4)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, name="table.csv"):
    with open(name, "wb") as file:
        file.write(text.encode())
    return name


@pytest.mark.parametrize(
    "text",
    [
        "id,a,b\nSão,1.5,\u22122\nq,3,4\n",
        "\ufeffID;a;b\r\nSão;1,5;-2\r\n\r\nq;3;4\r\n",
        "Title,,\n\nid,a,b\nSão,1.5,-2\nq,3,4\nTotal,4.5,2\n",
    ],
)
def test_spellings_give_one_result(text):
    data = io.read_array(saved(text))
    assert data.values.tolist() == [[1.5, -2], [3, 4]]
    assert data.sample_ids.tolist() == ["São", "q"]


def test_pivot_and_match_by_id():
    x = saved("id,t,v\np,10,2\np,9,1\nq,9,3\nq,10,4\n", "x.csv")
    x, y = io.read_pair(x, saved("id,class\nq,ill\np,well\n"), x={"axes": ["t"]})
    assert x.values.tolist() == [[1, 2], [3, 4]]
    assert y.values.tolist() == ["well", "ill"]


def test_fred_codes_are_applied():
    text = "sasdate,a,b\nTransform:,2,5\n1/1/2000,1,1\n2/1/2000,4,2\n3/1/2000,9,4\n,,\n"
    frame = io.read_series(saved(text)).frame
    np.testing.assert_allclose(frame, [[3, np.log(2)], [5, np.log(2)]])
    assert frame.index[0] == pd.Timestamp("2000-02-01")


@pytest.mark.parametrize("suffix", ["npy", "npz", "mat", "nc"])
def test_arrays_round_trip(suffix):
    io.write_predictions(f"p.{suffix}", CUBE, sample_ids=["p", "q"])
    np.testing.assert_array_equal(io.read_array(f"p.{suffix}", n_samples=2).values, CUBE)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet"])
def test_tables_round_trip_with_formula_text(suffix):
    io.write_predictions(f"p.{suffix}", CUBE, sample_ids=["=1+1", "q"])
    data = io.read_array(f"p.{suffix}")
    np.testing.assert_array_equal(data.values, CUBE.reshape(2, -1))
    assert data.sample_ids.tolist() == ["=1+1", "q"]


def test_zarr_stays_on_disk_when_memory_is_short(monkeypatch):
    cube = np.tile(CUBE, (100_000, 1, 1))
    pytest.importorskip("zarr").save("x.zarr", cube)
    # Dask reads the total when it is first imported.
    short = psutil.virtual_memory()._replace(available=10)
    monkeypatch.setattr("psutil.virtual_memory", lambda: short)
    with pytest.raises(ValueError, match="GB of memory"):
        io.read_array("x.zarr")
    np.testing.assert_array_equal(io.read_array("x.zarr", lazy=True).values.compute(), cube)


def test_nifti_mask():
    nibabel = pytest.importorskip("nibabel")
    nibabel.Nifti1Image(np.stack([CUBE, -CUBE], -1), np.eye(4)).to_filename("x.nii.gz")
    nibabel.Nifti1Image((CUBE > 5) * 1.0, np.eye(4)).to_filename("mask.nii")
    data = io.read_array("x.nii.gz", mask="mask.nii")
    np.testing.assert_array_equal(data.values[1], -CUBE * (CUBE > 5))


def test_unwritten_netcdf_cells_are_missing():
    with pytest.importorskip("netCDF4").Dataset("x.nc", "w") as file:
        file.createDimension("sample", 2)
        file.createVariable("v", "f4", ["sample"])[0] = 3
    np.testing.assert_array_equal(io.read_array("x.nc").values, [3, np.nan])


def test_old_files_survive(tmp_path):
    path = saved("old")
    with pytest.raises(KeyboardInterrupt), io.atomic_write(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    with pytest.raises(ValueError, match="overwrite the input"):
        io.write_coefficients(path, CUBE, inputs=[path])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


PIECES = [*',,,;\n\n\n" a-', "id", "date", "1", "2.5", "1,234", "NA", "2020-01-01", "1/2/2020"]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_only_value_errors_escape(tmp_path_factory, text):
    path = saved(text, tmp_path_factory.getbasetemp() / "fuzz.csv")
    for read in (io.read_array, io.read_series, io.read_long):
        with suppress(ValueError):
            read(path)


def test_matlab_v73_keeps_axis_order_and_axes_of_length_one():
    h5py = pytest.importorskip("h5py")
    arrays = {"X": (CUBE[:, :1], "double"), "id": (np.array([[*b"abcd"]], "u2").T, "char")}
    with h5py.File("x.mat", "w", userblock_size=512) as file:
        for name, (values, kind) in arrays.items():
            file.create_dataset(name, data=values.T).attrs["MATLAB_class"] = np.bytes_(kind)
    with open("x.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    with pytest.raises(ValueError, match=r"which axis of the array of shape \(2, 1, 4\)"):
        io.read_array("x.mat")
    data = io.read_array("x.mat", sample_axis="last")
    np.testing.assert_array_equal(data.values, CUBE[:, :1].transpose(2, 0, 1))
    assert data.sample_ids.tolist() == list("abcd")


def test_nifti_output_keeps_the_space_but_not_the_scaling():
    nibabel = pytest.importorskip("nibabel")
    affine = np.array([[-2.0, 0, 0, 90], [0, 2, 0, -126], [0, 0, 3, -72], [0, 0, 0, 1]])
    source = nibabel.Nifti1Image(np.stack([CUBE, -CUBE], -1), affine, dtype=np.int16)
    source.set_sform(affine, code="mni")
    source.to_filename("x.nii")
    io.write_coefficients("c.nii.gz", CUBE / 7, space=io.read_array("x.nii"))
    image = nibabel.load("c.nii.gz")
    np.testing.assert_array_equal(image.get_fdata(), CUBE / 7)
    np.testing.assert_array_equal(image.affine, affine)
    assert image.header["sform_code"] == 4


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "nibabel", None)
    with pytest.raises(ValueError, match=r"tenreg\[nifti\]"):
        io.read_array(saved("", "x.nii"))
