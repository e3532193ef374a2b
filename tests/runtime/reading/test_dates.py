from datetime import UTC, datetime

import pytest

from wattif.errors import InputError
from wattif.reading.dates import parse_date


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-14T15:30:00Z",
        "2024-03-14 15:30",
        "2024-03-14 17:30:00+0200",
        "2024-03-14 15:30:00 UTC",
        "2024-03-14 16:30:00 +0100 CET",
        "2024/3/14 15:30:00",
        "20240314T153000",
        "14.03.2024 15:30",
        "14/03/2024 15:30:00",
        "3/14/24 3:30 PM",
        "14-Mar-2024 15:30",
        "March 14th, 2024 at 3:30pm",
        "Thu, 14 Mar 2024 10:30:00 -0500",
        "Thu Mar 14 16:30:00 CET 2024",
    ],
)
def test_spellings_of_one_moment(text):
    assert parse_date(text) == datetime(2024, 3, 14, 15, 30, tzinfo=UTC).timestamp()


def test_day_and_month_are_never_guessed():
    with pytest.raises(InputError, match="ambiguous"):
        parse_date("01/02/2024")
    assert parse_date("01/02/2024", day_first=True) == parse_date("2024-02-01")
    assert parse_date("01/02/2024", day_first=False) == parse_date("2024-01-02")


@pytest.mark.parametrize(
    "text", ["", "10:00", "2024-02-30", "31/31/2024", "24-03-15", "2024-03-14 25:00", "2024-03-14 10:00 IST"]
)
def test_what_is_no_date(text):
    with pytest.raises(InputError, match="is not a date"):
        parse_date(text)


@pytest.mark.parametrize(
    ("text", "iso"),
    [
        ("2024/03/04", "2024-03-04"),
        ("4.3.69", "1969-03-04"),
        ("4.3.68", "2068-03-04"),
        ("14.03.2024 24:00", "2024-03-15"),
        ("14.03.2024 12:05 am", "2024-03-14T00:05"),
        ("14.03.2024 12:05:01,5 p.m.", "2024-03-14T12:05:01.5"),
        ("14.03.2024 17:30 UTC+2", "2024-03-14T15:30"),
        ("Tues 12 Sept 2024 08:30 pdt", "2024-09-12T15:30"),
        ("15:30 14th of March 2024", "2024-03-14T15:30"),
    ],
)
def test_spellings_that_dateutil_alone_would_misread(text, iso):
    assert parse_date(text, day_first=True) == datetime.fromisoformat(iso).replace(tzinfo=UTC).timestamp()


@pytest.mark.parametrize("text", ["March 2024", "14 Mar", "Thu", "01 02 2024", "03.14.2024", "4.3.24 1530"])
def test_missing_or_doubtful_parts_are_not_guessed(text):
    with pytest.raises(InputError, match="is not a date"):
        parse_date(text)
