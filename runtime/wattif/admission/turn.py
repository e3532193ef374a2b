"""One workload's turn in a cycle: check that it may start, place it, or else preempt for it."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto

from wattif.admission.cache.allocations import Allocations
from wattif.admission.cache.reservations import Reservations
from wattif.admission.cache.workloads import WorkloadCache
from wattif.admission.lifecycle.reconciler import Reconciler
from wattif.admission.lifecycle.state_machine import StateMachine
from wattif.admission.pending.inadmissible import Inadmissible
from wattif.admission.pending.order import PendingOrder
from wattif.admission.pending.plugins import PolicyPlugins
from wattif.admission.pending.queue import PendingEntry, PendingQueue
from wattif.admission.pending.quota_check import QuotaCheck
from wattif.admission.placement.placer import Placer
from wattif.admission.preemption.loop_guard import note_loss
from wattif.admission.preemption.policy import may_displace
from wattif.admission.preemption.preemptor import Preemptor
from wattif.admission.queues.quota import within_capabilities
from wattif.admission.queues.tree import QueueTree
from wattif.admission.workload.pod_sets import Assignment
from wattif.admission.workload.state import WorkloadState
from wattif.admission.workload.workload import Workload
from wattif.api.resources import Amounts
from wattif.errors import PluginError

RECOVERY_POLL_SECONDS = 60


class TurnResult(Enum):
    WAITS = auto()
    ADMITTED = auto()
    REQUEUED = auto()
    """It was admitted, and has further members, with which it is back in the pending queue."""
    ROOM_FREED = auto()
    """Someone was evicted, or held room was let go. The workload itself may have been admitted, set aside,
    or left to wait for its victims."""


WAITS, ADMITTED, REQUEUED, ROOM_FREED = TurnResult


@dataclass(eq=False)
class Turns:
    placer: Placer
    queues: QueueTree
    workloads: WorkloadCache
    allocations: Allocations
    reservations: Reservations
    pending: PendingQueue
    order: PendingOrder
    inadmissible: Inadmissible
    quota: QuotaCheck
    plugins: PolicyPlugins
    preemptor: Preemptor
    states: StateMachine
    reconciler: Reconciler
    retry_at: float = math.inf
    """The soonest time at which a workload that had its turn could fare better, with no event."""
    _preemptors: set[Workload] = field(default_factory=set)
    """Those that have evicted in this cycle. Each may do so once, so that a cycle always ends."""

    def begin_cycle(self) -> None:
        self.retry_at = math.inf
        self._preemptors.clear()

    # The three kinds of turn

    def in_order(self, entry: PendingEntry, now: float) -> TurnResult:
        """The usual turn, of the workload that is next in the pending queue."""
        if (stopped := self._check(entry, now)) is not None:
            return stopped
        workload, subqueue, inadmissible = entry.workload, entry.subqueue, self.inadmissible
        may_evict, yielding = subqueue in inadmissible.may_evict, []
        if may_evict or subqueue.equivalents in inadmissible.may_use_held:
            yielding = [
                each for each in self.reservations.holders if self._yields(each, entry, may_evict, now)
            ]
        try:
            if workload.reservation or yielding or subqueue.equivalents.unfit_in != inadmissible.generation:
                result = self._place(workload, workload.held_uids, yielding, now)
                if result is not WAITS:
                    return result
            subqueue.equivalents.unfit_in = inadmissible.generation
            return self._preempt(entry, yielding, now) if may_evict else WAITS
        except PluginError as error:
            self.states.on_plugin_error(workload, error, now)
            return WAITS

    def on_held_room(self, workload: Workload, kept_quota: Amounts, held_uids: list[str], now: float) -> bool:
        """For a lost member's replacement, or a preemptor. Says whether it was admitted.

        These have waited their turn once, so they go ahead of all others, even of those that starve.
        """
        more = {
            name: max(0, amount - kept_quota.get(name, 0)) for name, amount in workload.gang.quota.items()
        }
        if not within_capabilities(workload.queue, more):
            return False
        try:
            return self._place(workload, held_uids, [*self.reservations.of_starving()], now) is not WAITS
        except PluginError as error:
            self.states.on_plugin_error(workload, error, now)
            return False

    def as_backfill(self, entry: PendingEntry, released: list[str], now: float) -> TurnResult:
        """For a short workload, which may use the room held for the pods in `released`."""
        if (stopped := self._check(entry, now)) is not None:
            return stopped
        try:
            return self._place(entry.workload, released, [], now)
        except PluginError as error:
            self.states.on_plugin_error(entry.workload, error, now)
            return WAITS

    # Check

    def _check(self, entry: PendingEntry, now: float) -> TurnResult | None:
        """None if its queue is open and has the quota, and no check plugin objects."""
        workload = entry.workload
        if workload.queue.limited:
            if (closure := self.queues.closure(workload.queue, now)) is not None:
                self.retry_at = min(self.retry_at, closure.until)
                return WAITS
            if self.quota.excess(entry, now) is not None:
                return WAITS
        if not self.plugins.has_checks or (wait := self.plugins.check(workload, now)) is None:
            return None
        held_room = workload.reservation is not None
        self.states.set_aside(workload, wait, now)
        return ROOM_FREED if held_room else WAITS

    # Place

    def _place(
        self, workload: Workload, released: list[str], yielding: list[Workload], now: float
    ) -> TurnResult:
        """Admits its gang if the placer finds nodes for it.

        It may use free room, and the room held for the pod UIDs in `released`. Failing that, it may also
        take the room held for the `yielding` workloads.
        """
        gang, displaced = workload.gang, False
        assignment = self.placer.place(gang, released)
        if assignment is None and workload.reservation is not None and len(gang.pods) > 1:
            held = {member.pod.uid: member.held_node for member in workload.ready}
            assignment = self.placer.place_as_held(gang, held)
        if assignment is None and yielding:
            assignment = self.placer.place(
                gang, released + [uid for each in yielding for uid in each.held_uids]
            )
            displaced = assignment is not None and self._displace(yielding, workload, assignment, now)
        if assignment is None:
            return WAITS
        held_room = workload.reservation is not None or bool(workload.lost)
        if held_room:
            self.reservations.cancel(workload)
            self.reservations.release_lost(workload)
        self._admit(workload, assignment, now)
        if held_room or displaced:
            return ROOM_FREED
        return REQUEUED if workload in self.pending.entries else ADMITTED

    def _admit(self, workload: Workload, assignment: Assignment, now: float) -> None:
        if not (workload.planned or workload.bound):
            workload.admitted_at = now
        for member in workload.ready:
            self.allocations.admit(member, assignment[member.pod.uid], now)
        self.reconciler.reconcile_changed(now)

    def _yields(self, holder: Workload, entry: PendingEntry, may_evict: bool, now: float) -> bool:
        """Held room yields to a workload that could evict its holder, or that is no smaller and ahead."""
        if holder is entry.workload:
            return False
        if may_evict and may_displace(entry.workload, holder, now):
            return True
        theirs = self.pending.entries.get(holder)
        return (
            theirs is not None
            and entry.subqueue.gang.covers(theirs.subqueue.gang)
            and self.order.key(entry, now) < self.order.key(theirs, now)
        )

    def _displace(
        self, holders: list[Workload], winner: Workload, assignment: Assignment, now: float
    ) -> bool:
        """Ends each reservation that has a node which the winner takes, and says whether there was any."""
        displaced = False
        for holder in holders:
            reservation = holder.reservation
            if reservation is not None and not reservation.nodes.isdisjoint(assignment.values()):
                if (
                    reservation.preemptor_quota
                    and holder.priority >= winner.priority
                    and self.queues.any_deserved
                ):
                    note_loss(holder, reservation.members, now)
                self.reservations.cancel(holder)
                self.workloads.mark_changed([holder])
                displaced = True
        return displaced

    # Preempt

    def _preempt(self, entry: PendingEntry, yielding: list[Workload], now: float) -> TurnResult:
        """Evicts for the workload, and holds the room until its victims have left."""
        workload, assignment = entry.workload, None
        if workload not in self._preemptors and self.placer.could_ever_fit(entry.subqueue.gang):
            released = [uid for each in (workload, *yielding) for uid in each.held_uids]
            assignment = self.preemptor.make_room(workload, released, now)
        if assignment is None:
            penalty = workload.queue.penalty
            if penalty.reaches(penalty.points(now) - 0.5, now) < math.inf:
                # Its penalty is wearing off, so it may come to outrank someone.
                self.retry_at = min(self.retry_at, now + RECOVERY_POLL_SECONDS)
            return WAITS
        self._preemptors.add(workload)
        self._displace(yielding, workload, assignment, now)
        self.reservations.cancel(workload)
        self.reservations.reserve_for_preemptor(workload, assignment, now)
        self.states.enter(workload, WorkloadState.PREEMPTING, workload.reconcile_at)
        self.reconciler.reconcile_changed(now)
        return ROOM_FREED
