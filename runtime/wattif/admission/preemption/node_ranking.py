"""Finds the node that is cheapest to clear for a pod, without working out the victims of every node.

Array arithmetic gives each node a least possible cost. Nodes are looked at in that order, until none that is
left could beat the best so far. Like pods of a gang share one ranking.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from heapq import heappop, heappush

import numpy as np
from numpy.typing import NDArray

from wattif.admission.cache.usage_by_priority import Cohort
from wattif.admission.preemption.candidates import LEAVING, Candidates, Level, Victim
from wattif.cache.tables import Ints, Mask

NodeCost = tuple[Level, int, float, int]
"""The highest level among the victims, their number of pods, the earliest start negated, and the row."""

Option = tuple[NodeCost, list[Victim]]

MAX_COMPARED = 16
"""The best of this many nodes is taken, unless another node may have victims of a lower level."""


class NodeRanking:
    """`lacking` has what must come free on each node, and `possible` the nodes that the pod may take."""

    def __init__(self, candidates: Candidates, lacking: Mapping[str, Ints], possible: Mask) -> None:
        self._possible = possible
        self._unseen = _least_costs(candidates, lacking, possible)
        self._next = next(self._unseen, None)
        self._heap: list[NodeCost] = []

    def note_freed(self, rows: Iterable[int]) -> None:
        """Pods have gone from these nodes, which may have made them cheaper."""
        for row in rows:
            if self._possible[row]:
                heappush(self._heap, (LEAVING, 0, -math.inf, row))

    def first(self, option_on: Callable[[int], Option | None], take: Callable[[Option], bool]) -> int | None:
        """The row of the cheapest option that `take` accepts."""
        ready: list[Option] = []
        costs: dict[int, NodeCost | None] = {}
        try:
            while (least := self._peek()) is not None or ready:
                is_settled = bool(ready) and (
                    least is None
                    or ready[0][0] <= least
                    or (len(ready) >= MAX_COMPARED and ready[0][0][0] <= least[0])
                )
                if is_settled:
                    if take(best := heappop(ready)):
                        return best[0][-1]
                elif (row := self._pop()) >= 0 and row not in costs:
                    option = option_on(row)
                    costs[row] = option[0] if option else None
                    if option:
                        heappush(ready, option)
            return None
        finally:
            for cost in filter(None, costs.values()):
                heappush(self._heap, cost)

    def _peek(self) -> NodeCost | None:
        return self._heap[0] if self._is_heap_next() else self._next

    def _pop(self) -> int:
        if self._is_heap_next() or self._next is None:
            return heappop(self._heap)[-1]
        row, self._next = self._next[-1], next(self._unseen, None)
        return row

    def _is_heap_next(self) -> bool:
        return bool(self._heap) and (self._next is None or self._heap[0] <= self._next)


def _least_costs(candidates: Candidates, lacking: Mapping[str, Ints], possible: Mask) -> Iterator[NodeCost]:
    """In rising order. Each level is announced with row -1, and is worked out only if it is needed."""
    unseen = possible.copy()
    lacking = {resource: amounts for resource, amounts in lacking.items() if amounts.max(initial=0) > 0}
    cohorts: list[Cohort] = []
    for level, more in candidates.levels:
        yield level, 0, -math.inf, -1
        cohorts += more
        usage = candidates.usage.of(cohorts)
        enough = unseen & (usage.latest_start > -math.inf)
        for resource, amounts in lacking.items():
            enough &= usage.by_node(resource) >= amounts
        rows = np.flatnonzero(enough)
        unseen[rows] = False
        sizes = np.full(len(rows), int(level != LEAVING), np.int64)
        if len(rows) and candidates.levels[0][0] != LEAVING:
            for resource, amounts in lacking.items():
                sizes = np.maximum(sizes, -(-amounts[rows] // max(1, usage.largest(resource))))
        ages = -usage.latest_start[rows] if level != LEAVING else np.zeros(len(rows))
        for index in _in_order(sizes, ages):
            yield level, int(sizes[index]), float(ages[index]), int(rows[index])


def _in_order(sizes: Ints, ages: NDArray[np.float64]) -> Iterator[int]:
    """Most searches end at the first node or two, so the rest are sorted only if they are asked for."""
    left = sizes.copy()
    for _ in range(first := min(2, len(sizes))):
        index = int(np.where(left == left.min(), ages, np.inf).argmin())
        left[index] = np.iinfo(np.int64).max
        yield index
    yield from np.lexsort((ages, sizes))[first:].tolist()
