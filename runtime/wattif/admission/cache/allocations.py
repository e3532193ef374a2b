"""The one place where a member takes room on a node and quota in its queue, or gives them up."""

from collections import deque
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field

from wattif.admission.actions import Outbox, Plan
from wattif.admission.cache.min_run_times import MinRunTimes
from wattif.admission.cache.usage_by_priority import UsageByPriority
from wattif.admission.cache.workloads import WorkloadCache
from wattif.admission.queues.card_use import ExtraCards, extra_cards
from wattif.admission.queues.class_recreation import ClassRecreation
from wattif.admission.queues.flavors import NodeFlavor
from wattif.admission.queues.state import QueueState
from wattif.admission.workload.state import BOUND, ENDED, PLANNED, WAITING
from wattif.admission.workload.workload import Member
from wattif.api.resources import Amounts
from wattif.cache.cluster import Cluster
from wattif.references import Referrers


@dataclass(eq=False)
class Allocations:
    cluster: Cluster
    workloads: WorkloadCache
    usage_by_priority: UsageByPriority
    priority_classes: ClassRecreation
    referrers: Referrers
    outbox: Outbox
    recent_binds: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=256))
    """For each of the latest pods to be bound, when it was planned and when it was bound."""
    on_bind: Callable[[str], object] | None = None
    min_run_times: MinRunTimes = field(init=False)

    def __post_init__(self) -> None:
        self.min_run_times = MinRunTimes(self.usage_by_priority)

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
        member.pod = self.referrers.resolve(member.pod)
        plans, pod = self.outbox.actions.plans, member.pod
        if pod.uid in plans and plans[pod.uid].admitted and pod.awaits_admission:
            member.ungated = False  # It was admitted in this very cycle, so its gate can stay.
        plans[pod.uid] = member.waiting_plan()

    def mark_bound(self, member: Member, now: float) -> None:
        if member.state is PLANNED:
            self.recent_binds.append((member.planned_at, now))
        self.workloads.move(member, BOUND)
        if self.on_bind is not None:
            self.on_bind(member.node)
        if member.workload.queue.flavors is not None:
            self.follow_flavor(member)
        if member.workload.queue.min_run_seconds:
            self.min_run_times.note_changes([member.workload])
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
        if (queue := member.counted_in) is None:
            if (counts := pod.shape.claim_counts) is not None and counts.depends_on_place:
                pod = member.pod = self.referrers.resolve(pod)
                self.cluster.place(pod, node)
            queue = member.counted_in = member.workload.queue
            if queue.use(pod.shape.requests, 1, now):
                self.priority_classes.penalty_changed(queue)
        if queue.flavors is not None:
            self.follow_flavor(member)
        if self.cluster.irregular_cards or member.extra_cards:
            self._follow_cards(member, pod.shape.requests, now)

    def follow_cards(self, names: Iterable[str], now: float) -> None:
        """These nodes may be new, or have had their cards cut up anew."""
        for name in sorted(names):
            for uid in sorted(pod.uid for pod in self.cluster.pods_on(name)):
                if (member := self.workloads.members.get(uid)) is not None:
                    self._follow_cards(member, member.pod.shape.requests, now)

    def _follow_cards(self, member: Member, requests: Amounts, now: float) -> None:
        """If its node has gone, a member's cards stay what they were."""
        if self.cluster.node(member.node) is not None:
            self._count_cards(
                member, extra_cards(requests, self.cluster.irregular_cards.get(member.node)), now
            )

    def _count_cards(self, member: Member, extra: ExtraCards | None, now: float) -> None:
        if (queue := member.counted_in) is not None and extra != member.extra_cards:
            for each, change in ((member.extra_cards, -1), (extra, 1)):
                if each is not None and queue.use_cards(each, change, now):
                    self.priority_classes.penalty_changed(queue)
            member.extra_cards = extra

    def follow_flavor(self, member: Member) -> None:
        """Counts a member that takes room against the flavor that its node has now.

        If the node has gone, it keeps the flavor that it had.
        """
        table = member.counted_in.flavors if member.counted_in else None
        flavor = None if table is None else table.on(self.cluster, member.node)
        if flavor is not member.flavor and (flavor or (member.flavor and member.flavor.table is not table)):
            self._count_in(member, flavor)
            self.usage_by_priority.note_change(member.pod.uid)
            self.workloads.mark_changed([member.workload])

    def follow_queues(self, edited: Container[QueueState]) -> None:
        """Their flavors or their `minRunTime` have changed."""
        for member in self.workloads.members.values():
            if member.counted_in in edited:
                self.follow_flavor(member)
                self.min_run_times.note_changes([member.workload])

    def follow_nodes(self, names: Iterable[str]) -> None:
        """They may have new labels. A member that is only planned keeps its flavor, and is planned again."""
        for uid in sorted(pod.uid for name in names for pod in self.cluster.pods_on(name)):
            member = self.workloads.members.get(uid)
            if member is not None and (member.state is not PLANNED or member.flavor is None):
                self.follow_flavor(member)

    def _count_in(self, member: Member, flavor: NodeFlavor | None) -> None:
        if (queue := member.counted_in) is not None:
            for each, change in ((member.flavor, -1), (flavor, 1)):
                if each is not None:
                    queue.reserve(each.usage(member.pod.shape.requests), change)
        member.flavor = flavor

    def resize(self, member: Member, requests: Amounts, now: float) -> None:
        """Counts the new requests of a pod that was resized in place."""
        if member.counted_in is not None:
            member.counted_in.use(member.pod.shape.requests, -1, now)
            member.counted_in.use(requests, 1, now)
            self._follow_cards(member, requests, now)
            if member.flavor is not None:
                member.counted_in.reserve(member.flavor.usage(member.pod.shape.requests), -1)
                member.counted_in.reserve(member.flavor.usage(requests), 1)

    def _give_up_room(self, member: Member, now: float) -> None:
        queue, pod = member.counted_in, member.pod
        if member.held_node:
            self.cluster.release(pod.uid)
            member.held_node = ""
        if queue is not None:
            if member.flavor is not None:
                self._count_in(member, None)
            if member.extra_cards is not None:
                self._count_cards(member, None, now)
            member.counted_in = None
            self.cluster.remove(pod.uid)
            if queue.use(pod.shape.requests, -1, now):
                self.priority_classes.penalty_changed(queue)
