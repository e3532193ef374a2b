"""Which PriorityClass a queued pod gets, and what a class was worth before a penalty lowered it."""

from wattif.api.objects import PriorityClass
from wattif.api.pod import Pod
from wattif.api.queue import PodGroup, Queue
from wattif.cache.cluster import Cluster

ORIGINAL_VALUE = "wattif.dev/original-value"
"""The annotation in which a PriorityClass keeps its own value while it is penalised."""


def class_of(pod: Pod, queue: str, cluster: Cluster) -> PriorityClass | None:
    """The class to give a queued pod that names none: its PodGroup's, or else its queue's."""
    classes = cluster.objects(PriorityClass)
    own = classes.get(pod.shape.priority_class)
    if (pod.shape.priority_class or pod.priority) and not (own and own.global_default):
        return None
    group = cluster.objects(PodGroup).get(f"{pod.namespace}/{pod.group}") if pod.group else None
    found = cluster.objects(Queue).get(queue)
    return classes.get((group.priority_class if group else "") or (found.priority_class if found else ""))


def may_recreate(priority_class: PriorityClass) -> bool:
    return not (priority_class.global_default or priority_class.name.startswith("system-"))


def original_value(priority_class: PriorityClass) -> int:
    try:
        return int(priority_class.annotations[ORIGINAL_VALUE])
    except (KeyError, ValueError):
        return priority_class.value
