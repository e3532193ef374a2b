"""One cycle of admission: order the waiting groups, check them, place them, and hold room for some."""

import math
from collections import Counter
from collections.abc import Hashable

from wattif.admission.account import Account, add_amounts
from wattif.admission.accounts import ever_within_ceilings, over_ceiling
from wattif.admission.books import Books
from wattif.admission.group import Group
from wattif.admission.holding import Holding
from wattif.admission.lifecycle import Lifecycle
from wattif.admission.line import Bucket, Demand
from wattif.admission.order import Order
from wattif.admission.room import Placed
from wattif.admission.victims import Search, entitled, may_displace
from wattif.tables import Ints

BACKFILL_DEPTH = 32
"""How many groups of each bucket are looked at for one that is short enough."""
RECHECKED_DEMANDS = 16
SHOWN_TO_AUTOSCALER = 5
RECOVERY_POLL_SECONDS = 60


class Cycle:
    def __init__(self, books: Books, order: Order, lifecycle: Lifecycle, request_nodes: bool) -> None:
        self.wake_at = math.inf
        self._books = books
        self._room = books.room
        self._line = books.line
        self._order = order
        self._lifecycle = lifecycle
        self._holding = Holding(books, order)
        self._request_nodes = request_nodes
        self._seen = (-1, -1)
        self._generation = 0
        """Grows whenever room may have come free."""
        self._may_evict: set[Bucket] = set()
        self._may_use_held: set[Demand] = set()
        self._hopeful: list[Demand] = []
        self._masks: dict[Demand, Ints] = {}
        self._masks_of = (-1, -1)
        self._claimed: set[Group] = set()
        self._again = self._attracted = False

    def run(self, now: float) -> None:
        books, cluster = self._books, self._books.cluster
        if self._seen != (cluster.changes.position, cluster.context):
            self._generation += 1
        elif not self._line.changed and now < self.wake_at:
            return
        self.wake_at = math.inf
        self._claimed.clear()
        self._again = bool(self._line.demands or books.short or books.holders)
        while self._again:
            self._again = False
            if books.short or books.holders:
                self._serve_first(now)
            buckets = self._candidates()
            # 1. Order by effective priority, then by decayed share over weight, then by age.
            for bucket in self._order.turns(buckets, self._worth_a_turn, now) if buckets else ():
                # 2. Check the queue's state, window and quota, and the check plugins.
                if self._passes(bucket.head, bucket, now):
                    # 3. Place the whole group, evicting only where that provably makes it fit.
                    self._place(bucket, now)
                if self._again:  # Room has come free, for which those already passed over come first.
                    break
            if self._attracted:
                self._attracted, self._again = False, True
                self._generation += 1
            # 4. Hold room for a group that has waited too long, and let short ones use it meanwhile.
            if self._line.demands and not self._again:
                self._wake(self._holding.extend(now))
                if books.holders:
                    self._backfill(now)
        if self._request_nodes and self._line.demands:
            self._show_to_autoscaler(now)
        self._line.changed = False
        self._seen = cluster.changes.position, cluster.context

    def _wake(self, at: float) -> None:
        if at < self.wake_at:
            self.wake_at = at

    def _serve_first(self, now: float) -> None:
        """Replacements of lost members, and groups whose victims have left, go ahead of the line."""
        books = self._books
        before = books.cluster.changes.position
        for group in list(books.short):
            if group.batch:
                self._start_with(group, group.kept_quota, [pod.uid for pod, _ in group.lost], now)
        for group in list(books.holders):
            hold = group.hold
            if hold is None or not hold.claim:
                continue
            usable = books.accounts.block(group.account, now) is None
            if usable and self._start_with(group, hold.claim, _held(group), now):
                continue
            pods = (pod for node in hold.nodes for pod in books.cluster.pods_on(node))
            if not (usable and any(map(books.is_leaving, pods))):
                books.drop_hold(group)
                self._lifecycle.settle(group, now)
        self._holding.review(now)
        self._generation += books.cluster.changes.position != before

    def _start_with(self, group: Group, kept: dict[str, int] | None, released: list[str], now: float) -> bool:
        demand = self._line.demand_of(group)
        wanted = dict(demand.quota)
        add_amounts(wanted, kept or {}, -1)
        wanted = {resource: amount for resource, amount in wanted.items() if amount > 0}
        if any(over_ceiling(each, wanted) for each in group.account.chain):
            return False
        starving = [each for each in self._books.holders if each.hold and not each.hold.claim]
        nodes, displaced = self._find_room(group, demand, released, starving)
        if nodes is not None:
            self._admit(group, nodes, displaced, now)
        return nodes is not None

    # Step 1

    def _candidates(self) -> list[Bucket]:
        """The buckets that have any chance. Most cycles end here, after a little arithmetic."""
        books, generation, might_fit = self._books, self._generation, self._room.might_fit
        everywhere = self._room.every_row(1)
        self._may_evict = self._find_evictors()
        self._may_use_held.clear()
        self._hopeful.clear()
        if self._masks_of != (books.holds_version, books.cluster.epoch) or not books.holders:
            self._masks_of = books.holds_version, books.cluster.epoch
            self._masks.clear()
        buckets: list[Bucket] = []
        for demand in self._line.demands.values():
            held = everywhere
            if books.holders:
                held = self._masks[demand] if demand in self._masks else self._held_against(demand)
            if (demand.unfit_in != generation or held is not everywhere) and might_fit(demand, held):
                if held is not everywhere:
                    self._may_use_held.add(demand)
                self._hopeful.append(demand)
                buckets += demand.buckets.values()
                continue
            demand.unfit_in = generation
            if self._may_evict:
                buckets += [bucket for bucket in demand.buckets.values() if bucket in self._may_evict]
        return buckets

    def _held_against(self, demand: Demand) -> Ints:
        """1 for each row, but 0 where room is held for a group that is no larger than the demand."""
        held, rows = self._room.every_row(1), self._books.cluster.rows
        for holder in self._books.holders:
            if holder.hold and holder.bucket and demand.covers(holder.bucket.demand):
                held = held.copy()
                held[[rows[node] for node in holder.hold.nodes if node in rows]] = 0
        self._masks[demand] = held
        return held

    def _find_evictors(self) -> set[Bucket]:
        books = self._books
        lowest = min(books.priorities, default=math.inf)
        for shape in books.cluster.index(Placed).plain_shapes:
            lowest = min(lowest, shape.priority)
        for holder in books.holders:
            lowest = min(lowest, holder.priority)
        if not books.accounts.any_deserved and max(self._line.priorities, default=lowest) <= lowest:
            return set()
        buckets = (bucket for bucket in self._line.buckets() if bucket.preempts)
        return {bucket for bucket in buckets if bucket.priority > lowest or entitled(bucket)}

    def _worth_a_turn(self, bucket: Bucket) -> bool:
        demand = bucket.demand
        return (
            demand.unfit_in != self._generation or demand in self._may_use_held or bucket in self._may_evict
        )

    # Step 2

    def _passes(self, group: Group, bucket: Bucket, now: float) -> bool:
        if bucket.account.limited:
            if (block := self._books.accounts.block(bucket.account, now)) is not None:
                self._wake(block[2])
                return False
            if self.over_quota(group, bucket, now) is not None:
                return False
        if not self._order.has_checks or self._lifecycle.passes_checks(group, now):
            return True
        self._again = True  # Its hold, if it had one, has ended.
        self._generation += 1
        return False

    def over_quota(
        self, group: Group, bucket: Bucket, now: float
    ) -> tuple[Account, str, Group | None] | None:
        """The queue and resource whose capability is in the way, and for whom it is kept, if anyone."""
        for ceiling in bucket.account.chain:
            if ceiling.queue.capability:
                if resource := over_ceiling(ceiling, bucket.demand.quota):
                    return ceiling, resource, None
                first = self._starving_under(ceiling, group, bucket.demand, now)
                if first and (resource := over_ceiling(ceiling, bucket.demand.quota, first.demand.quota)):
                    return ceiling, resource, first.head
        return None

    def _starving_under(self, ceiling: Account, group: Group, demand: Demand, now: float) -> Bucket | None:
        """A larger group ahead of `group` that has waited too long. Quota, like room, is kept for it."""
        larger = [
            bucket
            for other in self._line.demands.values()
            if not demand.covers(other)
            for bucket in other.buckets.values()
            if ceiling in bucket.account.chain
            and bucket.head.starves_at <= now
            and ever_within_ceilings(bucket.account, other.quota)
            and self._books.accounts.block(bucket.account, now) is None
            and self._room.could_ever_fit(other)
            and (bucket.head.hold is not None or over_ceiling(ceiling, other.quota))
        ]
        if not larger:
            return None
        first = self._order.ordered(larger, now, 1)[0]
        ahead = first.hold is not None or self._order.key_of(first, now) < self._order.key_of(group, now)
        return first.bucket if ahead and first.priority >= group.priority else None

    # Step 3

    def _place(self, bucket: Bucket, now: float) -> None:
        books, group, demand = self._books, bucket.head, bucket.demand
        yielding = []
        if demand in self._may_use_held or bucket in self._may_evict:
            yielding = [
                each for each in books.holders if each is not group and self._yields(each, bucket, now)
            ]
        if group.hold or yielding or demand.unfit_in != self._generation:
            nodes, displaced = self._find_room(group, demand, _held(group), yielding)
            if nodes is not None:
                self._admit(group, nodes, displaced, now)
                return
        demand.unfit_in = self._generation
        if bucket in self._may_evict:
            self._evict_for(bucket, yielding, now)

    def _yields(self, holder: Group, bucket: Bucket, now: float) -> bool:
        """Held room is kept from smaller groups, not from an equal that is ahead or one that could evict."""
        if bucket in self._may_evict and may_displace(bucket, holder, now):
            return True
        return (
            holder.bucket is not None
            and bucket.demand.covers(holder.bucket.demand)
            and self._order.key_of(bucket.head, now) < self._order.key_of(holder, now)
        )

    def _find_room(
        self, group: Group, demand: Demand, released: list[str], yielding: list[Group]
    ) -> tuple[list[str] | None, list[Group]]:
        """Nodes for the group's batch, and the holders whose room that takes."""
        nodes = self._room.place(group.batch, demand, released)
        if nodes is None and group.hold is not None and len(group.batch) > 1:
            nodes = self._room.place_as_held(group.batch, demand)
        if nodes is not None or not yielding:
            return nodes, []
        released = released + [uid for holder in yielding for uid in _held(holder)]
        return self._room.place(group.batch, demand, released), yielding

    def _evict_for(self, bucket: Bucket, yielding: list[Group], now: float) -> None:
        books, group = self._books, bucket.head
        found = None
        if group not in self._claimed and self._room.could_ever_fit(bucket.demand):
            found = Search(books, bucket, now).run(
                [uid for each in (group, *yielding) for uid in _held(each)]
            )
        if found is None:
            if bucket.account.reaches(bucket.account.penalty(now) - 0.5, now) < math.inf:
                self._wake(now + RECOVERY_POLL_SECONDS)  # It may yet outrank someone.
            return
        nodes, victims = found
        for victim in victims:
            if victim.leaving:
                continue
            message = (
                f"preempted by {group.title}, which has a higher priority"
                if victim.outranked
                else f"reclaimed for {group.title}, as queue {group.account.name} is below what it deserves"
            )
            if victim.group is None:
                books.evict([pod for pod, _ in victim.pods], victim.cause, message, now)
            else:
                books.evict_group(victim.group, victim.cause, message, now)
        self._displace(yielding, nodes)
        books.drop_hold(group)
        books.claim(group, nodes, now)
        self._claimed.add(group)
        self._line.remove(group)
        self._lifecycle.settle_changed(now)
        self._again = True

    def _displace(self, holders: list[Group], nodes: list[str]) -> None:
        for holder in holders:
            if holder.hold is not None and not holder.hold.nodes.isdisjoint(nodes):
                self._books.drop_hold(holder)
                self._books.dirty[holder] = None

    def _admit(self, group: Group, nodes: list[str], displaced: list[Group], now: float) -> None:
        books = self._books
        frees_room = group.hold is not None or bool(displaced) or bool(group.lost)
        if frees_room:
            self._displace(displaced, nodes)
            books.drop_hold(group)
            books.drop_kept(group)
        if not (group.planned or group.bound):
            group.admitted_at = now
        for member, node in zip(group.batch, nodes, strict=True):
            books.admit(member, node, now)
        books.dirty[group] = None
        self._lifecycle.settle_changed(now)
        # Placing a pod can also let in one that must be near it, or spread from it.
        self._attracted |= self._line.constrained > 0
        if frees_room or group.bucket is not None:
            self._again = True
            self._generation += frees_room
        else:
            self._note_unfit()

    def _note_unfit(self) -> None:
        """Spares the buckets that no longer have a chance from being sorted for their turn."""
        everywhere = self._room.every_row(1)
        for demand in self._hopeful if len(self._hopeful) <= RECHECKED_DEMANDS else ():
            if demand.buckets and not self._room.might_fit(demand, self._masks.get(demand, everywhere)):
                demand.unfit_in = self._generation
                self._may_use_held.discard(demand)

    # Step 4

    def _backfill(self, now: float) -> None:
        """Lets a group use held room if, by its own estimate, it ends before that room is all free anyway."""
        holds = [(each, each.hold.free_at) for each in self._books.holders if each.hold and each.hold.free_at]
        if not holds:
            return
        nowhere = self._room.every_row(0)
        latest = max(free_at for _, free_at in holds)
        demands = (demand for demand in self._line.demands.values() if self._room.might_fit(demand, nowhere))
        buckets = [bucket for demand in demands for bucket in demand.buckets.values()]
        for group in self._order.ordered(buckets, now, BACKFILL_DEPTH):
            bucket = group.bucket
            end = math.inf if group.expected_seconds is None else now + group.expected_seconds
            if (
                bucket is None
                or end > latest
                or group.hold
                or not self._room.might_fit(bucket.demand, nowhere)
            ):
                continue
            released = [uid for holder, free_at in holds if end <= free_at for uid in _held(holder)]
            if self._passes(group, bucket, now) and (
                nodes := self._room.place(group.batch, bucket.demand, released)
            ):
                self._admit(group, nodes, [], now)

    def _show_to_autoscaler(self, now: float) -> None:
        """Autoscalers ignore gated pods, so the first few groups that lack only room lose their gate."""
        books = self._books
        buckets = [bucket for bucket in self._line.buckets() if bucket.account.queue.request_nodes]
        shown: Counter[Hashable] = Counter()
        asked: dict[Account, dict[str, int]] = {}
        for group in self._order.ordered(buckets, now, SHOWN_TO_AUTOSCALER):
            bucket = group.bucket
            if bucket is None or books.accounts.block(bucket.account, now) is not None:
                continue
            ceilings = [each for each in bucket.account.chain if each.queue.capability]
            if any(over_ceiling(each, bucket.demand.quota, asked.get(each)) for each in ceilings):
                continue
            possible = self._room.could_ever_fit(bucket.demand)
            # Groups that need a kind of node that isn't there, and may never be, must not crowd out others.
            pod = bucket.demand.pods[0]
            kind = possible or (pod.requests, pod.shape.node_requirements, len(group.batch))
            if shown[True] == SHOWN_TO_AUTOSCALER and possible:
                return
            if shown[kind] == SHOWN_TO_AUTOSCALER or self.over_quota(group, bucket, now):
                continue
            shown[kind] += 1
            for each in ceilings if possible else ():
                add_amounts(asked.setdefault(each, {}), bucket.demand.quota)
            for member in group.batch:
                if not member.ungated:
                    member.ungated = True
                    books.note_waiting(member)


def _held(group: Group) -> list[str]:
    return [member.pod.uid for member in group.hold.members] if group.hold else []
