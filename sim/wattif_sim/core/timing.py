"""How long a change takes to cross the control plane, and how long a scheduling attempt takes.

All are zero unless a Simulation sets them. A "lag" is the sum of the one-way delays on a change's
way, in seconds.
"""

import math

from wattif_sim.core.clock import without_float_error
from wattif_sim.core.scenario import Settings


class Timing:
    """Every write goes from the API server to storage, and the scheduler watches storage."""

    def __init__(self, settings: Settings) -> None:
        delays = settings.delays
        self.submit_lag = delays.api_to_storage + delays.storage_to_scheduler
        self.bind_lag = delays.scheduler_to_api + 2 * delays.api_to_storage + delays.api_to_node
        self.release_lag = delays.api_to_node + self.submit_lag
        self.node_added_lag = 2 * delays.api_to_storage + self.submit_lag
        self.node_removed_lag = 2 * delays.api_to_node + self.node_added_lag
        self.period = settings.scheduling_period_seconds
        self._attempt_seconds = settings.attempt_seconds
        self._seconds_per_node = settings.attempt_seconds_per_node
        self.attempts_take_time = bool(self._attempt_seconds or self._seconds_per_node)
        self.slow_binds = bool(self.attempts_take_time or self.bind_lag)
        """Whether a pod starts later than the decision about it."""
        self._busy_until = 0.0

    def attempt(self, now: float, nodes: int) -> tuple[float, float]:
        """When an attempt begins and ends. The scheduler makes one at a time."""
        begins = max(now, self._busy_until)
        self._busy_until = begins + self._attempt_seconds + self._seconds_per_node * nodes
        return begins, self._busy_until

    def next_cycle(self, now: float) -> float:
        return max(now, next_multiple(now, self.period))


def next_multiple(time: float, interval: float) -> float:
    """The first multiple of `interval` from `time` on. A rounding error doesn't cost a whole interval."""
    return without_float_error(math.ceil(time / interval - 1e-9) * interval)
