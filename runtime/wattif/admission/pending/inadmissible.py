"""Which pending workloads need not be tried. Most cycles end here, after a little arithmetic.

An equivalence class that did not fit is inadmissible until room may have come free. It still gets a turn
while it could take room that is held for another workload, or could evict someone.
"""

import math
from dataclasses import dataclass, field

from wattif.admission.cache.placed_shapes import PlacedShapes
from wattif.admission.cache.reservations import Reservations
from wattif.admission.cache.workloads import WorkloadCache
from wattif.admission.pending.queue import EquivalenceClass, PendingQueue, Subqueue
from wattif.admission.placement.capacity import Capacity, HeldMask
from wattif.admission.preemption.policy import may_reclaim
from wattif.admission.queues.tree import QueueTree
from wattif.cache.cluster import Cluster

MAX_RECHECKED_CLASSES = 16
"""With more candidates than this, each is checked again only when its turn comes."""


@dataclass(eq=False)
class Inadmissible:
    cluster: Cluster
    capacity: Capacity
    queues: QueueTree
    workloads: WorkloadCache
    reservations: Reservations
    pending: PendingQueue
    generation: int = 0
    """Grows whenever room may have come free."""
    may_evict: set[Subqueue] = field(default_factory=set)
    may_use_held: set[EquivalenceClass] = field(default_factory=set)
    _might_fit: list[EquivalenceClass] = field(default_factory=list)
    _masks: dict[EquivalenceClass, HeldMask] = field(default_factory=dict)
    _unfit_in_held_room: dict[EquivalenceClass, int] = field(default_factory=dict)
    """The last generation in which the class did not fit even with the held room that its mask opens."""
    _masks_version: tuple[int, int] = (-1, -1)
    _recheck_lazily: bool = False

    def retry_all(self) -> None:
        """Room may have come free, which gives every class a new chance."""
        self.generation += 1

    def candidates(self) -> list[Subqueue]:
        """The subqueues that get a turn in this pass."""
        generation, might_fit, holders = self.generation, self.capacity.might_fit, self.reservations.holders
        masks, ruled_out, all_held = self._masks, self._unfit_in_held_room, self.capacity.all_held()
        self.may_evict = self._possible_preemptors()
        self.may_use_held.clear()
        self._might_fit.clear()
        self._recheck_lazily = False
        if self._masks_version != (self.reservations.version, self.cluster.epoch) or not holders:
            self._masks_version = self.reservations.version, self.cluster.epoch
            masks.clear()
            ruled_out.clear()
        subqueues: list[Subqueue] = []
        for each in self.pending.equivalence_classes.values():
            held, worth_a_look = all_held, each.unfit_in != generation
            if holders:
                held = masks[each] if each in masks else self._held_against(each)
                worth_a_look = worth_a_look or (held is not all_held and ruled_out.get(each) != generation)
            if worth_a_look and might_fit(each.gang, held):
                if held is not all_held:
                    self.may_use_held.add(each)
                self._might_fit.append(each)
                subqueues += each.subqueues.values()
                continue
            each.unfit_in = generation
            if held is not all_held:
                ruled_out[each] = generation
            if self.may_evict:
                subqueues += [subqueue for subqueue in each.subqueues.values() if subqueue in self.may_evict]
        return subqueues

    def still_candidate(self, subqueue: Subqueue) -> bool:
        each = subqueue.equivalents
        if self._recheck_lazily:
            self._recheck(each)
        return each.unfit_in != self.generation or each in self.may_use_held or subqueue in self.may_evict

    def room_was_taken(self) -> None:
        """After an admission, rules out the candidates that no longer fit, to spare sorting them."""
        self._recheck_lazily = len(self._might_fit) > MAX_RECHECKED_CLASSES
        for each in () if self._recheck_lazily else self._might_fit:
            self._recheck(each)

    def _recheck(self, each: EquivalenceClass) -> None:
        if each.subqueues and each.unfit_in != self.generation:
            held = self._masks[each] if each in self._masks else self.capacity.all_held()
            if not self.capacity.might_fit(each.gang, held):
                each.unfit_in = self.generation
                self.may_use_held.discard(each)

    def _held_against(self, each: EquivalenceClass) -> HeldMask:
        """Held room keeps out smaller workloads only, so for this class some of it counts as free."""
        entries = (self.pending.entries.get(holder) for holder in self.reservations.holders)
        no_larger = (entry.workload for entry in entries if entry and each.gang.covers(entry.subqueue.gang))
        uids = [uid for holder in no_larger for uid in holder.held_uids]
        held = self._masks[each] = self.capacity.held_except(uids) if uids else self.capacity.all_held()
        return held

    def _possible_preemptors(self) -> set[Subqueue]:
        """Those that outrank the lowest priority that takes or holds room, or that may reclaim."""
        pending, lowest = self.pending, math.inf
        for priority in self.workloads.admitted_priorities:
            lowest = priority if priority < lowest else lowest
        for shape in self.cluster.index(PlacedShapes).plain:
            lowest = min(lowest, shape.priority)
        if len(pending.priorities) > 1:
            lowest = min([lowest, *(holder.priority for holder in self.reservations.holders)])
        if not self.queues.any_deserved and max(pending.priorities, default=lowest) <= lowest:
            return set()
        return {
            each
            for each in pending.subqueues()
            if each.preempts and (each.priority > lowest or may_reclaim(each.queue, each.gang.requests))
        }
