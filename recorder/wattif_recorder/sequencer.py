"""Puts the lines from all watches in the order in which things happened, and gives each a distinct time.

The API's timestamps have only whole seconds, so a line's time is when the recorder received the event.
Each kind has its own connection, so events can overtake each other. Lines are therefore held for a moment
and sorted by resource version, which etcd counts across all kinds. If a cluster keeps some kinds in another
etcd, their lines can be out of order, but only within that moment.
"""

import math
from itertools import accumulate
from typing import NamedTuple

from wattif_sim.recordings.format import AnyLine

HOLD_SECONDS = 0.2
CATCH_UP_SECONDS = 15.0
"""For this long after an interruption, an event may describe a change that happened much earlier."""
_STEP_SECONDS = 1e-6


class _Held(NamedTuple):
    version: int
    heard: float
    stamped: float | None
    line: AnyLine


class Sequencer:
    """Times are seconds since the snapshot."""

    def __init__(self) -> None:
        self.last = 0.0
        """The latest time that any line has been given."""
        self._held: list[_Held] = []
        self._caught_up_at = -math.inf
        self._interrupted_at = 0.0
        self._estimates = 0

    def note_interruption(self, now: float) -> None:
        if not self.may_be_late(now):
            self._interrupted_at, self._estimates = self.last, 0
        self._caught_up_at = now + CATCH_UP_SECONDS

    def may_be_late(self, now: float) -> bool:
        return now < self._caught_up_at

    def add(self, line: AnyLine, version: int, heard: float, stamped: float | None = None) -> None:
        """`heard` is when the event arrived. `stamped` is the object's own timestamp, in whole seconds."""
        self._held.append(_Held(version, heard, stamped, line))

    def release(self, now: float = math.inf) -> list[AnyLine]:
        """The lines that have been held long enough, with all that happened before them."""
        newest = max((held.version for held in self._held if held.heard <= now - HOLD_SECONDS), default=-1)
        ready = sorted((held for held in self._held if held.version <= newest), key=lambda held: held.version)
        self._held = [held for held in self._held if held.version > newest]
        # A change happened no later than the arrival of any event with a higher resource version.
        latest = list(accumulate((held.heard for held in reversed(ready)), min))
        for held, heard in zip(ready, reversed(latest), strict=True):
            if held.stamped is not None and held.stamped + 1 < heard:
                self._estimates += 1
                at = max(held.stamped + 1, self._interrupted_at) + self._estimates * _STEP_SECONDS
                held.line.late = True
            else:
                at = max(heard, self.last + _STEP_SECONDS)
            held.line.at = round(at, 6)
            self.last = max(self.last, held.line.at)
        return [held.line for held in ready]
