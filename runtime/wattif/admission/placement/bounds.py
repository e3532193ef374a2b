"""Arithmetic that rules a gang out, or rules out domains for it, without placing a single pod.

It adds to `capacity` what the gang's rules and node selectors imply. "No" is certain, and "yes" is not.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

import numpy as np

from wattif.admission.placement.capacity import MAX_NEEDS, Capacity
from wattif.admission.placement.rules import GangRules, RuleType, Tie, rules_of
from wattif.admission.workload.pod_sets import Gang, PodSet, node_constraints
from wattif.api.pod import Pod
from wattif.cache.cluster import Cluster
from wattif.cache.nodes import Nodes
from wattif.cache.tables import Ints, Mask
from wattif.cache.topology.domains import domains
from wattif.framework.decision import active_filters
from wattif.framework.interface import Reads
from wattif.framework.runtime import Framework

AFFINITY_FILTER, SPREAD_FILTER, PORTS_FILTER = "InterPodAffinity", "PodTopologySpread", "NodePorts"


class Shortage(NamedTuple):
    """Some of a gang's pods, for which there certainly isn't room."""

    pods: int
    key: str | None = None
    """The topology key of the rule that they can't keep, if one is at fault. Empty for a host port."""
    together: bool = False
    """Whether that rule keeps them together, rather than apart."""


class Bounds:
    def __init__(self, cluster: Cluster, capacity: Capacity, framework: Callable[[Pod], Framework]) -> None:
        self._cluster = cluster
        self._capacity = capacity
        self._framework = framework

    def allowed_rows(self, pod: Pod) -> Ints | None:
        """The nodes that the pod's selectors and tolerations allow, or None if that is all of them."""
        framework = self._framework(pod)

        def find() -> Ints | None:
            nodes = Nodes(self._cluster)
            active = active_filters(framework.profile, pod, nodes)
            filters = [each for each in active if each.in_tree and each.reads is Reads.NODE]
            rows = framework.calls.passing(filters, pod, nodes).rows
            return None if len(rows) == len(nodes) else rows

        return self._cluster.memo((framework.profile, node_constraints(pod.shape)), find)

    def enforces(self, gang: Gang, plugin: str) -> bool:
        """Whether the profile of every member has this filter."""
        one_of_each = {each.shape.scheduler_name: each.pods[0] for each in gang.pod_sets}.values()
        return all(plugin in [f.name for f in self._framework(pod).profile.filters] for pod in one_of_each)

    def ties(self, gang: Gang) -> list[Tie]:
        if not (gang.has_rules and self.enforces(gang, AFFINITY_FILTER)):
            return []
        return rules_of(gang, self._cluster).ties(self._cluster)

    def lacking_company(self, gang: Gang) -> int:
        """How many members must be near pods of which there are none, in the gang or on a node."""
        if not (gang.has_rules and self.enforces(gang, AFFINITY_FILTER)):
            return 0
        rules = rules_of(gang, self._cluster)
        outer = (rule for rule in rules.affinities if rules.complete and not rule.selected)
        unmet = (rule for rule in outer if not rule.selects_placed(self._cluster))
        return sum(len(each.pods) for rule in unmet for each in rule.holders)

    def roomy_domains(self, tie: Tie, requested: Ints | None = None) -> Mask:
        """For each node, whether the tied pods might fit in its domain, beside `requested` if given."""
        capacity = self._capacity
        ids, present, id_of = domains(self._cluster, tie.key)
        roomy = np.ones(len(id_of), np.bool_)
        for part in (tie.gang, *tie.parts[:MAX_NEEDS]):
            rows = self.rows_for_any(part.pod_sets)
            for need, count in capacity.needs(part):
                slots = capacity.slots(need, count, rows, requested)
                roomy &= np.bincount(ids, slots * present, len(id_of)) >= count
        columns, amounts = capacity.total_need(tie.gang).T
        for free, amount in zip(capacity.free(columns, capacity.all_held(), requested), amounts, strict=True):
            roomy &= np.bincount(ids, free * present, len(id_of)) >= amount * (1 - 1e-12)
        return roomy[ids] & present

    def free_slots(self, gang: Gang) -> Ints:
        """For each node, no fewer than the number of the gang's pods that fit there now."""
        rows, slots = self.rows_for_any(gang.pod_sets), np.zeros(len(self._cluster.nodes), np.int64)
        for need, count in self._capacity.needs(gang):
            slots += self._capacity.slots(need, count, rows)
        return slots

    def shortage(self, gang: Gang) -> Shortage | None:
        """What proves that the gang doesn't fit now, if arithmetic can."""
        if alone := self.lacking_company(gang):
            return Shortage(alone, together=True)
        for tie in self.ties(gang):
            if tie.strict and not self.roomy_domains(tie).any():
                return Shortage(len(tie.gang.pods), tie.key, together=True)
        capacity = self._capacity
        for part, key in self._parts(gang):
            rows, count = self.rows_for_any(part.pod_sets), len(part.pods)
            if not all(capacity.has_slots(*each, rows, capacity.all_held()) for each in capacity.needs(part)):
                return Shortage(count)
            if key is not None and most_apart(self._cluster, key, self.free_slots(part)) < count:
                return Shortage(count, key)
        return None

    def _parts(self, gang: Gang) -> list[tuple[Gang, str | None]]:
        """Members that compete for the same nodes, each with the topology key that keeps them apart, if any.

        For a host port the key is empty.
        """
        groups: dict[Hashable, tuple[list[PodSet], str | None]] = {}
        with_ports = self.enforces(gang, PORTS_FILTER)
        for each in gang.pod_sets:
            groups.setdefault(node_constraints(each.shape), ([], None))[0].append(each)
            for port in dict.fromkeys(each.shape.host_ports) if with_ports else ():
                if not port.sidecar:
                    groups.setdefault(port, ([], ""))[0].append(each)
        found = list(groups.values())
        if gang.has_rules and self.enforces(gang, AFFINITY_FILTER):
            found += _kept_apart(rules_of(gang, self._cluster))
        largest = sorted(found, key=lambda group: -sum(len(each.pods) for each in group[0]))[:MAX_NEEDS]
        return [
            (gang if len(sets) == len(gang.pod_sets) else Gang([p for s in sets for p in s.pods]), key)
            for sets, key in largest
        ]

    def rows_for_any(self, pod_sets: Iterable[PodSet]) -> Ints | None:
        """The nodes that are allowed for at least one of them, or None for all."""
        pods = {node_constraints(each.shape): each.pods[0] for each in pod_sets}.values()
        if len(pods) > MAX_NEEDS:
            return None
        allowed = [rows for pod in pods if (rows := self.allowed_rows(pod)) is not None]
        if len(allowed) < len(pods):
            return None
        return allowed[0] if len(allowed) == 1 else np.unique(np.concatenate(allowed))


def most_apart(cluster: Cluster, key: str, slots: Ints) -> int:
    """How many pods fit if no two may share a domain of `key`, or a node if `key` is empty."""
    if not key:
        return int(np.count_nonzero(slots))
    ids, present, _ = domains(cluster, key)
    return int(np.count_nonzero(np.bincount(ids, slots * present)) + slots[~present].sum())


def _kept_apart(rules: GangRules) -> list[tuple[list[PodSet], str | None]]:
    apart = [rule for rule in rules.all if rules.complete and rule.type is RuleType.ANTI_AFFINITY]
    groups = (([each for each in rule.holders if each in rule.selected], rule.keys[0]) for rule in apart)
    return [(pod_sets, key) for pod_sets, key in groups if pod_sets]
