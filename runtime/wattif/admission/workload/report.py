"""What a PodGroup's status says of its workload. `WorkloadRun.restore` reads it back."""

import math

from wattif.admission.workload.workload import Workload
from wattif.api.queue import GroupStatus


def group_status(workload: Workload) -> GroupStatus:
    run, spec = workload.run, workload.spec
    return GroupStatus(
        phase=run.phase,
        pending=len(workload.waiting) + len(workload.planned),
        running=len(workload.bound),
        succeeded=run.successes,
        failed=max(run.failed, run.saved_failed),
        succeeded_deleted=run.succeeded_deleted,
        run=run.number,
        run_since=run.since if run.since < math.inf else None,
        started=run.started if run.charged or (spec and spec.status.started) else None,
        finished=run.finished,
        incomplete_since=workload.incomplete_since,
        rollbacks=run.rollbacks,
        retry_at=run.retry_at,
        last_failure=run.last_failure,
    )


def member_lost_message(workload: Workload) -> str:
    return (
        f"it is {workload.missing} short of its {workload.min_member} members, and is evicted "
        f"unless they are replaced within {workload.timeout_seconds:g}s"
    )
