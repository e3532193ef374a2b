"""What is remembered about one pod shape: a total for every node, redone only where pods came or went."""

import numpy as np

from wattif.calls import Calls, normalizes
from wattif.cluster import Cluster
from wattif.kernel import kernel
from wattif.model.pod import Pod
from wattif.nodes import Nodes
from wattif.plugin import FilterPlugin, Mask, Reads, ScorePlugin
from wattif.tables import Ints

REFUSED = -(2**62)
"""The total of a node that a filter refused."""

Scorers = list[tuple[ScorePlugin, int]]


class ShapeCache:
    """Valid for one epoch of the cluster, and for the plugins that it was made with."""

    def __init__(
        self, calls: Calls, cluster: Cluster, pod: Pod, filters: list[FilterPlugin], scorers: Scorers
    ) -> None:
        self.plugins = filters, scorers
        self.context = cluster.context
        self._calls = calls
        self._cluster = cluster
        self._position = -1
        self._usage_filters = [plugin for plugin in filters if plugin.reads is Reads.USAGE]
        self._cluster_filters = [plugin for plugin in filters if plugin.reads is Reads.CLUSTER]
        self._usage_scorers: Scorers = []
        self._cluster_scorers = [pair for pair in scorers if pair[0].reads is Reads.CLUSTER]
        # Scores that are rescaled over the feasible nodes are kept raw, outside the totals.
        self._raw: list[tuple[ScorePlugin, int, Ints]] = []
        self._fixed = np.full(len(cluster.nodes), REFUSED, np.int64)
        nodes = self._passing(
            [plugin for plugin in filters if plugin.reads is Reads.NODE], pod, Nodes(cluster)
        )
        self._fixed[nodes.rows] = 0
        self._narrowed = len(nodes) < len(cluster.nodes)
        if len(nodes):
            for plugin, weight in scorers:
                self._learn(plugin, weight, pod, nodes)
        self.totals = self._fixed.copy()
        self.complete = not (self._cluster_filters or self._cluster_scorers or self._raw)
        """Whether `totals` alone decide."""

    def _learn(self, plugin: ScorePlugin, weight: int, pod: Pod, nodes: Nodes) -> None:
        if plugin.reads is Reads.USAGE:
            if normalizes(plugin):
                self._raw.append((plugin, weight, np.zeros_like(self._fixed)))
            else:
                self._usage_scorers.append((plugin, weight))
        elif plugin.reads is Reads.NODE:
            scores = self._calls.score(plugin, pod, nodes)
            if normalizes(plugin) and scores.min() != scores.max():
                raw = np.zeros_like(self._fixed)
                raw[nodes.rows] = scores
                self._raw.append((plugin, weight, raw))
            else:
                self._fixed[nodes.rows] += weight * self._calls.normalize(plugin, scores)

    def refresh(self, pod: Pod) -> None:
        """Brings `totals` up to date. This is replay's inner loop."""
        changes = self._cluster.changes
        if self._position == changes.position:
            return
        calls, totals = self._calls, self.totals
        rows = np.arange(len(totals)) if self._position < 0 else changes.since(self._position)
        if self._narrowed:
            rows = rows[self._fixed[rows] != REFUSED]
        nodes = Nodes(self._cluster, rows)
        if not self._usage_filters:
            totals[rows] = self._fixed[rows]
        for check in self._usage_filters:
            if len(rows):
                nodes.rows = rows = _restart(totals, self._fixed, rows, calls.filter(check, pod, nodes))
        if len(rows):
            for plugin, weight in self._usage_scorers:
                _add(totals, rows, calls.score(plugin, pod, nodes), weight)
            for plugin, _, raw in self._raw:
                if plugin.reads is Reads.USAGE:
                    raw[rows] = calls.score(plugin, pod, nodes)
        self._position = changes.position

    def feasible(self, pod: Pod, among: Mask | None) -> Nodes:
        mask = self.totals != REFUSED
        if among is not None:
            mask &= among
        return self._passing(self._cluster_filters, pod, Nodes(self._cluster, mask.nonzero()[0]))

    def final_totals(self, pod: Pod, nodes: Nodes) -> Ints:
        """The whole weighted sums of `nodes`, none of which is refused, as the feasible ones."""
        calls = self._calls
        totals = self.totals[nodes.rows]
        for plugin, weight, raw in self._raw:
            totals += weight * calls.normalize(plugin, raw[nodes.rows])
        for plugin, weight in self._cluster_scorers:
            totals += weight * calls.normalize(plugin, calls.score(plugin, pod, nodes))
        return totals

    def _passing(self, filters: list[FilterPlugin], pod: Pod, nodes: Nodes) -> Nodes:
        for plugin in filters:
            if len(nodes):
                nodes = Nodes(self._cluster, nodes.rows[self._calls.filter(plugin, pod, nodes)])
        return nodes


@kernel
def _restart(totals: Ints, fixed: Ints, rows: Ints, passed: Mask) -> Ints:
    """Refuses the rows that failed, sets the others back to their fixed part, and returns those."""
    kept = np.empty(len(rows), np.int64)
    count = 0
    for index in range(len(rows)):
        row = rows[index]
        start = fixed[row]
        totals[row] = start if passed[index] else REFUSED
        kept[count] = row
        count += passed[index]
    return kept[:count]


@kernel
def _add(totals: Ints, rows: Ints, scores: Ints, weight: int) -> None:
    for index in range(len(rows)):
        totals[rows[index]] += weight * scores[index]
