"""Reads and writes the JSON of kube-scheduler's extender protocol (k8s.io/kube-scheduler/extender/v1).

A malformed request raises `InputError`. Parts that a reply only repeats stay as raw JSON, to save time.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct, field

from wattif.api.failures import with_code
from wattif.api.node import Node
from wattif.api.pod import Pod
from wattif.api.types.nodes import ApiNode, convert_node
from wattif.api.types.pod_spec import ApiPod, Container
from wattif.api.types.pods import convert_pod
from wattif.errors import InputError
from wattif.framework.interface import Refusal
from wattif.reading.convert import located
from wattif_extender.limits import MAX_PART_BYTES

T = TypeVar("T")
Name = Annotated[str, Meta(min_length=1, max_length=253)]

_NULL = Raw(b"null")


class _Message(Struct, rename="pascal", gc=False):
    pass


class _NodeList(Struct):
    items: list[Raw] | None = None


class _Args(_Message):
    pod: Raw
    nodes: _NodeList | None = None
    node_names: Raw = _NULL


class _HostPriority(_Message):
    host: str
    score: int


class _MetaPod(_Message):
    uid: str = field(name="UID")


class MetaVictims(_Message):
    pods: list[_MetaPod] | None = None
    violations: int = field(default=0, name="NumPDBViolations")

    @property
    def uids(self) -> list[str]:
        return [pod.uid for pod in self.pods or ()]


class _Victims(_Message):
    pods: list[ApiPod] | None = None
    violations: int = field(default=0, name="NumPDBViolations")


class _PreemptionArgs(_Message):
    pod: Raw
    node_name_to_victims: dict[str, _Victims] | None = None
    node_name_to_meta_victims: dict[str, MetaVictims] | None = None


class BindRequest(_Message):
    pod_name: Name
    pod_namespace: Name
    pod_uid: Name = field(name="PodUID")
    node: Name


class Offer(Struct, frozen=True):
    """A filter or prioritize request: a pod, and the nodes that passed kube-scheduler's own filters."""

    pod: Pod
    names: list[str]
    nodes: Sequence[Node] = ()
    items: list[Raw] | None = None
    """The JSON of `nodes`, if the request had whole Nodes."""
    raw_names: Raw | None = None


class Proposal(Struct, frozen=True):
    """A preempt request: a pod and, for each candidate node, the pods that kube-scheduler would evict."""

    pod: Pod
    victims: dict[str, MetaVictims]
    pods: dict[str, Pod]
    """The victims by UID, if the request had whole Pods."""


def read_offer(body: bytes) -> Offer:
    args = _decode(body, _Args)
    pod = read_pod(args.pod)
    with located("NodeNames"):
        part = _small(args.node_names)
        names = None if part == _NULL else _decode(part, list[str])
    if args.nodes is not None and (args.nodes.items or names is None):
        items = args.nodes.items or []
        nodes = [_node(index, item) for index, item in enumerate(items)]
        return Offer(pod, [node.name for node in nodes], nodes, items)
    if names is None:
        raise InputError("the request has neither NodeNames nor Nodes")
    return Offer(pod, names, raw_names=part)


def read_proposal(body: bytes) -> Proposal:
    args = _decode(body, _PreemptionArgs)
    victims = args.node_name_to_meta_victims or {}
    pods: dict[str, Pod] = {}
    for node, whole in (args.node_name_to_victims or {}).items():
        with located(f"NodeNameToVictims.{node}"):
            on_node = [_convert(pod) for pod in whole.pods or ()]
        victims[node] = MetaVictims([_MetaPod(pod.uid) for pod in on_node], whole.violations)
        pods.update((pod.uid, pod) for pod in on_node)
    return Proposal(read_pod(args.pod), victims, pods)


def read_bind(body: bytes) -> BindRequest:
    return _decode(body, BindRequest)


def filter_reply(offer: Offer, refused: Mapping[str, Refusal]) -> bytes:
    failed: dict[str, str] = {}
    unresolvable: dict[str, str] = {}
    for name, refusal in refused.items():
        message = ", ".join(refusal.reasons)
        if refusal.code is not None:
            message = with_code(message, refusal.code)
        (failed if refusal.resolvable else unresolvable)[name] = message
    names = offer.names if offer.raw_names is None else offer.raw_names
    reply: dict[str, object] = {
        "Nodes": None,
        "NodeNames": [name for name in offer.names if name not in refused] if refused else names,
        "FailedNodes": failed,
        "FailedAndUnresolvableNodes": unresolvable,
        "Error": "",
    }
    if offer.items is not None:
        pairs = zip(offer.names, offer.items, strict=True)
        reply["Nodes"] = {"items": [item for name, item in pairs if name not in refused]}
    return msgspec.json.encode(reply)


def prioritize_reply(offer: Offer, scores: Sequence[int]) -> bytes:
    return msgspec.json.encode(list(map(_HostPriority, offer.names, scores)))


def preempt_reply(proposal: Proposal, allowed: Sequence[str]) -> bytes:
    return msgspec.json.encode({"NodeNameToMetaVictims": {node: proposal.victims[node] for node in allowed}})


def error_reply(message: str) -> bytes:
    return msgspec.json.encode({"Error": message})


def _decode(body: bytes | Raw, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(str(error)) from None


def _small(part: Raw) -> Raw:
    if len(part) > MAX_PART_BYTES:
        raise InputError(f"it is larger than {MAX_PART_BYTES // 2**20} MiB")
    return part


def read_pod(part: Raw) -> Pod:
    with located("Pod"):
        return _convert(_decode(_small(part), ApiPod))


def _convert(pod: ApiPod) -> Pod:
    if not pod.spec.containers and (pod.metadata.name or pod.metadata.uid):
        pod.spec.containers = (Container(),)  # A request written by hand may leave out what we don't need.
    return convert_pod(pod)


def _node(index: int, part: Raw) -> Node:
    with located(f"Nodes.items[{index}]"):
        node = convert_node(_decode(_small(part), ApiNode))
        if not node.name:
            raise InputError("metadata.name is missing")
        return node
