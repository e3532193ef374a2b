"""kube-scheduler's rules for which plugins run at each extension point, in what order and at what weight."""

from collections.abc import Collection, Mapping, Sequence
from typing import get_args

from wattif.config.schema import PluginEntry, PluginSet, Point
from wattif.errors import InputError

POINTS: tuple[Point, ...] = tuple(p for p in get_args(Point) if not p.startswith(("multi", "placement")))
"""Those that a pod passes through. The placement points serve kube-scheduler's own gangs."""

Layout = dict[Point, dict[str, int]]
"""For each extension point, its plugins in order, with the weights that count at `score`."""

_NONE = PluginSet()


def lay_out(
    written: Mapping[Point, PluginSet],
    defaults: Sequence[PluginEntry],
    points_of: Mapping[str, Collection[Point]],
) -> Layout:
    """Merges a profile's `plugins` into the defaults. It leaves out plugins that `points_of` lacks."""
    multi_point = _multi_point(written.get("multiPoint", _NONE), defaults)
    layout: Layout = {}
    for point in POINTS:
        here = written.get(point, _NONE)
        named = {entry.name: entry.weight or 1 for entry in here.enabled if entry.name in points_of}
        for name in named:
            if point not in points_of[name]:
                points = ", ".join(each for each in POINTS if each in points_of[name])
                raise InputError(f"plugins.{point}: {name} can't be enabled here, only at {points}")
        inherited = {
            name: weight
            for name, weight in multi_point.items()
            if point in points_of.get(name, ()) and not here.disables(name)
        }
        # Plugins that override multiPoint come first, then the rest of multiPoint, then the others.
        order = [*(name for name in named if name in inherited), *inherited, *named]
        weights = inherited | named
        layout[point] = {name: weights[name] for name in order}
    return layout


def _multi_point(written: PluginSet, defaults: Sequence[PluginEntry]) -> dict[str, int]:
    """A default that is named again keeps its place, but not its weight."""
    kept = [entry for entry in defaults if not written.disables(entry.name)]
    return {entry.name: entry.weight or 1 for entry in (*kept, *written.enabled)}
