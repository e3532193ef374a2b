"""NodeResourcesFit: a node must have room for the pod, and is scored by how full it would be."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct

from wattif.kernel import kernel
from wattif.model.pod import Pod, PodShape
from wattif.model.resources import CPU, EPHEMERAL_STORAGE, MEMORY, PODS
from wattif.nodes import Nodes
from wattif.plugin import MAX_SCORE, FilterPlugin, Mask, Reads, Refusal, ScorePlugin, Scores
from wattif.plugins.resource_weights import ResourceWeight, scored_resources
from wattif.tables import NON_ZERO, Ints, Tables

_NATIVE = (CPU, MEMORY, EPHEMERAL_STORAGE)


class Point(Struct, frozen=True, forbid_unknown_fields=True):
    utilization: Annotated[int, Meta(ge=0, le=100)] = 0
    score: Annotated[int, Meta(ge=0, le=10)] = 0


class Ratio(Struct, frozen=True, forbid_unknown_fields=True):
    shape: tuple[Point, ...] = ()

    def __post_init__(self) -> None:
        if any(left.utilization >= right.utilization for left, right in pairwise(self.shape)):
            raise ValueError("the shape's utilization values must increase")


class Strategy(Struct, frozen=True, forbid_unknown_fields=True, rename="camel"):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    resources: tuple[ResourceWeight, ...] | None = None
    requested_to_capacity_ratio: Ratio | None = None

    def __post_init__(self) -> None:
        ratio = self.requested_to_capacity_ratio
        if self.type == "RequestedToCapacityRatio" and not (ratio and ratio.shape):
            raise ValueError("RequestedToCapacityRatio needs requestedToCapacityRatio.shape")


class NodeResourcesFit(FilterPlugin, ScorePlugin):
    reads = Reads.USAGE
    in_tree = True

    class Args(Struct, frozen=True, forbid_unknown_fields=True, rename="camel"):
        ignored_resources: tuple[str, ...] | None = None
        ignored_resource_groups: tuple[str, ...] | None = None
        scoring_strategy: Strategy | None = None

    def __init__(self, args: Any = None, kube_minor: int = 34) -> None:
        super().__init__(args, kube_minor)
        self._strategy: Strategy = self.args.scoring_strategy or Strategy()
        self._least = self._strategy.type == "LeastAllocated"
        ratio = self._strategy.requested_to_capacity_ratio
        self._curve = _curve(ratio.shape) if ratio and self._strategy.type.startswith("Requested") else None

    def filter(self, pod: Pod, nodes: Nodes) -> Mask:
        tables = nodes.cluster.tables
        demand = tables.demand(pod.shape, self._filter_demand)
        return _fits(tables.allocatable, tables.requested, nodes.rows, demand)

    def refusals(self, pod: Pod, nodes: Nodes) -> Sequence[Refusal]:
        reasons: list[list[str]] = [[] for _ in range(len(nodes))]
        too_large = np.zeros(len(nodes), np.bool_)
        for resource, amount in self._checked(pod.shape).items():
            allocatable = nodes.allocatable(resource)
            for index in np.flatnonzero(amount > allocatable - nodes.requested(resource)):
                reasons[index].append("Too many pods" if resource == PODS else f"Insufficient {resource}")
            if resource != PODS and self.kube_minor >= 34:
                too_large |= amount > allocatable
        return [
            Refusal(tuple(why), not never) for why, never in zip(reasons, too_large.tolist(), strict=True)
        ]

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        tables = nodes.cluster.tables
        demand = tables.demand(pod.shape, self._score_demand)
        if self._curve is None:
            return _allocation(tables.allocatable, tables.requested, nodes.rows, demand, self._least)
        return _on_curve(tables.allocatable, tables.requested, nodes.rows, demand, self._curve)

    def _checked(self, shape: PodShape) -> dict[str, int]:
        """The amounts that must fit, in the order of kube-scheduler's reasons."""
        names = [*_NATIVE, *sorted(shape.requests.keys() - {*_NATIVE, PODS})]
        wanted = (name for name in names if shape.requests.get(name) and not self._ignores(name))
        return {PODS: 1} | {name: shape.requests[name] for name in wanted}

    def _ignores(self, resource: str) -> bool:
        extended = "/" in resource and "kubernetes.io/" not in resource
        return extended and (
            resource in (self.args.ignored_resources or ())
            or resource.partition("/")[0] in (self.args.ignored_resource_groups or ())
        )

    def _filter_demand(self, shape: PodShape, tables: Tables) -> Ints:
        return np.array([(tables.column(name), n) for name, n in self._checked(shape).items()], np.int64)

    def _score_demand(self, shape: PodShape, tables: Tables) -> Ints:
        """For each resource: its column, the column of what is in use, the pod's amount, the weight."""
        demand = [
            (
                tables.column(resource.name),
                tables.column(NON_ZERO.get(resource.name, resource.name)),
                shape.scored_requests.get(resource.name, 0),
                resource.weight or 1,
            )
            for resource in scored_resources(self._strategy.resources, shape.scored_requests)
        ]
        return np.array(demand, np.int64).reshape(-1, 4)


def _curve(shape: Sequence[Point]) -> Ints:
    """The score at each whole percentage of use."""
    curve = np.full(101, 10 * shape[-1].score, np.int64)
    curve[: shape[0].utilization + 1] = 10 * shape[0].score
    for left, right in pairwise(shape):
        rise, run = 10 * (right.score - left.score), right.utilization - left.utilization
        for step in range(run):
            curve[left.utilization + step] = 10 * left.score + int(rise * step / run)
    return curve


@kernel
def _fits(allocatable: Ints, requested: Ints, rows: Ints, demand: Ints) -> Mask:
    passed = np.ones(len(rows), np.bool_)
    for entry in range(len(demand)):
        room, used, amount = allocatable[demand[entry, 0]], requested[demand[entry, 0]], demand[entry, 1]
        for index in range(len(rows)):
            row = np.uint64(rows[index])  # An unsigned index needs no check for wrapping round.
            passed[index] &= amount <= room[row] - used[row]
    return passed


@kernel
def _allocation(allocatable: Ints, requested: Ints, rows: Ints, demand: Ints, least: bool) -> Ints:
    scores = np.empty(len(rows), np.int64)
    for index in range(len(rows)):
        row = np.uint64(rows[index])
        total = weights = np.uint64(0)
        for entry in range(len(demand)):
            room = allocatable[np.uint64(demand[entry, 0]), row]
            if room > 0:
                used = min(room, requested[np.uint64(demand[entry, 1]), row] + demand[entry, 2])
                weight = np.uint64(demand[entry, 3])
                total += weight * (np.uint64(MAX_SCORE * (room - used if least else used)) // np.uint64(room))
                weights += weight
        scores[index] = total // weights if weights else total
    return scores


@kernel
def _on_curve(allocatable: Ints, requested: Ints, rows: Ints, demand: Ints, curve: Ints) -> Ints:
    scores = np.zeros(len(rows), np.int64)
    for index in range(len(rows)):
        row = rows[index]
        total = weights = 0
        for entry in range(len(demand)):
            room = allocatable[demand[entry, 0], row]
            if room > 0:
                score = curve[100 * min(room, requested[demand[entry, 1], row] + demand[entry, 2]) // room]
                if score > 0:
                    total += demand[entry, 3] * score
                    weights += demand[entry, 3]
        if weights:
            scores[index] = (2 * total + weights) // (2 * weights)  # Halves round up.
    return scores
