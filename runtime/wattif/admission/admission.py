"""Events in, actions out. It has no clock and does no I/O, and can be rebuilt from API objects alone."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from wattif.admission.actions import Actions, GroupReport, QueueReport
from wattif.admission.books import Books
from wattif.admission.cycle import Cycle
from wattif.admission.lifecycle import Lifecycle
from wattif.admission.no_room import size_problem
from wattif.admission.order import Order
from wattif.admission.policy import Standing
from wattif.admission.reports import Reports
from wattif.admission.room import Room
from wattif.admission.roster import Roster
from wattif.admission.spoiled import mend_plans
from wattif.api.node import Node
from wattif.api.objects import Namespace, PriorityClass
from wattif.api.pod import Pod
from wattif.api.queue import GroupStatus, PodGroup, Queue
from wattif.cache.cluster import Keyed
from wattif.framework.runtime import Framework


class Admission:
    """Decides about queued pods on the cluster that `frameworks`, one for each profile, share.

    It places, holds and removes every pod that it is told about: a bound pod on its node, and an admitted
    one on its planned node. The caller may place and remove other pods itself. At start-up, tell it of all
    other objects, then of the pods, and only then run a cycle.

    `start_timestamp` is the date of time 0, in seconds since the epoch. `request_nodes` is False where there
    is no autoscaler to show pods to. With `isolate_plugin_errors`, a group about which a plugin raises waits
    with the error as its message, and the cycle goes on.
    """

    def __init__(
        self,
        frameworks: Sequence[Framework],
        queue_all: bool = False,
        start_timestamp: float = 0.0,
        request_nodes: bool = True,
        isolate_plugin_errors: bool = False,
    ) -> None:
        self.cluster = frameworks[0].cluster
        self._books = Books(Room(frameworks), start_timestamp)
        self._roster = Roster(self._books, queue_all)
        self._order = Order(self._books, isolate_plugin_errors)
        self._lifecycle = Lifecycle(self._books, self._roster, self._order)
        self._cycle = Cycle(self._books, self._order, self._lifecycle, request_nodes)

    # Events

    def put(self, item: Node | Keyed, now: float) -> None:
        """An object other than a pod was added or changed."""
        books = self._books
        if isinstance(item, PodGroup):
            if self._roster.put_group(item, now):
                self.cluster.put(replace(item, status=GroupStatus()))
        elif isinstance(item, Node):
            if self.cluster.set_node(item):
                self._roster.disturbed.add(item.name)
        elif isinstance(item, Queue):
            if books.accounts.put(item, now):
                self.cluster.put(replace(item, ledger=None))
                self._queues_changed()
        elif isinstance(item, PriorityClass):
            self.cluster.put(item)
            if books.classes.put(item):
                self._lifecycle.reconsider_all()
        else:
            self.cluster.put(item)
            if isinstance(item, Namespace):
                self._roster.namespace_changed(item.name, now)

    def delete(self, item: Node | Keyed, now: float) -> None:
        """An object other than a pod has gone. A Queue or PodGroup of another UID keeps its place."""
        if isinstance(item, Node):
            self.cluster.remove_node(item.name)
            self._roster.disturbed.add(item.name)
        elif isinstance(item, PodGroup):
            if self._roster.delete_group(item):
                self.cluster.delete(PodGroup, item.key)
        elif isinstance(item, Queue):
            current = self.cluster.objects(Queue).get(item.key)
            if current is not None and current.uid == item.uid:
                self.cluster.delete(Queue, item.key)
                self._books.delete_queue(item.name, now)
                self._queues_changed()
        else:
            self.cluster.delete(type(item), item.key)
            if isinstance(item, PriorityClass):
                self._books.classes.delete(item.name)

    def put_pod(self, pod: Pod, now: float, refusal: str = "") -> None:
        """A pod was added or changed. `refusal` is the scheduler's message, if it has failed to place it."""
        self._roster.put_pod(pod, now, refusal)

    def delete_pod(self, uid: str, now: float) -> None:
        self._roster.delete_pod(uid, now)

    def ask_checks_again(self) -> None:
        """What a check plugin goes by has changed, so the times that it gave no longer stand."""
        self._books.dirty.update((group, None) for group in self._books.groups.values() if group.obstacle)

    def never_ends(self, uid: str) -> None:
        """Says that a placed pod is a fixture, so that no room is held in the hope that it will go."""
        self._books.fixtures.add(uid)

    def _queues_changed(self) -> None:
        self._books.classes.queues_changed()
        self._lifecycle.reconsider_all()

    # Decisions

    def cycle(self, now: float, floor: float = -math.inf) -> Actions:
        """Call it after any events, and again at the `wake_at` that it gives.

        With `floor`, it stops at the first group whose pods have a lower priority, penalty included, so that
        plain pods can go in between. `wake_at` is then `now`.
        """
        books, lifecycle = self._books, self._lifecycle
        lifecycle.run(now)
        if self._roster.disturbed:
            mend_plans(books, self._order, self._roster.disturbed, now)
            self._roster.disturbed.clear()
            lifecycle.settle_changed(now)
        self._cycle.run(now, floor)
        actions, books.actions = books.actions, Actions()
        for name in actions.charged:
            books.accounts.by_name[name].trim(now)
        if books.classes.wake_at <= now:
            actions.classes = books.classes.changes(now)
        actions.wake_at = min(lifecycle.wake_at, self._cycle.wake_at, books.classes.wake_at)
        return actions

    # Questions

    def queue_of(self, pod: Pod) -> str | None:
        """The pod's queue, or None if it is a plain pod or another scheduler's."""
        return self._roster.queue_of(pod)

    def size_problem(self, pod: Pod) -> str | None:
        """Says so if the pod is larger than every node."""
        return size_problem(self._books.room, pod)

    def group_reports(self, now: float) -> list[GroupReport]:
        """Every PodGroup and every other group that waits, as of the last cycle."""
        return Reports(self._books, self._order, now).groups()

    def queue_reports(self, now: float) -> list[QueueReport]:
        return Reports(self._books, self._order, now).queues()

    def standings(self, now: float) -> list[Standing]:
        """Each queue's share and penalty. Unlike the reports, it takes no longer when many groups wait."""
        return [self._order.standing(account, now) for account in self._books.accounts.defined()]
