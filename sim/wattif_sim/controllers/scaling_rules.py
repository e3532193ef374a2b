"""A HorizontalPodAutoscaler's `behavior`: stabilisation, and how fast the replicas may change."""

import math
from collections import deque
from typing import Annotated, Literal

from msgspec import Meta, field

from wattif.api.types.meta import ApiType

_DOWN_WINDOW_SECONDS = 300
_LONGEST_SECONDS = 3600


class _Policy(ApiType, forbid_unknown_fields=True):
    type: Literal["Pods", "Percent"]
    value: Annotated[int, Meta(ge=1, lt=2**31)]
    period_seconds: Annotated[int, Meta(ge=1, le=1800)]


class Rules(ApiType, forbid_unknown_fields=True):
    stabilization_window_seconds: Annotated[int, Meta(ge=0, le=_LONGEST_SECONDS)] | None = None
    select_policy: Literal["Max", "Min", "Disabled"] = "Max"
    policies: tuple[_Policy, ...] = ()
    tolerance: str | float | None = None


class Behavior(ApiType, forbid_unknown_fields=True):
    scale_up: Rules = field(default_factory=Rules)
    scale_down: Rules = field(default_factory=Rules)


_UP_POLICIES = (_Policy("Pods", 4, 15), _Policy("Percent", 100, 15))
_DOWN_POLICIES = (_Policy("Percent", 100, 15),)


class Damper:
    def __init__(self, behavior: Behavior | None) -> None:
        self._has_behavior = behavior is not None
        self._up, self._down = (behavior or Behavior()).scale_up, (behavior or Behavior()).scale_down
        self._up_seconds = self._up.stabilization_window_seconds or 0
        window = self._down.stabilization_window_seconds
        self._down_seconds = _DOWN_WINDOW_SECONDS if window is None else window
        self._proposals: deque[tuple[float, int]] = deque()
        self._changes: deque[tuple[float, int]] = deque()

    def note_proposal(self, now: float, replicas: int) -> None:
        self._proposals.append((now, replicas))
        while self._proposals[0][0] < now - max(self._up_seconds, self._down_seconds):
            self._proposals.popleft()

    def note_change(self, now: float, added: int) -> None:
        self._changes.append((now, added))
        while self._changes[0][0] < now - _LONGEST_SECONDS:
            self._changes.popleft()

    def damp(self, now: float, current: int, proposal: int) -> int:
        """How far towards `proposal` the replicas may go now."""
        self.note_proposal(now, proposal)
        highest = max([proposal, *(n for time, n in self._proposals if time > now - self._down_seconds)])
        if not self._has_behavior:
            return min(highest, max(2 * current, 4))
        lowest = min([proposal, *(n for time, n in self._proposals if time > now - self._up_seconds)])
        if lowest > current:
            return min(lowest, current + self._allowance(now, current, self._up, 1))
        if highest < current:
            return max(highest, current - self._allowance(now, current, self._down, -1))
        return current

    def _allowance(self, now: float, current: int, rules: Rules, sign: int) -> int:
        allowances = []
        for policy in rules.policies or (_UP_POLICIES if sign > 0 else _DOWN_POLICIES):
            before = current - sum(
                added for time, added in self._changes if time > now - policy.period_seconds
            )
            step = policy.value if policy.type == "Pods" else math.ceil(before * policy.value / 100)
            allowances.append(max(0, step + sign * (before - current)))
        return {"Max": max(allowances), "Min": min(allowances), "Disabled": 0}[rules.select_policy]
