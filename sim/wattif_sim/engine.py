"""The event loop, and a pod's way through it: submitted, bound, started, stopped, released.

Each instant fires its timers, takes in the jobs that are due, and then lets admission and the
scheduler decide. `cluster` is their copy of the world: with control-plane delays, a pod takes its
room there before it starts and keeps it after it stops. `fleet` and the hooks tell what is true.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from heapq import heappop
from itertools import chain, count

from msgspec.structs import replace

from wattif.api.keys import GATE
from wattif.api.pod import Pod
from wattif.cache.cluster import Cluster
from wattif.config import Config
from wattif.config.schema import DEFAULT_SCHEDULER
from wattif.framework.runtime import Framework
from wattif_sim.control_plane.operator.simulated_operator import SimulatedOperator
from wattif_sim.control_plane.scheduler import Scheduler
from wattif_sim.control_plane.turns import settle_both
from wattif_sim.core.clock import Clock, without_float_error
from wattif_sim.core.job import Job, unscheduled
from wattif_sim.core.nodes import SimulatedNodes
from wattif_sim.core.run import Outcome, Run
from wattif_sim.core.run_maker import RunMaker
from wattif_sim.core.scenario import Scenario
from wattif_sim.core.timing import Timing

Hooks = list[Callable[[Run], object]]


class Engine(Clock):
    def __init__(self, scenario: Scenario, config: Config) -> None:
        super().__init__()
        self.scenario = scenario
        self.config = config
        self.timing = Timing(scenario.settings)
        self.runs: dict[str, Run] = {}
        """The runs that wait or take room, by their pod's UID."""
        self.parked: dict[str, str] = {}
        """The runs that nothing here will place, by UID, each with the reason."""
        self.submitted = 0
        self.waiting = 0
        self.on_start: Hooks = []
        self.on_stop: Hooks = []
        """Called with `outcome` set, also for a run that is deleted before it starts."""
        self.on_instant: list[Callable[[], object]] = []
        """Called after each instant's decisions."""
        self.nodes = SimulatedNodes(self)
        self.cluster = Cluster(self.nodes.ready.values())
        for item in scenario.objects:
            self.cluster.put(item)
        self.frameworks = {
            name: Framework(self.cluster, profile) for name, profile in config.profiles.items()
        }
        # The API server writes the default name into a pod that names none.
        for unnamed in ("", DEFAULT_SCHEDULER):
            self.frameworks.setdefault(unnamed, next(iter(self.frameworks.values())))
        self.maker = RunMaker(self.runs, self.cluster, config.kube_minor)
        self.scheduler = Scheduler(self)
        self.operator = SimulatedOperator(self)
        self.jobs_read = 0
        self._jobs: Iterator[Job] = iter(scenario.jobs)
        self._next_job = next(self._jobs, None)
        self._cycle_at = -1.0
        self.at(0, self._house_residents)

    def step(self, until: float = math.inf, instants: int = 1) -> bool:
        """Plays that many instants, or all if it is negative. Says whether there were enough by `until`."""
        times, due, period = self._times, self._due, self.timing.period
        scheduler, operator = self.scheduler, self.operator
        while instants:
            job = self._next_job
            if job is None and not self._foreground:
                return False
            now = times[0] if job is None or (times and times[0] < job.submit) else job.submit
            if now > until:
                return False
            self.now = now
            while times and times[0] <= now:
                for timer in due.pop(heappop(times)):
                    self._foreground -= 1
                    if isinstance(timer, Run):
                        self.stop(timer)
                    else:
                        timer()
            while job is not None and job.submit <= now:
                self.submit(job)
                self.jobs_read += 1
                job = self._next_job = next(self._jobs, None)
            if not period or self._cycle_is_due():
                if operator.active:
                    settle_both(scheduler, operator)
                elif scheduler.fresh or scheduler.lines:
                    scheduler.settle()
            for hook in self.on_instant:
                hook()
            instants -= 1
        return True

    def has_jobs(self) -> bool:
        return self._next_job is not None

    def has_more(self) -> bool:
        return self.has_jobs() or self._foreground > 0

    def _cycle_is_due(self) -> bool:
        if self._cycle_at < self.now:
            self._cycle_at = self.timing.next_cycle(self.now)
            if self._cycle_at > self.now:
                self.wake(self._cycle_at)
        return self._cycle_at == self.now

    # the fast path

    def lend_jobs(self) -> Iterator[Job]:
        """Gives up the jobs, before the first step, until `resume`."""
        first, self._next_job = self._next_job, None
        self.step(until=0)
        return chain([first] if first else [], self._jobs)

    def resume(self, running: list[tuple[int, Job, str]], jobs: Iterator[Job]) -> None:
        """Goes on with `jobs`. Each running job, with its number and node, has been recorded as started."""
        for number, job, node in running:
            self.maker.numbers = count(number)
            run = self.maker.member(job, 0, number + 1)
            self.cluster.place(run.pod, node)
            self._assign(run, node)
            run.pod.phase = "Running"
            run.decided = run.start = run.pod.started = job.submit
            self.at(without_float_error(job.submit + job.duration), run)
        self.maker.numbers = count(self.jobs_read)
        self._jobs, self._next_job = jobs, next(jobs, None)

    # Waiting

    def submit(self, job: Job) -> list[Run]:
        """Takes in a job now. Members that start apart and have no queue are made one at a time."""
        maker = self.maker
        self.submitted = order = self.submitted + job.members
        self.waiting += job.members
        first = maker.member(job, 0, order) if job.pod is None else maker.of_manifest(job, job.pod, order)
        runs = [first]
        first.queued = (job.members > 1 and job.gang) or self.operator.takes(first.pod)
        if job.members > 1:
            if first.queued or job.delete_at < math.inf:
                runs += [maker.member(job, index, order, first.queued) for index in range(1, job.members)]
            else:
                first.behind = job.members - 1
        if job.delete_at < math.inf:
            for run in runs:
                self.at(job.delete_at, partial(self.delete, run.pod.uid))
        if self.timing.submit_lag:
            self.after(self.timing.submit_lag, partial(self._enqueue, runs))
        else:
            self._enqueue(runs)
        return runs

    def _enqueue(self, runs: list[Run]) -> None:
        if runs[0].outcome:
            return
        pod = runs[0].pod
        if pod.node_name and pod.node_name in self.nodes.ready:
            runs[0].queued = False
            self.nodes.bind_pinned(runs[0])
        elif (pod.node_name or pod.gates or pod.shape.scheduler_name) and (reason := self._obstacle(pod)):
            for run in runs:
                run.queued = False
                self.parked[run.pod.uid] = reason
        elif runs[0].queued:
            self.operator.add(runs)
        else:
            self.scheduler.fresh += runs

    def _obstacle(self, pod: Pod) -> str:
        if pod.node_name:
            return f"its node {pod.node_name} does not exist"
        if pod.shape.scheduler_name not in self.frameworks:
            return f"the config has no profile for its scheduler, {pod.shape.scheduler_name}"
        if gates := [gate for gate in pod.gates if gate != GATE]:
            return f"waiting for scheduling gates: [{' '.join(gates)}]"
        return ""

    def _house_residents(self) -> None:
        for pod in map(self.maker.as_created, self.scenario.resident_pods):
            seconds = self.scenario.resident_ends.get(pod.uid, math.inf)
            if not pod.node_name:
                pod.node_name = self.frameworks[""].select(pod) or ""
            if not pod.node_name:  # It joins the workload, so that the result shows it waiting.
                pod.shape, pod.group = replace(pod.shape, scheduler_name=""), ""
                self.submit(Job.of(unscheduled(pod, pod.uid), 0, seconds))
                continue
            self.cluster.place(pod, pod.node_name)
            self.scheduler.note_priority(pod.priority)
            if pod.node_name in self.nodes.ready:
                self._start(self.maker.resident(pod, seconds))

    # Running

    def bind(self, run: Run, node: str) -> None:
        """Gives a waiting run its room on a node, and starts it there."""
        self.cluster.place(run.pod, node)
        if self.timing.slow_binds:
            self.bind_together([(run, node)])
        else:
            self._assign(run, node)
            self._start(run)

    def bind_together(self, placed: list[tuple[Run, str]]) -> None:
        """Starts runs that have their room in `cluster` already, all once the last one is decided."""
        bound = self.now
        for run, node in placed:
            self._assign(run, node)
            if self.timing.costs:
                run.decided, bound = self.timing.attempt(self.now, len(self.cluster.nodes))
        for run, _ in placed:
            self.after(bound + self.timing.bind_lag - self.now, partial(self._start, run))

    def _assign(self, run: Run, node: str) -> None:
        run.node = run.pod.node_name = node
        run.decided = self.now
        if run.pod.shape.priority < self.scheduler.lowest_priority:
            self.scheduler.note_priority(run.pod.shape.priority)

    def _start(self, run: Run) -> None:
        if run.outcome:
            return
        if run.node not in self.nodes.ready:
            self.stop(run, "failed")
            return
        run.start = now = self.now
        run.pod.phase = "Running"
        if not run.resident:
            run.pod.started = now
            self.waiting -= 1
        if (end := now + run.job.duration) < math.inf:
            self.at(without_float_error(end) if end % 1.0 else end, run)
        for hook in self.on_start:
            hook(run)

    def stop(self, run: Run, outcome: Outcome = "completed") -> None:
        """Ends a bound run now. Its room is free once the scheduler has heard of it."""
        if run.outcome:
            return
        run.outcome = outcome
        if outcome == "evicted" and run.job.pinned_to in self.nodes.ready:
            run.restarts = False  # It would take the same room again at once.
        if run.start is None:
            self.waiting -= 1
        for hook in self.on_stop:
            hook(run)
        if self.timing.release_lag:
            if run.node and outcome != "completed" and not run.queued:
                self.cluster.place(replace(run.pod, terminating=True), run.node)
            self.after(self.timing.release_lag, partial(self._release, run))
        else:
            self._release(run)

    def _release(self, run: Run) -> None:
        pod = run.pod
        del self.runs[pod.uid]
        self.cluster.remove(pod.uid)
        self.scheduler.released_at = self.now
        if run.queued:
            self.operator.released(run)
        if run.outcome != "completed" and run.restarts and run.outcome != "deleted":
            self._wait_again(run)

    def _wait_again(self, old: Run) -> None:
        run = self.maker.again(old, self.now)
        self.waiting += 1
        if old.job.delete_at < math.inf:
            self.at(old.job.delete_at, partial(self.delete, run.pod.uid))
        self._enqueue([run])

    def delete(self, uid: str) -> None:
        """Deletes a pod for good, whether it waits or runs."""
        run = self.runs.get(uid)
        if run is None:
            return
        run.restarts = False
        if not (run.node or run.queued) and self.parked.pop(uid, None) is None:
            self.scheduler.discard(run)
        self.stop(run, "deleted")
