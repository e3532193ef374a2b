"""Serves Filter, Score and Explain over gRPC, with the standard health and reflection services.

kube-scheduler doesn't use this. It lets other programs ask what wattif would decide.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import grpc
import msgspec
from google.protobuf.message import DecodeError, Message
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from wattif.api.node import Node
from wattif.api.pod import Pod
from wattif.errors import InputError, WattifError
from wattif.explanation import explain
from wattif_extender import messages, protocol
from wattif_extender.errors import NotReadyError
from wattif_extender.limits import MAX_PART_BYTES
from wattif_extender.proto import extender_pb2 as pb
from wattif_extender.service import ExtenderService

SERVICE_NAME = pb.DESCRIPTOR.services_by_name["Extender"].full_name
MAX_NODES = 20_000
_HEALTH_SECONDS = 0.25
_OPTIONS = (
    ("grpc.max_receive_message_length", messages.MAX_MESSAGE_BYTES),
    ("grpc.so_reuseport", 0),  # Or a second extender would quietly share the port.
)

Method = Callable[[ExtenderService, Pod, list[str], list[Node]], Awaitable[Message]]


@asynccontextmanager
async def serve_grpc(service: ExtenderService, host: str, port: int) -> AsyncIterator[None]:
    server = grpc.aio.server(options=_OPTIONS)
    methods: dict[str, Method] = {"Filter": _filter, "Score": _score, "Explain": _explain}
    # The handlers parse the bytes themselves, to count a malformed message and answer INVALID_ARGUMENT.
    handlers = {
        name: grpc.unary_unary_rpc_method_handler(partial(_answer, service, f"grpc_{name.lower()}", method))
        for name, method in methods.items()
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE_NAME, handlers)])
    checks = _Health(service)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection([SERVICE_NAME, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    address = f"{host}:{port}" if host and ":" not in host else f"[{host or '::'}]:{port}"
    try:
        server.add_insecure_port(address)
    except RuntimeError:
        raise WattifError(f"can't listen on {address} for gRPC; is it in use?") from None
    await server.start()
    following = asyncio.create_task(checks.follow())
    try:
        yield
    finally:
        following.cancel()
        await checks.enter_graceful_shutdown()
        await server.stop(grace=1)


class _Health(health.aio.HealthServicer):  # type: ignore[misc]
    """SERVING exactly when /readyz is 200."""

    def __init__(self, service: ExtenderService) -> None:
        super().__init__()
        self._service = service
        self._ready: bool | None = None

    async def Check(self, request: Any, context: Any) -> Any:
        await self._refresh()
        return await super().Check(request, context)

    async def follow(self) -> None:
        """Keeps the status current for clients of the health service's streaming Watch method."""
        while True:
            await self._refresh()
            await asyncio.sleep(_HEALTH_SECONDS)

    async def _refresh(self) -> None:
        if self._ready != self._service.ready:
            self._ready = self._service.ready
            statuses = health_pb2.HealthCheckResponse
            for name in ("", SERVICE_NAME):
                await self.set(name, statuses.SERVING if self._ready else statuses.NOT_SERVING)


async def _answer(service: ExtenderService, verb: str, method: Method, body: bytes, context: Any) -> bytes:
    try:
        with service.metrics.request(verb):
            request = _parse(body)
            nodes = [messages.read_node(node) for node in request.nodes]
            names = [*request.node_names, *(node.name for node in nodes)]
            return (await method(service, await _pod(service, request), names, nodes)).SerializeToString()
    except InputError as error:
        code, details = grpc.StatusCode.INVALID_ARGUMENT, str(error)
    except NotReadyError as error:
        code, details = grpc.StatusCode.UNAVAILABLE, str(error)
    except Exception as error:
        code, details = (
            grpc.StatusCode.INTERNAL,
            str(error) if isinstance(error, WattifError) else repr(error),
        )
    # Clients refuse a status of more than 8 KiB, and escaping can triple its size.
    await context.abort(code, details.encode(errors="replace")[:2000].decode(errors="ignore"))
    raise AssertionError("abort raises")


def _parse(body: bytes) -> pb.Request:
    try:
        request = pb.Request.FromString(body)
    except DecodeError:
        raise InputError(f"the message is not a {pb.Request.DESCRIPTOR.full_name}") from None
    if len(request.node_names) + len(request.nodes) > MAX_NODES:
        raise InputError(f"the request has more than {MAX_NODES:,} nodes")
    return request


async def _pod(service: ExtenderService, request: pb.Request) -> Pod:
    if request.HasField("pod"):
        if request.pod.ByteSize() > MAX_PART_BYTES:
            raise InputError(f"pod: it is larger than {MAX_PART_BYTES // 2**20} MiB")
        return messages.read_pod(request.pod)
    if request.HasField("pod_json"):
        return protocol.read_pod(msgspec.Raw(request.pod_json))
    if not request.pod_name:
        raise InputError("the request has none of pod, pod_json and pod_name")
    await service.catch_up(())
    namespace, _, name = request.pod_name.rpartition("/")
    for pod in service.informer.pods.values():
        if pod.name == name and pod.namespace == (namespace or "default"):
            return pod
    raise InputError(f"pod_name: there is no pod {request.pod_name!r}")


async def _filter(service: ExtenderService, pod: Pod, names: list[str], nodes: list[Node]) -> Message:
    refused = await service.filter(pod, names, nodes)
    return pb.FilterResponse(
        node_names=[name for name in names if name not in refused],
        refusals={
            name: pb.Refusal(reasons=r.reasons, resolvable=r.resolvable) for name, r in refused.items()
        },
    )


async def _score(service: ExtenderService, pod: Pod, names: list[str], nodes: list[Node]) -> Message:
    scores = await service.score(pod, names, nodes)
    return pb.ScoreResponse(
        scores=[pb.NodeScore(name=name, score=score) for name, score in zip(names, scores, strict=True)]
    )


async def _explain(service: ExtenderService, pod: Pod, names: list[str], nodes: list[Node]) -> Message:
    await service.catch_up(() if nodes else names)
    if pod.shape.needs_priority and pod.shape.priority_class:
        raise InputError("spec.priority: give it beside priorityClassName, as the extender reads no classes")
    with service.given(nodes):
        if unknown := set(names).difference(service.cluster.rows):
            raise InputError(f"node_names: there is no node {min(unknown)!r}")
        explanation = explain(
            service.cluster,
            service.config,
            pod,
            others=service.informer.pods.values(),
            now=time.time(),
            among=names or None,
            admission=service.queues,
        )
    return pb.ExplainResponse(**msgspec.to_builtins(explanation))
