"""Limits on pods that the API server accepts, but that would cost other tenants seconds."""

from wattif.api.pod import PodShape

MAX_POD_RULES = 64
"""Each pod affinity term and spread constraint is compared with every placed pod, while others wait."""
MAX_RESOURCES = 128
"""kube-scheduler words a reason for each resource on each node, and tries no other pod meanwhile. So a pod
that names more is kept behind its gate until it fits."""


def too_many_rules(shape: PodShape) -> str | None:
    """Why admission will not try to place such a pod, if it won't."""
    affinity, count = shape.pod_affinity, len(shape.spread)
    if affinity is not None:
        count += len(affinity.required) + len(affinity.forbidden) + len(affinity.preferred)
    if count <= MAX_POD_RULES:
        return None
    return (
        f"it can never start: a pod has {count} pod affinity terms and topology spread constraints, "
        f"and a queued pod may have {MAX_POD_RULES}"
    )
