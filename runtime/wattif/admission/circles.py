"""Ends circles of evictions.

Priority alone can't go round in a circle, and neither can reclaim. Together they can: a group reclaims from a
borrower of higher priority, a third outranks the reclaimer, and the borrower outranks the third. The highest
priority in such a circle loses its room only to reclaim. So groups that keep losing room to those that don't
outrank them stop using their own priority to take any, until one of their kind has ended by itself.

An evicted pod comes back under another UID, so a kind is a queue's pods of one priority and request.
"""

from wattif.admission.group import Group, Member
from wattif.api.resources import Resources

MAX_SETBACKS = 2
NEWCOMER_SECONDS = 3600
"""A group that is created this long after the last setback is not one of those that came back."""
MAX_KINDS = 1024


def note_setback(group: Group, members: list[Member], now: float) -> None:
    """These members lose their room, or their claim to it, to a group that doesn't outrank them."""
    setbacks = group.account.setbacks
    if len(setbacks) >= MAX_KINDS:
        del setbacks[next(iter(setbacks))]
    for kind in {(group.priority, member.pod.requests) for member in members}:
        setbacks[kind] = 1 + _count(group, kind), now


def note_end(member: Member) -> None:
    group = member.group
    if member.state is not group.leaving:
        group.account.setbacks.pop((group.priority, member.pod.requests), None)


def is_circling(group: Group) -> bool:
    """For a group in the line."""
    if not group.account.setbacks:
        return False
    return _count(group, (group.priority, group.batch[0].pod.requests)) >= MAX_SETBACKS


def _count(group: Group, kind: tuple[int, Resources]) -> int:
    """The kind's setbacks, or none if the group is a newcomer."""
    count, last = group.account.setbacks.get(kind, (0, 0.0))
    return count if group.created <= last + NEWCOMER_SECONDS else 0
