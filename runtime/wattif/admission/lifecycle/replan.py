"""Replans stale assignments: those whose node has gone, or whose room another pod took before the bind."""

from dataclasses import dataclass

from wattif.admission.cache.allocations import Allocations
from wattif.admission.cache.workloads import WorkloadCache
from wattif.admission.pending.plugins import PolicyPlugins
from wattif.admission.placement.placer import Placer
from wattif.admission.workload.pod_sets import Gang
from wattif.admission.workload.workload import Member, Workload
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
            try:
                self._replan(workload, now)
            except PluginError as error:  # A plan that can't be checked stands until its timeout.
                self.plugins.wait_after(error, now)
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
            self._release_room_on({node})
            return not self.placer.framework(member.pod).passes(member.pod, row)

    def _replan(self, workload: Workload, now: float) -> None:
        """Moves each stale member alone, or all the members if they don't fit or keep their rules that way.

        If there is nowhere to go, a gang that has yet to start waits again, whole.
        """
        before = {member: member.planned_at for member in workload.planned.values()}
        moved = False
        try:
            for member in before:
                if self._is_stale(member):
                    moved = True
                    self.allocations.withdraw(member, now)
                    if assignment := self.placer.place(Gang([member.pod])):
                        self._admit(member, assignment[member.pod.uid], before[member], now)
            if moved and len(before) > 1:
                self._replan_together(workload, before, now)
        finally:  # The gang must not be left in part, even if a plugin raises.
            if len(workload.planned) < len(before) and not workload.bound and workload.missing > 0:
                self._withdraw_all(workload, now)

    def _replan_together(self, workload: Workload, before: dict[Member, float], now: float) -> None:
        cluster, gang = self.placer.cluster, Gang([member.pod for member in before])
        nodes = {uid: member.node for uid, member in workload.planned.items()}
        if len(nodes) == len(before) and not gang.has_rules:
            return
        with cluster.trial():
            for uid in nodes:
                cluster.remove(uid)
            with cluster.trial():
                self._release_room_on(set(nodes.values()))
                placed = Gang([pod for pod in gang.pods if pod.uid in nodes])
                rules_kept = not (nodes and gang.has_rules) or self.placer.check(placed, nodes) is not None
            if rules_kept and len(nodes) == len(before):
                return
            assignment = self.placer.place(gang)
        if assignment is None:
            if not rules_kept:  # Say that a leader has moved away from its followers.
                self._withdraw_all(workload, now)
            return
        members = {member.pod.uid: member for member in before}
        for uid, node in assignment.items():
            if nodes.get(uid) != node:
                if uid in nodes:
                    self.allocations.withdraw(members[uid], now)
                self._admit(members[uid], node, before[members[uid]], now)

    def _admit(self, member: Member, node: str, planned_at: float, now: float) -> None:
        self.allocations.admit(member, node, now)
        member.planned_at = planned_at

    def _withdraw_all(self, workload: Workload, now: float) -> None:
        for member in list(workload.planned.values()):
            self.allocations.withdraw(member, now)

    def _release_room_on(self, nodes: set[str]) -> None:
        """A member may be a backfill, which is meant to be in held room."""
        cluster = self.placer.cluster
        for uid in [uid for uid, (_, node) in cluster.holds.items() if node in nodes]:
            cluster.release(uid)
