"""Finds the cheapest victims for a group, and proves on a trial that the group then fits."""

import numpy as np

from wattif.admission.books import Books
from wattif.admission.group import Member
from wattif.admission.line import Bucket
from wattif.admission.rights import entitled
from wattif.admission.room import alone, hardest_first, has_slots
from wattif.admission.victims import Victim, Victims
from wattif.api.pod import Pod
from wattif.api.resources import PODS, add_amounts
from wattif.cache.tables import REQUESTED, Ints


class EvictionSearch:
    """One search, for the first group of a bucket. It leaves the cluster as it was."""

    def __init__(self, books: Books, bucket: Bucket, now: float) -> None:
        self._books = books
        self._cluster = books.cluster
        self._bucket = bucket
        self._needs = books.room.needs(bucket.demand)
        self._now = now
        self._chosen: list[Victim] = []

    def run(self, released: list[str]) -> tuple[list[str], list[Victim]] | None:
        """A node for each member of the batch, and the victims, once the holds in `released` end."""
        members = self._bucket.head.batch
        held = self._books.room.held_but(released)
        if not (
            entitled(self._bucket) or self._has_slots(self._books.tiers.block(self._bucket.priority), held)
        ):
            return None
        self._victims = Victims(self._books, self._bucket, self._now)
        if not self._victims.on_node or not self._has_slots(self._without_victims(), held):
            return None
        self._victims.read_budgets()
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

    def _has_slots(self, block: Ints, held: Ints) -> bool:
        return all(has_slots(block, need, count, 1, held) for need, count in self._needs)

    def _without_victims(self) -> Ints:
        """The cluster's tables if every possible victim went."""
        tables, rows = self._cluster.tables, self._cluster.rows
        block = tables.block.copy()
        for node, victims in self._victims.on_node.items():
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
            if names[row] in self._victims.on_node and (victims := self._enough(pod, row)) is not None:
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
        for victim, pods in self._victims.on_node[self._cluster.names[row]]:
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

    def _allowed(self, victim: Victim, beside: list[Victim]) -> bool:
        return self._victims.allowed(victim, self._chosen + beside)

    def _evict_until_it_passes(self, pod: Pod, row: int, victims: list[Victim]) -> bool:
        """More than `victims` must go where a port or an anti-affinity stands in the way."""
        framework, victims = self._books.room.framework(pod), list(victims)
        others = (victim for victim, _ in self._victims.on_node[self._cluster.names[row]])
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
