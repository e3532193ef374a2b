"""The message that kube-scheduler writes on a pod that fits on no node, word for word."""

from collections import Counter
from collections.abc import Iterable

from wattif.framework.interface import PodRejected, Refusal


def fit_message(refusals: Iterable[Refusal], node_count: int) -> str:
    """Such as "0/3 nodes are available: 1 Too many pods, 2 Insufficient cpu."."""
    if not node_count:
        return "no nodes available to schedule pods"
    counts = Counter((reason, isinstance(each, PodRejected)) for each in refusals for reason in each.reasons)
    entries = (reason if of_pod else f"{count} {reason}" for (reason, of_pod), count in counts.items())
    reasons = ", ".join(sorted(entries))
    return f"0/{node_count} nodes are available:" + (f" {reasons}." if reasons else "")
