"""A CronJob's schedule, in Kubernetes' dialect. cronsim finds the wall-clock times."""

import math
import re
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import count
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from wattif.api.duration import parse_duration
from wattif.errors import InputError

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_LONGEST_CLOCK_CHANGE = timedelta(hours=3)


class Schedule:
    def __init__(self, written: str, time_zone: str = "") -> None:
        text = written.strip()
        if prefix := re.match(r"(?:CRON_)?TZ=(\S+)\s+", text):
            time_zone, text = prefix[1], text[prefix.end() :]
        self._zone = _zone(time_zone)
        self._every, self._fields = 0, ""
        try:
            if text.startswith("@every "):
                self._every = max(1, int(parse_duration(text.removeprefix("@every "))))
            else:
                self._fields = _cron_fields(_MACROS.get(text, text))
                CronSim(self._fields, datetime.fromtimestamp(0, UTC))
        except (CronSimError, InputError) as error:
            raise InputError(f"spec.schedule: {written!r} is not a schedule: {str(error).lower()}") from None

    def after(self, timestamp: float) -> Iterator[float]:
        """The timestamps that are later than this one."""
        if self._every:
            return count(math.floor(timestamp) + self._every, self._every)
        return (time for time in self._around(timestamp) if time > timestamp)

    def _around(self, timestamp: float) -> Iterator[float]:
        """Unlike cron, Kubernetes skips a time that a clock change skips, and repeats one that it repeats."""
        zone = self._zone
        start = datetime.fromtimestamp(timestamp, zone).replace(tzinfo=None) - _LONGEST_CLOCK_CHANGE
        repeats: deque[float] = deque()
        for wall in CronSim(self._fields, start):
            first, second = (wall.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
            if first > second:
                continue
            while repeats and repeats[0] < first:
                yield repeats.popleft()
            yield first
            if second > first:
                repeats.append(second)


def _cron_fields(text: str) -> str:
    fields = text.replace("?", "*").split()
    if len(fields) != 5:
        raise InputError("it needs five fields")
    # Either day field may match unless one is a plain star. cron counts `*/2` as a star too.
    for index, whole in ((2, "1-31"), (4, "0-6")):
        fields[index] = "*" if fields[index] == "*/1" else fields[index].replace("*/", f"{whole}/")
    return " ".join(fields)


def _zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name) if name else UTC
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"spec.timeZone: {name!r} is not a time zone, such as Europe/Berlin") from None
