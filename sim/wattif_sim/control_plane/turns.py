"""Live, admission and the scheduler race for free room. Here priority and then age decide."""

from itertools import pairwise

from wattif_sim.control_plane.operator.simulated_operator import SimulatedOperator
from wattif_sim.control_plane.scheduler import Scheduler
from wattif_sim.core.run import Rank


def settle_both(scheduler: Scheduler, operator: SimulatedOperator) -> None:
    if (scheduler.fresh or scheduler.lines) and (rivals := operator.waiting.first_ranks()):
        scheduler.settle_ahead_of(rivals[0])
        if len(rivals) > 1:
            _take_turns(scheduler, operator, rivals)
    operator.settle()
    scheduler.settle()
    if operator.changed:  # A plain pod has preempted a queued one, which may fit elsewhere.
        operator.settle()
        scheduler.settle()


def _take_turns(scheduler: Scheduler, operator: SimulatedOperator, rivals: list[Rank]) -> None:
    """Lets plain pods go between the priorities of the queued ones."""
    plain = scheduler.first_ranks()
    for higher, lower in pairwise(rivals):
        if any(higher < rank < lower for rank in plain):
            operator.settle(floor=-higher[0])
            scheduler.settle_ahead_of(lower)
