"""A Node as it is written."""

from typing import Annotated

from msgspec import Meta, field

from wattif.model.frozen import FrozenMap
from wattif.model.node import Node, Taint
from wattif.model.quantity import parse_resources
from wattif.model.resources import PODS
from wattif.reading.convert import located
from wattif.wire.constraints import Effect
from wattif.wire.meta import ObjectMeta, Quantities, Scalar, Wire, text, texts

KUBELET_MAX_PODS = 110


class WireTaint(Wire):
    key: str
    effect: Effect
    value: Scalar = ""


class NodeSpec(Wire):
    unschedulable: bool = False
    taints: tuple[WireTaint, ...] = ()


class Image(Wire):
    names: tuple[str, ...] | None = None
    size_bytes: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] = 0


class NodeStatus(Wire):
    capacity: Quantities = {}
    allocatable: Quantities = {}
    images: tuple[Image, ...] = ()


class WireNode(Wire):
    metadata: ObjectMeta = field(default_factory=ObjectMeta)
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)


def convert_node(wire: WireNode) -> Node:
    meta, status = wire.metadata, wire.status
    quantities = status.allocatable or status.capacity
    if not meta.uid and PODS not in quantities:  # Written by hand, so no kubelet has filled it in.
        quantities = quantities | {PODS: KUBELET_MAX_PODS}
    with located("status.allocatable" if status.allocatable else "status.capacity"):
        allocatable = parse_resources(quantities)
    return Node(
        name=meta.name,
        allocatable=allocatable,
        labels=texts(meta.labels),
        annotations=texts(meta.annotations),
        taints=tuple(Taint(taint.key, text(taint.value), taint.effect) for taint in wire.spec.taints),
        unschedulable=wire.spec.unschedulable,
        image_bytes=FrozenMap(
            {name: image.size_bytes for image in reversed(status.images) for name in image.names or ()}
        ),
    )
