"""Replay's stand-in for the operator: it tells admission what happens, and carries out what it decides."""

import math
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from wattif.admission.actions import Actions, Plan
from wattif.admission.admission import Admission
from wattif.admission.rules import queue_of
from wattif.api.keys import DEFAULT_QUEUE, GATE
from wattif.api.objects import Namespace, PriorityClass
from wattif.api.pod import Pod
from wattif.api.queue import Queue
from wattif.api.types.kinds import parse_object
from wattif.api.types.pod_groups import made_group_manifest
from wattif.cache.cluster import Keyed
from wattif_sim.control_plane.operator.alarm import Alarm
from wattif_sim.control_plane.operator.classes import give_class, recreate_class
from wattif_sim.control_plane.operator.gangs import Gangs
from wattif_sim.control_plane.operator.history import History
from wattif_sim.control_plane.operator.start import load_objects
from wattif_sim.control_plane.operator.waiting import Waiting
from wattif_sim.core.run import Run

if TYPE_CHECKING:
    from wattif_sim.engine import Engine


class SimulatedOperator:
    def __init__(self, engine: "Engine") -> None:
        self.active = False
        """False until the first queued pod, so that a workload of plain pods pays nothing."""
        self._engine = engine
        self._cluster = cluster = engine.cluster
        settings = engine.scenario.settings
        self._queue_all = settings.queue_all
        self._queued_namespaces = {name for name, each in cluster.objects(Namespace).items() if each.queue}
        self.admission = Admission(
            [engine.frameworks[name] for name in engine.config.profiles],
            settings.queue_all,
            settings.start_timestamp,
            request_nodes=engine.scenario.autoscales,
        )
        engine.scenario.notes = engine.scenario.notes + load_objects(self.admission, engine.scenario.origin)
        self.waiting = Waiting()
        self.changed = False
        self._stopped_at_floor = False
        self._seen = (-1, -1)
        self._alarm = Alarm(engine)
        self._gangs = Gangs(self.admission)
        self._history = History(self.admission)
        self._reasons: dict[str, str] | None = None
        self._has_plain = bool(engine.scenario.resident_pods)
        self._has_classes = bool(cluster.objects(PriorityClass))
        if engine.scenario.resident_pods:
            engine.on_start.append(self._adopt_resident)

    # What happens

    def put(self, item: Keyed) -> None:
        """An object other than a node or a pod was added or changed."""
        self.changed = True
        self._has_classes |= isinstance(item, PriorityClass)
        self.admission.put(item, self._engine.now)
        if isinstance(item, Namespace) and item.queue:
            self._queued_namespaces.add(item.name)

    def delete(self, item: Keyed) -> None:
        self.changed = True
        self.admission.delete(item, self._engine.now)

    def takes(self, pod: Pod) -> bool:
        """Admission's rule decides. A pod that bears no sign of a queue is spared the call."""
        marked = pod.queue or pod.group or self._queue_all or pod.shape.namespace in self._queued_namespaces
        if marked and queue_of(pod, self._cluster, self._queue_all) is not None:
            return True
        self._has_plain = True
        return False

    def add(self, runs: list[Run]) -> None:
        """Takes one job's pods, or one pod that has come back."""
        now, first = self._engine.now, runs[0]
        group = first.pod.group
        if len(runs) > 1 and first.job.gang and not group:
            group = self._gangs.open(runs, now)
        queue = self._join(first.pod)
        for run in runs:
            if not run.outcome:
                pod = run.pod
                pod.queue, pod.group, pod.gates = queue, group, (GATE,)
                pod.planned_node, pod.admitted = "", False
                if self._has_classes:
                    give_class(run, self._cluster, self._has_plain)
                self.waiting.add(run)
                self.admission.put_pod(pod, now)

    def _join(self, pod: Pod) -> str:
        """The pod's queue. One that no file defines is made, with weight 1 and no limits."""
        self.active = self.changed = True
        name = queue_of(pod, self._cluster, queue_all=True) or DEFAULT_QUEUE
        if name not in self._cluster.objects(Queue):
            self.admission.put(Queue(name=name), self._engine.now)
        return name

    def _adopt_resident(self, run: Run) -> None:
        if not run.resident:
            return
        pod = run.pod
        if run.job.duration == math.inf:
            self.admission.never_ends(pod.uid)
        if pod.shape.scheduler_name in ("", *self._engine.config.profiles) and self.takes(pod):
            run.queued, pod.queue = True, self._join(pod)
            # It started before time 0, so that it owes no charge.
            self.admission.put_pod(replace(pod, started=-1e-9), 0)

    def released(self, run: Run) -> None:
        pod, now = run.pod, self._engine.now
        self.changed = True
        self.waiting.remove(pod)
        if pod.group and run.outcome == "completed":
            self.admission.put_pod(replace(pod, phase="Succeeded"), now)
        self.admission.delete_pod(pod.uid, now)
        if pod.group and run.job.pod is None and (run.outcome == "completed" or not run.restarts):
            self._gangs.member_finished(pod.group, now)

    # What admission decides

    def settle(self, floor: float = -math.inf) -> None:
        """With `floor`, groups whose pods have a lower priority are left for the next call."""
        engine, cluster, alarm = self._engine, self._cluster, self._alarm
        now = engine.now
        if self.changed or self._seen != (cluster.changes.position, cluster.context):
            alarm.idle_wakes = 0
        elif now >= alarm.time:
            alarm.idle_wakes += 1
        elif not self._stopped_at_floor:
            return
        self.changed, self._reasons = True, None
        while self.changed:
            self.changed = False
            actions = self.admission.cycle(now, floor)
            self._carry_out(actions, now)
        self._seen = cluster.changes.position, cluster.context
        self._stopped_at_floor = floor > -math.inf
        if self._stopped_at_floor:
            return
        alarm.set(actions.wake_at, needed=engine.waiting > 0)
        if now >= self._history.next_at:
            self._history.sample(now)

    def _carry_out(self, actions: Actions, now: float) -> None:
        engine, admission = self._engine, self.admission
        for eviction in actions.evictions:
            self.changed = True  # Nothing else tells of a plain victim's going.
            for pod in eviction.pods:
                engine.stop(engine.runs[pod.uid], "evicted")
        if actions.plans:
            self._bind(actions.plans, now)
        for change in actions.classes:
            recreate_class(change, self._cluster)
            self._history.note_class(change.name, now, change.value)
        for new in actions.new_groups:
            self.changed = True
            made = parse_object(made_group_manifest(new.namespace, new.name, new.min_member, new.queue))
            admission.put(replace(made, uid=f"made/{made.key}/{now}"), now)
        for group in actions.expired:
            self.changed = True
            admission.delete(group, now)

    def _bind(self, plans: dict[str, Plan], now: float) -> None:
        engine = self._engine
        groups: dict[tuple[str, str] | str, list[tuple[Run, str]]] = {}
        for uid, plan in plans.items():
            run = engine.runs.get(uid)
            if run is None or run.outcome:
                continue
            if plan.admitted:
                self.waiting.remove(run.pod)
                key = (run.pod.namespace, run.pod.group) if run.pod.group else uid
                groups.setdefault(key, []).append((run, plan.node))
            elif plan.ungated:
                self.waiting.shown[uid] = run
        for members in groups.values():
            self.changed = True
            engine.bind_together(members)
            for run, _ in members:
                if run.pod.uid in engine.runs:
                    self.admission.put_pod(run.pod, now)

    # Results

    def why(self, run: Run) -> str:
        if self._reasons is None:
            reports = self.admission.group_reports(self._engine.now)
            self._reasons = {pod.uid: report.message for report in reports for pod in report.waiting}
        return self._reasons.get(run.pod.uid, "it was admitted, and had yet to start")

    def summary(self) -> dict[str, Any]:
        return self._history.summary(self._engine.now)
