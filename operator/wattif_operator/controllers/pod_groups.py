"""Writes each PodGroup's status, and tells every waiting group why it waits.

What a new leader or the bind barrier reads back is written at once. Explanations are rationed, head
of the line first, so that thousands of waiting groups cost the API server a steady trickle.
"""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from wattif.admission.actions import GroupReport, Reason
from wattif.api.pod import Pod
from wattif.api.queue import GroupStatus, PodGroup
from wattif.api.types.pod_groups import group_status_manifest
from wattif_kube import Client, Event
from wattif_operator.objects import path_of, replace_status
from wattif_operator.pods import writes
from wattif_operator.status.conditions import MAX_MESSAGE_LENGTH, StatusCondition, find, following
from wattif_operator.status.events import Events, Subject
from wattif_operator.work_queue import WorkQueue

GROUP_CONDITION = "Admitted"
POD_CONDITION = "wattif.dev/Admitted"

EXPLANATIONS_PER_SECOND = 25
BUSY_PODS = 100
REWORDING_SECONDS = 3
"""The least time between two explanations that differ only in their message."""
EXACT_PLACES = 10

_ADMITTED = (Reason.ADMITTED, Reason.RUNNING, Reason.MEMBER_LOST, Reason.COMPLETED, Reason.FAILED)
_WARNINGS = (
    Reason.NO_GROUP,
    Reason.NO_QUEUE,
    Reason.NAMESPACE,
    Reason.BACKOFF,
    Reason.TOO_LARGE,
    Reason.MEMBER_LOST,
    Reason.FAILED,
)

# Whether it only rewords, the place in line, and the call that tells it.
_Explanation = tuple[bool, float, Callable[[], None]]


def place_in_line(position: int) -> str:
    """Far back it is a range, so that one admission does not change every group's message."""
    if position <= EXACT_PLACES:
        return f"place {position} in line"
    decade = 10 ** (len(str(position - 1)) - 1)
    low, high = next(pair for pair in ((1, 2), (2, 5), (5, 10)) if position <= pair[1] * decade)
    return f"place {low * decade + 1} to {high * decade} in line"


@dataclass(slots=True)
class _Told:
    condition: StatusCondition | None = None
    at: float = -math.inf
    status: GroupStatus | None = None
    pod: Pod | None = None

    def reason_differs(self, reason: str) -> bool:
        return self.condition is None or self.condition.reason != reason

    def is_due(self, reason: str, message: str, now: float) -> bool:
        if self.condition is None or self.condition.reason != reason:
            return True
        return self.condition.message != message and now >= self.at + REWORDING_SECONDS


class GroupStatuses:
    def __init__(self, client: Client, work_queue: WorkQueue) -> None:
        self._client = client
        self._work_queue = work_queue
        self._events = Events(client, work_queue)
        self._groups: dict[str, _Told] = {}
        self._pods: dict[str, _Told] = {}
        """The pods that carry our condition, as False."""
        self._adopting = True
        self._ration = float(EXPLANATIONS_PER_SECOND)
        self._rationed_at = math.inf

    def observe(self, event: Event, conditions: Sequence[StatusCondition]) -> None:
        """Takes over what an earlier leader said, so that a restart repeats none of it."""
        if event.kind == "PodGroup":
            if event.deleted:
                self._groups.pop(event.uid, None)
                self._work_queue.drop(event.uid)
            elif event.value is not None and event.uid not in self._groups:
                self._groups[event.uid] = _Told(find(conditions, GROUP_CONDITION), status=event.value.status)
        elif event.kind == "Pod":
            if event.deleted or (event.value is not None and event.value.terminating):
                self._pods.pop(event.uid, None)
                self._work_queue.drop(event.uid)
            elif self._adopting and (found := find(conditions, POD_CONDITION)) and found.status == "False":
                self._pods[event.uid] = _Told(found, pod=event.value)

    def update(self, reports: Sequence[GroupReport], now: float, unbound_pods: int) -> None:
        """`unbound_pods` are admitted. While they are many, the API server's time is better spent on them."""
        self._adopting = False
        rate = EXPLANATIONS_PER_SECOND / (1 + unbound_pods / BUSY_PODS)
        earned = rate * max(0, now - self._rationed_at)
        self._ration, self._rationed_at = min(self._ration + earned, 2 * EXPLANATIONS_PER_SECOND), now
        due = list(self._explanations(reports, now))
        allowed = int(self._ration) if len(self._work_queue) < 4 * EXPLANATIONS_PER_SECOND else 0
        for _, _, tell in heapq.nsmallest(allowed, due, key=lambda explanation: explanation[:2]):
            self._ration -= 1
            tell()

    def _explanations(self, reports: Sequence[GroupReport], now: float) -> Iterator[_Explanation]:
        """Those that are due. It writes on the way what must not wait."""
        waiting = set()
        for report in reports:
            reason, place, message = report.reason, report.position or 0, _message(report)
            if report.group is not None and (told := self._groups.get(report.group.uid)):
                tell = partial(self._tell_group, report.group, told, report, message, now)
                if told.status != report.status and _must_last(told.status, report.status):
                    tell()
                elif told.status != report.status or told.is_due(reason, message, now):
                    yield not told.reason_differs(reason), place, tell
            on_pods = report.group is None or reason is Reason.TOO_LARGE
            for pod in report.waiting:
                told = self._pods.get(pod.uid) or (_Told(pod=pod) if on_pods else None)
                if told is None or reason in _ADMITTED:
                    continue
                waiting.add(pod.uid)
                if told.is_due(reason, message, now):
                    tell = partial(self._tell_pod, pod, told, reason, message, now)
                    yield not told.reason_differs(reason), place, tell
        for uid, told in self._pods.items():
            if uid not in waiting and told.pod is not None:
                yield False, 0, partial(self._tell_pod, told.pod, told, Reason.ADMITTED, "", now)

    def _tell_group(
        self, group: PodGroup, told: _Told, report: GroupReport, message: str, now: float
    ) -> None:
        subject = Subject("PodGroup", group.namespace, group.name, group.uid)
        condition = self._say(subject, GROUP_CONDITION, told, report.reason, message, now)
        told.status = report.status
        status = group_status_manifest(report.status)
        status |= {"queue": report.queue, "conditions": [condition.manifest()]}
        path = path_of("PodGroup", group.name, group.namespace)
        self._work_queue.submit(group.uid, partial(replace_status, self._client, path, group.uid, status))

    def _tell_pod(self, pod: Pod, told: _Told, reason: Reason, message: str, now: float) -> None:
        subject = Subject("Pod", pod.namespace, pod.name, pod.uid)
        condition = self._say(subject, POD_CONDITION, told, reason, message, now)
        if reason is Reason.ADMITTED:
            del self._pods[pod.uid]
        else:
            self._pods[pod.uid] = told
        self._work_queue.submit(pod.uid, partial(writes.set_condition, self._client, pod, condition))

    def _say(
        self, subject: Subject, kind: str, told: _Told, reason: Reason, message: str, now: float
    ) -> StatusCondition:
        """Notes the new condition, and posts an Event if its reason is new."""
        # A bind follows an admission within moments, and has an Event of its own.
        if told.reason_differs(reason) and reason is not Reason.ADMITTED:
            self._events.post(subject, reason.value, message, reason in _WARNINGS)
        told.condition = following(told.condition, kind, reason in _ADMITTED, reason.value, message)
        told.at = now
        return told.condition


def _message(report: GroupReport) -> str:
    place = "" if report.position is None else f" ({place_in_line(report.position)})"
    return report.message[: MAX_MESSAGE_LENGTH - len(place)] + place


def _must_last(old: GroupStatus | None, new: GroupStatus) -> bool:
    """Whether more has changed than which members wait."""
    return old is None or replace(old, pending=new.pending, run_since=new.run_since) != new
