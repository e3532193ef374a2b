"""The HTTP face: kube-scheduler's four verbs, the probes and the metrics."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from wattif.errors import InputError, WattifError
from wattif_extender import protocol
from wattif_extender.binder import Binder
from wattif_extender.errors import NotReadyError
from wattif_extender.limits import MAX_BODY_BYTES
from wattif_extender.prioritizer import Prioritizer
from wattif_extender.service import Service

Verb = Callable[[bytes], Awaitable[bytes]]


class _TooLargeError(InputError):
    def __init__(self) -> None:
        super().__init__(f"the request is larger than {MAX_BODY_BYTES // 2**20} MiB")


def probes_app(service: Service) -> web.Application:
    """What is safe to put on the network: nothing here can place a pod."""

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        if service.ready:
            return web.Response(text="ok\n")
        kinds = [kind for kind, watch in service.mirror.watches.items() if not watch.synced.is_set()]
        return web.Response(status=503, text=f"not listed yet: {', '.join(kinds)}\n")

    async def metrics(_: web.Request) -> web.Response:
        body = generate_latest(service.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application(client_max_size=MAX_BODY_BYTES + 1)
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)])
    return app


def extender_app(service: Service, binder: Binder) -> web.Application:
    prioritizer = Prioritizer(service)

    async def filter_nodes(body: bytes) -> bytes:
        offer = protocol.read_offer(body)
        refused = await service.filter(offer.pod, offer.names, offer.nodes)
        if not refused:
            prioritizer.expect(body, offer)
        return protocol.filter_reply(offer, refused)

    async def preempt(body: bytes) -> bytes:
        proposal = protocol.read_proposal(body)
        victims = {node: each.uids for node, each in proposal.victims.items()}
        return protocol.preempt_reply(proposal, await service.preempt(proposal.pod, victims, proposal.pods))

    async def bind(body: bytes) -> bytes:
        await binder.bind(protocol.read_bind(body))
        return protocol.error_reply("")

    verbs = {"filter": filter_nodes, "prioritize": prioritizer.reply, "preempt": preempt, "bind": bind}
    app = probes_app(service)
    app.add_routes(
        web.post(f"/{name}", partial(_answer, service, name, verb)) for name, verb in verbs.items()
    )
    return app


async def _answer(service: Service, name: str, verb: Verb, request: web.Request) -> web.Response:
    status = 200
    try:
        with service.metrics.request(name):
            body = await verb(await _read(request))
    except Exception as error:
        status = _status(name, error)
        body = protocol.error_reply(str(error) if isinstance(error, WattifError) else f"wattif: {error!r}")
    return web.Response(status=status, body=body, content_type="application/json")


async def _read(request: web.Request) -> bytes:
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise _TooLargeError
    try:
        return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise _TooLargeError from None
    except web.RequestPayloadError as error:
        raise InputError(f"the body can't be read: {error}") from None


def _status(verb: str, error: Exception) -> int:
    if isinstance(error, InputError):
        return 413 if isinstance(error, _TooLargeError) else 400
    if verb in ("filter", "bind"):
        # kube-scheduler copies these replies' Error to the pod, but reads it only under status 200.
        return 200
    return 503 if isinstance(error, NotReadyError) else 500


@asynccontextmanager
async def serve_http(app: web.Application, host: str, port: int) -> AsyncIterator[None]:
    # Cancelling a handler when its caller hangs up drops the held binds of a scheduler that died.
    runner = web.AppRunner(
        app, access_log=None, handler_cancellation=True, auto_decompress=False, shutdown_timeout=1
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host or None, port, backlog=1024).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise WattifError(f"cannot listen on {host}:{port}: {cause}") from error
        yield
    finally:
        await runner.cleanup()
