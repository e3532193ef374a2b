"""The affinity and anti-affinity terms of the pods already placed, and the domains that they cover."""

from collections.abc import Mapping
from typing import Literal

from wattif.api.constraints import PodTerm
from wattif.api.objects import NAMESPACE_NAME, Namespace
from wattif.api.pod import Pod, PodShape
from wattif.cache.cluster import Cluster
from wattif.cache.topology.domains import domains
from wattif.cache.topology.selector_map import SelectorMap

Role = Literal["required", "forbidden", "preferred"]
_ROLES: tuple[Role, ...] = ("required", "forbidden", "preferred")


def namespace_labels(cluster: Cluster, name: str) -> Mapping[str, str]:
    namespace = cluster.objects(Namespace).get(name)
    return {NAMESPACE_NAME: name} if namespace is None else namespace.labels


class PlacedTerms:
    """A `Cluster.index`. A term counts only where its pod's node has the topology label."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._pods: dict[Role, dict[PodTerm, dict[int, int]]] = {role: {} for role in _ROLES}
        self._terms = {role: SelectorMap[PodTerm]() for role in _ROLES}
        self._last: dict[Role, tuple[PodShape, int, list[tuple[PodTerm, dict[int, int]]]]] = {}
        """The last answer of `about` and the cluster's revision then. One decision asks several times."""

    def about(self, shape: PodShape, role: Role) -> list[tuple[PodTerm, dict[int, int]]]:
        """The terms that select this shape, each with the number of its pods in each domain."""
        pods = self._pods[role]
        if not pods:
            return []
        last = self._last.get(role)
        if last is not None and last[0] is shape and last[1] == self._cluster.revision:
            return last[2]
        labels = namespace_labels(self._cluster, shape.namespace)
        found = [
            (term, pods[term])
            for term in self._terms[role].matching(shape.labels)
            if shape.namespace in term.namespaces or term.namespace_selector.matches(labels)
        ]
        self._last[role] = shape, self._cluster.revision, found
        return found

    def update(self, pod: Pod, row: int, change: int) -> None:
        affinity = pod.shape.pod_affinity
        if affinity is not None:
            for role in _ROLES:
                for term in getattr(affinity, role):
                    self._count(role, term, row, change)

    def _count(self, role: Role, term: PodTerm, row: int, change: int) -> None:
        ids, present, _ = domains(self._cluster, term.topology_key)
        if not present[row]:
            return
        by_domain = self._pods[role].get(term)
        if by_domain is None:
            by_domain = self._pods[role][term] = {}
            self._terms[role].add(term, term.selector)
            self._last.pop(role, None)
            self._cluster.context += 1  # Shapes that skipped InterPodAffinity may now need it.
        domain = ids.item(row)
        if count := by_domain.get(domain, 0) + change:
            by_domain[domain] = count
            return
        del by_domain[domain]
        if not by_domain:
            del self._pods[role][term]
            self._terms[role].remove(term)
            self._last.pop(role, None)
