import pytest

from wattif.api.duration import parse_duration
from wattif.errors import InputError


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90s", 90),
        ("2h", 7200),
        ("1h30m", 5400),
        ("1h 30m", 5400),
        ("1.5h", 5400),
        ("250ms", 0.25),
        ("2d", 172_800),
        (" 45 ", 45),
        ("1e3", 1000),
        (0, 0),
        (2.5, 2.5),
    ],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a duration"),
        ("soon", "not a duration"),
        ("5M", "not a duration"),
        ("1h30", "not a duration"),
        ("nan", "not a duration"),
        (float("inf"), "not a duration"),
        (True, "not a duration"),
        ("1" * 100_000 + "x", "not a duration"),
        ("-5s", "negative"),
        ("1e999", "too long"),
    ],
    ids=lambda value: str(value)[:14],
)
def test_bad_durations(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_duration(text)
