"""Answers the prioritize verb, if possible with a reply made earlier, since kube-scheduler waits for it.

There are two short cuts:
- A pod's prioritize request usually repeats its filter request byte for byte. So the reply is prepared
  right after the filter's, while kube-scheduler runs its own score plugins.
- In a burst, pods with the same spec are offered the same nodes again and again, only in another order.
  So a reply is kept for each pod shape.

Both apply only if every score plugin reads nothing but the Node object, so that placing a pod changes no
score. `Cluster.context` changes whenever a Node does, which makes the kept replies invalid.
"""

import asyncio

from wattif.api.pod import PodShape
from wattif.errors import WattifError
from wattif.framework.interface import Reads
from wattif_extender import protocol
from wattif_extender.protocol import Offer
from wattif_extender.service import ExtenderService

MIN_REUSED_NODES = 100
"""Replies for fewer nodes are cheap, so they are made afresh, in the order of their request."""
MAX_REUSED_SHAPES = 64


class Prioritizer:
    def __init__(self, service: ExtenderService) -> None:
        self._service = service
        self._cluster = service.cluster
        self._node_only_profiles = {
            name
            for name, profile in service.config.profiles.items()
            if all(plugin.reads is Reads.NODE for plugin, _ in profile.out_of_tree().scorers)
        }
        self._expected: tuple[bytes, Offer] | None = None
        self._early: tuple[bytes, int, bytes | WattifError] | None = None
        """A request, the cluster's context when it was scored, and the reply or the failure."""
        self._preparing: asyncio.Task[None] | None = None
        """Kept only because the event loop holds no strong reference to a task."""
        self._offered: tuple[int, list[str]] | None = None
        """The cluster's context and the sorted names for which `_replies` are valid."""
        self._replies: dict[PodShape, bytes] = {}

    def expect(self, body: bytes, offer: Offer) -> None:
        """Call after a filter request that refused no node. The same body should come to `reply` next."""
        if offer.nodes or len(offer.names) < 2:
            return
        self._expected = body, offer
        if self._is_reusable(offer):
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
        if len(offer.names) < MIN_REUSED_NODES or not self._is_reusable(offer):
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

    def _is_reusable(self, offer: Offer) -> bool:
        """Whether the offer's scores stay valid until the cluster's context changes."""
        return not offer.nodes and offer.pod.shape.scheduler_name in self._node_only_profiles
