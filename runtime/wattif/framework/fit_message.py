"""What kube-scheduler writes on a pod that fits nowhere, word for word."""

from collections import Counter
from collections.abc import Iterable, Mapping

from wattif.api.pod import Pod
from wattif.cache.cluster import Cluster
from wattif.framework.interface import Refusal
from wattif.framework.profile import Profile
from wattif.preemption.nominations import Nominations, in_tree_filters, supposing

_NOT_HELPFUL = Refusal(("Preemption is not helpful for scheduling",))
_NO_VICTIMS = Refusal(("No preemption victims found for incoming pod",))
_OF_THE_POD = "pod affinity terms conflict"
"""The one reason that is found before any node is looked at, and so has no count."""


def fit_message(refusals: Iterable[Refusal], node_count: int) -> str:
    """Such as "0/3 nodes are available: 1 Too many pods, 2 Insufficient cpu."."""
    if not node_count:
        return "no nodes available to schedule pods"
    counts = Counter(reason for refusal in refusals for reason in refusal.reasons)
    entries = (reason if reason == _OF_THE_POD else f"{count} {reason}" for reason, count in counts.items())
    reasons = ", ".join(sorted(entries))
    return f"0/{node_count} nodes are available:" + (f" {reasons}." if reasons else "")


def failed_preemption_message(
    cluster: Cluster, stock: Profile, pod: Pod, nominations: Nominations, refused: Mapping[int, Refusal]
) -> str:
    """Why evictions won't help on the `refused` rows, by the filters of `stock`."""
    outcomes: list[Refusal] = []
    filters = in_tree_filters(cluster, stock, pod)
    for row, refusal in refused.items():
        lower = [other for other in cluster.pods_on(cluster.names[row]) if other.priority < pod.priority]
        if not refusal.resolvable:
            outcomes.append(_NOT_HELPFUL)
        elif not lower:
            outcomes.append(_NO_VICTIMS)
        else:
            with supposing(cluster, pod):
                for other in lower:
                    cluster.remove(other.uid)
                if found := nominations.first_refusal(cluster, filters, pod, row):
                    outcomes.append(found[1])
    return fit_message(outcomes, len(cluster.nodes))
