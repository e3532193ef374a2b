"""The pending queue: the workloads of every Queue that are ready to be admitted.

It is kept so that a cycle need not look at each of them. Workloads with the same pod sets form an
*equivalence class*, so one failed placement speaks for them all. Those of a class that also have the same
Queue and priority form a *subqueue*, in which their order never changes, so only its head competes.
"""

import math
from bisect import bisect_left, insort
from collections.abc import Hashable, Iterable, Iterator

from msgspec import Struct, field

from wattif.admission.cache.tally import tally
from wattif.admission.queues.state import QueueState
from wattif.admission.workload.pod_sets import Gang
from wattif.admission.workload.workload import Workload

MAX_REMEMBERED_CLASSES = 1024


class PendingEntry(Struct, order=True):
    """Sorts as workloads stand within a subqueue. `serial` is unique, so later fields are never compared."""

    plugin_ranks: tuple[float, ...]
    created: float
    name: str
    namespace: str
    serial: int
    workload: Workload
    subqueue: "Subqueue"
    has_estimate: bool


class EquivalenceClass(Struct, eq=False):
    key: Hashable
    gang: Gang
    """That of its first workload, which stands for them all."""
    subqueues: "dict[tuple[QueueState, int, bool], Subqueue]" = field(default_factory=dict)
    unfit_in: int = -1
    """The last `Inadmissible.generation` in which it did not fit."""
    reserve_after: float = -math.inf
    """No room could be found to hold for it, and none is looked for again before this time."""


class Subqueue(Struct, eq=False):
    queue: QueueState
    priority: int
    preempts: bool
    equivalents: EquivalenceClass
    gang: Gang
    """That of its equivalence class."""
    entries: list[PendingEntry] = field(default_factory=list)

    @property
    def head(self) -> Workload:
        return self.entries[0].workload


class PendingQueue:
    def __init__(self) -> None:
        self.entries: dict[Workload, PendingEntry] = {}
        self.equivalence_classes: dict[Hashable, EquivalenceClass] = {}
        self.by_queue: dict[QueueState, dict[Subqueue, None]] = {}
        self.changed = False
        """Whether a workload has joined or left since the last cycle, or another may now succeed."""
        self.priorities: dict[int, int] = {}
        """How many subqueues there are of each priority."""
        self.with_estimate = 0
        """How many workloads say how long they will run."""
        self.depending_on_pods = 0
        """How many classes care where other pods are."""
        self._remembered: dict[Hashable, EquivalenceClass] = {}
        """Classes outlive their last workload, so that what was learnt of them serves the next."""

    def subqueues(self) -> Iterator[Subqueue]:
        return (
            subqueue for each in self.equivalence_classes.values() for subqueue in each.subqueues.values()
        )

    def add(self, workload: Workload, plugin_ranks: tuple[float, ...]) -> None:
        subqueue = self._subqueue_for(workload)
        has_estimate = workload.expected_seconds is not None
        entry = self.entries[workload] = PendingEntry(
            plugin_ranks,
            workload.run.created,
            workload.name,
            workload.namespace,
            workload.serial,
            workload,
            subqueue,
            has_estimate,
        )
        insort(subqueue.entries, entry)
        self.with_estimate += has_estimate
        self.changed = True

    def remove(self, workload: Workload) -> None:
        entry = self.entries.pop(workload)
        subqueue = entry.subqueue
        del subqueue.entries[bisect_left(subqueue.entries, entry)]
        self.with_estimate -= entry.has_estimate
        self.changed = True
        if not subqueue.entries:
            self._drop(subqueue)

    def forget_queues(self, queues: Iterable[QueueState]) -> None:
        for queue in queues:
            self.by_queue.pop(queue, None)

    def _subqueue_for(self, workload: Workload) -> Subqueue:
        equivalents = self._class_of(workload.gang)
        key = workload.queue, workload.priority, workload.preempts
        subqueue = equivalents.subqueues.get(key)
        if subqueue is None:
            if not equivalents.subqueues:
                self.equivalence_classes[equivalents.key] = equivalents
                self.depending_on_pods += equivalents.gang.depends_on_pods
            subqueue = equivalents.subqueues[key] = Subqueue(*key, equivalents, equivalents.gang)
            self.by_queue.setdefault(workload.queue, {})[subqueue] = None
            tally(self.priorities, workload.priority, 1)
        return subqueue

    def _class_of(self, gang: Gang) -> EquivalenceClass:
        key = gang.key
        found = self.equivalence_classes.get(key) or self._remembered.get(key)
        if found is None:
            if len(self._remembered) >= MAX_REMEMBERED_CLASSES:
                self._remembered.clear()
            found = self._remembered[key] = EquivalenceClass(key, gang)
        return found

    def _drop(self, subqueue: Subqueue) -> None:
        equivalents = subqueue.equivalents
        del equivalents.subqueues[subqueue.queue, subqueue.priority, subqueue.preempts]
        del self.by_queue[subqueue.queue][subqueue]
        tally(self.priorities, subqueue.priority, -1)
        if not equivalents.subqueues:
            del self.equivalence_classes[equivalents.key]
            self.depending_on_pods -= equivalents.gang.depends_on_pods
