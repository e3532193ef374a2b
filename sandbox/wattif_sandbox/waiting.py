"""Waits for a condition, and says what it was waiting for if the time runs out."""

from collections.abc import Callable
from typing import TypeVar

from wattif.errors import WattifError
from wattif_kube.retry import Backoff, poll_blocking

T = TypeVar("T")

_BACKOFF = Backoff(first_seconds=0.01, longest_seconds=0.25)


class WaitTimeoutError(WattifError):
    """What was waited for did not happen in time."""


def wait_for(condition: Callable[[], T | None], what: str = "a condition", timeout: float = 120) -> T:
    """Asks until the answer is true, and returns it. It asks often at first, and then less."""
    if answer := poll_blocking(condition, _BACKOFF, timeout):
        return answer
    raise WaitTimeoutError(f"waited {timeout:g} s for {what}")
