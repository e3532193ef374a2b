"""Each pod shape's cached node scores, stacked into arrays so that the compiled loop can index them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wattif.api.pod import Pod, PodShape
from wattif.cache.cluster import Cluster
from wattif.cache.tables import Ints
from wattif.framework.runtime import MAX_CACHED_SHAPES, Framework
from wattif_sim.fast_path.support import supports

MAX_CELLS = 2**25
UNSUPPORTED = -1
POSITION, STEPS, FIXED = range(3)


class ShapeTable:
    def __init__(
        self, cluster: Cluster, frameworks: Mapping[str, Framework], is_queued: Callable[[Pod], bool]
    ) -> None:
        self._cluster = cluster
        self._frameworks = frameworks
        self._is_queued = is_queued
        self._numbers: dict[PodShape, int] = {}
        """Each shape's index in the arrays below, or UNSUPPORTED for one that needs the engine."""
        self.shapes: list[PodShape] = []
        nodes = len(cluster.nodes)
        self._most = min(MAX_CACHED_SHAPES, MAX_CELLS // nodes)
        self.state: Ints = np.zeros((self._most, 3), np.int64)
        """For each shape: its position in the log of changes, its count of steps, and its row of `fixed`."""
        self.totals = np.zeros((self._most, nodes), np.int16)
        self.fixed = np.zeros((self._most, nodes), np.int16)
        self.programs: Ints = np.zeros((self._most, 1, 1, 1), np.int64)
        self.amounts: Ints = np.zeros((self._most, 1, 2), np.int64)

    def numbers_of(self, shapes: list[PodShape]) -> list[int]:
        """The shapes' numbers, up to the first shape that needs the engine."""
        for shape in dict.fromkeys(shapes):
            if shape not in self._numbers:
                self._learn(shape)
            if self._numbers[shape] == UNSUPPORTED:
                shapes = shapes[: shapes.index(shape)]
                break
        return list(map(self._numbers.__getitem__, shapes))

    def _learn(self, shape: PodShape) -> None:
        """Gives the shape its entry in `_numbers`."""
        number, pod = len(self.shapes), Pod("", "", shape)
        framework = self._frameworks.get(shape.scheduler_name)
        self._numbers[shape] = UNSUPPORTED
        if framework is None or number == self._most or not supports(shape):
            return
        # The scheduler sorts the pods of one instant by priority. The loop doesn't, so it takes only one.
        if self._is_queued(pod) or (self.shapes and shape.priority != self.shapes[0].priority):
            return
        if (compiled := framework.compiled(pod)) is None:
            return
        program, fixed = compiled
        shared = int(self.state[number - 1, FIXED]) if number else 0
        row = shared if np.array_equal(self.fixed[shared], fixed) else number
        self.fixed[row] = fixed
        self.state[number] = -1, len(program), row
        self.programs = _with(self.programs, number, program)
        self.amounts = _with(self.amounts, number, self._cluster.tables.amounts(shape))
        self._numbers[shape] = number
        self.shapes.append(shape)


def _with(stack: NDArray[Any], index: int, item: NDArray[Any]) -> NDArray[Any]:
    """The stack with `item` at `index`. Zeros pad whichever is smaller."""
    more = [(0, max(0, wanted - size)) for wanted, size in zip(item.shape, stack.shape[1:], strict=True)]
    if any(extra for _, extra in more):
        stack = np.pad(stack, [(0, 0), *more])
    stack[index][tuple(slice(size) for size in item.shape)] = item
    return stack
