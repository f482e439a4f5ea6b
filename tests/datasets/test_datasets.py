"""The embedded real data."""

import sys
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tenreg import datasets


def test_weather_delay_values_and_labels():
    data = datasets.load_weather_delay()
    assert (data.X.shape, data.y.shape, data.y_scalar.shape) == ((346, 24, 7), (346, 3, 15), (346,))
    assert data.X.dtype == data.y.dtype == np.float64
    assert_allclose(data.X[0, 0, :3], [39.32, 26.06, 58.69], rtol=1e-6)
    means = [data.X.mean(), data.y.mean(), data.y_scalar.mean()]
    assert_allclose(means, [170.9446, 1.16192, 1.17858], rtol=1e-5)
    assert data.days[0] == np.datetime64("2013-01-01")
    assert list(data.airports) == ["EWR", "JFK", "LGA"]
    assert list(data.departure_hours) == list(range(6, 21))


def test_labelled_weather_delay_selects_by_name():
    plain, data = datasets.load_weather_delay(), datasets.load_weather_delay(labelled=True)
    assert data.X.dims == ("day", "hour", "variable")
    assert data.y.dims == ("day", "airport", "hour")
    assert data.y_scalar.dims == ("day",)
    assert_array_equal(data.X.sel(variable="precip", hour=3), plain.X[:, 3, 4])
    assert data.y.sel(day="2013-01-02", airport="JFK", hour=6) == plain.y[1, 1, 0]


def test_serology_codes_follow_the_statuses():
    data = datasets.load_covid_serology()
    assert data.X.shape == (438, 6, 11)
    assert data.X[0, 0, 0] == pytest.approx(-1.07613164)
    codes = data.y.astype(int)
    assert list(np.bincount(codes)) == [39, 7, 122, 196, 74]
    names = np.array(["Negative", "Mild", "Moderate", "Severe", "Deceased"])
    assert_array_equal(data.status, names[codes])


def test_labelled_serology_selects_by_name():
    plain, data = datasets.load_covid_serology(), datasets.load_covid_serology(labelled=True)
    assert data.X.dims == ("sample", "antigen", "receptor")
    assert data.y.dims == data.status.dims == ("sample",)
    assert_array_equal(data.X.sel(antigen="RBD", receptor="IgM"), plain.X[:, 1, 5])


@pytest.mark.parametrize("load", [datasets.load_weather_delay, datasets.load_covid_serology])
def test_only_labels_need_xarray(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "xarray", None)
    assert np.isfinite(load().X).all()
    with pytest.raises(ImportError, match=r"tenreg\[xarray\]"):
        load(labelled=True)


def test_flight_delays():
    table = datasets.load_flight_delays()
    assert list(table.columns) == ["dest", "month", "hour", "arr_delay", "n_flights"]
    assert len(table) == 7109
    assert list(table[["dest", "month", "hour"]].nunique()) == [96, 12, 19]
    assert list(table.iloc[0]) == ["ABQ", 5, 20, -6.516, 31]


def test_macro_levels():
    levels = datasets.load_us_macro(levels=True)
    assert levels.shape == (203, 12)
    assert levels.loc["1959-01-01", "realgdp"] == 2710.349
    assert levels.index[-1] == pd.Timestamp("2009-07-01")


def test_macro_changes_are_dated_and_not_persistent():
    levels, changes = datasets.load_us_macro(levels=True), datasets.load_us_macro()
    assert changes.shape == (201, 9)
    assert changes.index[-1] + changes.index.freq == pd.Timestamp("2009-10-01")
    before, after = levels.loc["1980-01-01"], levels.loc["1980-04-01"]
    row = changes.loc["1980-04-01"]
    assert row.realgdp == pytest.approx(400 * np.log(after.realgdp / before.realgdp))
    assert row.unemp == pytest.approx(after.unemp - before.unemp)
    assert changes.notna().all(axis=None)
    assert changes.apply(pd.Series.autocorr).abs().max() < 0.75


def test_every_data_file_is_credited():
    folder = files("tenreg.datasets") / "data"
    notice = (folder / "NOTICE.md").read_text()
    assert {file.name for file in folder.iterdir() if file.name not in notice} == {"NOTICE.md"}
