"""Which of a workload's waiting members start next, where more wait than must start together.

The oldest do, except that a leader goes before the members whose affinity it meets. Without it they would
never start, and it would wait behind them for ever.
"""

from collections.abc import Iterable
from itertools import chain

from wattif.admission.workload.workload import Member, Workload
from wattif.api.constraints import PodTerm
from wattif.api.pod import Pod

MAX_LEADERS = 8
"""For how many different affinities a leader is looked for."""
MAX_FOLLOWING = 256

_Terms = tuple[PodTerm, ...]


def next_members(workload: Workload, count: int) -> list[Member]:
    """Up to `count` of them."""
    oldest = workload.oldest_waiting(count)
    if len(workload.waiting) <= count or not any(map(_wanted_by, oldest)):
        return oldest
    chosen: dict[Member, None] = {}
    looked_for: set[_Terms] = set()

    def choose(member: Member) -> None:
        terms = _wanted_by(member)
        if terms and terms not in looked_for and len(looked_for) < MAX_LEADERS:
            looked_for.add(terms)
            if not _first_meeting(terms, chain(workload.bound.values(), workload.planned.values())):
                waiting = workload.oldest_waiting(len(workload.waiting))
                if leader := _first_meeting(terms, waiting):
                    choose(leader)
        chosen[member] = None

    for member in oldest:
        choose(member)
    return [*chosen][:count]


def following(workload: Workload, members: list[Member]) -> list[Pod]:
    """The first waiting pods beyond `members` that have a required affinity."""
    if len(workload.waiting) <= len(members):
        return []
    first, waiting = set(members), workload.oldest_waiting(len(members) + MAX_FOLLOWING)
    return [each.pod for each in waiting if each not in first and _required(each)]


def _required(member: Member) -> _Terms:
    affinity = member.pod.shape.pod_affinity
    return affinity.required if affinity else ()


def _wanted_by(member: Member) -> _Terms:
    """Its required affinity, unless it meets that itself."""
    terms = _required(member)
    return () if not terms or _first_meeting(terms, [member]) else terms


def _first_meeting(terms: _Terms, members: Iterable[Member]) -> Member | None:
    return next((each for each in members if all(t.selector.matches(each.pod.labels) for t in terms)), None)
