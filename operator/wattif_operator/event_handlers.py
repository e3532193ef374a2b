"""Feeds admission what the watches see."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from wattif.admission.admission import Admission
from wattif_kube import Client, Event, Watch
from wattif_kube.watch import SILENCE_SECONDS
from wattif_operator.status.conditions import StatusCondition, conditions_of, find

KINDS_BEFORE_PODS = (
    "Queue",
    "PodGroup",
    "PriorityClass",
    "Namespace",
    "Node",
    "PodDisruptionBudget",
    "Service",
    "ReplicaSet",
    "StatefulSet",
    "ReplicationController",
)


def refusal_of(conditions: Sequence[StatusCondition]) -> str:
    """Why kube-scheduler last failed to place or bind a pod."""
    scheduled = find(conditions, "PodScheduled")
    refused = scheduled and scheduled.status == "False" and scheduled.reason != "SchedulingGated"
    return scheduled.message if scheduled and refused else ""


class EventHandlers:
    """`replaced` has the UIDs of the classes that we delete only to create them again."""

    def __init__(self, client: Client, admission: Admission, replaced: Mapping[str, str]) -> None:
        self.changed = asyncio.Event()
        self.listeners: list[Callable[[Event, Sequence[StatusCondition]], object]] = []
        """Each gets every event, with the object's conditions, unless it is a bound pod."""
        self._admission = admission
        self._replaced = replaced
        self._values: dict[str, Any] = {}
        self._others = [Watch(client, kind, self._on_object) for kind in KINDS_BEFORE_PODS]
        self._pods = Watch(client, "Pod", self._on_pod)

    @property
    def current(self) -> bool:
        """False once a watch is overdue, when a timeout might be judged on what is no longer so."""
        return all(watch.age_seconds < SILENCE_SECONDS for watch in (self._pods, *self._others))

    async def start(self, tasks: asyncio.TaskGroup) -> None:
        """Returns once admission has seen all that exists."""
        for watches in (self._others, [self._pods]):
            for watch in watches:
                tasks.create_task(watch.run())
            for watch in watches:
                await watch.synced.wait()

    def _on_pod(self, event: Event) -> None:
        conditions: Sequence[StatusCondition] = ()
        if event.deleted:
            self._admission.delete_pod(event.uid, time.time())
        elif event.value is not None:
            conditions = () if event.value.node_name else conditions_of(event.raw)
            self._admission.put_pod(event.value, time.time(), refusal_of(conditions))
        self._tell(event, conditions)

    def _on_object(self, event: Event) -> None:
        if event.deleted:
            last = self._values.pop(event.uid, None)
            if last is not None and self._replaced.get(event.name) != event.uid:
                self._admission.delete(last, time.time())
        elif event.value is not None:
            if self._values.get(event.uid) == event.value and event.kind == "Node":
                return  # A kubelet's heartbeat.
            self._values[event.uid] = event.value
            self._admission.put(event.value, time.time())
        self._tell(event, conditions_of(event.raw) if event.kind in ("Queue", "PodGroup") else ())

    def _tell(self, event: Event, conditions: Sequence[StatusCondition]) -> None:
        self.changed.set()
        for listener in self.listeners:
            listener(event, conditions)
