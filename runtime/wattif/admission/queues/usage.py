"""What a queue's own pods request now, and the decayed mean of that over time, on which fair share rests.

The mean is worked out in closed form from the last change, so nothing is sampled, and an idle queue costs
nothing.
"""

import math

from wattif.api.queue import Ledger
from wattif.api.resources import PODS, Amounts

LN2 = math.log(2)


class QueueUsage:
    def __init__(self, half_life_seconds: float, now: float) -> None:
        self.requested: dict[str, int] = {PODS: 0}
        """By its admitted and bound pods. It names every resource that has a mean, if only with 0."""
        self.at = now
        """The time to which `_mean` has been brought."""
        self._mean: dict[str, float] = {}
        self._half_life_seconds = half_life_seconds

    def restore(self, ledger: Ledger, now: float) -> None:
        self.at = min(ledger.at, now)
        self._mean = dict(ledger.usage)
        self.requested = dict.fromkeys(ledger.usage, 0) | self.requested

    def configure(self, half_life_seconds: float, now: float) -> None:
        """A restored mean decays as if the queue had been idle since. `catch_up` adds the pods that ran."""
        self._half_life_seconds = half_life_seconds
        if self.at < now:
            kept = math.exp(-LN2 * (now - self.at) / half_life_seconds)
            self._mean = {resource: amount * kept for resource, amount in self._mean.items()}
        self.at = now

    def advance(self, now: float) -> None:
        self._mean, self.at = self.mean(now), now

    def catch_up(self, amounts: Amounts, seconds: float) -> None:
        """Adds a use that has lasted for `seconds` until now."""
        weight = -math.expm1(-LN2 * seconds / self._half_life_seconds)
        for resource, amount in amounts.items():
            self.requested.setdefault(resource, 0)
            self._mean[resource] = self._mean.get(resource, 0) + weight * amount

    def mean(self, now: float, ahead_seconds: float = 0) -> dict[str, float]:
        """The decayed mean, with the present use counted for `ahead_seconds` more."""
        scale = -LN2 / self._half_life_seconds
        gone = -math.expm1(scale * (now - self.at)) if now > self.at else 0
        present = gone - math.expm1(scale * ahead_seconds)
        past, kept = self._mean, 1 - gone
        mean = {}
        for resource, amount in self.requested.items():
            mean[resource] = (
                amount * present + past[resource] * kept if resource in past else amount * present
            )
        return mean
