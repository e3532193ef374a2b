"""Why kube-scheduler failed to place or bind a pod.

The extender can answer kube-scheduler only with text, which ends up in the pod's `PodScheduled` condition.
Where the operator must act on the cause, the text ends in a code such as `[wattif.dev/gang-incomplete]`.
The operator reads the code alone, so the words around it are free to change.
"""

from enum import StrEnum

from msgspec import Struct


class FailureCode(StrEnum):
    GANG_INCOMPLETE = "[wattif.dev/gang-incomplete]"
    """The pod had a node, but its bind was given up because other members of its gang had none."""
    ROOM_HELD = "[wattif.dev/room-held]"
    """The pod was kept off room that is held for queued pods."""


class SchedulingFailure(Struct, frozen=True):
    message: str
    codes: frozenset[FailureCode] = frozenset()


def with_code(message: str, code: FailureCode) -> str:
    return f"{message} {code}"


def failure_in(status: object, reason: str, message: str) -> SchedulingFailure | None:
    """From the parts of a `PodScheduled` condition."""
    return parse_failure(message) if status == "False" and reason != "SchedulingGated" else None


def parse_failure(message: str) -> SchedulingFailure | None:
    """Reads the message of a `PodScheduled` condition, which may hold one cause for each node."""
    if not message:
        return None
    return SchedulingFailure(message, frozenset(code for code in FailureCode if code in message))
