"""Puts into words why the placer finds no nodes for a gang."""

from collections.abc import Iterable

from wattif.admission.placement.placer import Placer
from wattif.admission.placement.strategies import BestScore
from wattif.admission.reason import Reason, Why
from wattif.admission.workload.pod_sets import Gang
from wattif.api.pod import Pod
from wattif.api.quantity import format_amount
from wattif.cache.nodes import Nodes
from wattif.cache.tables import Mask
from wattif.framework.decision import refusals
from wattif.framework.runtime import Framework


def why_no_room(placer: Placer, gang: Gang, name_pods: bool) -> Why:
    if not placer.cluster.nodes:
        return Reason.NO_ROOM, "the cluster has no nodes"
    possible = placer.could_ever_fit(gang)
    for pod_set in () if possible else gang.pod_sets:
        if problem := size_problem(placer, pod_set.pods[0], name_pods):
            return Reason.TOO_LARGE, problem
    subject = "it fits on no node" if len(gang.pods) == 1 else f"its {len(gang.pods)} pods don't all fit"
    if not possible:
        subject += ", even with every node empty"
    tried = placer if possible else placer.empty
    if resource := tried.capacity.short_of_min_resources(gang, tried.capacity.none_held()):
        amount = format_amount(resource, gang.min_resources[resource])
        return Reason.NO_ROOM, f"the cluster has less free {resource} than its minResources, {amount}"
    causes = [f"Insufficient {name}" for name in placer.capacity.insufficient(gang, None, not possible)]
    if not causes:
        strategy = _NoteRefusals()
        fits = tried.assign(gang, strategy) is not None
        causes = ["the free room is held for another group"] if fits else strategy.reasons
    return Reason.NO_ROOM, f"{subject}: {', '.join(causes)}"


class _NoteRefusals(BestScore):
    """Takes the pods oldest first, and keeps what the filters say against the first that finds no node."""

    def __init__(self) -> None:
        self.reasons: list[str] = []

    def order(self, gang: Gang) -> Iterable[Pod]:
        return gang.pods

    def choose(self, framework: Framework, pod: Pod, among: Mask | None = None) -> str | None:
        node = super().choose(framework, pod)
        if node is None:
            refused = refusals(framework.profile, pod, Nodes(framework.cluster)).values()
            self.reasons = sorted({reason for refusal in refused for reason in refusal.reasons})
        return node


def size_problem(placer: Placer, pod: Pod, name_pod: bool = True) -> str | None:
    """Says so if the pod is larger than every node."""
    capacity = placer.capacity
    if not placer.cluster.nodes or capacity.fit_when_empty(pod, 1):
        return None
    problem = f"{f'pod {pod.name}' if name_pod else 'a pod'} is larger than any node"
    for resource, amount in capacity.checked_requests(pod).items():
        if amount > (most := capacity.most_allocatable(resource)):
            return (
                f"{problem}: it requests {format_amount(resource, amount)} "
                f"{resource}, and no node has more than {format_amount(resource, most)}"
            )
    return f"{problem}: none has all that it requests"
