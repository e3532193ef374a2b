"""NodeAffinity: `nodeSelector` and node affinity, the pod's own and any that the profile adds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from wattif.api.constraints import NodeRequirements
from wattif.api.pod import Pod
from wattif.api.types.constraints import ApiNodeAffinity
from wattif.api.versions import DEFAULT_MINOR
from wattif.cache.nodes import Nodes
from wattif.cache.tables import Ints
from wattif.cache.topology.node_matching import allowed_by, matched_by
from wattif.framework.interface import (
    MAX_SCORE,
    FilterPlugin,
    Mask,
    NotACandidate,
    PodRejected,
    PreFilterRefusal,
    Reads,
    Refusal,
    ScorePlugin,
    Scores,
)

_OWN = Refusal(("node(s) didn't match Pod's node affinity/selector",))
_ADDED = Refusal(("node(s) didn't match scheduler-enforced node affinity",))
_CONFLICT = PodRejected(("pod affinity terms conflict",))
_NOT_NAMED = NotACandidate.because_of("NodeAffinity")


class NodeAffinity(FilterPlugin, ScorePlugin):
    reads = Reads.NODE
    in_tree = True

    class Args(Struct, frozen=True, forbid_unknown_fields=True, rename="camel"):
        added_affinity: ApiNodeAffinity | None = None

    def __init__(self, args: Any = None, kube_minor: int = DEFAULT_MINOR) -> None:
        super().__init__(args, kube_minor)
        added: ApiNodeAffinity = self.args.added_affinity or ApiNodeAffinity()
        self._requirements = added.requirements({})
        self._preferences = added.preferences()

    def filters(self, pod: Pod, nodes: Nodes) -> bool:
        return pod.shape.node_requirements is not None or self._requirements is not None

    def filter(self, pod: Pod, nodes: Nodes) -> Mask:
        return _allowed(self._requirements, nodes) & _allowed(pod.shape.node_requirements, nodes)

    def rules_out(self, pod: Pod, nodes: Nodes) -> tuple[Mask, PreFilterRefusal] | None:
        """Where every term names its node, as a DaemonSet's does, kube-scheduler tries no other."""
        requirements = pod.shape.node_requirements
        if requirements is None or not requirements.terms:
            return None
        named: set[str] = set()
        for term in requirements.terms:
            choices = [set(field.values) for field in term.fields.requirements if field.operator == "In"]
            if not choices:
                return None
            named |= set.intersection(*choices)
        others = np.array([name not in named for name in nodes.names], np.bool_)
        return others, _NOT_NAMED if named else _CONFLICT

    def refusals(self, pod: Pod, nodes: Nodes) -> Sequence[Refusal]:
        return [_OWN if allowed else _ADDED for allowed in _allowed(self._requirements, nodes)]

    def scores(self, pod: Pod, nodes: Nodes) -> bool:
        return bool(pod.shape.node_preferences or self._preferences)

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        scores = np.zeros(len(nodes), np.int64)
        for preference in (*self._preferences, *pod.shape.node_preferences):
            scores[matched_by(nodes.cluster, preference.term)[nodes.rows]] += preference.weight
        return scores

    def normalize(self, scores: Ints) -> Scores:
        return MAX_SCORE * scores // max(int(scores.max()), 1)


def _allowed(requirements: NodeRequirements | None, nodes: Nodes) -> Mask:
    if requirements is None:
        return np.ones(len(nodes), np.bool_)
    cluster = nodes.cluster
    return cluster.memo(requirements, lambda: allowed_by(cluster, requirements))[nodes.rows]
