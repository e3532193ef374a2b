"""The fewest and least important pods whose eviction lets a pod pass kube-scheduler's filters on one node."""

from collections.abc import Iterator, Mapping

import numpy as np

from wattif.cluster import Cluster
from wattif.evictable import could_free
from wattif.framework import Framework
from wattif.model.pod import Pod
from wattif.model.resources import PODS
from wattif.nodes import Nodes
from wattif.nominations import Nominations, in_tree_filters, passes_beside, supposing
from wattif.plugin import Reads
from wattif.plugins.node_resources_fit import NodeResourcesFit
from wattif.profile import Profile
from wattif.tables import Ints


class VictimSearch:
    """For one pod that fits nowhere, while the cluster stays as it is."""

    def __init__(self, framework: Framework, pod: Pod, nominations: Nominations) -> None:
        self._framework, self._pod, self._nominations = framework, pod, nominations
        filters = in_tree_filters(framework.cluster, framework.profile, pod)
        self._fixed = [plugin for plugin in filters if plugin.reads is Reads.NODE]
        self._filters = [plugin for plugin in filters if plugin.reads is not Reads.NODE]
        fits = [plugin for plugin in self._filters if isinstance(plugin, NodeResourcesFit)]
        self._wanted = fits[0].checked(pod.shape) if fits else {}
        self._room_decides = len(self._filters) == len(fits) == 1

    def rows(self) -> Ints:
        """The nodes where evictions might help."""
        framework, pod = self._framework, self._pod
        nodes = Nodes(
            framework.cluster, np.flatnonzero(could_free(framework.cluster, pod.priority, self._wanted))
        )
        for plugin in self._fixed:
            if len(nodes):
                nodes = Nodes(nodes.cluster, nodes.rows[framework.calls.filter(plugin, pod, nodes)])
        if self._room_decides:
            return nodes.rows
        refused = self._nominations.refusals(Profile("", tuple(self._filters)), pod, nodes)
        return np.array(sorted(row for row, refusal in refused.items() if refusal.resolvable), np.int64)

    def victims(self, row: int, lower: list[Pod]) -> list[Pod]:
        """Takes all of `lower` off the node, then puts back each in turn that leaves room for the pod."""
        cluster = self._framework.cluster
        rivals = self._nominations.rivals(self._pod, cluster.names[row])
        if self._room_decides:
            return list(_by_arithmetic(cluster, row, self._wanted, lower, rivals))
        return self._by_trial(row, lower, rivals)

    def _by_trial(self, row: int, lower: list[Pod], rivals: list[Pod]) -> list[Pod]:
        cluster, pod = self._framework.cluster, self._pod
        cases = [rivals, []] if rivals else [[]]

        def passes() -> bool:
            return all(passes_beside(cluster, self._filters, pod, row, others) for others in cases)

        victims = []
        with supposing(cluster, pod):
            for other in lower:
                cluster.remove(other.uid)
            if not passes():
                return []
            for other in lower:
                cluster.place(other, cluster.names[row])
                if not passes():
                    cluster.remove(other.uid)
                    victims.append(other)
        return victims


def _by_arithmetic(
    cluster: Cluster, row: int, wanted: Mapping[str, int], lower: list[Pod], rivals: list[Pod]
) -> Iterator[Pod]:
    """The fast path: what `_by_trial` finds where NodeResourcesFit is the only filter that pods affect."""
    tables = cluster.tables
    spare = {}
    for resource, amount in wanted.items():
        column = tables.column(resource)
        free = tables.allocatable.item(column, row) - tables.requested.item(column, row) - amount
        if resource == PODS:
            spare[resource] = free + len(lower) - len(rivals)
        else:
            freed = sum([other.shape.requests.get(resource, 0) for other in lower])
            spare[resource] = free + freed - sum([other.shape.requests.get(resource, 0) for other in rivals])
    if min(spare.values()) < 0:
        return
    slots = spare.pop(PODS)
    for other in lower:
        requests = other.shape.requests
        left = {resource: room - requests.get(resource, 0) for resource, room in spare.items()}
        if slots > 0 and min(left.values(), default=0) >= 0:
            spare, slots = left, slots - 1
        else:
            yield other
