"""One cycle of admission: order the waiting groups, check them, place them, and hold room for some."""

import math

from wattif.admission.books import Books
from wattif.admission.circles import note_setback
from wattif.admission.eviction_search import EvictionSearch
from wattif.admission.group import Group
from wattif.admission.holding import Holding
from wattif.admission.lifecycle import Lifecycle
from wattif.admission.line import Bucket, Demand
from wattif.admission.node_requests import request_nodes
from wattif.admission.order import Order
from wattif.admission.prospects import Prospects
from wattif.admission.quota import Quota, over_ceiling
from wattif.admission.rights import may_displace
from wattif.errors import PluginError

BACKFILL_DEPTH = 32
"""How many groups of each bucket are looked at for one that is short enough."""
RECOVERY_POLL_SECONDS = 60


class Cycle:
    def __init__(self, books: Books, order: Order, lifecycle: Lifecycle, requests_nodes: bool) -> None:
        self.wake_at = math.inf
        self._books = books
        self._room = books.room
        self._line = books.line
        self._order = order
        self._lifecycle = lifecycle
        self._prospects = Prospects(books)
        self._quota = Quota(books, order)
        self._holding = Holding(books, order, self._set_aside)
        self._requests_nodes = requests_nodes
        self._seen = (-1, -1)
        self._claimed: set[Group] = set()
        """Those that have evicted in this cycle. Each may once, so that a cycle always ends."""
        self._start_over = self._attracts = False

    def run(self, now: float, floor: float) -> None:
        books, cluster, line = self._books, self._books.cluster, self._line
        if self._seen != (cluster.changes.position, cluster.context):
            self._prospects.generation += 1
            if self._seen[1] != cluster.context:
                books.accounts.forget_shares()
        elif not line.changed and now < self.wake_at:
            return
        self.wake_at = math.inf
        self._claimed.clear()
        if line.demands or books.short or books.holders:
            while not self._steps(now, floor):
                pass
            if self._requests_nodes and self.wake_at > now:  # Groups below `floor` may yet fit.
                request_nodes(books, self._order, self._quota, self._set_aside, now)
        line.changed = False
        self._seen = cluster.changes.position, cluster.context

    def _steps(self, now: float, floor: float) -> bool:
        """False if it must start over, because something has changed for groups that it had passed."""
        books, prospects = self._books, self._prospects
        if books.short or books.holders:
            self._serve_first(now)
        self._start_over = self._attracts = False
        buckets = prospects.buckets()
        # 1. Order by effective priority, then by decayed share over weight, then by age.
        for bucket in self._order.turns(buckets, prospects.remain_for, now) if buckets else ():
            if floor > -math.inf and all(pod.priority < floor for pod in bucket.demand.pods):
                prospects.generation += 1
                self._wake(now)
                return True
            # 2. Check the queue's state, window and quota, and ask the check plugins.
            if self._passes(bucket.head, bucket, now):
                # 3. Place the whole group, evicting only where that provably makes it fit.
                try:
                    self._place(bucket, now)
                except PluginError as error:
                    self._set_aside(bucket.head, error, now)
            if self._start_over:
                return False
        if self._attracts:
            prospects.generation += 1
            return False
        # 4. Hold room for a group that has waited too long, and let short ones use it meanwhile.
        if self._line.demands:
            self._wake(self._holding.extend(now))
            if books.holders and self._line.estimated:
                self._backfill(now)
        return not self._start_over

    def _wake(self, at: float) -> None:
        if at < self.wake_at:
            self.wake_at = at

    def _set_aside(self, group: Group, error: PluginError, now: float) -> None:
        self._lifecycle.set_aside(group, self._order.after_error(error, now), now)

    def _serve_first(self, now: float) -> None:
        """Replacements of lost members, and groups whose victims have left, go ahead of the line."""
        books = self._books
        before = books.cluster.changes.position
        for group in list(books.short):
            if group.batch:
                self._start_on_kept(group, group.kept_quota or {}, [pod.uid for pod, _ in group.lost], now)
        for group in list(books.holders):
            hold = group.hold
            if hold is None or not hold.claim:
                continue
            usable = books.accounts.block(group.account, now) is None
            if usable and self._start_on_kept(group, hold.claim, group.held, now):
                continue
            pods = (pod for node in hold.nodes for pod in books.cluster.pods_on(node))
            if not (usable and any(map(books.is_leaving, pods))):
                books.drop_hold(group)
                self._lifecycle.settle(group, now)
        self._holding.review(now)
        self._prospects.generation += books.cluster.changes.position != before

    def _start_on_kept(self, group: Group, quota: dict[str, int], held: list[str], now: float) -> bool:
        demand = self._line.demand_of(group)
        more = {name: max(0, amount - quota.get(name, 0)) for name, amount in demand.quota.items()}
        if any(over_ceiling(each, more) for each in group.account.chain):
            return False
        starving = [each for each in self._books.holders if each.hold and not each.hold.claim]
        try:
            return self._try_to_admit(group, demand, held, starving, now)
        except PluginError as error:
            self._set_aside(group, error, now)
            return False

    # Step 2

    def _passes(self, group: Group, bucket: Bucket, now: float) -> bool:
        if bucket.account.limited:
            if (block := self._books.accounts.block(bucket.account, now)) is not None:
                self._wake(block.until)
                return False
            if self._quota.excess(group, bucket, now) is not None:
                return False
        held = group.hold is not None
        if not self._order.has_checks or self._lifecycle.passes_checks(group, now):
            return True
        self._start_over |= held
        self._prospects.generation += held
        return False

    # Step 3

    def _place(self, bucket: Bucket, now: float) -> None:
        prospects, group, demand = self._prospects, bucket.head, bucket.demand
        yielding = []
        if demand in prospects.may_use_held or bucket in prospects.may_evict:
            yielding = [each for each in self._books.holders if self._yields(each, bucket, now)]
        worth_trying = group.hold or yielding or demand.unfit_in != prospects.generation
        if not (worth_trying and self._try_to_admit(group, demand, group.held, yielding, now)):
            demand.unfit_in = prospects.generation
            if bucket in prospects.may_evict:
                self._evict_for(bucket, yielding, now)

    def _yields(self, holder: Group, bucket: Bucket, now: float) -> bool:
        """Held room is kept from smaller groups, not from an equal that is ahead or one that could evict."""
        if holder is bucket.head:
            return False
        if bucket in self._prospects.may_evict and may_displace(bucket, holder, now):
            return True
        return (
            holder.bucket is not None
            and bucket.demand.covers(holder.bucket.demand)
            and self._order.key_of(bucket.head, now) < self._order.key_of(holder, now)
        )

    def _try_to_admit(
        self, group: Group, demand: Demand, released: list[str], yielding: list[Group], now: float
    ) -> bool:
        """Admits the batch if it fits without the holds in `released` or, failing that, `yielding`'s too."""
        nodes = self._room.place(group.batch, demand, released)
        if nodes is None and group.hold is not None and len(group.batch) > 1:
            nodes = self._room.place_as_held(group.batch, demand)
        if nodes is None and yielding:
            released = released + [uid for holder in yielding for uid in holder.held]
            if (nodes := self._room.place(group.batch, demand, released)) is not None:
                self._displace(yielding, group, nodes, now)
        if nodes is not None:
            self._admit(group, nodes, now)
        return nodes is not None

    def _admit(self, group: Group, nodes: list[str], now: float) -> None:
        books = self._books
        if group.hold is not None or group.lost:
            books.drop_hold(group)
            books.drop_kept(group)
            self._room_came_free()
        if not (group.planned or group.bound):
            group.admitted_at = now
        for member, node in zip(group.batch, nodes, strict=True):
            books.admit(member, node, now)
        books.dirty[group] = None
        self._lifecycle.settle_changed(now)
        self._attracts |= self._line.constrained > 0  # A pod may have waited to be near it, or to spread.
        self._start_over |= group.bucket is not None  # It has more members, and is back in line.
        if not self._start_over:
            self._prospects.narrow()

    def _evict_for(self, bucket: Bucket, yielding: list[Group], now: float) -> None:
        books, group = self._books, bucket.head
        found = None
        if group not in self._claimed and self._room.could_ever_fit(bucket.demand):
            released = [uid for each in (group, *yielding) for uid in each.held]
            found = EvictionSearch(books, bucket, now).run(released)
        if found is None:
            if bucket.account.reaches(bucket.account.penalty(now) - 0.5, now) < math.inf:
                self._wake(now + RECOVERY_POLL_SECONDS)  # It may yet outrank someone.
            return
        nodes, victims = found
        for victim in victims:
            victim.evict(books, group, now)
        self._displace(yielding, group, nodes, now)
        books.drop_hold(group)
        books.claim(group, nodes, now)
        self._claimed.add(group)
        self._line.remove(group)
        self._lifecycle.settle_changed(now)
        self._room_came_free()

    def _displace(self, holders: list[Group], winner: Group, nodes: list[str], now: float) -> None:
        for holder in holders:
            if holder.hold is not None and not holder.hold.nodes.isdisjoint(nodes):
                if (
                    holder.hold.claim
                    and holder.priority >= winner.priority
                    and self._books.accounts.any_deserved
                ):
                    note_setback(holder, holder.hold.members, now)
                self._books.drop_hold(holder)
                self._books.dirty[holder] = None
                self._room_came_free()

    def _room_came_free(self) -> None:
        self._start_over = True
        self._prospects.generation += 1

    # Step 4

    def _backfill(self, now: float) -> None:
        """Lets a group use held room if, by its own estimate, it ends before that room is all free anyway."""
        room, nowhere = self._room, self._room.every_row(0)
        demands = [demand for demand in self._line.demands.values() if room.might_fit(demand, nowhere)]
        free_at = self._holding.free_times(now) if demands else {}
        if not free_at:
            return
        longest = max(free_at.values()) - now
        buckets = [bucket for demand in demands for bucket in demand.buckets.values()]
        short = self._order.ordered(buckets, now, BACKFILL_DEPTH, longest)
        for group in short:
            bucket, end = group.bucket, now + (group.expected_seconds or 0)
            if bucket is None or group.hold or not room.might_fit(bucket.demand, nowhere):
                continue
            if self._passes(group, bucket, now):
                released = [uid for holder, at in free_at.items() if end <= at for uid in holder.held]
                try:
                    self._try_to_admit(group, bucket.demand, released, [], now)
                except PluginError as error:
                    self._set_aside(group, error, now)
