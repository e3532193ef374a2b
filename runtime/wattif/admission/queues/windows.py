"""When a queue's time windows are open. They follow the wall clock of their own time zone."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from wattif.api.queue import MINUTES_PER_DAY, Window


def window_state(windows: Sequence[Window], timestamp: float) -> tuple[bool, float]:
    """Whether any window is open at `timestamp`, and a time until which that stays so."""
    start, end = min(span for window in windows for span in _spans(window, timestamp) if span[1] > timestamp)
    return (True, end) if start <= timestamp else (False, start)


def _spans(window: Window, timestamp: float) -> Iterator[tuple[float, float]]:
    zone = ZoneInfo(window.time_zone)
    today = datetime.fromtimestamp(timestamp, zone).date()
    end_minute = window.end_minute + MINUTES_PER_DAY * (window.end_minute <= window.start_minute)
    for offset in range(-2, 16):  # A weekly window may fall wholly into a skipped hour, once.
        day = today + timedelta(offset)
        if day.weekday() in window.days:
            start, end = _reached(day, window.start_minute, zone), _reached(day, end_minute, zone)
            if start < end:
                yield start, end


def _reached(day: date, minute: int, zone: ZoneInfo) -> float:
    """When the zone's clocks first show that minute, or jump past it."""
    wall = datetime.combine(day, time()) + timedelta(minutes=minute)
    while True:
        timestamp = wall.replace(tzinfo=zone).timestamp()
        if datetime.fromtimestamp(timestamp, zone).replace(tzinfo=None) == wall:
            return timestamp
        wall += timedelta(minutes=1)
