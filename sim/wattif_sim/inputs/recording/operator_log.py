"""Measures a recorded control plane's pace from the operator's log of its cycles.

Of a recorded decision it takes only the time, from which a pod's delay in being bound or in leaving is
counted. What the operator chose, and where it sent a pod, is never read.
"""

import math
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median

import numpy as np

from wattif.admission.actions import Cause
from wattif.marks.cycles import PlanMark, TermMark, parse_plan_mark, plan_mark
from wattif_sim.core.life import Life
from wattif_sim.core.pace import Batches, Pace
from wattif_sim.recordings.cycles import RecordedCycle, cycles_in
from wattif_sim.recordings.format import AnyLine, Synced

MAX_SKEW_SECONDS = 0.5
"""If the operator's clock is further from the recorder's, its times are corrected."""
FIRST_CYCLE_SECONDS = 30.0
"""The recorder has the operator begin a new term. A later log says nothing of what came before."""
DEFAULT_READ_SECONDS = 0.05
MIN_READ_SECONDS = 0.001
_TICK_SECONDS = 1e-6

_FOR_ROOM = (Cause.PREEMPTED, Cause.RECLAIMED)
"""The other evictions answer a member's failure or a refused bind, neither of which a replay repeats."""


class OperatorLog:
    def __init__(self, start: float) -> None:
        self.skew_seconds = 0.0
        """How far the operator's clock was found to be ahead."""
        self.restarts: list[float] = []
        """When the operator began a new term, other than at the recorder's request."""
        self._start = start
        self._times: dict[tuple[str, int], float] = {}
        """Of each cycle, by its term and number."""
        self._terms: dict[str, TermMark] = {}
        self._latest = -math.inf
        self._is_in_own_term = False
        """Whether the term that the recorder asked for has begun."""
        self._read: defaultdict[str, tuple[array[int], array[float]]] = defaultdict(_columns)
        """By kind: each resource version that a cycle read up to, and that cycle's time."""
        self._after_gap: set[float] = set()
        self._changes: defaultdict[str, tuple[array[int], array[float]]] = defaultdict(_columns)
        """By kind: the resource version and the time of each change to a queued pod or job."""
        self._job_decisions: defaultdict[str, list[tuple[float, bool]]] = defaultdict(list)
        """By UID: when a job was to be suspended, or else resumed."""
        self._plans: defaultdict[str, list[tuple[PlanMark, bool]]] = defaultdict(list)
        """By UID, from a pod's first admission: the mark of each plan, and whether it admits."""
        self._evictions: dict[str, float] = {}
        self._made_groups: list[tuple[str, int]] = []
        self._batches = Batches()

    def __bool__(self) -> bool:
        return bool(self._times)

    # Reading

    def take(self, line: Synced) -> None:
        if line.log is not None:
            self._terms[line.log.term.id] = line.log.term
        for cycle in cycles_in(line, self._start):
            if (cycle.term, cycle.number) not in self._times:
                self._take_cycle(cycle)
        if line.version is not None and (plan := line.version.plan) is not None:
            uid, mark = line.version.uid, parse_plan_mark(plan.mark)
            if mark is not None and (plan.admitted or uid in self._plans):
                self._plans[uid].append((mark, plan.admitted))

    def _take_cycle(self, cycle: RecordedCycle) -> None:
        at = max(round(cycle.at, 6), self._latest)  # A clock may be set back.
        if self._times:
            if cycle.number > 1 and (cycle.term, cycle.number - 1) not in self._times:
                self._after_gap.add(at)
        elif at > FIRST_CYCLE_SECONDS:
            self._after_gap.add(at)
        if cycle.number == 1 and self._is_in_own_term:
            self.restarts.append(at)
        self._is_in_own_term |= at >= 0 and (cycle.number == 1 or at > FIRST_CYCLE_SECONDS)
        self._times[cycle.term, cycle.number] = self._latest = at
        for kind, version in cycle.read.items():
            versions, times = self._read[kind]
            if not versions or version > versions[-1]:
                versions.append(version)
                times.append(at)
        self._evictions.update((uid, at) for uid, cause in cycle.mark.victims.items() if cause in _FOR_ROOM)
        for uid, job in cycle.mark.jobs.items():
            self._job_decisions[uid].append((at, job.suspended))

    def note_change(self, line: AnyLine, kind: str = "Pod") -> None:
        """The line is about a queued pod or job, so the operator ran a cycle for it."""
        if line.rv and not line.late:
            self._changes[kind][0].append(line.rv)
            self._changes[kind][1].append(line.at)

    def note_made_group(self, key: str, version: int) -> None:
        self._made_groups.append((key, version))

    # Once all has been read

    def settle(self, lives: Sequence[Life]) -> None:
        """Works out the batches, and gives each pod the times at which it was admitted and evicted."""
        for life in lives:
            self._time_admissions(life)
        firsts, lasts, read_at = self._find_batches()
        self.skew_seconds = skew = _skew(read_at - lasts, lives)
        read_at = np.round(read_at - skew, 6)
        cycles = [round(at - skew, 6) for at in self._times.values()]
        # The recorder may hear of a change only after the operator has acted on it.
        lasts = np.minimum(lasts, read_at)
        # Each kind has its own watch, so a batch may hold only changes that are older than the last one's.
        ticks = _TICK_SECONDS * np.arange(len(lasts))
        lasts = np.round(np.maximum.accumulate(lasts - ticks) + ticks, 6)
        self._batches = Batches(np.minimum(firsts, lasts).tolist(), lasts.tolist(), read_at.tolist(), cycles)
        for life in lives:
            life.admitted = round(life.admitted - skew, 6)
            life.evicted = round(self._evictions.get(life.uid, math.inf) - skew, 6)
            if life.evicted < math.inf and life.how == "deleted":  # Its job was suspended.
                life.how = "evicted"

    def _time_admissions(self, life: Life) -> None:
        taken_back = math.inf
        for mark, admits in self._plans.pop(life.uid, ()):
            if mark.term in self._terms and mark != plan_mark(self._terms[mark.term], mark.cycle, life.uid):
                continue  # Its owner wrote it, as when a pod is made from another's manifest.
            at = self._times.get((mark.term, mark.cycle), math.inf)
            if not admits:
                taken_back = min(taken_back, at)
                continue
            if life.admitted <= (ended := min(taken_back, at)) < math.inf:
                life.unbound_seconds += (ended - life.admitted,)
            life.admitted, taken_back = at, math.inf

    def _find_batches(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        times = np.unique(list(self._times.values()))
        firsts, lasts = np.full(len(times) + 1, math.inf), np.full(len(times) + 1, -math.inf)
        for kind, (changed, changed_at) in self._changes.items():
            versions, read_at = self._read[kind]
            cycle = np.searchsorted(times, np.append(read_at, math.inf)[np.searchsorted(versions, changed)])
            np.minimum.at(firsts, cycle, changed_at)
            np.maximum.at(lasts, cycle, changed_at)
        # Where cycles are missing from the log, the next one did not really read all since the last.
        kept = np.isfinite(firsts[:-1]) & ~np.isin(times, list(self._after_gap))
        return firsts[:-1][kept], lasts[:-1][kept], times[kept]

    def read_at(self, kind: str, version: int) -> float | None:
        """When the operator read a change, if its log says."""
        versions, times = self._read[kind]
        index = bisect_left(versions, version)
        if not version or index == len(versions) or times[index] in self._after_gap:
            return None
        return round(times[index] - self.skew_seconds, 6)

    def after_unread(self, kind: str, version: int, at: float) -> float:
        """`at`, or later so as to follow each logged cycle that had not read a change.

        The log ends with the last cycle that decided something, which may have come just too early for it.
        """
        versions, times = self._read[kind]
        if not version or not versions:
            return max(0.0, at)
        index, cycles = bisect_left(versions, version), self._batches.cycles
        next_logged = times[index] - self.skew_seconds if index < len(versions) else math.inf
        earlier = bisect_left(cycles, next_logged - _TICK_SECONDS)
        return max(0.0, at, round(cycles[earlier - 1] + _TICK_SECONDS, 6) if earlier else 0.0)

    def in_its_batch(self, kind: str, version: int, at: float) -> float:
        """The time nearest to `at` at which a replay's admission reads a change in its real cycle."""
        batches, read_at = self._batches, self.read_at(kind, version)
        if read_at is None or at == math.inf:
            return self.after_unread(kind, version, at)
        index = bisect_left(batches.read_at, read_at - _TICK_SECONDS)
        if index == len(batches.read_at) or batches.read_at[index] > read_at + _TICK_SECONDS:
            return max(0.0, min(at, read_at))
        after = batches.lasts[index - 1] + _TICK_SECONDS if index else 0.0
        return max(0.0, round(min(max(at, after, batches.firsts[index]), batches.lasts[index]), 6))

    def decided_at(self, uid: str, suspended: bool, after: float, seen: float) -> float:
        """When the operator asked for a job's suspension or resume that was `seen`, or else that time."""
        asked = (at - self.skew_seconds for at, each in self._job_decisions.get(uid, ()) if each == suspended)
        return round(min(seen, next((at for at in asked if at > after), seen)), 6)

    def pace(self, lives: Sequence[Life], replace_seconds: dict[tuple[str, int], float]) -> Pace:
        batches = self._batches
        reads = [read_at - first for first, read_at in zip(batches.firsts, batches.read_at, strict=True)]
        read_seconds = max(MIN_READ_SECONDS, median(reads or [DEFAULT_READ_SECONDS]))
        binds = [life.bind_seconds for life in lives if life.bind_seconds is not None]
        leaves = [life.leave_seconds for life in lives if life.leave_seconds is not None]
        made_groups = defaultdict(list)
        for key, version in self._made_groups:
            if (seen := self.read_at("PodGroup", version)) is not None:
                made_groups[key].append(seen)
        return Pace(
            batches,
            round(read_seconds, 6),
            round(median(binds or [read_seconds]), 6),
            round(median(leaves), 6) if leaves else None,
            replace_seconds,
            dict(made_groups),
        )


def _columns() -> tuple["array[int]", "array[float]"]:
    return array("q"), array("d")


def _skew(since_last_change: np.ndarray, lives: Iterable[Life]) -> float:
    """A cycle comes just after the last change that it reads, and before the binds that it asks for."""
    if not len(since_last_change):
        return 0.0
    skew = float(np.median(since_last_change))
    early = [life.admitted - life.bound for life in lives if life.node and life.admitted < math.inf]
    return skew if skew < -MAX_SKEW_SECONDS or median(early or [0]) > MAX_SKEW_SECONDS else 0.0
