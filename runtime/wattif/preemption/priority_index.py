"""Indexes of the placed pods by priority, which rule out most nodes before any victim is tried."""

from collections.abc import Mapping

import numpy as np

from wattif.api.pod import Pod
from wattif.api.resources import PODS
from wattif.cache.cluster import Cluster
from wattif.cache.tables import Ints
from wattif.framework.interface import Mask

_MAX_AMOUNT = 2**46
"""A pod can be bound whatever it requests. It counts as at most this, and its node is never ruled out."""


def has_lower_priority(cluster: Cluster, priority: int) -> bool:
    return min(cluster.index(_Priorities).pods, default=priority) < priority


def could_free(cluster: Cluster, priority: int, wanted: Mapping[str, int]) -> Mask:
    """The rows that have pods below `priority`, and that would have `wanted` free without them."""
    lower = [usage for level, usage in cluster.index(_UsageByPriority).usage.items() if level < priority]

    def freed(resource: str) -> Ints:
        return sum(
            (usage[resource] for usage in lower if resource in usage), np.zeros(len(cluster.nodes), int)
        )

    mask = freed(PODS) > 0
    for resource, amount in wanted.items():
        column = cluster.tables.column(resource)
        requested, most = cluster.tables.requested[column], freed(resource)
        mask &= (cluster.tables.allocatable[column] - requested + most >= amount) | (most >= _MAX_AMOUNT)
    return mask


class _Priorities:
    """Kept apart from `_UsageByPriority`, which a workload of one priority then never pays for."""

    def __init__(self, cluster: Cluster) -> None:
        self.pods: dict[int, int] = {}

    def update(self, pod: Pod, row: int, change: int) -> None:
        priority = pod.shape.priority
        if count := self.pods.get(priority, 0) + change:
            self.pods[priority] = count
        else:
            del self.pods[priority]


class _UsageByPriority(_Priorities):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.usage: dict[int, dict[str, Ints]] = {}
        self._tables = cluster.tables
        self._rows = len(cluster.nodes)

    def update(self, pod: Pod, row: int, change: int) -> None:
        super().update(pod, row, change)
        priority = pod.shape.priority
        if priority not in self.pods:
            del self.usage[priority]
            return
        usage = self.usage.setdefault(priority, {})
        for resource, amount in (*pod.shape.requests.items(), (PODS, 1)):
            if not self._tables.offers(resource):  # A node that offers it starts a new epoch, and index.
                continue
            if resource not in usage:
                usage[resource] = np.zeros(self._rows, np.int64)
            usage[resource][row] += change * min(amount, _MAX_AMOUNT)
