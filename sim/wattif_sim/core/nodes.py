"""The nodes as they really are. The scheduler's copy follows after the control plane's delays."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from wattif.api.node import Node
from wattif_sim.core.run import Outcome, Run
from wattif_sim.core.scenario import NodeGroup

if TYPE_CHECKING:
    from wattif_sim.engine import Engine


class SimulatedNodes:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self.ready = {node.name: node for node in engine.scenario.nodes}
        """The nodes that can run pods."""
        self.groups: dict[str, NodeGroup] = {}
        """The group of each node that has one."""
        for group in engine.scenario.node_groups:
            for number in range(1, group.count + 1):
                node = group.node(number)
                self.ready[node.name], self.groups[node.name] = node, group
        self.overfills = 0
        """How many pods named a node that had no room for them."""
        self.on_power: list[Callable[[Node, bool], object]] = []
        """Called when a node starts to boot or changes, with True, and when it goes, with False."""
        self.on_known: list[Callable[[str], object]] = []
        """Called with a node's name once the control plane knows that it came, changed or went."""

    def power(self, node: Node, on: bool) -> None:
        for hook in self.on_power:
            hook(node, on)

    def set_node(self, node: Node) -> None:
        """Adds a node that has booted, or changes one."""
        engine, is_new = self._engine, node.name not in self.ready
        self.ready[node.name] = node
        self.power(node, True)
        engine.after(engine.timing.node_added_lag, partial(self._tell, node.name))
        if is_new:
            for uid in [uid for uid in engine.parked if engine.runs[uid].pod.node_name == node.name]:
                del engine.parked[uid]
                self.bind_pinned(engine.runs[uid])

    def bind_pinned(self, run: Run) -> None:
        """Binds a pod that names its node, for which no scheduler checks the room."""
        name = run.pod.node_name
        room, others = self.ready[name].allocatable, [each.pod.requests for each in self.runs_on(name)]
        self.overfills += any(
            amount and amount + sum(other.get(resource, 0) for other in others) > room.get(resource, 0)
            for resource, amount in run.pod.requests.items()
        )
        self._engine.bind(run, name)

    def remove_node(self, name: str, outcome: Outcome = "failed") -> None:
        """Removes a node, and stops its pods. A daemon has nowhere else to go, so it is deleted."""
        node = self.ready.pop(name)
        for run in self.runs_on(name):
            self._engine.stop(run, "deleted" if run.pod.owner_kind == "DaemonSet" else outcome)
        self.power(node, False)
        self._engine.after(self._engine.timing.node_removed_lag, partial(self._tell, name))

    def runs_on(self, name: str) -> list[Run]:
        """The runs that are bound to a node and haven't stopped."""
        runs = (self._engine.runs.get(pod.uid) for pod in self._engine.cluster.pods_on(name))
        return [run for run in runs if run is not None and run.node and not run.outcome]

    def _tell(self, name: str) -> None:
        if name in self.ready:
            self._engine.cluster.set_node(self.ready[name])
        else:
            self._engine.cluster.remove_node(name)
        for hook in self.on_known:
            hook(name)
