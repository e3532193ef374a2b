"""HeldRoom: keeps a pod off the room that admission holds for others. Every profile has it."""

from collections.abc import Sequence

import numpy as np

from wattif.kernel import kernel
from wattif.model.pod import Pod, PodShape
from wattif.model.resources import PODS
from wattif.nodes import Nodes
from wattif.plugin import FilterPlugin, Mask, Reads, Refusal
from wattif.tables import Ints, Tables


class HeldRoom(FilterPlugin):
    reads = Reads.USAGE

    def filters(self, pod: Pod, nodes: Nodes) -> bool:
        return nodes.cluster.has_held

    def filter(self, pod: Pod, nodes: Nodes) -> Mask:
        tables = nodes.cluster.tables
        demand = tables.demand(pod.shape, _demand)
        return _leaves_room(tables.allocatable, tables.requested, tables.held, nodes.rows, demand)

    def refusals(self, pod: Pod, nodes: Nodes) -> Sequence[Refusal]:
        return [Refusal(("node(s) had their room held for queued pods",), resolvable=True)] * len(nodes)


def _demand(shape: PodShape, tables: Tables) -> Ints:
    amounts = {**shape.requests, PODS: 1}
    return np.array([(tables.column(name), amount) for name, amount in amounts.items() if amount], np.int64)


@kernel
def _leaves_room(allocatable: Ints, requested: Ints, held: Ints, rows: Ints, demand: Ints) -> Mask:
    passed = np.ones(len(rows), np.bool_)
    for entry in range(len(demand)):
        column, amount = demand[entry, 0], demand[entry, 1]
        for index in range(len(rows)):
            row = rows[index]
            free = allocatable[column, row] - requested[column, row] - held[column, row]
            if held[column, row] and amount > free:
                passed[index] = False
    return passed
