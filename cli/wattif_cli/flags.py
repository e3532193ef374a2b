"""Parses the values that flags of several commands take. An error names its flag."""

import math

from wattif.api.duration import parse_duration
from wattif.errors import InputError
from wattif.reading.convert import located


def parse_address(flag: str, text: str) -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and len(port) <= 5 and 0 < int(port) < 2**16):
        raise InputError(f"{flag}: expected HOST:PORT, such as 127.0.0.1:8888, not {text!r}")
    return host.removeprefix("[").removesuffix("]"), int(port)


def parse_seconds(flag: str, text: str, least: float = 0, most: float = math.inf) -> float:
    with located(flag):
        seconds = parse_duration(text)
        if not least <= seconds <= most:
            raise InputError(f"expected {least:g}s to {most:g}s, not {text}")
    return seconds
