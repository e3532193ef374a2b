"""Waits for a condition."""

import time
from collections.abc import Callable
from typing import TypeVar

from wattif.errors import WattifError

T = TypeVar("T")


class WaitTimeoutError(WattifError):
    """What was waited for did not happen in time."""


def wait_for(condition: Callable[[], T | None], what: str = "a condition", timeout: float = 120) -> T:
    """Asks until the answer is true, and returns it. It asks often at first, and then less."""
    start = time.monotonic()
    while not (answer := condition()):
        waited = time.monotonic() - start
        if waited > timeout:
            raise WaitTimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(min(0.01 + waited / 10, 0.25))
    return answer
