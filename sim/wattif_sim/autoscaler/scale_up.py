"""Works out which nodes to add for the unschedulable pods, by placing copies of them on made-up nodes.

That changes the scheduler's cache, so call it inside `Cluster.trial()`, which undoes the changes.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from random import Random

from wattif.api.node import Node
from wattif.api.pod import Pod, PodShape
from wattif.api.resources import CPU, MEMORY
from wattif.cache.cluster import Cluster
from wattif.framework.runtime import Framework
from wattif_sim.autoscaler.pools import Pool, Pools
from wattif_sim.core.run import Run
from wattif_sim.core.scenario import AutoscalerSettings

PodCounts = dict[PodShape, int]
"""How many pods of each shape need room."""
DaemonPods = Callable[[Node], Iterable[Pod]]


@dataclass
class Option:
    """What one group could do for the waiting pods."""

    pool: Pool
    nodes: list[Node]
    placed: list[tuple[PodShape, str]]

    def waste(self) -> float:
        """The unused share of the new nodes' CPU, plus that of their memory."""
        unused = 0.0
        for resource in (CPU, MEMORY):
            if room := len(self.nodes) * self.pool.group.template.allocatable.get(resource, 0):
                unused += 1 - sum(shape.requests.get(resource, 0) for shape, _ in self.placed) / room
        return unused


class ScaleUp:
    def __init__(
        self,
        cluster: Cluster,
        frameworks: Mapping[str, Framework],
        pools: Pools,
        daemon_pods: DaemonPods,
        settings: AutoscalerSettings,
        seed: int,
    ) -> None:
        self._frameworks = frameworks
        self._cluster = cluster
        self._pools = pools
        self._daemon_pods = daemon_pods
        self._settings = settings
        self._random = Random(seed)
        self._serial = count()
        ranks = {name: rank for rank, name in enumerate(self._settings.priorities)}
        self._by_priority = sorted(pools.all, key=lambda pool: ranks.get(pool.group.name, len(ranks)))

    def use_present_room(self, runs: Iterable[Run]) -> tuple[PodCounts, set[str]]:
        """Puts pods on the nodes that exist or boot. Returns the pods left over, and the nodes used.

        The members of a gang that doesn't fit whole take their room here, so only the rest get nodes.
        """
        cluster = self._cluster
        demand: PodCounts = {}
        for run in runs:
            demand[run.pod.shape] = demand.get(run.pod.shape, 0) + 1 + run.behind
            if run.queued:
                cluster.release(run.pod.uid)
        used: set[str] = set()
        if demand:
            for node in self._pools.upcoming.values():
                self._add(node)
        for shape in demand:
            framework = self._frameworks[shape.scheduler_name]
            while demand[shape] and (feasible := framework.feasible(pod := self._placeholder(shape))).any():
                name = cluster.names[feasible.argmax()]
                cluster.place(pod, name)
                used.add(name)
                demand[shape] -= 1
        return {shape: pods for shape, pods in demand.items() if pods}, used

    def options(self, demand: PodCounts) -> Iterator[Option]:
        """The expander's choices, one after another, until no group can help. Boot each as it comes."""
        while demand and (option := self._choose(demand)):
            yield option
            for shape, _ in option.placed:
                demand[shape] -= 1
            demand = {shape: pods for shape, pods in demand.items() if pods}
            if demand:
                for node in option.nodes:
                    self._add(node)
                for shape, name in option.placed:
                    self._cluster.place(self._placeholder(shape), name)

    def _choose(self, demand: PodCounts) -> Option | None:
        expander = self._settings.expander
        pools = self._by_priority if expander == "priority" else self._pools.all
        estimates = (self._estimate(pool, demand) for pool in pools if self._pools.headroom(pool))
        options = (option for option in estimates if option.nodes)
        if expander == "priority":
            return next(options, None)
        if expander == "least-waste":
            return min(options, key=Option.waste, default=None)
        choices = list(options)
        return self._random.choice(choices) if choices else None

    def _estimate(self, pool: Pool, demand: PodCounts) -> Option:
        """The nodes that this group would add, packing the pods by first fit, largest first."""
        cluster, option, room = self._cluster, Option(pool, [], []), pool.group.template.allocatable
        spare = self._pools.next_nodes(pool)
        opened: list[Node] = []

        def size(shape: PodShape) -> float:
            return sum(amount / max(1, room.get(name, 0)) for name, amount in shape.requests.items())

        with cluster.trial():
            for shape in sorted(demand, key=size, reverse=True):
                framework, index, left = self._frameworks[shape.scheduler_name], 0, demand[shape]
                while left:
                    if index == len(opened):
                        # Where an empty node has just refused the pod, so would another.
                        if len(opened) > len(option.nodes) or (node := next(spare, None)) is None:
                            break
                        opened.append(node)
                        self._add(node)
                    pod, name = self._placeholder(shape), opened[index].name
                    if not framework.passes(pod, cluster.rows[name]):
                        index += 1
                        continue
                    cluster.place(pod, name)
                    option.placed.append((shape, name))
                    if index == len(option.nodes):
                        option.nodes.append(opened[index])
                    left -= 1
        return option

    def _add(self, node: Node) -> None:
        self._cluster.set_node(node)
        for pod in self._daemon_pods(node):
            if self._frameworks[""].passes(pod, self._cluster.rows[node.name]):
                self._cluster.place(self._placeholder(pod.shape), node.name)

    def _placeholder(self, shape: PodShape) -> Pod:
        uid = f"scale-up/{next(self._serial)}"
        return Pod(uid, uid, shape)
