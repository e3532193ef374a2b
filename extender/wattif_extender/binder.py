"""The bind verb: waits at the barrier if the pod is in a gang, and then creates the pod's Binding."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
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
_PLAN_CHANGED = "the pod was planned for another node while its bind waited"


@dataclass(slots=True)
class _Plan:
    """The latest admission of an unbound pod."""

    node: str
    version: str | None
    """The pod's resource version, or None while the admission is taken back."""
    changed: bool = False
    """Whether it has replaced a plan that kube-scheduler may still be following."""
    binding_to: str = ""

    def forbids(self, node: str) -> bool:
        """A node other than the planned one is fine in itself, as when a volume ties the pod to it."""
        return self.changed and node != self.node


class Binder:
    """A queued pod's Binding names the resource version at which the pod was admitted.

    When the operator takes an admission back or moves the pod, it gives the quota or the room to other pods.
    That write changes the version, so the API server refuses a Binding that was delayed until after it.
    """

    def __init__(self, client: Client, informer: InformerCache, barrier: Barrier) -> None:
        self._client = client
        self._informer = informer
        self._barrier = barrier
        self._plans: dict[str, _Plan] = {}
        informer.listeners.append(self._on_event)

    async def bind(self, request: BindRequest) -> None:
        """Returns once the pod is bound to the node, and otherwise raises `BindError`."""
        pod = self._informer.pods.get(request.pod_uid) or (await _retried(partial(self._fetch, request)))[0]
        if plan := self._plans.get(pod.uid):
            plan.binding_to = request.node
            _check_plan(plan, request.node)
            plan.changed = False
        if not pod.node_name:
            await self._barrier.wait(pod)
        bind = self._bind_admitted if self._barrier.needs_admission(pod) else self._bind_any
        await _retried(partial(bind, request))

    def _on_event(self, event: Event) -> None:
        pod = event.value if event.kind == "Pod" and not event.deleted else None
        plan = self._plans.get(event.uid)
        if pod is None or pod.node_name:
            self._plans.pop(event.uid, None)
        elif plan is None:
            if pod.admitted:
                self._plans[event.uid] = _Plan(pod.planned_node, event.resource_version)
        elif not pod.admitted:
            plan.version = None
        else:
            plan.changed |= pod.planned_node != plan.node
            plan.node, plan.version = pod.planned_node, event.resource_version
            if plan.forbids(plan.binding_to) and self._barrier.refuse(event.uid, _PLAN_CHANGED):
                plan.changed = False

    async def _bind_any(self, request: BindRequest) -> None:
        try:
            await self._create_binding(request, "")
        except ApiError as error:
            # An earlier attempt may have gone through, with only its answer lost.
            if error.status != 409 or (await self._fetch(request))[0].node_name != request.node:
                raise

    async def _bind_admitted(self, request: BindRequest) -> None:
        version = planned_node = None
        if plan := self._plans.get(request.pod_uid):
            _check_plan(plan, request.node)
            version, planned_node = plan.version, plan.node
        for conflicts in count():
            if version is None:
                pod, version = await self._fetch(request)
                if pod.node_name == request.node:
                    return
                if not pod.admitted:
                    raise BindError(f"wattif: {NOT_ADMITTED}")
                if planned_node is not None and pod.planned_node not in (planned_node, request.node):
                    raise BindError(f"wattif: {_PLAN_CHANGED}")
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


def _check_plan(plan: _Plan, node: str) -> None:
    """It refuses once, since kube-scheduler then chooses afresh."""
    if plan.forbids(node):
        plan.changed = False
        raise BindError(f"wattif: {_PLAN_CHANGED}")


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
