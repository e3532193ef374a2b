"""Conditions and Events: how the operator tells people what it does, and why."""

import logging
import time
from collections.abc import Sequence

import msgspec
from msgspec import Raw, Struct

from wattif.wire.kinds import KINDS
from wattif_kube import ApiError, Client, Manifest, api_path
from wattif_operator.objects import MANAGER, timestamp

logger = logging.getLogger(__name__)

MAX_MESSAGE_LENGTH = 1024


class Condition(Struct, rename="camel", frozen=True, gc=False):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None

    def manifest(self) -> Manifest:
        manifest: Manifest = msgspec.to_builtins(self)
        return manifest


class _Status(Struct, gc=False):
    conditions: tuple[Condition, ...] = ()


class _Object(Struct, gc=False):
    status: _Status = msgspec.field(default_factory=_Status)


_OBJECT = msgspec.json.Decoder(_Object)


def conditions_of(raw: Raw | None) -> Sequence[Condition]:
    return () if raw is None else _OBJECT.decode(raw).status.conditions


def find(conditions: Sequence[Condition], kind: str) -> Condition | None:
    return next((condition for condition in conditions if condition.type == kind), None)


def following(last: Condition | None, kind: str, holds: bool, reason: str, message: str) -> Condition:
    """The condition that comes after `last`. It keeps its transition time unless its truth changes."""
    status = str(holds)
    since = last.last_transition_time if last and last.status == status else timestamp(time.time())
    return Condition(kind, status, reason, message[:MAX_MESSAGE_LENGTH], since)


class Subject(Struct, frozen=True, gc=False):
    """The object that an Event is about."""

    kind: str
    namespace: str
    name: str
    uid: str


async def post_event(client: Client, subject: Subject, reason: str, message: str, warning: bool) -> None:
    """An Event that is refused, as in a namespace that is being deleted, is not tried again."""
    now = timestamp(time.time())
    event = {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": f"{subject.name[:230].rstrip('.-')}.{time.time_ns():x}"},
        "involvedObject": {"apiVersion": KINDS[subject.kind].api_version} | msgspec.structs.asdict(subject),
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message[:MAX_MESSAGE_LENGTH],
        "source": {"component": MANAGER},
        "reportingComponent": MANAGER,
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        await client.request("POST", api_path("v1", "events", subject.namespace or "default"), event)
    except ApiError as error:
        if error.transient:
            raise
        logger.warning("cannot post an Event on %s %s: %s", subject.kind, subject.name, error.message)
