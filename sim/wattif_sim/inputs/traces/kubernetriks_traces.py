"""Reads the kubernetriks simulator's generic traces of node and pod events. Unknown keys are ignored."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from wattif.api.duration import MAX_SECONDS
from wattif.api.node import Node
from wattif.api.pod import PodShape, container_shape
from wattif.api.quantity import MAX_AMOUNT
from wattif.api.resources import CPU, MEMORY
from wattif.api.types.meta import Scalar, text, texts
from wattif.errors import InputError
from wattif.reading.convert import convert, did_you_mean, located
from wattif.reading.documents import parse_objects, read_objects
from wattif_sim.core import sim_keys
from wattif_sim.core.job import Job
from wattif_sim.core.scenario import NodeEvent
from wattif_sim.inputs.cells import MAX_MEMBERS
from wattif_sim.inputs.draft import Draft, Trace, trace_node
from wattif_sim.inputs.source import Source

Seconds = Annotated[float, Meta(ge=0, le=MAX_SECONDS)]
_Amount = Annotated[int, Meta(ge=0, le=MAX_AMOUNT)]
_Pods = Annotated[int, Meta(ge=0, le=MAX_MEMBERS)]
_Load = Annotated[float, Meta(ge=0, le=MAX_MEMBERS)]

_KEYS = re.compile(r"""\bevent_type["']?\s*:|^events\s*:""", re.MULTILINE)


class _Resources(Struct):
    cpu: _Amount
    ram: _Amount


class _TraceMetadata(Struct):
    name: Scalar = ""
    labels: dict[str, Scalar] | None = None


class _NodeStatus(Struct):
    capacity: _Resources


class NodeTemplate(Struct):
    status: _NodeStatus
    metadata: _TraceMetadata = field(default_factory=_TraceMetadata)

    @property
    def name(self) -> str:
        return text(self.metadata.name)

    def node(self, name: str) -> Node:
        room = self.status.capacity
        return trace_node(name, room.cpu, room.ram, labels=texts(self.metadata.labels or {}))


class _PodResources(Struct):
    requests: _Resources


class _TracePodSpec(Struct):
    resources: _PodResources
    running_duration: Seconds | None = None


class _TracePod(Struct):
    spec: _TracePodSpec
    metadata: _TraceMetadata = field(default_factory=_TraceMetadata)


class _Model(Struct):
    model_name: Literal["constant", "pod_group"]
    config: str


class _Constant(Struct):
    usage: _Load


class _Step(Struct):
    duration: Seconds
    total_load: _Load


class _TracePodGroup(Struct):
    name: str
    initial_pod_count: _Pods
    max_pod_count: _Pods
    pod_template: _TracePod
    target_resources_usage: dict[str, _Load | None] | None = None
    resources_usage_model_config: dict[str, _Model | None] | None = None


class _Body(Struct):
    node: NodeTemplate | None = None
    node_name: Scalar = None
    pod: _TracePod | None = None
    pod_name: Scalar = None
    pod_group: _TracePodGroup | None = None


class _TraceEvent(Struct):
    timestamp: Seconds
    event_type: Annotated[dict[str, _Body], Meta(min_length=1, max_length=1)]


class _Trace(Struct):
    events: list[_TraceEvent] | None


_BODY_KEYS = {
    "CreateNode": "node",
    "RemoveNode": "node_name",
    "CreatePod": "pod",
    "RemovePod": "pod_name",
    "CreatePodGroup": "pod_group",
}


def recognises(source: Source) -> bool:
    return source.is_document and "apiVersion" not in source.head and bool(_KEYS.search(source.head))


def read(source: Source, draft: Draft) -> None:
    events = [
        (event, f"{where}: events[{index}]")
        for value, where in read_objects(source.path)
        for index, event in enumerate(convert(value, _Trace, where, strict=False).events or ())
    ]
    jobs: list[Job] = []
    alive: dict[str, Job] = {}
    for event, where in sorted(events, key=lambda pair: pair[0].timestamp):
        time = event.timestamp
        action, body = _action(event, where)
        if action == "CreateNode":
            name = _name(body, where)
            draft.add_event(NodeEvent(time, "add", name, body.node(name)), where)
        elif action == "RemoveNode":
            draft.add_event(NodeEvent(time, "remove", text(body)), where)
        elif action == "CreatePod":
            duration, requests = body.spec.running_duration, body.spec.resources.requests
            shape = _shape(requests.cpu, requests.ram)
            jobs.append(Job(_name(body, where), time, math.inf if duration is None else duration, shape))
            alive[jobs[-1].name] = jobs[-1]
        elif action == "CreatePodGroup":
            with located(where):
                manifests = list(_group_manifests(body, time, draft.autoscales_pod_groups))
            draft.scenario.manifests += [(manifest, where) for manifest in manifests]
        elif removed := alive.pop(text(body), None):
            removed.delete_at = time
        else:
            draft.leave_out("RemovePod event for a pod that isn't there")
    if jobs:
        draft.traces.append(Trace(source, len(jobs), partial(_copies, jobs)))


def _copies(jobs: list[Job], origin: float) -> Iterator[Job]:
    return map(replace, jobs)


def _action(event: _TraceEvent, where: str) -> tuple[str, Any]:
    ((action, body),) = event.event_type.items()
    if action not in _BODY_KEYS:
        raise InputError(f"{where}: unknown event_type {action!r}{did_you_mean(action, _BODY_KEYS)}")
    value = getattr(body, _BODY_KEYS[action])
    if value is None:
        raise InputError(f"{where}: {action} needs the key {_BODY_KEYS[action]!r}")
    return action, value


def _name(item: _TracePod | NodeTemplate, where: str) -> str:
    if not (name := text(item.metadata.name)):
        raise InputError(f"{where}: metadata.name is missing")
    return name


@lru_cache(maxsize=4096)
def _shape(millicores: int, memory_bytes: int) -> PodShape:
    return container_shape({CPU: millicores, MEMORY: memory_bytes})


def _group_manifests(group: _TracePodGroup, time: float, autoscaled: bool) -> Iterator[dict[str, Any]]:
    """What kubernetriks calls a pod group is a Deployment and its HorizontalPodAutoscaler."""
    created = {sim_keys.SUBMIT_AT: str(time)}
    loads: dict[str, str] = {}
    metrics = []
    for resource, prefix in ((CPU, "cpu"), (MEMORY, "ram")):
        if model := (group.resources_usage_model_config or {}).get(f"{prefix}_config"):
            loads |= _load_annotation(resource, model, f"{prefix}_config.config")
        if share := (group.target_resources_usage or {}).get(f"{prefix}_utilization"):
            target = {"type": "Utilization", "averageUtilization": max(round(100 * share), 1)}
            metrics.append({"type": "Resource", "resource": {"name": resource, "target": target}})
    requests, labels = group.pod_template.spec.resources.requests, {"app": group.name}
    amounts = {CPU: f"{requests.cpu}m", MEMORY: str(requests.ram)}
    # In kubernetriks a pod never uses more than its request, so the limit is set equal to it.
    container = {"name": "main", "resources": {"requests": amounts, "limits": amounts}}
    yield {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": group.name, "annotations": created | loads},
        "spec": {
            "replicas": group.initial_pod_count,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    }
    if autoscaled and metrics:
        yield {
            "apiVersion": "autoscaling/v2",
            "kind": "HorizontalPodAutoscaler",
            "metadata": {"name": group.name, "annotations": created},
            "spec": {
                "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": group.name},
                "minReplicas": 1,
                "maxReplicas": max(group.max_pod_count, 1),
                "metrics": metrics,
                "behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}},
            },
        }


def _load_annotation(resource: str, model: _Model, name: str) -> dict[str, str]:
    parts = list(parse_objects(model.config, name))
    if not parts:
        raise InputError(f"{name} is empty")
    if model.model_name == "constant":
        return {sim_keys.USAGE[resource]: str(convert(parts[0].value, _Constant, parts[0].where).usage)}
    steps = [convert(value, _Step, where) for value, where in parts]
    return {sim_keys.LOAD[resource]: ",".join(f"{step.duration}={step.total_load}" for step in steps)}
