"""Plugins whose arithmetic is a kernel that works in place, for replay's inner loop.

Most of the cost of a small NumPy call is the array that it returns. A `Step` returns none: it
narrows a buffer of rows, or adds to their totals. The same step answers `filter` and `score`, so
it is the plugin's only implementation.
"""

from collections.abc import Callable

import numpy as np

from wattif.model.pod import Pod, PodShape
from wattif.nodes import Nodes
from wattif.plugin import FilterPlugin, Mask, Reads, ScorePlugin, Scores
from wattif.tables import Ints, Tables

REFUSED = -(2**62)
"""The total of a node that a filter refused."""

Step = Callable[[Ints, Ints, Ints, int, Ints, int], int]
"""`step(tables.block, demand, rows, count, totals, weight)` works on `rows[:count]`.

A filter's step sets `totals[row]` to REFUSED for each row that fails, and moves the others to the
front. A scorer's adds `weight` times the score to `totals[row]`. Both return the count of rows left.
"""


class CompiledFilter(FilterPlugin):
    reads = Reads.USAGE
    filter_step: Step

    def filter_demand(self, shape: PodShape, tables: Tables) -> Ints:
        """All that the step needs to know of the pod and of the plugin's arguments."""
        raise NotImplementedError

    def filter(self, pod: Pod, nodes: Nodes) -> Mask:
        demand = nodes.cluster.tables.demand(pod.shape, self.filter_demand)
        passed: Mask = _run(self.filter_step, demand, nodes) != REFUSED
        return passed


class CompiledScore(ScorePlugin):
    reads = Reads.USAGE
    score_step: Step

    def score_demand(self, shape: PodShape, tables: Tables) -> Ints:
        """All that the step needs to know of the pod and of the plugin's arguments."""
        raise NotImplementedError

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        return _run(self.score_step, nodes.cluster.tables.demand(pod.shape, self.score_demand), nodes)


def _run(step: Step, demand: Ints, nodes: Nodes) -> Ints:
    totals = np.zeros(len(nodes.cluster.nodes), np.int64)
    step(nodes.cluster.tables.block, demand, nodes.rows.copy(), len(nodes.rows), totals, 1)
    return totals[nodes.rows]
