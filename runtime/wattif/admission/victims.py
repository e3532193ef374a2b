"""Finds whom to evict for a group, and proves on a trial that the group then fits."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from wattif.admission.account import Account, add_amounts
from wattif.admission.actions import Cause
from wattif.admission.books import Books
from wattif.admission.group import Group, Member, total_requests
from wattif.admission.line import Bucket
from wattif.admission.rights import deserves, entitled, outranks
from wattif.admission.room import alone, hardest_first, has_slots
from wattif.budgets import Budgets
from wattif.model.pod import Pod
from wattif.model.resources import PODS
from wattif.tables import REQUESTED, Ints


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
            books.evict_group(self.group, cause, message, now)


class Search:
    """One search, for the first group of a bucket. It leaves the cluster as it was."""

    def __init__(self, books: Books, bucket: Bucket, now: float) -> None:
        self._books = books
        self._cluster = books.cluster
        self._bucket = bucket
        self._needs = books.room.needs(bucket.demand)
        self._now = now
        self._entitled: dict[Account, bool] = {}
        self._on_node: dict[str, list[tuple[Victim, list[Pod]]]] = {}
        self._chosen: list[Victim] = []
        self._already: list[Victim] = []

    def run(self, released: list[str]) -> tuple[list[str], list[Victim]] | None:
        """A node for each member of the batch, and the victims, once the holds in `released` end."""
        members = self._bucket.head.batch
        held = self._books.room.held_but(released)
        if not (
            entitled(self._bucket) or self._has_slots(self._books.tiers.block(self._bucket.priority), held)
        ):
            return None
        self._gather()
        if not self._on_node or not self._has_slots(self._without_victims(), held):
            return None
        self._budgets = Budgets(self._cluster)
        nodes = [""] * len(members)
        with self._cluster.trial():
            for uid in released:
                self._cluster.release(uid)
            for index in sorted(range(len(members)), key=lambda i: hardest_first(members[i].pod)):
                pod = members[index].pod
                node = self._books.room.framework(pod).select(pod) or self._clear_a_node(pod)
                if node is None:
                    return None
                self._cluster.place(pod, node)
                nodes[index] = node
            for member in members:
                self._cluster.remove(member.pod.uid)
            if self._books.room.short_of(self._bucket.demand):
                return None
            return self._reprieve(members, nodes), self._chosen

    # Who may be evicted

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
                self._on_node.setdefault(node, []).append((victim, pods))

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
        if pod.group or pod.owner_kind in (
            "DaemonSet",
            "Node",
        ):  # Another scheduler's gang, or one that returns.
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

    def _allowed(self, victim: Victim, beside: list[Victim]) -> bool:
        if victim.leaving:
            return True
        before = [*self._already, *(each for each in chain(self._chosen, beside) if not each.leaving)]
        if not self._unprotected(victim, before):
            return False
        # A budget's status already counts the pods that are terminating.
        counted = [pod for each in before for pod, _ in each.pods if not pod.terminating]
        own = [pod for pod, _ in victim.pods]
        return not set(own).intersection(self._budgets.split(counted + own)[0])

    def _has_slots(self, block: Ints, held: Ints) -> bool:
        return all(has_slots(block, need, count, 1, held) for need, count in self._needs)

    def _without_victims(self) -> Ints:
        """The cluster's tables if every possible victim went."""
        tables, rows = self._cluster.tables, self._cluster.rows
        block = tables.block.copy()
        for node, victims in self._on_node.items():
            if node in rows:
                freed = _sum([pod for _, pods in victims for pod in pods])
                for resource, amount in freed.items():
                    if resource in tables.columns:
                        block[REQUESTED, tables.columns[resource], rows[node]] -= amount
        return block

    # Node by node

    def _clear_a_node(self, pod: Pod) -> str | None:
        """Evicts, on the trial, the cheapest victims that let the pod onto one node."""
        room, names = self._books.room, self._cluster.names
        rows = np.flatnonzero(room.empty.framework(pod).feasible(alone(pod))).tolist()
        options = []
        for row in rows:
            if names[row] in self._on_node and (victims := self._enough(pod, row)) is not None:
                evicted = [victim for victim in victims if not victim.leaving]
                worst = max((victim.cost for victim in evicted), default=(0, 0, 0, ""))
                size = sum(len(victim.pods) for victim in evicted)
                options.append(((not victims, worst[:2], size, worst[2:], row), victims))
        for (*_, row), victims in sorted(options, key=lambda option: option[0]):
            if self._evict_until_it_passes(pod, row, victims):
                return names[row]
        return None

    def _enough(self, pod: Pod, row: int) -> list[Victim] | None:
        """The cheapest victims that free the pod's request on a node."""
        tables = self._cluster.tables
        names = list(tables.columns)
        free = (tables.allocatable[:, row] - tables.requested[:, row] - tables.held[:, row]).tolist()
        short = {
            names[column]: amount - free[column] for column, amount in self._books.room.need(pod).tolist()
        }
        taken: list[tuple[Victim, dict[str, int]]] = []
        for victim, pods in self._on_node[self._cluster.names[row]]:
            if all(amount <= 0 for amount in short.values()):
                break
            freed = _sum(pods)
            helps = any(amount > 0 and freed.get(name) for name, amount in short.items())
            if helps and victim not in self._chosen and self._allowed(victim, [each for each, _ in taken]):
                taken.append((victim, freed))
                short = {name: amount - freed.get(name, 0) for name, amount in short.items()}
        if any(amount > 0 for amount in short.values()):
            return None
        for victim, freed in taken[::-1]:
            without = {name: amount + freed.get(name, 0) for name, amount in short.items()}
            if all(amount <= 0 for amount in without.values()):
                taken.remove((victim, freed))
                short = without
        return [victim for victim, _ in taken]

    def _evict_until_it_passes(self, pod: Pod, row: int, victims: list[Victim]) -> bool:
        """More than `victims` must go where a port or an anti-affinity stands in the way."""
        framework, victims = self._books.room.framework(pod), list(victims)
        others = (victim for victim, _ in self._on_node[self._cluster.names[row]])
        with self._cluster.trial() as trial:
            for victim in victims:
                self._remove(victim)
            while not framework.passes(pod, row):
                gone = victims + self._chosen
                extra = next(
                    (each for each in others if each not in gone and self._allowed(each, victims)), None
                )
                if extra is None:
                    return False
                victims.append(extra)
                self._remove(extra)
            trial.commit()
        self._chosen += victims
        return True

    def _reprieve(self, members: list[Member], nodes: list[str]) -> list[str]:
        """Spares each victim, dearest first, without which the group fits too, and gives its nodes then."""
        if len(self._chosen) < 2:
            return nodes
        for victim in sorted(self._chosen, key=lambda victim: victim.cost, reverse=True):
            with self._cluster.trial() as trial:
                for pod, node in victim.pods:
                    self._cluster.place(pod, node)
                if found := self._books.room.place(members, self._bucket.demand):
                    trial.commit()
                    self._chosen.remove(victim)
                    nodes = found
        return nodes

    def _remove(self, victim: Victim) -> None:
        for pod, _ in victim.pods:
            self._cluster.remove(pod.uid)


def _sum(pods: list[Pod]) -> dict[str, int]:
    total = {PODS: len(pods)}
    for pod in pods:
        add_amounts(total, pod.shape.requests)
    return total
