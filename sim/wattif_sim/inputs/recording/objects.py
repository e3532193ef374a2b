"""Follows nodes and other objects, apart from pods and jobs, through a recording.

An object that a cluster file also defines keeps the file's definition, which is how a user asks
"what if this Queue had been different?".
"""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from wattif.admission.queues.priority_classes import original_value
from wattif.api import keys
from wattif.api.device_counts import gpu_resource
from wattif.api.devices import ResourceSlice
from wattif.api.frozen import FrozenMap
from wattif.api.node import Node
from wattif.api.objects import PriorityClass
from wattif.api.power_policy import PowerPolicy
from wattif.api.power_state import as_awake
from wattif.api.queue import GroupStatus, PodGroup, Queue
from wattif.api.resource_quota import ResourceQuota
from wattif.api.topology import Topology
from wattif.api.workload_class import WorkloadClass
from wattif.cache.cluster import Keyed
from wattif.energy.power import Power, power_of, power_or_unknown
from wattif.energy.speed import check_energy_annotations
from wattif.energy.typical import TypicalWatts
from wattif.errors import InputError
from wattif_sim.core.recording import CurveChange, ObjectChange, Recording
from wattif_sim.core.scenario import NodeEvent
from wattif_sim.inputs.draft import Draft
from wattif_sim.inputs.recording.operator_log import OperatorLog
from wattif_sim.inputs.recording.sleep import RecordedSleep
from wattif_sim.inputs.recording.speeds import HardwareChange, RecordedPod, RecordedSpeeds
from wattif_sim.inputs.reshaping import reshaped_group
from wattif_sim.recordings.format import Delete, Put

_OUTLIVE_DELETION = ("PodGroup", "PriorityClass")
"""The operator deletes these itself, and under another policy their pods may still be waiting."""


class Objects:
    def __init__(self, recording: Recording, draft: Draft, log: OperatorLog) -> None:
        self.in_snapshot = True
        self._snapshot: dict[tuple[str, str], tuple[Keyed, Put, str]] = {}
        self._log = log
        self._recording = recording
        self._draft = draft
        self._options = draft.options
        self._overridden = {(type(item).__name__, item.key) for item in draft.scenario.objects}
        added = {event.name for event, *_ in draft.events if event.action == "add"}
        self._scripted = {("Node", event.name) for event, *_ in draft.events}
        """The nodes that NodeEvents name. They appear as recorded, and from then on follow those."""
        self.node_names = set(draft.node_places) | added
        self._overridden |= {("Node", name) for name in self.node_names}
        self._file_nodes = draft.scenario.initial_nodes()
        self._current: dict[tuple[str, str], Any] = {}
        self._changes: list[tuple[ObjectChange, int]] = []
        """Each with its resource version."""
        self._hardware: list[HardwareChange] = []
        self._sleep = RecordedSleep(recording)
        recording.groups = set(draft.cluster.objects(PodGroup))
        recording.changes = lambda origin: list(self._on_clock(origin))

    def put(self, item: Node | Keyed, line: Put, where: str) -> None:
        at = None if self.in_snapshot else line.at
        key = type(item).__name__, item.name if isinstance(item, Node) else item.key
        old = self._current.get(key)
        if (shown := self._follow_sleep(item, old, at or 0)) is None:
            return
        item = shown
        if isinstance(item, Node):
            self._recording.powers.append(CurveChange(at or 0, item.name, self._power_of(item)))
            self._hardware.append((at or 0, self._as_it_was(item)))
        elif isinstance(item, WorkloadClass) and at is not None and key not in self._overridden:
            self._hardware.append((at, item))
        elif isinstance(item, ResourceSlice) and gpu_resource(item.driver):
            self._recording.gpus_in_slices.add(item.node_name)
        if key in self._overridden or (old is not None and key in self._scripted):
            if isinstance(item, Queue) and at is None:
                self._lend_ledger(item)
            return
        if isinstance(item, Node):
            self._put_node(item, old is None, at, where)
        elif at is None:
            self._snapshot[key] = item, line, where
        elif _is_operators_doing(item, old):
            if isinstance(item, PodGroup):
                self._log.note_made_group(item.key, line.rv)
            return
        else:
            item = _without_past(item)
            self._changes.append((ObjectChange(line.at, item), line.rv))
        self._current[key] = item
        if isinstance(item, PodGroup):
            self._recording.groups.add(item.key)

    def _follow_sleep(self, item: Node | Keyed, old: Any, at: float) -> Node | Keyed | None:
        """The object as a replay takes it. None for a change to a node that is off or booting."""
        if isinstance(item, PowerPolicy):
            self._sleep.put_policy(item, at)
            if item.sleep and not item.sleep.driver:
                self._draft.note(
                    f"PowerPolicy {item.name} has no driver, so the cluster switched no node off for it. "
                    "The replay does."
                )
        elif isinstance(item, Node):
            self._sleep.put_node(item, at)
            if (awake := as_awake(item)) is not item:
                return awake if old is None else None
        return item

    def end_snapshot(self) -> None:
        self.in_snapshot = False
        for item, line, where in self._snapshot.values():
            self._draft.add_object(item, where)
            if (specs := self._draft.scenario.specs_like(item)) is not None:
                specs.setdefault(item.key, msgspec.json.decode(line.object).get("spec", {}))
        self._snapshot.clear()

    def delete(self, line: Delete, where: str) -> None:
        key = line.kind, f"{line.namespace}/{line.name}" if line.namespace else line.name
        if line.kind == "Node":
            self._recording.powers.append(CurveChange(line.at, line.name, None))
            self._sleep.not_asleep(line.name, line.at)
        elif line.kind == "PowerPolicy":
            self._sleep.delete_policy(line.name)
        if line.kind in _OUTLIVE_DELETION or key in self._scripted or key not in self._current:
            return
        item = self._current.pop(key)
        if isinstance(item, WorkloadClass):
            self._hardware.append((line.at, item.name))
        if isinstance(item, Node):
            event = NodeEvent(self._recording.start + line.at, "remove", item.name)
            self._draft.add_event(event, where, dated=True)
        else:
            self._changes.append((ObjectChange(line.at, item, deleted=True), line.rv))

    def measure_speeds(self, pods: Iterable[RecordedPod]) -> None:
        classes = self._draft.cluster.objects(WorkloadClass)
        self._recording.has_speeds = bool(classes) or any(
            not isinstance(item, Node) or keys.SPEED in item.annotations for _, item in self._hardware
        )
        if self._recording.has_speeds:
            RecordedSpeeds(classes).measure(self._hardware, pods)

    def _as_it_was(self, node: Node) -> Node:
        """With the speed and watts that a cluster file gives it, where the cluster gave none."""
        if (given := self._file_nodes.get(node.name)) is None:
            return node
        lent = (keys.SPEED,) if power_or_unknown(node).known else (keys.SPEED, keys.GPU_WATTS)
        annotations = {key: given.annotations[key] for key in lent if key in given.annotations}
        labels = FrozenMap({**given.labels, **node.labels})
        return replace(node, labels=labels, annotations=FrozenMap({**annotations, **node.annotations}))

    def _power_of(self, node: Node) -> Power:
        """If the cluster had no curves on a node, those that a cluster file gives it count for it too.

        An imported node's curves are mostly assumed, so they give way to the file's as well.
        """
        in_file = self._file_nodes.get(node.name)
        if in_file is not None and (
            not power_or_unknown(node).known or (self._recording.imported and power_or_unknown(in_file).known)
        ):
            node = replace(node, annotations=in_file.annotations)
        return power_or_unknown(TypicalWatts().fill(node) if self._options.typical_watts else node)

    def _put_node(self, node: Node, is_new: bool, at: float | None, where: str) -> None:
        self.node_names.add(node.name)
        try:
            power_of(node)
        except InputError as error:  # The cluster went on without the curve, and so must its replay.
            self._draft.note(f"A recorded power curve was ignored. {error}")
            curves = keys.CPU_WATTS, keys.GPU_WATTS
            kept = {key: value for key, value in node.annotations.items() if key not in curves}
            node = replace(node, annotations=FrozenMap(kept))
        try:
            check_energy_annotations(node)
        except InputError as error:
            self._draft.note(f"A recorded annotation was ignored. {error}")
        if at is None:
            self._draft.add_node(node, where)
        else:
            event = NodeEvent(self._recording.start + at, "add" if is_new else "update", node.name, node)
            self._draft.add_event(event, where, dated=True)

    def _lend_ledger(self, recorded: Queue) -> None:
        """Gives a cluster file's Queue the recorded one's past usage, which a new spec doesn't change."""
        objects = self._draft.scenario.objects
        for index, item in enumerate(objects):
            if isinstance(item, Queue) and item.name == recorded.name and item.ledger is None:
                objects[index] = replace(item, ledger=recorded.ledger)

    def _as_read(self, change: ObjectChange, version: int) -> ObjectChange:
        """What only admission reads takes effect in the cycle that read it."""
        if not isinstance(change.item, Queue | PodGroup | PowerPolicy | ResourceQuota | Topology):
            return change
        kind, log = type(change.item).__name__, self._log
        return change._replace(
            time=log.read_at(kind, version) or log.after_unread(kind, version, change.time)
        )

    def _on_clock(self, origin: float) -> Iterator[ObjectChange]:
        changes = (self._as_read(change, version) for change, version in self._changes)
        for at, item, deleted in sorted(changes, key=lambda change: change.time):
            copies = reshaped_group(item, origin, self._options) if isinstance(item, PodGroup) else [item]
            for copy in copies:
                yield ObjectChange(self._recording.on_clock(at, origin), copy, deleted)


def _without_past(item: Keyed) -> Keyed:
    if isinstance(item, Queue):
        return replace(item, created=0, ledger=None)
    return replace(item, status=GroupStatus(), made=False) if isinstance(item, PodGroup) else item


def _is_operators_doing(item: Keyed, old: Any) -> bool:
    """Whether the replay's own admission will do the like: make a group, or penalise a class."""
    if isinstance(item, PodGroup):
        return item.made and old is None
    if isinstance(item, PriorityClass) and old is not None:
        return _unpenalised(item) == _unpenalised(old)
    return False


def _unpenalised(item: PriorityClass) -> tuple[int, bool, bool]:
    return original_value(item), item.preempts, item.global_default
