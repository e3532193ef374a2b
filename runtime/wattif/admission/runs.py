"""A group's name is often used again, as by a CronJob or a Job that is submitted anew.

New pods either carry on the group's run, as a Job's later pods do, or begin another. That one is a gang
again, with no successes to its name, and is charged again.
"""

import math

from wattif.admission.group import Group
from wattif.api.queue import Phase


def begins_another_run(group: Group) -> bool:
    """Of a group that has live members, and either had finished or takes no room."""
    leaving = (member.pod for member in group.leaving.values())
    owners = group.owners | {pod.owner_uid for pod in leaving if pod.created >= group.run_since} - {""}
    newcomers = [member.pod.owner_uid for member in (*group.active, *group.waiting.values())]
    if not owners.isdisjoint(newcomers):
        return False
    strangers = bool(owners) and all(newcomers)
    if group.phase is Phase.COMPLETED:
        return strangers or not group.ended
    if group.phase is Phase.FAILED:
        return strangers
    # A gang may have several owners, of which one has done its part while the others have not.
    return strangers and not any(member.succeeded for member in group.ended.values())


def begin_run(group: Group) -> None:
    group.run += 1
    group.run_since = min(member.pod.created for member in (*group.active, *group.waiting.values()))
    group.owners = frozenset()
    group.succeeded = group.succeeded_deleted = group.succeeded_before = 0
    group.failed = group.failed_before = 0
    group.started, group.charged, group.charge_key, group.created = None, False, "", math.inf
    group.rollbacks, group.retry_at, group.last_failure = 0, None, ""
    for member in group.ended.values():
        member.succeeded = False


def is_outdated(group: Group) -> bool:
    """Whether its PodGroup was made for earlier pods, which stated another size or queue."""
    spec = group.spec
    if spec is None or not spec.made or group.planned or group.bound:
        return False
    waiting = group.waiting.values()
    return all(member.pod.min_member not in (0, spec.min_member) for member in waiting) or (
        bool(spec.queue)
        and all(member.pod.min_member and member.pod.queue not in ("", spec.queue) for member in waiting)
    )
