"""What happens when a Queue or a PriorityClass is created, edited or deleted."""

from dataclasses import dataclass

from msgspec.structs import replace

from wattif.admission.cache.workloads import WorkloadCache
from wattif.admission.pending.queue import PendingQueue
from wattif.admission.queues.class_recreation import ClassRecreation
from wattif.admission.queues.tree import QueueTree
from wattif.api.objects import PriorityClass
from wattif.api.queue import Queue
from wattif.cache.cluster import Cluster


@dataclass(eq=False)
class QueueTracker:
    cluster: Cluster
    queues: QueueTree
    priority_classes: ClassRecreation
    workloads: WorkloadCache
    pending: PendingQueue

    def put(self, spec: Queue, now: float) -> None:
        """New limits apply to the next admission. A lower capability evicts nothing."""
        if self.queues.put(spec, now):
            self.cluster.put(replace(spec, ledger=None))
            self.priority_classes.queues_changed()
            self._reconsider_all()

    def delete(self, spec: Queue, now: float) -> None:
        """Deleting a Queue evicts nothing and deletes nothing else.

        - Its admitted pods run on. The queue's `deserved` has gone, so others may reclaim their room.
        - Its waiting workloads wait on, with the reason QueueMissing, until a Queue has the name again.
          Those of the queue `default` carry on with no limits, since that one needs no object.
        - Its children become roots of the tree.
        - Its usage and penalty went with the ledger in its status, so a new Queue of that name starts at 0.
        - If the penalty had lowered its PriorityClass, the next cycle has the class restored.
        """
        current = self.cluster.objects(Queue).get(spec.key)
        if current is None or current.uid != spec.uid:
            return
        self.cluster.delete(Queue, spec.key)
        self.queues.delete(spec.name, now)
        self._forget_unused_queues()
        self.priority_classes.queues_changed()
        self._reconsider_all()

    def put_class(self, item: PriorityClass) -> None:
        self.cluster.put(item)
        if self.priority_classes.put(item):
            self._reconsider_all()

    def delete_class(self, item: PriorityClass) -> None:
        self.cluster.delete(PriorityClass, item.key)
        self.priority_classes.delete(item.name)

    def _forget_unused_queues(self) -> None:
        """A deleted queue's state lasts while a pod or PodGroup names it, and until the next deletion."""
        in_use = {workload.queue for workload in self.workloads.by_serial.values()}
        in_use.update(member.counted_in for member in self.workloads.members.values() if member.counted_in)
        self.queues.forget_unused(in_use)

    def _reconsider_all(self) -> None:
        self.pending.changed = True
        self.workloads.mark_all_changed()
