"""Gives admission the Queues, PodGroups and PriorityClasses of the cluster files, at time 0.

Objects that were saved from a cluster carry real dates in their status. Those are shifted onto the
virtual clock, so that a queue starts with the usage and the penalty that it had.
"""

from msgspec.structs import replace

from wattif.admission.admission import Admission
from wattif.admission.queues.validation import queue_problem, queue_warning
from wattif.api.frozen import FrozenMap
from wattif.api.objects import PriorityClass
from wattif.api.queue import GroupStatus, Ledger, Phase, PodGroup, Queue
from wattif.errors import InputError


def load_objects(admission: Admission, origin: float) -> list[str]:
    """`origin` is the timestamp that time 0 stands for. Gives the warnings that the webhook would."""
    cluster = admission.cluster
    for item in list(cluster.objects(PriorityClass).values()):
        admission.put(item, 0)
    queues = dict(cluster.objects(Queue))
    for queue in queues.values():
        if problem := queue_problem(queue, queues):
            raise InputError(f"Queue {queue.name}: {problem}")
        admission.put(replace(queue, created=0, ledger=_rebased(queue.ledger, origin)), 0)
    for group in list(cluster.objects(PodGroup).values()):
        succeeded = group.status.succeeded if group.status.phase is Phase.RUNNING else 0
        status = GroupStatus(succeeded=succeeded, succeeded_deleted=succeeded)
        admission.put(replace(group, status=status, made=False), 0)
    warnings = ((queue.name, queue_warning(queue, cluster)) for queue in queues.values())
    return [f"Queue {name}: {warning}." for name, warning in warnings if warning]


def _rebased(ledger: Ledger | None, origin: float) -> Ledger | None:
    """A queue's saved usage, on the virtual clock. If the workload has no dates, it is as of time 0."""
    if ledger is None:
        return None
    shift = max(origin, ledger.at)
    charged = FrozenMap({key: until - shift for key, until in ledger.charged.items()})
    return replace(ledger, at=ledger.at - shift, charged=charged, settled_before=0, class_written_at=None)
