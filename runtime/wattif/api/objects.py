"""The objects besides nodes and pods that kube-scheduler reads. `Cluster.put` files each under its `key`."""

from typing import ClassVar

from msgspec import Struct

from wattif.api.frozen import EMPTY, FrozenMap, Labels
from wattif.api.selector import NOTHING, Selector

NAMESPACE_NAME = "kubernetes.io/metadata.name"
"""The label that the API server puts on every namespace."""


class Namespace(Struct, frozen=True):
    name: str
    labels: Labels = EMPTY
    queue: str = ""

    @property
    def key(self) -> str:
        return self.name


class PriorityClass(Struct, frozen=True):
    read_by_plugins: ClassVar[bool] = False

    name: str
    value: int
    preempts: bool = True
    global_default: bool = False
    annotations: FrozenMap[str] = EMPTY

    @property
    def key(self) -> str:
        return self.name


class PodSelection(Struct, frozen=True):
    """An object that stands for the pods of its namespace that its selector matches."""

    namespace: str
    name: str
    selector: Selector = NOTHING

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class Service(PodSelection, frozen=True):
    pass


class ReplicaSet(PodSelection, frozen=True):
    pass


class StatefulSet(PodSelection, frozen=True):
    pass


class ReplicationController(PodSelection, frozen=True):
    pass


class Share(Struct, frozen=True):
    """A number of pods, or a percentage of them."""

    value: int
    percent: bool = False

    def of(self, total: int) -> int:
        return -(-self.value * total // 100) if self.percent else self.value


class PodDisruptionBudget(PodSelection, frozen=True):
    disruptions_allowed: int | None = None
    """As its status says. None where it has no status, as in a file written by hand."""
    disrupted_pods: frozenset[str] = frozenset()
    """The names of pods whose eviction `disruptions_allowed` already counts."""
    min_available: Share | None = None
    max_unavailable: Share | None = None
    is_stale: bool = False
    """Whether its status is of an earlier spec. The Eviction API then allows no disruption."""
    lets_unready_go: bool = False
    """Whether the Eviction API evicts a pod that isn't ready without counting it."""
