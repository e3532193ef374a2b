"""The one place where an eviction is asked for, and remembered until its pod begins to terminate."""

import math
from dataclasses import dataclass, field

from wattif.admission.actions import Cause, Eviction, Outbox
from wattif.admission.cache.allocations import Allocations
from wattif.admission.cache.workloads import WorkloadCache
from wattif.admission.workload.state import MemberState
from wattif.admission.workload.workload import Workload
from wattif.api.pod import Pod

EVICTION_SECONDS = 60
"""An eviction that has not begun after this long was refused, as by a disruption budget."""


@dataclass(eq=False)
class Evictions:
    workloads: WorkloadCache
    allocations: Allocations
    outbox: Outbox
    deadlines: dict[str, float] = field(default_factory=dict)
    """By UID, the pods that were told to go and have not begun to, with when to give up on that."""

    @property
    def wake_at(self) -> float:
        return next(iter(self.deadlines.values())) if self.deadlines else math.inf

    def is_leaving(self, pod: Pod) -> bool:
        return pod.terminating or pod.uid in self.deadlines

    def evict_workload(self, workload: Workload, cause: Cause, message: str, now: float) -> None:
        """A gang goes whole: its bound members are evicted, and its planned ones wait again."""
        for member in list(workload.planned.values()):
            self.allocations.withdraw(member, now)
        bound = list(workload.bound.values())
        for member in bound:
            self.workloads.move(member, MemberState.LEAVING)
        if bound:
            self.evict_pods([member.pod for member in bound], cause, message, now)
        workload.run.last_failure = message

    def evict_pods(self, pods: list[Pod], cause: Cause, message: str, now: float) -> None:
        self.outbox.actions.evictions.append(Eviction(pods, cause, message))
        for pod in pods:
            self.deadlines[pod.uid] = now + EVICTION_SECONDS
            self.allocations.usage_by_priority.note_change(pod.uid)

    def forget_refused(self, now: float) -> bool:
        """Counts the pods that never began to go as bound again, and says whether there were any."""
        refused = [uid for uid, deadline in self.deadlines.items() if deadline <= now]
        for uid in refused:
            del self.deadlines[uid]
            self.allocations.usage_by_priority.note_change(uid)
            member = self.workloads.members.get(uid)
            if member is not None and member.state is MemberState.LEAVING:
                self.workloads.move(member, MemberState.BOUND)
        return bool(refused)
