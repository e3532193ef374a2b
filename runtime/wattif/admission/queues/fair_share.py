"""Dominant resource fairness over time: the queue that has lately used least, for its weight, goes first."""

from wattif.admission.interface import Standing
from wattif.admission.queues.state import QueueState
from wattif.admission.queues.tree import QueueTree
from wattif.api.frozen import FrozenMap
from wattif.api.resources import add_amounts
from wattif.cache.cluster import Cluster

AHEAD_SECONDS = 60
"""Present use counts as if it had already lasted this much longer, so an admission is felt at once."""


class FairShare:
    def __init__(self, cluster: Cluster, queues: QueueTree) -> None:
        self._cluster = cluster
        self._queues = queues
        self._allocatable: dict[str, int] = {}
        self._epoch = -1

    def key(self, queue: QueueState, now: float) -> tuple[float, ...]:
        """Share over weight at each level from the root down, so siblings compete within their parent."""
        known = queue.fair_share_key
        if known is not None and known[0] == now:
            return known[1]
        key = []
        for each in queue.chain[::-1]:
            key.append(self._share(each.subtree, now, AHEAD_SECONDS) / each.spec.weight)
        if len(queue.subtree) > 1:  # A parent's own workloads compete as one more child.
            key.append(self._share([queue], now, AHEAD_SECONDS))
        while key and not key[-1]:  # Unused queues tie, however deep they are.
            key.pop()
        queue.fair_share_key = now, tuple(key)
        return queue.fair_share_key[1]

    def forget_keys(self) -> None:
        """The nodes may have changed, and shares with them, though no time has passed."""
        for queue in self._queues.by_name.values():
            queue.fair_share_key = None

    def standing(self, queue: QueueState, now: float) -> Standing:
        allocated: dict[str, int] = {}
        for each in queue.subtree:
            add_amounts(allocated, each.usage.requested)
        in_use = FrozenMap({resource: amount for resource, amount in allocated.items() if amount})
        return Standing(queue.spec, in_use, self._share(queue.subtree, now), queue.penalty.points(now))

    def _share(self, queues: list[QueueState], now: float, ahead_seconds: float = 0) -> float:
        """The largest part of any one resource that these queues use together, as a decayed mean."""
        usage = queues[0].usage.mean(now, ahead_seconds)
        for queue in queues[1:]:
            for resource, mean in queue.usage.mean(now, ahead_seconds).items():
                usage[resource] = usage.get(resource, 0) + mean
        if self._epoch != self._cluster.epoch:
            self._sum_allocatable()
        allocatable, share = self._allocatable, 0.0
        for resource, mean in usage.items():
            if resource in allocatable and mean > share * allocatable[resource]:
                share = mean / allocatable[resource]
        return share

    def _sum_allocatable(self) -> None:
        self._epoch, self._allocatable = self._cluster.epoch, {}
        for node in self._cluster.nodes:
            for resource, amount in node.allocatable.items():
                if amount:
                    self._allocatable[resource] = self._allocatable.get(resource, 0) + amount
