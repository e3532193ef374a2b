"""Wakes admission at the times that it asks for."""

import math
from functools import partial

from wattif_sim.core.clock import Clock

MAX_IDLE_WAKES = 10_000
"""Windows that never overlap, or a check that always says later, must not keep a replay going for ever."""


class Alarm:
    def __init__(self, clock: Clock) -> None:
        self.time = math.inf
        self.idle_wakes = 0
        """How often in a row it has rung with nothing changed."""
        self._clock = clock
        self._timers = {True: math.inf, False: math.inf}
        """The earliest timer that is set, in the background and not."""

    def set(self, time: float, needed: bool) -> None:
        """Only an alarm that is `needed` keeps the replay going."""
        self.time = time
        background = not needed or self.idle_wakes > MAX_IDLE_WAKES
        if time < self._timers[background] and time < self._timers[False]:
            self._timers[background] = time
            self._clock.at(time, partial(self._fired, background, time), background)

    def _fired(self, background: bool, time: float) -> None:
        if self._timers[background] == time:
            self._timers[background] = math.inf
            self.time = time  # A timer that is no longer needed must still set the next.
