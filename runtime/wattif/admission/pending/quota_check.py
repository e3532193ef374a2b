"""Whether a pending workload's queue has the quota for it, once quota is kept for those that starve."""

from dataclasses import dataclass
from typing import NamedTuple

from wattif.admission.pending.order import PendingOrder
from wattif.admission.pending.queue import PendingEntry, PendingQueue
from wattif.admission.placement.placer import Placer
from wattif.admission.queues.quota import ever_within_capabilities, over_capability
from wattif.admission.queues.state import QueueState
from wattif.admission.queues.tree import QueueTree
from wattif.admission.workload.workload import Workload


class Excess(NamedTuple):
    queue: QueueState
    """The workload's queue, or the ancestor whose capability it would pass."""
    resource: str
    kept_for: Workload | None = None
    """Set if it would fit, but for the quota kept for this starving workload."""


@dataclass(eq=False)
class QuotaCheck:
    queues: QueueTree
    pending: PendingQueue
    order: PendingOrder
    placer: Placer

    def excess(self, entry: PendingEntry, now: float) -> Excess | None:
        """The capability that keeps the workload out, if any does."""
        wanted = entry.subqueue.gang.quota
        for queue in entry.subqueue.queue.chain:
            if queue.spec.capability:
                if resource := over_capability(queue, wanted):
                    return Excess(queue, resource)
                starving = self._starving_ahead(queue, entry, now)
                if starving and (resource := over_capability(queue, wanted, starving.gang.quota)):
                    return Excess(queue, resource, starving)
        return None

    def _starving_ahead(self, capped: QueueState, entry: PendingEntry, now: float) -> Workload | None:
        """A larger workload under this capability that has waited too long.

        Without quota kept for it, a stream of small ones could keep the queue just too full for it for ever.
        """
        larger = [
            other
            for queue in capped.subtree
            for other in self.pending.by_queue.get(queue, ())
            if other.head.starves_at <= now
            and (other.head.reservation is not None or over_capability(capped, other.gang.quota))
            and not entry.subqueue.gang.covers(other.gang)
            and ever_within_capabilities(queue, other.gang.quota)
            and self.queues.closure(queue, now) is None
            and self.placer.could_ever_fit(other.gang)
        ]
        if not larger:
            return None
        first, key = self.order.sorted(larger, now, 1)[0], self.order.key
        ahead = first.reservation is not None or key(self.pending.entries[first], now) < key(entry, now)
        return first if ahead and first.priority >= entry.workload.priority else None
