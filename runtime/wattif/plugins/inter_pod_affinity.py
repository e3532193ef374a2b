"""InterPodAffinity: draws a pod towards some pods and away from others, by its terms and by theirs."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from wattif.api.constraints import PodAffinity, PodTerm
from wattif.api.objects import Namespace
from wattif.api.pod import Pod, PodShape
from wattif.api.selector import NOTHING, Selector
from wattif.cache.cluster import Cluster
from wattif.cache.nodes import Nodes
from wattif.cache.tables import Ints
from wattif.cache.topology.census import Census, Counts
from wattif.cache.topology.domains import domains
from wattif.cache.topology.placed_terms import PlacedTerms, Role, namespace_labels
from wattif.framework.interface import MAX_SCORE, FilterPlugin, Mask, Reads, Refusal, ScorePlugin, Scores
from wattif.kernel import kernel

_NO_TERMS = PodAffinity()
_AFFINITY = Refusal(("node(s) didn't match pod affinity rules",))
_ANTI_AFFINITY = Refusal(("node(s) didn't match pod anti-affinity rules",), resolvable=True)
_REPELLED = Refusal(("node(s) didn't satisfy existing pods anti-affinity rules",), resolvable=True)


class InterPodAffinity(FilterPlugin, ScorePlugin):
    reads = Reads.CLUSTER
    in_tree = True

    class Args(Struct, frozen=True, forbid_unknown_fields=True, rename="camel"):
        hard_pod_affinity_weight: Annotated[int, Meta(ge=0, le=100)] = 1
        ignore_preferred_terms_of_existing_pods: bool = False

    def filters(self, pod: Pod, nodes: Nodes) -> bool:
        own = pod.shape.pod_affinity or _NO_TERMS
        return bool(own.required or own.forbidden or _placed_terms(pod.shape, nodes.cluster, "forbidden"))

    def filter(self, pod: Pod, nodes: Nodes) -> Mask:
        passed = np.ones(len(nodes), np.bool_)
        for _, passes in self._checks(pod.shape, nodes):
            passed &= passes
        return passed

    def refusals(self, pod: Pod, nodes: Nodes) -> Sequence[Refusal]:
        refusals = np.empty(len(nodes), object)
        for refusal, passes in reversed(list(self._checks(pod.shape, nodes))):
            refusals[~passes] = refusal
        return list(refusals)

    def survives_evictions(self, pod: Pod) -> bool:
        """A required affinity term may be met by the very pod that is evicted."""
        return not (pod.shape.pod_affinity or _NO_TERMS).required

    def scores(self, pod: Pod, nodes: Nodes) -> bool:
        shape, cluster = pod.shape, nodes.cluster
        if shape.pod_affinity is not None and shape.pod_affinity.preferred:
            return True
        return not self.args.ignore_preferred_terms_of_existing_pods and bool(
            _placed_terms(shape, cluster, "preferred") or _placed_terms(shape, cluster, "required")
        )

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        shape, cluster = pod.shape, nodes.cluster
        pull = np.zeros(len(nodes), np.int64)
        for term in (shape.pod_affinity or _NO_TERMS).preferred:
            pull += term.weight * _near(self._matching(shape, cluster, term), term, nodes)
        for covered in _covering(_placed_terms(shape, cluster, "preferred"), nodes):
            pull += covered
        for covered in _covering(_placed_terms(shape, cluster, "required"), nodes):
            pull += self.args.hard_pod_affinity_weight * covered
        return _rescaled(pull)

    def _checks(self, shape: PodShape, nodes: Nodes) -> Iterator[tuple[Refusal, Mask]]:
        own = shape.pod_affinity or _NO_TERMS
        if own.required:
            yield _AFFINITY, self._accompanied(shape, nodes, own.required)
        for term in own.forbidden:
            yield _ANTI_AFFINITY, _near(self._matching(shape, nodes.cluster, term), term, nodes) == 0
        for covered in _covering(_placed_terms(shape, nodes.cluster, "forbidden"), nodes):
            yield _REPELLED, covered == 0

    def _accompanied(self, shape: PodShape, nodes: Nodes, terms: tuple[PodTerm, ...]) -> Mask:
        """Only a pod that matches all the terms is company. The first of its kind needs none."""
        cluster = nodes.cluster
        selector = Selector.all_of(term.selector for term in terms)
        limits = [names for term in terms if (names := self._namespaces(shape, cluster, term)) is not None]
        namespaces = frozenset.intersection(*limits) if limits else None
        counts = cluster.index(Census).counts(selector, namespaces, terminating=True)
        labelled = [domains(cluster, term.topology_key).present for term in terms]
        is_first = not any(counts[present].any() for present in labelled)
        if is_first and selector.matches(shape.labels) and all(shape.namespace in names for names in limits):
            passes = [present[nodes.rows] for present in labelled]
        else:
            passes = [_near(counts, term, nodes) > 0 for term in terms]
        return reduce(np.logical_and, passes)

    def _matching(self, shape: PodShape, cluster: Cluster, term: PodTerm) -> Counts:
        namespaces = self._namespaces(shape, cluster, term)
        return cluster.index(Census).counts(term.selector, namespaces, terminating=True)

    def _namespaces(self, shape: PodShape, cluster: Cluster, term: PodTerm) -> frozenset[str] | None:
        """The namespaces that one of the pod's own terms covers, or None for all."""
        selector = term.namespace_selector
        if selector == NOTHING:
            return term.namespaces
        # From 1.34, kube-scheduler also tries the selector on no labels at all, which `NotIn` accepts.
        if not selector.requirements or (self.kube_minor >= 34 and selector.matches({})):
            return None
        known = {shape.namespace, *cluster.objects(Namespace), *cluster.index(Census).namespaces}
        return term.namespaces.union(n for n in known if selector.matches(namespace_labels(cluster, n)))


def _placed_terms(shape: PodShape, cluster: Cluster, role: Role) -> list[tuple[PodTerm, dict[int, int]]]:
    return cluster.index(PlacedTerms).about(shape, role) if cluster.affinity_shapes else []


def _near(counts: Counts, term: PodTerm, nodes: Nodes) -> Ints:
    """The sum of `counts`, which are by row, over each node's domain."""
    ids, present, id_of = domains(nodes.cluster, term.topology_key)
    return _sum_over_domain(counts, ids, present, len(id_of), nodes.rows)


def _covering(terms: Iterable[tuple[PodTerm, dict[int, int]]], nodes: Nodes) -> Iterator[Ints]:
    """For each topology key: the pods of these terms in each node's domain, times any term's weight."""
    by_key: dict[str, memoryview] = {}
    for term, pods in terms:
        cells = by_key.get(term.topology_key)
        if cells is None:
            size = len(domains(nodes.cluster, term.topology_key).id_of)
            cells = by_key[term.topology_key] = np.zeros(size, np.int64).data
        weight = term.weight or 1
        for domain, count in pods.items():
            cells[domain] += weight * count
    for key, cells in by_key.items():
        ids, present, _ = domains(nodes.cluster, key)
        yield _by_node(np.asarray(cells), ids, present, nodes.rows)


@kernel
def _sum_over_domain(counts: Counts, ids: Ints, present: Mask, size: int, rows: Ints) -> Ints:
    totals = np.zeros(size, np.int64)
    for row in range(len(ids)):
        if counts[row] and present[row]:
            totals[ids[row]] += counts[row]
    return _by_node(totals, ids, present, rows)


@kernel
def _by_node(totals: Ints, ids: Ints, present: Mask, rows: Ints) -> Ints:
    sums = np.empty(len(rows), np.int64)
    for index in range(len(rows)):
        row = np.uint64(rows[index])  # An unsigned index needs no check for wrapping round.
        sums[index] = totals[np.uint64(ids[row])] * present[row]
    return sums


@kernel
def _rescaled(pull: Ints) -> Ints:
    least = pull.min()
    span = max(pull.max() - least, 1)
    scores = np.empty_like(pull)
    for index in range(len(pull)):
        scores[index] = int(MAX_SCORE * ((pull[index] - least) / span))
    return scores
