"""Leader election on a Lease, by the same rules as Kubernetes' own components.

Clocks on different machines are never compared. The leader counts its term from just before it sent a
renewal. Other candidates count the lease duration, which is longer than a term, from when they saw that
renewal. So the leader always stops before another can take over.
"""

import asyncio
import logging
import socket
import time
import uuid
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, TypeVar

from wattif.errors import WattifError
from wattif_kube.client import ApiError, Client, Manifest, api_path
from wattif_kube.retry import Backoff, poll

logger = logging.getLogger(__name__)

T = TypeVar("T")

_API_VERSION = "coordination.k8s.io/v1"


class LeaseLostError(WattifError):
    """The Lease could not be renewed in time, or another holder took it."""


class Election:
    """One candidate. Processes that run at once need different values of `identity`.

    A process that restarts under its old identity takes the Lease back without waiting for it to expire.
    While `why_stuck` gives a reason, the Lease is neither claimed nor renewed.
    """

    def __init__(
        self,
        client: Client,
        namespace: str,
        name: str,
        identity: str = "",
        duration_seconds: int = 15,
        why_stuck: Callable[[], str] = str,
    ) -> None:
        self.identity = identity or f"{socket.gethostname()}_{uuid.uuid4()}"
        self._client = client
        self._namespace = namespace
        self._name = name
        self._path = api_path(_API_VERSION, "leases", namespace, name)
        self._duration_seconds = duration_seconds
        self._term_seconds = duration_seconds * 2 / 3
        self._period_seconds = duration_seconds / 10
        self._why_stuck = why_stuck
        self._term_ends = 0.0
        self._seen: Manifest = {}
        self._seen_at = 0.0

    @property
    def leading(self) -> bool:
        """Check this before each write. It reads the clock, so it is right on any thread, after any pause."""
        return time.monotonic() < self._term_ends

    async def lead(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Waits for the Lease, and runs `work` while holding it.

        If the Lease is lost, `work` is cancelled and `LeaseLostError` is raised.
        If `work` ends in any other way, the Lease is released, so that another candidate need not wait.
        """
        await poll(lambda: self._try(self._term_seconds), Backoff.fixed(self._period_seconds))
        logger.info("leading as %s", self.identity)
        working = asyncio.create_task(work())
        renewing = asyncio.create_task(self._renew())
        try:
            await asyncio.wait([working, renewing], return_when=asyncio.FIRST_COMPLETED)
            if not working.done():
                self._term_ends = 0.0
                renewing.result()
                raise LeaseLostError(f"lost the Lease {self._namespace}/{self._name}")
            return working.result()
        finally:
            working.cancel()
            renewing.cancel()
            await asyncio.wait([working, renewing])
            await self._hand_over()

    async def _renew(self) -> None:
        """Keeps renewing the Lease, and returns once the term has run out without a renewal."""
        while self.leading:
            await asyncio.sleep(min(self._period_seconds, self._term_ends - time.monotonic()))
            if self.leading:
                await self._try(min(self._term_seconds / 2, self._term_ends - time.monotonic()))

    async def _try(self, timeout_seconds: float) -> bool:
        if reason := self._why_stuck():
            logger.error("not claiming the Lease %s: %s", self._name, reason)
            return False
        try:
            async with asyncio.timeout(timeout_seconds):
                return await self._claim()
        except (ApiError, TimeoutError) as error:
            if not isinstance(error, ApiError) or error.status != 409:
                logger.warning("cannot claim the Lease %s: %s", self._name, str(error) or "timed out")
            return False

    async def _claim(self) -> bool:
        started = time.monotonic()
        lease = await self._client.find(self._path)
        # If the Lease was deleted, its holder may not know yet and still be acting. Keep the last spec seen.
        if lease is not None and lease["spec"] != self._seen:
            self._seen, self._seen_at = lease["spec"], time.monotonic()
        holder = self._seen.get("holderIdentity")
        if holder and holder != self.identity:
            self._term_ends = 0.0
            if time.monotonic() < self._seen_at + self._seen.get("leaseDurationSeconds", 0):
                return False
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = self._seen | {"leaseDurationSeconds": self._duration_seconds, "renewTime": now}
        if holder != self.identity:
            transitions = self._seen.get("leaseTransitions", -1) + 1
            spec |= {"holderIdentity": self.identity, "acquireTime": now, "leaseTransitions": transitions}
        if lease is None:
            body = {
                "apiVersion": _API_VERSION,
                "kind": "Lease",
                "metadata": {"name": self._name},
                "spec": spec,
            }
            await self._client.create(api_path(_API_VERSION, "leases", self._namespace), body)
        else:
            await self._client.replace(self._path, lease | {"spec": spec})
        self._seen, self._seen_at = spec, time.monotonic()
        self._term_ends = started + self._term_seconds
        return self.leading

    async def _hand_over(self) -> None:
        if not self.leading:
            return
        self._term_ends = 0.0
        with suppress(ApiError, TimeoutError):  # If this fails, the Lease expires by itself.
            async with asyncio.timeout(self._term_seconds / 4):
                lease = await self._client.get(self._path)
                if lease["spec"].get("holderIdentity") == self.identity:
                    lease["spec"]["holderIdentity"] = ""
                    await self._client.replace(self._path, lease)
