"""What queued groups at or above a priority request on each node.

No preemptor of that priority can free this room, so most hopeless searches for victims end before they begin.
"""

from collections.abc import Mapping

import numpy as np

from wattif.admission.group import Member
from wattif.api.resources import PODS
from wattif.cache.cluster import Cluster
from wattif.cache.tables import REQUESTED, Ints

MAX_TIERS = 32


class Tiers:
    def __init__(self, cluster: Cluster, members: Mapping[str, Member]) -> None:
        self.tables: dict[int, Ints] = {}
        """By priority, made on first use. Clear it when a placed group's priority may have changed."""
        self._cluster = cluster
        self._members = members
        self._layout = (-1, -1)

    def block(self, priority: int) -> Ints:
        """The cluster's tables, as if every pod had gone that might be of lower priority."""
        self._check_layout()
        if priority not in self.tables:
            if len(self.tables) >= MAX_TIERS:
                self.tables.clear()
            table = self.tables[priority] = np.zeros_like(self._cluster.tables.requested)
            for member in self._members.values():
                if member.account is not None and member.group.priority >= priority:
                    self._add(table, member, 1)
        block = self._cluster.tables.block.copy()
        block[REQUESTED] = self.tables[priority]
        return block

    def note(self, member: Member, change: int) -> None:
        """A member has taken its room, or given it up."""
        self._check_layout()
        for priority, table in self.tables.items():
            if member.group.priority >= priority:
                self._add(table, member, change)

    def _check_layout(self) -> None:
        layout = self._cluster.epoch, len(self._cluster.tables.columns)
        if layout != self._layout:
            self._layout = layout
            self.tables.clear()

    def _add(self, table: Ints, member: Member, change: int) -> None:
        row, columns = self._cluster.rows.get(member.node), self._cluster.tables.columns
        if row is not None:
            for resource, amount in (*member.pod.requests.items(), (PODS, 1)):
                if amount:
                    table[columns[resource], row] += change * amount
