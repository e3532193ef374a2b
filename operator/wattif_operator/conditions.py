"""The conditions in an object's status: read from a watch, and written anew."""

import time
from collections.abc import Sequence

import msgspec
from msgspec import Raw, Struct

from wattif_kube import Manifest
from wattif_kube.nesting import decode
from wattif_operator.objects import timestamp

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
    return () if raw is None else decode(_OBJECT, raw).status.conditions


def find(conditions: Sequence[Condition], kind: str) -> Condition | None:
    return next((condition for condition in conditions if condition.type == kind), None)


def following(last: Condition | None, kind: str, holds: bool, reason: str, message: str) -> Condition:
    """The condition that comes after `last`. It keeps its transition time unless its truth changes."""
    status = str(holds)
    since = last.last_transition_time if last and last.status == status else timestamp(time.time())
    return Condition(kind, status, reason, message[:MAX_MESSAGE_LENGTH], since)
