"""The queued pods that wait, as those outside admission see them."""

from collections import OrderedDict

from wattif.api.pod import Pod
from wattif_sim.core.run import Rank, Run


class Waiting:
    def __init__(self) -> None:
        self.shown: dict[str, Run] = {}
        """By UID, the pods that lost their gate with no plan, which is all that a node autoscaler sees."""
        self._lines: dict[int, OrderedDict[str, Run]] = {}
        """By priority, in the order in which they came."""

    def add(self, run: Run) -> None:
        self._lines.setdefault(run.pod.shape.priority, OrderedDict())[run.pod.uid] = run

    def remove(self, pod: Pod) -> None:
        self.shown.pop(pod.uid, None)
        if (line := self._lines.get(pod.shape.priority)) and line.pop(pod.uid, None) and not line:
            del self._lines[pod.shape.priority]

    def first_ranks(self) -> list[Rank]:
        """That of the first pod of each priority, in order."""
        return sorted(next(iter(line.values())).rank for line in self._lines.values())
