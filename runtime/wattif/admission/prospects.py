"""Which buckets have any chance in this cycle. Most cycles end here, after a little arithmetic."""

import math

from wattif.admission.books import Books
from wattif.admission.line import Bucket, Demand
from wattif.admission.rights import entitled
from wattif.admission.room import Placed
from wattif.cache.tables import Ints

RECHECKED_DEMANDS = 16


class Prospects:
    def __init__(self, books: Books) -> None:
        self.generation = 0
        """Grows whenever room may have come free, which gives every demand a new chance."""
        self.may_evict: set[Bucket] = set()
        self.may_use_held: set[Demand] = set()
        self._books = books
        self._room = books.room
        self._hopeful: list[Demand] = []
        self._masks: dict[Demand, Ints] = {}
        self._masks_of = (-1, -1)
        self._narrow_lazily = False

    def buckets(self) -> list[Bucket]:
        books, generation, might_fit = self._books, self.generation, self._room.might_fit
        masks, everywhere = self._masks, self._room.every_row(1)
        self.may_evict = self._evictors()
        self.may_use_held.clear()
        self._hopeful.clear()
        self._narrow_lazily = False
        if self._masks_of != (books.holds_version, books.cluster.epoch) or not books.holders:
            self._masks_of = books.holds_version, books.cluster.epoch
            masks.clear()
        buckets: list[Bucket] = []
        for demand in books.line.demands.values():
            held = everywhere
            if books.holders:
                held = masks[demand] if demand in masks else self._held_against(demand)
            if (demand.unfit_in != generation or held is not everywhere) and might_fit(demand, held):
                if held is not everywhere:
                    self.may_use_held.add(demand)
                self._hopeful.append(demand)
                buckets += demand.buckets.values()
                continue
            demand.unfit_in = generation
            if self.may_evict:
                buckets += [bucket for bucket in demand.buckets.values() if bucket in self.may_evict]
        return buckets

    def remain_for(self, bucket: Bucket) -> bool:
        demand = bucket.demand
        if self._narrow_lazily:
            self._recheck(demand)
        return demand.unfit_in != self.generation or demand in self.may_use_held or bucket in self.may_evict

    def narrow(self) -> None:
        """After an admission, spares the buckets that have lost their chance from being sorted."""
        self._narrow_lazily = len(self._hopeful) > RECHECKED_DEMANDS
        for demand in () if self._narrow_lazily else self._hopeful:
            self._recheck(demand)

    def _recheck(self, demand: Demand) -> None:
        if demand.buckets and demand.unfit_in != self.generation:
            held = self._masks[demand] if demand in self._masks else self._room.every_row(1)
            if not self._room.might_fit(demand, held):
                demand.unfit_in = self.generation
                self.may_use_held.discard(demand)

    def _held_against(self, demand: Demand) -> Ints:
        """1 for each row, but 0 where room is held for a group that is no larger than the demand."""
        holders = (each for each in self._books.holders if each.bucket and demand.covers(each.bucket.demand))
        uids = [uid for holder in holders for uid in holder.held]
        held = self._masks[demand] = self._room.held_but(uids) if uids else self._room.every_row(1)
        return held

    def _evictors(self) -> set[Bucket]:
        books, lowest = self._books, math.inf
        for priority in books.priorities:
            lowest = priority if priority < lowest else lowest
        for shape in books.cluster.index(Placed).plain_shapes:
            lowest = min(lowest, shape.priority)
        if len(books.line.priorities) > 1:
            lowest = min([lowest, *(holder.priority for holder in books.holders)])
        if not books.accounts.any_deserved and max(books.line.priorities, default=lowest) <= lowest:
            return set()
        buckets = (bucket for bucket in books.line.buckets() if bucket.preempts)
        return {bucket for bucket in buckets if bucket.priority > lowest or entitled(bucket)}
