"""The one limit that admission puts on a queued pod which the API server has accepted."""

from wattif.api.pod import PodShape

MAX_POD_RULES = 64
"""Each pod affinity term and spread constraint is compared with every placed pod, while others wait."""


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
