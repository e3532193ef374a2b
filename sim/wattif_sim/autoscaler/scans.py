"""The cluster autoscaler's loop: at each scan, add nodes for unschedulable pods and remove unneeded ones.

The real one scans every ten seconds. Here scans fall on the same multiples of the interval, but one
is made only if something has changed or a node is due to go, so a quiet month costs nothing.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice

from wattif.api.node import Node
from wattif_sim.autoscaler.pools import Pools
from wattif_sim.autoscaler.scale_down import ScaleDown
from wattif_sim.autoscaler.scale_up import DaemonPods, ScaleUp
from wattif_sim.core.run import Run
from wattif_sim.core.timing import next_multiple
from wattif_sim.engine import Engine

MAX_FRUITLESS_REMOVALS = 100
"""After this many removals with no pod completing, scans no longer keep the replay going."""


class Autoscaler:
    def __init__(self, engine: Engine, daemon_pods: DaemonPods) -> None:
        self._engine = engine
        scenario, cluster, frameworks = engine.scenario, engine.cluster, engine.frameworks
        self._settings = settings = scenario.settings.autoscaler
        self._pools = pools = Pools(
            engine.clock, cluster, engine.nodes, scenario.node_groups, settings.max_nodes
        )
        self._up = ScaleUp(cluster, frameworks, pools, daemon_pods, settings, scenario.settings.seed)
        self._down = ScaleDown(cluster, frameworks, pools, engine.nodes.ready, engine.pods.runs, settings)
        self._touched = set(self._pools.of_node)
        """The nodes that may have become candidates for removal, or ceased to be."""
        self._candidates: set[str] = set()
        self._unneeded_since: dict[str, float] = {}
        self._changed = True
        self._seen_waiting: tuple[object, ...] | None = None
        self._scanned_at = -math.inf
        self._fruitless_removals = 0
        self._kept = 0
        """How many nodes would have been unneeded at the last scan, but for waiting pods."""
        self._alarms: dict[float, bool] = {}
        """The times of the scans to come, each with whether the replay must last until then."""
        engine.pods.on_start.append(self._started)
        engine.pods.on_stop.append(self._stopped)
        engine.on_instant.append(self._after_instant)
        engine.nodes.on_power.append(self._powered)
        engine.nodes.on_known.append(self._node_known)

    def summary(self) -> dict[str, int]:
        pools = self._pools
        return {"nodes_added": pools.added, "nodes_removed": pools.removed, "peak_nodes": pools.peak}

    def notes(self) -> list[str]:
        """For a replay that has ended with unschedulable pods."""
        note = (
            f"Autoscaled nodes that were kept for pods that never started: {self._kept:,}. "
            "An autoscaler knows nothing of gangs, so a gang that needs more than it may add keeps them on."
        )
        return [note] if self._kept else []

    # What calls for a scan

    def _started(self, run: Run) -> None:
        if self._settings.drain:
            self._changed = True
            self._touched.add(run.node)
        elif run.node in self._candidates and not self._down.is_candidate(run.node):
            self._candidates.remove(run.node)
            self._unneeded_since.pop(run.node, None)

    def _stopped(self, run: Run) -> None:
        if run.outcome == "completed":
            self._fruitless_removals = 0
        lag = self._engine.timing.release_lag
        if lag:
            self._engine.clock.at(
                self._engine.clock.later(lag), partial(self._touch, run.node), background=True
            )
        else:
            self._touch(run.node)

    def _touch(self, name: str) -> None:
        self._touched.add(name)
        self._changed |= self._seen_waiting is not None or self._settings.drain

    def _powered(self, node: Node, on: bool) -> None:
        if not on and node.name in self._pools.of_node:
            self._pools.forget(node.name)
            self._candidates.discard(node.name)
            self._changed = True

    def _node_known(self, name: str) -> None:
        if name in self._engine.nodes.ready:
            self._pools.upcoming.pop(name, None)
        self._touch(name)

    def _waiting(self) -> tuple[object, ...] | None:
        """A fingerprint of the unschedulable pods, to tell when they change. None if there are none."""
        engine = self._engine
        if not engine.pods.waiting:
            return None
        visible = [*islice(engine.scheduler.unschedulable(), 1), *engine.operator.waiting.ungated.values()]
        return (
            (engine.pods.waiting, engine.pods.submitted, self._plain_count(), *visible) if visible else None
        )

    def _plain_count(self) -> int:
        """With delays or a period, a pod is found unschedulable at a later instant than its submission."""
        engine = self._engine
        late = engine.timing.submit_lag or engine.timing.period
        return sum(1 for _ in engine.scheduler.unschedulable()) if late else 0

    def _after_instant(self) -> None:
        now = self._engine.clock.now
        for name in self._touched:
            if (name in self._pools.of_node and self._down.is_candidate(name)) != (name in self._candidates):
                self._candidates ^= {name}
                self._changed = True
        self._touched.clear()
        if self._alarms.pop(now, None) is None:
            due = self._next_scan(now)
            if self._alarms.get(due) or not (self._changed or self._waiting() != self._seen_waiting):
                return
            if due > now:
                self._set_alarm(due, may_help=True)
                return
        self._scan()

    def _next_scan(self, earliest: float) -> float:
        interval = self._settings.scan_seconds
        return next_multiple(max(earliest, self._scanned_at + interval / 2), interval)

    def _set_alarm(self, time: float, may_help: bool) -> None:
        """With no pod waiting, a scan can only remove nodes, which is no reason to go on."""
        needed = may_help and self._engine.pods.waiting > 0
        if time not in self._alarms or needed > self._alarms[time]:
            self._alarms[time] = needed
            self._engine.clock.wake(time, background=not needed)

    # A scan

    def _scan(self) -> None:
        engine, pools, since = self._engine, self._pools, self._unneeded_since
        now = self._scanned_at = engine.clock.now
        self._changed, self._seen_waiting = False, self._waiting()
        for pool in pools.all:
            for node in list(islice(pools.next_nodes(pool), max(0, pool.bounds.min - len(pool.members)))):
                pools.boot(pool, node)
        with engine.cluster.trial():
            in_use: set[str] = set()
            if self._seen_waiting and (self._candidates or any(map(pools.headroom, pools.all))):
                demand, in_use = self._up.use_present_room(self._unschedulable())
                for option in self._up.options(demand):
                    for node in option.nodes:
                        pools.boot(option.pool, node)
            oldest_first = sorted(
                self._candidates, key=lambda name: (since.get(name, now), *_last_first(name))
            )
            unneeded = self._down.unneeded(oldest_first, in_use)
        self._kept = len(in_use & self._candidates)
        self._unneeded_since = since = {name: since.get(name, now) for name in unneeded}
        wait = self._settings.scale_down_after_seconds
        for name in unneeded:
            if next_multiple(since[name] + wait, self._settings.scan_seconds) <= now:
                self._remove(name)
        self._fruitless_removals += len(since) < len(unneeded)
        if since:
            may_help = self._fruitless_removals < MAX_FRUITLESS_REMOVALS
            self._set_alarm(self._next_scan(min(since.values()) + wait), may_help)

    def _unschedulable(self) -> Iterator[Run]:
        return chain(self._engine.operator.waiting.ungated.values(), self._engine.scheduler.unschedulable())

    def _remove(self, name: str) -> None:
        del self._unneeded_since[name]
        self._candidates.remove(name)
        self._pools.remove(name)
        if self._engine.pods.waiting:
            # The scheduler has had its turn at this instant, and needs another for the moved pods.
            self._engine.clock.wake(self._engine.clock.now)


def _last_first(name: str) -> tuple[str, int]:
    """Sorts a group's nodes by falling number, so that the highest is removed first."""
    group, _, number = name.rpartition("-")
    return group, -int(number)
