"""Dates and times in their common spellings, as seconds since the epoch. No zone means UTC."""

import re
from datetime import UTC, datetime

from wattif.errors import InputError

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "est": -5, "edt": -4, "pst": -8, "pdt": -7}
_TIME = re.compile(
    r"(?:^|[\st_,])(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"(?: ?(?P<half>[ap])\.?m\b\.?)?"
    rf"(?: ?(?P<zone>{'|'.join(_ZONE_HOURS)})\b)?"
    r"(?: ?(?P<sign>[-+])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?(?: [a-z]{3,4}$)?)?",
    re.ASCII,
)
_FILLER = re.compile(r"\b(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|at|of)\b|(?<=\d)(?:st|nd|rd|th)\b")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", re.ASCII)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)\b", re.ASCII)
_EPOCH = datetime(1970, 1, 1)


class AmbiguousDateError(InputError):
    """The day and the month could be either way round."""


def parse_date(text: str, day_first: bool | None = None) -> float:
    """Seconds since the epoch. `day_first` settles the likes of 01/02/2024, which otherwise raise."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        try:
            return _spelled_out(" ".join(text.lower().split()), day_first)
        except (ValueError, OverflowError):
            raise InputError(f"{text[:40]!r} is not a date; write it like 2024-03-31 14:30:00") from None
    return moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()


def puts_day_first(text: str) -> bool | None:
    """Whether a date such as 31/01/2024 shows that its column has the day first. None if it can't tell."""
    match = _YEAR_LAST.match(text.strip())
    if not match or (int(match[1]) > 12) == (int(match[3]) > 12):
        return None
    return int(match[1]) > 12


def _spelled_out(text: str, day_first: bool | None) -> float:
    seconds = 0.0
    if time := _TIME.search(text):
        seconds = _seconds_after_utc_midnight(time)
        text = f"{text[: time.start()]} {text[time.end() :]}"
    year, month, day = _calendar_day(_FILLER.sub("", text).strip(" ,"), day_first)
    if year < 100:
        year += 2000 if year < 69 else 1900
    return datetime(year, month, day, tzinfo=UTC).timestamp() + seconds


def _seconds_after_utc_midnight(time: re.Match[str]) -> float:
    hour, minute = int(time["hour"]), int(time["minute"])
    second = float((time["second"] or "0").replace(",", "."))
    if hour > (12 if time["half"] else 24) or minute > 59 or second >= 61:
        raise ValueError
    if time["half"]:
        hour = hour % 12 + (12 if time["half"] == "p" else 0)
    offset_minutes = 60 * _ZONE_HOURS[time["zone"] or "z"]
    if time["sign"]:
        offset_minutes = int(time["sign"] + "1") * (60 * int(time["hours"]) + int(time["minutes"] or 0))
    return 3600 * hour + 60 * (minute - offset_minutes) + second


def _calendar_day(text: str, day_first: bool | None) -> tuple[int, int, int]:
    if match := _YEAR_FIRST.fullmatch(text):
        return int(match[1]), int(match[2]), int(match[3])
    if match := _YEAR_LAST.fullmatch(text):
        if match[2] == "-" and len(match[4]) == 2:  # 24-03-15 may as well have its year first.
            raise ValueError
        first, second, year = int(match[1]), int(match[3]), int(match[4])
        if day_first is None:
            day_first = True if match[2] == "." or first == second else puts_day_first(text)
        if day_first is None:
            if first > 12:
                raise ValueError
            raise AmbiguousDateError(
                f"{text!r} is ambiguous: the day or the month may come first; write it like 2024-03-31"
            )
        return (year, second, first) if day_first else (year, first, second)
    words = re.findall(r"[^\s,./-]+", text)
    (name,) = (word for word in words if word.isalpha())
    (month,) = (number for number, full in enumerate(_MONTHS, 1) if len(name) > 2 and full.startswith(name))
    first, second = (int(word) for word in words if word != name)
    return (first, month, second) if first > 31 else (second, month, first)
