"""Every kind that decisions read: where the API serves it, how it is decoded, and what it becomes."""

from collections.abc import Callable, Mapping
from datetime import date, datetime
from typing import Any, NamedTuple

from msgspec import Struct

from wattif.errors import InputError
from wattif.model import objects as model
from wattif.model.node import Node
from wattif.model.pod import Pod
from wattif.reading.convert import convert, located
from wattif.wire import objects as wire
from wattif.wire.custom import API_VERSION
from wattif.wire.nodes import WireNode, convert_node
from wattif.wire.pod_groups import WirePodGroup, convert_pod_group
from wattif.wire.pod_spec import WirePod
from wattif.wire.pods import convert_pod
from wattif.wire.queues import WireQueue, convert_queue


class Kind(NamedTuple):
    api_version: str
    plural: str
    namespaced: bool
    wire: type[Struct]
    """Decodes straight from the API server's JSON, and has `metadata`."""
    convert: Callable[[Any], Any]
    """From `wire` to the typed value. It raises InputError."""


def _pod_set(api_version: str, kind: type[model.PodSet], written: type[Struct]) -> Kind:
    return Kind(api_version, f"{kind.__name__.lower()}s", True, written, wire.pod_set_converter(kind))


KINDS: dict[str, Kind] = {
    "Node": Kind("v1", "nodes", False, WireNode, convert_node),
    "Pod": Kind("v1", "pods", True, WirePod, convert_pod),
    "Namespace": Kind("v1", "namespaces", False, wire.WireObject, wire.convert_namespace),
    "PriorityClass": Kind(
        "scheduling.k8s.io/v1", "priorityclasses", False, wire.WirePriorityClass, wire.convert_priority_class
    ),
    "PodDisruptionBudget": Kind(
        "policy/v1", "poddisruptionbudgets", True, wire.WireBudget, wire.convert_budget
    ),
    "Service": _pod_set("v1", model.Service, wire.WireSetByLabels),
    "ReplicationController": _pod_set("v1", model.ReplicationController, wire.WireSetByLabels),
    "ReplicaSet": _pod_set("apps/v1", model.ReplicaSet, wire.WireSetBySelector),
    "StatefulSet": _pod_set("apps/v1", model.StatefulSet, wire.WireSetBySelector),
    "Queue": Kind(API_VERSION, "queues", False, WireQueue, convert_queue),
    "PodGroup": Kind(API_VERSION, "podgroups", True, WirePodGroup, convert_pod_group),
}


def parse_object(manifest: Mapping[str, Any], where: str = "") -> Any:
    """The typed value of a manifest, or None if decisions don't read its kind."""
    name = str(manifest.get("kind"))
    kind = KINDS.get(name)
    if kind is None or _group(manifest.get("apiVersion") or kind.api_version) != _group(kind.api_version):
        return None
    return _parse(name, manifest, where)


def parse_pod(manifest: Mapping[str, Any], where: str = "") -> Pod:
    pod: Pod = _parse("Pod", manifest, where)
    return pod


def parse_node(manifest: Mapping[str, Any], where: str = "") -> Node:
    node: Node = _parse("Node", manifest, where)
    return node


def _group(api_version: object) -> str:
    return str(api_version).rpartition("/")[0]


def _parse(name: str, manifest: Mapping[str, Any], where: str) -> Any:
    kind = KINDS[name]
    try:
        try:
            written: Any = convert(manifest, kind.wire)
        except InputError:
            written = convert(as_json(manifest), kind.wire)
        value = kind.convert(written)
        if not value.name:
            raise InputError("metadata.name is missing")
        if isinstance(value, Pod) and value.fault:
            raise InputError(value.fault)
    except InputError as error:
        metadata = manifest.get("metadata") if isinstance(manifest, Mapping) else None
        title = metadata.get("name") if isinstance(metadata, Mapping) else None
        with located(where), located(f"{name} {title}" if title else name):
            raise error from None
    return value


def as_json(value: Any, key: str = "") -> Any:
    """Undoes YAML's guesses: a key left empty is absent, and a date or a numeric name is a string."""
    if isinstance(value, Mapping):
        keeps_empty = key in ("labels", "annotations", "matchLabels", "nodeSelector")
        return {str(k): as_json(v, str(k)) for k, v in value.items() if v is not None or keeps_empty}
    if isinstance(value, list):
        return [as_json(item, key) for item in value]
    if isinstance(value, date) and not isinstance(value, datetime) and key.endswith(("Timestamp", "Time")):
        return f"{value}T00:00:00Z"
    if isinstance(value, date):
        return value.isoformat()
    if type(value) is int and key in ("name", "namespace", "namespaces", "nodeName", "uid"):
        return str(value)
    return value
