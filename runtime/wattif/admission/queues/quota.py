"""A queue's two quotas, each of which covers its descendants too.

`capability` is a ceiling that it never passes. `deserved` is a guarantee: within it a queue may reclaim room
from others, and beyond it the queue is *borrowing*.
"""

from collections.abc import Container

from wattif.admission.queues.state import QueueState
from wattif.api.resources import Amounts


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
    limits = (entry for each in queue.chain for entry in each.spec.capability.items())
    return all(wanted.get(resource, 0) <= limit for resource, limit in limits)


def within_deserved(queue: QueueState, requests: Container[str], change: Amounts) -> bool:
    """Whether the queue deserves something in `requests`, and stays within that when its use is changed.

    This one rule says both who may reclaim and who is safe from it, so two queues never evict each other in
    turn.
    """
    named = False
    for resource, limit in queue.spec.deserved.items():
        if resource in requests:
            if queue.committed(resource) + change.get(resource, 0) > limit:
                return False
            named = True
    return named
