"""Which pods are queued, and which Queues are valid. The webhook, admission and replay all ask here."""

from collections.abc import Mapping

from wattif.api import keys
from wattif.api.objects import Namespace, PriorityClass
from wattif.api.pod import Pod
from wattif.api.queue import PodGroup, Queue
from wattif.cache.cluster import Cluster
from wattif.reading.convert import did_you_mean

ORIGINAL_VALUE = "wattif.dev/original-value"
"""The annotation in which a PriorityClass keeps its own value while it is penalised."""


def queue_of(pod: Pod, cluster: Cluster, queue_all: bool = False) -> str | None:
    """The queue of a pod of ours: its PodGroup's, its own, its namespace's, or the default one.

    None means that it is a plain pod.
    """
    if pod.never_queued:
        return None
    if pod.group:
        group = cluster.objects(PodGroup).get(f"{pod.namespace}/{pod.group}")
        if group is not None and group.queue:
            return group.queue
    if pod.queue:
        return pod.queue
    namespace = cluster.objects(Namespace).get(pod.namespace)
    if namespace is not None and namespace.queue:
        return namespace.queue
    return keys.DEFAULT_QUEUE if pod.group or queue_all else None


def class_of(pod: Pod, queue: str, cluster: Cluster) -> PriorityClass | None:
    """The class to give a queued pod that names none: its PodGroup's, or else its queue's."""
    classes = cluster.objects(PriorityClass)
    own = classes.get(pod.shape.priority_class)
    if (pod.shape.priority_class or pod.priority) and not (own and own.global_default):
        return None
    group = cluster.objects(PodGroup).get(f"{pod.namespace}/{pod.group}") if pod.group else None
    found = cluster.objects(Queue).get(queue)
    return classes.get((group.priority_class if group else "") or (found.priority_class if found else ""))


def submission_problem(queue: str, namespace: str, queues: Mapping[str, Queue]) -> str | None:
    """Why a pod in `namespace` may not join `queue`, and what to fix."""
    found = queues.get(queue)
    if found is None and queue != keys.DEFAULT_QUEUE:
        known = sorted({*queues, keys.DEFAULT_QUEUE})
        return f"there is no Queue {queue!r}; create it, or name another{did_you_mean(queue, known)}"
    if found is not None and not found.allows(namespace):
        return (
            f"Queue {queue!r} does not allow the namespace {namespace!r}; add it to the Queue's "
            f"spec.namespaces, or submit from one of {', '.join(found.namespaces)}"
        )
    return None


def queue_problem(queue: Queue, queues: Mapping[str, Queue]) -> str | None:
    """Why `queue` may not be added to, or replace its namesake among, `queues`."""
    path, parent = [queue.name], queue.parent
    while parent in queues and parent not in path:
        path.append(parent)
        parent = queues[parent].parent
    if parent == queue.name:
        return f"spec.parent: the parents form a cycle, {' -> '.join([*path, parent])}; remove one of them"
    if queue.penalty is not None and queue.priority_class:
        for other in queues.values():
            if other.name != queue.name and other.penalty and other.priority_class == queue.priority_class:
                return (
                    f"spec.priorityClassName: Queue {other.name!r} already penalises the PriorityClass "
                    f"{queue.priority_class!r}; give each queue with a penalty a class of its own"
                )
    return None


def queue_warning(queue: Queue, cluster: Cluster) -> str | None:
    """What keeps part of a valid Queue from taking effect for now."""
    name = queue.priority_class
    priority_class = cluster.objects(PriorityClass).get(name)
    if queue.parent not in ("", keys.DEFAULT_QUEUE, *cluster.objects(Queue)):
        return f"the parent Queue {queue.parent!r} does not exist, so this one stands alone"
    if name and priority_class is None:
        return f"the PriorityClass {name!r} does not exist"
    if queue.penalty is None or not queue.penalty.recreate:
        return None
    if priority_class is None:
        return "penalty.recreate has no effect without spec.priorityClassName"
    if not may_recreate(priority_class):
        return f"the PriorityClass {name!r} is a system class or the global default, and is never recreated"
    return None


def may_recreate(priority_class: PriorityClass) -> bool:
    return not (priority_class.global_default or priority_class.name.startswith("system-"))


def original_value(priority_class: PriorityClass) -> int:
    try:
        return int(priority_class.annotations[ORIGINAL_VALUE])
    except (KeyError, ValueError):
        return priority_class.value
