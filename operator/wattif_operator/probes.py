"""Serves /healthz, /readyz and /metrics."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from ssl import SSLContext

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from wattif.errors import WattifError
from wattif_operator.settings import Address


def probes(registry: CollectorRegistry, why_not_ready: Callable[[], str]) -> web.Application:
    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(_: web.Request) -> web.Response:
        reason = why_not_ready()
        return web.Response(text=f"{reason or 'ok'}\n", status=503 if reason else 200)

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes([web.get("/healthz", health), web.get("/readyz", readiness), web.get("/metrics", metrics)])
    return app


@asynccontextmanager
async def listening(
    app: web.Application, address: Address, tls: SSLContext | None = None
) -> AsyncIterator[int]:
    """Serves `app` for the length of the block, and gives the port."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, *address, ssl_context=tls).start()
        except OSError as error:
            raise WattifError(f"cannot listen on {address[0]}:{address[1]}: {error.strerror}") from error
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
