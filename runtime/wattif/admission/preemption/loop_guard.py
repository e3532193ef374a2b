"""Ends loops of evictions.

Priority alone can't go round in a loop, and neither can reclaim. Together they can:

    A (priority 1, within its deserved quota) reclaims from C (priority 3, borrowing);
    B (priority 2) preempts A;
    C preempts B, and it all begins again.

The highest priority in such a loop, C, loses its room only to workloads that don't outrank it. So after two
such losses a workload may no longer use its priority to take room, until one like it has ended by itself.

Two queues that go by different short resources could also take turns: one is within its GPUs and over its
CPUs, and the other the reverse. So a workload that has lost its room to a queue goes by all its resources
against that queue, and not only by those that are short.

An evicted pod comes back under another UID, so losses are counted by queue, priority and request.
"""

from wattif.admission.queues.state import QueueState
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
    for kind in dict.fromkeys((workload.priority, member.pod.requests) for member in members):
        losses[kind] = 1 + _count(workload, kind), now


def forget_loss(workload: Workload, members: list[Member]) -> None:
    """They are to stay after all."""
    losses = workload.queue.losses
    for kind in {(workload.priority, member.pod.requests) for member in members} & losses.keys():
        losses[kind] = max(0, losses[kind][0] - 1), losses[kind][1]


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


class Defeats:
    """Which workloads have lost their room to which other queue."""

    def __init__(self) -> None:
        self._last_at: dict[tuple[str, int, Resources, str], float] = {}

    def note(self, workload: Workload, members: list[Member], winner: QueueState, now: float) -> None:
        for requests in dict.fromkeys(member.pod.requests for member in members):
            key = workload.queue.name, workload.priority, requests, winner.name
            self._last_at.pop(key, None)
            self._last_at[key] = now
            if len(self._last_at) > MAX_KINDS:
                del self._last_at[next(iter(self._last_at))]

    def has_lost(self, workload: Workload, winner: QueueState) -> bool:
        """For a pending workload."""
        key = workload.queue.name, workload.priority, workload.ready[0].pod.requests, winner.name
        return key in self._last_at and workload.run.created <= self._last_at[key] + NEWCOMER_SECONDS
