"""What pods have really used, summed over time: cores, cards, energy and carbon.

`wattif usage` feeds it from a recording, and the operator from its cache. A pod counts while it is bound to a
node that is on. It is charged the whole draw of the cards that it takes, its cores' part of the host's idle
draw, and its share by CPU of what the host draws above that. The rest of a node's draw is *unused*: that of
its free cores and cards, or of the whole node asleep. So the accounts always add up to the nodes' energy.

Each node keeps its rates from one change to the next, so a change costs nothing on other nodes.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wattif.api.cards import card_requests, gpu_model
from wattif.api.node import Node
from wattif.api.pod import Pod, PodShape
from wattif.api.power_state import PowerState
from wattif.api.resources import CPU
from wattif.api.workload_class import WorkloadClass
from wattif.cache.cluster import Cluster
from wattif.energy.carbon.grid import Grid
from wattif.energy.power import Floats, Power, host_watts, power_or_unknown, power_table
from wattif.energy.sleep import watts_asleep
from wattif.energy.speed import performance_on

JOULES_PER_KWH = 3.6e6
UNKNOWN_MODEL = "unknown"


class Account(NamedTuple):
    queue: str
    """Empty for a pod that has none."""
    namespace: str


UNUSED = Account("", "")


@dataclass(slots=True)
class Consumption:
    core_seconds: float = 0.0
    card_seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """By the card's model."""
    joules: float = 0.0
    carbon_grams: float = 0.0


@dataclass(slots=True)
class _NodeRates:
    node: Node
    power: Power
    model: str
    since: float
    basis: object = None
    """All that `rates` were worked out from."""
    rates: dict[Account, list[float]] = field(default_factory=dict)
    """Cores, cards and watts."""
    card_watts: dict[object, float] = field(default_factory=dict)


class UsageMeter:
    """Times are in seconds since the epoch, and only those from `start` to `end` count."""

    def __init__(
        self,
        cluster: Cluster,
        account_of: Callable[[Pod], Account | None],
        start: float = -math.inf,
        end: float = math.inf,
    ) -> None:
        """`account_of` gives None for a pod that has room on its node, but isn't bound yet."""
        self.grid = Grid()
        self.totals: dict[Account, Consumption] = {}
        """Up to date after `settle`."""
        self._cluster = cluster
        self._account_of = account_of
        self._start, self._end = start, end
        self._nodes: dict[str, _NodeRates] = {}
        self._classes: dict[str, WorkloadClass] = {}
        self._epoch = self._position = -1
        self._with_binds: set[str] = set()

    def note_bind(self, node: str) -> None:
        """For `follow`, since the bind of a pod that has its room already is no change to the cluster."""
        self._with_binds.add(node)

    def follow(self, now: float) -> None:
        """Finds the nodes that have changed, for a caller that doesn't know which they are."""
        cluster = self._cluster
        names: Iterable[str]
        if self._epoch != cluster.epoch:
            names = sorted({*self._nodes, *cluster.names})
        else:
            rows = np.empty(len(cluster.nodes) + 1, np.int64)
            changed = rows[: cluster.changes.since(self._position, rows)].tolist()
            names = sorted(self._with_binds.union(cluster.names[row] for row in changed))
        self._with_binds.clear()
        self._epoch, self._position = cluster.epoch, cluster.changes.position
        for name in names:
            self.update(name, now)

    def update(self, name: str, now: float) -> None:
        """The node, its power state or its pods have changed. A late change may give an earlier time."""
        cluster, known = self._cluster, self._nodes.get(name)
        if (node := cluster.node(name)) is None:
            if known is not None:
                self._settle(self._nodes.pop(name), now)
            return
        if self._classes != (classes := cluster.objects(WorkloadClass)):
            self._classes = dict(classes)
            for each in self._nodes.values():
                each.basis, each.card_watts = None, {}
        pods = ((self._account_of(pod), pod.shape) for pod in cluster.pods_on(name))
        bound = [(account, shape) for account, shape in pods if account is not None]
        asleep_watts = watts_asleep(cluster, node) if cluster.power.get(name) is PowerState.ASLEEP else None
        if known is not None and known.node is node and known.basis == (bound, asleep_watts):
            return
        if known is not None:
            self._settle(known, now)
        if known is None or known.node is not node:
            model = gpu_model(node.labels) or UNKNOWN_MODEL
            known = self._nodes[name] = _NodeRates(node, power_or_unknown(node), model, now)
        known.basis = bound, asleep_watts
        known.rates = self._rates(known, bound) if asleep_watts is None else {UNUSED: [0, 0, asleep_watts]}

    def settle(self, now: float) -> None:
        for each in self._nodes.values():
            self._settle(each, now)

    def in_use(self) -> set[Account]:
        return {account for each in self._nodes.values() for account in each.rates}

    def _rates(self, known: _NodeRates, pods: list[tuple[Account, PodShape]]) -> dict[Account, list[float]]:
        power = known.power
        taken = [(shape.requests.get(CPU, 0), power.cards_taken(shape.requests)) for _, shape in pods]
        millicores, cards = sum(each[0] for each in taken), sum(each[1] for each in taken)
        host = host_watts(_table_of(power), 0, float(millicores))
        unused_host = power.host_watts[0] * max(
            0, 1 - millicores / power.millicores if power.millicores else 1
        )
        unused_host = min(unused_host, host) if millicores else host
        served = power.cards / cards if cards > power.cards else 1.0  # Pods that name a node can overfill it.
        rates = {UNUSED: [0, 0, unused_host + max(0, power.cards - cards) * power.card_idle_watts]}
        for (account, shape), (own_millicores, own_cards) in zip(pods, taken, strict=True):
            rate = rates.setdefault(account, [0, 0, 0])
            rate[0] += own_millicores / 1000
            if own_millicores:
                rate[2] += (host - unused_host) * own_millicores / millicores
            if own_cards:
                rate[1] += own_cards
                rate[2] += own_cards * served * self._card_watts(known, shape)
        return rates

    def _card_watts(self, known: _NodeRates, shape: PodShape) -> float:
        if (key := (shape.workload_class, card_requests(shape.requests))) not in known.card_watts:
            known.card_watts[key] = performance_on(known.node, shape, self._classes).card_watts
        return known.card_watts[key]

    def _settle(self, known: _NodeRates, now: float) -> None:
        start, end = (min(max(each, self._start), self._end) for each in (known.since, now))
        known.since = now
        if not (seconds := end - start):
            return
        grams_per_watt = 0.0
        if self.grid.series and (region := self.grid.region_of(known.node)) is not None:
            series = self.grid.series[region]
            grams_per_watt = (series.sum_until(end) - series.sum_until(start)) / JOULES_PER_KWH
        for account, (cores, cards, watts) in known.rates.items():
            total = self.totals.get(account) or self.totals.setdefault(account, Consumption())
            total.core_seconds += cores * seconds
            total.joules += watts * seconds
            total.carbon_grams += watts * grams_per_watt
            if cards:
                total.card_seconds[known.model] += cards * seconds


@lru_cache(maxsize=1024)
def _table_of(power: Power) -> Floats:
    return power_table([power])
