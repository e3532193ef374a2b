"""What admission's marks on a pod mean to the scheduler: who may be placed, where, and off whose room."""



from wattif.model.pod import Pod
from wattif.plugin import Refusal

# kube-scheduler retries a pod whenever its message changes, so these never name a pod, node or number.
NOT_ADMITTED = Refusal(("node(s) were closed to a queued pod that is not admitted yet",))
PLANNED_ELSEWHERE = Refusal(("node(s) were not the one planned for the pod",))


def is_queued(pod: Pod) -> bool:
    """The webhook writes the queue on each pod that it gates, so the pod itself tells."""
    return bool(pod.queue or pod.group)


def holds_room(pod: Pod) -> bool:
    """Whether the pod, admitted or not, keeps others off its request on `pod.planned_node`."""
    return (
        bool(pod.planned_node) and is_queued(pod) and not (pod.node_name or pod.terminating or pod.finished)
    )
