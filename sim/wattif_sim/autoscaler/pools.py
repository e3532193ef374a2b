"""The autoscaled node groups: which of their nodes exist or are booting, and how far each may grow."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

from wattif.api.node import Node
from wattif.cache.cluster import Cluster
from wattif_sim.core.clock import Clock
from wattif_sim.core.nodes import SimulatedNodes
from wattif_sim.core.scenario import Autoscale, NodeGroup


class Pool:
    def __init__(self, group: NodeGroup, bounds: Autoscale) -> None:
        self.group = group
        self.bounds = bounds
        self.members = set(group.initial_names())
        """Its nodes' names, with those that are booting."""


class Pools:
    def __init__(
        self,
        clock: Clock,
        cluster: Cluster,
        nodes: SimulatedNodes,
        groups: Iterable[NodeGroup],
        max_nodes: int | None,
    ) -> None:
        self._clock = clock
        self._cluster = cluster
        self._nodes = nodes
        self._max_nodes = max_nodes
        self.all = [Pool(group, group.autoscale) for group in groups if group.autoscale]
        self.of_node = {name: pool for pool in self.all for name in pool.members}
        self.upcoming: dict[str, Node] = {}
        """The nodes that have been asked for, and that the scheduler doesn't know yet."""
        self.added = self.removed = 0
        self.peak = len(self.of_node)

    def headroom(self, pool: Pool) -> int:
        room, limit = pool.bounds.max - len(pool.members), self._max_nodes
        return room if limit is None else max(0, min(room, limit - len(self.of_node)))

    def next_nodes(self, pool: Pool) -> Iterator[Node]:
        """The nodes that the pool would add, lowest free number first."""
        group, present = pool.group, self._nodes.ready
        names = ((number, group.node_name(number)) for number in range(1, pool.bounds.max + 1))
        free = (number for number, name in names if name not in pool.members and name not in present)
        return map(group.node, islice(free, self.headroom(pool)))

    def boot(self, pool: Pool, node: Node) -> None:
        pool.members.add(node.name)
        self.of_node[node.name], self.upcoming[node.name] = pool, node
        self.added += 1
        self.peak = max(self.peak, len(self.of_node))
        self._nodes.groups[node.name] = pool.group
        self._nodes.power(node, True)
        self._clock.at(self._clock.later(pool.bounds.boot_seconds), partial(self._nodes.set_node, node))

    def remove(self, name: str) -> None:
        """The real autoscaler taints a node first, so no lagging scheduler sends pods there."""
        self.removed += 1
        self.forget(name)
        self._cluster.remove_node(name)
        self._nodes.remove_node(name, "evicted")

    def forget(self, name: str) -> None:
        self.of_node.pop(name).members.remove(name)
        self.upcoming.pop(name, None)
