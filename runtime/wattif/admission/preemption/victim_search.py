"""Chooses the cheapest victims for a gang, and proves on a trial that the gang then fits.

It is a strategy of the placer: a pod that finds no node clears one. Afterwards, each victim without which the
gang fits too is spared.
"""

import numpy as np

from wattif.admission.placement.placer import Placer
from wattif.admission.placement.strategies import PlacementStrategy
from wattif.admission.preemption.candidates import Candidates, Victim
from wattif.admission.workload.pod_sets import Assignment, Gang, total_requests, without_pod_affinity
from wattif.api.pod import Pod
from wattif.api.resources import Amounts
from wattif.framework.runtime import Framework
from wattif.preemption.budgets import Budgets


class GangVictimSearch(PlacementStrategy):
    """One search. It leaves the cluster as it was."""

    def __init__(self, placer: Placer, candidates: Candidates) -> None:
        self._placer = placer
        self._cluster = placer.cluster
        self._candidates = candidates
        self._budgets = Budgets(placer.cluster)
        self._chosen: list[Victim] = []

    def run(self, gang: Gang, released: list[str]) -> tuple[Assignment, list[Victim]] | None:
        """The gang's nodes and its victims, if it may also use the room held for the pods in `released`."""
        capacity = self._placer.capacity
        with self._cluster.trial():
            for uid in released:
                self._cluster.release(uid)
            assignment = self._placer.assign(gang, self)
            if assignment is None:
                return None
            self._remove(self._chosen)  # The placer's own trial has put them back.
            if capacity.short_of_min_resources(gang, capacity.all_held()):
                return None
            return self._reprieve(gang, assignment), self._chosen

    def choose(self, framework: Framework, pod: Pod) -> str | None:
        return framework.select(pod) or self._clear_a_node(framework, pod)

    def _clear_a_node(self, framework: Framework, pod: Pod) -> str | None:
        """Evicts, on the trial, the cheapest victims that let the pod onto one node."""
        names, wanted = self._cluster.names, self._placer.capacity.checked_requests(pod)
        possible = self._placer.empty.framework(pod).feasible(without_pod_affinity(pod))
        options = []
        for row in np.flatnonzero(possible).tolist():
            if names[row] in self._candidates.on_node and (victims := self._enough(wanted, row)) is not None:
                evicted = [victim for victim in victims if not victim.leaving]
                worst = max((victim.cost for victim in evicted), default=(0, 0, 0, ""))
                size = sum(len(victim.pods) for victim in evicted)
                # The best node has the lowest priority among its victims, then the fewest, then the newest.
                # One whose resources are free already comes last, as something else keeps the pod off it.
                options.append(((not victims, worst[:2], size, worst[2:], row), victims))
        for (*_, row), victims in sorted(options, key=lambda option: option[0]):
            if self._evict_until_it_passes(framework, pod, row, victims):
                return names[row]
        return None

    def _enough(self, wanted: Amounts, row: int) -> list[Victim] | None:
        """The cheapest victims that free `wanted` on a node."""
        short = self._placer.capacity.shortfall(row, wanted, count_held=True)
        if short is None:
            return None
        taken: list[tuple[Victim, dict[str, int]]] = []
        for victim, pods in self._candidates.on_node[self._cluster.names[row]]:
            if all(amount <= 0 for amount in short.values()):
                break
            freed = total_requests(pods)
            helps = any(amount > 0 and freed.get(name) for name, amount in short.items())
            if helps and victim not in self._chosen and self._allowed(victim, [each for each, _ in taken]):
                taken.append((victim, freed))
                short = {name: amount - freed.get(name, 0) for name, amount in short.items()}
        if any(amount > 0 for amount in short.values()):
            return None
        for victim, freed in taken[::-1]:  # A later, larger victim may have made an earlier one needless.
            without = {name: amount + freed.get(name, 0) for name, amount in short.items()}
            if all(amount <= 0 for amount in without.values()):
                taken.remove((victim, freed))
                short = without
        return [victim for victim, _ in taken]

    def _allowed(self, victim: Victim, beside: list[Victim]) -> bool:
        return self._candidates.allowed(victim, self._chosen + beside, self._budgets)

    def _evict_until_it_passes(self, framework: Framework, pod: Pod, row: int, victims: list[Victim]) -> bool:
        """More than `victims` must go where a host port or an anti-affinity stands in the way."""
        victims = list(victims)
        others = (victim for victim, _ in self._candidates.on_node[self._cluster.names[row]])
        with self._cluster.trial() as trial:
            self._remove(victims)
            while not framework.passes(pod, row):
                gone = victims + self._chosen
                extra = next(
                    (each for each in others if each not in gone and self._allowed(each, victims)), None
                )
                if extra is None:
                    return False
                victims.append(extra)
                self._remove([extra])
            trial.commit()
        self._chosen += victims
        return True

    def _reprieve(self, gang: Gang, assignment: Assignment) -> Assignment:
        """Spares each victim, dearest first, without which the gang fits too, and gives its nodes then."""
        if len(self._chosen) < 2:
            return assignment
        for victim in sorted(self._chosen, key=lambda victim: victim.cost, reverse=True):
            with self._cluster.trial() as trial:
                for pod, node in victim.pods:
                    self._cluster.place(pod, node)
                if found := self._placer.place(gang):
                    trial.commit()
                    self._chosen.remove(victim)
                    assignment = found
        return assignment

    def _remove(self, victims: list[Victim]) -> None:
        for victim in victims:
            for pod, _ in victim.pods:
                self._cluster.remove(pod.uid)
