"""Plays the rest of a recording: when pods ended or were resized, and changes to other objects.

Arrivals and node changes are ordinary jobs and node events, and need nothing from here. A pod that
starts later in the replay than it really did has its recorded events shifted by as much.
"""

import math
from collections import deque
from functools import partial
from typing import Any

from msgspec.structs import replace

from wattif.api.pod import PodShape
from wattif_sim.core.recording import MAX_LAG_SECONDS, Life, RecordedJob, Recording
from wattif_sim.core.run import Run
from wattif_sim.playback.comparison import Comparison
from wattif_sim.results.collector import Collector

SAME_EVICTION_SECONDS = 120.0
"""If a pod really ended within this time of the replay's evicting it, we take that as the same eviction."""


class Playback:
    def __init__(self, recording: Recording, collector: Collector) -> None:
        self._recording = recording
        self._collector = collector
        self._engine = engine = collector.engine
        self._comparison = Comparison(recording, engine)
        self._changes = deque(recording.changes(engine.scenario.origin))
        engine.pods.on_start.append(self._started)
        engine.pods.on_stop.append(self._stopped)
        engine.clock.at(self._on_clock(recording.seconds), self._reach_end)
        self._play_changes()

    def add_figures(self, summary: dict[str, Any], until: float) -> None:
        self._comparison.add_figures(summary, until)

    def _on_clock(self, at: float) -> float:
        return self._recording.on_clock(at, self._engine.scenario.origin)

    def _play_changes(self) -> None:
        engine, changes = self._engine, self._changes
        while changes and changes[0].time <= engine.clock.now:
            _, item, deleted = changes.popleft()
            (engine.operator.delete if deleted else engine.operator.put)(item)
        if changes:
            engine.clock.at(changes[0].time, self._play_changes)

    def _reach_end(self) -> None:
        """Pods that still run were seen to run until now, so the results must cover at least as long."""
        runs = self._engine.pods.runs.values()
        if not self._collector.end or any(run.start is not None and not run.resident for run in runs):
            self._collector.end = self._engine.clock.now

    def _life(self, run: Run) -> Life | None:
        if isinstance(run.job, RecordedJob):
            return run.job.life
        return self._recording.residents.get(run.pod.uid) if run.resident else None

    def _started(self, run: Run) -> None:
        engine, life = self._engine, self._life(run)
        if life is None or not life.node:
            return
        bound = self._on_clock(life.bound)
        on_time = run.resident or (run.node == life.node and 0 <= bound - engine.clock.now <= MAX_LAG_SECONDS)
        shift = (bound if on_time else engine.clock.now) - life.bound
        for at, shape in life.reshaped:
            engine.clock.at(at + shift, partial(self._reshape, run, shape), background=True)
        # Admission would take a terminating member for a lost one, and here its end counts as success.
        if life.terminating < life.ended and not run.queued:
            engine.clock.at(life.terminating + shift, partial(self._terminate, run), background=True)
        if life.ended < math.inf and not run.resident:
            engine.clock.at(life.ended + shift, partial(engine.pods.stop, run))

    def _reshape(self, run: Run, shape: PodShape) -> None:
        engine, pod = self._engine, self._engine.cluster.pod(run.pod.uid)
        if pod is None or run.outcome:
            return
        pod = replace(pod, shape=replace(shape, scheduler_name=pod.shape.scheduler_name))
        if run.queued:
            engine.operator.admission.put_pod(pod, engine.clock.now)
        else:
            engine.cluster.place(pod, run.node)

    def _terminate(self, run: Run) -> None:
        cluster = self._engine.cluster
        if not run.outcome and (pod := cluster.pod(run.pod.uid)) is not None:
            cluster.place(replace(pod, terminating=True), run.node)

    def _stopped(self, run: Run) -> None:
        """An evicted pod waits again, unless it really went too: then its replacement is in the recording."""
        job = run.job
        if not isinstance(job, RecordedJob) or run.outcome == "completed":
            return
        life = job.life
        went_too = self._on_clock(life.ended) <= self._engine.clock.now + SAME_EVICTION_SECONDS
        if job.pinned_to or life.how == "evicted" or (went_too and life.how != "succeeded"):
            run.restarts = False
