"""A Queue as it is written, and the ledger that the operator keeps in its status."""

import re
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, available_timezones

from msgspec import Meta, field, to_builtins

from wattif.errors import InputError
from wattif.model.duration import parse_duration
from wattif.model.frozen import FrozenMap
from wattif.model.queue import DAYS, MINUTES_PER_DAY, Ledger, Penalty, Queue, Window
from wattif.reading.convert import closest, did_you_mean, located
from wattif.wire.custom import MAX_INT32, CustomObject, Spec, check_resource_names, checked_resources
from wattif.wire.meta import Quantities, Wire, text

LEDGER_VERSION = 1

_CLOCK = re.compile(r"([01]?[0-9]|2[0-3]):([0-5][0-9])|24:00")
_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

Duration = str | float
Charge = Annotated[float, Meta(ge=0, le=MAX_INT32)]
Amount = Annotated[float, Meta(ge=0, le=1e30)]


class WireWindow(Spec):
    days: tuple[str, ...] = ()
    start: str = field(default="00:00", name="from")
    end: str = field(default="24:00", name="to")
    time_zone: str = "UTC"


class WirePenalty(Spec):
    per_run: Charge = 0
    per_resource_hour: dict[str, Charge] = {}
    half_life: Duration = "1h"
    floor: Annotated[int, Meta(ge=-MAX_INT32 - 1, le=MAX_INT32)] = 0
    recreate: bool = False
    min_interval: Duration = "10s"
    recovery_step: Annotated[int, Meta(ge=1, le=MAX_INT32)] = 25


class QueueSpec(Spec):
    weight: Annotated[float, Meta(gt=0, le=MAX_INT32)] = 1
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


class WireQueue(CustomObject):
    spec: QueueSpec = field(default_factory=QueueSpec)
    status: WireQueueStatus = field(default_factory=WireQueueStatus)


def convert_queue(wire: WireQueue) -> Queue:
    meta, spec = wire.metadata, wire.spec
    queue = Queue(
        name=meta.name,
        uid=meta.uid,
        created=wire.created,
        weight=spec.weight,
        parent=text(spec.parent),
        deserved=checked_resources("spec.deserved", spec.deserved),
        capability=checked_resources("spec.capability", spec.capability),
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


def _duration(path: str, value: Duration) -> float:
    with located(path):
        return parse_duration(value)


def _half_life(path: str, value: Duration) -> float:
    half_life = _duration(path, value)
    if half_life <= 0:
        raise InputError(f"{path}: a half-life must be longer than 0")
    return half_life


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
    check_resource_names("spec.penalty.perResourceHour", wire.per_resource_hour)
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
