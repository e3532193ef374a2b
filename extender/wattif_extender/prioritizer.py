"""Answers prioritize, where it can with a reply that is made already. kube-scheduler's loop waits for it.

A pod's prioritize request usually repeats its filter request byte for byte, and comes once kube-scheduler
has run its own score plugins, so that time is worth using. And in a burst, pods of a few shapes are offered
the same nodes over and over, each time in another order. Both hold only for scores that no pod can change.
"""

import asyncio

from wattif.api.pod import PodShape
from wattif.errors import WattifError
from wattif.framework.interface import Reads
from wattif_extender import protocol
from wattif_extender.protocol import Offer
from wattif_extender.service import ExtenderService

MIN_REUSED_NODES = 100
"""A shorter reply costs little to make, and keeps the order of its request."""
MAX_REUSED_SHAPES = 64


class Prioritizer:
    def __init__(self, service: ExtenderService) -> None:
        self._service = service
        self._cluster = service.cluster
        self._lasting = {
            name
            for name, profile in service.config.profiles.items()
            if all(plugin.reads is Reads.NODE for plugin, _ in profile.out_of_tree().scorers)
        }
        self._expected: tuple[bytes, Offer] | None = None
        self._early: tuple[bytes, int, bytes | WattifError] | None = None
        """A request, the cluster's context when it was scored, and the reply or the failure."""
        self._preparing: asyncio.Task[None] | None = None
        """The event loop alone would not keep the task alive."""
        self._offered: tuple[int, list[str]] | None = None
        """The cluster's context and the sorted names for which `_replies` hold."""
        self._replies: dict[PodShape, bytes] = {}

    def expect(self, body: bytes, offer: Offer) -> None:
        """For a filter request that refused no node."""
        if offer.nodes or len(offer.names) < 2:
            return
        self._expected = body, offer
        if self._scores_last(offer):
            self._preparing = asyncio.create_task(self._prepare(body, offer))

    async def reply(self, body: bytes) -> bytes:
        early, expected, self._early, self._expected = self._early, self._expected, None, None
        if early is not None and early[:2] == (body, self._cluster.context):
            if isinstance(early[2], WattifError):
                raise early[2]
            return early[2]
        return await self._reply_to(
            expected[1] if expected and expected[0] == body else protocol.read_offer(body)
        )

    async def _prepare(self, body: bytes, offer: Offer) -> None:
        context = self._cluster.context
        try:
            self._early = body, context, await self._reply_to(offer)
        except WattifError as error:  # Kept, so that a plugin that times out isn't waited for twice.
            self._early = body, context, error

    async def _reply_to(self, offer: Offer) -> bytes:
        if len(offer.names) < MIN_REUSED_NODES or not self._scores_last(offer):
            return await self._scored(offer)
        offered = self._cluster.context, sorted(offer.names)
        if offered != self._offered or len(self._replies) > MAX_REUSED_SHAPES:
            self._offered, self._replies = offered, {}
        replies, shape = self._replies, offer.pod.shape  # Another request may replace them while this waits.
        if shape not in replies:
            replies[shape] = await self._scored(offer)
        return replies[shape]

    async def _scored(self, offer: Offer) -> bytes:
        scores = await self._service.score(offer.pod, offer.names, offer.nodes)
        return protocol.prioritize_reply(offer, scores)

    def _scores_last(self, offer: Offer) -> bool:
        """Whether they stay as they are until the cluster's context changes."""
        return not offer.nodes and offer.pod.shape.scheduler_name in self._lasting
