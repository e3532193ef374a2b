"""NodePorts: two pods on a node can't listen on the same host port."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from wattif.api.constraints import ANY_ADDRESS, HostPort
from wattif.api.pod import Pod
from wattif.cache.cluster import Cluster
from wattif.cache.nodes import Nodes
from wattif.framework.interface import FilterPlugin, Mask, Reads, Refusal


class NodePorts(FilterPlugin):
    reads = Reads.USAGE
    in_tree = True

    def filters(self, pod: Pod, nodes: Nodes) -> bool:
        return bool(pod.shape.host_ports)

    def filter(self, pod: Pod, nodes: Nodes) -> Mask:
        in_use = nodes.cluster.index(_PortsInUse).rows
        free = np.ones(len(nodes.cluster.nodes), np.bool_)
        taken: dict[HostPort, Counter[int]] = {}
        for wanted in set(filter(self._counts, pod.shape.host_ports)):
            by_address = in_use.get((wanted.port, wanted.protocol), {})
            for address in by_address if wanted.address == ANY_ADDRESS else (wanted.address, ANY_ADDRESS):
                for port, rows in by_address.get(address, {}).items():
                    if self._counts(port) and port.conflicts(wanted):
                        taken[port] = rows
        for rows in taken.values():
            free[list(rows)] = False
        return free[nodes.rows]

    def refusals(self, pod: Pod, nodes: Nodes) -> Sequence[Refusal]:
        refusal = Refusal(("node(s) didn't have free ports for the requested pod ports",), resolvable=True)
        return [refusal] * len(nodes)

    def survives_evictions(self, pod: Pod) -> bool:
        return True

    def _counts(self, port: HostPort) -> bool:
        return self.kube_minor >= 34 or not port.sidecar


class _PortsInUse:
    def __init__(self, cluster: Cluster) -> None:
        self.rows: dict[tuple[int, str], dict[str, dict[HostPort, Counter[int]]]] = {}
        """By port and protocol, address, and way of listening: the pods that do so on each row."""

    def update(self, pod: Pod, row: int, change: int) -> None:
        for port in pod.shape.host_ports:
            by_address = self.rows.setdefault((port.port, port.protocol), {})
            listeners = by_address.setdefault(port.address, {})
            rows = listeners.setdefault(port, Counter())
            rows[row] += change
            if not rows[row]:
                del rows[row]
            if not rows:
                del listeners[port]
            if not listeners:
                del by_address[port.address]
