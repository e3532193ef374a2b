"""The bind verb: waits at the barrier if the pod is in a gang, then creates its Binding."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

import msgspec

from wattif.model.pod import Pod
from wattif.wire.pod_spec import WirePod
from wattif.wire.pods import convert_pod
from wattif_extender.barrier import Barrier
from wattif_extender.errors import BindError
from wattif_extender.limits import BIND_SECONDS
from wattif_extender.protocol import BindRequest
from wattif_kube import ApiError, Client, Mirror, api_path
from wattif_kube.nesting import decode

logger = logging.getLogger(__name__)

T = TypeVar("T")

_ATTEMPT_SECONDS = 5.0
_RETRY_SECONDS = 0.5
_POD = msgspec.json.Decoder(WirePod)


class Binder:
    def __init__(self, client: Client, mirror: Mirror, barrier: Barrier) -> None:
        self._client = client
        self._mirror = mirror
        self._barrier = barrier

    async def bind(self, request: BindRequest) -> None:
        """Returns once the pod is bound to the node, and otherwise raises `BindError`."""
        pod = self._mirror.pods.get(request.pod_uid) or await _retried(partial(self._fetch, request))
        if not pod.node_name:
            await self._barrier.wait(pod)
        await _retried(partial(self._create_binding, request))

    async def _fetch(self, request: BindRequest) -> Pod:
        path = api_path("v1", "pods", request.pod_namespace, request.pod_name)
        body = await self._client.request("GET", path, timeout_seconds=_ATTEMPT_SECONDS)
        pod = convert_pod(decode(_POD, body))
        if pod.uid != request.pod_uid:
            raise BindError("wattif: the pod was deleted")
        return pod

    async def _create_binding(self, request: BindRequest) -> None:
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": request.pod_name, "uid": request.pod_uid},
            "target": {"kind": "Node", "name": request.node},
        }
        path = api_path("v1", "pods", request.pod_namespace, request.pod_name, "binding")
        try:
            await self._client.request("POST", path, binding, timeout_seconds=_ATTEMPT_SECONDS)
        except ApiError as error:
            # An earlier attempt may have gone through, with only its answer lost.
            if error.status != 409 or (await self._fetch(request)).node_name != request.node:
                raise


async def _retried(call: Callable[[], Awaitable[T]]) -> T:
    """Rides out a short outage, since the rest of the pod's gang may be bound already."""
    loop = asyncio.get_running_loop()
    last_start = loop.time() + BIND_SECONDS - 2 * _ATTEMPT_SECONDS
    while True:
        try:
            return await call()
        except ApiError as error:
            if not error.transient:
                raise BindError(f"wattif: the API server refused the binding: {error.message}") from error
            if loop.time() + _RETRY_SECONDS > last_start:
                raise BindError(f"wattif: the binding kept failing: {error.message}") from error
            logger.warning("%s; trying again", error)
        await asyncio.sleep(_RETRY_SECONDS)
