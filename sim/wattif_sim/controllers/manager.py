"""What the controllers of one replay share: news of their pods, notes, and how long endless work goes on."""

import math
from itertools import count
from typing import TYPE_CHECKING, Any

from wattif.api.node import Node
from wattif.api.pod import Pod
from wattif_sim.control_plane.limit_ranges import LimitRanges
from wattif_sim.core.run import Run
from wattif_sim.engine import Engine

if TYPE_CHECKING:
    from wattif_sim.controllers.controller import Controller, PodOwner


class Manager:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.limit_ranges = LimitRanges(engine.scenario.manifests)
        self.controllers: dict[tuple[str, str, str], Controller] = {}
        """Those of the manifests, by kind, namespace and name."""
        self.owners: dict[str, PodOwner] = {}
        """The controller of each pod that hasn't stopped, by the pod's UID."""
        self.serial = count(1)
        self.notes: list[str] = []
        self._bounded = False
        engine.on_start.append(self._started)
        engine.on_stop.append(self._stopped)

    def _started(self, run: Run) -> None:
        if (owner := self.owners.get(run.pod.uid)) is not None:
            owner.started(run)

    def _stopped(self, run: Run) -> None:
        if (owner := self.owners.pop(run.pod.uid, None)) is not None:
            del owner.runs[run.pod.uid]
            owner.stopped(run)

    def set_bounded(self, bounded: bool) -> None:
        """Says whether the replay is heading for a set time, and not for the end of its work."""
        if bounded and not self._bounded:
            for controller in self.endless():
                controller.sync_later()
        self._bounded = bounded

    def may_recur(self) -> bool:
        """Whether endless controllers act now. With no set end, they last as long as the other work."""
        return self._bounded or self.has_work() or any(map(self._will_end, self.engine.runs.values()))

    def has_work(self) -> bool:
        """Whether pods are still to come, leaving out those of endless controllers."""
        return self.engine.has_jobs() or any(item.has_work() for item in self.controllers.values())

    def _will_end(self, run: Run) -> bool:
        owner = self.owners.get(run.pod.uid)
        return (
            bool(run.node) and run.job.duration < math.inf and not (run.resident or (owner and owner.endless))
        )

    def endless(self) -> list["Controller"]:
        return [controller for controller in self.controllers.values() if controller.endless]

    def daemon_pods(self, node: Node) -> list[Pod]:
        return [pod for controller in self.controllers.values() if (pod := controller.pod_for(node))]

    def summary(self) -> list[dict[str, Any]]:
        return [
            {"kind": kind, "namespace": namespace, "name": name, **controller.figures()}
            for (kind, namespace, name), controller in self.controllers.items()
        ]
