"""TaintToleration: a pod must tolerate a node's hard taints, and prefers nodes with few soft ones."""

from collections.abc import Sequence

import numpy as np

from wattif.api.constraints import Tolerations
from wattif.api.pod import Pod
from wattif.cache.nodes import Nodes
from wattif.cache.tables import Ints
from wattif.cache.topology.node_matching import untolerated_counts
from wattif.framework.interface import MAX_SCORE, FilterPlugin, Mask, Reads, Refusal, ScorePlugin, Scores


class TaintToleration(FilterPlugin, ScorePlugin):
    reads = Reads.NODE
    in_tree = True

    def filter(self, pod: Pod, nodes: Nodes) -> Mask:
        return np.equal(untolerated_counts(nodes.cluster, pod.shape.tolerations)[nodes.rows], 0)

    def refusals(self, pod: Pod, nodes: Nodes) -> Sequence[Refusal]:
        if self.kube_minor >= 34:
            return [Refusal(("node(s) had untolerated taint(s)",))] * len(nodes)
        tolerations = Tolerations(pod.shape.tolerations)
        taints = (tolerations.untolerated(node)[0] for node in nodes)
        return [Refusal((f"node(s) had untolerated taint {{{t.key}: {t.value}}}",)) for t in taints]

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        return untolerated_counts(nodes.cluster, pod.shape.tolerations, soft=True)[nodes.rows]

    def normalize(self, scores: Ints) -> Scores:
        return MAX_SCORE - MAX_SCORE * scores // max(int(scores.max()), 1)
