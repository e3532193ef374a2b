"""Each node's allocatable, requested and reserved resources, as int64 tables of `[resource, node row]`.

With one array for each resource, a filter checks thousands of nodes in one pass.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from wattif.api.node import Node
from wattif.api.pod import Pod, PodShape
from wattif.api.resources import CPU, MEMORY, PODS, Resources
from wattif.kernel import kernel

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

# Totals with NodeResourcesFit's defaults for missing requests. Only `requested` fills them.
NON_ZERO = {CPU: "non-zero cpu", MEMORY: "non-zero memory"}

ALLOCATABLE, REQUESTED, HELD = range(3)

MAX_SHAPES = 16_384


class Tables:
    """A resource keeps its column for good, but the arrays are replaced when they grow."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.columns = {name: i for i, name in enumerate([PODS, CPU, MEMORY, *NON_ZERO.values()])}
        self._amounts: dict[PodShape, Ints] = {}
        self._demands: dict[tuple[Callable[..., Ints], PodShape], Ints] = {}
        self._adopt(np.zeros((3, len(self.columns), len(nodes)), np.int64))
        for row, node in enumerate(nodes):
            self.set_allocatable(row, node.allocatable)

    def _adopt(self, block: Ints) -> None:
        self.block = np.ascontiguousarray(block)
        """The three tables below as one array, so that a kernel takes one argument."""
        self.allocatable: Ints = self.block[ALLOCATABLE]
        self.requested: Ints = self.block[REQUESTED]
        self.held: Ints = self.block[HELD]

    def column(self, resource: str) -> int:
        """The resource's column, added if it is new. Read the tables only after calling this."""
        if resource not in self.columns:
            self.columns[resource] = len(self.columns)
            self._adopt(np.pad(self.block, ((0, 0), (0, 1), (0, 0))))
        return self.columns[resource]

    def demand(self, shape: PodShape, compute: Callable[[PodShape, "Tables"], Ints]) -> Ints:
        """`compute(shape, self)`, remembered: a shape's numbers by column, as a kernel wants them."""
        demand = self._demands.get((compute, shape))
        if demand is None:
            if len(self._demands) >= MAX_SHAPES:
                self._demands.clear()
            demand = self._demands[compute, shape] = compute(shape, self)
        return demand

    def set_allocatable(self, row: int, allocatable: Resources) -> None:
        columns = [self.column(resource) for resource in allocatable]
        self.allocatable[:, row] = 0
        self.allocatable[columns, row] = list(allocatable.values())

    def insert(self, row: int, placed: Iterable[Pod], holding: Iterable[Pod]) -> None:
        self._adopt(np.insert(self.block, row, 0, axis=2))
        for pod in placed:
            self.add_requested(pod.shape, row, 1)
        for pod in holding:
            self.add_held(pod.shape, row, 1)

    def delete(self, row: int) -> None:
        self._adopt(np.delete(self.block, row, axis=2))

    def add_requested(self, shape: PodShape, row: int, change: int) -> None:
        amounts = self._amounts.get(shape)
        if amounts is None:
            amounts = self.amounts(shape)
        add_to_row(self.requested, amounts, row, change)

    def add_held(self, shape: PodShape, row: int, change: int) -> None:
        for resource, amount in {**shape.requests, PODS: 1}.items():
            column = self.column(resource)
            self.held[column, row] += change * amount

    def amounts(self, shape: PodShape) -> Ints:
        """What a placed pod adds to `requested`, as rows of column and amount."""
        if len(self._amounts) >= MAX_SHAPES:
            self._amounts.clear()
        non_zero = {NON_ZERO[resource]: amount for resource, amount in shape.non_zero_requests.items()}
        amounts = {**shape.requests, **non_zero, PODS: 1}
        self._amounts[shape] = np.array([(self.column(name), n) for name, n in amounts.items()], np.int64)
        return self._amounts[shape]


@kernel
def add_to_row(table: Ints, amounts: Ints, row: int, change: int) -> None:
    """Adds `change` times a pod's `Tables.amounts` to one node."""
    for entry in range(len(amounts)):
        table[amounts[entry, 0], row] += change * amounts[entry, 1]
