"""When each node will have room, going by owners' estimates of run time, or else by the ages of its pods."""

import math
from collections.abc import Hashable, Mapping
from heapq import heapify, heappop, heappush
from operator import itemgetter

import numpy as np

from wattif.admission.placement.placer import Placer
from wattif.admission.placement.strategies import PlacementStrategy
from wattif.admission.workload.pod_sets import Assignment, Gang, total_requests
from wattif.admission.workload.workload import Member, Reservation
from wattif.api.pod import Pod
from wattif.api.resources import PODS, Amounts, add_amounts
from wattif.cache.tables import Mask
from wattif.framework.runtime import Framework

PERMANENT_SECONDS = 7 * 86400
"""A pod that has run this long with no estimate is not waited for."""

_SERVICE_OWNERS = frozenset({"DaemonSet", "Node", "ReplicaSet", "ReplicationController", "StatefulSet"})
_NEVER = -math.inf
"""Stands for the start of a pod that is not expected to end: it is infinitely old."""
_is_guess = itemgetter(1)

_RowTime = tuple[float, bool, int]
"""When a node has room, whether that is a guess, and the node's row. The lowest is the best."""


class RoomForecast:
    def __init__(self, placer: Placer, members: Mapping[str, Member]) -> None:
        self.never_ending: set[str] = set()
        """The UIDs of pods that are known not to end."""
        self._placer = placer
        self._cluster = placer.cluster
        self._members = members
        self._deciding_starts: dict[int, dict[Hashable, float]] = {}
        """By row and request, the start of the last pod that must go. On a node with no estimates, that
        stays the same until the node's pods change."""
        self._epoch = self._position = -1

    def soonest_nodes(self, gang: Gang, excluded: set[str], now: float) -> Assignment | None:
        """The nodes, outside `excluded`, on which the gang should fit soonest."""
        self._drop_stale()
        return self._placer.empty.assign(gang.without_pod_affinity(), _SoonestFree(self, gang, excluded, now))

    def free_at(self, reservation: Reservation, now: float) -> float | None:
        """When all of the held room will be free, if that takes no guess."""
        latest = now
        for node in reservation.nodes:
            wanted = total_requests(member.pod for member in reservation.members if member.held_node == node)
            at, guessed, _ = self._free_at(self._cluster.rows[node], wanted, now)
            if guessed:
                return None
            latest = max(latest, at)
        return latest

    def times(
        self, rows: list[int], wanted: Amounts, beside: dict[int, dict[str, int]], now: float
    ) -> list[_RowTime]:
        """For each of `rows` that will ever have room for `wanted`, on top of what `beside` has for it."""
        times, key = [], frozenset(wanted.items())
        for row in rows:
            starts = self._deciding_starts.get(row)
            started = starts.get(key) if starts and row not in beside else None
            if started is None:
                amounts = dict(beside.get(row, ()))
                add_amounts(amounts, wanted)
                at, guessed, started = self._free_at(row, amounts, now)
                if started is not None and row not in beside:
                    self._deciding_starts.setdefault(row, {})[key] = started
            else:
                at, guessed = _guess_end(started, now), True
            if at < math.inf:
                times.append((at, guessed, row))
        return times

    def _drop_stale(self) -> None:
        cluster = self._cluster
        if self._epoch != cluster.epoch:
            self._epoch = cluster.epoch
            self._deciding_starts.clear()
        else:
            rows = np.empty(len(cluster.nodes) + 1, np.int64)
            for row in rows[: cluster.changes.since(self._position, rows)].tolist():
                self._deciding_starts.pop(row, None)
        self._position = cluster.changes.position

    def _free_at(self, row: int, wanted: Amounts, now: float) -> tuple[float, bool, float | None]:
        """The time, whether it is a guess, and the start that it rests on if no estimate has a say."""
        shortfall = self._placer.capacity.shortfall(row, wanted, count_held=False)
        if shortfall is None:
            return math.inf, True, _NEVER
        short = {name: amount for name, amount in shortfall.items() if amount > 0}
        if not short:
            return now, False, None
        ends = sorted([self._end(pod, now) for pod in self._cluster.pods_on(self._cluster.names[row])])
        all_guessed, guessed = all(map(_is_guess, ends)), False
        for at, is_guess, _, started, pod in ends:
            for name in [*short]:
                if amount := 1 if name == PODS else pod.shape.requests.get(name, 0):
                    guessed |= is_guess
                    short[name] -= amount
                    if short[name] <= 0:
                        del short[name]
            if not short:
                return at, guessed, started if all_guessed else None
        return math.inf, True, None

    def _end(self, pod: Pod, now: float) -> tuple[float, bool, str, float, Pod]:
        """When the pod will end, whether that is a guess, its UID to break ties, its start, and the pod."""
        member = self._members.get(pod.uid)
        if member is not None:
            started = member.planned_at or member.workload.admitted_at
        else:
            started = pod.created if pod.started is None else pod.started
        if pod.terminating:
            return now, False, pod.uid, started, pod
        if pod.expected_seconds is not None and started + pod.expected_seconds >= now:
            return started + pod.expected_seconds, False, pod.uid, started, pod
        if pod.owner_kind in _SERVICE_OWNERS or pod.uid in self.never_ending:
            started = _NEVER
        return _guess_end(started, now), True, pod.uid, started, pod


class _SoonestFree(PlacementStrategy):
    """On the empty cluster, each pod takes the node that has room for it soonest in the real one."""

    def __init__(self, forecast: RoomForecast, gang: Gang, excluded: set[str], now: float) -> None:
        self._forecast = forecast
        self._excluded = excluded
        self._now = now
        self._is_lone = len(gang.pods) == 1
        self._taken: dict[int, dict[str, int]] = {}
        """By row, what the gang's earlier pods want there."""
        self._heap: list[_RowTime] = []
        self._heap_is_for: Hashable = None

    def choose(self, framework: Framework, pod: Pod, among: Mask | None = None) -> str | None:
        names, shape, feasible = framework.cluster.names, pod.shape, framework.feasible(pod)
        wanted = {**shape.requests, PODS: 1}
        kind = shape.requests, shape.node_requirements, shape.tolerations
        if kind != self._heap_is_for:
            rows = [row for row in np.flatnonzero(feasible).tolist() if names[row] not in self._excluded]
            self._heap, self._heap_is_for = self._forecast.times(rows, wanted, self._taken, self._now), kind
            heapify(self._heap)
        while self._heap and not feasible[self._heap[0][2]]:
            heappop(self._heap)
        if not self._heap:
            return None
        row = heappop(self._heap)[2]
        if not self._is_lone:  # The node may take a further member, at a later time.
            add_amounts(self._taken.setdefault(row, {}), wanted)
            for later in self._forecast.times([row], wanted, self._taken, self._now):
                heappush(self._heap, later)
        return names[row]


def _guess_end(started: float, now: float) -> float:
    """Run times are heavy-tailed, so a pod with no estimate is taken to be halfway through."""
    age = now - started
    return math.inf if age > PERMANENT_SECONDS else now + age if age > 0 else now
