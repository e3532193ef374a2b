"""NodeName: a pod that names its node fits no other.

Such a pod bypasses scheduling, so only an explanation asks about it, and that uses no cache. The
name can therefore stay out of the pod's shape, where it would make one shape for each node.
"""

from collections.abc import Sequence

import numpy as np

from wattif.api.pod import Pod
from wattif.cache.nodes import Nodes
from wattif.framework.interface import FilterPlugin, Mask, Reads, Refusal


class NodeName(FilterPlugin):
    reads = Reads.CLUSTER
    in_tree = True

    def filters(self, pod: Pod, nodes: Nodes) -> bool:
        return bool(pod.node_name)

    def filter(self, pod: Pod, nodes: Nodes) -> Mask:
        return np.equal(nodes.rows, nodes.cluster.rows.get(pod.node_name, -1)) | (not pod.node_name)

    def refusals(self, pod: Pod, nodes: Nodes) -> Sequence[Refusal]:
        return [Refusal(("node(s) didn't match the requested node name",))] * len(nodes)
