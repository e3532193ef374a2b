"""The order in which pending workloads get their turn.

1. The highest effective priority, which is the priority less the queue's penalty.
2. The lowest rank from the order plugins, if there are any: first the queue's, then the workload's.
3. The queue with the lowest fair share.
4. The oldest workload.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from heapq import heapify, heappop, heappush
from typing import Any

from wattif.admission.pending.plugins import PolicyPlugins
from wattif.admission.pending.queue import PendingEntry, Subqueue
from wattif.admission.queues.fair_share import FairShare
from wattif.admission.queues.state import QueueState
from wattif.admission.workload.workload import Workload

SortKey = tuple[Any, ...]
_HeadsByQueue = dict[QueueState, list[tuple[int, PendingEntry]]]
"""For each queue, a heap of its subqueues' heads, by priority and then as within a subqueue."""


class PendingOrder:
    def __init__(self, fair_share: FairShare, plugins: PolicyPlugins) -> None:
        self._fair_share = fair_share
        self._plugins = plugins

    def key(self, entry: PendingEntry, now: float) -> SortKey:
        """Lower goes first."""
        queue = entry.subqueue.queue
        return (
            -queue.penalty.effective_priority(entry.subqueue.priority, now),
            self._plugins.queue_ranks(queue, now) if self._plugins.has_orders else (),
            entry.plugin_ranks,
            self._fair_share.key(queue, now),
            entry,
        )

    def sorted(
        self,
        subqueues: Iterable[Subqueue],
        now: float,
        depth: int | None = None,
        longest_seconds: float | None = None,
    ) -> list[Workload]:
        """The first `depth` workloads of each subqueue as they stand now, less those that may run longer."""
        shared: dict[tuple[QueueState, int], SortKey] = {}
        keys = []
        for subqueue in subqueues:
            entries = subqueue.entries[:depth]
            if longest_seconds is not None:
                entries = [e for e in entries if (e.workload.expected_seconds or math.inf) <= longest_seconds]
                if not entries:
                    continue
            key = shared.get((subqueue.queue, subqueue.priority))
            if key is None:
                key = shared[subqueue.queue, subqueue.priority] = self.key(entries[0], now)
            priority, queue_ranks, _, share, _ = key
            keys += [(priority, queue_ranks, entry.plugin_ranks, share, entry) for entry in entries]
        keys.sort()
        return [key[-1].workload for key in keys]

    def turns(
        self, subqueues: list[Subqueue], wanted: Callable[[Subqueue], bool], now: float
    ) -> Iterator[Subqueue]:
        """Yields the subqueue whose head is next. An admission changes shares, so it sorts again after each.

        A subqueue comes up again only if its head has left, and only while it is `wanted`.
        """
        if len(subqueues) == 1:
            return _turns_of_one(subqueues[0], wanted)
        return self._turns_of_several(subqueues, wanted, now)

    def _turns_of_several(
        self, subqueues: list[Subqueue], wanted: Callable[[Subqueue], bool], now: float
    ) -> Iterator[Subqueue]:
        heads: _HeadsByQueue = {}
        for subqueue in subqueues:
            heads.setdefault(subqueue.queue, []).append((-subqueue.priority, subqueue.entries[0]))
        for heap in heads.values():
            heapify(heap)
        queues = self._rank_queues(heads, now)
        while queues:
            queue = heappop(queues)[1]
            heap = heads[queue]
            entry = heappop(heap)[1]
            subqueue, left = entry.subqueue, False
            if subqueue.entries and subqueue.entries[0] is entry and wanted(subqueue):
                yield subqueue
                left = not subqueue.entries or subqueue.entries[0] is not entry
            if subqueue.entries and subqueue.entries[0] is not entry:
                heappush(heap, (-subqueue.priority, subqueue.entries[0]))
            while heap and not wanted(heap[0][1].subqueue):
                heappop(heap)
            if not heap:
                del heads[queue]
            if left and len(queue.chain[-1].subtree) > 1:  # Its relatives' shares have changed too.
                queues = self._rank_queues(heads, now)
            elif heap:
                heappush(queues, (self.key(heap[0][1], now) if queues else (), queue))

    def _rank_queues(self, heads: _HeadsByQueue, now: float) -> list[tuple[SortKey, QueueState]]:
        """A heap of the queues by their first workloads. A queue that is alone needs no key."""
        if len(heads) == 1:
            return [((), next(iter(heads)))]
        queues = [(self.key(heap[0][1], now), queue) for queue, heap in heads.items()]
        heapify(queues)
        return queues


def _turns_of_one(subqueue: Subqueue, wanted: Callable[[Subqueue], bool]) -> Iterator[Subqueue]:
    """The usual case, which needs no sorting."""
    last = None
    while subqueue.entries and subqueue.entries[0] is not last and wanted(subqueue):
        last = subqueue.entries[0]
        yield subqueue
