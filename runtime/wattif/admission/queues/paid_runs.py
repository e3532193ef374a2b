"""Which runs have paid `perRun`, so that none pays twice, even across a restart of the operator.

Recent runs are remembered by their charge key. For older ones a single time stands in: whatever began
before `settled_before` has paid. Both are saved in the ledger in the Queue's status.
"""

from wattif.api.frozen import FrozenMap
from wattif.api.queue import Ledger

WORKFLOW = "workflow/"
"""Starts the key of a charge that all the steps of a workflow share."""
RUN_MEMORY_SECONDS = 900
WORKFLOW_MEMORY_SECONDS = 7 * 86400
MAX_REMEMBERED = 1000
"""Of runs, and of workflows, so that a ledger stays far below the size limit of an API object."""

_START_LAG_SECONDS = 300
"""How long after its charge a pod may report that it started."""


class PaidRuns:
    def __init__(self, now: float) -> None:
        self.settled_before = now
        self.workflows: dict[str, float] = {}
        """Each key, with the time until which it is remembered, soonest first."""
        self._runs: dict[str, float] = {}

    def restore(self, ledger: Ledger) -> None:
        charged = sorted(ledger.charged.items(), key=lambda entry: entry[1])
        self._runs = {key: until for key, until in charged if not key.startswith(WORKFLOW)}
        self.workflows = {key: until for key, until in charged if key.startswith(WORKFLOW)}
        self.settled_before = ledger.settled_before

    def add(self, key: str, found_started: float | None, now: float) -> bool:
        """Says whether the run has yet to pay. `found_started` is for one that began unobserved."""
        if found_started is not None and found_started < self.settled_before:
            return False
        if key.startswith(WORKFLOW):
            paid = self.workflows.pop(key, None) is not None
            self.workflows[key] = now + WORKFLOW_MEMORY_SECONDS
            return not paid
        if key in self._runs:
            return False
        self._runs[key] = now + RUN_MEMORY_SECONDS
        return True

    def remembered(self, now: float) -> FrozenMap[float]:
        self._forget_old(now)
        return FrozenMap(self._runs | self.workflows)

    def trim(self, now: float) -> None:
        """Bounds the memory used. Call it only once every pod found at start-up has been seen."""
        if len(self._runs) + len(self.workflows) > 3 * MAX_REMEMBERED:
            self._forget_old(now)

    def _forget_old(self, now: float) -> None:
        for keys, seconds in ((self._runs, RUN_MEMORY_SECONDS), (self.workflows, WORKFLOW_MEMORY_SECONDS)):
            for key, until in list(keys.items()):
                if until > now and len(keys) <= MAX_REMEMBERED:
                    break
                del keys[key]
                self.settled_before = max(self.settled_before, until - seconds + _START_LAG_SECONDS)
