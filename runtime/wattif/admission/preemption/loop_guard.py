"""Ends loops of evictions.

Priority alone can't go round in a loop, and neither can reclaim. Together they can:

    A (priority 1, within its deserved quota) reclaims from C (priority 3, borrowing);
    B (priority 2) preempts A;
    C preempts B, and it all begins again.

The highest priority in such a loop, C, loses its room only to workloads that don't outrank it. So after two
such losses a workload may no longer use its priority to take room, until one like it has ended by itself.

An evicted pod comes back under another UID, so losses are counted by queue, priority and request.
"""

from wattif.admission.workload.state import MemberState
from wattif.admission.workload.workload import Member, Workload
from wattif.api.resources import Resources

MAX_LOSSES = 2
NEWCOMER_SECONDS = 3600
"""A workload that is created this long after the last loss is not one of those that came back."""
MAX_KINDS = 1024


def note_loss(workload: Workload, members: list[Member], now: float) -> None:
    """These members lose their room, or the room held for them, to a workload that doesn't outrank them."""
    losses = workload.queue.losses
    if len(losses) >= MAX_KINDS:
        del losses[next(iter(losses))]
    for kind in {(workload.priority, member.pod.requests) for member in members}:
        losses[kind] = 1 + _count(workload, kind), now


def note_end(member: Member) -> None:
    if member.state is not MemberState.LEAVING:
        member.workload.queue.losses.pop((member.workload.priority, member.pod.requests), None)


def is_looping(workload: Workload) -> bool:
    """For a pending workload."""
    if not workload.queue.losses:
        return False
    return _count(workload, (workload.priority, workload.ready[0].pod.requests)) >= MAX_LOSSES


def _count(workload: Workload, kind: tuple[int, Resources]) -> int:
    count, last_at = workload.queue.losses.get(kind, (0, 0.0))
    return count if workload.run.created <= last_at + NEWCOMER_SECONDS else 0
