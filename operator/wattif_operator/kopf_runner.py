"""Keeps kopf running inside our own event loop, on our own credentials."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

import aiohttp
import kopf

from wattif_kube import Client
from wattif_operator.install.definitions import wait_served
from wattif_operator.webhook.server import WebhookServer

logger = logging.getLogger(__name__)

_RESTART_SECONDS = 0.5


async def run_kopf(
    client: Client, registry: kopf.OperatorRegistry, server: WebhookServer, take_signals: Callable[[], object]
) -> None:
    """Runs until it is cancelled, and starts kopf again whenever a watch error stops it.

    `kopf.operator` would cancel every task in the loop as it ends, so this holds kopf's tasks itself.
    kopf takes SIGINT and SIGTERM at each start, and `take_signals` takes them back.
    """

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        return _session(client)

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
