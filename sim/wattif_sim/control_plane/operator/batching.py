"""When a replay's admission hears of each change, and runs its cycles, if it follows a recorded operator.

A change that happens while the recorded operator was gathering a batch is read by that batch's cycle. Any
other joins a cycle that is already coming, or gets one of its own after the typical delay.
"""

import math
from collections.abc import Callable
from functools import partial

from wattif_sim.core.clock import Clock
from wattif_sim.core.pace import Pace


class Batching:
    """`begin` is the recording's start on the clock. Times are in whole microseconds, as a recording's."""

    def __init__(self, clock: Clock, pace: Pace, begin: float) -> None:
        self.is_due = False
        """Whether a batch has been read, so that its cycle must run at this instant."""
        self.last_cycle = -math.inf
        self._clock = clock
        self._batches = pace.batches
        self._read_seconds = pace.read_seconds
        self._begin = begin
        self._unread: dict[float, list[Callable[[], object]]] = {}
        """By the time of the cycle that will read them."""
        self._last_asked_for = -math.inf

    def on_clock(self, at: float) -> float:
        return round(self._begin + at, 6)

    def after(self, seconds: float) -> float:
        return round(self._clock.now + seconds, 6)

    @property
    def is_cycle_coming(self) -> bool:
        return self.is_due or self._last_asked_for > self._clock.now

    def when_read(self, tell: Callable[[], object]) -> None:
        """Calls `tell` just before the cycle that reads a change which happens now."""
        clock, at = self._clock, self._cycle_for_change()
        self._last_asked_for = at
        if at in self._unread:
            self._unread[at].append(tell)
        elif at <= clock.now:
            self.is_due = True
            tell()
        else:
            self._unread[at] = [tell]
            # The second timer puts pods after the other objects of the same batch, as the operator does.
            clock.at(at, lambda: clock.at(at, partial(self._read, at)))

    def _cycle_for_change(self) -> float:
        """It is never before that of an earlier change, so admission hears of changes in their order."""
        now, own = self._clock.now, self.after(self._read_seconds)
        can_join = self._last_asked_for >= now
        recorded = self._batches.cycle_that_read(now - self._begin, 0 if can_join else self._read_seconds)
        if recorded is not None:
            at = max(self.on_clock(recorded), now, self._last_asked_for)
        else:
            at = self._last_asked_for if can_join else own
        return at if at > self.last_cycle else own

    def _read(self, at: float) -> None:
        self.is_due = True
        for tell in self._unread.pop(at):
            tell()

    def join_recorded_cycle(self) -> None:
        """For a change that was already put off to the time of the cycle that read it."""
        now = self._clock.now
        self.is_due |= self.on_clock(self._batches.first_cycle_from(now - self._begin)) <= now

    def cycle_for_timer(self, time: float) -> float:
        if time == math.inf:
            return time
        earliest = max(time, self.after(1e-6))
        recorded = self._batches.cycle_for_timer(earliest - self._begin)
        return max(earliest, self.after(self._read_seconds) if recorded is None else self.on_clock(recorded))
