"""kube-scheduler's loop for plain pods: take the next pod, select a node, and failing that preempt."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from wattif.api.pod import Pod
from wattif.cache.tables import Ints
from wattif.framework.runtime import Framework
from wattif.framework.sampling import Sampler
from wattif.preemption import Preemption, find_preemption
from wattif.preemption.nominations import Nominations
from wattif_sim.control_plane.unschedulable import Line, Pending
from wattif_sim.core.run import Rank, Run

if TYPE_CHECKING:
    from wattif_sim.engine import Engine


class Scheduler:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._cluster = engine.cluster
        self.fresh: list[Run] = []
        """The runs that haven't been tried yet."""
        self.released_at = -math.inf
        self.lowest_priority = math.inf
        """No pod of lower priority has ever been placed, so a pod at or below it can't preempt."""
        self._select: Callable[[Framework, Pod], str | None] = Framework.select
        self.samples = any(
            each.percentage_of_nodes_to_score < 100 for each in engine.config.profiles.values()
        )
        """Whether it scores only some of the nodes."""
        if self.samples:
            self._select = partial(_select_in_sample, Sampler())
        self._pending = Pending(engine.config.initial_backoff_seconds, engine.config.max_backoff_seconds)
        self.lines = self._pending.lines
        self._nominations = Nominations()
        self._nominees: dict[str, Run] = {}
        self._seen = self._seen_context = -1
        self._evicted = False

    def unschedulable(self) -> Iterator[Run]:
        """The runs that were tried and fit nowhere. Each stands for `behind` more."""
        return iter(self._pending)

    def first_ranks(self) -> list[Rank]:
        """Those of the fresh pods, and of the first in each line."""
        return [run.rank for run in self.fresh] + [line.first.rank for line in self.lines.values()]

    def note_priority(self, priority: int) -> None:
        if priority < self.lowest_priority:
            self.lowest_priority = priority
            for line in self.lines.values():
                self._classify(line)

    def discard(self, run: Run) -> None:
        if self._nominees.pop(run.pod.uid, None) is not None:
            self._nominations.remove(run.pod.uid)
            self._seen_context = -1
        elif run in self.fresh:
            self.fresh.remove(run)
        elif (line := self.lines.get(run.pod.shape)) and any(run is entry[0] for entry in line.entries):
            self._pending.leave(line, run)

    def settle(self) -> None:
        """Places all that can be placed now."""
        if not self.lines:
            if not self.fresh:
                return
            if len(self.fresh) == 1 and self._try_fresh(self.fresh.pop()) and not self.fresh:
                return
        while self._pass():
            pass

    def settle_ahead_of(self, rival: Rank) -> None:
        """Places those that rank ahead of a queued pod, and leaves the rest for `settle`."""
        seen = self._seen, self._seen_context
        behind = [run for run in self.fresh if run.rank > rival]
        self.fresh = [run for run in self.fresh if run.rank <= rival]
        self._pass(rival)
        self.fresh = behind + self.fresh
        self._seen, self._seen_context = seen

    def _pass(self, rival: Rank | None = None) -> bool:
        """Tries the fresh pods and those that a change woke, by priority. Says whether any was placed."""
        pending, cluster, now = self._pending, self._cluster, self._engine.now
        fresh, self.fresh = self.fresh, []
        if len(fresh) > 1:
            fresh.sort(key=lambda run: -run.pod.shape.priority)
            fresh.reverse()
        rows = self._changed_rows() if pending.lines else None
        if rows is not None:
            pending.begin_pass(self.released_at)
        placed = False
        while True:
            woken = None if rows is None else pending.next(cluster.tables.block, rows, now)
            if rival and woken and woken[0].first.rank > rival:
                woken = None
            if fresh and (woken is None or woken[1] or fresh[-1].pod.priority > woken[0].shape.priority):
                placed |= self._try_fresh(fresh.pop())
            elif woken is None:
                break
            else:
                placed |= self._try_line(woken[0])
        again = placed and (pending.looks_anywhere() or self._evicted)
        self._evicted = False
        if not again:
            self._seen = cluster.changes.position
        return again or bool(self.fresh)

    def _changed_rows(self) -> Ints | None:
        cluster = self._cluster
        if self._seen_context != cluster.context:
            self._seen_context, self._seen = cluster.context, -1
        elif self._seen == cluster.changes.position:
            return None
        rows = np.empty(len(cluster.nodes) + 1, np.int64)
        rows = rows[: cluster.changes.since(self._seen, rows)]
        self._seen = cluster.changes.position
        return rows

    def _try_fresh(self, run: Run) -> bool:
        """Tries a pod and the members behind it, until one fails. Says whether any was placed."""
        placed = False
        line = self.lines.get(run.pod.shape) if self.lines else None
        while line is None:
            if not (room := self._find_room(run)):
                need = self._engine.frameworks[run.pod.shape.scheduler_name].need(run.pod)
                line = self._pending.open(run.pod.shape, need)
                self._pending.join(line, run, self._engine.now)
                self._classify(line)
                return placed
            successor = self._engine.maker.next_member(run) if run.behind else None
            if isinstance(room, str):
                self._engine.bind(run, room)
            else:
                self._preempt(run, room)
            if successor is None:
                return True
            run, placed = successor, True
        self._pending.join(line, run, self._engine.now)
        return placed

    def _try_line(self, line: Line) -> bool:
        run = line.first
        if not (room := self._find_room(run)):
            self._pending.tried(line)
            self._classify(line)
            return False
        self._pending.leave(line, run, self._engine.maker.next_member(run) if run.behind else None)
        if isinstance(room, str):
            self._engine.bind(run, room)
        else:
            self._preempt(run, room)
        return True

    def _find_room(self, run: Run) -> str | Preemption | None:
        pod, engine = run.pod, self._engine
        framework = engine.frameworks[pod.shape.scheduler_name]
        node = self._nominations.select(framework, pod) if self._nominees else self._select(framework, pod)
        if node is not None:
            return node
        if engine.timing.costs:
            engine.timing.attempt(engine.now, len(self._cluster.nodes))
        if pod.priority <= self.lowest_priority:
            return None
        return find_preemption(framework, pod, self._nominations, engine.now)

    def _preempt(self, run: Run, room: Preemption) -> None:
        engine = self._engine
        self._evicted = True
        self._nominees[run.pod.uid] = run
        self._nominations.nominate(run.pod, room.node)
        for victim in room.victims:
            engine.stop(engine.runs[victim.uid], "evicted")
        engine.after(engine.timing.release_lag, partial(self._claim, run))

    def _claim(self, run: Run) -> None:
        """Tries a nominated pod again, now that its victims have gone."""
        if run.pod.uid not in self._nominees:
            return
        node = self._nominations.select(self._engine.frameworks[run.pod.shape.scheduler_name], run.pod)
        self.discard(run)
        if node is None:
            self.fresh.append(run)
        else:
            self._engine.bind(run, node)

    def _classify(self, line: Line) -> None:
        pod = line.first.pod
        framework = self._engine.frameworks[pod.shape.scheduler_name]
        may_preempt = (
            pod.priority > self.lowest_priority and pod.shape.preempts and framework.profile.preempts
        )
        self._pending.look_anywhere(line, may_preempt or framework.filters_read_cluster(pod))


def _select_in_sample(sampler: Sampler, framework: Framework, pod: Pod) -> str | None:
    percentage = framework.profile.percentage_of_nodes_to_score
    return framework.select(pod, sampler.take(framework.feasible(pod), percentage))
