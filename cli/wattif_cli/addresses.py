"""The HOST:PORT flags of the commands that listen."""

from wattif.errors import InputError


def parse_address(flag: str, text: str) -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and len(port) <= 5 and 0 < int(port) < 2**16):
        raise InputError(f"{flag}: expected HOST:PORT, such as 127.0.0.1:8888, not {text!r}")
    return host.removeprefix("[").removesuffix("]"), int(port)
