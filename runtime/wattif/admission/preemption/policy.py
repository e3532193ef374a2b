"""Who may evict whom. A pending workload, the *preemptor*, has two grounds:

- **Priority.** It may preempt a workload or a plain pod that it outranks.
- **Reclaim.** If its queue stays within `deserved` with it, it may evict workloads of queues that are
  borrowing, whatever their priority.

A queue's `deserved` protects its workloads from reclaim, and from any preemptor that is itself borrowing. It
doesn't protect them from a preemptor that has both grounds, or from one in the same queue.

Further limits:

- A workload is evicted whole or not at all, and never against a PodDisruptionBudget (`candidates.py`).
- One with `preemptionPolicy: Never` gets no turn to evict (`pending/inadmissible.py`).
- `loop_guard.py` and `highest_plain_victim` keep evictions from going round in a loop.
"""

from collections.abc import Iterable

from wattif.admission.preemption.loop_guard import is_looping
from wattif.admission.queues.quota import within_deserved
from wattif.admission.queues.state import QueueState
from wattif.admission.workload.workload import Workload
from wattif.api.pod import Pod
from wattif.api.resources import Amounts, add_amounts

# Priority


def outranks(preemptor: Workload, victim: Workload, now: float) -> bool:
    """Its priority must be higher both with and without the queues' penalties.

    Otherwise a queue whose penalty is wearing off would evict its own workloads.
    """
    return (
        preemptor.priority > victim.priority
        and preemptor.queue.penalty.effective_priority(preemptor.priority, now)
        > victim.queue.penalty.effective_priority(victim.priority, now)
        and not is_looping(preemptor)
    )


def outranks_plain(preemptor: Workload, pod: Pod, unpenalised_priority: int, now: float) -> bool:
    """The same for a plain pod. Another scheduler's gang is left alone, and so is a node's own pod."""
    return (
        not (pod.group or pod.belongs_to_node or is_looping(preemptor))
        and preemptor.priority > unpenalised_priority
        and preemptor.queue.penalty.effective_priority(preemptor.priority, now) > pod.priority
    )


def highest_plain_victim(preemptor: Workload, admitted: Iterable[Workload], any_deserved: bool) -> int:
    """The highest priority of a plain pod that it may evict.

    An evicted plain pod comes back, and kube-scheduler lets it preempt in turn, going by the pods' own
    priorities alone. So it must not outrank the preemptor's pods. Nor, if the preemptor borrows, may it
    outrank a lone pod of a queue with `deserved`: it would evict that pod, which would then reclaim from the
    preemptor.
    """
    highest = min(preemptor.priority, *(each.shape.priority for each in preemptor.gang.pod_sets)) - 1
    if any_deserved and not may_reclaim(preemptor.queue, preemptor.gang.requests):
        for workload in admitted:
            if workload.lone and any(each.spec.deserved for each in workload.queue.chain):
                highest = min([highest, *(member.pod.priority for member in workload.admitted_members)])
    return highest


# Reclaim


def may_reclaim(queue: QueueState, requests: Amounts, victims_queue: QueueState | None = None) -> bool:
    """Whether the queue, or an ancestor that it doesn't share with the victim, deserves `requests`."""
    for each in queue.chain:
        shared = victims_queue is not None and each in victims_queue.chain
        if not shared and within_deserved(each, requests, requests):
            return True
    return False


def is_protected(
    victim: Workload,
    requests: Amounts,
    preemptor: Workload,
    reclaims: bool,
    leaving: Iterable[tuple[Workload, Amounts]],
) -> bool:
    """Whether `deserved` keeps a victim with these `requests`, once the workloads in `leaving` have gone.

    Against a preemptor that `reclaims`, a queue is protected once it is within `deserved`. Any other must
    leave it all that it deserves, or would itself be reclaimed from straight away.
    """
    for each in victim.queue.chain:
        if each.spec.deserved and each not in preemptor.queue.chain:
            # The 1 turns "within deserved" into "below deserved".
            change = {} if reclaims else {name: 1 - amount for name, amount in requests.items()}
            for other, freed in leaving:
                if each in other.queue.chain:
                    add_amounts(change, freed, -1)
            if within_deserved(each, requests, change):
                return True
    return False


# Held room


def may_displace(preemptor: Workload, holder: Workload, now: float) -> bool:
    """Whether it may take the room held for `holder`, because it could evict that as soon as it started."""
    requests = holder.gang.requests
    already_counted = holder.reservation is not None and holder.reservation.preemptor_quota
    unshared = (each for each in holder.queue.chain if each not in preemptor.queue.chain)
    borrows = not any(
        within_deserved(each, requests, {} if already_counted else requests) for each in unshared
    )
    if outranks(preemptor, holder, now):
        return borrows or may_reclaim(preemptor.queue, preemptor.gang.requests, holder.queue)
    return borrows and may_reclaim(preemptor.queue, preemptor.gang.requests, holder.queue)
