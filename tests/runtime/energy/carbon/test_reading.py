import pytest

from tests.shared import shared
from wattif import InputError
from wattif.energy.carbon import read_series

MIDNIGHT = 1_577_836_800


def read(tmp_path, text):
    (path := tmp_path / "grid.csv").write_text(text, encoding="utf-8")
    return read_series(path)


@pytest.mark.parametrize(
    "text",
    [
        "Time,Carbon Intensity\n2020-01-01 00:00:00,120.5\n2020-01-01 01:00:00,80\n",
        "Grid 2020\n\ntime;gCO₂eq/kWh\n01.01.2020 01:00;80\n01.01.2020 00:00;120,5\n01.01.2020 02:00;\n",
        "Date,Time,CO2\n2020-01-01,00:00,120.5\n2020-01-01,01:00,80\n2020-01-01,01:00,80\n",
        "timestamp,value\n1577836800,120.5\n1577840400,80\n",
        "timestamp,intensity (kgCO2e/kWh)\n1577836800000,0.1205\n1577840400000,0.08\n",
        "from,to,forecast intensity,actual intensity\n"
        "2020-01-01T01:00+01:00,,1,120.5\n2020-01-01T01:00Z,,1,80\n",
        "Datetime (UTC),Zone,Carbon intensity,Low carbon percentage\n"
        "2020-01-01,DE,120.5,9\n2020-01-01 1:00,DE,80,9",
    ],
)
def test_a_series_is_read_however_it_was_saved(tmp_path, text):
    series = read(tmp_path, text)
    assert series.timestamps.tolist() == [MIDNIGHT, MIDNIGHT + 3600]
    assert series.values.tolist() == pytest.approx([120.5, 80])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "expected a table with a header"),
        ("time,intensity\n", "no values"),
        ("time,intensity\n2020-01-01,-5\n", r"grid.csv:2: column intensity: '-5' is not an intensity"),
        ("time,intensity\n2020-01-01,5\nsoon,5\n", r"grid.csv:3: column time: 'soon' is not a date"),
        ("time,intensity\n2020-01-01,5\n2020-01-01,6\n", r"grid.csv:3: .* has come before"),
        ("time,intensity direct,intensity lca\n2020-01-01,5,6\n", "may be the intensity; delete one"),
    ],
)
def test_a_bad_series_names_the_place_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_uneven_steps_are_weighted_by_time(tmp_path):
    rows = zip(("00:00", "01:00", "01:15", "01:30", "01:45"), (100, 300, 300, 300, 300), strict=True)
    assert read(tmp_path, "time,intensity\n" + "\n".join(f"2020-01-01 {t},{v}" for t, v in rows)).mean == 200


@pytest.mark.parametrize(("name", "rows"), [("fr", 18_574), ("gb", 21_980), ("ger", 37_147)])
def test_the_public_series_are_read_as_they_are(name, rows):
    series = read_series(shared(f"data/carbon-europe-2020/{name}_ci.csv"))
    assert len(series.values) == rows
    assert series.covered_seconds(MIDNIGHT, MIDNIGHT + 366 * 86_400) == 366 * 86_400
