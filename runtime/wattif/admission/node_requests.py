"""Node autoscalers ignore gated pods, so the first few groups that lack only room lose their gate."""

from collections import Counter
from collections.abc import Hashable

from wattif.admission.account import Account, add_amounts
from wattif.admission.books import Books
from wattif.admission.order import Order
from wattif.admission.quota import Quota, over_ceiling

SHOWN_GROUPS = 5


def request_nodes(books: Books, order: Order, quota: Quota, now: float) -> None:
    buckets = [bucket for bucket in books.line.buckets() if bucket.account.queue.request_nodes]
    shown: Counter[Hashable] = Counter()
    asked: dict[Account, dict[str, int]] = {}
    for group in order.ordered(buckets, now, SHOWN_GROUPS):
        bucket = group.bucket
        if bucket is None or books.accounts.block(bucket.account, now) is not None:
            continue
        demand = bucket.demand
        ceilings = [each for each in bucket.account.chain if each.queue.capability]
        if any(over_ceiling(each, demand.quota, asked.get(each)) for each in ceilings):
            continue
        possible = books.room.could_ever_fit(demand)
        if possible and shown[True] == SHOWN_GROUPS:
            return
        # Groups that need a kind of node that isn't there, and may never be, must not crowd out the others.
        kind = possible or (demand.pods[0].requests, demand.pods[0].shape.node_requirements, len(demand.pods))
        if shown[kind] == SHOWN_GROUPS or quota.excess(group, bucket, now):
            continue
        shown[kind] += 1
        for each in ceilings if possible else ():
            add_amounts(asked.setdefault(each, {}), demand.quota)
        for member in group.batch:
            if not member.ungated:
                member.ungated = True
                books.note_waiting(member)
