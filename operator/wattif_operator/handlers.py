"""The kopf handlers, and kopf's upkeep. None of them puts a finalizer or annotation on an object."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import aiohttp
import kopf

from wattif import keys
from wattif.errors import InputError
from wattif.wire.queues import API_VERSION
from wattif_kube import ApiError, Client
from wattif_operator.install import wait_served
from wattif_operator.metrics import Metrics
from wattif_operator.webhook import pods, queues
from wattif_operator.webhook.lookup import Lookup
from wattif_operator.webhook.server import WebhookServer

logger = logging.getLogger(__name__)

_RESTART_SECONDS = 0.5


def registry_of(
    client: Client,
    lookup: Lookup,
    schedulers: Sequence[str],
    metrics: Metrics,
    on_default_queue_deleted: Callable[[], object],
) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        return _session(client)

    @kopf.on.mutate("v1", "pods", id="pod", registry=registry)
    async def gate_pod(body: kopf.Body, patch: kopf.Patch, warnings: list[str], **_: Any) -> None:
        with _review("pod", metrics):
            patch.update(await pods.gate(dict(body), lookup, schedulers, warnings))

    @kopf.on.validate("v1", "pods", id="pod-edit", registry=registry)
    async def check_pod_edit(body: kopf.Body, **review: Any) -> None:
        with _review("pod-edit", metrics):
            pods.check_edit(review["old"], body)

    @kopf.on.validate(API_VERSION, "queues", id="queue", registry=registry)
    async def check_queue(body: kopf.Body, warnings: list[str], **_: Any) -> None:
        with _review("queue", metrics):
            await queues.check_queue(body, lookup, warnings)

    @kopf.on.validate(API_VERSION, "podgroups", id="podgroup", registry=registry)
    async def check_group(body: kopf.Body, warnings: list[str], **review: Any) -> None:
        with _review("podgroup", metrics):
            await queues.check_group(body, review["old"], lookup, warnings)

    @kopf.on.event(API_VERSION, "queues", registry=registry)
    async def keep_default_queue(event: kopf.RawEvent, name: str | None, **_: Any) -> None:
        if event["type"] == "DELETED" and name == keys.DEFAULT_QUEUE:
            on_default_queue_deleted()

    return registry


async def run_kopf(
    client: Client, registry: kopf.OperatorRegistry, server: WebhookServer, take_signals: Callable[[], object]
) -> None:
    """Runs until it is cancelled, and starts kopf again whenever a watch error stops it.

    `kopf.operator` would cancel every task in the loop as it ends, so this holds kopf's tasks itself.
    kopf takes SIGINT and SIGTERM at each start, and `take_signals` takes them back.
    """
    # kopf logs each review, and each refusal as an error.
    logging.getLogger("kopf").setLevel(logging.WARNING)
    logging.getLogger("kopf.objects").setLevel(logging.CRITICAL)
    while True:
        await wait_served(client)
        settings = kopf.OperatorSettings()
        settings.admission.server = server
        settings.posting.enabled = False
        settings.scanning.disabled = True
        settings.process.ultimate_exiting_timeout = None
        settings.watching.reconnect_backoff = 1
        tasks = await kopf.spawn_tasks(
            registry=registry, settings=settings, clusterwide=True, standalone=True
        )
        take_signals()
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        errors = [repr(outcome) for outcome in outcomes if isinstance(outcome, Exception)]
        logger.warning("kopf stopped, and is started again: %s", "; ".join(errors))
        await asyncio.sleep(_RESTART_SECONDS)


def _session(client: Client) -> kopf.AiohttpSession:
    """kopf's connection uses the client's credentials, as they are at each request."""

    async def sign(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        request.server_hostname = client.credentials.server_name
        if authorization := client.credentials.authorization():
            request.headers["Authorization"] = authorization
        return await send(request)

    credentials = client.credentials
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=credentials.tls), proxy=credentials.proxy, middlewares=[sign]
    )
    return kopf.AiohttpSession(server=credentials.server, aiohttp_session=session)


@contextmanager
def _review(webhook: str, metrics: Metrics) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        metrics.reviews.labels(webhook, "refused").inc()
        raise kopf.AdmissionError(str(error), code=400) from error
    except Exception as error:
        metrics.reviews.labels(webhook, "failed").inc()
        logger.error("a review failed: %s", error, exc_info=not isinstance(error, ApiError))
        raise kopf.AdmissionError(f"wattif could not review this; try again: {error}", code=500) from error
    metrics.reviews.labels(webhook, "allowed").inc()
