"""Wakes admission at the times that it asks for."""

import math
from functools import partial

from wattif_sim.core.clock import Clock

MAX_IDLE_WAKES = 10_000
"""Time windows that never overlap, or a check that always says "later", must not make a replay endless."""
MAX_IDLE_SECONDS = 400 * 86400
"""Nor must wakes that come ever later, as the reviews of held room do."""


class Alarm:
    def __init__(self, clock: Clock) -> None:
        self.time = math.inf
        self.idle_wakes = 0
        """How often in a row it has rung with nothing changed."""
        self._idle_since = 0.0
        self._clock = clock
        self._timers = {True: math.inf, False: math.inf}
        """The earliest background timer (True) and foreground timer (False) that are set."""

    def set(self, time: float, needed: bool) -> None:
        """An alarm that isn't `needed` rings only if other work keeps the replay going until then."""
        self.time = time
        if not self.idle_wakes:
            self._idle_since = self._clock.now
        too_late = self.idle_wakes > 0 and time > self._idle_since + MAX_IDLE_SECONDS
        background = not needed or too_late or self.idle_wakes > MAX_IDLE_WAKES
        if time < self._timers[background] and time < self._timers[False]:
            self._timers[background] = time
            self._clock.at(time, partial(self._fired, background, time), background)

    def _fired(self, background: bool, time: float) -> None:
        if self._timers[background] == time:
            self._timers[background] = math.inf
            self.time = time  # Even an outdated timer runs admission, which then sets the next one.
