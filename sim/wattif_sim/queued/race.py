"""Live, admission and the scheduler race for free room. Here priority and then age decide."""

from wattif_sim.queued.stand_in import Queued
from wattif_sim.scheduler import Scheduler


def settle_both(scheduler: Scheduler, queued: Queued) -> None:
    if (scheduler.fresh or scheduler.lines) and (rivals := queued.waiting.first_ranks()):
        scheduler.settle_ahead_of(rivals[0])
    queued.settle()
    scheduler.settle()
    if queued.changed:  # A plain pod has preempted a queued one, which may fit elsewhere.
        queued.settle()
        scheduler.settle()
