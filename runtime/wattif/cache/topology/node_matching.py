"""Which nodes a pod's selectors and tolerations allow.

The arrays have an entry for every node of the cluster. They may be cached, so don't modify them.
"""

import numpy as np

from wattif.api.constraints import NodeRequirements, Toleration, untolerated
from wattif.api.selector import NodeTerm, Requirement, Selector
from wattif.cache.cluster import Cluster
from wattif.cache.tables import Ints, Mask
from wattif.cache.topology.domains import domains


def allowed_by(cluster: Cluster, requirements: NodeRequirements) -> Mask:
    mask = _selected(cluster, requirements.selector)
    if requirements.terms is not None:
        any_term = np.zeros_like(mask)
        for term in requirements.terms:
            any_term |= matched_by(cluster, term)
        mask &= any_term
    return mask


def matched_by(cluster: Cluster, term: NodeTerm) -> Mask:
    mask = _selected(cluster, term.labels)
    for requirement in term.fields.requirements:
        named = np.zeros_like(mask)
        named[[cluster.rows[name] for name in requirement.values if name in cluster.rows]] = True
        mask &= named if requirement.operator == "In" else ~named
    return mask & bool(term.labels.requirements or term.fields.requirements)


def untolerated_counts(cluster: Cluster, tolerations: tuple[Toleration, ...], *, soft: bool = False) -> Ints:
    def count() -> Ints:
        nodes = cluster.nodes
        counts = [len(untolerated(node, tolerations, soft=soft)) if node.taints else 0 for node in nodes]
        return np.array(counts, np.int64)

    return cluster.memo((untolerated, tolerations, soft), count)


def _selected(cluster: Cluster, selector: Selector) -> Mask:
    mask = np.ones(len(cluster.nodes), np.bool_)
    for requirement in selector.requirements:
        mask &= _meets(cluster, requirement)
    return mask


def _meets(cluster: Cluster, requirement: Requirement) -> Mask:
    """Asks once for each value of the label that could matter, rather than once for each node."""
    ids, present, id_of = domains(cluster, requirement.key)
    by_domain = np.full(len(id_of), requirement.operator in ("NotIn", "Exists"))
    for value in id_of if requirement.operator in ("Gt", "Lt") else id_of.keys() & requirement.values:
        by_domain[id_of[value]] = requirement.matches({requirement.key: value})
    return np.where(present, by_domain[ids], requirement.matches({}))
