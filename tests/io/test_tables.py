"""How tables are spelled: each form gives the right values, or a message that names the cause."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tenreg import io

pytestmark = pytest.mark.filterwarnings("error::FutureWarning")


@pytest.fixture
def saved(tmp_path):
    def write(text):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return Path(tmp_path, "table.csv")

    return write


QUARTERS = pd.date_range("2019-07-01", periods=4, freq="QS")


@pytest.mark.parametrize(
    "dates",
    [
        *(QUARTERS.strftime(form) for form in ("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%Y%m%d")),
        *(QUARTERS.strftime(form) for form in ("%Y-%m", "%YM%m", "%b %Y", "%d-%b-%Y", "%d/%m/%y")),
        *(QUARTERS.strftime(form) for form in ("%Y %b", "%Y%m", "%m\\%d\\%Y")),
        QUARTERS.to_period().astype(str),
        (QUARTERS - pd.Timestamp("1899-12-30")).days,
    ],
    ids=lambda dates: str(dates[0]),
)
def test_date_spellings(saved, dates):
    rows = "".join(f"{date},{at}.5\n" for at, date in enumerate(dates))
    frame = io.read_series(saved(f"date,a\n{rows}")).frame
    assert frame.index.tolist() == QUARTERS.tolist() and frame.index.freq is not None
    assert frame["a"].tolist() == [0.5, 1.5, 2.5, 3.5]


@pytest.mark.parametrize(
    ("read", "text", "message", "answer", "first"),
    [
        (
            io.read_array,
            "a;b\n1,234;1\n2,345;7\n",
            "line 2.*'1,234'.*decimal=",
            {"decimal": ","},
            1.234,
        ),
        (io.read_array, "a,b\nkg,m\n1.5,2\n3,4\n", "units.*left out", {"header": 1}, 1.5),
        (io.read_array, "400,410,420\n1.5,9,2\n3,1,4\n", "names or data", {"header": 1}, 1.5),
        (
            io.read_series,
            "date,a\n01/02/2024,1\n02/01/2024,2\n",
            "dayfirst=",
            {"dayfirst": True},
            2,
        ),
        (io.read_long, "a,b,v\nx,1,5.5\ny,2,6\n", "value=: b, v", {"value": "v"}, 5.5),
    ],
)
def test_an_ambiguous_table_asks_and_takes_the_answer(saved, read, text, message, answer, first):
    with pytest.raises(ValueError, match=message):
        read(saved(text))
    data = read(saved(text), **answer)
    assert np.ravel(data.frame if read is io.read_series else data.values)[0] == first


@pytest.mark.parametrize("units", ["-,(kg),[m]", ",kg,m", ",-,-", "-,-,-"])
def test_a_row_of_units_is_left_out_and_noted(saved, units):
    data = io.read_array(saved(f"id,mass,height\n{units}\np,70,1.8\nq,60,1.7\n"))
    assert data.values.tolist() == [[70, 1.8], [60, 1.7]]
    assert data.coords["column"].tolist() == ["mass", "height"] and "line 2" in data.notes[0]


def test_remarks_are_left_out_and_noted(saved):
    path = saved("date,a,b,Notes,why\n2020-01,1.5,2,ok,\n2020-02,3,4,odd,rain\n2020-03,5,6,,\n")
    for data in io.read_array(path), io.read_series(path):
        assert np.shape(data.frame if hasattr(data, "frame") else data.values) == (3, 2)
        assert "Columns not used: Notes, why." in data.notes


def test_long_table_values(saved):
    text = "Sales\nshop;week;sold;n\nNA;10;1,5;2\n007;9;;1\nNA;9;-3;4\n"
    data = io.read_long(saved(text), value="sold", weight="n")
    assert data.categories.to_dict("list") == {"shop": ["NA", "007", "NA"], "week": [10, 9, 9]}
    np.testing.assert_array_equal(data.values, [1.5, np.nan, -3])
    assert data.weights.tolist() == [2, 1, 4]


def test_fred_keeps_its_latest_months_for_forecasts(saved):
    frame = pd.DataFrame(np.arange(120.0).reshape(30, 4), columns=["a", "b", "late", "ended"])
    frame.loc[28:, "late"] = frame.loc[15:, "ended"] = np.nan
    frame.index = pd.date_range("2000", periods=30, freq="MS").strftime("%m/%d/%Y")
    path = saved("sasdate,a,b,late,ended\nTransform:,1,1,1,1\n" + frame.to_csv(header=False))
    assert io.read_series(path).frame.shape == (28, 3)
    latest = io.read_series(path, latest=True)
    np.testing.assert_array_equal(latest.frame, frame[["a", "b", "late"]])
    assert "Left out for their gaps: ended." in latest.notes


def test_a_gap_does_not_cost_a_forecast_its_history_or_a_named_series(saved):
    frame = pd.DataFrame(np.arange(90.0).reshape(30, 3), columns=["a", "b", "ended"])
    frame.iloc[18:21] = frame.loc[10:, "ended"] = np.nan
    frame.index = pd.date_range("2000", periods=30, freq="MS").strftime("%m/%d/%Y")
    path = saved("sasdate,a,b,ended\nTransform:,1,1,1\n" + frame.to_csv(header=False))
    np.testing.assert_array_equal(io.read_series(path, latest=True).frame, frame[["a", "b"]])
    np.testing.assert_array_equal(
        io.read_series(path, columns=list(frame), latest=True).frame, frame
    )
    np.testing.assert_array_equal(io.read_series(path, columns=list(frame)).frame, frame[:10])


@pytest.mark.parametrize("shape", ["years", "world bank", "long", "long, two values"])
def test_panels_in_other_shapes(saved, shape):
    wanted = pd.DataFrame({"North": np.arange(6) / 4, "South": [3.5, 1, np.nan, 7, 2, 9]})
    wide = wanted.set_axis(range(2000, 2006)).T.rename_axis("Country")
    if shape == "years":
        text = wide.to_csv()
    elif shape == "world bank":
        labels = {"Country Code": ["NO", "SO", "EM"], "Indicator": "GDP"}
        rows = pd.concat([pd.DataFrame(labels, [*wide.index, "Empty"]), wide], axis=1)
        body = rows.to_csv(index_label="Country", lineterminator="\n").replace("\n", ",\n")
        text = f'"Data Source","Indicators",\n\n{body}'
    else:
        rows = wide.reset_index().melt("Country", var_name="year").dropna()
        if shape != "long":
            rows = rows.assign(twice=2 * rows["value"])
            both = {"value": wanted, "twice": 2 * wanted}
            wanted = pd.DataFrame({f"{c}, {v}": both[v][c] for c in wanted for v in both})
        text = rows.to_csv(index=False)
    frame = io.read_series(saved(text)).frame
    pd.testing.assert_frame_equal(frame.reset_index(drop=True), wanted)
    assert frame.index.year.tolist() == list(range(2000, 2006))


def test_formulas_are_written_as_text(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    frame = pd.DataFrame({"=A1": ["=1+1", "@x", "-2", "#N/A"], "v": [-1.5, 2, 3, 4]})
    for suffix in ("xlsx", "csv"):
        io.write_table(tmp_path / f"t.{suffix}", frame)
    cells = openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]
    assert [(c.value, c.data_type) for c in cells] == [(v, "s") for v in ("=A1", *frame["=A1"])]
    lines = (tmp_path / "t.csv").read_text().splitlines()
    assert lines == ["'=A1,v", "'=1+1,-1.5", "'@x,2.0", "-2,3.0", "#N/A,4.0"]


def test_coefficient_tables_have_a_row_for_each_entry(tmp_path):
    path = tmp_path / "c.csv"
    io.write_coefficients(path, [[1.0, 2], [3, 4]], dims=["site", "t"], coords={"site": ["p", "q"]})
    assert path.read_text().split() == [
        "site,t,coefficient",
        "p,0,1.0",
        "p,1,2.0",
        "q,0,3.0",
        "q,1,4.0",
    ]


@pytest.mark.parametrize("spelling", ["CHILE", "Chile."])
def test_a_series_in_two_spellings_is_not_split(spelling, tmp_path):
    rows = [f"2020-0{month}-15,{land},{month}.5" for land in ("Chile", "Peru") for month in "123"]
    (path := tmp_path / "long.csv").write_text("\n".join(["date,land,value", *rows]))
    assert list(io.read_series(path).frame) == ["Chile", "Peru"]
    path.write_text(path.read_text().replace("Chile", spelling, 1))
    with pytest.raises(ValueError, match="and 'Chile' look like one series"):
        io.read_series(path)
