"""Runs kopf inside our own event loop, on our own credentials.

One instance serves the webhook and watches nothing, so no watch error can stop it. While the replica leads,
each controller has an instance too. They don't share one, because a failed watch stops its whole instance,
and leaves that instance's other watches running with no way to end them.

kopf's peering is not a lock, so all are `standalone`, and our own Lease chooses the leader.
"""

import asyncio
import logging
from collections.abc import Callable, Collection, Coroutine, Set
from typing import Any

import kopf

from wattif_kube import Client
from wattif_kube.client import CONNECT_SECONDS
from wattif_kube.retry import Backoff
from wattif_kube.watch import PAGE_SIZE, SILENCE_SECONDS
from wattif_operator.install.definitions import wait_served
from wattif_operator.kopf_session import open_session

logger = logging.getLogger(__name__)

_RESTART = Backoff.fixed(0.5)
_REQUEST_RETRY = Backoff(0.1, 2, jitter=False)
_REQUEST_RETRIES = 8


class KopfRunner:
    """Don't use it on the main thread, where kopf would take SIGINT and SIGTERM for itself."""

    def __init__(self, client: Client) -> None:
        self._client = client
        logging.getLogger("kopf").setLevel(logging.WARNING)
        # kopf logs each failed request. Our own watches report the same outage, once.
        logging.getLogger("kopf._cogs.clients").setLevel(logging.CRITICAL)
        logging.getLogger("kopf.objects").addFilter(_log_only_crashes)
        logging.getLogger("kopf._core.reactor.running").addFilter(_is_not_about_signals)

    async def run(
        self,
        registry: kopf.OperatorRegistry,
        custom_resources: Set[str],
        webhook_server: kopf.WebhookServerProtocol | None = None,
        watchdog: Callable[[], Coroutine[Any, Any, None]] | None = None,
    ) -> None:
        """Runs the registry's handlers until it is cancelled, and starts kopf again whenever it stops.

        `custom_resources` are the plurals of the CRDs that its handlers name, which it waits for.
        `watchdog` runs beside kopf, and raises to have it restarted.

        `kopf.operator` would cancel every task in the loop as it ends, so this holds kopf's tasks itself.
        """

        @kopf.on.login(registry=registry)
        async def log_in(**_: Any) -> kopf.AiohttpSession:
            return open_session(self._client)

        while True:
            await wait_served(self._client, custom_resources)
            # Shielded: if it were cancelled halfway, kopf's tasks would run on with no one to stop them.
            spawning = asyncio.create_task(self._spawn(registry, _settings(webhook_server)))
            watching = [asyncio.create_task(watchdog())] if watchdog else []
            try:
                tasks = [*await asyncio.shield(spawning), *watching]
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                tasks = [*await spawning, *watching]
                for task in tasks:
                    task.cancel()
                outcomes = await asyncio.gather(*tasks, return_exceptions=True)
            errors = [repr(outcome) for outcome in outcomes if isinstance(outcome, Exception)]
            logger.warning("kopf stopped, and is started again: %s", "; ".join(errors))
            await _RESTART.sleep()

    async def _spawn(
        self, registry: kopf.OperatorRegistry, settings: kopf.OperatorSettings
    ) -> Collection[asyncio.Task[Any]]:
        return await kopf.spawn_tasks(registry=registry, settings=settings, clusterwide=True, standalone=True)


def _settings(webhook_server: kopf.WebhookServerProtocol | None) -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.admission.server = webhook_server
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.process.ultimate_exiting_timeout = None

    settings.persistence.diffbase_storage = _NoDiffBase()
    # kopf removes its finalizer wherever no handler needs it. Under the default name, that could be the
    # finalizer of some other kopf operator.
    settings.persistence.finalizer = "wattif.dev/never-added"
    # Each object gets a task when it has an event. By default, thousands would idle for 5 s after a list.
    settings.queueing.idle_timeout = 0.05

    # A new object gets no status until kopf reports it, so kopf must recover as fast as our own watches.
    settings.watching.chunk_size = PAGE_SIZE
    settings.watching.server_timeout = int(SILENCE_SECONDS * 0.75)
    settings.watching.inactivity_timeout = settings.networking.request_timeout = SILENCE_SECONDS
    settings.networking.connect_timeout = CONNECT_SECONDS
    settings.networking.error_backoffs = [
        _REQUEST_RETRY.seconds_after(failures) for failures in range(1, _REQUEST_RETRIES + 1)
    ]
    return settings


class _NoDiffBase(kopf.DiffBaseStorage):
    """Event handlers need no diff. By default kopf would deep-copy each object to make one anyway."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        """No earlier version is known, even if an object has another kopf operator's annotation."""

    def store(self, **_: Any) -> None:
        """Nothing of kopf's is written on a user's object."""


def _is_not_about_signals(record: logging.LogRecord) -> bool:
    return not record.getMessage().startswith("OS signals are ignored")


def _log_only_crashes(record: logging.LogRecord) -> bool:
    """kopf logs each refusal by the webhook as an error. Only a handler's exception is worth a line."""
    if record.exc_info:
        logger.error("%s", record.getMessage(), exc_info=record.exc_info)
    return False
