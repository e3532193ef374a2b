"""Tells a deletion from other events, and finds the deletions that kopf misses.

When a watch expires, kopf lists again, but says nothing of the objects that went in the meantime. Our own
informer does notice. So an object that a controller knows and the informer does not is looked up, and if it
is gone, the controller's delete handler is called as kopf would have called it.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import kopf

from wattif_kube import ApiError, Client
from wattif_operator.controllers.interface import ResourceController
from wattif_operator.objects import ObjectRef

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 1.0


def is_deleted(event: kopf.RawEvent, **_: Any) -> bool:
    return event["type"] == "DELETED"


def exists(event: kopf.RawEvent, **_: Any) -> bool:
    return not is_deleted(event)


async def find_missed_deletions(
    client: Client, controllers: Sequence[ResourceController], informer_has: Callable[[str], bool]
) -> None:
    """Runs until it is cancelled. `informer_has` takes a UID."""
    suspects: dict[ObjectRef, ResourceController] = {}
    while True:
        await asyncio.sleep(SWEEP_SECONDS)
        earlier = suspects
        suspects = {
            ref: controller
            for controller in controllers
            for ref in controller.known_objects()
            if not informer_has(ref.uid)
        }
        # One watch is always a little ahead of the other, so only a difference that lasts costs a request.
        for ref in suspects.keys() & earlier.keys():
            with suppress(ApiError):  # The next sweep asks again.
                found = await client.find(ref.path)
                if found is None or found["metadata"]["uid"] != ref.uid:
                    logger.info("found a deletion that kopf had missed: %s", ref)
                    await suspects[ref].on_deleted(uid=ref.uid)
