"""Free room: all of admission's arithmetic on what nodes have, what pods request and what is held.

It asks no plugin, so its answers are quick bounds. "No" is certain, and "yes" is for the placer to confirm.
"""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from wattif.admission.workload.pod_sets import Gang
from wattif.api.pod import Pod
from wattif.api.resources import Amounts, Resources
from wattif.cache.cluster import Cluster
from wattif.cache.tables import ALLOCATABLE, HELD, REQUESTED, Ints
from wattif.kernel import kernel

HeldMask = Ints
"""For each node, 1 if the room held there counts as taken, and 0 if it counts as free."""


@kernel
def _has_slots(block: Ints, need: Ints, count: int, in_use: int, held: HeldMask) -> bool:
    """Whether `count` pods with one `need` fit. `in_use` is 1 to count requested room as taken."""
    for row in range(block.shape[2]):
        slots = count
        for entry in range(len(need)):
            column, amount = need[entry, 0], need[entry, 1]
            taken = in_use * block[REQUESTED, column, row] + held[row] * block[HELD, column, row]
            free = block[ALLOCATABLE, column, row] - taken
            if free < amount:
                slots = 0
                break
            slots = min(slots, free // amount)
        count -= slots
        if count <= 0:
            return True
    return False


class Capacity:
    """`need` gives the resources that a pod's profile checks, as rows of table column and amount."""

    def __init__(self, cluster: Cluster, need: Callable[[Pod], Ints]) -> None:
        self._cluster = cluster
        self._need = need
        self._all_held = self._none_held = np.zeros(0, np.int64)

    # Which held room counts

    def all_held(self) -> HeldMask:
        if len(self._all_held) != len(self._cluster.nodes):
            self._all_held = np.ones(len(self._cluster.nodes), np.int64)
        return self._all_held

    def none_held(self) -> HeldMask:
        if len(self._none_held) != len(self._cluster.nodes):
            self._none_held = np.zeros(len(self._cluster.nodes), np.int64)
        return self._none_held

    def held_except(self, uids: Iterable[str]) -> HeldMask:
        """Counts held room as free on each node where one of these pods holds some."""
        held, holds, rows = self.all_held().copy(), self._cluster.holds, self._cluster.rows
        for uid in uids:
            if uid in holds and holds[uid][1] in rows:
                held[rows[holds[uid][1]]] = 0
        return held

    # A gang, in the whole cluster

    def needs(self, gang: Gang) -> list[tuple[Ints, int]]:
        """For each distinct request in the gang, its `need`, and how many pods make it."""
        if gang.needs is None:
            by_request: dict[Resources, tuple[Ints, int]] = {}
            for pod_set in gang.pod_sets:
                requests, pods = pod_set.shape.requests, pod_set.pods
                earlier = by_request[requests][1] if requests in by_request else 0
                by_request[requests] = self._need(pods[0]), earlier + len(pods)
            gang.needs = list(by_request.values())
        return gang.needs

    def might_fit(self, gang: Gang, held: HeldMask) -> bool:
        for need, count in gang.needs or self.needs(gang):
            if not _has_slots(self._cluster.tables.block, need, count, 1, held):
                return False
        return not gang.min_resources or self.short_of_min_resources(gang, held) is None

    def might_fit_beside(self, gang: Gang, requested: Ints, held: HeldMask) -> bool:
        """Whether the gang's pods might fit if the nodes' pods requested only `requested`."""
        needs, block = self.needs(gang), self._cluster.tables.block.copy()
        block[REQUESTED] = requested
        return all(_has_slots(block, need, count, 1, held) for need, count in needs)

    def requested_after(self, freed_by_node: Mapping[str, Amounts]) -> Ints:
        """The table of requests, less these amounts."""
        tables, rows = self._cluster.tables, self._cluster.rows
        requested = tables.requested.copy()
        for node, freed in freed_by_node.items():
            for resource, amount in freed.items() if node in rows else ():
                if resource in tables.columns:
                    requested[tables.columns[resource], rows[node]] -= amount
        return requested

    def short_of_min_resources(self, gang: Gang, held: HeldMask) -> str | None:
        """A resource of which the whole cluster has less free than the gang's `minResources`."""
        tables = self._cluster.tables
        for resource, amount in gang.min_resources.items():
            column = tables.column(resource)
            free = tables.allocatable[column] - tables.requested[column] - held * tables.held[column]
            if free.clip(0).sum() < amount:
                return resource
        return None

    def insufficient(self, gang: Gang, when_empty: bool) -> set[str]:
        """The resources of which, each taken alone, the nodes have too little, with no room held."""
        needs, tables = self.needs(gang), self._cluster.tables
        names, in_use = list(tables.columns), int(not when_empty)
        return {
            names[entry[0]]
            for need, count in needs
            for entry in need
            if not _has_slots(tables.block, entry[np.newaxis].copy(), count, in_use, self.none_held())
        }

    # Empty nodes

    def fit_when_empty(self, pod: Pod, count: int, rows: Ints | None = None) -> bool:
        """Whether `count` such pods fit on the nodes in `rows`, or on all, with no other pod there."""
        need, block = self._need(pod), self._cluster.tables.block
        return _has_slots(
            block if rows is None else block.take(rows, axis=2), need, count, 0, self.none_held()
        )

    def most_allocatable(self, resource: str) -> int:
        column = self._cluster.tables.column(resource)
        return int(self._cluster.tables.allocatable[column].max())

    # One node

    def checked_requests(self, pod: Pod) -> dict[str, int]:
        """The pod's `need`, by the names of the resources."""
        need = self._need(pod).tolist()
        names = list(self._cluster.tables.columns)
        return {names[column]: amount for column, amount in need}

    def shortfall(self, row: int, wanted: Amounts, count_held: bool) -> dict[str, int] | None:
        """How much of each resource must come free on a node, which is negative where there is enough.

        None if the node would be too small even when empty.
        """
        tables = self._cluster.tables
        columns = [tables.column(resource) for resource in wanted]
        allocatable, requested, held = tables.block[:, :, row].tolist()
        shortfall = {}
        for (resource, amount), column in zip(wanted.items(), columns, strict=True):
            if amount > allocatable[column]:
                return None
            shortfall[resource] = amount - allocatable[column] + requested[column] + count_held * held[column]
        return shortfall
