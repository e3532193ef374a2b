"""Whom a waiting group may evict, and what each would cost. `eviction_search` chooses among them."""

from dataclasses import dataclass

from wattif.admission.account import Account
from wattif.admission.actions import Cause
from wattif.admission.books import Books
from wattif.admission.circles import is_circling, note_setback
from wattif.admission.group import Group, total_requests
from wattif.admission.line import Bucket
from wattif.admission.rights import deserves, entitled, outranks
from wattif.api.pod import Pod
from wattif.api.resources import PODS, add_amounts
from wattif.preemption.budgets import Budgets


@dataclass(eq=False, slots=True)
class Victim:
    """A whole group, a plain pod, or a pod that is leaving anyway."""

    pods: list[tuple[Pod, str]]
    cost: tuple[int, int, float, str]
    """Lower is evicted first: those leaving, then the lowest priority, then the latest to start."""
    group: Group | None = None
    requests: dict[str, int] | None = None
    outranked: bool = False

    @property
    def leaving(self) -> bool:
        return self.cost[0] == 0

    def evict(self, books: Books, winner: Group, now: float) -> None:
        if self.leaving:
            return
        cause, message = Cause.PREEMPTED, f"preempted by {winner.title}, which has a higher priority"
        if not self.outranked:
            cause = Cause.RECLAIMED
            message = (
                f"reclaimed for {winner.title}, as queue {winner.account.name} has less than it deserves"
            )
        if self.group is None:
            books.evict([pod for pod, _ in self.pods], cause, message, now)
        else:
            if not self.outranked:
                note_setback(self.group, self.group.active, now)
            books.evict_group(self.group, cause, message, now)


class Victims:
    """Those of the first group of a bucket, as the cluster stands."""

    def __init__(self, books: Books, bucket: Bucket, now: float) -> None:
        self.on_node: dict[str, list[tuple[Victim, list[Pod]]]] = {}
        """For each node, its victims, cheapest first, each with the pods that it has there."""
        self._books = books
        self._cluster = books.cluster
        self._bucket = bucket
        self._now = now
        self._entitled: dict[Account, bool] = {}
        self._already: list[Victim] = []
        self._gather()

    def read_budgets(self) -> None:
        """Call it before a trial evicts anything, and before `allowed`."""
        self._budgets = Budgets(self._cluster)

    def _gather(self) -> None:
        books = self._books
        victims = [victim for group in books.active if (victim := self._group_victim(group))]
        highest = self._highest_plain_victim()
        for pod, node in self._cluster.placements():
            member = books.members.get(pod.uid)
            if pod.terminating or pod.uid in books.evicted:
                group = member.group if member else None
                victim = Victim([(pod, node)], (0, 0, 0, pod.uid), group, {**pod.requests, PODS: 1})
                self._already.append(victim)
                victims.append(victim)
            elif member is None and pod.priority <= highest and self._outranks_plain(pod):
                started = pod.created if pod.started is None else pod.started
                victims.append(Victim([(pod, node)], (1, pod.priority, -started, pod.name), outranked=True))
        for victim in sorted(victims, key=lambda victim: victim.cost):
            by_node: dict[str, list[Pod]] = {}
            for pod, node in victim.pods:
                by_node.setdefault(node, []).append(pod)
            for node, pods in by_node.items():
                self.on_node.setdefault(node, []).append((victim, pods))

    def _group_victim(self, group: Group) -> Victim | None:
        bucket, account = self._bucket, group.account
        if account not in self._entitled:
            self._entitled[account] = entitled(bucket, account)
        outranked = outranks(bucket, account, group.priority, self._now)
        if not (outranked or self._entitled[account]) or group is bucket.head:
            return None
        members = group.active
        pods = [(member.pod, member.node) for member in members]
        cost = 1, group.priority, -group.admitted_at, group.name
        victim = Victim(pods, cost, group, total_requests(members), outranked)
        return victim if pods and self._unprotected(victim, []) else None

    def _highest_plain_victim(self) -> int:
        """kube-scheduler lets an evicted plain pod preempt in turn, going by the pods' own numbers alone.

        So it must not outrank this group's pods, nor a pod whose queue would then reclaim from this group.
        """
        bucket = self._bucket
        highest = min(bucket.priority, *(pod.priority for pod in bucket.demand.pods)) - 1
        if self._books.accounts.any_deserved and not entitled(bucket):
            for group in self._books.active:
                if group.lone and any(each.queue.deserved for each in group.account.chain):
                    highest = min([highest, *(member.pod.priority for member in group.active)])
        return highest

    def _outranks_plain(self, pod: Pod) -> bool:
        bucket = self._bucket
        if pod.group or pod.belongs_to_node:  # Another scheduler's gang, or a pod that returns.
            return False
        if is_circling(bucket.head):
            return False
        original = self._books.classes.originals.get(pod.shape.priority_class, pod.priority)
        return (
            bucket.priority > original and bucket.account.lowered(bucket.priority, self._now) > pod.priority
        )

    def _unprotected(self, victim: Victim, before: list[Victim]) -> bool:
        """Whether its queue would still be borrowing, once the victims `before` it have gone."""
        group = victim.group
        if group is None or victim.requests is None or (victim.outranked and self._entitled[group.account]):
            return True
        for each in group.account.chain:
            if each.queue.deserved and each not in self._bucket.account.chain:
                # A preemptor that borrows must leave all that is deserved, or it would be reclaimed in turn.
                whole = () if self._entitled[group.account] else victim.requests.items()
                change = {name: 1 - amount for name, amount in whole}
                for other in before:
                    if other.group and other.requests and each in other.group.account.chain:
                        add_amounts(change, other.requests, -1)
                if deserves(each, victim.requests, change):
                    return False
        return True

    def allowed(self, victim: Victim, beside: list[Victim]) -> bool:
        """Whether deserved shares and disruption budgets let it go together with those `beside` it."""
        if victim.leaving:
            return True
        before = [*self._already, *(each for each in beside if not each.leaving)]
        if not self._unprotected(victim, before):
            return False
        # A budget's status already counts the pods that are terminating.
        counted = [pod for each in before for pod, _ in each.pods if not pod.terminating]
        own = [pod for pod, _ in victim.pods]
        return not set(own).intersection(self._budgets.split(counted + own)[0])
