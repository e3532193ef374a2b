"""Tells wattif's own pods, which the sandbox runs as local processes, from those it only pretends to run."""

from pathlib import PurePosixPath

from wattif_kube import Manifest

NAMESPACE = "wattif-system"
HOST = "sandbox-host"
"""The node name of wattif's own pods. No such Node exists, so they use up no node's resources."""


def program_of(container: Manifest) -> str:
    return PurePosixPath(container.get("command", [""])[0]).name


def runs_on_host(pod: Manifest) -> bool:
    if pod["metadata"].get("namespace") != NAMESPACE:
        return False
    containers = pod["spec"].get("initContainers", []) + pod["spec"]["containers"]
    return all(program_of(container) in ("wattif", "kube-scheduler") for container in containers)
