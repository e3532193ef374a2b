"""The public Python API: a replay that a program drives, pauses and changes as it goes."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from wattif.api import keys
from wattif.api.duration import parse_duration
from wattif.api.pod import Pod
from wattif.api.types.kinds import parse_node, parse_pod
from wattif.api.types.meta import text
from wattif.cache.nodes import Nodes
from wattif.cache.priority import with_priority
from wattif.errors import InputError, WattifError
from wattif.reading.convert import did_you_mean
from wattif_sim.control_plane.limit_ranges import LimitRanges
from wattif_sim.control_plane.node_choice import ChooseNode, with_node_choice
from wattif_sim.core.job import Job
from wattif_sim.core.run import Run, RunOutcome
from wattif_sim.core.scenario import Scenario
from wattif_sim.inputs import WorkloadOptions, load_scenario
from wattif_sim.playback.config import config_for
from wattif_sim.replay import Replay, Result

File = str | PathLike[str]
Duration = float | str
"""Seconds, or text such as "1h30m"."""


@dataclass(frozen=True)
class PodEvent:
    time: float
    pod: Pod
    node: str
    """Empty for a pod that was deleted while it waited."""
    outcome: RunOutcome
    """Empty at a start. At a stop: completed, evicted, failed or deleted."""


Listener = TypeVar("Listener", bound=Callable[[PodEvent], object])


class Simulation:
    """What `wattif replay` does, one instant at a time. Times are seconds from the start.

    `choose_node(pod, nodes)` is given the nodes that pass the filters, and returns one or its name, or
    None to leave it to the scores. Other keywords are the command's flags, such as `speedup=2`.
    """

    def __init__(
        self,
        cluster: File | Iterable[File] = (),
        workload: File | Iterable[File] = (),
        config: File | None = None,
        *,
        plugins: File | Iterable[File] = (),
        skip_unknown_plugins: bool = False,
        kube_version: str | None = None,
        queue_all: bool = False,
        choose_node: ChooseNode | None = None,
        out: File | None = None,
        **workload_options: Any,
    ) -> None:
        files, options = (_paths(cluster), _paths(workload)), WorkloadOptions(**workload_options)
        scenario = load_scenario(*files, options) if any(files) else Scenario()
        if queue_all:
            scenario.settings = replace(scenario.settings, queue_all=True)
        path = None if config is None else Path(config)
        loaded = config_for(scenario, path, _paths(plugins), skip_unknown_plugins, kube_version)
        if choose_node is not None:
            loaded = with_node_choice(loaded, choose_node)
        self._limit_ranges = LimitRanges(scenario.manifests)
        self._replay = Replay(scenario, loaded, None if out is None else Path(out))
        self._engine = self._replay.engine
        self._news: deque[tuple[Callable[[PodEvent], object], PodEvent]] = deque()
        self._engine.on_instant.append(self._deliver)
        self._playing = self._finished = False

    @property
    def now(self) -> float:
        return self._engine.clock.now

    @property
    def nodes(self) -> Nodes:
        """The nodes as the scheduler sees them, with their pods. The view lasts until the next change."""
        return Nodes(self._engine.cluster)

    @property
    def waiting(self) -> int:
        """How many pods have yet to start."""
        return self._engine.pods.waiting

    # Time

    def step(self) -> bool:
        """Plays the next instant at which anything happens, and says whether there was one."""
        return self._advance(math.inf, instants=1)

    def run_until(self, time: Duration) -> None:
        """Plays all that happens up to and at `time`, and leaves the clock there."""
        until = self._future(time)
        self._engine.clock.wake(until)
        self._advance(until)

    def run(self, until: Duration | None = None) -> Result:
        """Plays to the end of the work, or to `until`, and returns the results. Call it once."""
        end = math.inf if until is None else self._future(until)
        self._advance(end)
        self._finished = True
        return self._replay.finish(end)

    def _advance(self, until: float, instants: int = -1) -> bool:
        self._check_open()
        if self._playing:
            raise WattifError("a callback can't move the clock; schedule what it wants with at()")
        self._playing = True
        try:
            return self._replay.advance(until, instants)
        finally:
            self._playing = False

    def _future(self, time: Duration) -> float:
        if (seconds := parse_duration(time)) < self.now:
            raise InputError(f"{time} is in the past: the time is {self.now:g} s")
        return seconds

    def _check_open(self) -> None:
        if self._finished:
            raise WattifError("the simulation is over; use run_until() to pause one and go on later")

    # Changes. The scheduler answers them at the next step, with the clock unmoved.

    def add_node(self, manifest: Mapping[str, Any]) -> None:
        """Adds a Node, or replaces the one of that name."""
        self._wake()
        self._engine.nodes.set_node(parse_node(manifest))

    def remove_node(self, name: str, *, failed: bool = False) -> None:
        """Its pods wait again. They count as evicted or, if it `failed`, as lost."""
        self._wake()
        if name not in (nodes := self._engine.nodes.ready):
            raise InputError(f"there is no node {name!r}{did_you_mean(name, nodes)}")
        self._engine.nodes.remove_node(name, "failed" if failed else "evicted")

    def add_pod(self, manifest: Mapping[str, Any], run_for: Duration | None = None) -> None:
        """Submits a Pod. With neither `run_for` nor the annotation, it runs until it is removed."""
        self._wake()
        pod = parse_pod(manifest)
        if self._limit_ranges:
            pod = parse_pod(self._limit_ranges.admit(dict(manifest)))
        pod = with_priority(pod, self._engine.cluster)
        annotations = manifest["metadata"].get("annotations") or {}
        if run_for is None and keys.RUN_FOR in annotations:
            run_for = text(annotations[keys.RUN_FOR])
        seconds = math.inf if run_for is None else parse_duration(run_for)
        self._engine.jobs_read += 1
        self._engine.api_server.submit(Job.of(pod, self.now, seconds))

    def remove_pod(self, name: str, namespace: str = "default") -> None:
        """Deletes a pod, whether it waits or runs. A controller that owns it makes another."""
        self._wake()
        for run in self._engine.pods.runs.values():
            if run.pod.name == name and run.pod.namespace == namespace and not run.outcome:
                self._engine.api_server.delete(run.pod.uid)
                return
        raise InputError(f"no pod {namespace}/{name} is waiting or running")

    def _wake(self) -> None:
        self._check_open()
        self._engine.clock.wake(self.now)

    # Callbacks, which may make changes

    def at(self, time: Duration, action: Callable[[], object]) -> None:
        """Calls `action` at `time`, before that instant's scheduling. The simulation lasts until then."""
        self._engine.clock.at(self._future(time), action)

    def on_start(self, listener: Listener) -> Listener:
        """Tells `listener` of each pod that starts, after that instant's scheduling. Works as a decorator."""
        self._engine.pods.on_start.append(lambda run: self._note(listener, run))
        return listener

    def on_stop(self, listener: Listener) -> Listener:
        """The same for each pod that ends, is evicted, loses its node or is deleted."""
        self._engine.pods.on_stop.append(lambda run: self._note(listener, run))
        return listener

    def _note(self, listener: Callable[[PodEvent], object], run: Run) -> None:
        self._news.append((listener, PodEvent(self.now, run.pod, run.node, run.outcome)))

    def _deliver(self) -> None:
        while self._news:
            listener, event = self._news.popleft()
            listener(event)


def _paths(files: File | Iterable[File]) -> list[Path]:
    return [Path(files)] if isinstance(files, str | PathLike) else [Path(file) for file in files]
