"""Reads the NodeEvents kind, which scripts changes to nodes, and checks the node events of every format."""

from dataclasses import replace
from typing import Any, Literal

from wattif.api.duration import parse_duration
from wattif.api.node import Taint
from wattif.api.types.constraints import Effect
from wattif.api.types.meta import Scalar, text
from wattif.errors import InputError
from wattif.reading.convert import closest, located
from wattif.reading.dates import parse_date
from wattif_sim.core.clock import without_float_error
from wattif_sim.core.scenario import NodeEvent, node_like
from wattif_sim.inputs.draft import Draft
from wattif_sim.inputs.manifests.sim_kinds import KnownKeysOnly, SimManifest, decode, node_from_template

_NEEDED_KEY = {"add": "template", "label": "labels", "taint": "taints", "untaint": "taints"}


class _Taint(KnownKeysOnly):
    key: str
    value: Scalar = ""
    effect: Effect = "NoSchedule"


class _WrittenEvent(KnownKeysOnly):
    at: str | float
    action: Literal["add", "remove", "fail", "cordon", "uncordon", "label", "taint", "untaint"]
    node: str | int
    template: dict[str, Any] | None = None
    labels: dict[str, Scalar] | None = None
    taints: tuple[_Taint, ...] = ()


class _NodeEventsSpec(KnownKeysOnly):
    events: list[_WrittenEvent]


class _NodeEvents(SimManifest, kw_only=True):
    spec: _NodeEventsSpec


def read_node_events(manifest: dict[str, Any], where: str, draft: Draft) -> None:
    with located(where):
        events = decode(manifest, _NodeEvents).spec.events
    for index, written in enumerate(events):
        place = f"{where}: spec.events[{index}]"
        with located(place):
            event, dated = _event(written)
        draft.add_event(event, place, dated=dated)


def _event(written: _WrittenEvent) -> tuple[NodeEvent, bool]:
    for key in ("template", "labels", "taints"):
        if bool(getattr(written, key)) != (needed := key == _NEEDED_KEY.get(written.action)):
            raise InputError(f"the action {written.action} {'needs' if needed else 'takes no'} {key!r}")
    name, node = str(written.node), None
    if written.template:
        with located("template"):
            node = node_like(node_from_template(name, written.template), name)
    with located("at"):
        dated = isinstance(written.at, str) and any(mark in written.at[1:] for mark in "-/:")
        time = parse_date(str(written.at)) if dated else parse_duration(written.at)
    labels = {key: None if value is None else text(value) for key, value in (written.labels or {}).items()}
    taints = tuple(Taint(taint.key, text(taint.value), taint.effect) for taint in written.taints)
    return NodeEvent(time, written.action, name, node, labels, taints), dated


def ordered_events(draft: Draft, origin: float | None) -> list[NodeEvent]:
    """All events on the virtual clock, once it is sure that each finds its node. `origin` dates time 0."""
    timed = []
    for event, where, dated in draft.events:
        if dated and origin is None:
            raise InputError(f"{where}: at: a date needs a dated workload, or a Simulation with a start")
        seconds = max(event.time - origin, 0) if dated and origin is not None else event.time
        timed.append((replace(event, time=without_float_error(seconds / draft.options.speedup)), where))
    timed.sort(key=lambda pair: pair[0].time)

    present = set(draft.node_places)
    autoscaled = {group.name for group in draft.scenario.node_groups if group.autoscale}
    for event, where in timed:
        if event.action == "add":
            if event.name in present:
                raise InputError(f"{where}: duplicate node name {event.name!r}; that node is still there")
            present.add(event.name)
        elif event.name not in present and event.name.rpartition("-")[0] not in autoscaled:
            near = closest(event.name, present)
            hint = f"; did you mean {near!r}?" if near else ""
            raise InputError(f"{where}: there is no node {event.name!r} at that time{hint}")
        elif event.action in ("remove", "fail"):
            present.discard(event.name)
    return [event for event, _ in timed]
