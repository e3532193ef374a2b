"""The placed pods that bear on where a gang may go, other than by the room that they take."""

from collections.abc import Iterator

import numpy as np

from wattif.admission.placement.capacity import MAX_NEEDS
from wattif.admission.placement.rules import Rule, RuleType, rules_of
from wattif.admission.workload.pod_sets import Gang
from wattif.api.constraints import PodTerm
from wattif.api.pod import Pod
from wattif.cache.cluster import Cluster
from wattif.cache.topology.placed_terms import PlacedTerms


def company(gang: Gang, cluster: Cluster) -> list[tuple[Pod, str]]:
    """Those that a member's affinity selects and that aren't leaving, each with its node."""
    rules = rules_of(gang, cluster).affinities if gang.has_rules else ()
    found = {pod.uid: (pod, node) for rule in rules for pod, node in _selected(rule, cluster)}
    return [each for each in found.values() if not each[0].terminating]


def obstacles(gang: Gang, cluster: Cluster) -> Iterator[tuple[Pod, str, str]]:
    """Those that keep a member away, each with its node and the topology key of the domain that it closes.

    The key is empty for a host port, which closes only the node.
    """
    rules = rules_of(gang, cluster).all if gang.has_rules else ()
    for rule in [rule for rule in rules if rule.type is RuleType.ANTI_AFFINITY][:MAX_NEEDS]:
        yield from ((pod, node, rule.keys[0]) for pod, node in _selected(rule, cluster))
    shapes = [each.shape for each in gang.pod_sets]
    ports = list(dict.fromkeys(port for shape in shapes for port in shape.host_ports))[:MAX_NEEDS]
    repelling: set[PodTerm] = set()
    for shape in shapes if cluster.affinity_shapes else ():
        repelling.update(term for term, _ in cluster.index(PlacedTerms).about(shape, "forbidden"))
    for pod, node in cluster.placements() if ports or repelling else ():
        shape = pod.shape
        if shape.host_ports and any(theirs.conflicts(port) for theirs in shape.host_ports for port in ports):
            yield pod, node, ""
        for term in shape.pod_affinity.forbidden if shape.pod_affinity else ():
            if term in repelling:
                yield pod, node, term.topology_key


def _selected(rule: Rule, cluster: Cluster) -> Iterator[tuple[Pod, str]]:
    for row in np.flatnonzero(rule.placed(cluster)).tolist():
        for pod in cluster.pods_on(cluster.names[row]):
            if rule.selector.matches(pod.labels) and rule.covers(cluster, pod.namespace):
                yield pod, cluster.names[row]
