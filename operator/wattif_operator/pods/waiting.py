"""Tells a waiting pod why it waits, in the condition `wattif.dev/Admitted`.

Most pods need none, since their PodGroup has the reason. A pod gets one if it has no PodGroup, or if its
group has a pod that is larger than any node. The condition turns true once the pod is admitted.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from wattif.admission.reason import Reason
from wattif.admission.reports import GroupReport
from wattif_kube import Client, Event
from wattif_operator.objects import ObjectRef
from wattif_operator.pods import writes
from wattif_operator.status.conditions import StatusCondition, find
from wattif_operator.status.events import EventRecorder
from wattif_operator.status.explanations import ADMITTED_REASONS, DueExplanation, LastExplanation, message_of
from wattif_operator.work_queue import WorkQueue

CONDITION = "wattif.dev/Admitted"


class WaitingPods:
    def __init__(self, client: Client, work_queue: WorkQueue) -> None:
        self._client = client
        self._work_queue = work_queue
        self._events = EventRecorder(client, work_queue)
        self._explained: dict[str, LastExplanation] = {}
        """By UID, the pods on which the condition is false."""
        self._adopting = True
        """Conditions are read from pods only at start-up. After that, our own record is newer."""

    def observe(self, event: Event, conditions: Sequence[StatusCondition]) -> None:
        if event.deleted or (event.value is not None and event.value.terminating):
            self._explained.pop(event.uid, None)
            self._work_queue.drop(event.uid)
        elif self._adopting and (found := find(conditions, CONDITION)) and found.status == "False":
            self._explained[event.uid] = LastExplanation(ObjectRef.of_pod(event.value), CONDITION, found)

    def due_explanations(self, reports: Sequence[GroupReport], now: float) -> Iterator[DueExplanation]:
        self._adopting = False
        still_waiting = set()
        for report in reports:
            reason = report.reason
            if reason in ADMITTED_REASONS:
                continue
            on_pods = reason is Reason.TOO_LARGE or (
                report.group is None and reason is not Reason.MAKING_GROUP
            )
            message = None
            for pod in report.waiting:
                last = self._explained.get(pod.uid)
                if last is None and not on_pods:
                    continue
                last = last or LastExplanation(ObjectRef.of_pod(pod), CONDITION)
                message = message or message_of(report)
                still_waiting.add(pod.uid)
                if last.is_outdated(reason, message, now):
                    write = partial(self._explain, last, reason, message, now)
                    yield DueExplanation(last.has_reason(reason), report.position or 0, write)
        for uid, last in self._explained.items():
            if uid not in still_waiting:
                yield DueExplanation(False, 0, partial(self._explain, last, Reason.ADMITTED, "", now))

    def _explain(self, last: LastExplanation, reason: Reason, message: str, now: float) -> None:
        pod, condition = last.ref, last.update(self._events, reason, message, now)
        if reason is Reason.ADMITTED:
            del self._explained[pod.uid]
        else:
            self._explained[pod.uid] = last
        self._work_queue.submit(pod.uid, partial(writes.set_condition, self._client, pod, condition))
