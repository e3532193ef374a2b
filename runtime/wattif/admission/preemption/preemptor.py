"""Makes room for a workload by evicting others, but only where that is proved to make it fit."""

from dataclasses import dataclass

from wattif.admission.actions import Cause
from wattif.admission.cache.evictions import Evictions
from wattif.admission.cache.placed_shapes import PlacedShapes
from wattif.admission.cache.usage_by_priority import UsageByPriority
from wattif.admission.cache.workloads import WorkloadCache
from wattif.admission.placement.placer import Placer
from wattif.admission.preemption.candidates import Candidates, Victim
from wattif.admission.preemption.loop_guard import note_loss
from wattif.admission.preemption.reach import Reach, deserving_queues
from wattif.admission.preemption.victim_search import GangVictimSearch
from wattif.admission.queues.class_recreation import ClassRecreation
from wattif.admission.queues.state import QueueState
from wattif.admission.queues.tree import QueueTree
from wattif.admission.workload.pod_sets import Assignment, total_requests
from wattif.admission.workload.workload import Workload
from wattif.api.resources import Amounts


@dataclass(eq=False)
class Preemptor:
    placer: Placer
    queues: QueueTree
    priority_classes: ClassRecreation
    workloads: WorkloadCache
    usage_by_priority: UsageByPriority
    evictions: Evictions

    def reach(self, queue: QueueState, priority: int, requests: Amounts) -> Reach | None:
        """What such a workload could evict at the most, or None if no one. Call it outside any trial."""
        cluster = self.placer.cluster
        if not (
            any(priority > each for each in self.workloads.admitted_priorities)
            or any(priority > shape.priority for shape in cluster.index(PlacedShapes).plain)
            or deserving_queues(queue, requests)
        ):
            return None
        self.usage_by_priority.refresh(self.evictions.deadlines)
        reach = Reach(cluster, self.usage_by_priority, queue, priority, requests)
        return reach if reach.running else None

    def make_room(self, workload: Workload, released: list[str], now: float) -> Assignment | None:
        """Evicts victims, and gives the nodes on which the workload fits once they have left.

        It may also use the room held for the pods in `released`. None means that no one was evicted.
        """
        found = self._find_victims(workload, released, now)
        if found is None:
            return None
        assignment, victims = found
        for victim in victims:
            if not victim.leaving:
                self._evict(victim, workload, now)
        return assignment

    def _find_victims(
        self, workload: Workload, released: list[str], now: float
    ) -> tuple[Assignment, list[Victim]] | None:
        """Two quick bounds come first, as most searches would fail."""
        gang, capacity = workload.gang, self.placer.capacity
        held = capacity.held_except(released)
        reach = self.reach(workload.queue, workload.priority, gang.requests)
        if reach is None or not capacity.might_fit_beside(gang, reach.requested, held):
            return None
        candidates = Candidates(workload, self.placer.cluster, self.workloads, now)
        candidates.gather(self.evictions, self.priority_classes.originals, self.queues.any_deserved)
        freed = {
            node: total_requests([pod for _, pods in victims for pod in pods])
            for node, victims in candidates.on_node.items()
        }
        if not (freed and capacity.might_fit_beside(gang, capacity.requested_after(freed), held)):
            return None
        return GangVictimSearch(self.placer, candidates).run(gang, released)

    def _evict(self, victim: Victim, winner: Workload, now: float) -> None:
        if victim.outranked:
            cause, message = Cause.PREEMPTED, f"preempted by {winner.title}, which has a higher priority"
        else:
            cause = Cause.RECLAIMED
            message = f"reclaimed for {winner.title}, as queue {winner.queue.name} has less than it deserves"
        if victim.queued is None:
            self.evictions.evict_pods([pod for pod, _ in victim.pods], cause, message, now)
            return
        workload = victim.queued[0]
        if not victim.outranked:
            note_loss(workload, workload.admitted_members, now)
        self.evictions.evict_workload(workload, cause, message, now)
