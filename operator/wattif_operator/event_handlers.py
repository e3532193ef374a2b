"""The leader's informer: watches everything that admission reads, and hands it each event.

Admission does not read from kopf. It needs every pod, decoded cheaply, and every deletion, and kopf
reports none that happened while a watch had expired.
"""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from wattif.admission.admission import Admission
from wattif_kube import Client, Event, Watch
from wattif_kube.watch import SILENCE_SECONDS
from wattif_operator.status.conditions import StatusCondition, conditions_of, scheduling_failure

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

PodListener = Callable[[Event, Sequence[StatusCondition]], object]
"""It gets each event of a pod, after admission has, with the pod's conditions unless the pod is bound."""


class EventHandlers:
    """`replaced` has, by name, the UID of each PriorityClass that we delete only to create it again.

    Admission is not told of those deletions.
    """

    def __init__(
        self,
        client: Client,
        admission: Admission,
        replaced: Mapping[str, str],
        pod_listeners: Sequence[PodListener],
    ) -> None:
        self.changed = asyncio.Event()
        """Set at each event."""
        self._admission = admission
        self._replaced = replaced
        self._pod_listeners = pod_listeners
        self._values: dict[str, Any] = {}
        """By UID, all but pods: the last version that could be parsed, or None."""
        self._others = [Watch(client, kind, self._on_object) for kind in KINDS_BEFORE_PODS]
        self._pods = Watch(client, "Pod", self._on_pod)

    @property
    def current(self) -> bool:
        """False while a watch is silent for too long. A gang might then be timed out though it is bound."""
        return all(watch.age_seconds < SILENCE_SECONDS for watch in (self._pods, *self._others))

    def has(self, uid: str) -> bool:
        """Whether an object other than a pod exists, as far as the watches know."""
        return uid in self._values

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
            self._admission.put_pod(event.value, time.time(), scheduling_failure(conditions))
        self.changed.set()
        for listener in self._pod_listeners:
            listener(event, conditions)

    def _on_object(self, event: Event) -> None:
        if event.deleted:
            last = self._values.pop(event.uid, None)
            if last is not None and self._replaced.get(event.name) != event.uid:
                self._admission.delete(last, time.time())
        elif event.value is None:
            self._values.setdefault(event.uid, None)
        elif event.kind == "Node" and self._values.get(event.uid) == event.value:
            return  # A kubelet's heartbeat.
        else:
            self._values[event.uid] = event.value
            self._admission.put(event.value, time.time())
        self.changed.set()
