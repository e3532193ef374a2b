"""The bind verb: waits at the barrier if the pod is in a gang, and then creates the pod's Binding."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from typing import TypeVar

import msgspec

from wattif.api.pod import Pod
from wattif.api.types.pod_spec import ApiPod
from wattif.api.types.pods import convert_pod
from wattif_extender.barrier import NOT_ADMITTED, Barrier
from wattif_extender.errors import BindError
from wattif_extender.limits import BIND_SECONDS
from wattif_extender.protocol import BindRequest
from wattif_kube import ApiError, Client, Event, InformerCache, api_path
from wattif_kube.nesting import decode
from wattif_kube.retry import Backoff, retry

logger = logging.getLogger(__name__)

T = TypeVar("T")

_ATTEMPT_SECONDS = 5.0
_BACKOFF = Backoff.fixed(0.5)
_MAX_CONFLICTS = 3
_POD = msgspec.json.Decoder(ApiPod)


class Binder:
    """A queued pod's Binding names the resource version at which the pod was admitted.

    When the operator takes an admission back, it gives the quota to other pods. That write changes the
    version, so the API server refuses a Binding that was delayed until after it.
    """

    def __init__(self, client: Client, informer: InformerCache, barrier: Barrier) -> None:
        self._client = client
        self._informer = informer
        self._barrier = barrier
        self._admitted_versions: dict[str, str] = {}
        informer.listeners.append(self._on_event)

    async def bind(self, request: BindRequest) -> None:
        """Returns once the pod is bound to the node, and otherwise raises `BindError`."""
        pod = self._informer.pods.get(request.pod_uid) or (await _retried(partial(self._fetch, request)))[0]
        if not pod.node_name:
            await self._barrier.wait(pod)
        bind = self._bind_admitted if self._barrier.needs_admission(pod) else self._bind_any
        await _retried(partial(bind, request))

    def _on_event(self, event: Event) -> None:
        pod = event.value if event.kind == "Pod" and not event.deleted else None
        if pod is not None and pod.admitted and not pod.node_name:
            self._admitted_versions[event.uid] = event.resource_version
        else:
            self._admitted_versions.pop(event.uid, None)

    async def _bind_any(self, request: BindRequest) -> None:
        try:
            await self._create_binding(request, "")
        except ApiError as error:
            # An earlier attempt may have gone through, with only its answer lost.
            if error.status != 409 or (await self._fetch(request))[0].node_name != request.node:
                raise

    async def _bind_admitted(self, request: BindRequest) -> None:
        version = self._admitted_versions.get(request.pod_uid)
        for conflicts in count():
            if version is None:
                pod, version = await self._fetch(request)
                if pod.node_name == request.node:
                    return
                if not pod.admitted:
                    raise BindError(f"wattif: {NOT_ADMITTED}")
            try:
                await self._create_binding(request, version)
                return
            except ApiError as error:
                if error.status != 409 or conflicts == _MAX_CONFLICTS:
                    raise
                version = None

    async def _fetch(self, request: BindRequest) -> tuple[Pod, str]:
        """Reads the pod and its resource version from the API server, bypassing the cache."""
        path = api_path("v1", "pods", request.pod_namespace, request.pod_name)
        written = decode(_POD, await self._client.request("GET", path, timeout_seconds=_ATTEMPT_SECONDS))
        if written.metadata.uid != request.pod_uid:
            raise BindError("wattif: the pod was deleted")
        return convert_pod(written), str(written.metadata.resource_version)

    async def _create_binding(self, request: BindRequest, version: str) -> None:
        """With an empty `version`, the pod is bound whatever its resource version."""
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": request.pod_name, "uid": request.pod_uid, "resourceVersion": version},
            "target": {"kind": "Node", "name": request.node},
        }
        path = api_path("v1", "pods", request.pod_namespace, request.pod_name, "binding")
        await self._client.request("POST", path, binding, timeout_seconds=_ATTEMPT_SECONDS)


async def _retried(call: Callable[[], Awaitable[T]]) -> T:
    """Retries through a short outage of the API server, since the rest of the gang may be bound already."""
    try:
        return await retry(
            call,
            _BACKOFF,
            on=ApiError,
            when=lambda error: error.transient,
            within_seconds=BIND_SECONDS - 2 * _ATTEMPT_SECONDS,
            before_retry=lambda error: logger.warning("%s; trying again", error),
        )
    except ApiError as error:
        problem = "the binding kept failing" if error.transient else "the API server refused the binding"
        raise BindError(f"wattif: {problem}: {error.message}") from error
