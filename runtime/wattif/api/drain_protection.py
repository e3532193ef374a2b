"""Keeps node autoscalers from draining a gang's members. The webhook and replay's autoscaler both ask here.

cluster-autoscaler and Karpenter know nothing of gangs, and one drained member stops all the others.
"""

from wattif.api import keys
from wattif.api.pod import Pod

_PROTECTION = {keys.SAFE_TO_EVICT: "false", keys.DO_NOT_DISRUPT: "true"}


def drain_protection(pod: Pod) -> dict[str, str]:
    """The annotations to add to a new pod. To opt out of both, its owner gives either another value."""
    annotations = pod.annotations
    if not pod.group or any(annotations.get(key, value) != value for key, value in _PROTECTION.items()):
        return {}
    return {key: value for key, value in _PROTECTION.items() if key not in annotations}
