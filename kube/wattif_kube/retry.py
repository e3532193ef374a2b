"""Decides how long to wait before something is tried again. Every retry in wattif takes its timing from here.

A `Backoff` is a schedule of pauses. `retry` and `retry_blocking` repeat a call that raises, and `poll` and
`poll_blocking` repeat a question until its answer is true; tenacity runs those loops. A loop that never
ends, such as a watch that reconnects, counts its own failures and calls `Backoff.sleep`.
"""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import tenacity

T = TypeVar("T")
E = TypeVar("E", bound=Exception)


@dataclass(frozen=True)
class Backoff:
    """Pauses that double with each failure in a row, from `first_seconds` up to `longest_seconds`."""

    first_seconds: float
    longest_seconds: float
    jitter: bool = True
    """Shortens each pause by up to half, at random, so that clients don't all retry at one moment."""

    @classmethod
    def fixed(cls, seconds: float) -> Self:
        return cls(seconds, seconds, jitter=False)

    def seconds_after(self, failures: int) -> float:
        """The pause after that many failures in a row, counted from 1."""
        doublings = min(max(0, failures - 1), 64)  # An outage can last long enough to overflow a float.
        seconds = min(self.first_seconds * 2.0**doublings, self.longest_seconds)
        return seconds * random.uniform(0.5, 1) if self.jitter else seconds

    async def sleep(self, failures: int = 1) -> None:
        await asyncio.sleep(self.seconds_after(failures))


async def retry(
    call: Callable[[], Awaitable[T]],
    backoff: Backoff,
    on: type[E],
    when: Callable[[E], bool] = lambda _: True,
    within_seconds: float = math.inf,
    before_retry: Callable[[E], object] = lambda _: None,
) -> T:
    """Awaits `call` again for as long as it raises an error of type `on` for which `when` is true.

    No attempt starts later than `within_seconds` after the first: the last error is raised instead.
    `before_retry` gets each error that will be retried, to log or count it.
    """
    # The extender binds every pod through here, so tenacity's set-up is paid for only after a failure.
    started = time.monotonic()
    try:
        return await call()
    except on as error:
        first_failure = [error]

    async def attempt() -> T:
        if first_failure:
            raise first_failure.pop()
        return await call()

    seconds_left = within_seconds - (time.monotonic() - started)
    return await tenacity.AsyncRetrying(**_on_errors(backoff, on, when, seconds_left, before_retry))(attempt)


def retry_blocking(
    call: Callable[[], T],
    backoff: Backoff,
    on: type[E],
    when: Callable[[E], bool] = lambda _: True,
    within_seconds: float = math.inf,
    before_retry: Callable[[E], object] = lambda _: None,
) -> T:
    """As `retry`, for code that runs in a thread."""
    return tenacity.Retrying(**_on_errors(backoff, on, when, within_seconds, before_retry))(call)


async def poll(ask: Callable[[], Awaitable[T]], backoff: Backoff, within_seconds: float = math.inf) -> T:
    """Returns the first true answer or, once `within_seconds` have passed, the last false one."""
    return await tenacity.AsyncRetrying(**_on_false_answers(backoff, within_seconds))(_awaited, ask)


def poll_blocking(ask: Callable[[], T], backoff: Backoff, within_seconds: float = math.inf) -> T:
    """As `poll`, for code that runs in a thread."""
    return tenacity.Retrying(**_on_false_answers(backoff, within_seconds))(ask)


async def _awaited(call: Callable[[], Awaitable[T]]) -> T:
    """tenacity awaits only what is declared `async`, and so not a lambda that returns a coroutine."""
    return await call()


def _on_errors(
    backoff: Backoff,
    on: type[E],
    when: Callable[[E], bool],
    within_seconds: float,
    before_retry: Callable[[E], object],
) -> dict[str, Any]:
    return {
        "wait": lambda state: backoff.seconds_after(state.attempt_number),
        "retry": tenacity.retry_if_exception(lambda error: isinstance(error, on) and when(error)),
        "stop": tenacity.stop_before_delay(within_seconds),
        "before_sleep": lambda state: before_retry(state.outcome.exception()),
        "reraise": True,
    }


def _on_false_answers(backoff: Backoff, within_seconds: float) -> dict[str, Any]:
    return {
        "wait": lambda state: backoff.seconds_after(state.attempt_number),
        "retry": tenacity.retry_if_not_result(bool),
        "stop": tenacity.stop_after_delay(within_seconds),
        "retry_error_callback": lambda state: state.outcome.result(),
    }
