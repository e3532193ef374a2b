"""When a preemptor must wait, although it has grounds to evict.

No one is evicted at the instant of its admission, or while its bind is on its way. Such a victim has the
least to lose, so it is worth a short wait. But under a stream of admissions there might always be one, so
after that wait the others are tried.

A preemptor may also evict and then fail to start, as when another pod upsets its spreading while the victims
leave. They come back, and it could go on evicting them for ever. So from the second time on it backs off.
"""

import math
from dataclasses import dataclass

from wattif.admission.workload.state import PENDING, PREEMPTING
from wattif.admission.workload.workload import Workload

STARTING_SECONDS = 1
FIRST_BACKOFF_SECONDS = 10


@dataclass(slots=True)
class _Record:
    put_off_at: float = math.inf
    """When it first had to wait for a victim that was starting."""
    has_evicted: bool = False
    failures: int = 0
    backs_off_until: float = -math.inf


class Pacing:
    def __init__(self) -> None:
        self._records: dict[Workload, _Record] = {}

    def forget_finished(self) -> None:
        if self._records:
            self._records = {w: each for w, each in self._records.items() if w.state in (PENDING, PREEMPTING)}

    def backs_off_until(self, workload: Workload) -> float:
        return self._records[workload].backs_off_until if workload in self._records else -math.inf

    def waits_for_starting(self, workload: Workload, now: float) -> bool:
        """For a preemptor whose cheapest victims include one that is starting."""
        record = self._records.setdefault(workload, _Record())
        record.put_off_at = min(record.put_off_at, now)
        return now < record.put_off_at + STARTING_SECONDS

    def note_eviction(self, workload: Workload) -> None:
        record = self._records.setdefault(workload, _Record())
        record.put_off_at, record.has_evicted = math.inf, True

    def note_start(self, workload: Workload) -> None:
        self._records.pop(workload, None)

    def note_failure(self, workload: Workload, now: float) -> None:
        """No victim is leaving any more, and it could not start."""
        record = self._records.get(workload)
        if record is not None and record.has_evicted:
            if record.failures:
                record.backs_off_until = now + FIRST_BACKOFF_SECONDS * 2 ** min(record.failures - 1, 20)
            record.has_evicted, record.failures = False, record.failures + 1
