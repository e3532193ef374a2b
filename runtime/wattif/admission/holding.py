"""Holds room for groups that have waited too long, on the nodes that should be free soonest."""

import math
from collections.abc import Callable

from wattif.admission.books import Books
from wattif.admission.forecast import Forecast
from wattif.admission.group import Group, Hold
from wattif.admission.line import Bucket
from wattif.admission.order import Order
from wattif.admission.quota import over_ceiling
from wattif.admission.room import Placed
from wattif.errors import PluginError

MAX_HOLDS = 4
FIRST_REVIEW_SECONDS = 1800
RETRY_SECONDS = 60

SetAside = Callable[[Group, PluginError, float], None]
"""Takes a group about which a plugin has raised out of the line."""


class Holding:
    def __init__(self, books: Books, order: Order, set_aside: SetAside) -> None:
        self._books = books
        self._order = order
        self._set_aside = set_aside
        self._forecast = Forecast(books)
        self._epoch = self._times_of = -1
        self._known_times = math.inf, -math.inf

    def review(self, now: float) -> None:
        """Drops holds that may no longer be used, and moves those that have lasted long to better nodes."""
        books = self._books
        nodes_changed, self._epoch = self._epoch != books.cluster.epoch, books.cluster.epoch
        for group in list(books.holders):
            hold, bucket = group.hold, group.bucket
            if hold is None or hold.claim:
                continue
            if not (nodes_changed or hold.review_at <= now or group.account.limited):
                continue
            stale = nodes_changed or hold.review_at <= now
            try:
                if not (bucket and self._admissible(bucket, now)) or (stale and not self._hold(group, now)):
                    books.drop_hold(group)
            except PluginError as error:
                self._set_aside(group, error, now)

    def extend(self, now: float) -> float:
        """Gives the first starving group a hold, and says when to look again.

        Held room stands idle, so another group gets one only after the last has itself waited too long.
        """
        wake_at, next_at = self._times()
        if now < next_at:
            return min(wake_at, next_at)
        starving = []
        for bucket in self._books.line.buckets():
            head = bucket.entries[0][-1]
            if (due := head.starves_at) > now:
                wake_at = min(wake_at, due)
            elif head.hold is None and bucket.demand.hold_after <= now:
                starving.append(bucket)
        return self.extend(now) if starving and self._hold_first(starving, now) else wake_at

    def _hold_first(self, starving: list[Bucket], now: float) -> bool:
        for bucket in self._order.turns(starving, lambda bucket: bucket.demand.hold_after <= now, now):
            try:
                if not self._admissible(bucket, now) or not self._books.room.could_ever_fit(bucket.demand):
                    continue
                if self._among_equals(bucket):
                    break
                if self._hold(bucket.head, now):
                    return True
                bucket.demand.hold_after = now + RETRY_SECONDS
            except PluginError as error:
                self._set_aside(bucket.head, error, now)
        return False

    def _times(self) -> tuple[float, float]:
        """The next review, and the time from which there may be another hold."""
        if self._times_of != self._books.holds_version:
            self._times_of = self._books.holds_version
            holds = [(each, each.hold) for each in self._books.holders if each.hold and not each.hold.claim]
            ripe = [hold.since + group.account.queue.hold_room_after_seconds for group, hold in holds]
            self._known_times = (
                min((hold.review_at for _, hold in holds), default=math.inf),
                math.inf if len(holds) >= MAX_HOLDS else max(ripe, default=-math.inf),
            )
        return self._known_times

    def free_times(self, now: float) -> dict[Group, float]:
        """When each starving group's room will all be free, where owners' estimates say."""
        times = {}
        for group in self._books.holders:
            if group.hold and not group.hold.claim and (at := self._forecast.free_at(group.hold, now)):
                times[group] = at
        return times

    def _admissible(self, bucket: Bucket, now: float) -> bool:
        account = bucket.account
        return not account.limited or (
            self._books.accounts.block(account, now) is None
            and not any(over_ceiling(each, bucket.demand.quota) for each in account.chain)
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
        books = self._books
        own = {member.pod.uid for member in group.batch}
        taken = {node for uid, (_, node) in books.cluster.holds.items() if uid not in own}
        nodes = self._forecast.plan([member.pod for member in group.batch], taken, now)
        if nodes is None:
            return False
        since = group.hold.since if group.hold else now
        review_at = now + max(FIRST_REVIEW_SECONDS, now - since)
        books.hold(group, Hold(group.batch, since, None, review_at), nodes)
        return True
