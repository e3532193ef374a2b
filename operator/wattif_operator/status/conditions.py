"""Reads the conditions in an object's status, and builds the ones that the operator writes."""

import time
from collections.abc import Sequence

import msgspec
from msgspec import Raw, Struct

from wattif.api.failures import SchedulingFailure, failure_in
from wattif_kube import Manifest
from wattif_kube.nesting import decode
from wattif_operator.objects import timestamp

MAX_MESSAGE_LENGTH = 1024


class StatusCondition(Struct, rename="camel", frozen=True, gc=False):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None

    def manifest(self) -> Manifest:
        manifest: Manifest = msgspec.to_builtins(self)
        return manifest


class _StatusWithConditions(Struct, gc=False):
    conditions: tuple[StatusCondition, ...] = ()


class _ObjectWithConditions(Struct, gc=False):
    status: _StatusWithConditions = msgspec.field(default_factory=_StatusWithConditions)


_OBJECT = msgspec.json.Decoder(_ObjectWithConditions)


def conditions_of(raw: Raw | None) -> Sequence[StatusCondition]:
    return () if raw is None else decode(_OBJECT, raw).status.conditions


def condition_in(manifest: Manifest, kind: str) -> StatusCondition | None:
    return find(msgspec.convert(manifest, _ObjectWithConditions).status.conditions, kind)


def scheduling_failure(conditions: Sequence[StatusCondition]) -> SchedulingFailure | None:
    """Why kube-scheduler last failed to place or bind a pod, if it has."""
    scheduled = find(conditions, "PodScheduled")
    return failure_in(scheduled.status, scheduled.reason, scheduled.message) if scheduled else None


def find(conditions: Sequence[StatusCondition], kind: str) -> StatusCondition | None:
    return next((condition for condition in conditions if condition.type == kind), None)


def following(
    last: StatusCondition | None, kind: str, holds: bool, reason: str, message: str
) -> StatusCondition:
    """The condition that comes after `last`. It keeps its transition time unless its status changes."""
    status = str(holds)
    since = last.last_transition_time if last and last.status == status else timestamp(time.time())
    return StatusCondition(kind, status, reason, message[:MAX_MESSAGE_LENGTH], since)
