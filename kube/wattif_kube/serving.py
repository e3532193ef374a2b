"""Serves HTTP for the extender and the operator: the kubelet's probes, and Prometheus's metrics."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from ssl import SSLContext

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from wattif.errors import WattifError

Address = tuple[str, int]
"""An empty host stands for every interface."""


def probes_app(registry: CollectorRegistry, why_not_ready: Callable[[], str]) -> web.Application:
    """An app with only the probes and the metrics, which is safe to expose on the pod's address."""
    app = web.Application()
    app.add_routes(probe_routes(registry, why_not_ready))
    return app


def probe_routes(registry: CollectorRegistry, why_not_ready: Callable[[], str]) -> list[web.RouteDef]:
    """`why_not_ready` returns the text for a failing /readyz, or an empty string when all is ready."""

    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(_: web.Request) -> web.Response:
        reason = why_not_ready()
        return web.Response(text=f"{reason or 'ok'}\n", status=503 if reason else 200)

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    return [web.get("/healthz", health), web.get("/readyz", readiness), web.get("/metrics", metrics)]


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
