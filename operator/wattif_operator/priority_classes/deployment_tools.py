"""Spots a PriorityClass that a deployment tool manages. Such a tool and a penalty undo each other's work."""

from collections.abc import Mapping
from typing import Any

from wattif.api.queue import Queue

# Flux comes before Helm, whose marks its releases carry too.
_MARKS = {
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
    """The tool's name, or nothing."""
    labels = metadata.get("labels") or {}
    marks = {*labels, *(metadata.get("annotations") or {})}
    known = (tool for mark, tool in _MARKS.items() if mark in marks)
    return next(known, labels.get("app.kubernetes.io/managed-by", ""))


def managed_warning(queue: Queue, manager: str) -> str | None:
    if not manager or queue.penalty is None or not queue.penalty.recreate:
        return None
    return (
        f"{manager} manages the PriorityClass {queue.priority_class!r}, and will find its value changed; "
        "have it ignore the value, or set penalty.recreate to false"
    )
