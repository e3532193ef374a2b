"""The groups that are ready to be admitted, kept so that a cycle need not look at each.

Groups that ask for the same share a `Demand`, so one failed placement speaks for them all.
Those that also have the same queue and priority share a `Bucket`, in which their order never changes.
"""

import math
from bisect import bisect_left, insort
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from wattif.admission.account import Account
from wattif.admission.group import Group, total_requests
from wattif.api.frozen import EMPTY
from wattif.api.pod import Pod, PodShape
from wattif.api.resources import Resources
from wattif.cache.tables import Ints

K = TypeVar("K")
DemandKey = tuple[tuple[PodShape, ...], Resources | None]

MAX_IDLE_DEMANDS = 1024


@dataclass(eq=False, slots=True)
class Demand:
    key: DemandKey
    pods: list[Pod]
    """Those of the first group that asked for this."""
    requests: dict[str, int]
    min_resources: Resources
    quota: dict[str, int]
    """What there must be room for in the queue: the larger of the two."""
    constrained: bool
    buckets: "dict[tuple[Account, int, bool], Bucket]" = field(default_factory=dict)
    needs: list[tuple[Ints, int]] | None = None
    """For each distinct request, its columns and amounts, and how many pods make it."""
    unfit_in: int = -1
    """The last generation of the cluster's room in which it did not fit."""
    fits_empty: tuple[int, bool] = (-1, False)
    """An epoch, and whether it would fit if that epoch's nodes were empty."""
    hold_after: float = -math.inf
    """No room could be found to hold for it, and is not looked for again before this time."""

    def covers(self, other: "Demand") -> bool:
        """Whether it is at least as large in every resource."""
        mine = self.requests
        return self is other or all(mine.get(name, 0) >= amount for name, amount in other.requests.items())


@dataclass(eq=False, slots=True)
class Bucket:
    account: Account
    priority: int
    preempts: bool
    demand: Demand
    entries: list[tuple[Any, ...]] = field(default_factory=list)
    """Sorted. Each is the plugins' ranks, the creation time, the name, a serial number, and the group."""

    @property
    def head(self) -> Group:
        group: Group = self.entries[0][-1]
        return group


class Line:
    def __init__(self) -> None:
        self.demands: dict[DemandKey, Demand] = {}
        self.changed = False
        """Whether a group has joined, or anything else has made another look worthwhile."""
        self.priorities: dict[int, int] = {}
        """How many buckets there are of each priority."""
        self.by_account: dict[Account, dict[Bucket, None]] = {}
        self.estimated = 0
        """How many groups say how long they will run."""
        self.constrained = 0
        """How many demands have pods that care where other pods are."""
        self._idle: dict[DemandKey, Demand] = {}

    def buckets(self) -> Iterator[Bucket]:
        return (bucket for demand in self.demands.values() for bucket in demand.buckets.values())

    def demand_of(self, group: Group) -> Demand:
        first_start = group.spec and not (group.planned or group.bound)
        min_resources = group.spec.min_resources if group.spec and first_start else EMPTY
        key = tuple([member.pod.shape for member in group.batch]), min_resources or None
        demand = self.demands.get(key) or self._idle.get(key)
        if demand is None:
            requests = total_requests(group.batch)
            quota = requests | {name: max(n, requests.get(name, 0)) for name, n in min_resources.items()}
            constrained = any(shape.pod_affinity or shape.spread for shape in key[0])
            pods = [member.pod for member in group.batch]
            demand = Demand(key, pods, requests, min_resources, quota, constrained)
            if len(self._idle) >= MAX_IDLE_DEMANDS:
                self._idle.clear()
            self._idle[key] = demand
        return demand

    def add(self, group: Group, ranks: tuple[float, ...]) -> None:
        demand = self.demand_of(group)
        key = group.account, group.priority, group.preempts
        bucket = demand.buckets.get(key)
        if bucket is None:
            if not demand.buckets:
                self.demands[demand.key] = demand
                self.constrained += demand.constrained
            tally(self.priorities, group.priority, 1)
            bucket = demand.buckets[key] = Bucket(*key, demand)
            self.by_account.setdefault(group.account, {})[bucket] = None
        group.bucket = bucket
        group.entry = ranks, group.created, group.name, group.namespace, group.serial, group
        insort(bucket.entries, group.entry)
        self.estimated += group.expected_seconds is not None
        self.changed = True

    def remove(self, group: Group) -> None:
        bucket, group.bucket = group.bucket, None
        if bucket is None:
            return
        del bucket.entries[bisect_left(bucket.entries, group.entry)]
        group.entry, self.changed = (), True
        self.estimated -= group.expected_seconds is not None
        if not bucket.entries:
            demand = bucket.demand
            del demand.buckets[bucket.account, bucket.priority, bucket.preempts]
            del self.by_account[bucket.account][bucket]
            tally(self.priorities, bucket.priority, -1)
            if not demand.buckets:
                del self.demands[demand.key]
                self.constrained -= demand.constrained


def tally(counts: dict[K, int], key: K, change: int) -> None:
    """Counts so that the keys are just those present."""
    if count := counts.get(key, 0) + change:
        counts[key] = count
    else:
        del counts[key]
