"""Decides when a penalised queue's PriorityClass is to be created again with another value.

A class's value can't be edited, so the operator deletes the class and creates it anew. Pods that name it are
refused during that gap, so it is done only for a change that is worth it, and at a limited rate.
"""

import math

from wattif.admission.actions import ClassChange
from wattif.admission.queues.priority_classes import may_recreate, original_value
from wattif.admission.queues.state import QueueState
from wattif.admission.queues.tree import QueueTree
from wattif.api.objects import PriorityClass

_MARGIN = 1e-6
"""A wake-up aims this far past a rounding boundary, so that it finds the new value."""


class ClassRecreation:
    def __init__(self, queues: QueueTree) -> None:
        self.known: dict[str, PriorityClass] = {}
        """A deleted class stays, since its pods do, and since a penalised one is gone for a moment."""
        self.originals: dict[str, int] = {}
        """Each known class's value without any penalty."""
        self.wake_at = math.inf
        self._queues = queues
        self._values: dict[str, int] = {}
        """The present value of each class that exists and may be recreated."""
        self._penalised_by: dict[str, QueueState] = {}
        self._review_at: dict[str, float] = {}
        self._charged_for_run: set[str] = set()

    def put(self, item: PriorityClass) -> bool:
        """Says whether workloads' priorities may have changed."""
        old, self.known[item.name] = self.known.get(item.name), item
        before, self.originals[item.name] = self.originals.get(item.name), original_value(item)
        if may_recreate(item):
            self._values[item.name] = item.value
            self._review(item.name)
        else:
            self.delete(item.name)
        same_flags = old and (old.preempts, old.global_default) == (item.preempts, item.global_default)
        return before != self.originals[item.name] or not same_flags

    def delete(self, name: str) -> None:
        self._values.pop(name, None)

    def queues_changed(self) -> None:
        self._penalised_by.clear()
        for queue in self._queues.defined():
            if queue.spec.penalty is not None and queue.spec.penalty.recreate:
                self._penalised_by.setdefault(queue.spec.priority_class, queue)
        for name in self._values:
            self._review(name)

    def penalty_changed(self, queue: QueueState, for_run: bool = False) -> None:
        """The queue was charged for a run, or its charge by the hour has changed."""
        name = queue.spec.priority_class
        if self._penalised_by.get(name) is queue:
            self._review(name)
            if for_run:
                self._charged_for_run.add(name)

    def _review(self, name: str) -> None:
        self._review_at[name] = self.wake_at = -math.inf

    def value(self, queue: QueueState, now: float) -> int | None:
        """What the queue's class is worth under its penalty. A floor never raises it."""
        original, rule = self.originals.get(queue.spec.priority_class), queue.spec.penalty
        if original is None or rule is None:
            return original
        return min(original, max(rule.floor, original - round(queue.penalty.points(now))))

    def changes(self, now: float) -> list[ClassChange]:
        changes = []
        for name in sorted([name for name, at in self._review_at.items() if at <= now]):
            del self._review_at[name]
            if name in self._values and (change := self._change(name, now)):
                changes.append(change)
        self.wake_at = min(self._review_at.values(), default=math.inf)
        return changes

    def _change(self, name: str, now: float) -> ClassChange | None:
        current, original, queue = self._values[name], self.originals[name], self._penalised_by.get(name)
        if queue is None:  # Its Queue was deleted, or lost its penalty, so the class is restored.
            self._values[name] = original
            return None if current == original else ClassChange(name, original, original, "")
        rule, value = queue.spec.penalty, self.value(queue, now)
        assert rule is not None and value is not None
        floor, step = min(rule.floor, original), rule.recovery_step
        worth_a_gap = value != current and (
            abs(value - current) >= step
            or value in (original, floor)
            or (value < current and name in self._charged_for_run)
        )
        if worth_a_gap and queue.class_written_at is not None:
            allowed_at = queue.class_written_at + rule.min_interval_seconds
            if now < allowed_at:
                self._review_at[name] = allowed_at
                return None
        self._charged_for_run.discard(name)
        if worth_a_gap:
            current = self._values[name] = value
            queue.class_written_at = now
        # Look again when the value will have moved a whole step, up or down.
        next_at = math.inf
        if current < original:
            next_at = queue.penalty.reaches(original - min(current + step, original) + 0.5 - _MARGIN, now)
        if current > floor and next_at == math.inf:
            next_at = queue.penalty.reaches(original - max(current - step, floor) - 0.5 + _MARGIN, now)
        if next_at < math.inf:
            self._review_at[name] = max(next_at, now + 1e-3)
        return ClassChange(name, value, original, queue.name) if worth_a_gap else None
