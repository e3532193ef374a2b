"""How a pod that only pretends to run, in the sandbox or a replay, stops when it is deleted or evicted."""

from collections.abc import Mapping
from typing import NamedTuple

from wattif.api import keys
from wattif.api.duration import parse_duration
from wattif.api.types.meta import Scalar, text
from wattif.errors import InputError
from wattif.reading.convert import located

TERMINATED = 143
KILLED = 137


class Exit(NamedTuple):
    """By default at once and with 143, as a process does that has no handler for SIGTERM."""

    after_seconds: float = 0.0
    code: int = TERMINATED

    def within(self, grace_seconds: float) -> "Exit":
        """A container that outlasts its grace period gets SIGKILL."""
        return self if self.after_seconds <= grace_seconds else Exit(grace_seconds, KILLED)


def exit_on_sigterm(annotations: Mapping[str, Scalar]) -> Exit:
    with located(f"annotation {keys.SIGTERM_DELAY}"):
        delay_seconds = parse_duration(text(annotations.get(keys.SIGTERM_DELAY, 0)))
    code = text(annotations.get(keys.SIGTERM_EXIT_CODE, TERMINATED)).strip()
    if not (code.isdecimal() and len(code) <= 3 and int(code) <= 255):
        raise InputError(f"annotation {keys.SIGTERM_EXIT_CODE}: {code[:40]!r} is not a number from 0 to 255")
    return Exit(delay_seconds, int(code))
