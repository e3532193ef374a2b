"""The two ways in which an admitted gang runs out of its `scheduleTimeoutSeconds`.

Its pods may never be bound, as when a volume or a webhook stops them, or it may lose a member that is not
replaced. Either way it must not keep room that it can't use.
"""

import math
from dataclasses import dataclass

from wattif.admission.actions import Cause
from wattif.admission.cache.allocations import Allocations
from wattif.admission.cache.evictions import Evictions
from wattif.admission.cache.reservations import Reservations
from wattif.admission.workload.replacements import replacement_deadline
from wattif.admission.workload.state import WorkloadState
from wattif.admission.workload.workload import Member, Workload
from wattif.api.failures import FailureCode

FIRST_BACKOFF_SECONDS = 10
MAX_BACKOFF_SECONDS = 600
MAX_AVOIDED_NODES = 8


@dataclass(eq=False)
class GangTimeouts:
    """Each `follow` method acts if the time is up, and says when to look again."""

    allocations: Allocations
    reservations: Reservations
    evictions: Evictions

    # Lost members

    def follow_missing(self, workload: Workload, missing: int, now: float) -> float:
        """Keeps room and quota for the replacements, and evicts the rest of the gang if they don't come."""
        if workload.incomplete_since is None:
            workload.incomplete_since = now
        deadline = replacement_deadline(workload)
        # A gang whose time ran out while the operator was down is not yet INCOMPLETE, and gets one cycle.
        if deadline <= now and workload.state is WorkloadState.INCOMPLETE:
            message = (
                f"{workload.title} was {missing} short of its {workload.min_member} members "
                f"for {round(deadline - workload.incomplete_since)}s"
            )
            self.evictions.evict_workload(workload, Cause.MEMBER_LOST, message, now)
            return math.inf
        self.reservations.keep_for_lost(workload, missing)
        return max(deadline, now + 1e-3)

    def none_missing(self, workload: Workload) -> None:
        if workload.incomplete_since is not None or workload.lost:
            workload.incomplete_since = None
            self.reservations.release_lost(workload)

    # Members that are not bound

    def follow_planned(self, workload: Workload, now: float) -> float:
        planned_at = next(iter(workload.planned.values())).planned_at
        deadline = planned_at + workload.timeout_seconds
        if deadline <= now and not any(map(_failed_itself, workload.planned.values())):
            # After a burst, pods wait in kube-scheduler's own queue, which is no failure while that moves.
            ahead = (bound for planned, bound in self.allocations.recent_binds if planned <= planned_at)
            deadline = max(ahead, default=planned_at) + workload.timeout_seconds
        if deadline > now:
            return deadline
        self._roll_back(workload, now)
        return now

    def _roll_back(self, workload: Workload, now: float) -> None:
        """Its planned members wait again, after a back-off, and next time try other nodes first."""
        planned, run = list(workload.planned.values()), workload.run
        culprits = [*filter(_failed_itself, planned)] or [each for each in planned if each.failure] or planned
        for member in culprits:
            member.avoid = (*member.avoid, member.node)[-MAX_AVOIDED_NODES:]
        message = f"pod {culprits[0].pod.name} was not bound within {workload.timeout_seconds:g}s"
        message += f": {culprits[0].failure.message}" if culprits[0].failure else ""
        if workload.missing + len(planned) > 0:  # The bound members alone are too few.
            self.evictions.evict_workload(workload, Cause.BIND_TIMEOUT, message, now)
        for member in list(workload.planned.values()):
            self.allocations.withdraw(member, now)
        backoff_seconds = FIRST_BACKOFF_SECONDS * 2 ** min(run.rollbacks, 16)
        run.rollbacks += 1
        run.retry_at, run.last_failure = now + min(backoff_seconds, MAX_BACKOFF_SECONDS), message


def _failed_itself(member: Member) -> bool:
    """Where one member is refused, the others report only that their gang was incomplete."""
    return member.failure is not None and FailureCode.GANG_INCOMPLETE not in member.failure.codes
