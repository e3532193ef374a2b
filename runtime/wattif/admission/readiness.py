"""Puts a group with waiting members in the line, or says what keeps it out."""

import math

from wattif.admission.actions import NewGroup, Reason
from wattif.admission.books import REPEAT_SECONDS, Books
from wattif.admission.group import Group
from wattif.admission.order import Order
from wattif.admission.policy import Wait
from wattif.admission.roster import Roster
from wattif.admission.rules import submission_problem
from wattif.admission.runs import is_outdated
from wattif.api.pod import Pod
from wattif.api.queue import Queue


class Readiness:
    def __init__(self, books: Books, roster: Roster, order: Order) -> None:
        self.ask_again: list[Group] = []
        """Groups that a check keeps waiting for no stated time."""
        self._books = books
        self._roster = roster
        self._order = order

    def describe(self, group: Group, pod: Pod) -> None:
        """Finds the group's priority: by its PodGroup's class, its pods', or else its queue's."""
        classes, spec, shape = self._books.classes, group.spec, pod.shape
        name = spec.priority_class if spec and spec.priority_class else shape.priority_class
        named = classes.known.get(name)
        if named.global_default if named else not (name or shape.priority):
            named = classes.known.get(group.account.queue.priority_class) or named
        priority = classes.originals[named.name] if named else shape.priority
        if priority != group.priority and (group.planned or group.bound or group.leaving):
            self._books.tiers.tables.clear()
        group.priority = priority
        group.preempts = shape.preempts and (named is None or named.preempts)
        if group.created == math.inf:
            group.created = (spec.created if spec and not (spec.made or group.run) else 0) or pod.created

    def line_up(self, group: Group, now: float) -> float:
        """Gives the time at which to look at the group again."""
        books = self._books
        count = max(1, group.missing)
        batch = group.ready(count)
        pod = batch[0].pod if batch else next(iter(group.waiting.values())).pod
        if group not in books.active:
            self._join_queue(group, pod, now)
        due = self._find_obstacle(group, pod, count - len(batch), now)
        if due is None:
            group.batch = batch
            ready_since = max([member.pod.created for member in batch])
            group.starves_at = ready_since + group.account.queue.hold_room_after_seconds
            estimates = [m.pod.expected_seconds for m in batch if m.pod.expected_seconds is not None]
            group.expected_seconds = max(estimates) if len(estimates) == count else None
            due = None if group in books.short else self.ask_checks(group, now)
        if group.hold is None and (due is not None or any(member.held_node for member in batch)):
            self._adopt_holds(group, now)
        if group.hold is not None and group.hold.members != group.batch:
            books.drop_hold(group)
        if due is None and group not in books.short and not (group.hold and group.hold.claim):
            books.line.add(group, self._order.ranks(group))
        return math.inf if due is None else due

    def _join_queue(self, group: Group, pod: Pod, now: float) -> None:
        name = self._roster.queue_of(pod)
        if name is not None and name != group.account.name:
            self._books.drop_hold(group)
            group.account = self._books.accounts.get(name, now)
        self.describe(group, pod)

    def _find_obstacle(self, group: Group, pod: Pod, lacking: int, now: float) -> float | None:
        """None if the group is ready, or else when to look again."""
        queue, due = group.account.queue, math.inf
        if group.spec is None and not group.lone:
            group.obstacle = Reason.NO_GROUP, f"there is no PodGroup {group.namespace}/{group.name}"
            if size := max(member.pod.min_member for member in group.waiting.values()):
                self._books.actions.new_groups.append(NewGroup(group.namespace, group.name, size, queue.name))
                due = now + REPEAT_SECONDS
        elif group.spec is not None and is_outdated(group):
            group.obstacle = Reason.NO_GROUP, "its PodGroup was made for earlier pods, and is being replaced"
            self._books.actions.expired.append(group.spec)
            due = now + REPEAT_SECONDS
        elif not queue.allows(group.namespace):
            queues = self._books.cluster.objects(Queue)
            group.obstacle = Reason.NAMESPACE, submission_problem(queue.name, group.namespace, queues) or ""
        elif len(group.waiting) < group.missing:
            present = group.min_member - group.missing + len(group.waiting)
            group.obstacle = Reason.TOO_FEW, f"it has {present} of its {group.min_member} members"
        elif lacking:
            group.obstacle = Reason.GATED, "another scheduling gate holds back a pod that it needs"
        elif group.retry_at is not None and now < group.retry_at:
            group.obstacle = Reason.BACKOFF, f"it was rolled back, and will try again: {group.last_failure}"
            due = group.retry_at
        else:
            return None
        return due

    def ask_checks(self, group: Group, now: float) -> float | None:
        """None if the check plugins let it go on, or else when to ask again."""
        wait = self._order.check(group, now)
        return None if wait is None else self.delay(group, wait, now)

    def delay(self, group: Group, wait: Wait, now: float) -> float:
        group.batch, group.obstacle = [], (Reason.DELAYED, wait.message)
        if now < wait.until < math.inf:
            return wait.until
        self.ask_again.append(group)
        return math.inf

    def _adopt_holds(self, group: Group, now: float) -> None:
        """Takes over the room that its pods were found holding, if that is room for the whole batch."""
        nodes = [member.held_node for member in group.batch]
        if nodes and all(nodes) and group not in self._books.short:
            self._books.claim(group, nodes, now)
        else:
            for member in group.waiting.values():
                self._books.unhold(member)
