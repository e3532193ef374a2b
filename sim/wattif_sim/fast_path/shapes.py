"""The cached totals of each shape that the fast path has met, stacked so that a kernel can index them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wattif.api.pod import Pod, PodShape
from wattif.cache.tables import Ints
from wattif.framework.runtime import MAX_CACHED_SHAPES
from wattif_sim.engine import Engine

MAX_CELLS = 2**25
UNFIT = -1
POSITION, STEPS, FIXED = range(3)


class Shapes:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.numbers: dict[PodShape, int] = {}
        """Each shape's index in the arrays below, or UNFIT for one that needs the engine."""
        self.shapes: list[PodShape] = []
        nodes = len(engine.cluster.nodes)
        self._most = min(MAX_CACHED_SHAPES, MAX_CELLS // nodes)
        self.state: Ints = np.zeros((self._most, 3), np.int64)
        """Where it stands in the log of changes, how many steps it has, and its row of `fixed`."""
        self.totals = np.zeros((self._most, nodes), np.int16)
        self.fixed = np.zeros((self._most, nodes), np.int16)
        self.programs: Ints = np.zeros((self._most, 1, 1, 1), np.int64)
        self.amounts: Ints = np.zeros((self._most, 1, 2), np.int64)

    def learn(self, shape: PodShape) -> None:
        engine, number, pod = self._engine, len(self.shapes), Pod("", "", shape)
        framework = engine.frameworks.get(shape.scheduler_name)
        self.numbers[shape] = UNFIT
        if framework is None or number == self._most or shape.tolerations or shape.pod_affinity:
            return
        # Pods of one instant would be sorted by priority.
        if engine.operator.takes(pod) or (self.shapes and shape.priority != self.shapes[0].priority):
            return
        if (compiled := framework.compiled(pod)) is None:
            return
        program, fixed = compiled
        shared = int(self.state[number - 1, FIXED]) if number else 0
        row = shared if np.array_equal(self.fixed[shared], fixed) else number
        self.fixed[row] = fixed
        self.state[number] = -1, len(program), row
        self.programs = _with(self.programs, number, program)
        self.amounts = _with(self.amounts, number, engine.cluster.tables.amounts(shape))
        self.numbers[shape] = number
        self.shapes.append(shape)


def _with(stack: NDArray[Any], index: int, item: NDArray[Any]) -> NDArray[Any]:
    """The stack with `item` at `index`. Zeros pad whichever is smaller."""
    more = [(0, max(0, wanted - size)) for wanted, size in zip(item.shape, stack.shape[1:], strict=True)]
    if any(extra for _, extra in more):
        stack = np.pad(stack, [(0, 0), *more])
    stack[index][tuple(slice(size) for size in item.shape)] = item
    return stack
