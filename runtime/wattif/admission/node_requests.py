"""Node autoscalers ignore gated pods, so the first few groups that lack only room lose their gate."""

from collections import Counter
from collections.abc import Hashable

from wattif.admission.account import Account
from wattif.admission.books import Books
from wattif.admission.group import Group
from wattif.admission.holding import SetAside
from wattif.admission.order import Order
from wattif.admission.quota import Quota, over_ceiling
from wattif.api.resources import add_amounts
from wattif.errors import PluginError

MIN_SHOWN, MAX_SHOWN = 5, 64
"""One group is shown for each node, within these bounds, so that a large cluster grows in proportion."""


def request_nodes(books: Books, order: Order, quota: Quota, set_aside: SetAside, now: float) -> None:
    buckets = [bucket for bucket in books.line.buckets() if bucket.account.queue.request_nodes]
    limit = min(MAX_SHOWN, max(MIN_SHOWN, len(books.cluster.nodes)))
    shown: Counter[Hashable] = Counter()
    asked: dict[Account, dict[str, int]] = {}
    for group in order.ordered(buckets, now, limit):
        bucket = group.bucket
        if bucket is None or books.accounts.block(bucket.account, now) is not None:
            continue
        demand = bucket.demand
        ceilings = [each for each in bucket.account.chain if each.queue.capability]
        if any(over_ceiling(each, demand.quota, asked.get(each)) for each in ceilings):
            continue
        try:
            possible = books.room.could_ever_fit(demand)
        except PluginError as error:
            set_aside(group, error, now)
            continue
        if possible and shown[True] == limit:
            return
        # Groups that need a kind of node that isn't there, and may never be, must not crowd out the others.
        kind = possible or (demand.pods[0].requests, demand.pods[0].shape.node_requirements, len(demand.pods))
        if shown[kind] == limit or quota.excess(group, bucket, now):
            continue
        shown[kind] += 1
        for each in ceilings if possible else ():
            add_amounts(asked.setdefault(each, {}), demand.quota)
        _ungate(books, group)


def _ungate(books: Books, group: Group) -> None:
    for member in group.batch:
        if not member.ungated:
            member.ungated = True
            books.note_waiting(member)
