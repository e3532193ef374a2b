"""Lists all that `policy` lets one preemptor evict, cheapest first. `victim_search` chooses among them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from wattif.admission.cache.evictions import Evictions
from wattif.admission.cache.workloads import WorkloadCache
from wattif.admission.preemption import policy
from wattif.admission.queues.state import QueueState
from wattif.admission.workload.pod_sets import total_requests
from wattif.admission.workload.workload import Workload
from wattif.api.pod import Pod
from wattif.api.resources import PODS, Amounts
from wattif.cache.cluster import Cluster
from wattif.preemption.budgets import Budgets

_LEAVING, _RUNNING = 0, 1


@dataclass(eq=False, slots=True)
class Victim:
    """A whole workload, a plain pod, or a pod that is leaving anyway."""

    pods: list[tuple[Pod, str]]
    """Each with its node."""
    cost: tuple[int, int, float, str]
    """Lower is evicted first: those leaving, then the lowest priority, then the latest to start."""
    queued: tuple[Workload, Amounts] | None = None
    """Unless it is a plain pod, its workload and the quota that it would free."""
    outranked: bool = False

    @property
    def leaving(self) -> bool:
        return self.cost[0] == _LEAVING


class Candidates:
    """Those of one preemptor, as the cluster stands. `gather` fills it."""

    def __init__(self, preemptor: Workload, cluster: Cluster, workloads: WorkloadCache, now: float) -> None:
        self.on_node: dict[str, list[tuple[Victim, list[Pod]]]] = {}
        """For each node, its victims, cheapest first, each with the pods that it has there."""
        self._preemptor = preemptor
        self._cluster = cluster
        self._workloads = workloads
        self._now = now
        self._may_reclaim_from: dict[QueueState, bool] = {}
        self._leaving: list[Victim] = []

    def gather(self, evictions: Evictions, class_values: Mapping[str, int], any_deserved: bool) -> None:
        """`class_values` has each PriorityClass's value before any penalty."""
        victims = [*self._workload_victims(), *self._pod_victims(evictions, class_values, any_deserved)]
        for victim in sorted(victims, key=lambda victim: victim.cost):
            by_node: dict[str, list[Pod]] = {}
            for pod, node in victim.pods:
                by_node.setdefault(node, []).append(pod)
            for node, pods in by_node.items():
                self.on_node.setdefault(node, []).append((victim, pods))

    def _workload_victims(self) -> Iterator[Victim]:
        preemptor, may_reclaim_from = self._preemptor, self._may_reclaim_from
        for workload in self._workloads.admitted:
            queue = workload.queue
            if queue not in may_reclaim_from:
                may_reclaim_from[queue] = policy.may_reclaim(preemptor.queue, preemptor.gang.requests, queue)
            outranked = policy.outranks(preemptor, workload, self._now)
            if (outranked or may_reclaim_from[queue]) and workload is not preemptor:
                pods = [(member.pod, member.node) for member in workload.admitted_members]
                cost = _RUNNING, workload.priority, -workload.admitted_at, workload.name
                victim = Victim(pods, cost, (workload, total_requests([pod for pod, _ in pods])), outranked)
                if pods and not self._is_protected(victim, ()):
                    yield victim

    def _pod_victims(
        self, evictions: Evictions, class_values: Mapping[str, int], any_deserved: bool
    ) -> Iterator[Victim]:
        """Plain pods, and pods of any kind that are leaving anyway."""
        preemptor, members, evicted = self._preemptor, self._workloads.members, evictions.deadlines
        highest = policy.highest_plain_victim(preemptor, self._workloads.admitted, any_deserved)
        for pod, node in self._cluster.placements():
            member = members.get(pod.uid)
            if pod.terminating or pod.uid in evicted:
                queued = (member.workload, {**pod.requests, PODS: 1}) if member else None
                self._leaving.append(Victim([(pod, node)], (_LEAVING, 0, 0, pod.uid), queued))
                yield self._leaving[-1]
            elif member is None and pod.priority <= highest:
                unpenalised = class_values.get(pod.shape.priority_class, pod.priority)
                if policy.outranks_plain(preemptor, pod, unpenalised, self._now):
                    started = pod.created if pod.started is None else pod.started
                    yield Victim([(pod, node)], (_RUNNING, pod.priority, -started, pod.name), outranked=True)

    def allowed(self, victim: Victim, beside: list[Victim], budgets: Budgets) -> bool:
        """Whether deserved quotas and disruption budgets let it go together with those `beside` it."""
        if victim.leaving:
            return True
        before = [*self._leaving, *(each for each in beside if not each.leaving)]
        if self._is_protected(victim, before):
            return False
        # A budget's status already counts the pods that are terminating.
        counted = [pod for each in before for pod, _ in each.pods if not pod.terminating]
        own = [pod for pod, _ in victim.pods]
        return not set(own).intersection(budgets.split(counted + own)[0])

    def _is_protected(self, victim: Victim, before: Iterable[Victim]) -> bool:
        if victim.queued is None:
            return False
        workload, requests = victim.queued
        reclaims = self._may_reclaim_from[workload.queue]
        if reclaims and victim.outranked:
            return False
        leaving = [each.queued for each in before if each.queued]
        return policy.is_protected(workload, requests, self._preemptor, reclaims, leaving)
