"""Where a group's pods would go: node by node, with their profile's plugins."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from wattif.admission.group import Member
from wattif.admission.line import Demand, tally
from wattif.api.pod import Pod, PodShape
from wattif.api.resources import CPU, MEMORY
from wattif.cache.cluster import Cluster
from wattif.cache.nodes import Nodes
from wattif.cache.tables import ALLOCATABLE, HELD, REQUESTED, Ints
from wattif.framework.decision import active_filters
from wattif.framework.interface import Mask, Reads
from wattif.framework.runtime import Framework
from wattif.kernel import kernel


@kernel
def has_slots(block: Ints, need: Ints, count: int, in_use: int, held: Ints) -> bool:
    """Whether `count` pods of one request fit by arithmetic.

    `in_use` is 1 to count requested room as taken, and `held` is 1 for each row whose held room is.
    """
    for row in range(block.shape[2]):
        slots = count
        for entry in range(len(need)):
            column, amount = need[entry, 0], need[entry, 1]
            taken = in_use * block[REQUESTED, column, row] + held[row] * block[HELD, column, row]
            free = block[ALLOCATABLE, column, row] - taken
            if free < amount:
                slots = 0
                break
            slots = min(slots, free // amount)
        count -= slots
        if count <= 0:
            return True
    return False


class Placed:
    """A cluster index of what kinds of pod are placed."""

    def __init__(self, cluster: Cluster) -> None:
        self.shapes: dict[PodShape, int] = {}
        self.plain_shapes: dict[PodShape, int] = {}

    def update(self, pod: Pod, row: int, change: int) -> None:
        tally(self.shapes if pod.queue or pod.group else self.plain_shapes, pod.shape, change)


class Room:
    def __init__(self, frameworks: Sequence[Framework]) -> None:
        self.cluster = frameworks[0].cluster
        self.frameworks = {"": frameworks[0]} | {each.profile.name: each for each in frameworks}
        self._empty: Room | None = None
        self._empty_epoch = -1
        self._rows: dict[int, Ints] = {}

    def framework(self, pod: Pod) -> Framework:
        return self.frameworks.get(pod.shape.scheduler_name) or self.frameworks[""]

    def need(self, pod: Pod) -> Ints:
        return self.framework(pod).need(pod)

    def needs(self, demand: Demand) -> list[tuple[Ints, int]]:
        if demand.needs is None:
            counts = Counter(pod.requests for pod in demand.pods)
            samples = {pod.requests: pod for pod in demand.pods}
            demand.needs = [(self.need(samples[requests]), count) for requests, count in counts.items()]
        return demand.needs

    def every_row(self, value: int) -> Ints:
        rows = self._rows.get(value)
        if rows is None or len(rows) != len(self.cluster.nodes):
            rows = self._rows[value] = np.full(len(self.cluster.nodes), value, np.int64)
        return rows

    def held_but(self, released: Iterable[str]) -> Ints:
        """1 for each row, but 0 where one of these pods holds room."""
        held, holds, rows = self.every_row(1).copy(), self.cluster.holds, self.cluster.rows
        for uid in released:
            if uid in holds and holds[uid][1] in rows:
                held[rows[holds[uid][1]]] = 0
        return held

    def might_fit(self, demand: Demand, held: Ints) -> bool:
        """A quick bound: False only if `place` would fail. `held` is 0 where held room counts as free."""
        for need, count in demand.needs or self.needs(demand):
            if not has_slots(self.cluster.tables.block, need, count, 1, held):
                return False
        return not demand.min_resources or self.short_of(demand, held) is None

    def short_of(self, demand: Demand, held: Ints | int = 1) -> str | None:
        """A resource of which the whole cluster has less free than `minResources`."""
        tables = self.cluster.tables
        for resource, amount in demand.min_resources.items():
            column = tables.column(resource)
            free = tables.allocatable[column] - tables.requested[column] - held * tables.held[column]
            if free.clip(0).sum() < amount:
                return resource
        return None

    def place(self, members: list[Member], demand: Demand, released: Sequence[str] = ()) -> list[str] | None:
        """A node for each member, if all fit once the holds in `released` end. It changes nothing."""
        if len(members) == 1 and not (released or members[0].avoid or demand.min_resources):
            pod = members[0].pod
            node = self.framework(pod).select(pod)
            return None if node is None else [node]
        if not self.might_fit(demand, self.held_but(released)):
            return None
        with self.cluster.trial():
            for uid in released:
                self.cluster.release(uid)
            if not self.might_fit(demand, self.every_row(1)):
                return None
            if len(members) == 1 and not members[0].avoid:
                node = self.framework(members[0].pod).select(members[0].pod)
                return None if node is None else [node]
            pods, avoid = [member.pod for member in members], [member.avoid for member in members]
            return (self._try(pods, avoid) if any(avoid) else None) or self._pack(pods)

    def place_as_held(self, members: list[Member], demand: Demand) -> list[str] | None:
        """The nodes that the members hold, if they fit there now, though going by scores they might not."""
        cluster = self.cluster
        with cluster.trial():
            for member in members:
                cluster.release(member.pod.uid)
            if not self.might_fit(demand, self.every_row(1)):
                return None
            for member in sorted(members, key=lambda member: hardest_first(member.pod)):
                row = cluster.rows.get(member.held_node)
                if row is None or not self.framework(member.pod).passes(member.pod, row):
                    return None
                cluster.place(member.pod, member.held_node)
        return [member.held_node for member in members]

    def _pack(self, pods: list[Pod]) -> list[str] | None:
        anywhere: list[tuple[str, ...]] = [()] * len(pods)
        nodes = self._try(pods, anywhere)
        if nodes is None and any(pod.requests != pods[0].requests for pod in pods):
            # Scores that spread can leave no node whole for a later member.
            nodes = self._try(pods, anywhere, first_fit=True)
        return nodes

    def _try(
        self, pods: list[Pod], avoid: list[tuple[str, ...]], first_fit: bool = False
    ) -> list[str] | None:
        nodes = [""] * len(pods)
        with self.cluster.trial():
            for index in sorted(range(len(pods)), key=lambda i: (not avoid[i], hardest_first(pods[i]))):
                pod = pods[index]
                framework = self.framework(pod)
                if first_fit:
                    rows = np.flatnonzero(framework.feasible(pod))
                    node = self.cluster.names[rows[0]] if len(rows) else None
                else:
                    node = framework.select(pod, self._all_but(avoid[index]) if avoid[index] else None)
                if node is None:
                    return None
                self.cluster.place(pod, node)
                nodes[index] = node
        return nodes

    def _all_but(self, nodes: tuple[str, ...]) -> Mask:
        return np.array([name not in nodes for name in self.cluster.names], np.bool_)

    # The same nodes with no pods

    @property
    def empty(self) -> "Room":
        if self._empty is None or self._empty_epoch != self.cluster.epoch:
            self._empty_epoch = self.cluster.epoch
            cluster = Cluster(self.cluster.nodes)
            profiles = dict.fromkeys(each.profile for each in self.frameworks.values())
            self._empty = Room([Framework(cluster, profile) for profile in profiles])
        return self._empty

    def could_ever_fit(self, demand: Demand) -> bool:
        if demand.fits_empty[0] != self.cluster.epoch:
            if demand.min_resources or demand.constrained or not _alike(demand.pods):
                empty = self.empty
                fits = empty.short_of(demand) is None and bool(empty._pack(list(map(alone, demand.pods))))
            else:
                fits = self._has_nodes_for(demand.pods[0], len(demand.pods))
            demand.fits_empty = self.cluster.epoch, fits
        return demand.fits_empty[1]

    def _has_nodes_for(self, pod: Pod, count: int) -> bool:
        """Under an autoscaler the nodes change all the time, and this spares building the empty cluster."""
        framework, need, nodes = self.framework(pod), self.need(pod), Nodes(self.cluster)
        filters = [each for each in active_filters(framework.profile, pod, nodes) if each.reads is Reads.NODE]
        rows = framework.calls.passing(filters, pod, nodes).rows
        return has_slots(self.cluster.tables.block.take(rows, axis=2), need, count, 0, self.every_row(0))


def _alike(pods: list[Pod]) -> bool:
    """Whether the pods need the same of a node, and only compete for its resources."""
    kinds = {(pod.requests, pod.shape.node_requirements, pod.shape.tolerations) for pod in pods}
    return len(kinds) == 1 and not any(pod.shape.host_ports for pod in pods)


def hardest_first(pod: Pod) -> tuple[bool, int, int, int]:
    """Pods that are tied to certain nodes, and then the largest, choose first."""
    requests = pod.shape.requests
    devices = sum(amount for name, amount in requests.items() if "/" in name)
    return pod.shape.node_requirements is None, -devices, -requests.get(CPU, 0), -requests.get(MEMORY, 0)


def alone(pod: Pod) -> Pod:
    """The pod without its need to be near other pods, which an empty cluster could never meet."""
    affinity = pod.shape.pod_affinity
    if affinity is None:
        return pod
    return replace(pod, shape=replace(pod.shape, pod_affinity=replace(affinity, required=())))
