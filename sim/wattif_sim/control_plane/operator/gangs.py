"""Makes a PodGroup for each job of a trace that has several members, since a trace has no manifests."""

from wattif.admission.admission import Admission
from wattif.api.queue import PodGroup
from wattif_sim.core.run import Run


class TraceGangs:
    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._open: dict[str, tuple[PodGroup, int]] = {}
        """By name, each with how many of its members have yet to finish."""

    def open(self, runs: list[Run], now: float) -> str:
        """Makes the group of one job's pods, and returns its name."""
        pod, name = runs[0].pod, runs[0].job.name
        if name in self._open or f"{pod.namespace}/{name}" in self._admission.cluster.objects(PodGroup):
            name += f"#{pod.uid}"
        group = PodGroup(
            namespace=pod.namespace, name=name, uid=f"job/{pod.uid}", min_member=len(runs), made=True
        )
        self._open[name] = group, len(runs)
        self._admission.put(group, now)
        return name

    def member_finished(self, name: str, now: float) -> None:
        group, left = self._open[name]
        if left > 1:
            self._open[name] = group, left - 1
        else:
            del self._open[name]
            self._admission.delete(group, now)
