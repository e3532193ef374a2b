"""When a pod itself says that things happened to it, for the lines that the recorder heard of late."""

from datetime import datetime

import msgspec
from msgspec import field

from wattif.api.types.meta import ApiType, ObjectMeta, seconds
from wattif_kube.nesting import decode
from wattif_sim.recordings.format import AnyLine, Bound, Ended, Put


class _Condition(ApiType):
    type: str = ""
    last_transition_time: datetime | None = None


class _Terminated(ApiType):
    finished_at: datetime | None = None


class _State(ApiType):
    terminated: _Terminated | None = None


class _Container(ApiType):
    state: _State = field(default_factory=_State)


class _Status(ApiType):
    conditions: tuple[_Condition, ...] = ()
    container_statuses: tuple[_Container, ...] = ()


class _Pod(ApiType):
    metadata: ObjectMeta
    status: _Status = field(default_factory=_Status)


_POD = msgspec.json.Decoder(_Pod)


def timestamp_of(line: AnyLine, raw_pod: msgspec.Raw, is_new: bool) -> float | None:
    """Whole seconds since the epoch, or None if the pod doesn't say."""
    try:
        pod = decode(_POD, raw_pod)
    except msgspec.DecodeError:
        return None
    moments: list[datetime | None] = []
    if (isinstance(line, Put) and is_new) or (isinstance(line, Bound) and line.pinned):
        moments = [pod.metadata.creation_timestamp]
    elif isinstance(line, Bound):
        moments = [each.last_transition_time for each in pod.status.conditions if each.type == "PodScheduled"]
    elif isinstance(line, Ended):
        ends = [each.state.terminated for each in pod.status.container_statuses]
        moments = [end.finished_at for end in ends if end] or [pod.metadata.deletion_timestamp]
    return max((seconds(moment) for moment in moments if moment), default=None)
