"""Replans stale assignments: those whose node has gone, or whose room another pod took before the bind."""

from dataclasses import dataclass

from wattif.admission.cache.allocations import Allocations
from wattif.admission.cache.workloads import WorkloadCache
from wattif.admission.pending.plugins import PolicyPlugins
from wattif.admission.placement.placer import Placer
from wattif.admission.workload.pod_sets import Gang
from wattif.admission.workload.state import MemberState
from wattif.admission.workload.workload import Member
from wattif.errors import PluginError


@dataclass(eq=False)
class Replanner:
    placer: Placer
    workloads: WorkloadCache
    allocations: Allocations
    plugins: PolicyPlugins
    disturbed_nodes: set[str]
    """The nodes that have changed, or got an unplanned pod, since the last cycle."""

    def run(self, now: float) -> None:
        with_plans = [workload for workload in self.workloads.admitted if workload.planned]
        for workload in reversed(with_plans):  # The last to be admitted gives way first.
            for member in list(workload.planned.values()):
                try:
                    if member.state is MemberState.PLANNED and self._is_stale(member):
                        self._replan(member, now)
                except PluginError as error:
                    self.plugins.wait_after(
                        error, now
                    )  # A plan that can't be checked stands until its timeout.
        self.disturbed_nodes.clear()

    def _is_stale(self, member: Member) -> bool:
        cluster = self.placer.cluster
        node = cluster.node_of(member.pod.uid)
        if node not in self.disturbed_nodes:
            return False
        row = cluster.rows.get(node)
        if row is None:
            return True
        with cluster.trial():
            cluster.remove(member.pod.uid)
            for uid in [uid for uid, (_, held) in cluster.holds.items() if held == node]:
                cluster.release(uid)  # The member may be a backfill, which is meant to be in held room.
            return not self.placer.framework(member.pod).passes(member.pod, row)

    def _replan(self, member: Member, now: float) -> None:
        """Moves the member. If there is nowhere to go, a gang that has yet to start waits again, whole."""
        workload, planned_at, assignment = member.workload, member.planned_at, None
        self.allocations.withdraw(member, now)
        try:
            assignment = self.placer.place(Gang([member.pod]))
        finally:  # The gang must not be left in part, even if a plugin raises.
            if assignment:
                self.allocations.admit(member, assignment[member.pod.uid], now)
                member.planned_at = planned_at
            elif not workload.bound and workload.missing > 0:
                for other in list(workload.planned.values()):
                    self.allocations.withdraw(other, now)
