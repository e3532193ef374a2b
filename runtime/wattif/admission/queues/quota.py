"""A queue's two quotas, each of which covers its descendants too.

`capability` is a ceiling that it never passes. `deserved` is a guarantee: within it a queue may reclaim room
from others, and beyond it the queue is *borrowing*.
"""

from collections.abc import Collection, Container
from enum import IntEnum

from wattif.admission.queues.state import QueueState
from wattif.api.resources import PODS, Amounts, is_device


def over_capability(queue: QueueState, wanted: Amounts, beside: Amounts | None = None) -> str | None:
    """A resource of which `wanted`, on top of `beside`, would take the queue past its own capability."""
    for resource, limit in queue.spec.capability.items():
        if amount := wanted.get(resource, 0):
            amount += beside.get(resource, 0) if beside else 0
            if queue.committed(resource) + amount > limit:
                return resource
    return None


def within_capabilities(queue: QueueState, wanted: Amounts) -> bool:
    """Whether the queue and all its ancestors have quota left for `wanted`."""
    return not any(over_capability(each, wanted) for each in queue.chain)


def ever_within_capabilities(queue: QueueState, wanted: Amounts) -> bool:
    """The same, if they ran nothing else."""
    return too_small_capability(queue, wanted) is None


def too_small_capability(queue: QueueState, wanted: Amounts) -> tuple[QueueState, str] | None:
    """A limit that `wanted` would pass even if nothing else ran under it: whose, and of what."""
    for each in queue.chain:
        for resource, limit in each.spec.capability.items():
            if wanted.get(resource, 0) > limit:
                return each, resource
    return None


def binding_capabilities(queue: QueueState, wanted: Amounts) -> list[tuple[QueueState, str, int]]:
    """Each limit that the queue or an ancestor has on something in `wanted`: whose, of what and how much."""
    limits = ((each, name, limit) for each in queue.chain for name, limit in each.spec.capability.items())
    return [limit for limit in limits if wanted.get(limit[1])]


def within_deserved(queue: QueueState, resources: Container[str], change: Amounts) -> bool:
    """Whether the queue deserves some of `resources`, and stays within that when its use is changed."""
    named = False
    for resource, limit in queue.spec.deserved.items():
        if resource in resources:
            if queue.committed(resource) + change.get(resource, 0) > limit:
                return False
            named = True
    return named


class Claim(IntEnum):
    """How far a queue's `deserved` covers one of its workloads, where some resources are short."""

    NONE = 0
    TO_STAY = 1
    """A device is short, and it deserves none. It is within what it deserves otherwise, such as CPU."""
    INDIRECT = 2
    """It is within all that it deserves, which names nothing short: the CPUs that go with its GPUs, say."""
    DIRECT = 3
    """It is within what it deserves of the short resources, whatever it borrows of the others."""


def claim(queue: QueueState, resources: Container[str], short: Collection[str], change: Amounts) -> Claim:
    """For a workload that requests `resources`, once the queue's use is changed.

    This one rule says both who may reclaim and who is safe from it.
    """
    named = [name for name in queue.spec.deserved if name in resources]
    decisive = [name for name in named if name in short]
    if not within_deserved(queue, decisive or named, change):
        return Claim.NONE
    if any(map(is_device, short)) and not any(name == PODS or is_device(name) for name in named):
        return Claim.TO_STAY
    return Claim.DIRECT if decisive else Claim.INDIRECT
