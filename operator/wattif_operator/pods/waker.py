"""Makes kube-scheduler retry the pods that the extender refused because of a reservation, once one ends.

A reservation that ends without a bind changes nothing that kube-scheduler watches, so it would leave those
pods unschedulable for five minutes.
"""

import math
from collections.abc import Sequence
from functools import partial

from wattif.admission.plans import holds_room
from wattif.api.failures import FailureCode
from wattif.api.pod import Pod
from wattif_kube import Client, Event
from wattif_operator.pods import writes
from wattif_operator.status.conditions import StatusCondition, scheduling_failure
from wattif_operator.work_queue import WorkQueue

PAUSE_SECONDS = 2.0
"""The least time between two rounds of waking."""
LATE_SECONDS = 5.0
"""How long after a reservation has ended a refusal because of it may still turn up."""


class Waker:
    def __init__(self, client: Client, work_queue: WorkQueue) -> None:
        self._client = client
        self._work_queue = work_queue
        self._held_nodes: dict[str, str] = {}
        self._refused: dict[str, Pod] = {}
        self._freed = True  # A reservation may have ended while no one led.
        self._freed_at = -math.inf
        self._woken: set[str] = set()

    def observe(self, event: Event, conditions: Sequence[StatusCondition]) -> None:
        pod: Pod | None = None if event.deleted else event.value
        held = self._held_nodes.pop(event.uid, None)
        if pod is not None and holds_room(pod):
            self._held_nodes[event.uid] = pod.planned_node
        if held and held not in (pod and pod.node_name, self._held_nodes.get(event.uid)):
            self._freed = True
        failure = scheduling_failure(conditions)
        if pod is not None and failure is not None and FailureCode.ROOM_HELD in failure.codes:
            self._refused[event.uid] = pod
        elif self._refused.pop(event.uid, None):
            self._work_queue.drop(f"{event.uid}/wake")

    def wake(self, now: float) -> None:
        if self._freed and now >= self._freed_at + PAUSE_SECONDS:
            self._freed, self._freed_at = False, now
            self._woken.clear()
        if now < self._freed_at + LATE_SECONDS:
            for uid in self._refused.keys() - self._woken:
                self._woken.add(uid)
                self._work_queue.submit(f"{uid}/wake", partial(writes.wake, self._client, self._refused[uid]))
