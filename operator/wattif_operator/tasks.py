"""Two ways in which a replica runs its jobs: side by side until one ends, and again until one succeeds."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from wattif_kube import ApiError
from wattif_kube.retry import Backoff, retry

logger = logging.getLogger(__name__)

T = TypeVar("T")

_RETRY = Backoff.fixed(1)
MAX_REFUSALS = 5
"""Refusals in a row that start-up puts up with. RBAC lags for a moment after a grant or a restart."""


async def patiently(step: Callable[[], Awaitable[T]]) -> T:
    """Waits out an API server that is down, but not one that keeps refusing us."""
    warned, refusals = False, 0

    def is_worth_retrying(error: ApiError) -> bool:
        nonlocal refusals
        refusals = 0 if error.transient else refusals + 1
        return refusals <= MAX_REFUSALS

    def warn_once(error: ApiError) -> None:
        nonlocal warned
        if not warned:
            warned = True
            logger.warning("cannot start yet, and will keep trying: %s", error)

    return await retry(step, _RETRY, ApiError, is_worth_retrying, before_retry=warn_once)


async def first_to_end(*jobs: Coroutine[Any, Any, object]) -> None:
    """Runs the jobs until one returns or fails. The others are then cancelled, and waited for."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    for task in done:
        task.result()
