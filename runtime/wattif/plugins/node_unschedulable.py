"""NodeUnschedulable: keeps pods off cordoned nodes, unless they tolerate the cordon."""

from collections.abc import Sequence

from wattif.api.node import Taint
from wattif.api.pod import Pod
from wattif.cache.nodes import Nodes
from wattif.framework.interface import FilterPlugin, Mask, Reads, Refusal

_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


class NodeUnschedulable(FilterPlugin):
    reads = Reads.NODE
    in_tree = True

    def filter(self, pod: Pod, nodes: Nodes) -> Mask:
        tolerated = any(toleration.tolerates(_CORDON) for toleration in pod.shape.tolerations)
        schedulable: Mask = nodes.column(NodeUnschedulable, lambda node: not node.unschedulable, bool)
        return schedulable | tolerated

    def refusals(self, pod: Pod, nodes: Nodes) -> Sequence[Refusal]:
        return [Refusal(("node(s) were unschedulable",))] * len(nodes)
