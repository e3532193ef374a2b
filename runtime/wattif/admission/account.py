"""One queue's books: what it uses, its decayed usage, and its penalty.

Both decay in closed form from the last change, so nothing is sampled and an idle queue costs nothing.
"""

import math

from wattif.api.frozen import FrozenMap
from wattif.api.queue import Ledger, Queue
from wattif.api.resources import CPU, EPHEMERAL_STORAGE, HUGEPAGES, MEMORY, PODS, Amounts, Resources

WORKFLOW = "workflow/"
"""Starts the key of a charge that all the steps of a workflow share."""
RUN_MEMORY_SECONDS = 900
WORKFLOW_MEMORY_SECONDS = 7 * 86400
MAX_REMEMBERED = 1000
"""Of runs, and of workflows, so that a ledger stays far below the size limit of an API object."""

_START_LAG_SECONDS = 300
"""How long after its charge a pod may report that it started."""
_LN2 = math.log(2)


class Account:
    def __init__(self, name: str, now: float) -> None:
        self.name = name
        self.queue = Queue(name=name)
        self.defined = False
        """Whether the Queue exists. Pods may name one that doesn't, or that was deleted under them."""
        self.chain = [self]
        """Itself, then its ancestors."""
        self.subtree = [self]
        self.limited = True
        """False if nothing in its chain could keep a group waiting."""
        self.fair_key: tuple[float, tuple[float, ...]] | None = None
        """A time and its place in fair share then, until any use in its tree changes."""
        self.used: dict[str, int] = {PODS: 0}
        """What its own admitted and bound pods request. It names every resource that has any usage."""
        self.claimed: dict[str, int] = {}
        """Quota that is kept for lost members, and for groups whose victims are leaving."""
        self.promised: set[str] = set()
        """The charges of groups that are admitted and not yet running."""
        self.setbacks: dict[tuple[int, Resources], tuple[int, float]] = {}
        """By priority and request, how often and when last such pods lost their room: see `circles`."""
        self.class_written_at: float | None = None
        self.at = now
        self._usage: dict[str, float] = {}
        self._penalty = 0.0
        self._rate = 0.0
        self._runs: dict[str, float] = {}
        self._workflows: dict[str, float] = {}
        self._settled_before = now
        self._restored_at = now

    def define(self, queue: Queue, now: float) -> None:
        self._advance(now)
        if not self.defined or queue.uid != self.queue.uid:
            self._restore(queue.ledger or Ledger(at=now, settled_before=queue.created), now)
        elif not self._per_run:
            self._settled_before = now
        self.queue, self.defined = queue, True
        if queue.penalty is None:
            self._penalty = 0
            self.promised.clear()
        self._rate = self._price(self.used)
        self._restored_at = min(self._restored_at, now)
        if self.at < now:  # Pods that ran through the gap are added as they are found.
            self._usage = {name: amount * self._fade(now) for name, amount in self._usage.items()}
            self._penalty *= self._penalty_fade(now - self.at)
        self.at = now

    def _restore(self, ledger: Ledger, now: float) -> None:
        self.at = self._restored_at = min(ledger.at, now)
        self._usage = dict(ledger.usage)
        self.used = dict.fromkeys(ledger.usage, 0) | self.used
        self._penalty = ledger.penalty
        charged = sorted(ledger.charged.items(), key=lambda entry: entry[1])
        self._runs = {key: until for key, until in charged if not key.startswith(WORKFLOW)}
        self._workflows = {key: until for key, until in charged if key.startswith(WORKFLOW)}
        self._settled_before = ledger.settled_before
        self.class_written_at = ledger.class_written_at

    def ledger(self, now: float) -> Ledger:
        self._forget(now)
        return Ledger(
            at=now,
            usage=FrozenMap(self.usage(now)),
            penalty=self.penalty(now),
            charged=FrozenMap(self._runs | self._workflows),
            settled_before=self._settled_before if self._per_run else now,
            class_written_at=self.class_written_at,
        )

    # Usage

    def use(self, requests: Amounts, change: int, now: float) -> None:
        """One pod starts or stops counting."""
        if now > self.at:
            self._advance(now)
        used = self.used
        for resource, amount in requests.items():
            used[resource] = used.get(resource, 0) + change * amount
        used[PODS] += change
        for relative in self.chain[-1].subtree:
            relative.fair_key = None
        if self.queue.penalty is not None and self.queue.penalty.per_resource_hour:
            self._rate = self._price(used)

    def catch_up(self, requests: Amounts, started: float, now: float) -> None:
        """Books what a pod that was found running has used since the ledger was saved."""
        seconds = now - max(started, self._restored_at)
        if seconds <= 0:
            return
        self._advance(now)
        amounts = {**requests, PODS: 1}
        weight = -math.expm1(-_LN2 * seconds / self.queue.usage_half_life_seconds)
        for resource, amount in amounts.items():
            self.used.setdefault(resource, 0)
            self._usage[resource] = self._usage.get(resource, 0) + weight * amount
        self._penalty += self._limit(self._price(amounts)) * (1 - self._penalty_fade(seconds))

    def usage(self, now: float, ahead_seconds: float = 0) -> dict[str, float]:
        """The decayed mean use, with the present use counted for `ahead_seconds` more."""
        scale = -_LN2 / self.queue.usage_half_life_seconds
        gone = -math.expm1(scale * (now - self.at)) if now > self.at else 0
        present = gone - math.expm1(scale * ahead_seconds)
        past, kept = self._usage, 1 - gone
        usage = {}
        for resource, amount in self.used.items():
            usage[resource] = (
                amount * present + past[resource] * kept if resource in past else amount * present
            )
        return usage

    def committed(self, resource: str) -> int:
        """How much of the quota this queue and its descendants take."""
        return sum(each.used.get(resource, 0) + each.claimed.get(resource, 0) for each in self.subtree)

    def _fade(self, now: float) -> float:
        return math.exp(-_LN2 * (now - self.at) / self.queue.usage_half_life_seconds)

    def _advance(self, now: float) -> None:
        if now > self.at:
            self._usage, self._penalty, self.at = self.usage(now), self.penalty(now), now

    # Penalty

    def penalty(self, now: float) -> float:
        if now <= self.at or self.queue.penalty is None:
            return self._penalty
        limit = self._limit(self._rate) if self._rate else 0
        return limit + (self._penalty - limit) * self._penalty_fade(now - self.at)

    def lowered(self, priority: int, now: float) -> int:
        """A group's effective priority. The floor protects any priority that starts above it."""
        rule = self.queue.penalty
        if rule is None:
            return priority
        lowered = priority - round(self.penalty(now) + rule.per_run * len(self.promised))
        return max(lowered, rule.floor) if priority > rule.floor else lowered

    def reaches(self, penalty: float, now: float) -> float:
        """When the penalty will pass that value if use stays as it is, or else infinity."""
        rule, limit = self.queue.penalty, self._limit(self._rate)
        distance = self.penalty(now) - limit
        if rule is None or not distance or not 0 < (penalty - limit) / distance <= 1:
            return math.inf
        return now - rule.half_life_seconds * math.log2((penalty - limit) / distance)

    def promise(self, key: str) -> None:
        if self.queue.penalty is not None and key not in self._workflows:
            self.promised.add(key)

    def charge_run(self, key: str, found_started: float | None, now: float) -> bool:
        """Charges `perRun` unless `key` has paid. `found_started` is for a run that began unobserved."""
        self.promised.discard(key)
        if not self._per_run or (found_started is not None and found_started < self._settled_before):
            return False
        if key.startswith(WORKFLOW):
            paid = self._workflows.pop(key, None) is not None
            self._workflows[key] = now + WORKFLOW_MEMORY_SECONDS
        else:
            paid = key in self._runs
        if paid:
            return False
        self._advance(now)
        self._penalty += self._per_run
        if key not in self._workflows:
            self._runs[key] = now + RUN_MEMORY_SECONDS
        return True

    def trim(self, now: float) -> None:
        """Bounds the memory of charges. Call it only once every pod found at start-up has been seen."""
        if len(self._runs) + len(self._workflows) > 3 * MAX_REMEMBERED:
            self._forget(now)

    def _forget(self, now: float) -> None:
        for remembered, seconds in (
            (self._runs, RUN_MEMORY_SECONDS),
            (self._workflows, WORKFLOW_MEMORY_SECONDS),
        ):
            for key, until in list(remembered.items()):
                if until > now and len(remembered) <= MAX_REMEMBERED:
                    break
                del remembered[key]
                self._settled_before = max(self._settled_before, until - seconds + _START_LAG_SECONDS)

    @property
    def _per_run(self) -> float:
        return self.queue.penalty.per_run if self.queue.penalty else 0

    def _price(self, amounts: Amounts) -> float:
        """Penalty per second."""
        if self.queue.penalty is None:
            return 0
        prices = self.queue.penalty.per_resource_hour.items()
        return sum(price * amounts.get(name, 0) / _unit(name) for name, price in prices) / 3600

    def _limit(self, rate: float) -> float:
        """Where the penalty settles under a steady `rate`."""
        return rate * self.queue.penalty.half_life_seconds / _LN2 if self.queue.penalty else 0

    def _penalty_fade(self, seconds: float) -> float:
        return math.exp(-_LN2 * seconds / self.queue.penalty.half_life_seconds) if self.queue.penalty else 0


def _unit(resource: str) -> int:
    if resource in (MEMORY, EPHEMERAL_STORAGE) or resource.startswith(HUGEPAGES):
        return 2**30
    return 1000 if resource == CPU else 1
