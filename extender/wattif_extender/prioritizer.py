"""Answers prioritize, where it can with a reply that was made while kube-scheduler was busy.

A pod's prioritize request usually repeats its filter request byte for byte, and comes once
kube-scheduler has run its own score plugins. Its loop waits for us, so that time is worth using.
"""

import asyncio

from wattif.errors import WattifError
from wattif.plugin import Reads
from wattif_extender import protocol
from wattif_extender.service import Service


class Prioritizer:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._ready: tuple[bytes, int, bytes | WattifError] | None = None
        """A request, the cluster's context when it was scored, and the reply or the failure."""
        self._preparing: asyncio.Task[None] | None = None

    async def reply(self, body: bytes) -> bytes:
        ready, self._ready = self._ready, None
        if ready is not None and ready[:2] == (body, self._service.cluster.context):
            if isinstance(ready[2], WattifError):
                raise ready[2]
            return ready[2]
        offer = protocol.read_offer(body)
        return protocol.prioritize_reply(
            offer, await self._service.score(offer.pod, offer.names, offer.nodes)
        )

    def expect(self, body: bytes, offer: protocol.Offer) -> None:
        """For a filter request that refused no node. Only scores that no pod can change are made early."""
        framework = self._service.framework_for(offer.pod)
        if framework is None or offer.nodes or len(offer.names) < 2:
            return
        if all(plugin.reads is Reads.NODE for plugin, _ in framework.profile.scorers):
            self._preparing = asyncio.create_task(self._prepare(body))

    async def _prepare(self, body: bytes) -> None:
        context = self._service.cluster.context
        try:
            self._ready = body, context, await self.reply(body)
        except WattifError as error:  # Kept, so that a plugin that times out isn't waited for twice.
            self._ready = body, context, error
