"""A repeatable imitation of `percentageOfNodesToScore`, which scores only a sample of the nodes.

kube-scheduler's parallel workers go through the nodes from a moving start, and stop once they have
enough feasible ones. This walks the same way in name order, so it is typical but not exact.
"""

import numpy as np

from wattif.framework.interface import Mask

MIN_NODES = 100
MIN_PERCENTAGE = 5


def nodes_to_find(nodes: int, percentage: int) -> int:
    if nodes < MIN_NODES:
        return nodes
    percentage = percentage or max(MIN_PERCENTAGE, 50 - nodes // 125)
    return max(MIN_NODES, nodes * percentage // 100)


class Sampler:
    """One serves all of a scheduler's profiles."""

    def __init__(self) -> None:
        self._start = 0

    def take(self, feasible: Mask, percentage: int) -> Mask:
        """The feasible nodes that get scored."""
        wanted = nodes_to_find(len(feasible), percentage)
        rows = np.flatnonzero(feasible)
        if len(rows) <= wanted:
            return feasible
        rows = np.roll(rows, -int(np.searchsorted(rows, self._start)))
        self._start = int(rows[wanted])
        sample = np.zeros_like(feasible)
        sample[rows[:wanted]] = True
        return sample
