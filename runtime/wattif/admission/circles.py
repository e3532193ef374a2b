"""Ends circles of evictions.

Priority alone can't go round in a circle, and neither can reclaim. Together they can: a group reclaims from a
borrower of higher priority, a third outranks the reclaimer, and the borrower outranks the third. The highest
priority in such a circle loses its room only to reclaim. So groups that keep losing room to those that don't
outrank them stop using their own priority to take any, until one of their kind has ended by itself.

An evicted pod comes back under another UID, so a kind is a queue's pods of one priority and request.
"""

from wattif.admission.group import Group, Member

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
        count, last = setbacks.get(kind, (0, now))
        setbacks[kind] = 1 + (count if group.created <= last + NEWCOMER_SECONDS else 0), now


def note_end(member: Member) -> None:
    group = member.group
    if member.state is not group.leaving:
        group.account.setbacks.pop((group.priority, member.pod.requests), None)


def is_circling(group: Group) -> bool:
    """For a group in the line."""
    setbacks = group.account.setbacks
    if not setbacks:
        return False
    count, last = setbacks.get((group.priority, group.batch[0].pod.requests), (0, 0.0))
    return count >= MAX_SETBACKS and group.created <= last + NEWCOMER_SECONDS
