"""Replay's stand-in for the operator: it tells admission what happens, and carries out what it decides."""

import math
from collections import OrderedDict
from collections.abc import Iterable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from wattif.admission import (
    ORIGINAL_VALUE,
    Actions,
    Admission,
    ClassChange,
    Plan,
    class_of,
    original_value,
    queue_of,
    queue_problem,
)
from wattif.cluster import Keyed
from wattif.errors import InputError
from wattif.keys import DEFAULT_QUEUE, GATE
from wattif.model.frozen import FrozenMap
from wattif.model.objects import Namespace, PriorityClass
from wattif.model.pod import Pod, PodShape
from wattif.model.queue import GroupStatus, Ledger, Phase, PodGroup, Queue
from wattif.priority import with_priority
from wattif.wire.queues import MADE_TTL_SECONDS
from wattif_sim.queued_history import History
from wattif_sim.run import Rank, Run

if TYPE_CHECKING:
    from wattif_sim.engine import Engine

MAX_IDLE_WAKES = 10_000
"""Windows that never overlap, or a check that always says later, must not keep a replay going for ever."""


class Queued:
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
            request_nodes=any(group.autoscale for group in engine.scenario.node_groups),
        )
        self._history = History(self.admission)
        self._gangs: dict[str, tuple[PodGroup, int]] = {}
        """The groups made for jobs of several members, with how many of those have yet to finish."""
        self._shown: dict[str, Run] = {}
        self._waiting: dict[int, OrderedDict[str, Run]] = {}
        """By priority, in the order in which they came."""
        self._reasons: dict[str, str] | None = None
        self._has_plain = bool(engine.scenario.resident_pods)
        self._has_classes = bool(cluster.objects(PriorityClass))
        self.changed = False
        self._seen = (-1, -1)
        self._wake_at = math.inf
        self._timers = {True: math.inf, False: math.inf}
        self._idle_wakes = 0
        self._load_objects()
        if engine.scenario.resident_pods:
            engine.on_start.append(self._adopt_resident)

    def _load_objects(self) -> None:
        cluster, origin = self._cluster, self._engine.scenario.origin
        for item in list(cluster.objects(PriorityClass).values()):
            self.admission.put(item, 0)
        queues = dict(cluster.objects(Queue))
        for queue in queues.values():
            if problem := queue_problem(queue, queues):
                raise InputError(f"Queue {queue.name}: {problem}")
            self.admission.put(replace(queue, created=0, ledger=_rebased(queue.ledger, origin)), 0)
            if queue.penalty and (own := cluster.objects(PriorityClass).get(queue.priority_class)):
                self._history.note_class(own.name, 0, own.value)
        for group in list(cluster.objects(PodGroup).values()):
            succeeded = group.status.succeeded if group.status.phase is Phase.RUNNING else 0
            status = GroupStatus(succeeded=succeeded, succeeded_deleted=succeeded)
            self.admission.put(replace(group, status=status, made=False), 0)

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
            group = first.job.name
            if group in self._gangs or f"{first.pod.namespace}/{group}" in self._cluster.objects(PodGroup):
                group += f"#{first.pod.uid}"
            spec = PodGroup(
                namespace=first.pod.namespace,
                name=group,
                uid=f"job/{first.pod.uid}",
                min_member=len(runs),
                made=True,
            )
            self._gangs[group] = spec, len(runs)
            self.admission.put(spec, now)
        queue = self._join(first.pod)
        for run in runs:
            if not run.outcome:
                pod = run.pod
                pod.queue, pod.group, pod.gates = queue, group, (GATE,)
                pod.planned_node, pod.admitted = "", False
                if self._has_classes:
                    self._give_class(run)
                self._waiting.setdefault(pod.shape.priority, OrderedDict())[pod.uid] = run
                self.admission.put_pod(pod, now)

    def first_rank(self) -> Rank | None:
        """That of the first of the waiting pods."""
        return next(iter(self._waiting[max(self._waiting)].values())).rank if self._waiting else None

    def _stop_waiting(self, pod: Pod) -> None:
        self._shown.pop(pod.uid, None)
        if (line := self._waiting.get(pod.shape.priority)) and line.pop(pod.uid, None) and not line:
            del self._waiting[pod.shape.priority]

    def _give_class(self, run: Run) -> None:
        """As the webhook does. A pod that comes back gets the class's value of that moment."""
        pod = run.pod
        if run.since > run.job.submit:
            pod.shape = with_priority(replace(pod, shape=run.job.shape), self._cluster).shape
        if (given := class_of(pod, pod.queue, self._cluster)) is None:
            return
        # The exact number counts only against plain pods, and each makes a new shape for the caches.
        name, value = (given.name, given.value) if self._has_plain else ("", original_value(given))
        pod.shape = _with_class(pod.shape, name, value, given.preempts)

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
            self.admission.put_pod(
                replace(pod, started=-1e-9), 0
            )  # Before time 0, so that it owes no charge.

    def released(self, run: Run) -> None:
        pod, now = run.pod, self._engine.now
        self.changed = True
        self._stop_waiting(pod)
        gang = self._gangs.get(pod.group) if pod.group and run.job.pod is None else None
        if pod.group and run.outcome == "completed":
            self.admission.put_pod(replace(pod, phase="Succeeded"), now)
        self.admission.delete_pod(pod.uid, now)
        if gang is not None and (run.outcome == "completed" or not run.restarts):
            spec, left = gang
            self._gangs[spec.name] = spec, left - 1
            if left == 1:
                del self._gangs[spec.name]
                self.admission.delete(spec, now)

    # What admission decides

    def settle(self) -> None:
        engine, cluster = self._engine, self._cluster
        now = engine.now
        if self.changed or self._seen != (cluster.changes.position, cluster.context):
            self._idle_wakes = 0
        elif now >= self._wake_at:
            self._idle_wakes += 1
        else:
            return
        self.changed, self._reasons = True, None
        while self.changed:
            self.changed = False
            actions = self.admission.cycle(now)
            self._carry_out(actions, now)
        self._seen = cluster.changes.position, cluster.context
        self._wake_at = actions.wake_at
        background = not engine.waiting or self._idle_wakes > MAX_IDLE_WAKES
        if self._wake_at < self._timers[background] and self._wake_at < self._timers[False]:
            self._timers[background] = self._wake_at
            engine.at(self._wake_at, partial(self._fired, background, self._wake_at), background)
        if now >= self._history.next_at:
            self._history.sample(now)

    def _fired(self, background: bool, at: float) -> None:
        if self._timers[background] == at:
            self._timers[background] = math.inf
            self._wake_at = at  # A timer that is no longer needed must still set the next.

    def _carry_out(self, actions: Actions, now: float) -> None:
        engine, admission = self._engine, self.admission
        for eviction in actions.evictions:
            self.changed = True  # Nothing else tells of a plain victim's going.
            for pod in eviction.pods:
                engine.stop(engine.runs[pod.uid], "evicted")
        if actions.plans:
            self._bind(actions.plans, now)
        for change in actions.classes:
            self._recreate(change, now)
        for new in actions.new_groups:
            self.changed = True
            uid = f"made/{new.namespace}/{new.name}/{now}"
            made = PodGroup(
                namespace=new.namespace,
                name=new.name,
                uid=uid,
                min_member=new.min_member,
                made=True,
                ttl_seconds=MADE_TTL_SECONDS,
            )
            admission.put(made, now)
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
                self._stop_waiting(run.pod)
                key = (run.pod.namespace, run.pod.group) if run.pod.group else uid
                groups.setdefault(key, []).append((run, plan.node))
            elif plan.ungated:
                self._shown[uid] = run
        for members in groups.values():
            self.changed = True
            engine.bind_together(members)
            for run, _ in members:
                if run.pod.uid in engine.runs:
                    self.admission.put_pod(run.pod, now)

    def _recreate(self, change: ClassChange, now: float) -> None:
        old = self._cluster.objects(PriorityClass)[change.name]
        annotations = old.annotations
        if ORIGINAL_VALUE not in annotations:
            annotations = FrozenMap({**annotations, ORIGINAL_VALUE: str(change.original)})
        self._cluster.put(replace(old, value=change.value, annotations=annotations))
        self._history.note_class(change.name, now, change.value)

    # Results

    def unschedulable(self) -> Iterable[Run]:
        """The pods that lost their gate with no plan, which is all that a node autoscaler sees."""
        return self._shown.values()

    def why(self, run: Run) -> str:
        if self._reasons is None:
            reports = self.admission.group_reports(self._engine.now)
            self._reasons = {pod.uid: report.message for report in reports for pod in report.waiting}
        return self._reasons.get(run.pod.uid, "it was admitted, and had yet to start")

    def summary(self) -> dict[str, Any]:
        return self._history.summary(self._engine.now)


@lru_cache(maxsize=4096)
def _with_class(shape: PodShape, name: str, value: int, preempts: bool) -> PodShape:
    preempts = preempts and shape.preempts
    return replace(shape, priority=value, priority_class=name, preempts=preempts, needs_priority=False)


def _rebased(ledger: Ledger | None, origin: float) -> Ledger | None:
    """The ledger on the virtual clock. With no dates in the workload, it is taken to be from time 0."""
    if ledger is None:
        return None
    shift = max(origin, ledger.at)
    charged = FrozenMap({key: until - shift for key, until in ledger.charged.items()})
    return replace(ledger, at=ledger.at - shift, charged=charged, settled_before=0, class_written_at=None)
