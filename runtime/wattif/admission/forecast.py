"""When each node will have room, going by owners' estimates, and otherwise by the ages of its pods."""

import math
from heapq import heapify, heappop, heappush

import numpy as np

from wattif.admission.books import Books
from wattif.admission.group import Hold, total_requests
from wattif.admission.room import alone, hardest_first
from wattif.api.frozen import FrozenMap
from wattif.api.pod import Pod
from wattif.api.resources import PODS, Resources, add_amounts

PERMANENT_SECONDS = 7 * 86400
"""A pod that has run this long with no estimate is not waited for."""

_SERVICE_OWNERS = frozenset({"DaemonSet", "Node", "ReplicaSet", "ReplicationController", "StatefulSet"})
_NEVER = -math.inf
"""The start of a pod that is not expected to end."""


class Forecast:
    def __init__(self, books: Books) -> None:
        self._books = books
        self._cluster = books.cluster
        self._oldest: dict[int, dict[frozenset[tuple[str, int]], float]] = {}
        """By row and request, the start of the last pod that must go. Without estimates, it holds until
        the node's pods change."""
        self._epoch = self._position = -1

    def plan(self, pods: list[Pod], taken: set[str], now: float) -> list[str] | None:
        """The nodes outside `taken` that are free soonest, one for each pod."""
        self._drop_stale()
        empty, names = self._books.room.empty, self._cluster.names
        wanted: dict[int, dict[str, int]] = {}
        nodes = [""] * len(pods)
        heap: list[tuple[float, bool, int]] = []
        last = None
        with empty.cluster.trial():
            for index in sorted(range(len(pods)), key=lambda i: hardest_first(pods[i])):
                pod = alone(pods[index])
                feasible = empty.framework(pod).feasible(pod)
                requests: Resources = FrozenMap({**pod.requests, PODS: 1})
                if (requests, pod.shape.node_requirements, pod.shape.tolerations) != last:
                    last = requests, pod.shape.node_requirements, pod.shape.tolerations
                    rows = [row for row in np.flatnonzero(feasible).tolist() if names[row] not in taken]
                    heap = self._times(rows, requests, wanted, now)
                    heapify(heap)
                while heap and not feasible[heap[0][2]]:
                    heappop(heap)
                if not heap:
                    return None
                row = heappop(heap)[2]
                nodes[index] = names[row]
                if len(pods) > 1:
                    empty.cluster.place(pod, names[row])
                    add_amounts(wanted.setdefault(row, {}), requests)
                    for entry in self._times([row], requests, wanted, now):
                        heappush(heap, entry)
        return nodes

    def free_at(self, hold: Hold, now: float) -> float | None:
        """When all of the held room will be free, if that takes no guess."""
        latest = now
        for node in hold.nodes:
            amounts = total_requests([member for member in hold.members if member.held_node == node])
            at, guessed, _ = self._free_at(self._cluster.rows[node], amounts, now)
            if guessed:
                return None
            latest = max(latest, at)
        return latest

    def _drop_stale(self) -> None:
        cluster = self._cluster
        if self._epoch != cluster.epoch:
            self._epoch = cluster.epoch
            self._oldest.clear()
        else:
            rows = np.empty(len(cluster.nodes) + 1, np.int64)
            for row in rows[: cluster.changes.since(self._position, rows)].tolist():
                self._oldest.pop(row, None)
        self._position = cluster.changes.position

    def _times(
        self, rows: list[int], requests: Resources, beside: dict[int, dict[str, int]], now: float
    ) -> list[tuple[float, bool, int]]:
        """For each row that will ever have room: when, whether that is a guess, and the row."""
        times, key = [], frozenset(requests.items())
        for row in rows:
            started = None if row in beside else self._oldest.get(row, {}).get(key)
            if started is None:
                amounts = dict(beside.get(row, ()))
                add_amounts(amounts, requests)
                at, guessed, started = self._free_at(row, amounts, now)
                if started is not None and row not in beside:
                    self._oldest.setdefault(row, {})[key] = started
            else:
                at, guessed = _guess(started, now), True
            if at < math.inf:
                times.append((at, guessed, row))
        return times

    def _free_at(self, row: int, amounts: dict[str, int], now: float) -> tuple[float, bool, float | None]:
        """The time, whether it is a guess, and the start that it rests on if no estimate has a say."""
        tables = self._cluster.tables
        columns = [tables.column(name) for name in amounts]
        room, used = tables.allocatable[:, row].tolist(), tables.requested[:, row].tolist()
        short = {}
        for (name, amount), column in zip(amounts.items(), columns, strict=True):
            if amount > room[column]:
                return math.inf, True, _NEVER
            if amount > room[column] - used[column]:
                short[name] = amount - room[column] + used[column]
        if not short:
            return now, False, None
        ends = sorted([self._end(pod, now) for pod in self._cluster.pods_on(self._cluster.names[row])])
        lasting, guessed = all(end[1] for end in ends), False
        for at, guess, _, started, pod in ends:
            for name in list(short):
                if amount := 1 if name == PODS else pod.shape.requests.get(name, 0):
                    guessed |= guess
                    short[name] -= amount
                    if short[name] <= 0:
                        del short[name]
            if not short:
                return at, guessed, started if lasting else None
        return math.inf, True, None

    def _end(self, pod: Pod, now: float) -> tuple[float, bool, str, float, Pod]:
        member = self._books.members.get(pod.uid)
        if member is not None:
            started = member.planned_at or member.group.admitted_at
        else:
            started = pod.created if pod.started is None else pod.started
        if pod.terminating:
            return now, False, pod.uid, started, pod
        if pod.expected_seconds is not None and started + pod.expected_seconds >= now:
            return started + pod.expected_seconds, False, pod.uid, started, pod
        if pod.owner_kind in _SERVICE_OWNERS or pod.uid in self._books.fixtures:
            started = _NEVER
        return _guess(started, now), True, pod.uid, started, pod


def _guess(started: float, now: float) -> float:
    """Run times are heavy-tailed, so a pod is taken to be halfway."""
    age = now - started
    return math.inf if age > PERMANENT_SECONDS else now + max(0, age)
