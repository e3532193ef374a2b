"""Base classes for plugins whose arithmetic is a function compiled with Numba, called a step.

A call from Python into compiled code costs more than scoring thirty nodes does. So the cache makes
one such call, which calls each plugin's step by its address. The same step answers `filter` and
`score`, so the plugin has no second implementation to keep in agreement.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import int64
from numba.extending import intrinsic

from wattif.api.pod import Pod, PodShape
from wattif.cache.nodes import Nodes
from wattif.cache.tables import Ints, Tables
from wattif.framework.interface import FilterPlugin, Mask, Reads, ScorePlugin, Scores
from wattif.kernel import cached_where_possible, kernel

_ARGUMENTS = int64[:, :, ::1], int64[:, ::1], int64[::1], int64, int64[::1], int64


class Step:
    """Decorates `function(tables.block, demand, rows, count, sums, weight)`, which reads `rows[:count]`.

    A filter's step moves the rows that pass to the front, in order. A scorer's adds `weight` times
    each score, 0 to 100, to `sums[:count]`. Both return the count of rows left.
    """

    def __init__(self, function: Callable[[Ints, Ints, Ints, int, Ints, int], int]) -> None:
        self._function = function

    @cached_property
    def _compiled(self) -> Any:
        return cached_where_possible(numba.cfunc, self._function, int64(*_ARGUMENTS))

    @property
    def address(self) -> int:
        return int(self._compiled.address)


@intrinsic  # type: ignore[untyped-decorator]
def call_step(
    typing: Any, address: Any, block: Any, demand: Any, rows: Any, count: Any, sums: Any, weight: Any
) -> Any:
    """Within a kernel, calls the step at an address."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(64), [context.get_value_type(each) for each in _ARGUMENTS])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])

    return int64(int64, *_ARGUMENTS), emit


class CompiledFilter(FilterPlugin):
    reads = Reads.USAGE
    filter_step: Step

    def filter_demand(self, shape: PodShape, tables: Tables) -> Ints:
        """A table of all that the step needs to know of the pod and of the plugin's arguments."""
        raise NotImplementedError

    def filter(self, pod: Pod, nodes: Nodes) -> Mask:
        tables = nodes.cluster.tables
        demand = tables.demand(pod.shape, self.filter_demand)
        return _passed(self.filter_step.address, tables.block, demand, nodes.rows)


class CompiledScore(ScorePlugin):
    reads = Reads.USAGE
    score_step: Step

    def score_demand(self, shape: PodShape, tables: Tables) -> Ints:
        """A table of all that the step needs to know of the pod and of the plugin's arguments."""
        raise NotImplementedError

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        tables = nodes.cluster.tables
        demand = tables.demand(pod.shape, self.score_demand)
        return _scored(self.score_step.address, tables.block, demand, nodes.rows)


@kernel
def _passed(address: int, block: Ints, demand: Ints, rows: Ints) -> Mask:
    kept = rows.copy()
    count, found = call_step(address, block, demand, kept, len(rows), kept, 0), 0
    mask = np.zeros(len(rows), np.bool_)
    for index in range(len(rows)):
        if found < count and kept[found] == rows[index]:
            mask[index] = True
            found += 1
    return mask


@kernel
def _scored(address: int, block: Ints, demand: Ints, rows: Ints) -> Ints:
    sums = np.zeros(len(rows), np.int64)
    call_step(address, block, demand, rows.copy(), len(rows), sums, 1)
    return sums
