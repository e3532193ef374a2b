"""Backfill: a short workload may use held room if it should end before that room is all free anyway.

Both times must rest on owners' estimates. Where either would be a guess, the room stays idle.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from wattif.admission.cache.reservations import Reservations
from wattif.admission.pending.order import PendingOrder
from wattif.admission.pending.queue import PendingEntry, PendingQueue
from wattif.admission.placement.capacity import Capacity
from wattif.admission.reservation.forecast import RoomForecast

DEPTH = 32
"""How many workloads of each subqueue are looked at for one that is short enough."""


@dataclass(eq=False)
class Backfill:
    capacity: Capacity
    reservations: Reservations
    pending: PendingQueue
    order: PendingOrder
    forecast: RoomForecast

    def candidates(self, now: float) -> Iterator[tuple[PendingEntry, list[str]]]:
        """Each workload to try, in order, with the UIDs of the pods whose held room it may use."""
        might_fit, none_held = self.capacity.might_fit, self.capacity.none_held()
        classes = [
            each for each in self.pending.equivalence_classes.values() if might_fit(each.gang, none_held)
        ]
        starving = self.reservations.of_starving() if classes else {}
        free_at = {
            holder: at for holder, each in starving.items() if (at := self.forecast.free_at(each, now))
        }
        if not free_at:
            return
        subqueues = [subqueue for each in classes for subqueue in each.subqueues.values()]
        for workload in self.order.sorted(subqueues, now, DEPTH, max(free_at.values()) - now):
            entry, end = self.pending.entries.get(workload), now + (workload.expected_seconds or 0)
            if entry and not workload.reservation and might_fit(entry.subqueue.gang, none_held):
                yield entry, [uid for holder, at in free_at.items() if end <= at for uid in holder.held_uids]
