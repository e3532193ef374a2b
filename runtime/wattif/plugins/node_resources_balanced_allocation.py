"""NodeResourcesBalancedAllocation: prefers nodes whose resources would be equally full."""

import math

import numpy as np
from msgspec import Struct

from wattif.kernel import kernel
from wattif.model.pod import Pod, PodShape
from wattif.nodes import Nodes
from wattif.plugin import MAX_SCORE, Reads, ScorePlugin, Scores
from wattif.plugins.resource_weights import ResourceWeight, scored_resources
from wattif.tables import Ints, Tables


class NodeResourcesBalancedAllocation(ScorePlugin):
    reads = Reads.USAGE
    in_tree = True

    class Args(Struct, frozen=True, forbid_unknown_fields=True):
        resources: tuple[ResourceWeight, ...] | None = None

        def __post_init__(self) -> None:
            resources = self.resources or ()
            if any(resource.weight > 1 for resource in resources):
                raise ValueError("each resource's weight must be 1")
            if len({resource.name for resource in resources}) < len(resources):
                raise ValueError("a resource is listed twice")

    def scores(self, pod: Pod, nodes: Nodes) -> bool:
        return any(
            pod.requests.get(item.name) for item in scored_resources(self.args.resources, pod.requests)
        )

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        tables = nodes.cluster.tables
        demand = tables.demand(pod.shape, self._demand)
        after = _balance(tables.allocatable, tables.requested, nodes.rows, demand)
        if self.kube_minor < 36:
            return after
        before = _balance(tables.allocatable, tables.requested, nodes.rows, demand * (1, 0))
        return 50 + (50 + after - before) // 2

    def _demand(self, shape: PodShape, tables: Tables) -> Ints:
        names = [resource.name for resource in scored_resources(self.args.resources, shape.requests)]
        demand = [(tables.column(name), shape.requests.get(name, 0)) for name in names]
        return np.array(demand, np.int64).reshape(-1, 2)


@kernel
def _balance(allocatable: Ints, requested: Ints, rows: Ints, demand: Ints) -> Ints:
    """The float operations come in kube-scheduler's order, so that truncation agrees."""
    scores = np.empty(len(rows), np.int64)
    shares = np.empty(len(demand))
    for index in range(len(rows)):
        row = np.uint64(rows[index])
        count, total = 0, 0.0
        for entry in range(len(demand)):
            column = np.uint64(demand[entry, 0])
            room = allocatable[column, row]
            if room > 0:
                shares[count] = min(1.0, (requested[column, row] + demand[entry, 1]) / room)
                total += shares[count]
                count += 1
        deviation = 0.0
        if count == 2:
            deviation = abs((shares[0] - shares[1]) / 2)
        elif count > 2:
            mean, squares = total / count, 0.0
            for entry in range(count):
                squares += (shares[entry] - mean) * (shares[entry] - mean)
            deviation = math.sqrt(squares / count)
        scores[index] = int((1 - deviation) * MAX_SCORE)
    return scores
