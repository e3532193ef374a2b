"""PriorityClasses: their original values, and when a penalised one is to be created again."""

import math

from wattif.admission.account import Account
from wattif.admission.accounts import Accounts
from wattif.admission.actions import ClassChange
from wattif.admission.rules import may_recreate, original_value
from wattif.api.objects import PriorityClass

_MARGIN = 1e-6
"""A wake-up aims this far past a rounding boundary, so that it finds the new value."""


class Classes:
    def __init__(self, accounts: Accounts) -> None:
        self.known: dict[str, PriorityClass] = {}
        """A deleted class stays, since its pods do, and since a penalised one is gone for a moment."""
        self.originals: dict[str, int] = {}
        self.wake_at = math.inf
        self._accounts = accounts
        self._values: dict[str, int] = {}
        self._owners: dict[str, Account] = {}
        self._due: dict[str, float] = {}
        self._charged: set[str] = set()

    def put(self, item: PriorityClass) -> bool:
        """Says whether groups' priorities may have changed."""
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
        self._owners.clear()
        for account in self._accounts.defined():
            if account.queue.penalty is not None and account.queue.penalty.recreate:
                self._owners.setdefault(account.queue.priority_class, account)
        for name in self._values:
            self._review(name)

    def repriced(self, account: Account, for_run: bool = False) -> None:
        """The queue was charged, or its charge by the hour has changed."""
        name = account.queue.priority_class
        if self._owners.get(name) is account:
            self._review(name)
            if for_run:
                self._charged.add(name)

    def _review(self, name: str) -> None:
        self._due[name] = self.wake_at = -math.inf

    def value(self, account: Account, now: float) -> int | None:
        """What the queue's class is worth under its penalty. A floor never raises it."""
        original, rule = self.originals.get(account.queue.priority_class), account.queue.penalty
        if original is None or rule is None:
            return original
        return min(original, max(rule.floor, original - round(account.penalty(now))))

    def changes(self, now: float) -> list[ClassChange]:
        changes = []
        for name in sorted([name for name, due in self._due.items() if due <= now]):
            del self._due[name]
            if name in self._values and (change := self._change(name, now)):
                changes.append(change)
        self.wake_at = min(self._due.values(), default=math.inf)
        return changes

    def _change(self, name: str, now: float) -> ClassChange | None:
        current, original, account = self._values[name], self.originals[name], self._owners.get(name)
        if account is None:
            self._values[name] = original
            return None if current == original else ClassChange(name, original, original, "")
        rule, value = account.queue.penalty, self.value(account, now)
        assert rule is not None and value is not None
        floor, step = min(rule.floor, original), rule.recovery_step
        worth_a_gap = value != current and (
            abs(value - current) >= step
            or value in (original, floor)
            or (value < current and name in self._charged)
        )
        if worth_a_gap and account.class_written_at is not None:
            allowed = account.class_written_at + rule.min_interval_seconds
            if now < allowed:
                self._due[name] = allowed
                return None
        self._charged.discard(name)
        if worth_a_gap:
            current = self._values[name] = value
            account.class_written_at = now
        due = math.inf
        if current < original:
            due = account.reaches(original - min(current + step, original) + 0.5 - _MARGIN, now)
        if current > floor and due == math.inf:
            due = account.reaches(original - max(current - step, floor) - 0.5 + _MARGIN, now)
        if due < math.inf:
            self._due[name] = max(due, now + 1e-3)
        return ClassChange(name, value, original, account.name) if worth_a_gap else None
