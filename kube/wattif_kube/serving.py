"""Serves HTTP for the extender and the operator: the kubelet's probes, and Prometheus's metrics."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from ssl import SSLContext

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from wattif.errors import WattifError

Address = tuple[str, int]
"""An empty host stands for every interface."""


def probes_app(
    registry: CollectorRegistry, why_not_ready: Callable[[], str], why_stuck: Callable[[], str] = str
) -> web.Application:
    """An app with only the probes and the metrics, which is safe to expose on the pod's address."""
    app = web.Application()
    app.add_routes(probe_routes(registry, why_not_ready, why_stuck))
    return app


def probe_routes(
    registry: CollectorRegistry, why_not_ready: Callable[[], str], why_stuck: Callable[[], str] = str
) -> list[web.RouteDef]:
    """The two functions give the text for a failing /readyz and /healthz, or an empty string if all is well.

    The metrics are collected on a worker thread.
    """

    async def probe(why_not: Callable[[], str], _: web.Request) -> web.Response:
        reason = why_not()
        return web.Response(text=f"{reason or 'ok'}\n", status=503 if reason else 200)

    async def metrics(_: web.Request) -> web.Response:
        body = await asyncio.to_thread(generate_latest, registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    return [
        web.get("/healthz", partial(probe, why_stuck)),
        web.get("/readyz", partial(probe, lambda: why_stuck() or why_not_ready())),
        web.get("/metrics", metrics),
    ]


@asynccontextmanager
async def listening(
    app: web.Application, address: Address, tls: SSLContext | None = None, cancel_on_hang_up: bool = False
) -> AsyncIterator[int]:
    """Serves `app` for the length of the block, and yields the port that it listens on."""
    host, port = address
    runner = web.AppRunner(
        app,
        access_log=None,
        handler_cancellation=cancel_on_hang_up,
        auto_decompress=False,
        shutdown_timeout=2,
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host or None, port, ssl_context=tls, backlog=1024).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise WattifError(f"cannot listen on {host}:{port}: {cause}") from error
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
