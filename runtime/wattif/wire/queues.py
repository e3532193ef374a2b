"""Queues and PodGroups as they are written. Specs are strict, so that a misspelt limit is never ignored."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, available_timezones

from msgspec import Meta, Struct, field, to_builtins

from wattif.errors import InputError
from wattif.model.duration import parse_duration
from wattif.model.frozen import FrozenMap
from wattif.model.quantity import parse_resources
from wattif.model.queue import (
    DAYS,
    DEFAULT_TIMEOUT_SECONDS,
    MINUTES_PER_DAY,
    GroupStatus,
    Ledger,
    Penalty,
    Phase,
    PodGroup,
    Queue,
    Window,
)
from wattif.model.resources import CPU, EPHEMERAL_STORAGE, GPU, HUGEPAGES, MEMORY, PODS, Resources
from wattif.reading.convert import closest, did_you_mean, located
from wattif.wire.meta import ObjectMeta, Quantities, Wire, seconds, text

API_VERSION = "scheduling.wattif.dev/v1alpha1"
LEDGER_VERSION = 1
MADE_LABEL = "wattif.dev/made-for-pods"
MADE_TTL_SECONDS = 3600

_INT32 = 2**31 - 1
_NATIVE = (CPU, MEMORY, EPHEMERAL_STORAGE, PODS)
_CLOCK = re.compile(r"([01]?[0-9]|2[0-3]):([0-5][0-9])|24:00")
_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

Duration = str | float
Charge = Annotated[float, Meta(ge=0, le=_INT32)]
Count = Annotated[int, Meta(ge=0, le=_INT32)]
Amount = Annotated[float, Meta(ge=0, le=1e30)]


class Spec(Struct, rename="camel", forbid_unknown_fields=True):
    pass


class WireWindow(Spec):
    days: tuple[str, ...] = ()
    start: str = field(default="00:00", name="from")
    end: str = field(default="24:00", name="to")
    time_zone: str = "UTC"


class WirePenalty(Spec):
    per_run: Charge = 0
    per_resource_hour: dict[str, Charge] = {}
    half_life: Duration = "1h"
    floor: Annotated[int, Meta(ge=-_INT32 - 1, le=_INT32)] = 0
    recreate: bool = False
    min_interval: Duration = "10s"
    recovery_step: Annotated[int, Meta(ge=1, le=_INT32)] = 25


class QueueSpec(Spec):
    weight: Annotated[float, Meta(gt=0, le=_INT32)] = 1
    parent: str | int = ""
    deserved: Quantities = {}
    capability: Quantities = {}
    namespaces: tuple[str, ...] = ()
    state: Literal["Open", "Closed"] = "Open"
    request_nodes: bool = True
    hold_room_after: Duration = "30m"
    usage_half_life: Duration = "24h"
    windows: tuple[WireWindow, ...] = ()
    priority_class_name: str = ""
    penalty: WirePenalty | None = None


class WireCharged(Wire):
    uid: str
    until: Amount


class WireLedger(Wire):
    version: int
    at: Amount = 0
    usage: dict[str, Amount] = {}
    penalty: Amount = 0
    charged: tuple[WireCharged, ...] = ()
    settled_before: float = 0
    class_written_at: Amount | None = None


class WireQueueStatus(Wire):
    ledger: WireLedger | None = None


class WireQueue(Spec):
    api_version: str = ""
    kind: str = ""
    metadata: ObjectMeta = field(default_factory=ObjectMeta)
    spec: QueueSpec = field(default_factory=QueueSpec)
    status: WireQueueStatus = field(default_factory=WireQueueStatus)


class PodGroupSpec(Spec):
    min_member: Annotated[int, Meta(ge=1, le=_INT32)] = 1
    queue: str | int = ""
    min_resources: Quantities = {}
    priority_class_name: str = ""
    schedule_timeout_seconds: Annotated[int, Meta(ge=1, le=_INT32)] = DEFAULT_TIMEOUT_SECONDS
    ttl_seconds_after_finished: Count | None = None


class WireGroupStatus(Wire):
    phase: Phase = Phase.PENDING
    pending: Count = 0
    running: Count = 0
    succeeded: Count = 0
    failed: Count = 0
    succeeded_deleted: Count = 0
    run: Count = 0
    run_since: datetime | None = None
    start_time: datetime | None = None
    finish_time: datetime | None = None
    incomplete_since: datetime | None = None
    rollbacks: Count = 0
    retry_time: datetime | None = None
    last_failure: str = ""


class WirePodGroup(Spec):
    api_version: str = ""
    kind: str = ""
    metadata: ObjectMeta = field(default_factory=ObjectMeta)
    spec: PodGroupSpec = field(default_factory=PodGroupSpec)
    status: WireGroupStatus = field(default_factory=WireGroupStatus)


def convert_queue(wire: WireQueue) -> Queue:
    meta, spec = wire.metadata, wire.spec
    queue = Queue(
        name=meta.name,
        uid=meta.uid,
        created=_seconds(meta.creation_timestamp) or 0,
        weight=spec.weight,
        parent=text(spec.parent),
        deserved=_resources("spec.deserved", spec.deserved),
        capability=_resources("spec.capability", spec.capability),
        namespaces=spec.namespaces,
        open=spec.state == "Open",
        request_nodes=spec.request_nodes,
        hold_room_after_seconds=_duration("spec.holdRoomAfter", spec.hold_room_after),
        usage_half_life_seconds=_half_life("spec.usageHalfLife", spec.usage_half_life),
        windows=tuple(_window(f"spec.windows[{i}]", window) for i, window in enumerate(spec.windows)),
        priority_class=spec.priority_class_name,
        penalty=None if spec.penalty is None else _penalty(spec.penalty),
        ledger=None if wire.status.ledger is None else _ledger(wire.status.ledger),
    )
    for resource, amount in queue.deserved.items():
        if amount > queue.capability.get(resource, amount):
            raise InputError(f"spec.deserved: {resource} is above spec.capability; lower it, or raise that")
    return queue


def convert_pod_group(wire: WirePodGroup) -> PodGroup:
    meta, spec, status = wire.metadata, wire.spec, wire.status
    namespace = meta.namespace or "default"
    return PodGroup(
        namespace=namespace,
        name=meta.name,
        uid=meta.uid or f"podgroup/{namespace}/{meta.name}",
        created=_seconds(meta.creation_timestamp) or 0,
        min_member=spec.min_member,
        queue=text(spec.queue),
        min_resources=_resources("spec.minResources", spec.min_resources),
        priority_class=spec.priority_class_name,
        timeout_seconds=spec.schedule_timeout_seconds,
        ttl_seconds=spec.ttl_seconds_after_finished,
        made=MADE_LABEL in meta.labels,
        status=GroupStatus(
            phase=status.phase,
            pending=status.pending,
            running=status.running,
            succeeded=status.succeeded,
            failed=status.failed,
            succeeded_deleted=status.succeeded_deleted,
            run=status.run,
            run_since=_seconds(status.run_since),
            started=_seconds(status.start_time),
            finished=_seconds(status.finish_time),
            incomplete_since=_seconds(status.incomplete_since),
            rollbacks=status.rollbacks,
            retry_at=_seconds(status.retry_time),
            last_failure=status.last_failure,
        ),
    )


def ledger_manifest(ledger: Ledger) -> dict[str, Any]:
    """What goes in a Queue's `status.ledger`."""
    wire = WireLedger(
        version=LEDGER_VERSION,
        at=ledger.at,
        usage=dict(ledger.usage),
        penalty=ledger.penalty,
        charged=tuple(WireCharged(uid, until) for uid, until in ledger.charged.items()),
        settled_before=ledger.settled_before,
        class_written_at=ledger.class_written_at,
    )
    manifest: dict[str, Any] = to_builtins(wire)
    return manifest


def group_status_manifest(status: GroupStatus) -> dict[str, Any]:
    """A merge patch of a PodGroup's status, in which None removes a time."""
    wire = WireGroupStatus(
        phase=status.phase,
        pending=status.pending,
        running=status.running,
        succeeded=status.succeeded,
        failed=status.failed,
        succeeded_deleted=status.succeeded_deleted,
        run=status.run,
        run_since=_moment(status.run_since),
        start_time=_moment(status.started),
        finish_time=_moment(status.finished),
        incomplete_since=_moment(status.incomplete_since),
        rollbacks=status.rollbacks,
        retry_time=_moment(status.retry_at),
        last_failure=status.last_failure,
    )
    manifest: dict[str, Any] = to_builtins(wire)
    return manifest


def made_group_manifest(namespace: str, name: str, min_member: int, queue: str) -> dict[str, Any]:
    """The PodGroup for pods that state their group's size themselves."""
    return {
        "apiVersion": API_VERSION,
        "kind": "PodGroup",
        "metadata": {"namespace": namespace, "name": name, "labels": {MADE_LABEL: "true"}},
        "spec": {"minMember": min_member, "queue": queue, "ttlSecondsAfterFinished": MADE_TTL_SECONDS},
    }


def _seconds(moment: datetime | None) -> float | None:
    return None if moment is None else seconds(moment)


def _moment(timestamp: float | None) -> datetime | None:
    return None if timestamp is None else datetime.fromtimestamp(timestamp, UTC)


def _duration(path: str, value: Duration) -> float:
    with located(path):
        return parse_duration(value)


def _half_life(path: str, value: Duration) -> float:
    half_life = _duration(path, value)
    if half_life <= 0:
        raise InputError(f"{path}: a half-life must be longer than 0")
    return half_life


def _check_names(path: str, resources: Mapping[str, object]) -> None:
    for name in resources:
        if name not in _NATIVE and "/" not in name and not name.startswith(HUGEPAGES):
            guess = f"; did you mean {GPU!r}?" if "gpu" in name.lower() else did_you_mean(name, _NATIVE)
            raise InputError(f"{path}: no pod can request {name!r}{guess}")


def _resources(path: str, quantities: Quantities) -> Resources:
    _check_names(path, quantities)
    with located(path):
        return parse_resources(quantities)


def _window(path: str, wire: WireWindow) -> Window:
    try:
        ZoneInfo(wire.time_zone)
    except (KeyError, ValueError, OSError):
        guess = closest(wire.time_zone, sorted(available_timezones()), cutoff=0.6)
        hint = f"did you mean {guess!r}?" if guess else "write a name such as Europe/Berlin"
        raise InputError(f"{path}.timeZone: unknown time zone {wire.time_zone!r}; {hint}") from None
    days = frozenset(_day(f"{path}.days", day) for day in wire.days or DAYS)
    return Window(days, _minute(f"{path}.from", wire.start), _minute(f"{path}.to", wire.end), wire.time_zone)


def _day(path: str, word: str) -> int:
    for number, name in enumerate(_DAY_NAMES):
        if word.lower() in (name, name[:3]):
            return number
    raise InputError(f"{path}: unknown day {word!r}{did_you_mean(word, DAYS)}")


def _minute(path: str, clock: str) -> int:
    match = _CLOCK.fullmatch(clock.strip())
    if match is None:
        raise InputError(f"{path}: {clock!r} is not a time of day; write the likes of 06:30 or 22:00")
    return int(match[1]) * 60 + int(match[2]) if match[1] else MINUTES_PER_DAY


def _penalty(wire: WirePenalty) -> Penalty:
    _check_names("spec.penalty.perResourceHour", wire.per_resource_hour)
    return Penalty(
        per_run=wire.per_run,
        per_resource_hour=FrozenMap(wire.per_resource_hour),
        half_life_seconds=_half_life("spec.penalty.halfLife", wire.half_life),
        floor=wire.floor,
        recreate=wire.recreate,
        min_interval_seconds=_duration("spec.penalty.minInterval", wire.min_interval),
        recovery_step=wire.recovery_step,
    )


def _ledger(wire: WireLedger) -> Ledger:
    if wire.version != LEDGER_VERSION:
        raise InputError(
            f"status.ledger: this wattif reads version {LEDGER_VERSION}, not {wire.version}; "
            "upgrade wattif, or remove the ledger to start from no usage"
        )
    return Ledger(
        at=wire.at,
        usage=FrozenMap(wire.usage),
        penalty=wire.penalty,
        charged=FrozenMap({entry.uid: entry.until for entry in wire.charged}),
        settled_before=wire.settled_before,
        class_written_at=wire.class_written_at,
    )
