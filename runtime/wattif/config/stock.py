"""What the stock kube-scheduler has: its versions, its plugins, and the extension points of each."""

import re

from wattif.api.versions import DEFAULT_MINOR
from wattif.config.schema import PluginEntry, Point
from wattif.errors import InputError

SUPPORTED_MINORS = range(33, 37)
TESTED_MINORS = (33, 34)

_FILTER: tuple[Point, ...] = ("preFilter", "filter")
_SCORE: tuple[Point, ...] = ("preScore", "score")
_VOLUMES: tuple[Point, ...] = (*_FILTER, "reserve", "preBind")

# In the order of the default profile, each with its default weight.
_PLUGINS: dict[str, tuple[int, tuple[Point, ...]]] = {
    "SchedulingGates": (0, ("preEnqueue",)),
    "PrioritySort": (0, ("queueSort",)),
    "NodeUnschedulable": (0, ("filter",)),
    "NodeName": (0, ("filter",)),
    "TaintToleration": (3, ("filter", *_SCORE)),
    "NodeAffinity": (2, (*_FILTER, *_SCORE)),
    "NodePorts": (0, _FILTER),
    "NodeResourcesFit": (1, (*_FILTER, *_SCORE)),
    "VolumeRestrictions": (0, _FILTER),
    "NodeVolumeLimits": (0, _FILTER),
    "VolumeBinding": (0, (*_VOLUMES, *_SCORE)),
    "VolumeZone": (0, _FILTER),
    "PodTopologySpread": (2, (*_FILTER, *_SCORE)),
    "InterPodAffinity": (2, (*_FILTER, *_SCORE)),
    "DynamicResources": (0, ("preEnqueue", "postFilter", *_VOLUMES)),
    "DefaultPreemption": (0, ("preEnqueue", "postFilter")),
    "NodeResourcesBalancedAllocation": (1, _SCORE),
    "ImageLocality": (1, ("score",)),
    "DefaultBinder": (0, ("bind",)),
}

NEEDS_EARLIER_POINT: dict[tuple[Point, Point], tuple[str, ...]] = {
    ("preFilter", "filter"): ("NodePorts", "NodeResourcesFit", "PodTopologySpread", "InterPodAffinity"),
    ("preScore", "score"): ("TaintToleration", "PodTopologySpread", "InterPodAffinity"),
}
"""The plugins that fail at the second point unless they also ran at the first."""


class Stock:
    """One version of kube-scheduler, with its default feature gates."""

    def __init__(self, version: str | None = None) -> None:
        self.minor = DEFAULT_MINOR if version is None else _minor(version)
        plugins = dict(_PLUGINS)
        if self.minor >= 35:
            plugins["DynamicResources"] = 2, (*plugins["DynamicResources"][1], "score")
        if self.minor >= 36:
            plugins["NodeDeclaredFeatures"] = 0, _FILTER
        self.points = {name: points for name, (_, points) in plugins.items()}
        self.defaults = [
            PluginEntry(name, weight)
            for name, (weight, _) in plugins.items()
            if name != "DynamicResources" or self.minor >= 34
        ]


def _minor(version: str) -> int:
    match = re.fullmatch(r"v?1\.(\d{1,3})(?:\.\d+)?(?:[-+].*)?", version.strip())
    if not match or int(match[1]) not in SUPPORTED_MINORS:
        known = f"1.{SUPPORTED_MINORS[0]} to 1.{SUPPORTED_MINORS[-1]}"
        raise InputError(f"--kube-version: expected a version from {known}, not {version!r}")
    return int(match[1])
