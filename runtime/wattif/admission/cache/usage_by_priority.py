"""What queued workloads at or above a priority request on each node.

No preemptor of that priority can free this room, so most hopeless searches for victims end before they begin.
"""

from collections.abc import Mapping

import numpy as np

from wattif.admission.workload.workload import Member
from wattif.api.resources import PODS
from wattif.cache.cluster import Cluster
from wattif.cache.tables import Ints

MAX_PRIORITIES = 32


class UsageByPriority:
    def __init__(self, cluster: Cluster, members: Mapping[str, Member]) -> None:
        self._tables: dict[int, Ints] = {}
        """By priority, each made on first use and then kept current."""
        self._cluster = cluster
        self._members = members
        self._layout = (-1, -1)

    def at_or_above(self, priority: int) -> Ints:
        """The cluster's table of requests, as if every pod had gone that might be of lower priority."""
        self._check_layout()
        if priority not in self._tables:
            if len(self._tables) >= MAX_PRIORITIES:
                self.clear()
            table = self._tables[priority] = np.zeros_like(self._cluster.tables.requested)
            for member in self._members.values():
                if member.counted_in is not None and member.workload.priority >= priority:
                    self._add(table, member, 1)
        return self._tables[priority]

    def note(self, member: Member, change: int) -> None:
        """A member has taken its room (1), or given it up (-1)."""
        if self._tables:
            self._check_layout()
            for priority, table in self._tables.items():
                if member.workload.priority >= priority:
                    self._add(table, member, change)

    def clear(self) -> None:
        """Call it when the priority, request or node of a member that takes room has changed."""
        self._tables.clear()

    def _check_layout(self) -> None:
        layout = self._cluster.epoch, len(self._cluster.tables.columns)
        if layout != self._layout:
            self._layout = layout
            self.clear()

    def _add(self, table: Ints, member: Member, change: int) -> None:
        row, columns = self._cluster.rows.get(member.node), self._cluster.tables.columns
        if row is not None:
            for resource, amount in (*member.pod.requests.items(), (PODS, 1)):
                if amount:
                    table[columns[resource], row] += change * amount
