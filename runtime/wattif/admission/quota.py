"""Capabilities: the ceilings on a queue and its descendants."""

from typing import NamedTuple

from wattif.admission.account import Account
from wattif.admission.books import Books
from wattif.admission.group import Group
from wattif.admission.line import Bucket
from wattif.admission.order import Order
from wattif.api.resources import Amounts


class Excess(NamedTuple):
    ceiling: Account
    resource: str
    kept_for: Group | None = None


def over_ceiling(ceiling: Account, wanted: Amounts, reserved: Amounts | None = None) -> str | None:
    """A resource of which `wanted`, beside `reserved`, would take the queue past its capability."""
    for resource, limit in ceiling.queue.capability.items():
        if amount := wanted.get(resource, 0):
            amount += reserved.get(resource, 0) if reserved else 0
            if ceiling.committed(resource) + amount > limit:
                return resource
    return None


class Quota:
    def __init__(self, books: Books, order: Order) -> None:
        self._books = books
        self._order = order

    def excess(self, group: Group, bucket: Bucket, now: float) -> Excess | None:
        """The capability that keeps the group out, if any does."""
        wanted = bucket.demand.quota
        for ceiling in bucket.account.chain:
            if ceiling.queue.capability:
                if resource := over_ceiling(ceiling, wanted):
                    return Excess(ceiling, resource)
                first = self._starving_ahead(ceiling, group, bucket, now)
                if first and (resource := over_ceiling(ceiling, wanted, first.demand.quota)):
                    return Excess(ceiling, resource, first.head)
        return None

    def _starving_ahead(self, ceiling: Account, group: Group, bucket: Bucket, now: float) -> Bucket | None:
        """A larger group under this ceiling that has waited too long. Quota, like room, is kept for it."""
        books = self._books
        larger = [
            other
            for account in ceiling.subtree
            for other in books.line.by_account.get(account, ())
            if other.head.starves_at <= now
            and (other.head.hold is not None or over_ceiling(ceiling, other.demand.quota))
            and not bucket.demand.covers(other.demand)
            and _ever_within_ceilings(account, other.demand.quota)
            and books.accounts.block(account, now) is None
            and books.room.could_ever_fit(other.demand)
        ]
        if not larger:
            return None
        first = self._order.ordered(larger, now, 1)[0]
        ahead = first.hold is not None or self._order.key_of(first, now) < self._order.key_of(group, now)
        return first.bucket if ahead and first.priority >= group.priority else None


def _ever_within_ceilings(account: Account, wanted: Amounts) -> bool:
    limits = (entry for each in account.chain for entry in each.queue.capability.items())
    return all(wanted.get(resource, 0) <= limit for resource, limit in limits)
