"""A Node, reduced to what scheduling reads. A heartbeat changes none of it, and so empties no cache."""

from msgspec import Struct

from wattif.api.frozen import EMPTY, FrozenMap, Labels
from wattif.api.resources import Resources


class Taint(Struct, frozen=True):
    key: str
    value: str = ""
    effect: str = "NoSchedule"


class Node(Struct, frozen=True):
    name: str
    allocatable: Resources
    labels: Labels = EMPTY
    annotations: FrozenMap[str] = EMPTY
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    image_bytes: FrozenMap[int] = EMPTY
