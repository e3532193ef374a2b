"""Holds room for groups that have waited too long, on the nodes that should be free soonest."""

import math
from heapq import heapify, heappop, heappush

import numpy as np

from wattif.admission.account import add_amounts
from wattif.admission.accounts import over_ceiling
from wattif.admission.books import Books
from wattif.admission.group import Group, Hold
from wattif.admission.line import Bucket, Demand
from wattif.admission.order import Order
from wattif.admission.room import Placed, alone, hardest_first
from wattif.model.pod import Pod
from wattif.model.resources import PODS

MAX_HOLDS = 4
FIRST_REVIEW_SECONDS = 600
RETRY_SECONDS = 60
PERMANENT_SECONDS = 7 * 86400
"""A pod that has run this long with no estimate is not waited for."""

_SERVICE_OWNERS = frozenset({"DaemonSet", "Node", "ReplicaSet", "ReplicationController", "StatefulSet"})


def starves_at(group: Group) -> float:
    return group.waiting_since + group.account.queue.hold_room_after_seconds


class Holding:
    def __init__(self, books: Books, order: Order) -> None:
        self._books = books
        self._order = order
        self._epoch = -1

    def review(self, now: float) -> None:
        """Drops holds that may no longer be used, and moves those that have lasted long to better nodes."""
        books = self._books
        nodes_changed, self._epoch = self._epoch != books.cluster.epoch, books.cluster.epoch
        for group in list(books.holders):
            hold, bucket = group.hold, group.bucket
            if hold is None or hold.claim:
                continue
            stale = nodes_changed or hold.review_at <= now
            if bucket is None or not self._admissible(bucket, now) or (stale and not self._hold(group, now)):
                books.drop_hold(group)

    def extend(self, now: float) -> float:
        """Gives the first starving group a hold, and says when to look again.

        Held room stands idle, so another group gets one only after the last has itself waited too long.
        """
        holds = [(group, group.hold) for group in self._books.holders if group.hold and not group.hold.claim]
        wake_at, next_at = math.inf, -math.inf
        for group, hold in holds:
            wake_at = min(wake_at, hold.review_at)
            next_at = max(next_at, hold.since + group.account.queue.hold_room_after_seconds)
        if len(holds) >= MAX_HOLDS:
            return wake_at
        if now < next_at:
            return min(wake_at, next_at)
        starving = []
        for bucket in self._books.line.buckets():
            head = bucket.head
            if (due := starves_at(head)) > now:
                wake_at = min(wake_at, due)
            elif head.hold is None and bucket.demand.hold_after <= now:
                starving.append(bucket)
        for bucket in self._order.turns(starving, lambda bucket: bucket.demand.hold_after <= now, now):
            if not self._admissible(bucket, now) or not self._books.room.could_ever_fit(bucket.demand):
                continue
            if self._among_equals(bucket):
                break
            if self._hold(bucket.head, now):
                return self.extend(now)
            bucket.demand.hold_after = now + RETRY_SECONDS
        return wake_at

    def _admissible(self, bucket: Bucket, now: float) -> bool:
        return self._books.accounts.block(bucket.account, now) is None and not any(
            over_ceiling(each, bucket.demand.quota) for each in bucket.account.chain if each.queue.capability
        )

    def _among_equals(self, bucket: Bucket) -> bool:
        """In a backlog with nothing smaller about, any room that comes free will do, and order decides."""
        demand = bucket.demand
        if len(demand.buckets) == 1 and len(bucket.entries) == 1:
            return False
        if not all(other.covers(demand) for other in self._books.line.demands.values()):
            return False
        placed = self._books.cluster.index(Placed)
        return len(demand.pods) == 1 and all(
            shape.requests.get(name, 0) >= amount
            for shape in (*placed.shapes, *placed.plain_shapes)
            for name, amount in demand.pods[0].requests.items()
        )

    def _hold(self, group: Group, now: float) -> bool:
        assert group.bucket is not None
        books = self._books
        own = {member.pod.uid for member in group.batch}
        taken = {node for uid, (_, node) in books.cluster.holds.items() if uid not in own}
        plan = _Forecast(books, now).plan(group.bucket.demand, [member.pod for member in group.batch], taken)
        if plan is None:
            return False
        since = group.hold.since if group.hold else now
        review_at = now + max(FIRST_REVIEW_SECONDS, now - since)
        books.hold(group, Hold(group.batch, since, None, plan[1], review_at), plan[0])
        return True


class _Forecast:
    """When each node will have room, going by owners' estimates, and otherwise by pods' ages."""

    def __init__(self, books: Books, now: float) -> None:
        self._books = books
        self._cluster = books.cluster
        self._now = now
        self._ends: dict[int, list[tuple[float, bool, str, Pod]]] = {}

    def plan(self, demand: Demand, pods: list[Pod], taken: set[str]) -> tuple[list[str], float | None] | None:
        """A node for each pod, and the time by which all are free, if estimates say."""
        empty, names = self._books.room.empty, self._cluster.names
        if not self._books.room.could_ever_fit(demand):
            return None
        wanted: dict[int, dict[str, int]] = {}
        nodes, free_at, certain = [""] * len(pods), self._now, True
        heap: list[tuple[float, bool, int]] = []
        last = None
        with empty.cluster.trial():
            for index in sorted(range(len(pods)), key=lambda i: hardest_first(pods[i])):
                pod = alone(pods[index])
                feasible = empty.framework(pod).feasible(pod)
                if last is None or (pod.requests, pod.shape.node_requirements, pod.shape.tolerations) != last:
                    last = pod.requests, pod.shape.node_requirements, pod.shape.tolerations
                    rows = (row for row in np.flatnonzero(feasible).tolist() if names[row] not in taken)
                    heap = [self._free_at(row, pod, wanted.get(row)) for row in rows]
                    heapify(heap)
                while heap and not feasible[heap[0][2]]:
                    heappop(heap)
                if not heap or heap[0][0] == math.inf:
                    return None
                at, guessed, row = heappop(heap)
                nodes[index], free_at, certain = names[row], max(free_at, at), certain and not guessed
                empty.cluster.place(pod, names[row])
                add_amounts(wanted.setdefault(row, {}), {**pod.requests, PODS: 1})
                heappush(heap, self._free_at(row, pod, wanted[row]))
        return nodes, free_at if certain else None

    def _free_at(self, row: int, pod: Pod, beside: dict[str, int] | None) -> tuple[float, bool, int]:
        """When the node has room for the pod, whether that is a guess, and the row."""
        tables = self._cluster.tables
        free = (tables.allocatable[:, row] - tables.requested[:, row]).tolist()
        short = {}
        for name, amount in (*pod.requests.items(), (PODS, 1)):
            lack = amount + (beside.get(name, 0) if beside else 0) - free[tables.columns[name]]
            if lack > 0:
                short[name] = lack
        at, guessed = self._now, False
        for end, guess, _, other in self._leaving_order(row) if short else ():
            for name in list(short):
                if amount := 1 if name == PODS else other.shape.requests.get(name, 0):
                    at, guessed = end, guessed or guess
                    short[name] -= amount
                    if short[name] <= 0:
                        del short[name]
            if not short:
                break
        return (math.inf if short else at), guessed, row

    def _leaving_order(self, row: int) -> list[tuple[float, bool, str, Pod]]:
        ends = self._ends.get(row)
        if ends is None:
            ends = self._ends[row] = [
                self._end(pod) for pod in self._cluster.pods_on(self._cluster.names[row])
            ]
            ends.sort()
        return ends

    def _end(self, pod: Pod) -> tuple[float, bool, str, Pod]:
        now, member = self._now, self._books.members.get(pod.uid)
        started = pod.created if pod.started is None else pod.started
        if member is not None:
            started = member.planned_at or member.group.admitted_at
        if pod.terminating:
            return now, False, pod.uid, pod
        if pod.expected_seconds is not None and started + pod.expected_seconds >= now:
            return started + pod.expected_seconds, False, pod.uid, pod
        age = max(0, now - started)
        if pod.owner_kind in _SERVICE_OWNERS or age > PERMANENT_SECONDS or pod.uid in self._books.fixtures:
            return math.inf, True, pod.uid, pod
        return now + age, True, pod.uid, pod  # Run times are heavy-tailed: the old run on.
