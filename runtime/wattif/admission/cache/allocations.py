"""The one place where a member takes room on a node and quota in its queue, or gives them up."""

from collections import deque
from dataclasses import dataclass, field

from wattif.admission.actions import Outbox, Plan
from wattif.admission.cache.usage_by_priority import UsageByPriority
from wattif.admission.cache.workloads import WorkloadCache
from wattif.admission.queues.class_recreation import ClassRecreation
from wattif.admission.workload.state import BOUND, ENDED, PLANNED, WAITING
from wattif.admission.workload.workload import Member
from wattif.api.resources import Amounts
from wattif.cache.cluster import Cluster


@dataclass(eq=False)
class Allocations:
    cluster: Cluster
    workloads: WorkloadCache
    usage_by_priority: UsageByPriority
    priority_classes: ClassRecreation
    outbox: Outbox
    recent_binds: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=256))
    """For each of the latest pods to be bound, when it was planned and when it was bound."""

    def admit(self, member: Member, node: str, now: float) -> None:
        """Gives a waiting member its room at once, and asks for its pod to be sent there."""
        self.workloads.move(member, PLANNED)
        member.planned_at, member.ungated, member.failure = now, True, None
        self.take_room(member, node, now)
        plans = self.outbox.actions.plans
        plans.pop(member.pod.uid, None)  # Plans are carried out in the order of admission.
        plans[member.pod.uid] = Plan(member.pod, node, True, True)

    def withdraw(self, member: Member, now: float) -> None:
        """Takes back the admission of a member that isn't bound, so that it waits again."""
        self._give_up_room(member, now)
        self.workloads.move(member, WAITING)
        plans, pod = self.outbox.actions.plans, member.pod
        if pod.uid in plans and plans[pod.uid].admitted and pod.awaits_admission:
            member.ungated = False  # It was admitted in this very cycle, so its gate can stay.
        plans[pod.uid] = member.waiting_plan()

    def mark_bound(self, member: Member, now: float) -> None:
        if member.state is PLANNED:
            self.recent_binds.append((member.planned_at, now))
        self.workloads.move(member, BOUND)
        self.outbox.actions.plans.pop(member.pod.uid, None)

    def end(self, member: Member, now: float) -> None:
        self._give_up_room(member, now)
        self.workloads.move(member, ENDED)
        self.outbox.actions.plans.pop(member.pod.uid, None)

    def take_room(self, member: Member, node: str, now: float) -> None:
        """For a member that has room already, it moves that to `node` and renews the cluster's pod."""
        pod = member.pod
        if member.held_node:
            self.cluster.release(pod.uid)
            member.held_node = ""
        self.cluster.place(pod, node)
        member.node = node
        if member.counted_in is not None:
            return
        queue = member.counted_in = member.workload.queue
        if queue.use(pod.shape.requests, 1, now):
            self.priority_classes.penalty_changed(queue)

    def resize(self, member: Member, requests: Amounts, now: float) -> None:
        """Counts the new requests of a pod that was resized in place."""
        if member.counted_in is not None:
            member.counted_in.use(member.pod.shape.requests, -1, now)
            member.counted_in.use(requests, 1, now)

    def _give_up_room(self, member: Member, now: float) -> None:
        queue, pod = member.counted_in, member.pod
        if member.held_node:
            self.cluster.release(pod.uid)
            member.held_node = ""
        if queue is not None:
            member.counted_in = None
            self.cluster.remove(pod.uid)
            if queue.use(pod.shape.requests, -1, now):
                self.priority_classes.penalty_changed(queue)
