"""Writes each Queue's status. Its ledger and the UIDs lately charged go in one update."""

import asyncio
import logging
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

import msgspec
from msgspec import Struct

from wattif.admission.actions import QueueReport
from wattif.api.quantity import format_amount
from wattif.api.queue import Queue
from wattif.api.types.queues import ledger_manifest
from wattif_kube import Client, Event, Manifest
from wattif_kube.nesting import decode
from wattif_operator.objects import path_of, replace_status
from wattif_operator.priority_classes.deployment_tools import managed_warning, manager_of
from wattif_operator.status.conditions import StatusCondition, find, following
from wattif_operator.status.events import Events, Subject
from wattif_operator.work_queue import WorkQueue

logger = logging.getLogger(__name__)

CONDITION = "Ready"
COUNTS_SECONDS = 0.5
"""The least time between two writes for a change of counts or usage."""
DECAY_SECONDS = 2.0
"""The same for the share and the penalty, which never stand still."""
LEDGER_SECONDS = 15.0
"""How often a busy queue's ledger is saved anyway. A crash forgets at most this much usage."""


class _WithMetadata(Struct):
    metadata: Manifest


_WITH_METADATA = msgspec.json.Decoder(_WithMetadata)


@dataclass(slots=True)
class _Written:
    queue: Queue
    condition: StatusCondition | None
    at: float = -math.inf
    counts: Manifest | None = None
    decaying: Manifest | None = None


class QueueStatuses:
    def __init__(self, client: Client, work_queue: WorkQueue) -> None:
        self._client = client
        self._work_queue = work_queue
        self._events = Events(client, work_queue)
        self._queues: dict[str, _Written] = {}
        self._class_managers: dict[str, str] = {}

    def observe(self, event: Event, conditions: Sequence[StatusCondition]) -> None:
        if event.kind == "PriorityClass":
            if event.deleted or event.raw is None:
                return  # A recreation must not make the warning blink.
            self._class_managers.pop(event.name, None)
            if manager := manager_of(decode(_WITH_METADATA, event.raw).metadata):
                self._class_managers[event.name] = manager
        elif event.kind != "Queue":
            pass
        elif event.deleted:
            self._queues.pop(event.name, None)
            self._work_queue.drop(event.uid)
        elif event.value is None:
            self._warn(Subject("Queue", "", event.name, event.uid), "Unreadable", event.error)
        elif written := self._queues.get(event.name):
            written.queue = event.value
        else:
            self._queues[event.name] = _Written(event.value, find(conditions, CONDITION))

    def update(
        self, reports: Sequence[QueueReport], now: float, save: Collection[str] = ()
    ) -> dict[str, asyncio.Event]:
        """Writes what is due, and the queues in `save` in any case. Each event is set when a write lands."""
        landed = {}
        for report in reports:
            written = self._queues.get(report.name)
            if written is None:
                continue
            counts, decaying = self._counts(report, written), _decaying(report)
            age = now - written.at
            if (
                report.name in save
                or (counts != written.counts and age >= COUNTS_SECONDS)
                or (decaying != written.decaying and age >= DECAY_SECONDS)
                or (report.allocated and age >= LEDGER_SECONDS)
            ):
                written.at, written.counts, written.decaying = now, counts, decaying
                status = counts | decaying | {"ledger": ledger_manifest(report.ledger)}
                uid, path = written.queue.uid, path_of("Queue", report.name)
                write = partial(replace_status, self._client, path, uid, status)
                landed[report.name] = self._work_queue.submit(uid, write)
        return landed

    def note(self, name: str, reason: str, message: str) -> None:
        if written := self._queues.get(name):
            self._events.post(Subject("Queue", "", name, written.queue.uid), reason, message, False)

    def _counts(self, report: QueueReport, written: _Written) -> Manifest:
        return {
            "pending": report.pending,
            "inqueue": report.inqueue,
            "running": report.running,
            "usage": {name: format_amount(name, amount) for name, amount in report.allocated.items()},
            "conditions": [self._condition(report, written).manifest()],
        }

    def _condition(self, report: QueueReport, written: _Written) -> StatusCondition:
        queue, last = written.queue, written.condition
        managed = managed_warning(queue, self._class_managers.get(queue.priority_class, ""))
        message = report.problem or managed or ""
        reason = "Misconfigured" if report.problem else "ClassManagedElsewhere" if managed else "Ready"
        written.condition = following(last, CONDITION, not report.problem, reason, message)
        if message and (last is None or last.message != written.condition.message):
            self._warn(Subject("Queue", "", queue.name, queue.uid), reason, message)
        return written.condition

    def _warn(self, subject: Subject, reason: str, message: str) -> None:
        logger.warning("Queue %s: %s", subject.name, message, extra={"queue": subject.name, "reason": reason})
        self._events.post(subject, reason, message, True)


def _decaying(report: QueueReport) -> Manifest:
    return {"share": round(report.share, 4), "penalty": round(report.penalty, 1), "priority": report.priority}
