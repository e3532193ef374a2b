"""The taint eviction controller: evicts pods that don't tolerate a NoExecute taint of their node.

A pod whose toleration has `tolerationSeconds` is evicted when that time is up.
"""

import math
from collections import Counter
from collections.abc import Callable
from functools import partial

from wattif.api.node import Node
from wattif_sim.core.clock import Clock
from wattif_sim.core.nodes import SimulatedNodes
from wattif_sim.core.pods import SimulatedPods
from wattif_sim.core.run import Run

MAX_RETURNS = 10
"""A pod that tolerates a taint for a time can be evicted and scheduled back for ever. A replay must end."""
RETURN_SECONDS = 1
"""The least that such a pod stays, so that the clock moves on between its returns."""


def evicts(node: Node) -> bool:
    return any(taint.effect == "NoExecute" for taint in node.taints)


class TaintEviction:
    def __init__(
        self,
        clock: Clock,
        nodes: SimulatedNodes,
        pods: SimulatedPods,
        delete_pod: Callable[[str], None],
        nodes_may_change: Callable[[], bool],
    ) -> None:
        self._clock = clock
        self._nodes = nodes
        self._pods = pods
        self._delete_pod = delete_pod
        self._nodes_may_change = nodes_may_change
        self._tainted = {name for name, node in nodes.ready.items() if evicts(node)}
        self._deadlines: dict[str, float] = {}
        self._returns: Counter[str] = Counter()
        self.notes: list[str] = []
        nodes.on_known.append(self._node_known)
        pods.on_start.append(self._started)

    def _node_known(self, name: str) -> None:
        node = self._nodes.ready.get(name)
        was_tainted = name in self._tainted
        (self._tainted.add if node and evicts(node) else self._tainted.discard)(name)
        if was_tainted or name in self._tainted:
            for run in self._pods.running_on(name):
                self._review(run, arrived=False)

    def _started(self, run: Run) -> None:
        if run.node in self._tainted:
            self._review(run, arrived=True)

    def _tolerated_seconds(self, run: Run) -> float:
        node, limits = self._nodes.ready.get(run.node), [math.inf]
        for taint in node.taints if node and run.pod.owner_kind != "Node" else ():
            if taint.effect == "NoExecute":
                used = next((item for item in run.pod.shape.tolerations if item.tolerates(taint)), None)
                limits.append(0 if used is None else math.inf if used.seconds is None else used.seconds)
        return max(0, min(limits))

    def _review(self, run: Run, arrived: bool) -> None:
        clock, uid, seconds = self._clock, run.pod.uid, self._tolerated_seconds(run)
        if seconds == math.inf:
            self._deadlines.pop(uid, None)
        elif uid not in self._deadlines or not seconds:
            returned = arrived and not run.resident
            deadline = self._deadlines[uid] = clock.later(max(seconds, RETURN_SECONDS * returned))
            clock.at(deadline, partial(self._expire, run, deadline, returned))

    def _expire(self, run: Run, deadline: float, returned: bool) -> None:
        if self._deadlines.get(run.pod.uid) != deadline:
            return
        del self._deadlines[run.pod.uid]
        if run.outcome:
            return
        if returned and not self._nodes_may_change():
            key = run.pod.owner_uid or run.first_uid
            self._returns[key] += 1
            if self._returns[key] > MAX_RETURNS * self._siblings(run):
                self._give_up(run)
                return
        self._pods.stop(run, "evicted")

    def _siblings(self, run: Run) -> int:
        owner = run.pod.owner_uid
        return sum(other.pod.owner_uid == owner for other in self._pods.runs.values()) if owner else 1

    def _give_up(self, run: Run) -> None:
        endless = run.job.duration == math.inf
        note = (
            f"Pods kept returning to a node whose NoExecute taint evicts them. After {MAX_RETURNS} times, "
            + (
                "those with no run time were left there."
                if endless
                else "those that can't finish were deleted."
            )
        )
        if note not in self.notes:
            self.notes.append(note)
        if not endless:
            self._delete_pod(run.pod.uid)
