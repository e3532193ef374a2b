"""Recognises a PriorityClass that a deployment tool, such as Helm or Argo CD, manages.

Such a tool sees a lowered value as drift and reverts it, and the penalty lowers it again. So we warn of it.
"""

from collections.abc import Mapping
from typing import Any

from wattif.api.queue import Queue

# By the label or annotation that each leaves. Flux comes first, since its releases have Helm's too.
_TOOLS = {
    "argocd.argoproj.io/tracking-id": "Argo CD",
    "argocd.argoproj.io/instance": "Argo CD",
    "kustomize.toolkit.fluxcd.io/name": "Flux",
    "helm.toolkit.fluxcd.io/name": "Flux",
    "configmanagement.gke.io/managed": "Config Sync",
    "objectset.rio.cattle.io/id": "Fleet",
    "kapp.k14s.io/app": "kapp",
    "meta.helm.sh/release-name": "Helm",
}


def manager_of(metadata: Mapping[str, Any]) -> str:
    """The tool's name. Empty if none manages the object."""
    labels = metadata.get("labels") or {}
    keys = {*labels, *(metadata.get("annotations") or {})}
    known = (tool for key, tool in _TOOLS.items() if key in keys)
    return next(known, labels.get("app.kubernetes.io/managed-by", ""))


def managed_warning(queue: Queue, manager: str) -> str | None:
    if not manager or queue.penalty is None or not queue.penalty.recreate:
        return None
    return (
        f"{manager} manages the PriorityClass {queue.priority_class!r}, and will find its value changed; "
        "have it ignore the value, or set penalty.recreate to false"
    )
