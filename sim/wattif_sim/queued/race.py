"""Live, admission and the scheduler race for free room. Here priority and then age decide."""

from itertools import pairwise

from wattif_sim.queued.stand_in import Queued
from wattif_sim.run import Rank
from wattif_sim.scheduler import Scheduler


def settle_both(scheduler: Scheduler, queued: Queued) -> None:
    if (scheduler.fresh or scheduler.lines) and (rivals := queued.waiting.first_ranks()):
        scheduler.settle_ahead_of(rivals[0])
        if len(rivals) > 1:
            _take_turns(scheduler, queued, rivals)
    queued.settle()
    scheduler.settle()
    if queued.changed:  # A plain pod has preempted a queued one, which may fit elsewhere.
        queued.settle()
        scheduler.settle()


def _take_turns(scheduler: Scheduler, queued: Queued, rivals: list[Rank]) -> None:
    """Lets plain pods go between the priorities of the queued ones."""
    plain = scheduler.first_ranks()
    for higher, lower in pairwise(rivals):
        if any(higher < rank < lower for rank in plain):
            queued.settle(floor=-higher[0])
            scheduler.settle_ahead_of(lower)
