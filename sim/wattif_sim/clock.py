"""The virtual clock and its timers. Timers of equal time fire in the order that they were set."""

from collections.abc import Callable
from heapq import heappush
from itertools import count
from typing import Any

Timer = tuple[float, int, Callable[[Any], object], Any]


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self._timers: list[Timer] = []
        self._order = count()
        self._background = 0

    def at(self, time: float, action: Callable[[], object], background: bool = False) -> None:
        """Calls `action` at `time`. Background timers alone don't keep the replay going."""
        self._background += background
        fire = self._fire_background if background else _fire
        heappush(self._timers, (max(time, self.now), next(self._order), fire, action))

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        """Calls `action` later, or at once if `seconds` is 0."""
        if seconds:
            self.at(self.now + seconds, action)
        else:
            action()

    def _fire_background(self, action: Callable[[], object]) -> None:
        self._background -= 1
        action()


def _fire(action: Callable[[], object]) -> None:
    action()
