"""Adds, changes and removes nodes at the times that a scenario's node events give."""

from collections import Counter, deque
from collections.abc import Iterable

from msgspec.structs import replace

from wattif.api.frozen import FrozenMap
from wattif.api.node import Node
from wattif_sim.core.clock import Clock
from wattif_sim.core.nodes import SimulatedNodes
from wattif_sim.core.scenario import NodeEvent


class NodeEvents:
    def __init__(self, clock: Clock, nodes: SimulatedNodes, events: Iterable[NodeEvent]) -> None:
        self._clock = clock
        self._nodes = nodes
        self.upcoming = deque(events)
        self.left_out: Counter[str] = Counter()
        self._await_next()

    def _await_next(self) -> None:
        clock = self._clock
        if self.upcoming:
            # The second timer puts the events after the pods that end at the same time.
            clock.at(self.upcoming[0].time, lambda: clock.at(clock.now, self._play))

    def _play(self) -> None:
        nodes = self._nodes
        while self.upcoming and self.upcoming[0].time <= self._clock.now:
            event = self.upcoming.popleft()
            if event.node is not None:
                nodes.set_node(event.node)
            elif event.name not in nodes.ready:
                self.left_out["event for a node that wasn't up at the time"] += 1
            elif event.action in ("remove", "fail"):
                nodes.remove_node(event.name, "evicted" if event.action == "remove" else "failed")
            else:
                nodes.set_node(_changed(nodes.ready[event.name], event))
        self._await_next()


def _changed(node: Node, event: NodeEvent) -> Node:
    if event.action == "label":
        labels = {key: value for key, value in {**node.labels, **event.labels}.items() if value is not None}
        return replace(node, labels=FrozenMap(labels))
    if event.action in ("taint", "untaint"):
        named = {(taint.key, taint.effect) for taint in event.taints}
        if event.action == "untaint":
            # An effect that the node doesn't have under that key stands for any.
            present = {(taint.key, taint.effect) for taint in node.taints}
            loose = {key for key, _ in named - present}
            named |= {pair for pair in present if pair[0] in loose}
        kept = tuple(taint for taint in node.taints if (taint.key, taint.effect) not in named)
        return replace(node, taints=kept + event.taints if event.action == "taint" else kept)
    return replace(node, unschedulable=event.action == "cordon")
