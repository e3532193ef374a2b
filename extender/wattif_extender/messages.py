"""Converts the runtime's pods and nodes to and from the gRPC messages of extender.proto."""

from collections.abc import Mapping

from msgspec.structs import replace

from wattif.api.constraints import Toleration
from wattif.api.frozen import FrozenMap
from wattif.api.node import Node, Taint
from wattif.api.pod import Pod, container_shape
from wattif.errors import InputError
from wattif_extender.proto import extender_pb2 as pb

MAX_MESSAGE_BYTES = 32 * 2**20
_MAX_AMOUNT = 2**56  # A score is worked out from 100 times an amount, in an int64.


def pod_message(pod: Pod, named: bool = True) -> pb.Pod:
    shape = pod.shape
    return pb.Pod(
        name=pod.name if named else "",
        uid=pod.uid if named else "",
        namespace=shape.namespace,
        scheduler_name=shape.scheduler_name,
        labels=shape.labels,
        annotations=shape.annotations,
        requests=shape.requests,
        priority=shape.priority,
        images=shape.images,
        tolerations=[
            pb.Toleration(key=t.key, operator=t.operator, value=t.value, effect=t.effect)
            for t in shape.tolerations
        ],
    )


def node_message(node: Node) -> pb.Node:
    return pb.Node(
        name=node.name,
        labels=node.labels,
        annotations=node.annotations,
        allocatable=node.allocatable,
        taints=[pb.Taint(key=taint.key, value=taint.value, effect=taint.effect) for taint in node.taints],
        unschedulable=node.unschedulable,
    )


def read_pod(message: pb.Pod) -> Pod:
    shape = replace(
        container_shape(_amounts(message.requests, "pod.requests")),
        namespace=message.namespace or "default",
        scheduler_name=message.scheduler_name,
        labels=FrozenMap(message.labels),
        annotations=FrozenMap(message.annotations),
        priority=message.priority,
        images=tuple(message.images),
        tolerations=tuple(
            Toleration(t.key, t.operator or "Equal", t.value, t.effect) for t in message.tolerations
        ),
    )
    return Pod(message.name, message.uid or f"{shape.namespace}/{message.name}", shape)


def read_node(message: pb.Node) -> Node:
    if not message.name:
        raise InputError("nodes: a node has no name")
    return Node(
        name=message.name,
        allocatable=FrozenMap(_amounts(message.allocatable, f"node {message.name[:253]}: allocatable")),
        labels=FrozenMap(message.labels),
        annotations=FrozenMap(message.annotations),
        taints=tuple(Taint(taint.key, taint.value, taint.effect or "NoSchedule") for taint in message.taints),
        unschedulable=message.unschedulable,
    )


def _amounts(amounts: Mapping[str, int], where: str) -> dict[str, int]:
    for resource, amount in amounts.items():
        if not 0 <= amount <= _MAX_AMOUNT:
            raise InputError(f"{where}: {resource[:253]} is {amount}, outside 0 to {_MAX_AMOUNT}")
    return dict(amounts)
